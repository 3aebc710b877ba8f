//! The nearest of all the rows, with a vote each.

use fearless_simd::{dispatch, prelude::*};
use serde::{Deserialize, Serialize};

use super::design::Design;
use crate::learner::Work;
use crate::learners::matrix::LANES;
use crate::learners::points::Points;
use crate::simd;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Neighbours {
    k: usize,
    has_classes: bool,
    points: Points,
    /// Each point's label and weight.
    votes: Vec<(f64, f64)>,
}

impl Neighbours {
    pub fn fit(design: &Design, k: usize) -> Self {
        // The earliest of equals wins, and that should be the newest row.
        let rows = (0..design.rows()).rev();
        let votes = rows.clone().map(|row| (design.labels[row], design.weights[row])).collect();
        Self {
            k: k.min(design.rows()),
            has_classes: design.classes() > 0,
            points: design.points(rows),
            votes,
        }
    }

    pub fn answer(&self, Work { entries, lines, keys, .. }: &mut Work, answer: &mut [f64]) {
        self.points.distances(entries, lines);
        keys.clear();
        let keep_nearest = |keys: &mut Vec<u64>| {
            let farthest = *keys.select_nth_unstable(self.k - 1).1;
            keys.truncate(self.k);
            f32::from_bits((farthest >> 32) as u32)
        };
        dispatch!(simd::level(), simd => {
            let mut bound = f32::INFINITY;
            for (index, line) in lines.iter().enumerate() {
                let mut within = line.load(simd).simd_lt(bound).to_bitmask();
                while within != 0 {
                    let lane = within.trailing_zeros() as usize;
                    keys.push(u64::from(line.0[lane].to_bits()) << 32 | (index * LANES + lane) as u64);
                    within &= within - 1;
                }
                if keys.len() >= 3 * self.k {
                    bound = keep_nearest(keys);
                }
            }
        });
        keys.sort_unstable();
        let votes = || keys.iter().take(self.k).map(|&key| self.votes[key as u32 as usize]);
        let total: f64 = votes().map(|(_, weight)| weight).sum();
        for (label, weight) in votes() {
            let (output, part) = if self.has_classes { (label as usize, 1.0) } else { (0, label) };
            answer[output] += part * weight / total;
        }
    }
}
