//! `knn`: the nearest neighbours among the latest rows.

use fearless_simd::{dispatch, f32x16, prelude::*};
use serde::{Deserialize, Serialize};

use super::matrix::{self, LANES, Line};
use super::points::Points;
use super::weigher::Weigher;
use crate::batch::{Scheduled, Update};
use crate::features::{Features, Inputs};
use crate::findings::{Finding, Glossary};
use crate::learner::{Learner, Prediction, Target, Work};
use crate::settings::Settings;
use crate::simd;
use crate::spec::{Spec, SpecError, Task};

/// Added to distances, in deviations, so that one equal row does not take the whole vote.
const NEAREST: f32 = 0.05;
/// The part of one neighbour's vote that is spread over all classes, since a few neighbours prove nothing.
const DOUBT: f64 = 0.25;
/// At least this many give the steady answer, whose loss is far less noisy than that of a few.
const STEADY: usize = 16;
/// Up to this many rows, it is a batch fit on all of them.
const YOUTH: usize = 24;
/// The squared slope that an input is granted even if it says nothing alone, since it may with others.
const GRANTED: f32 = 0.01;

/// The `k` rows of the window that are nearest in standardised units vote, the nearer for more. An input counts
/// for more in the distance the more steeply the window's targets change with it.
///
/// An event costs time in proportion to its features times the window. Choose it when similar rows have
/// similar targets and the columns are few, or when the stream changes often.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Knn {
    task: Task,
    k: usize,
    window: usize,
    weighs: bool,
    classes: usize,
    inputs: Inputs,
    weigher: Weigher,
    points: Points,
    /// Each point's target or class, and its weight.
    labels: Vec<(f64, f32)>,
    /// It answers for the first few rows, whose points lie on a scale that had not settled.
    young: Option<Scheduled>,
}

impl Knn {
    pub(super) fn new(settings: &Settings) -> Result<Self, SpecError> {
        let window = settings.within("window", 1..=1_000_000)?;
        let k = settings
            .checked("k", &format!("from 1 to the window, {window}"), |k| (1..=window).contains(k))?;
        let mut young = Spec { learner: "knn".into(), update: Update::Refit(1), ..settings.spec.clone() };
        young.settings.extend(
            [("k", k), ("window", window.min(YOUTH))].map(|(key, value)| (key.into(), value.to_string())),
        );
        Ok(Self {
            task: settings.spec.task,
            k,
            window,
            weighs: settings.flag("weigh")?,
            classes: 0,
            inputs: settings.inputs()?,
            weigher: Weigher::default(),
            points: Points::default(),
            labels: Vec::new(),
            young: Some(Scheduled::new(&young)?),
        })
    }

    /// The point that an example, counted from 0, is kept in.
    #[inline]
    fn point_of(&self, example: u64) -> usize {
        (example % self.window as u64) as usize
    }

    /// How many times the inputs have been weighed after this many examples.
    fn weighings(&self, examples: u64) -> u64 {
        if self.weighs { examples / (self.window as u64 / 4).max(64) } else { 0 }
    }

    #[inline(never)]
    fn weigh_inputs(&mut self) {
        // Values fall into four groups by their rank, which no wild one can spoil.
        let mut sorted: Vec<f64> = self.labels.iter().map(|(label, _)| *label).collect();
        let quartiles = [1, 2, 3]
            .map(|part| *sorted.select_nth_unstable_by(part * self.labels.len() / 4, f64::total_cmp).1);
        let group = |&(label, _): &(f64, f32)| match self.task {
            Task::Classify => label as usize,
            _ => quartiles.iter().filter(|&&quartile| label > quartile).count(),
        };
        let (groups, rows): (Vec<_>, _) = (self.labels.iter().map(group).collect(), self.labels.len() as f32);
        let mut sizes = vec![0.0; self.classes.max(4)];
        groups.iter().for_each(|&group| sizes[group] += 1.0);
        let by_chance = 2.0 * sizes.iter().filter(|&&size| size > 0.0).count() as f32 / rows;
        let slopes = self.points.by_input().map(|values| {
            let (mut sums, mut squares) = (vec![0.0; sizes.len()], 0.0);
            for (&group, value) in groups.iter().zip(values) {
                (sums[group], squares) = (sums[group] + value, squares + value * value);
            }
            let mean = sums.iter().sum::<f32>() / rows;
            let means = sums.iter().zip(&sizes).map(|(sum, size): (_, &f32)| sum * sum / size.max(1.0));
            let [between, variance] =
                [means.sum(), squares].map(|sum: f32| (sum / rows - mean * mean).max(0.0));
            let explained = (between / (variance + 1e-3) - by_chance).max(0.0);
            (explained / (variance + 0.05) + GRANTED).sqrt()
        });
        let slopes: Vec<_> = slopes.collect();
        let mean = slopes.iter().sum::<f32>() / slopes.len() as f32;
        self.points.set_weights(slopes.into_iter().map(|slope| slope / mean).collect());
    }

    /// Lists the neighbours, each as its distance's bits above its age, so that the newest of equals wins.
    #[inline]
    fn nearest(&self, distances: &[Line], newest: usize, keys: &mut Vec<u64>) {
        let wanted = self.k.max(STEADY);
        keys.clear();
        dispatch!(simd::level(), simd => {
            // Each lane's least is another point's, so sixteen lie within the greatest of those.
            let mut least = f32x16::splat(simd, f32::MAX);
            for line in distances {
                least = least.min(line.load(simd));
            }
            let bound = if wanted > LANES { f32::MAX } else { least.reduce_max() };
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
        if keys.len() > wanted {
            keys.select_nth_unstable(wanted);
            keys.truncate(wanted);
        }
        keys.sort_unstable();
    }

    /// Leaves the probabilities in `answer`, or the value alone.
    #[inline]
    fn vote(&self, keys: &[u64], newest: usize, answer: &mut Vec<f64>) {
        answer.clear();
        answer.resize(if self.task == Task::Classify { self.classes } else { 1 }, 0.0);
        let mut total = 0.0;
        for &key in keys {
            let age = key as u32 as usize;
            let (label, weight) =
                self.labels[if age > newest { newest + self.window - age } else { newest - age }];
            let vote = f64::from(weight / (f32::from_bits((key >> 32) as u32).sqrt() + NEAREST));
            total += vote;
            match self.task {
                Task::Classify => answer[label as usize] += vote,
                _ => answer[0] += vote * label,
            }
        }
        self.share_out(answer, total, keys.len());
    }

    #[inline]
    fn share_out(&self, answer: &mut [f64], total: f64, voters: usize) {
        let doubt = DOUBT / (voters as f64 + DOUBT);
        for sum in answer.iter_mut().filter(|_| total > 0.0) {
            *sum = match self.task {
                Task::Classify => (*sum / total * (1.0 - doubt) + doubt / self.classes as f64).min(1.0),
                _ => *sum / total,
            };
        }
    }
}

impl Learner for Knn {
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        if let Some(young) = &self.young {
            young.predict(features, prediction);
            self.share_out(&mut prediction.probabilities, 1.0, self.k.min(self.labels.len()));
            return self.inputs.read(features, &mut prediction.work.entries);
        }
        let Prediction {
            value, probabilities, steady, work: Work { entries, units, lines, keys, .. }, ..
        } = prediction;
        self.inputs.read(features, entries);
        self.points.weighed_distances(entries, units, lines);
        let newest = self.point_of(self.weigher.examples.saturating_sub(1));
        self.nearest(lines, newest, keys);
        self.vote(keys, newest, steady);
        self.vote(&keys[..self.k.min(keys.len())], newest, probabilities);
        if self.task != Task::Classify {
            *value = probabilities.pop().unwrap_or(0.0);
        }
    }

    fn learn(&mut self, features: &Features, target: Target, weight: f64, served: &mut Prediction) {
        self.predict(features, served);
        self.young.take_if(|_| self.weigher.examples == YOUTH as u64);
        self.young
            .iter_mut()
            .for_each(|young| young.learn(features, target, weight, &mut Prediction::default()));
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
        if self.weighings(self.weigher.examples) > self.weighings(self.weigher.examples - 1) {
            self.weigh_inputs();
        }
    }

    fn inspect(&self, glossary: &Glossary) -> Vec<Finding> {
        let rows_of = |class: usize| self.labels.iter().filter(|(label, _)| *label == class as f64).count();
        let classes = glossary
            .classes
            .iter()
            .enumerate()
            .map(|(class, name)| [name.as_str().into(), rows_of(class).into()]);
        let all = [["all".into(), self.labels.len().into()]];
        let weights = self.inputs.all().iter().zip(self.points.weights());
        let weights = weights.map(|(&input, &weight)| (input, weight.into(), vec![weight.into()]));
        vec![
            Finding::by_input(
                ("weights", "How much each input counts in the distance"),
                ["weight".into()],
                glossary,
                weights,
            ),
            Finding::new(
                "window",
                "The rows that it keeps",
                ["class", "rows"],
                all.into_iter().chain(classes),
            ),
        ]
    }

    fn settle(&mut self) {
        self.k = self.k.max(STEADY);
    }

    fn catch_up(&mut self, live: &Self) {
        let missed = self.weigher.examples..live.weigher.examples;
        // Past this, copying the whole window is about as quick.
        let is_reweighed = self.weighings(missed.start) < self.weighings(missed.end);
        if self.young.is_some() || is_reweighed || missed.end - missed.start > (self.window / LANES) as u64 {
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
