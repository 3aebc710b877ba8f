//! Columns as points, so that rows which are alike lie close together.

use std::f64::consts::SQRT_2;

use eddy_core::batch::eigen::principal_components;

use super::columns::{Column, Values, are_flags, moments, present};
use super::terms::{Sort, Terms};
use crate::random::Random;

/// Wider points are reduced to their leading directions.
const MOST_DIMENSIONS: usize = 100;
const REDUCED_DIMENSIONS: usize = 50;
/// The directions that are kept of a column of words or baskets.
const TOPICS: usize = 20;
/// Such a column says more than a number or a category does, so it counts as three or four of them.
const TOPICS_LENGTH: f64 = 2.0;
/// Rarer categories share one place.
const MOST_CATEGORIES: usize = 30;
const ROUNDS: usize = 3;

/// A point's coordinates that are not zero.
type Sparse = Vec<(u32, f64)>;

#[derive(Debug, Clone)]
pub struct Points {
    /// Row after row, and none beyond 1 in size before a reduction, so that no sum of squares overflows.
    pub values: Vec<f64>,
    pub width: usize,
    /// What a distance of 1 is in the columns' own units, scaled or not.
    pub unit: f64,
    /// The mean squared distance from the centre, before any reduction.
    pub variance: f64,
    /// How wide they were, if they have been reduced.
    pub reduced_from: Option<usize>,
}

impl Points {
    pub fn of(columns: &[Column], rows: usize, scale: bool, random: &mut Random) -> Self {
        let (mut sparse, mut width) = (vec![Sparse::new(); rows], 0);
        for column in columns {
            let mut put = |row: usize, at: usize, value: f64| {
                sparse[row].extend((value != 0.0).then_some(((width + at) as u32, value)));
            };
            width += match &column.values {
                Values::Numbers(numbers) => put_numbers(numbers, scale, &mut put),
                Values::Terms(terms) if terms.sort == Sort::Categories => put_categories(terms, &mut put),
                Values::Terms(terms) => put_topics(terms, random, &mut put),
            };
        }
        let unit = sparse.iter().flatten().map(|(_, value)| value.abs()).fold(f64::MIN_POSITIVE, f64::max);
        let (mut means, mut squares) = (vec![0.0; width], 0.0);
        for (at, value) in sparse.iter_mut().flatten() {
            *value /= unit;
            means[*at as usize] += *value / rows as f64;
            squares += *value * *value / rows as f64;
        }
        let (variance, reduced_from) =
            (squares - dot(&means, &means), (width > MOST_DIMENSIONS).then_some(width));
        let (values, width) = match reduced_from {
            Some(_) => (leading_directions(&sparse, width, REDUCED_DIMENSIONS, random), REDUCED_DIMENSIONS),
            None => (dense(&sparse, width), width),
        };
        Self { values, width, unit, variance, reduced_from }
    }

    pub fn count(&self) -> usize {
        self.values.len() / self.width
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..][..self.width]
    }

    /// Each row's place along the first two principal components, and the share of variance along each.
    pub fn principal_plane(&self) -> (Vec<[f64; 2]>, [f64; 2]) {
        let found = principal_components(&self.values, self.width);
        let along = |axis: usize, row: &[f64]| {
            found.directions.get(axis).map_or(0.0, |(_, way)| dot(row, way) - dot(&found.means, way))
        };
        let share =
            |axis: usize| found.directions.get(axis).map_or(0.0, |(spread, _)| spread / self.variance);
        let places = self.values.chunks_exact(self.width).map(|row| [0, 1].map(|axis| along(axis, row)));
        (places.collect(), [0, 1].map(|axis| share(axis).clamp(0.0, 1.0)))
    }
}

pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

pub fn add_multiple(sums: &mut [f64], factor: f64, values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

fn dense(rows: &[Sparse], width: usize) -> Vec<f64> {
    let mut values = vec![0.0; rows.len() * width];
    for (row, line) in rows.iter().zip(values.chunks_exact_mut(width.max(1))) {
        row.iter().for_each(|&(at, value)| line[at as usize] = value);
    }
    values
}

/// A missing number is the mean. Each of the `put_` functions returns how many coordinates it took.
fn put_numbers(numbers: &[f64], scale: bool, put: &mut impl FnMut(usize, usize, f64)) -> usize {
    let (mean, deviation) = moments(present(numbers));
    // Standardised, a rare flag would outweigh all else. This way it counts as a category does.
    let (centre, spread) = match (are_flags(numbers), scale) {
        (true, true) => (0.0, 1.0 / SQRT_2),
        (false, true) if deviation > 0.0 => (mean, deviation),
        _ => (mean, 1.0),
    };
    for (row, &number) in numbers.iter().enumerate() {
        put(row, 0, (if number.is_nan() { mean } else { number } - centre) / spread);
    }
    1
}

/// Two categories are as far apart as two standardised numbers are on average.
fn put_categories(terms: &Terms, put: &mut impl FnMut(usize, usize, f64)) -> usize {
    let other = terms.names.len().min(MOST_CATEGORIES);
    for (row, own) in terms.rows.iter().enumerate() {
        put(row, own.first().map_or(other, |&term| other.min(term as usize)), 1.0);
    }
    other + 1
}

/// Latent semantic analysis: terms weighted by their rarity, along the directions in which they go together.
fn put_topics(terms: &Terms, random: &mut Random, put: &mut impl FnMut(usize, usize, f64)) -> usize {
    let rarity = |&count: &usize| 1.0 + libm::log(terms.rows.len() as f64 / count as f64);
    let weights: Vec<f64> = terms.counts.iter().map(rarity).collect();
    let weighted = |own: &Vec<u32>| -> Sparse {
        let length =
            own.iter().map(|&term| weights[term as usize] * weights[term as usize]).sum::<f64>().sqrt();
        own.iter().map(|&term| (term, weights[term as usize] / length)).collect()
    };
    let (rows, width) = (terms.rows.iter().map(weighted).collect::<Vec<_>>(), weights.len().min(TOPICS));
    let topics = match weights.len() > TOPICS {
        true => leading_directions(&rows, weights.len(), TOPICS, random),
        false => dense(&rows, width),
    };
    for (row, mix) in topics.chunks_exact(width).enumerate() {
        let length = dot(mix, mix).sqrt().max(1e-9);
        mix.iter().enumerate().for_each(|(at, part)| put(row, at, TOPICS_LENGTH * part / length));
    }
    width
}

/// The rows along their `kept` leading singular directions, by subspace iteration (Halko, Martinsson and Tropp).
fn leading_directions(rows: &[Sparse], width: usize, kept: usize, random: &mut Random) -> Vec<f64> {
    let project = |basis: &[f64]| {
        let mut projected = vec![0.0; rows.len() * kept];
        for (row, line) in rows.iter().zip(projected.chunks_exact_mut(kept)) {
            row.iter().for_each(|&(at, value)| add_multiple(line, value, &basis[at as usize * kept..]));
        }
        projected
    };
    let mut basis: Vec<f64> = (0..width * kept).map(|_| random.uniform() - 0.5).collect();
    for _ in 0..ROUNDS {
        let projected = project(&basis);
        basis.fill(0.0);
        for (row, line) in rows.iter().zip(projected.chunks_exact(kept)) {
            row.iter().for_each(|&(at, value)| add_multiple(&mut basis[at as usize * kept..], value, line));
        }
        orthonormalise(&mut basis, kept);
    }
    project(&basis)
}

/// Gram-Schmidt on the columns of a matrix. One that adds nothing to the others becomes zero.
fn orthonormalise(matrix: &mut [f64], columns: usize) {
    let mut done: Vec<Vec<f64>> = Vec::new();
    for column in 0..columns {
        let mut way: Vec<f64> = matrix[column..].iter().step_by(columns).copied().collect();
        let before = dot(&way, &way).sqrt();
        // A second pass takes out what rounding left of the first.
        for earlier in done.iter().chain(&done) {
            let overlap = dot(&way, earlier);
            add_multiple(&mut way, -overlap, earlier);
        }
        let length = dot(&way, &way).sqrt();
        way.iter_mut().for_each(|part| *part = if length > 1e-13 * before { *part / length } else { 0.0 });
        matrix[column..].iter_mut().step_by(columns).zip(&way).for_each(|(cell, part)| *cell = *part);
        done.push(way);
    }
}

#[cfg(test)]
impl Points {
    pub fn plain(rows: &[[f64; 2]]) -> Self {
        Self::of(&Column::all_of(rows), rows.len(), false, &mut Random::new(0))
    }
}

#[cfg(test)]
impl Column {
    pub fn all_of<const WIDTH: usize>(rows: &[[f64; WIDTH]]) -> Vec<Self> {
        let values = |at: usize| Values::Numbers(rows.iter().map(|row| row[at]).collect());
        (0..WIDTH).map(|at| Column { name: format!("x{at}"), values: values(at) }).collect()
    }
}

#[cfg(test)]
mod tests {
    use eddy_core::batch::lloyd::squared_distance;

    use super::*;

    #[test]
    fn reducing_wide_points_that_lie_in_a_plane_keeps_their_distances() {
        let mut random = Random::new(1);
        let ways: [[f64; 2]; 150] = std::array::from_fn(|_| [random.normal(), random.normal()]);
        let places: Vec<_> = (0..40).map(|_| [random.normal(), random.normal()]).collect();
        let rows: Vec<_> = places.iter().map(|place| ways.map(|way| dot(&way, place))).collect();
        let points = Points::of(&Column::all_of(&rows), 40, false, &mut random);
        assert_eq!((points.width, points.reduced_from), (REDUCED_DIMENSIONS, Some(150)));
        let kept = squared_distance(points.row(0), points.row(1)) * points.unit * points.unit;
        assert!((kept / squared_distance(&rows[0], &rows[1]) - 1.0).abs() < 1e-9);
        assert!((points.principal_plane().1.iter().sum::<f64>() - 1.0).abs() < 1e-9);
    }
}
