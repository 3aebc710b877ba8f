//! Points that are kept to be measured against: a window of rows, or the centres of clusters.
//!
//! Each point is a column, so the distances to all of them come from one pass over a row's own entries.

use fearless_simd::{dispatch, prelude::*};
use serde::{Deserialize, Serialize};

use super::matrix::{self, LANES, Line, Matrix};
use crate::features::Token;
use crate::simd;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Points {
    coordinates: Matrix,
    /// Minus half of each point's squared length; minus infinity where there is no point.
    offsets: Vec<Line>,
    count: usize,
    /// How much each input's squared difference counts.
    weights: Vec<f32>,
}

impl Default for Points {
    fn default() -> Self {
        Self { coordinates: Matrix::new(0, 1), offsets: Vec::new(), count: 0, weights: Vec::new() }
    }
}

#[inline(always)]
pub fn squared_length(entries: &[Token]) -> f32 {
    entries.iter().map(|entry| entry.value * entry.value).sum()
}

impl Points {
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn grow(&mut self, inputs: usize) {
        self.coordinates.grow(inputs, 0);
        self.weights.resize(inputs, 1.0);
    }

    pub fn weights(&self) -> &[f32] {
        &self.weights
    }

    pub fn set_weights(&mut self, weights: Vec<f32>) {
        let mut lengths = vec![0.0; self.count];
        for (values, weight) in self.by_input().zip(&weights) {
            lengths.iter_mut().zip(values).for_each(|(length, value)| *length += weight * value * value);
        }
        matrix::flat_mut(&mut self.offsets)
            .iter_mut()
            .zip(lengths)
            .for_each(|(offset, length)| *offset = -0.5 * length);
        self.weights = weights;
    }

    /// The same as [`distances`](Self::distances), for points whose inputs have weights.
    #[inline]
    pub fn weighed_distances(&self, entries: &[Token], weighed: &mut Vec<Token>, distances: &mut Vec<Line>) {
        weighed.clear();
        weighed.extend(
            entries
                .iter()
                .map(|entry| Token { value: entry.value * self.weights[entry.hash as usize], ..*entry }),
        );
        self.measure(
            weighed,
            entries.iter().zip(&*weighed).map(|(entry, weighed)| entry.value * weighed.value).sum(),
            distances,
        );
    }

    pub fn point(&self, point: usize) -> Vec<Token> {
        let entries = (0..).zip(self.coordinates.column(point)).map(|(hash, value)| Token { hash, value });
        entries.filter(|entry| entry.value != 0.0).collect()
    }

    /// For each input, the coordinates of all the points.
    pub fn by_input(&self) -> impl Iterator<Item = &[f32]> {
        (0..self.coordinates.rows()).map(|input| &matrix::flat(self.coordinates.row(input))[..self.count])
    }

    /// Moves a point, which may be the next new one, by a `share` of the way to `goal`.
    #[inline]
    pub fn approach(&mut self, point: usize, goal: &[Line], share: f32) {
        if point == self.count {
            self.count += 1;
            self.offsets.resize(self.count.div_ceil(LANES), Line([f32::NEG_INFINITY; LANES]));
            if self.count > self.coordinates.width() {
                self.coordinates.grow(0, self.count + self.count / 8);
            }
        }
        let mut length = 0.0;
        for ((coordinate, goal), weight) in
            self.coordinates.column_mut(point).zip(matrix::flat(goal)).zip(&self.weights)
        {
            let moved = *coordinate * (1.0 - share) + goal * share;
            // Fading must not end in subnormal numbers, which are very slow.
            *coordinate = if moved.abs() < 1e-12 { 0.0 } else { moved };
            length += weight * *coordinate * *coordinate;
        }
        matrix::flat_mut(&mut self.offsets)[point] = -0.5 * length;
    }

    /// The squared distance to each point, padded with infinities.
    #[inline]
    pub fn distances(&self, entries: &[Token], distances: &mut Vec<Line>) {
        self.measure(entries, squared_length(entries), distances);
    }

    #[inline]
    fn measure(&self, entries: &[Token], length: f32, distances: &mut Vec<Line>) {
        distances.clone_from(&self.offsets);
        self.coordinates.mix(entries, distances);
        dispatch!(simd::level(), simd => {
            for line in distances.iter_mut() {
                // Rounding can leave it just below zero.
                *line = Line::of((line.load(simd) * -2.0 + length).abs());
            }
        });
    }
}
