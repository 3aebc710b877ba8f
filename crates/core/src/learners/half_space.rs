//! `half-space`: the half-space trees of Tan, Ting and Liu (2011).

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::matrix;
use super::weigher::Weigher;
use crate::features::{Features, Input, Inputs};
use crate::findings::{Finding, Glossary};
use crate::learner::{Learner, Prediction, Target, Work};
use crate::random::Random;
use crate::settings::Settings;
use crate::spec::SpecError;

/// The first window. Each is twice the one before, up to the size that was set.
const FIRST_WINDOW: u32 = 8;
/// A node with less than this share of a window is not looked into.
const SMALLEST_SHARE: f32 = 0.1;
/// How much of each window is carried into the next, so that trouble a window long does not pass for usual.
const CARRIED: f32 = 0.5;
/// In deviations: half the width of a column's space, and how far its middle may be from the mean.
const SPACE: (f32, f32) = (6.0, 3.0);
/// How many trees a row goes down at once, so that the processor need not wait for any.
const ABREAST: usize = 5;

/// Random trees halve the space again and again, and count the rows of each window in each part. A row that falls
/// where the last windows had few is an anomaly. Its score falls from 1 with the mean logarithm of that density.
///
/// An event costs time in proportion to the trees times their height. It assumes no shape, and follows drift.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HalfSpace {
    trees: usize,
    height: usize,
    window: u32,
    inputs: Inputs,
    /// The cuts that the last window was counted in, and each leaf's log density.
    scoring: Option<(Cuts, Arc<Vec<f32>>)>,
    cuts: Cuts,
    /// The weight in each leaf, in this window.
    masses: Vec<f32>,
    /// How many rows this window has, and will have.
    rows: (u32, u32),
    weigher: Weigher,
    random: Random,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Cuts {
    /// How many inputs there were when they were drawn.
    inputs: usize,
    /// Tree after tree, each node's input and threshold. The root is 1, and `n` has `2n` and `2n + 1` below it.
    nodes: Arc<Vec<(u32, f32)>>,
}

impl Cuts {
    /// Lists the row's leaf in each tree, by its place among all leaves.
    #[inline]
    fn leaves(&self, height: usize, row: &[f32], leaves: &mut Vec<u64>) {
        let (size, trees) = (1 << height, self.nodes.len() >> height);
        leaves.clear();
        for first in (0..trees).step_by(ABREAST) {
            let starts: [usize; ABREAST] = std::array::from_fn(|tree| (first + tree).min(trees - 1) * size);
            let mut nodes = [1; ABREAST];
            for _ in 0..height {
                for (node, start) in nodes.iter_mut().zip(starts) {
                    let (input, threshold) = self.nodes[start + *node];
                    *node = 2 * *node + usize::from(row[input as usize] > threshold);
                }
            }
            leaves.extend(nodes.iter().zip(starts).map(|(node, start)| (start + node - size) as u64));
        }
        leaves.truncate(trees);
    }
}

impl HalfSpace {
    pub(super) fn new(settings: &Settings) -> Result<Self, SpecError> {
        let (trees, height) = (settings.within("trees", 1..=500)?, settings.within("height", 1..=15)?);
        Ok(Self {
            trees,
            height,
            window: settings.within("window", FIRST_WINDOW..=1_000_000)?,
            inputs: settings.inputs()?,
            scoring: None,
            cuts: Cuts::default(),
            masses: vec![0.0; trees << height],
            rows: (0, FIRST_WINDOW),
            weigher: Weigher::default(),
            random: Random::new(settings.spec.seed),
        })
    }

    /// A token is cut on as often as rows have it, against 1 for a column.
    fn draw_cuts(&mut self) {
        let (mut total, size) = (0.0, 1usize << self.height);
        let shares = self.inputs.shares().map(|(input, share)| {
            total += share;
            (total, input)
        });
        let shares: Vec<_> = shares.collect();
        let mut nodes = vec![(0, 0.0); self.trees * size];
        for tree in nodes.chunks_mut(size) {
            let middles: Vec<_> =
                shares.iter().map(|_| SPACE.1 * (2.0 * self.random.uniform() as f32 - 1.0)).collect();
            for node in 1..size {
                let drawn = self.random.uniform() * total;
                let input = shares[shares.partition_point(|&(end, _)| end < drawn).min(shares.len() - 1)].1;
                let (mut threshold, mut reach) = (middles[input as usize], SPACE.0);
                for below in (0..node.ilog2()).rev().filter(|below| tree[node >> (below + 1)].0 == input) {
                    reach /= 2.0;
                    threshold += if (node >> below) % 2 == 1 { reach } else { -reach };
                }
                let is_token = matches!(self.inputs.all()[input as usize], Input::Token(_));
                tree[node] = (input, if is_token { 0.0 } else { threshold });
            }
        }
        self.masses.fill(0.0);
        self.cuts = Cuts { inputs: self.inputs.count(), nodes: Arc::new(nodes) };
    }

    #[inline(never)]
    fn close_window(&mut self) {
        let size = 1 << self.height;
        let one_row = self.masses[..size].iter().sum::<f32>() / self.rows.0 as f32;
        let (mut masses, mut densities) = (vec![0.0; 2 * size], vec![0.0; self.masses.len()]);
        for (leaves, densities) in self.masses.chunks(size).zip(densities.chunks_mut(size)) {
            masses[size..].copy_from_slice(leaves);
            (1..size).rev().for_each(|node| masses[node] = masses[2 * node] + masses[2 * node + 1]);
            let mut leaf = 0;
            while leaf < size {
                // Each block of leaves shares the first node above it that is too small to look into.
                let mut below = (size + leaf).trailing_zeros();
                while below > 0 && masses[(size + leaf) >> below] >= SMALLEST_SHARE * masses[1] {
                    below -= 1;
                }
                let share = (masses[(size + leaf) >> below] + 0.25 * one_row) / masses[1];
                densities[leaf..][..1 << below].fill(rough_log2(share) + (self.height as u32 - below) as f32);
                leaf += 1 << below;
            }
        }
        self.scoring = Some((self.cuts.clone(), Arc::new(densities)));
        self.masses
            .iter_mut()
            .for_each(|mass| *mass = if *mass < 1e-6 * one_row { 0.0 } else { *mass * CARRIED });
        self.rows = (0, (2 * self.rows.1).min(self.window));
    }
}

/// Within 0.09, and rising with its argument.
fn rough_log2(value: f32) -> f32 {
    value.to_bits() as f32 / (1 << 23) as f32 - 127.0
}

impl Learner for HalfSpace {
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        let Work { entries, lines, keys: leaves, .. } = &mut prediction.work;
        self.inputs.read(features, entries);
        let row = matrix::spread(entries, self.inputs.count(), lines);
        prediction.value = self.scoring.as_ref().map_or(0.0, |(cuts, densities)| {
            cuts.leaves(self.height, matrix::flat(row), leaves);
            let density =
                leaves.iter().map(|&leaf| densities[leaf as usize]).sum::<f32>() / self.trees as f32;
            // A half where rows are as dense as if they were spread evenly.
            0.5 - 0.5 * f64::from(density / (density.abs() + 2.0))
        });
    }

    fn learn(&mut self, features: &Features, _: Target, weight: f64, served: &mut Prediction) {
        self.predict(features, served);
        // Tokens come one by one, so cuts are drawn again only when they leave out a good part.
        if self.rows.0 == 0
            && self.inputs.count()
                > self.cuts.inputs + (self.cuts.inputs - self.inputs.columns().min(self.cuts.inputs)) / 8
        {
            self.draw_cuts();
        }
        let (weight, Work { lines, keys: leaves, .. }) = (self.weigher.relative(weight), &mut served.work);
        self.inputs.observe(features);
        if self.cuts.inputs == 0 {
            return;
        }
        if self.scoring.as_ref().is_none_or(|(cuts, _)| cuts.inputs != self.cuts.inputs) {
            self.cuts.leaves(self.height, matrix::flat(lines), leaves);
        }
        leaves.iter().for_each(|&leaf| self.masses[leaf as usize] += weight);
        self.rows.0 += 1;
        if self.rows.0 == self.rows.1 {
            self.close_window();
        }
    }

    fn learns_unlabelled(&self) -> bool {
        true
    }

    fn inspect(&self, _: &Glossary) -> Vec<Finding> {
        // The cuts are random, so only the influence of each input says anything.
        Vec::new()
    }
}
