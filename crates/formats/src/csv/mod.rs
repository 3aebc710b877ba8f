//! CSV and TSV. Cells are found by position, so a row needs no lookup by name.

mod header;
pub(crate) mod quoted;

use eddy_core::Block;
use eddy_core::block::Place;
use fearless_simd::Simd;
use memchr::memchr;

pub use header::{Header, records};
use quoted::Record;

use crate::Purpose;
use crate::chunks::Chunk;
use crate::scan::{Line, Separators, after};
use crate::sink::{Refusal, Sink};

/// Stands for a column that the file lacks.
const ABSENT: u32 = u32::MAX;

/// Which cell of a record feeds each column of the layout.
#[derive(Debug, Clone, Default)]
struct Plan {
    numbers: Vec<u32>,
    /// The start of `numbers`, in fours.
    features: Vec<[u32; 4]>,
    words: Vec<u32>,
    /// Cells whose column the spec does not have.
    strangers: Vec<usize>,
}

#[derive(Debug, Clone)]
pub struct Csv {
    pub header: Header,
    plan: Plan,
    separators: Separators,
}

impl Csv {
    pub fn new(header: Header) -> Self {
        Self { header, plan: Plan::default(), separators: Separators::default() }
    }

    pub fn plan(&mut self, sink: &Sink) {
        let layout = &sink.layout;
        let (numbers, words) = (vec![ABSENT; layout.numbers.len()], vec![ABSENT; layout.words.len()]);
        self.plan = Plan { numbers, words, ..Plan::default() };
        for (cell, name) in self.header.names.iter().enumerate() {
            match sink.names.get(name.as_bytes()) {
                Some(Place::Number(column)) => self.plan.numbers[column] = cell as u32,
                Some(Place::Word(column)) => self.plan.words[column] = cell as u32,
                None => self.plan.strangers.push(cell),
            }
        }
        self.plan.features = vec![[ABSENT; 4]; sink.numeric_columns.div_ceil(4)];
        let features = ..sink.numeric_columns;
        self.plan.features.as_flattened_mut()[features].copy_from_slice(&self.plan.numbers[features]);
    }

    pub fn parse(&mut self, chunk: &Chunk, sink: &mut Sink, block: &mut Block) {
        self.separators.find(chunk.bytes(), [self.header.delimiter]);
        fearless_simd::dispatch!(eddy_core::simd::level(), simd => self.parse_lines(simd, chunk, sink, block));
    }

    #[inline(always)]
    fn parse_lines(&self, simd: impl Simd, chunk: &Chunk, sink: &mut Sink, block: &mut Block) {
        let bytes = chunk.bytes();
        let all_utf8 = self.separators.all_ascii || str::from_utf8(bytes).is_ok();
        let quote_after = |at: usize| memchr(b'"', &bytes[at..]).map_or(usize::MAX, |distance| at + distance);
        let (mut next_quote, mut next_record) = (quote_after(0), 0);
        let (mut unquoted, mut ends) = (Vec::new(), Vec::new());

        for (line, number) in self.separators.lines().zip(chunk.first_line..) {
            let mut span = line.span();
            if span.start < next_record {
                continue;
            }
            let mut record = Ok((bytes, line));
            if next_quote < span.end {
                let length = self.unquote(&bytes[span.start..], &mut unquoted, &mut ends);
                span.end = length.map_or(span.end, |length| span.start + length);
                (next_record, next_quote) = (span.end, quote_after(span.end));
                record = length.map(|_| (&unquoted[..], Line(&ends))).ok_or(Refusal::OpenQuote);
            }
            let text = &bytes[span];
            let outcome = match record {
                Ok((source, line))
                    if is_blank(source, line)
                        && (sink.purpose == Purpose::Learn || line.cell_count() == 1) =>
                {
                    continue;
                }
                Ok(_) if !all_utf8 && str::from_utf8(text).is_err() => Err(Refusal::NotUtf8),
                Ok(_) if text == self.header.text => Err(Refusal::Other("it repeats the header".into())),
                Ok((source, line)) => self.row(simd, source, line, sink, block),
                Err(refusal) => Err(refusal),
            };
            if !sink.settle(block, outcome, number, text) {
                return;
            }
        }
    }

    /// Rewrites the record at the start of `bytes` without its quotes, and returns its length there.
    #[inline(never)]
    fn unquote(&self, bytes: &[u8], unquoted: &mut Vec<u8>, ends: &mut Vec<u32>) -> Option<usize> {
        // The quick readers of numbers and words look a little to either side of a cell.
        const MARGIN: [u8; 24] = [b' '; 24];
        unquoted.clear();
        unquoted.extend_from_slice(&MARGIN);
        ends.clear();
        ends.push(MARGIN.len() as u32 - 1);
        let record = quoted::split(bytes, self.header.delimiter, |cell, escaped| {
            if escaped {
                quoted::unescape(cell, unquoted)
            } else {
                unquoted.extend_from_slice(cell)
            }
            ends.push(unquoted.len() as u32);
            unquoted.push(self.header.delimiter);
        });
        unquoted.extend_from_slice(&MARGIN);
        if let Record::Whole(length) = record { Some(length) } else { None }
    }

    #[inline(always)]
    fn row(
        &self,
        simd: impl Simd,
        source: &[u8],
        line: Line,
        sink: &mut Sink,
        block: &mut Block,
    ) -> Result<(), Refusal> {
        if line.cell_count() != self.header.names.len() {
            self.check_width(source, line)?;
        }
        let (befores, ends) = (&line.0[..line.cell_count()], &line.0[1..]);
        let span_of = |cell: u32| match (befores.get(cell as usize), ends.get(cell as usize)) {
            (Some(&before), Some(&end)) => after(before)..end as usize,
            _ => 0..0,
        };
        sink.numeric_features(simd, source, (&self.plan.features, span_of), &mut block.numbers)?;
        for (column, &cell) in self.plan.numbers.iter().enumerate().skip(sink.numeric_columns) {
            block.numbers.push(sink.number(column, source, span_of(cell), &mut block.classes)?);
        }
        if !self.plan.words.is_empty() {
            sink.words(simd, source, (&self.plan.words, span_of), &mut block.words)?;
        }
        for &cell in &self.plan.strangers {
            sink.stranger(self.header.names[cell].as_bytes(), source, line.cell(cell), block)?;
        }
        Ok(())
    }

    /// Empty cells past the header's last do no harm.
    #[cold]
    fn check_width(&self, source: &[u8], line: Line) -> Result<(), Refusal> {
        let (found, wanted) = (line.cell_count(), self.header.names.len());
        if found > wanted && is_blank(source, Line(&line.0[wanted..])) {
            return Ok(());
        }
        Err(Refusal::Other(format!("it has {found} cells, and the header has {wanted}")))
    }
}

#[inline(always)]
fn is_blank(source: &[u8], line: Line) -> bool {
    (0..line.cell_count()).all(|cell| source[line.cell(cell)].iter().all(u8::is_ascii_whitespace))
}
