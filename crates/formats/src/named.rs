//! A row whose cells come by name, in any order: their places are noted, and then all are read at once.

use std::ops::Range;

use eddy_core::Block;
use eddy_core::block::Place;
use fearless_simd::Simd;

use crate::jsonl::sparse_name;
use crate::sink::{Refusal, Sink};

pub type Span = (u32, u32);
/// No value can be here, since its name comes before it.
const UNSEEN: Span = (0, 0);

#[derive(Debug, Clone, Default)]
pub struct NamedRow {
    /// The numeric features, padded to a multiple of four.
    features: Vec<Span>,
    feature_count: usize,
    other_numbers: Vec<Span>,
    words: Vec<Span>,
}

impl NamedRow {
    #[inline(always)]
    pub fn open(&mut self, sink: &Sink) {
        self.feature_count = sink.numeric_columns;
        let sizes =
            [sink.numeric_columns.next_multiple_of(4), sink.layout.numbers.len(), sink.layout.words.len()];
        for (spans, size) in
            [&mut self.features, &mut self.other_numbers, &mut self.words].into_iter().zip(sizes)
        {
            spans.clear();
            spans.resize(size, UNSEEN);
        }
    }

    #[inline(always)]
    fn span_mut(&mut self, sink: &Sink, place: Place) -> &mut Span {
        match place {
            Place::Number(column) if column < sink.numeric_columns => &mut self.features[column],
            Place::Number(column) => &mut self.other_numbers[column],
            Place::Word(column) => &mut self.words[column],
        }
    }

    /// Notes where a column's value is, unless it has one already.
    #[inline(always)]
    pub fn note(&mut self, sink: &Sink, place: Place, value: Range<usize>) -> bool {
        note(self.span_mut(sink, place), value)
    }

    /// Where each numeric feature's value is, for [`note`].
    #[inline(always)]
    pub fn features_mut(&mut self) -> &mut [Span] {
        &mut self.features[..self.feature_count]
    }

    #[inline(always)]
    pub fn put(&mut self, sink: &Sink, place: Place, value: Range<usize>) -> Result<(), Refusal> {
        if self.note(sink, place, value) { Ok(()) } else { Err(given_twice(sink, place)) }
    }

    /// Takes the value that ends `cells` from `start` on, whether or not its name is a column's.
    pub fn put_named(
        &mut self,
        sink: &Sink,
        name: &str,
        (cells, start): (&str, usize),
        block: &mut Block,
    ) -> Result<(), Refusal> {
        match (sink.names.get(name.as_bytes()), sparse_name(name)) {
            (Some(place), _) => self.put(sink, place, start..cells.len()),
            (None, Some(name)) => {
                block.sparse.names.bytes.extend_from_slice(name.as_bytes());
                sink.close_sparse(&cells[start..], 1.0, block)
            }
            (None, None) => sink.stranger(name.as_bytes(), cells.as_bytes(), start..cells.len(), block),
        }
    }

    pub fn has(&mut self, sink: &Sink, place: Place) -> bool {
        *self.span_mut(sink, place) != UNSEEN
    }

    /// Whether each numeric feature was given.
    #[inline(always)]
    pub fn given(&self) -> impl Iterator<Item = bool> {
        self.features.iter().map(|span| span.1 != 0)
    }

    /// Reads the noted cells into the block.
    #[inline(always)]
    pub fn read(
        &self,
        simd: impl Simd,
        source: &[u8],
        sink: &mut Sink,
        block: &mut Block,
    ) -> Result<(), Refusal> {
        let span_of = |(start, end): Span| start as usize..end as usize;
        sink.numeric_features(simd, source, (self.features.as_chunks().0, span_of), &mut block.numbers)?;
        for (column, &span) in self.other_numbers.iter().enumerate().skip(sink.numeric_columns) {
            block.numbers.push(sink.number(column, source, span_of(span), &mut block.classes)?);
        }
        if self.words.is_empty() {
            Ok(())
        } else {
            sink.words(simd, source, (&self.words, span_of), &mut block.words)
        }
    }
}

#[inline(always)]
pub fn note(span: &mut Span, value: Range<usize>) -> bool {
    let is_first = span.1 == 0;
    if is_first {
        *span = (value.start as u32, value.end as u32);
    }
    is_first
}

#[cold]
fn given_twice(sink: &Sink, place: Place) -> Refusal {
    Refusal::Other(format!("`{}` is given twice", sink.layout.column(place).name))
}
