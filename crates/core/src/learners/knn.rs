//! `knn`: the nearest neighbours among the latest rows.

use fearless_simd::{dispatch, f32x16, prelude::*};
use serde::{Deserialize, Serialize};

use super::findings::{Finding, Glossary};
use super::matrix::{self, LANES, Line};
use super::points::Points;
use super::weigher::Weigher;
use crate::features::{Features, Inputs};
use crate::learner::{Learner, Prediction, Target, Work};
use crate::settings::Settings;
use crate::simd;
use crate::spec::{SpecError, Task};

/// Added to distances, in deviations, so that one equal row does not take the whole vote.
const NEAREST: f32 = 0.05;
/// The part of one neighbour's vote that is spread over all classes, since a few neighbours prove nothing.
const DOUBT: f64 = 0.25;

/// The `k` rows of the window that are nearest in standardised units vote, the nearer for more.
///
/// An event costs time in proportion to its features times the window. Choose it when similar rows have
/// similar targets and the columns are few, or when the stream changes often.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Knn {
    task: Task,
    k: usize,
    window: usize,
    classes: usize,
    inputs: Inputs,
    weigher: Weigher,
    points: Points,
    /// Each point's target or class, and its weight.
    labels: Vec<(f64, f32)>,
}

impl Knn {
    pub(super) fn new(settings: &Settings) -> Result<Self, SpecError> {
        let window = settings.within("window", 1..=1_000_000)?;
        Ok(Self {
            task: settings.spec.task,
            k: settings
                .checked("k", &format!("from 1 to the window, {window}"), |k| (1..=window).contains(k))?,
            window,
            classes: 0,
            inputs: settings.inputs()?,
            weigher: Weigher::default(),
            points: Points::default(),
            labels: Vec::new(),
        })
    }

    /// The point that an example, counted from 0, is kept in.
    #[inline]
    fn point_of(&self, example: u64) -> usize {
        (example % self.window as u64) as usize
    }

    /// Lists the neighbours, each as its distance's bits above its age, so that the newest of equals wins.
    #[inline]
    fn nearest(&self, distances: &[Line], newest: usize, keys: &mut Vec<u64>) {
        keys.clear();
        dispatch!(simd::level(), simd => {
            // Each lane's least is a different point's, so at least `k` lie within the `k`th of those.
            let mut least = f32x16::splat(simd, f32::MAX);
            for line in distances {
                least = least.min(line.load(simd));
            }
            let mut bound = f32x16::splat(simd, f32::MAX);
            for lane in least.to_array() {
                let enough = least.simd_le(lane).to_bitmask().count_ones() as usize >= self.k;
                bound = bound.min(std::hint::select_unpredictable(enough, lane, f32::MAX));
            }
            for (group, lines) in distances.chunks(64 / LANES).enumerate() {
                let mut within = 0;
                for (at, line) in lines.iter().enumerate() {
                    within |= line.load(simd).simd_le(bound).to_bitmask() << (at * LANES);
                }
                while within != 0 {
                    let point = group * 64 + within.trailing_zeros() as usize;
                    let age = if point > newest { newest + self.window - point } else { newest - point };
                    keys.push(u64::from(matrix::flat(distances)[point].to_bits()) << 32 | age as u64);
                    within &= within - 1;
                }
            }
        });
        if keys.len() > 2 * LANES.max(self.k) {
            keys.select_nth_unstable(self.k);
            keys.truncate(self.k);
        }
        keys.sort_unstable();
        keys.truncate(self.k);
    }
}

impl Learner for Knn {
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        let Prediction { value, probabilities, work: Work { entries, lines, keys, .. }, .. } = prediction;
        self.inputs.read(features, entries);
        self.points.distances(entries, lines);
        let newest = self.point_of(self.weigher.examples.saturating_sub(1));
        self.nearest(lines, newest, keys);
        probabilities.clear();
        probabilities.resize(self.classes, 0.0);
        let (mut sum, mut total) = (0.0, 0.0);
        for &key in keys.iter() {
            let age = key as u32 as usize;
            let (label, weight) =
                self.labels[if age > newest { newest + self.window - age } else { newest - age }];
            let vote = f64::from(weight / (f32::from_bits((key >> 32) as u32).sqrt() + NEAREST));
            total += vote;
            match self.task {
                Task::Classify => probabilities[label as usize] += vote,
                _ => sum += vote * label,
            }
        }
        *value = if total > 0.0 { sum / total } else { 0.0 };
        let doubt = DOUBT / (keys.len() as f64 + DOUBT);
        for chance in probabilities {
            *chance = (*chance / total * (1.0 - doubt) + doubt / self.classes as f64).min(1.0);
        }
    }

    fn learn(&mut self, features: &Features, target: Target, weight: f64, served: &mut Prediction) {
        self.predict(features, served);
        let label = match target {
            Target::Class(class) => {
                self.classes = self.classes.max(class + 1);
                class as f64
            }
            Target::Value(value) => value,
            _ => unreachable!("a model gives its learner targets of its own task"),
        };
        let Work { entries, lines, .. } = &mut served.work;
        if self.inputs.observe(features) {
            self.points.grow(self.inputs.count());
            self.inputs.read(features, entries);
        }
        let point = self.point_of(self.weigher.examples);
        self.points.approach(point, matrix::spread(entries, self.inputs.count(), lines), 1.0);
        self.labels.resize(self.points.count(), (0.0, 0.0));
        self.labels[point] = (label, self.weigher.relative(weight));
    }

    fn inspect(&self, glossary: &Glossary) -> Vec<Finding> {
        let rows_of = |class: usize| self.labels.iter().filter(|(label, _)| *label == class as f64).count();
        let classes = glossary
            .classes
            .iter()
            .enumerate()
            .map(|(class, name)| [name.as_str().into(), rows_of(class).into()]);
        let all = [["all".into(), self.labels.len().into()]];
        vec![Finding::new(
            "window",
            "The rows that it keeps",
            ["class", "rows"],
            all.into_iter().chain(classes),
        )]
    }

    fn catch_up(&mut self, live: &Self) {
        let missed = self.weigher.examples..live.weigher.examples;
        // Past this, copying the whole window is about as quick.
        if missed.end - missed.start > (self.window / LANES) as u64 {
            return self.clone_from(live);
        }
        self.points.grow(live.inputs.count());
        self.labels.resize(live.labels.len(), (0.0, 0.0));
        let mut lines = Vec::new();
        for point in missed.map(|example| live.point_of(example)) {
            self.points.approach(
                point,
                matrix::spread(&live.points.point(point), live.inputs.count(), &mut lines),
                1.0,
            );
            self.labels[point] = live.labels[point];
        }
        (self.classes, self.inputs, self.weigher) = (live.classes, live.inputs.clone(), live.weigher.clone());
    }
}
