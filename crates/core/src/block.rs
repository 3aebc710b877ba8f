//! Events as they came, names and values, many to a buffer.
//!
//! A block's columns are in one order whatever the input's was, and each value has one form, so
//! everything downstream is blind to the format. Buffers are reused from block to block.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::features::Batch;
use crate::offers::Offers;
use crate::spec::{Kind, Spec};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub kind: Kind,
    pub name: String,
}

/// The columns of a block, ordered by kind and then by name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub numbers: Vec<Column>,
    pub words: Vec<Column>,
    /// Whether the target is an index into [`Block::classes`].
    pub classes: bool,
}

/// Where a column's values lie in each row.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Place {
    Number(usize),
    Word(usize),
}

impl Layout {
    pub fn of(spec: &Spec) -> Self {
        let mut columns: Vec<_> =
            spec.columns.iter().map(|(name, &kind)| Column { kind, name: name.clone() }).collect();
        columns.sort_by_key(|column| column.kind);
        let (numbers, words) = columns.into_iter().partition(|column| column.kind.is_number());
        Self { numbers, words, classes: spec.task.has_classes() }
    }

    /// The places of the columns of one kind, among the numbers or among the words.
    pub fn span(&self, kind: Kind) -> Range<usize> {
        let columns = if kind.is_number() { &self.numbers } else { &self.words };
        columns.partition_point(|column| column.kind < kind)
            ..columns.partition_point(|column| column.kind <= kind)
    }

    /// The target is the last number of a row. Many labels are the last several.
    pub fn target(&self) -> usize {
        self.numbers.len() - 1
    }

    pub fn columns(&self) -> impl Iterator<Item = (&Column, Place)> {
        let numbers = self.numbers.iter().zip((0..).map(Place::Number));
        numbers.chain(self.words.iter().zip((0..).map(Place::Word)))
    }

    pub fn column(&self, place: Place) -> &Column {
        match place {
            Place::Number(column) => &self.numbers[column],
            Place::Word(column) => &self.words[column],
        }
    }

    pub fn find(&self, name: &str) -> Option<(&Column, Place)> {
        self.columns().find(|(column, _)| column.name == name)
    }

    pub fn place(&self, name: &str) -> Option<Place> {
        self.find(name).map(|(_, place)| place)
    }
}

/// Many short UTF-8 strings in one buffer.
#[derive(Debug, Clone, PartialEq)]
pub struct Strings {
    pub bytes: Vec<u8>,
    /// String `i` lies between `bounds[i]` and `bounds[i + 1]`.
    pub bounds: Vec<u32>,
}

impl Default for Strings {
    fn default() -> Self {
        Self { bytes: Vec::new(), bounds: vec![0] }
    }
}

impl Strings {
    #[inline]
    pub fn push(&mut self, text: &[u8]) {
        self.bytes.extend_from_slice(text);
        self.close();
    }

    /// Adds `source[span]` to the string being built.
    #[inline(always)]
    pub fn extend(&mut self, source: &[u8], span: Range<usize>) {
        // Copying a fixed size and giving back the excess avoids a call to memcpy.
        match source.get(span.start..).and_then(<[u8]>::first_chunk::<16>) {
            Some(window) if span.len() <= 16 => {
                let end = self.bytes.len() + span.len();
                self.bytes.extend_from_slice(window);
                self.bytes.truncate(end);
            }
            _ => self.bytes.extend_from_slice(&source[span]),
        }
    }

    /// Ends the string being built.
    #[inline(always)]
    pub fn close(&mut self) {
        self.bounds.push(self.bytes.len() as u32);
    }

    #[inline(always)]
    pub fn span(&self, index: usize) -> Range<usize> {
        self.bounds[index] as usize..self.bounds[index + 1] as usize
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.span(index)]
    }

    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn truncate(&mut self, count: usize) {
        self.bounds.truncate(count + 1);
        self.bytes.truncate(self.bounds[count] as usize);
    }
}

/// Named numbers that belong to no column and are zero when absent, as in VW text and LIBSVM.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sparse {
    pub names: Strings,
    pub values: Vec<f64>,
    /// Where each row's features end.
    pub ends: Vec<u32>,
}

impl Sparse {
    #[inline]
    pub fn row(&self, row: usize) -> Range<usize> {
        let start = row.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        start as usize..self.ends[row] as usize
    }
}

/// A row that could not be used. It keeps its place in the block, with every cell missing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    pub row: usize,
    /// 0 if it is not known.
    pub line: u64,
    pub reason: String,
    #[serde(with = "serde_bytes")]
    pub text: Vec<u8>,
}

#[derive(Debug, Clone, Default)]
pub struct Block {
    pub layout: Arc<Layout>,
    /// Row after row; NaN is a missing value, and a time is microseconds since 1970.
    pub numbers: Vec<f64>,
    /// Row after row; the empty string is a missing value.
    pub words: Strings,
    pub sparse: Sparse,
    /// The labels that the target column refers to.
    pub classes: Vec<String>,
    /// In row order.
    pub rejections: Vec<Rejection>,
    pub offers: Offers,
    /// The contexts that decisions led to, in the same layout.
    pub next: Option<Box<Batch>>,
}

impl Block {
    /// Empties the block and keeps its buffers.
    pub fn reset(&mut self, layout: Arc<Layout>) {
        self.layout = layout;
        self.sparse.ends.clear();
        self.classes.clear();
        self.rejections.clear();
        self.offers.clear();
        self.next = None;
        self.discard_open_row();
    }

    pub fn next_mut(&mut self) -> &mut Block {
        let empty = || Block { layout: self.layout.clone(), ..Block::default() };
        &mut self.next.get_or_insert_with(|| Box::new(empty().into())).block
    }

    /// Gives the open row all that a row of `from` has outside its columns.
    pub fn copy_uncolumned(&mut self, from: &Block, row: usize) {
        for at in from.sparse.row(row) {
            self.sparse.names.push(from.sparse.names.get(at));
            self.sparse.values.push(from.sparse.values[at]);
        }
        self.copy_offers(from, row);
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.sparse.ends.len()
    }

    /// Ends the row whose cells were just added.
    #[inline]
    pub fn close_row(&mut self) {
        self.sparse.ends.push(self.sparse.values.len() as u32);
    }

    /// Drops the cells added since the last [`close_row`](Self::close_row).
    pub fn discard_open_row(&mut self) {
        let features = self.sparse.ends.last().map_or(0, |&end| end as usize);
        self.numbers.truncate(self.rows() * self.layout.numbers.len());
        self.words.truncate(self.rows() * self.layout.words.len());
        self.sparse.names.truncate(features);
        self.sparse.values.truncate(features);
        self.offers.truncate(self.rows());
        self.next.iter_mut().for_each(|next| next.block.discard_open_row());
    }

    /// Adds a rejected row in place of the open one.
    pub fn reject(&mut self, line: u64, reason: String, text: &[u8]) {
        self.discard_open_row();
        self.rejections.push(Rejection { row: self.rows(), line, reason, text: text.to_vec() });
        self.numbers.extend(self.layout.numbers.iter().map(|_| f64::NAN));
        (0..self.layout.words.len()).for_each(|_| self.words.close());
        self.close_row();
    }

    pub fn rejection(&self, row: usize) -> Option<&Rejection> {
        let found = self.rejections.binary_search_by_key(&row, |rejection| rejection.row);
        found.ok().map(|index| &self.rejections[index])
    }

    #[inline(always)]
    pub fn numbers_of(&self, row: usize) -> &[f64] {
        let width = self.layout.numbers.len();
        &self.numbers[row * width..][..width]
    }

    #[inline(always)]
    pub fn word(&self, row: usize, column: usize) -> &[u8] {
        self.words.get(row * self.layout.words.len() + column)
    }

    /// The row's target, or for classes its index in `classes`.
    #[inline(always)]
    pub fn target(&self, row: usize) -> Option<f64> {
        self.numbers_of(row).last().copied().filter(|target| !target.is_nan())
    }

    pub(crate) fn filled_cells(&self) -> u64 {
        let (numbers, words) = (self.layout.span(Kind::Time).end, self.layout.span(Kind::Text).end);
        let empty_numbers = |cells: &[f64]| cells.iter().filter(|cell| cell.is_nan()).count();
        let empty_words =
            |bounds: &[u32]| bounds.iter().zip(&bounds[1..]).filter(|(start, end)| start == end).count();
        let cells = self.rows() * (numbers + words);
        // One sweep settles the usual case, in which nothing is missing.
        let anywhere = || empty_numbers(&self.numbers) + empty_words(&self.words.bounds);
        if fearless_simd::dispatch!(crate::simd::level(), _ => anywhere()) == 0 {
            return cells as u64;
        }
        let in_row = |row| {
            let bounds = &self.words.bounds[row * self.layout.words.len()..][..=words];
            empty_numbers(&self.numbers_of(row)[..numbers]) + empty_words(bounds)
        };
        (cells - (0..self.rows()).map(in_row).sum::<usize>()) as u64
    }

    /// How much the row counts: 1 unless it says otherwise.
    #[inline(always)]
    pub fn weight(&self, row: usize) -> f64 {
        match (self.layout.numbers.as_slice(), self.numbers_of(row)) {
            ([.., Column { kind: Kind::Weight, .. }, _], &[.., weight, _]) if !weight.is_nan() => weight,
            ([.., Column { kind: Kind::Target, .. }, _], _) => self.weight_before_labels(row),
            _ => 1.0,
        }
    }

    #[inline(never)]
    fn weight_before_labels(&self, row: usize) -> f64 {
        let weight = self.layout.span(Kind::Weight).next_back().map(|column| self.numbers_of(row)[column]);
        weight.filter(|weight| !weight.is_nan()).unwrap_or(1.0)
    }

    /// The row's labels, when it has many: each 1, 0 or NaN.
    #[inline]
    pub fn labels(&self, row: usize) -> &[f64] {
        &self.numbers_of(row)[self.layout.span(Kind::Target)]
    }
}
