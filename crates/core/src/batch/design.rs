//! The rows of a fit, with numbers standardised exactly and the commonest tokens numbered after them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::window::Row;
use crate::features::{Input, Token};
use crate::findings::Glossary;
use crate::learner::Target;
use crate::learners::matrix;
use crate::learners::points::Points;
use crate::spec::Task;

/// A value this many times the usual range from it is a sentinel or a slip, and is fitted as missing.
const WILD: f64 = 1e6;
/// Keeps sums of squares finite in single precision.
const LARGEST: f64 = 1e12;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Scale {
    pub mean: f64,
    /// 0 if the values are all the same.
    pub deviation: f64,
    pub range: (f64, f64),
}

impl Scale {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = values.filter(|value| !value.is_nan()).collect();
        let mut sample: Vec<f64> = values.iter().copied().step_by(values.len() / 512 + 1).collect();
        sample.sort_unstable_by(f64::total_cmp);
        if let [low, .., high] = sample[sample.len() / 20..sample.len() - sample.len() / 20]
            && low < high
        {
            let reach = WILD * (high - low);
            values.retain(|value| (low - reach..=high + reach).contains(value));
        }
        let range = values.iter().fold((f64::MAX, f64::MIN), |(low, high), &it| (low.min(it), high.max(it)));
        if range.0 >= range.1 {
            return Self { mean: values.first().copied().unwrap_or(0.0), deviation: 0.0, range };
        }
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let squares: f64 = values.iter().map(|value| (value - mean) * (value - mean)).sum();
        Self { mean, deviation: (squares / values.len() as f64).sqrt(), range }
    }

    fn tamed(&self, value: f64) -> f64 {
        if (self.range.0..=self.range.1).contains(&value) { value } else { self.mean }
    }

    #[inline]
    pub fn standard(&self, value: f64) -> f64 {
        let is_usable = self.deviation > 0.0 && !value.is_nan();
        if is_usable { ((value - self.mean) / self.deviation).clamp(-LARGEST, LARGEST) } else { 0.0 }
    }
}

/// How any row is read, as one fit settled it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Frame {
    pub columns: Vec<Scale>,
    /// In order.
    tokens: Vec<u32>,
    /// The model's slot for each class of the fit, which numbers them in the order that its rows have.
    pub classes: Vec<usize>,
    pub target: Scale,
}

impl Frame {
    pub fn inputs(&self) -> impl Iterator<Item = Input> {
        (0..self.columns.len()).map(Input::Number).chain(self.tokens.iter().map(|&hash| Input::Token(hash)))
    }

    pub fn width(&self) -> usize {
        self.columns.len() + self.tokens.len()
    }

    pub fn place(&self, input: Input) -> Option<usize> {
        match input {
            Input::Number(slot) => Some(slot).filter(|&slot| slot < self.columns.len()),
            Input::Token(hash) => self.tokens.binary_search(&hash).ok().map(|at| self.columns.len() + at),
        }
    }

    /// Adds an entry for every column, and then for each token that is an input.
    #[inline]
    pub fn read(&self, raw: impl Iterator<Item = f64>, tokens: &[Token], entries: &mut Vec<Token>) {
        let numbers = (0..).zip(&self.columns).zip(raw.chain(std::iter::repeat(f64::NAN)));
        entries.extend(numbers.map(|((hash, scale), raw)| Token { hash, value: scale.standard(raw) as f32 }));
        entries.extend(tokens.iter().filter_map(|token| {
            let value = token.value.clamp(-LARGEST as f32, LARGEST as f32);
            Some(Token { hash: self.place(Input::Token(token.hash))? as u32, value })
        }));
    }

    /// The model's names, with this fit's scales and classes.
    pub fn glossary(&self, of_model: &Glossary) -> Glossary {
        let mut glossary = of_model.clone();
        glossary.columns.truncate(self.columns.len());
        for (column, scale) in glossary.columns.iter_mut().zip(&self.columns) {
            (column.mean, column.deviation) = (scale.mean, scale.deviation);
        }
        glossary.classes = self.classes.iter().map(|&slot| of_model.classes[slot].clone()).collect();
        glossary
    }
}

pub struct Design<'a> {
    pub frame: Frame,
    /// As they came.
    pub source: &'a [Row<'a>],
    entries: Vec<Token>,
    bounds: Vec<usize>,
    /// The fit's own number for a class, or a standardised value.
    pub labels: Vec<f64>,
    /// They average 1.
    pub weights: Vec<f64>,
}

fn commonest(rows: &[Row], most: usize) -> Vec<u32> {
    let mut hashes: Vec<u32> = rows.iter().flat_map(|row| row.tokens).map(|token| token.hash).collect();
    hashes.sort_unstable();
    let mut counted: Vec<_> = hashes.chunk_by(u32::eq).map(|run| (Reverse(run.len()), run[0])).collect();
    counted.sort_unstable();
    let mut kept: Vec<u32> = counted.into_iter().take(most).map(|(_, hash)| hash).collect();
    kept.sort_unstable();
    kept
}

impl<'a> Design<'a> {
    /// Unless it `scales` them, numbers are only centred.
    pub fn new(rows: &'a [Row<'a>], task: Task, most_tokens: usize, scales: bool) -> Self {
        let used = |row: &Row| row.raw.iter().rposition(|value| !value.is_nan()).map_or(0, |last| last + 1);
        let columns = (0..rows.iter().map(used).max().unwrap_or(0)).map(|slot| {
            let scale = Scale::of(rows.iter().filter_map(|row| row.raw.get(slot).copied()));
            if scales || scale.deviation == 0.0 { scale } else { Scale { deviation: 1.0, ..scale } }
        });
        let target = Scale::of(rows.iter().map(|row| row.label));
        let (mut classes, mut numbers) = (Vec::new(), BTreeMap::new());
        let labels = rows.iter().map(|row| match task {
            Task::Classify => *numbers.entry(row.label as usize).or_insert_with(|| {
                classes.push(row.label as usize);
                (classes.len() - 1) as f64
            }),
            _ => target.standard(target.tamed(row.label)),
        });
        let labels = labels.collect();
        let frame =
            Frame { columns: columns.collect(), tokens: commonest(rows, most_tokens), classes, target };
        let (mut entries, mut bounds) = (Vec::new(), vec![0]);
        for row in rows {
            let raw = frame.columns.iter().zip(row.raw).map(|(scale, &value)| scale.tamed(value));
            frame.read(raw, row.tokens, &mut entries);
            bounds.push(entries.len());
        }
        let mean_weight = rows.iter().map(|row| row.weight).sum::<f64>() / rows.len() as f64;
        let weights = rows.iter().map(|row| (row.weight / mean_weight).max(1e-9)).collect();
        Self { frame, source: rows, entries, bounds, labels, weights }
    }

    pub fn rows(&self) -> usize {
        self.labels.len()
    }

    /// Each entry's hash is its input.
    #[inline]
    pub fn row(&self, row: usize) -> &[Token] {
        &self.entries[self.bounds[row]..self.bounds[row + 1]]
    }

    /// 0 unless it is to classify.
    pub fn classes(&self) -> usize {
        self.frame.classes.len()
    }

    pub fn target(&self, row: usize, task: Task) -> Target<'static> {
        match task {
            Task::Classify => Target::Class(self.labels[row] as usize),
            Task::Regress => Target::Value(self.source[row].label),
            _ => Target::Unknown,
        }
    }

    pub fn points(&self, rows: impl Iterator<Item = usize>) -> Points {
        let (mut points, mut lines) = (Points::default(), Vec::new());
        points.grow(self.frame.width());
        for (point, row) in rows.enumerate() {
            points.approach(point, matrix::spread(self.row(row), self.frame.width(), &mut lines), 1.0);
        }
        points
    }

    /// Row after row, and at least one column wide.
    pub fn dense(&self) -> (Vec<f64>, usize) {
        let (mut cells, width) = (Vec::new(), self.frame.width().max(1));
        (0..self.rows()).for_each(|row| add_dense(self.row(row), width, &mut cells));
        (cells, width)
    }
}

/// Adds a row of `width` cells.
#[inline]
pub fn add_dense(entries: &[Token], width: usize, cells: &mut Vec<f64>) {
    let start = cells.len();
    cells.resize(start + width, 0.0);
    entries.iter().for_each(|entry| cells[start + entry.hash as usize] += f64::from(entry.value));
}
