//! An even sample of a stream of any length, taken in one pass and in bounded memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use eddy_core::block::Place;
use eddy_core::{Block, Kind, Layout, Spec};
use eddy_formats::{Chunk, Input, InputError, Purpose};
use eddy_stream::{EventSet, Filter, StoredModel};

use crate::Error;
use crate::random::Random;

const MOST_ROWS: usize = 50_000;
const MOST_BYTES: usize = 96 << 20;
/// This many quarantined events are kept however rare they are, so that the maps show them.
const FEWEST_QUARANTINED: usize = 30;
const MOST_SPARSE_NAMES: usize = 100_000;
const ROWS_AT_ONCE: usize = 2048;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Cell {
    Number(f64),
    Word(Box<str>),
}

#[derive(Debug, Clone)]
pub(super) struct Row {
    pub event: u64,
    pub is_quarantined: bool,
    /// Those that have a value, each with its index among the headings.
    pub cells: Vec<(u32, Cell)>,
}

impl Row {
    fn bytes(&self) -> usize {
        let text = |(_, cell): &(u32, Cell)| if let Cell::Word(word) = cell { word.len() + 16 } else { 0 };
        size_of::<Self>() + size_of_val(&*self.cells) + self.cells.iter().map(text).sum::<usize>()
    }
}

#[derive(Debug, Clone)]
pub(super) struct Heading {
    pub name: String,
    /// `None` for a sparse feature, which is zero when absent.
    pub kind: Option<Kind>,
}

/// The rows that drew the lowest tickets.
struct Reservoir {
    rows: BTreeMap<(u64, u64), Row>,
    most: usize,
    bytes: usize,
    /// The lowest ticket that has been turned out.
    bar: u64,
}

impl Reservoir {
    fn new(most: usize) -> Self {
        Self { rows: BTreeMap::new(), most, bytes: 0, bar: u64::MAX }
    }

    fn add(&mut self, ticket: u64, row: Row) {
        self.bytes += row.bytes();
        self.rows.insert((ticket, row.event), row);
        while (self.rows.len() > self.most || self.bytes > MOST_BYTES)
            && let Some(((ticket, _), row)) = self.rows.pop_last()
        {
            (self.bytes, self.bar) = (self.bytes - row.bytes(), ticket);
        }
    }
}

pub struct Sample {
    /// How many usable rows there were.
    pub rows: u64,
    pub quarantined: u64,
    pub rejected: u64,
    /// Why the first rejected row was.
    pub first_reason: Option<String>,
    pub(super) headings: Vec<Heading>,
    indices: HashMap<String, u32>,
    sparse_indices: HashMap<Vec<u8>, u32>,
    /// The last layout that was met, and the heading of each of its columns.
    layout: (Arc<Layout>, Vec<u32>),
    all: Reservoir,
    only_quarantined: Reservoir,
    random: Random,
}

impl Sample {
    fn new(seed: u64) -> Self {
        Self {
            rows: 0,
            quarantined: 0,
            rejected: 0,
            first_reason: None,
            headings: Vec::new(),
            indices: HashMap::new(),
            sparse_indices: HashMap::new(),
            layout: Default::default(),
            all: Reservoir::new(MOST_ROWS),
            only_quarantined: Reservoir::new(FEWEST_QUARANTINED),
            random: Random::new(seed),
        }
    }

    /// `quarantined` numbers the input's rows from 1.
    pub fn of_input(
        input: Input,
        spec: &Spec,
        quarantined: &EventSet,
        seed: u64,
    ) -> Result<Self, InputError> {
        let mut sample = Self::new(seed);
        // Met first, so that columns are shown in the table's own order.
        for name in input.header().into_iter().flatten() {
            spec.columns.get(name).map(|&kind| sample.heading(name, kind));
        }
        let mut parser = input.parser(spec, Purpose::Learn)?;
        let mut chunks = input.into_chunks(&parser).without_hash();
        let (mut chunk, mut block, mut events) = (Chunk::default(), Block::default(), 1..);
        while chunks.next(&mut chunk, ROWS_AT_ONCE)? {
            parser.parse(&chunk, &mut block);
            for (row, event) in (0..block.rows()).zip(&mut events) {
                sample.take(event, quarantined.contains(event), &block, row);
            }
        }
        Ok(sample)
    }

    /// Of all the events that a model still has, quarantined or not.
    pub fn of_model(stored: &StoredModel, seed: u64) -> Result<Self, Error> {
        let (mut sample, ledger) = (Self::new(seed), stored.ledger());
        let left_out = ledger.left_out(ledger.actions);
        stored.each_event::<Error>(&Filter::default(), |found, row| {
            let event = found.first_event + row as u64;
            sample.take(event, left_out.contains(event), found.block, row);
            Ok(())
        })?;
        Ok(sample)
    }

    fn heading(&mut self, name: &str, kind: Kind) -> u32 {
        *self.indices.entry(name.into()).or_insert_with(|| {
            self.headings.push(Heading { name: name.into(), kind: Some(kind) });
            self.headings.len() as u32 - 1
        })
    }

    fn sparse_heading(&mut self, name: &[u8]) -> Option<u32> {
        if !self.sparse_indices.contains_key(name) && self.sparse_indices.len() < MOST_SPARSE_NAMES {
            self.sparse_indices.insert(name.into(), self.headings.len() as u32);
            self.headings.push(Heading { name: String::from_utf8_lossy(name).into(), kind: None });
        }
        self.sparse_indices.get(name).copied()
    }

    fn take(&mut self, event: u64, is_quarantined: bool, block: &Block, row: usize) {
        if let Some(rejection) = block.rejection(row) {
            self.rejected += 1;
            self.first_reason.get_or_insert_with(|| rejection.reason.clone());
            return;
        }
        self.rows += 1;
        self.quarantined += u64::from(is_quarantined);
        // Positive numbers are in the order of their bits.
        let ticket = self.random.uniform().to_bits();
        if is_quarantined && ticket < self.only_quarantined.bar {
            let cells = self.cells(block, row);
            self.only_quarantined.add(ticket, Row { event, is_quarantined, cells });
        }
        if ticket < self.all.bar {
            let cells = self.cells(block, row);
            self.all.add(ticket, Row { event, is_quarantined, cells });
        }
    }

    fn cells(&mut self, block: &Block, row: usize) -> Vec<(u32, Cell)> {
        if !Arc::ptr_eq(&self.layout.0, &block.layout) {
            let headings = block.layout.columns().map(|(column, _)| self.heading(&column.name, column.kind));
            self.layout = (block.layout.clone(), headings.collect());
        }
        let mut cells = Vec::with_capacity(self.layout.1.len() + block.sparse.row(row).len());
        for ((column, place), &heading) in block.layout.columns().zip(&self.layout.1) {
            let cell = match place {
                Place::Number(at) => match block.numbers_of(row)[at] {
                    number if number.is_nan() => continue,
                    class if column.kind == Kind::Target && block.layout.classes => {
                        Cell::Word(block.classes[class as usize].as_str().into())
                    }
                    number => Cell::Number(number),
                },
                Place::Word(at) => match block.word(row, at) {
                    [] => continue,
                    word => Cell::Word(String::from_utf8_lossy(word).into()),
                },
            };
            cells.push((heading, cell));
        }
        for at in block.sparse.row(row) {
            let heading = self.sparse_heading(block.sparse.names.get(at));
            cells.extend(heading.map(|heading| (heading, Cell::Number(block.sparse.values[at]))));
        }
        cells
    }

    /// At most `count` rows, drawn evenly, in their own order.
    pub(super) fn evenly(&self, count: usize) -> Vec<&Row> {
        let mut rows: Vec<_> = self.all.rows.values().take(count).collect();
        rows.sort_by_key(|row| row.event);
        rows
    }

    /// The quarantined rows that are worth showing and are not among `rows`.
    pub(super) fn quarantined_besides(&self, rows: &[&Row]) -> Vec<&Row> {
        let is_new = |row: &&Row| rows.binary_search_by_key(&row.event, |row| row.event).is_err();
        self.only_quarantined.rows.values().filter(is_new).collect()
    }
}
