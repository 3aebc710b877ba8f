//! Data that is like the given rows, but has no clusters. `chance` tests it.

use eddy_core::batch::eigen::{principal_components, symmetric_eigen};

use super::columns::{Column, Values, distinct, moments, present};
use super::space::{Points, add_multiple, dot};
use super::terms::{Sort, Terms};
use crate::random::Random;

/// A column with no more values than this is a scale, whose gaps are not valleys.
const MOST_STEPS: usize = 20;
/// Making up for ties takes time that grows with the cube of the columns.
const MOST_UNTIED: usize = 100;
/// Ties that leave less of a column's spread than this leave too little to judge the rest by.
const LEAST_SPREAD: f64 = 0.75;

/// Numeric columns keep their correlations, and each its shape with the valleys filled in: a Gaussian copula
/// over margins with one peak. Categories, words and items are dealt out afresh.
pub struct Copula<'a> {
    columns: &'a [Column],
    rows: usize,
    /// For each numeric column, its normal scores and the values that it deals out, rising.
    scores: Vec<Vec<f64>>,
    margins: Vec<Vec<f64>>,
}

impl<'a> Copula<'a> {
    pub fn of(columns: &'a [Column], rows: usize) -> Self {
        let numeric = columns.iter().filter_map(Column::numbers);
        let (scores, margins): (Vec<_>, _) =
            numeric.map(|numbers| (normal_scores(numbers), margin(numbers))).unzip();
        let scores = if scores.len() <= MOST_UNTIED { untied(scores, rows) } else { scores };
        Self { columns, rows, scores, margins }
    }

    pub fn draw(&self, random: &mut Random) -> Vec<Column> {
        let (turns, mut numeric) = (turns(self.rows, random), self.scores.iter().zip(&self.margins));
        let mut values = |column: &Column| match &column.values {
            Values::Numbers(numbers) => {
                let (scores, margin) = numeric.next().expect("each numeric column has its scores");
                let (mut scores, mut numbers) = (scores.clone(), numbers.clone());
                for &([left, right], (sine, cosine)) in &turns {
                    (scores[left], scores[right]) = (
                        cosine * scores[left] - sine * scores[right],
                        sine * scores[left] + cosine * scores[right],
                    );
                }
                ranked(&numbers, &scores)
                    .into_iter()
                    .zip(margin)
                    .for_each(|(row, number)| numbers[row] = *number);
                Values::Numbers(numbers)
            }
            Values::Terms(terms) => Values::Terms(dealt(terms, random)),
        };
        self.columns.iter().map(|column| Column { name: String::new(), values: values(column) }).collect()
    }
}

/// The points keep their shape along each principal axis, with its valleys filled in, and the axes are independent.
pub struct Axes<'a> {
    points: &'a Points,
    margins: Vec<Vec<f64>>,
}

impl<'a> Axes<'a> {
    pub fn of(points: &'a Points) -> Self {
        let along = |way: &[f64]| Vec::from_iter((0..points.count()).map(|row| dot(points.row(row), way)));
        let directions = principal_components(&points.values, points.width).directions;
        Self { points, margins: directions.iter().map(|(_, way)| margin(&along(way))).collect() }
    }

    pub fn draw(&self, random: &mut Random) -> Points {
        let mut drawn = self.points.clone();
        for (axis, mut margin) in self.margins.iter().cloned().enumerate() {
            shuffle(&mut margin, random);
            drawn.values[axis..]
                .iter_mut()
                .step_by(drawn.width)
                .zip(margin)
                .for_each(|(part, value)| *part = value);
        }
        drawn
    }
}

/// The rows that have a number, in the order of their keys.
fn ranked(numbers: &[f64], keys: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..numbers.len()).filter(|&row| !numbers[row].is_nan()).collect();
    order.sort_by(|&left, &right| keys[left].total_cmp(&keys[right]));
    order
}

fn normal_scores(numbers: &[f64]) -> Vec<f64> {
    let (order, mut scores, mut below) = (ranked(numbers, numbers), vec![0.0; numbers.len()], 0.0);
    for tied in order.chunk_by(|&left, &right| numbers[left] == numbers[right]) {
        let score = normal_quantile((below + tied.len() as f64 / 2.0) / order.len() as f64);
        tied.iter().for_each(|&row| scores[row] = score);
        below += tied.len() as f64;
    }
    scores
}

/// Ties weaken correlations, and would do so again in a look-alike, so the scores' are strengthened to match.
fn untied(scores: Vec<Vec<f64>>, rows: usize) -> Vec<Vec<f64>> {
    let standardise = |column: &Vec<f64>| -> (Vec<f64>, f64) {
        let (mean, spread) = moments(column.iter().copied());
        (column.iter().map(|score| (score - mean) / spread).collect(), spread)
    };
    let (scores, spreads): (Vec<_>, Vec<_>) = scores.iter().map(standardise).unzip();
    let untied_spread = standardise(&normal_scores(&Vec::from_iter((0..rows).map(|row| row as f64)))).1;
    let (width, kept) = (scores.len(), |at: usize| (spreads[at] / untied_spread).max(LEAST_SPREAD));
    let pairs = || (0..width * width).map(|at| (at / width, at % width));
    let found: Vec<f64> =
        pairs().map(|(left, right)| dot(&scores[left], &scores[right]) / rows as f64).collect();
    let wanted: Vec<f64> = pairs()
        .zip(&found)
        .map(|((left, right), found)| (found / kept(left) / kept(right)).clamp(-1.0, 1.0))
        .collect();
    let times_power = |columns: &[Vec<f64>], matrix: &[f64], power: f64| {
        let mut product = vec![vec![0.0; rows]; width];
        for (value, way) in symmetric_eigen(matrix, width).into_iter().filter(|(value, _)| *value > 1e-9) {
            let mut along = vec![0.0; rows];
            columns.iter().zip(&way).for_each(|(column, part)| add_multiple(&mut along, *part, column));
            let factor = libm::pow(value, power);
            product
                .iter_mut()
                .zip(&way)
                .for_each(|(column, part)| add_multiple(column, factor * part, &along));
        }
        product
    };
    times_power(&times_power(&scores, &found, -0.5), &wanted, 0.5)
}

fn margin(numbers: &[f64]) -> Vec<f64> {
    let mut sorted: Vec<f64> = present(numbers).collect();
    sorted.sort_by(f64::total_cmp);
    if distinct(numbers) > MOST_STEPS.min(sorted.len() / 4) {
        fill_valleys(&mut sorted);
    }
    sorted
}

fn shuffle<T>(items: &mut [T], random: &mut Random) {
    (1..items.len()).rev().for_each(|last| items.swap(last, random.below(last + 1)));
}

/// Each row keeps its number of terms, but for those that it is dealt twice.
fn dealt(terms: &Terms, random: &mut Random) -> Terms {
    let mut rows = terms.rows.clone();
    if terms.sort == Sort::Categories {
        shuffle(&mut rows, random);
    } else {
        let mut pack = rows.concat();
        shuffle(&mut pack, random);
        rows.iter_mut().flatten().zip(pack).for_each(|(term, card)| *term = card);
        for row in &mut rows {
            row.sort_unstable();
            row.dedup();
        }
    }
    Terms { sort: terms.sort, names: terms.names.clone(), counts: terms.counts.clone(), rows }
}

/// Rotations of pairs of rows. Done to every column, they keep the correlations and make all else Gaussian.
fn turns(rows: usize, random: &mut Random) -> Vec<([usize; 2], (f64, f64))> {
    let (mut order, mut turns) = (Vec::from_iter(0..rows), Vec::new());
    for _ in 0..rows.ilog2() + 6 {
        shuffle(&mut order, random);
        let pairs = order.as_chunks::<2>().0.iter();
        turns.extend(pairs.map(|&pair| (pair, libm::sincos(std::f64::consts::TAU * random.uniform()))));
    }
    turns
}

/// Tukey's lambda distribution, which is within a percent or so of the normal.
fn normal_quantile(share: f64) -> f64 {
    4.91 * (libm::pow(share, 0.14) - libm::pow(1.0 - share, 0.14))
}

/// Moves sorted values so that the gaps between them only widen away from the densest stretch.
fn fill_valleys(sorted: &mut [f64]) {
    let reach = sorted.len() / 5;
    let width = |start: &usize| sorted[start + reach] - sorted[*start];
    let start = (0..sorted.len() - reach).min_by(|left, right| width(left).total_cmp(&width(right)));
    let peak = start.unwrap_or(0) + reach / 2;
    widen_outwards(&mut sorted[peak..]);
    sorted[..=peak].reverse();
    widen_outwards(&mut sorted[..=peak]);
    sorted[..=peak].reverse();
}

/// Grenander's estimate: each stretch in which the gaps narrow is spread evenly.
fn widen_outwards(values: &mut [f64]) {
    let gap = |values: &[f64], from: usize, to: usize| (values[to] - values[from]) / (to - from) as f64;
    let mut corners = vec![0];
    for next in 1..values.len() {
        while let [.., from, to] = corners[..]
            && gap(values, from, to).abs() > gap(values, to, next).abs()
        {
            corners.pop();
        }
        corners.push(next);
    }
    for stretch in corners.windows(2) {
        let (from, step) = (stretch[0], gap(values, stretch[0], stretch[1]));
        (from + 1..stretch[1]).for_each(|at| values[at] = values[from] + step * (at - from) as f64);
    }
}
