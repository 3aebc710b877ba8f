//! `kmeans`: clusters around centres that follow the stream.

use serde::{Deserialize, Serialize};

use super::matrix::{self, Line};
use super::points::{Points, squared_length};
use super::weigher::Weigher;
use crate::features::{Features, Inputs, Token};
use crate::findings::{self, Finding, Glossary};
use crate::learner::{Learner, Prediction, Target, Work};
use crate::random::Random;
use crate::settings::Settings;
use crate::spec::SpecError;

/// How many rows of the sample there are for each centre, and at least.
const SAMPLE: (usize, usize) = (16, 128);
/// Once the sample is full, one row in this many goes into it.
const SAMPLE_EVERY: u64 = 4;
/// The most rounds of Lloyd's algorithm in a fresh start.
const ROUNDS: usize = 5;
/// A fresh start has to leave less than this share of the error, since it has seen the sample.
const BETTER: f32 = 0.9;

/// Moves the nearest centre towards each row (MacQueen, 1967). That alone never escapes a bad start, so now
/// and then k-means++ (Arthur and Vassilvitskii, 2007) starts afresh on a sample of recent rows. If it does
/// clearly better, each cluster moves to the nearest new centre and keeps its number.
///
/// An event costs time in proportion to its features times `k`. Choose it for compact groups of a similar size.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KMeans {
    k: usize,
    memory: f32,
    inputs: Inputs,
    centres: Points,
    weights: Vec<f32>,
    sample: Points,
    next_start: u64,
    weigher: Weigher,
    random: Random,
}

/// The least distance and its place, the earliest of equals.
#[inline]
fn least(distances: &[f32]) -> (usize, f32) {
    let keys =
        distances.iter().enumerate().map(|(at, distance)| u64::from(distance.to_bits()) << 32 | at as u64);
    keys.min().map_or((0, 0.0), |key| (key as u32 as usize, f32::from_bits((key >> 32) as u32)))
}

/// For each row of a sample, the nearest of some centres and the squared distance to it.
#[derive(Clone)]
struct Nearest(Vec<u32>, Vec<f32>);

impl Nearest {
    fn of(sample: &Points, centres: &[Vec<Token>]) -> Self {
        let (mut nearest, mut lines) =
            (Self(vec![0; sample.count()], vec![f32::MAX; sample.count()]), Vec::new());
        (0..).zip(centres).for_each(|(index, centre)| nearest.offer(sample, index, centre, &mut lines));
        nearest
    }

    fn offer(&mut self, sample: &Points, index: u32, centre: &[Token], lines: &mut Vec<Line>) {
        sample.distances(centre, lines);
        for ((nearest, least), &distance) in self.0.iter_mut().zip(&mut self.1).zip(matrix::flat(lines)) {
            (*nearest, *least) = if distance < *least { (index, distance) } else { (*nearest, *least) };
        }
    }

    fn error(&self) -> f32 {
        self.1.iter().sum()
    }
}

impl KMeans {
    pub(super) fn new(settings: &Settings) -> Result<Self, SpecError> {
        let (k, (centres, weights, sample, weigher)) = (settings.within("k", 1..=256)?, Default::default());
        let (memory, inputs) = (settings.within("memory", 1..=1_000_000u32)? as f32, settings.inputs()?);
        let random = Random::new(settings.spec.seed);
        Ok(Self { k, memory, inputs, centres, weights, sample, next_start: k as u64 + 1, weigher, random })
    }

    fn sample_size(&self) -> usize {
        (SAMPLE.0 * self.k).max(SAMPLE.1)
    }

    /// Draws each centre twice, far rows more often, and keeps the draw that leaves less error.
    fn seeds(&mut self) -> Nearest {
        let (mut nearest, mut lines) = (Nearest::of(&self.sample, &[]), Vec::new());
        nearest.1.fill(1e20);
        for index in 0..self.k as u32 {
            let error = nearest.error();
            let [first, second] = [(); 2].map(|()| {
                let mut left = self.random.uniform() as f32 * error;
                let row = nearest.1.iter().position(|distance| {
                    left -= distance;
                    left < 0.0
                });
                let mut tried = nearest.clone();
                tried.offer(&self.sample, index, &self.sample.point(row.unwrap_or(0)), &mut lines);
                tried
            });
            nearest = if second.error() < first.error() { second } else { first };
        }
        nearest
    }

    #[inline(never)]
    fn start_afresh(&mut self) {
        let (mut nearest, mut fresh, mut counts) = (self.seeds(), Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            counts = vec![0.0; self.k];
            nearest.0.iter().for_each(|&centre| counts[centre as usize] += 1.0);
            fresh = vec![Vec::new(); self.k];
            for (hash, values) in (0..).zip(self.sample.by_input()) {
                let mut sums = vec![0.0; self.k];
                nearest.0.iter().zip(values).for_each(|(&centre, value)| sums[centre as usize] += value);
                for ((centre, sum), count) in fresh.iter_mut().zip(sums).zip(&counts) {
                    centre.extend((sum != 0.0).then(|| Token { hash, value: sum / count }));
                }
            }
            let before = std::mem::replace(&mut nearest, Nearest::of(&self.sample, &fresh));
            if before.0 == nearest.0 {
                break;
            }
        }
        let present: Vec<_> = (0..self.centres.count()).map(|centre| self.centres.point(centre)).collect();
        if present.len() == self.k && nearest.error() < BETTER * Nearest::of(&self.sample, &present).error() {
            self.adopt(&fresh, &counts);
        }
    }

    /// Pairs old centres with new ones, the closest first.
    fn adopt(&mut self, fresh: &[Vec<Token>], counts: &[f32]) {
        let (mut pairs, mut lines) = (Vec::new(), Vec::new());
        for (new, centre) in fresh.iter().enumerate() {
            self.centres.distances(centre, &mut lines);
            pairs.extend((0..self.k).map(|old| (matrix::flat(&lines)[old].to_bits(), old, new)));
        }
        pairs.sort_unstable();
        let mut taken = [vec![false; self.k], vec![false; self.k]];
        for (_, old, new) in pairs {
            if !taken[0][old] && !taken[1][new] {
                (taken[0][old], taken[1][new]) = (true, true);
                self.centres.approach(old, matrix::spread(&fresh[new], self.inputs.count(), &mut lines), 1.0);
                self.weights[old] = counts[new];
            }
        }
    }
}

impl Learner for KMeans {
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        let Work { entries, lines, .. } = &mut prediction.work;
        self.inputs.read(features, entries);
        self.centres.distances(entries, lines);
        let (cluster, distance) = least(&matrix::flat(lines)[..self.centres.count()]);
        prediction.value = cluster as f64;
        prediction.distances =
            [distance, (squared_length(entries) + self.inputs.centring(features)).abs()].map(f64::from);
    }

    fn learn(&mut self, features: &Features, _: Target, weight: f64, served: &mut Prediction) {
        self.predict(features, served);
        let (weight, Work { entries, lines, .. }) = (self.weigher.relative(weight), &mut served.work);
        if self.inputs.observe(features) {
            self.centres.grow(self.inputs.count());
            self.sample.grow(self.inputs.count());
            self.inputs.read(features, entries);
        }
        let (row, mut cluster) =
            (&*matrix::spread(entries, self.inputs.count(), lines), served.value as usize);
        if self.weights.is_empty() || self.weights.len() < self.k && served.distances[0] > 1e-4 {
            cluster = self.weights.len();
            self.weights.push(0.0);
        }
        self.weights[cluster] = self.weights[cluster].min(self.memory - 1.0) + weight;
        self.centres.approach(cluster, row, weight / self.weights[cluster]);

        let (seen, size) = (self.weigher.examples, self.sample_size() as u64);
        if seen <= size {
            self.sample.approach(seen as usize - 1, row, 1.0);
        } else if seen.is_multiple_of(SAMPLE_EVERY) {
            self.sample.approach(((seen - size) / SAMPLE_EVERY % size) as usize, row, 1.0);
        }
        if seen == self.next_start {
            self.next_start += (seen / 4 + 1).min(2 * SAMPLE_EVERY * size);
            self.start_afresh();
        }
    }

    fn learns_unlabelled(&self) -> bool {
        true
    }

    fn inspect(&self, glossary: &Glossary) -> Vec<Finding> {
        let clusters = 0..self.centres.count();
        let centres = self.inputs.all().iter().zip(self.centres.by_input()).map(|(&input, values)| {
            let apart = findings::range(&values.iter().map(|&value| value.into()).collect::<Vec<_>>());
            (input, apart, values.iter().map(|&value| glossary.unscaled(input, value)).collect())
        });
        let present: Vec<_> = clusters.clone().map(|centre| self.centres.point(centre)).collect();
        let nearest = Nearest::of(&self.sample, &present).0;
        let share = |cluster| {
            nearest.iter().filter(|&&it| it as usize == cluster).count() as f64 / nearest.len() as f64
        };
        let about = "Each cluster's mean of a number, and its share of rows with a category or word";
        vec![
            Finding::new(
                "clusters",
                "Their shares of recent rows",
                ["cluster", "share"],
                clusters.clone().map(|it| [it.into(), share(it).into()]),
            ),
            Finding::by_input(
                ("centres", about),
                clusters.map(|cluster| cluster.to_string()),
                glossary,
                centres,
            ),
        ]
    }
}
