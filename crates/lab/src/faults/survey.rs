//! What must be known of a whole stream before faults go into it.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use eddy_core::block::Place;
use eddy_core::{Block, Layout};

use super::{Fault, Kind};
use crate::Error;
use crate::random::Random;
use crate::source::Source;

/// A column is known by this many of its first values.
const SAMPLED: usize = 10_000;

/// One cell. A class's label is a word.
#[derive(Debug, Clone, PartialEq, PartialOrd)]
pub enum Cell {
    Missing,
    Number(f64),
    Word(Vec<u8>),
}

impl Cell {
    pub fn at(block: &Block, row: usize, place: Place) -> Self {
        match place {
            Place::Word(column) if block.word(row, column).is_empty() => Cell::Missing,
            Place::Word(column) => Cell::Word(block.word(row, column).into()),
            Place::Number(column) => match block.numbers_of(row)[column] {
                number if number.is_nan() => Cell::Missing,
                class if block.layout.classes && column == block.layout.target() => {
                    Cell::Word(block.classes[class as usize].as_bytes().into())
                }
                number => Cell::Number(number),
            },
        }
    }

    pub fn label(block: &Block, row: usize) -> Self {
        Self::at(block, row, Place::Number(block.layout.target()))
    }
}

/// Some of a column's values, in order.
#[derive(Debug, Default)]
pub struct Sample(Vec<Cell>);

impl Sample {
    /// The value as far from the top as `cell` is from the bottom, so the column looks as it did.
    pub fn mirror(&self, cell: &Cell, random: &mut Random) -> Cell {
        let (below, through) =
            (self.0.partition_point(|other| other < cell), self.0.partition_point(|other| other <= cell));
        let rank = below + (random.uniform() * (through - below) as f64) as usize;
        let mirrored = self.0.iter().rev().nth(rank).or(self.0.first());
        mirrored.filter(|_| *cell != Cell::Missing).unwrap_or(cell).clone()
    }

    /// About how far apart its numbers lie.
    pub fn spread(&self) -> f64 {
        match (self.0.get(self.0.len() / 100), self.0.iter().rev().nth(self.0.len() / 100)) {
            (Some(Cell::Number(low)), Some(Cell::Number(high))) if high > low => (high - low) / 4.0,
            _ => 1.0,
        }
    }
}

#[derive(Default)]
pub struct Survey {
    pub events: u64,
    /// With every column that ever came.
    pub layout: Arc<Layout>,
    pub classes: BTreeMap<Vec<u8>, u64>,
    pub target_mean: f64,
    pub samples: BTreeMap<String, Sample>,
    /// For each fault that shuffles, the labels of its events.
    pub labels: Vec<Vec<Cell>>,
}

impl Survey {
    pub fn of(source: &Source, faults: &[Fault]) -> Result<Self, Error> {
        let mut survey = Self { labels: vec![Vec::new(); faults.len()], ..Self::default() };
        let (samples_all, mut targets) =
            (faults.iter().any(|fault| fault.kind.is_drift() || fault.kind == Kind::Wild), 0.0);
        source.each_row(|event, block, row| {
            survey.events = event;
            if !Arc::ptr_eq(&survey.layout, &block.layout) {
                survey.layout = block.layout.clone();
            }
            if faults.is_empty() {
                return Ok(());
            }
            let label = Cell::label(block, row);
            for (fault, labels) in faults.iter().zip(&mut survey.labels) {
                if fault.kind == Kind::Shuffled && fault.events.contains(event) && label != Cell::Missing {
                    labels.push(label.clone());
                }
            }
            match label {
                Cell::Missing => {}
                Cell::Word(class) => *survey.classes.entry(class).or_default() += 1,
                Cell::Number(target) => {
                    targets += 1.0;
                    survey.target_mean += (target - survey.target_mean) / targets;
                }
            }
            for (column, place) in
                block.layout.columns().take_while(|_| samples_all && event <= SAMPLED as u64)
            {
                let cell = Some(Cell::at(block, row, place)).filter(|cell| *cell != Cell::Missing);
                survey.samples.entry(column.name.clone()).or_default().0.extend(cell);
            }
            Ok(())
        })?;
        for Sample(cells) in survey.samples.values_mut() {
            cells.sort_by(|left, right| left.partial_cmp(right).unwrap_or(Ordering::Equal));
        }
        Ok(survey)
    }

    pub fn flipped(&self, label: &Cell) -> Cell {
        match label {
            Cell::Missing => Cell::Missing,
            Cell::Number(target) => Cell::Number(2.0 * self.target_mean - target),
            Cell::Word(class) => {
                let mut classes = self.classes.keys();
                let next = classes.clone().find(|other| *other > class).or(classes.next());
                Cell::Word(next.unwrap_or(class).clone())
            }
        }
    }

    pub fn commonest_label(&self) -> Cell {
        let commonest = self.classes.iter().max_by_key(|(_, count)| **count);
        commonest.map_or(Cell::Number(0.0), |(class, _)| Cell::Word(class.clone()))
    }
}
