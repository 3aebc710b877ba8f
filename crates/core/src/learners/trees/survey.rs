//! Finds the test that best divides some rows, from a histogram of each column.
//!
//! The bins' edges are the values of the first rows, half of them rows that were answered wrongly, so
//! they are dense where a boundary has yet to be found. A test's merit is the share of the target's
//! variance that it explains, which for classes is Gini's criterion.

use fearless_simd::{dispatch, f32x16, f64x8, prelude::*};
use serde::{Deserialize, Serialize};

use super::leaf::Tally;
use super::{Lesson, REACH};
use crate::features::{Features, Input, Inputs, Token};
use crate::findings::{Glossary, rounded};
use crate::learners::matrix::{LANES, Line};
use crate::random::Random;
use crate::simd;
use crate::spec::Task;

/// The last bin is for missing values, and the one before it has no upper edge.
const MISSING: usize = LANES - 1;
const EDGES: usize = LANES - 2;
/// How many rows it waits for one that was answered wrongly.
const LONGEST_WAIT: u32 = 16;
/// Further classes are counted as one.
const MOST_PLANES: usize = 32;
/// Each side of a test is taken to have this many more rows, of the usual kind, so that a few odd ones prove little.
const BALLAST: f32 = 8.0;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Test {
    /// `missing` is the answer for a row with no value.
    Above {
        slot: u32,
        threshold: f64,
        missing: bool,
    },
    Has {
        input: u32,
    },
}

impl Test {
    #[inline(always)]
    pub fn passes(&self, features: &Features) -> bool {
        match *self {
            Test::Above { slot, threshold, missing } => {
                let value = features.raw[slot as usize];
                (value > threshold) | (missing & value.is_nan())
            }
            Test::Has { input } => features.tokens.iter().any(|token| token.hash == input),
        }
    }

    pub fn input(&self, inputs: &Inputs) -> Input {
        match *self {
            Test::Above { slot, .. } => Input::Number(slot as usize),
            Test::Has { input } => inputs.all()[input as usize],
        }
    }

    pub fn describe(&self, passed: bool, inputs: &Inputs, glossary: &Glossary) -> String {
        let name = glossary.name(self.input(inputs));
        match (*self, passed) {
            (Test::Above { threshold: f64::INFINITY, .. }, true) => format!("{name} is missing"),
            (Test::Above { threshold: f64::INFINITY, .. }, false) => format!("{name} is given"),
            (Test::Above { threshold, .. }, true) => format!("{name} > {}", rounded(threshold)),
            (Test::Above { threshold, .. }, false) => format!("{name} <= {}", rounded(threshold)),
            (Test::Has { .. }, true) => name,
            (Test::Has { .. }, false) => format!("not {name}"),
        }
    }
}

pub struct Split {
    pub test: Test,
    /// From 0 to 1.
    pub merit: f32,
    /// How many sums were free to differ between the sides by chance.
    pub freedom: f32,
    /// Of the rows that fail the test, and of those that pass.
    pub sides: [Tally; 2],
}

/// Sums over the rows: for classes the weight of one, and for values the weight or the weighted target.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Plane {
    class: usize,
    total: f32,
    /// For each column.
    bins: Vec<Line>,
    /// For each input that is a token, over the rows that have it.
    tokens: Vec<f32>,
}

/// What a survey reads of a row.
#[derive(Clone, Copy)]
struct Row<'a> {
    features: Features<'a>,
    label: f64,
    weight: f32,
}

/// A row that is kept, so that the next survey need not wait for new ones.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Kept {
    raw: Vec<f64>,
    tokens: Vec<u32>,
    label: f64,
    weight: f32,
}

impl Kept {
    pub fn of(Lesson { question, key }: &Lesson, weight: f32) -> Self {
        let Features { raw, tokens, .. } = question.features;
        Self {
            raw: raw.into(),
            tokens: tokens.iter().map(|token| token.hash).collect(),
            label: key.label,
            weight,
        }
    }

    pub fn width(&self) -> usize {
        self.raw.len()
    }

    fn read<T>(&self, read: impl FnOnce(Row) -> T) -> T {
        let tokens: Vec<_> = self.tokens.iter().copied().map(Token::present).collect();
        read(Row {
            features: Features { raw: &self.raw, scaled: &[], tokens: &tokens },
            label: self.label,
            weight: self.weight,
        })
    }

    pub fn passes(&self, test: &Test) -> bool {
        self.read(|row| test.passes(&row.features))
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Survey {
    /// How many columns there were to choose from.
    pub known_columns: usize,
    slots: Vec<u32>,
    edges: Vec<[f64; LANES]>,
    sampled: usize,
    waited: u32,
    /// How many rows have been counted, which starts once the edges are known.
    pub rows: u32,
    /// The zero and unit in which values are summed.
    origin: (f64, f64),
    planes: Vec<Plane>,
    squares: f32,
}

impl Survey {
    pub fn of_all(columns: usize) -> Self {
        Self::of(columns, (0..columns as u32).collect())
    }

    /// Of some columns drawn at random, and of all the tokens.
    pub fn of_some(columns: usize, share: f64, random: &mut Random) -> Self {
        let wanted = ((columns as f64).sqrt() + 1.0).max(share * columns as f64).round() as usize;
        let mut slots: Vec<_> = (0..columns as u32).collect();
        (0..wanted.min(columns)).for_each(|at| slots.swap(at, at + random.below(columns - at)));
        slots.truncate(wanted);
        Self::of(columns, slots)
    }

    fn of(known_columns: usize, slots: Vec<u32>) -> Self {
        Self { known_columns, edges: vec![[f64::INFINITY; LANES]; slots.len()], slots, ..Self::default() }
    }

    /// Makes sure that a test is among those tried. Every column must be surveyed.
    pub fn include(&mut self, test: Test) {
        if let Test::Above { slot, threshold, .. } = test {
            self.edges[slot as usize][0] = threshold;
        }
    }

    /// Roughly, once it is counting.
    pub fn bytes(columns: usize, tokens: usize, classes: usize) -> usize {
        columns * 2 * size_of::<Line>()
            + classes.clamp(2, MOST_PLANES) * (columns * size_of::<Line>() + 4 * tokens)
    }

    /// `tally` is what was expected of the row, and `kept` are the rows before it that are still to hand.
    #[inline]
    pub fn observe(&mut self, lesson: &Lesson, weight: f32, tally: &Tally, kept: &[Kept]) {
        let row = Row { features: lesson.question.features, label: lesson.key.label, weight };
        if self.sampled < EDGES && !self.settle_edges(lesson, row, tally, kept) {
            return;
        }
        self.add(lesson.question.task, row);
    }

    #[inline(always)]
    fn add(&mut self, task: Task, Row { features, label, weight }: Row) {
        self.rows += 1;
        if task == Task::Classify {
            let plane = self.plane_of(label as usize);
            self.squares += weight;
            self.count(&features, [(plane, weight)]);
        } else {
            let value = ((label - self.origin.0) / self.origin.1).clamp(-REACH, REACH) as f32;
            self.squares += weight * value * value;
            let planes = [(self.plane_of(0), weight), (self.plane_of(1), weight * value)];
            self.count(&features, planes);
        }
    }

    /// Returns whether the edges are now known, in which case the kept rows have been counted.
    #[inline(never)]
    fn settle_edges(&mut self, lesson: &Lesson, row: Row, tally: &Tally, kept: &[Kept]) -> bool {
        let task = lesson.question.task;
        if self.sampled == 0 {
            kept.iter().for_each(|kept| kept.read(|row| self.sample(task, row, tally)));
        }
        self.sample(task, row, tally);
        if self.sampled == EDGES {
            self.edges.iter_mut().for_each(|edges| edges.sort_unstable_by(f64::total_cmp));
            self.origin = (tally.mean, tally.spread.max(0.01 * lesson.key.deviation).max(1e-300));
            kept.iter().for_each(|kept| kept.read(|row| self.add(task, row)));
        }
        self.sampled == EDGES
    }

    fn sample(&mut self, task: Task, row: Row, tally: &Tally) {
        self.waited += 1;
        let waits =
            self.sampled % 2 == 1 && self.waited < LONGEST_WAIT && !tally.is_surprised(task, row.label);
        if waits || self.sampled == EDGES {
            return;
        }
        for (edges, &slot) in self.edges.iter_mut().zip(&self.slots) {
            let value = row.features.raw[slot as usize];
            if edges[self.sampled] == f64::INFINITY && !value.is_nan() {
                edges[self.sampled] = value;
            }
        }
        (self.sampled, self.waited) = (self.sampled + 1, 0);
    }

    #[inline(always)]
    fn plane_of(&mut self, class: usize) -> usize {
        // Without an early exit, the search has no branch to guess wrongly.
        let planes = self.planes.iter().enumerate();
        let found = planes.fold(usize::MAX, |found, (at, plane)| {
            std::hint::select_unpredictable(plane.class == class, at, found)
        });
        if found == usize::MAX && self.planes.len() < MOST_PLANES {
            let bins = vec![Line::default(); self.slots.len()];
            self.planes.push(Plane { class, total: 0.0, bins, tokens: Vec::new() });
        }
        found.min(self.planes.len() - 1)
    }

    #[inline(always)]
    fn count<const N: usize>(&mut self, features: &Features, amounts: [(usize, f32); N]) {
        dispatch!(simd::level(), simd => {
            for (column, (edges, &slot)) in self.edges.iter().zip(&self.slots).enumerate() {
                let (value, mut below) = (features.raw[slot as usize], 0);
                for half in edges.as_chunks().0 {
                    below += f64x8::load_array_ref(simd, half).simd_lt(value).to_bitmask().count_ones() as usize;
                }
                let bin = if value.is_nan() { MISSING } else { below % LANES };
                for (plane, amount) in amounts {
                    self.planes[plane].bins[column].0[bin] += amount;
                }
            }
        });
        for (plane, amount) in amounts {
            let Plane { total, tokens, .. } = &mut self.planes[plane];
            *total += amount;
            for input in features.tokens.iter().map(|token| token.hash as usize) {
                if tokens.len() <= input {
                    tokens.resize((input + 1).next_multiple_of(LANES), 0.0);
                }
                tokens[input] += amount;
            }
        }
    }

    /// The planes whose sums are the target's, and those whose sums add up to the weight.
    fn roles(&self, task: Task) -> (&[Plane], &[Plane]) {
        if task == Task::Classify {
            (&self.planes, &self.planes)
        } else {
            (&self.planes[1..], &self.planes[..1])
        }
    }

    /// For a column, the sums up to each edge; past the columns, those of rows without each of sixteen tokens.
    #[inline(always)]
    fn failing(&self, plane: &Plane, group: usize, missing_passes: bool) -> [f32; LANES] {
        match plane.bins.get(group) {
            Some(Line(bins)) => {
                let mut sum = if missing_passes { 0.0 } else { bins[MISSING] };
                let mut sums = bins.map(|bin| {
                    sum += bin;
                    sum
                });
                sums[MISSING] = 0.0;
                sums
            }
            None => {
                let present = plane.tokens.as_chunks::<LANES>().0.get(group - self.slots.len());
                present.unwrap_or(&[0.0; LANES]).map(|present| plane.total - present)
            }
        }
    }

    /// The best test, if any divides the rows.
    pub fn best(&self, task: Task) -> Option<Split> {
        let (targets, weights) = self.roles(task);
        let weight: f32 = weights.iter().map(|plane| plane.total).sum();
        let undivided = targets.iter().map(|plane| plane.total * plane.total).sum::<f32>() / weight;
        let (variance, one_row) = (self.squares - undivided, weight / self.rows as f32);
        if variance <= 1e-4 * self.squares {
            return None;
        }
        let groups = self.slots.len() + self.planes.iter().map(|plane| plane.tokens.len() / LANES).max()?;
        let has_gaps = |group: usize| {
            weights.iter().any(|plane| plane.bins.get(group).is_some_and(|bins| bins.0[MISSING] > 0.0))
        };
        let mut best = (0.0, None);
        dispatch!(simd::level(), simd => {
            let zero = f32x16::splat(simd, 0.0);
            for group in 0..groups {
                for &missing_passes in &[true, false][..1 + usize::from(has_gaps(group))] {
                    // Sixteen tests at once: the weight that fails each, and how far its sums are from even.
                    let (mut failing, mut uneven) = (zero, zero);
                    for plane in weights {
                        failing += f32x16::load_array(simd, self.failing(plane, group, missing_passes));
                    }
                    for plane in targets {
                        let sums = f32x16::load_array(simd, self.failing(plane, group, missing_passes));
                        let excess = sums - failing * (plane.total / weight);
                        uneven += excess * excess;
                    }
                    let (passing, ballast) = (-failing + weight, BALLAST * one_row);
                    let gains = uneven / (failing + ballast) + uneven / (passing + ballast);
                    let scores = failing.min(passing).simd_ge(one_row).select(gains, zero);
                    if scores.simd_gt(best.0).any_true() {
                        for (lane, score) in scores.to_array().into_iter().enumerate() {
                            if score > best.0 {
                                best = (score, Some((group, lane, missing_passes)));
                            }
                        }
                    }
                }
            }
        });
        let (group, lane, missing_passes) = best.1?;
        let sides = [false, true].map(|passes| {
            let sum = |plane: &Plane| {
                let failing = self.failing(plane, group, missing_passes)[lane];
                if passes { plane.total - failing } else { failing }
            };
            match &self.planes[..] {
                [weights, values] if task != Task::Classify => {
                    let spread = self.origin.1 * f64::from((variance - best.0).max(0.0) / weight).sqrt();
                    Tally::of_values(
                        sum(weights),
                        self.origin.0 + self.origin.1 * f64::from(sum(values) / sum(weights)),
                        spread,
                    )
                }
                planes => Tally::of_classes(planes.iter().map(|plane| (plane.class, sum(plane).max(0.0)))),
            }
        });
        let test = match self.slots.get(group) {
            Some(&slot) => {
                // With no gap to learn from, a missing value goes with the most rows.
                let missing =
                    if has_gaps(group) { missing_passes } else { sides[1].weight > sides[0].weight };
                Test::Above { slot, threshold: self.edges[group][lane], missing }
            }
            None => Test::Has { input: ((group - self.slots.len()) * LANES + lane) as u32 },
        };
        // Rare classes count for little, as they do in the merit.
        let freedom = if task == Task::Classify { (weight / undivided - 1.0).max(1.0) } else { 1.0 };
        Some(Split { test, merit: (best.0 / variance).min(1.0), freedom, sides })
    }
}
