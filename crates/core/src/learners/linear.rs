//! `linear`: logistic, softmax or linear regression that needs no tuning.

use fearless_simd::{dispatch, f32x4, prelude::*};
use serde::{Deserialize, Serialize};

use super::lanes::{self, Blend, Cell, Pair, STEADY, Step};
use super::table::Table;
use super::weigher::Weigher;
use crate::features::{Features, GROUP, Input, Standard, Token};
use crate::findings::{self, Finding, Glossary};
use crate::learner::{Learner, Prediction, Target};
use crate::settings::Settings;
use crate::simd;
use crate::spec::{SpecError, Task};

/// Among many classes most are plainly not the answer, and their update is skipped.
const NEGLIGIBLE: f32 = 1e-3;
/// In deviations of the target. A wild target moves the weights no more than one this far off.
pub const LARGEST_ERROR: f32 = 2.0;

/// A class with less than this share is rare. The blend's memory then holds as many of its events as it would at twice the share.
const RARE: f32 = 0.1;
const LONGEST_STRETCH: f32 = 50.0;
/// How much faster the bias of each lane then learns.
const BIAS_PACE: [f32; 4] = [8.0, 8.0, 1.0, 1.0];
const COUNTS_FADE: f32 = 0.9999;

/// How lopsided two classes are. Left alone, every feature would take on a part of the long odds against
/// a rare class, and one that is new or seldom seen would then stand out for lacking it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Skew {
    Even,
    /// With the rarer one's share.
    Rare(f32),
    /// Only one has come, so the features can tell nothing yet.
    Lone,
}

/// Runs AdaGrad (Duchi, Hazan and Singer, 2011) at four step sizes, from one that converges to one
/// that chases drift, and serves a blend that follows their recent loss.
///
/// An event costs time in proportion to its features times the classes. It is the first learner to try.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Linear {
    dense: Dense,
    table: Table<Cell>,
    /// Of the first two classes, lately.
    counts: [f32; 2],
}

/// Where the weights of tokens are kept.
pub trait Sparse {
    fn read(&self, tokens: &[Token], output: usize, visit: impl FnMut(&Cell, f32));
    fn write(&mut self, tokens: &[Token], output: usize, visit: impl FnMut(&mut Cell, f32));
}

impl Sparse for Table<Cell> {
    #[inline(always)]
    fn read(&self, tokens: &[Token], output: usize, visit: impl FnMut(&Cell, f32)) {
        Table::read(self, tokens, output, visit);
    }

    #[inline(always)]
    fn write(&mut self, tokens: &[Token], output: usize, visit: impl FnMut(&mut Cell, f32)) {
        Table::write(self, tokens, output, visit);
    }
}

/// All but the weights of tokens. Each leaf of a tree has one too.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Dense {
    head: Head,
    outputs: Vec<Output>,
    blend: Blend,
    weigher: Weigher,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Head {
    Classes(usize),
    Value(Standard),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Output {
    bias: Cell,
    columns: Vec<[Pair; 2]>,
}

/// Two classes need only one output, which scores class 1 against class 0. When a third arrives,
/// class 0 gains an output that starts at zero, so nothing learned is lost.
#[inline(always)]
fn output_of(class: usize) -> usize {
    if class < 2 { 1 - class } else { class }
}

impl Dense {
    pub fn new(task: Task) -> Self {
        let head = if task == Task::Classify { Head::Classes(0) } else { Head::Value(Standard::default()) };
        Self { head, outputs: vec![Output::default()], blend: Blend::default(), weigher: Weigher::default() }
    }

    #[inline(always)]
    fn score<S: Simd>(&self, simd: S, sparse: &impl Sparse, output: usize, features: &Features) -> f32x4<S> {
        let Output { bias, columns } = &self.outputs[output];
        let mut hashed = bias.weights(simd);
        sparse.read(
            features.tokens,
            output,
            #[inline(always)]
            |cell, value| hashed += cell.weights(simd) * value,
        );
        lanes::dot(simd, columns, features.scaled) + hashed
    }

    #[inline(always)]
    fn update<S: Simd>(
        &mut self,
        sparse: &mut impl Sparse,
        output: usize,
        features: &Features,
        gradient: f32x4<S>,
    ) {
        let step = Step::new(gradient);
        self.outputs[output].bias.update(&step, 1.0);
        self.update_features(sparse, output, features, &step);
    }

    #[inline(always)]
    fn update_lopsided<S: Simd>(
        &mut self,
        sparse: &mut impl Sparse,
        features: &Features,
        gradient: f32x4<S>,
        skew: Skew,
    ) {
        let step = Step::new(gradient);
        self.outputs[0].bias.update(&step.paced_by_lane(BIAS_PACE), 1.0);
        if skew != Skew::Lone {
            self.update_features(sparse, 0, features, &step);
        }
    }

    #[inline(always)]
    fn update_features<S: Simd>(
        &mut self,
        sparse: &mut impl Sparse,
        output: usize,
        features: &Features,
        step: &Step<f32x4<S>>,
    ) {
        let columns = &mut self.outputs[output].columns;
        if columns.len() * GROUP < features.scaled.len() {
            columns.resize(features.scaled.len() / GROUP, Default::default());
        }
        lanes::update(step, columns, features.scaled);
        sparse.write(
            features.tokens,
            output,
            #[inline(always)]
            |cell, value| cell.update(step, value),
        );
    }

    /// Fills in `prediction`, and returns each lane's own answer: the standardised value, or the
    /// probability of class 1. With more classes, each one's probabilities are left in the scratch space.
    #[inline(always)]
    fn forward<S: Simd>(
        &self,
        simd: S,
        sparse: &impl Sparse,
        features: &Features,
        prediction: &mut Prediction,
    ) -> f32x4<S> {
        let blend = &self.blend;
        prediction.probabilities.clear();
        prediction.steady.clear();
        match &self.head {
            Head::Value(scaler) => {
                let standard = self.score(simd, sparse, 0, features);
                let (mean, deviation) = scaler.mean_and_deviation();
                prediction.value = mean + deviation * f64::from(blend.of(standard));
                prediction.steady.push(mean + deviation * f64::from(standard[STEADY]));
                standard
            }
            &Head::Classes(classes @ 0..=2) => {
                let chance =
                    f32x4::splat(simd, 1.0) / (lanes::exp(-self.score(simd, sparse, 0, features)) + 1.0);
                let blended = f64::from(blend.of(chance)).clamp(1e-7, 1.0 - 1e-7);
                match classes {
                    2 => {
                        prediction.probabilities.extend([1.0 - blended, blended]);
                        prediction.steady.extend([1.0 - chance[STEADY], chance[STEADY]].map(f64::from));
                    }
                    _ => prediction.probabilities.resize(classes, 1.0),
                }
                chance
            }
            &Head::Classes(classes) => {
                let Prediction { probabilities, steady, scratch, .. } = prediction;
                scratch.clear();
                let (mut highest, mut total) = (f32x4::splat(simd, f32::MIN), f32x4::splat(simd, 0.0));
                for class in 0..classes {
                    let score = self.score(simd, sparse, output_of(class), features);
                    highest = highest.max(score);
                    scratch.push(score.to_array());
                }
                for lanes in scratch.iter_mut() {
                    let odds = lanes::exp(f32x4::load_array(simd, *lanes) - highest);
                    total += odds;
                    *lanes = odds.to_array();
                }
                for lanes in scratch.iter_mut() {
                    let chance = f32x4::load_array(simd, *lanes) / total;
                    probabilities.push(f64::from(blend.of(chance)));
                    steady.push(f64::from(chance[STEADY]));
                    *lanes = chance.to_array();
                }
                total
            }
        }
    }

    #[inline(always)]
    fn step<S: Simd>(
        &mut self,
        simd: S,
        sparse: &mut impl Sparse,
        features: &Features,
        (target, weight, skew): (Target, f32, Skew),
        served: &mut Prediction,
    ) {
        let answer = self.forward(simd, sparse, features, served);
        let loss = match (&mut self.head, target) {
            (Head::Value(scaler), Target::Value(value)) => {
                let Some(standard) = scaler.observe(value) else { return };
                let error = (answer - standard).max(-LARGEST_ERROR).min(LARGEST_ERROR);
                self.update(sparse, 0, features, error * weight);
                error.abs()
            }
            (Head::Classes(0..=2), Target::Class(class)) => {
                let error = answer - class as f32;
                match skew {
                    Skew::Even => self.update(sparse, 0, features, error * weight),
                    _ => self.update_lopsided(sparse, features, error * weight, skew),
                }
                error * error
            }
            (Head::Classes(_), Target::Class(truth)) => {
                let mut loss = f32x4::splat(simd, 0.0);
                for (class, chance) in served.scratch.iter().enumerate() {
                    let error = f32x4::load_array(simd, *chance) - f32::from(u8::from(class == truth));
                    loss += error * error;
                    if error.abs().simd_gt(NEGLIGIBLE).any_true() {
                        self.update(sparse, output_of(class), features, error * weight);
                    }
                }
                loss
            }
            _ => unreachable!("a model gives its learner targets of its own task"),
        };
        let stretch = match skew {
            Skew::Even => 1.0,
            Skew::Rare(share) => (2.0 * RARE / share).min(LONGEST_STRETCH),
            Skew::Lone => LONGEST_STRETCH,
        };
        self.blend.observe_stretched(loss * weight, self.weigher.examples, stretch);
    }

    #[inline]
    pub fn predict(&self, sparse: &impl Sparse, features: &Features, prediction: &mut Prediction) {
        dispatch!(simd::level(), simd => { self.forward(simd, sparse, features, prediction); });
    }

    #[inline]
    pub fn learn(
        &mut self,
        sparse: &mut impl Sparse,
        features: &Features,
        (target, weight, skew): (Target, f64, Skew),
        served: &mut Prediction,
    ) {
        if let (&Head::Classes(known), Target::Class(class)) = (&self.head, target)
            && class >= known
        {
            self.predict(sparse, features, served);
            self.head = Head::Classes(class + 1);
            self.outputs.resize(if class < 2 { 1 } else { class + 1 }, Output::default());
            return self.learn(sparse, features, (target, weight, skew), &mut Prediction::default());
        }
        let weight = self.weigher.relative(weight);
        dispatch!(simd::level(), simd => self.step(simd, sparse, features, (target, weight, skew), served));
    }

    pub fn settle(&mut self) {
        self.blend.settle();
    }
}

impl Linear {
    pub(super) fn new(settings: &Settings) -> Result<Self, SpecError> {
        Ok(Self {
            dense: Dense::new(settings.spec.task),
            table: Table::new(settings.bits()?),
            counts: [0.0; 2],
        })
    }

    /// Counts an event, and says how the classes stood before it.
    #[inline(always)]
    fn count(&mut self, target: Target) -> Skew {
        let (&Head::Classes(known @ 0..=2), Target::Class(class @ 0..=1)) = (&self.dense.head, target) else {
            return Skew::Even;
        };
        let [first, second] = self.counts;
        // The floor keeps a class that has stopped coming away from subnormal numbers.
        self.counts = [first, second].map(|count| (count * COUNTS_FADE).max(1e-6));
        self.counts[class] += 1.0;
        match first.min(second) {
            _ if known < 2 && class == 0 => Skew::Lone,
            rarer if rarer < RARE * (first + second) => Skew::Rare(rarer / (first + second)),
            _ => Skew::Even,
        }
    }
}

impl Learner for Linear {
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        self.dense.predict(&self.table, features, prediction);
    }

    fn learn(&mut self, features: &Features, target: Target, weight: f64, served: &mut Prediction) {
        let skew = self.count(target);
        self.dense.learn(&mut self.table, features, (target, weight, skew), served);
    }

    fn inspect(&self, glossary: &Glossary) -> Vec<Finding> {
        let Dense { head, outputs, blend, .. } = &self.dense;
        let unit = if let Head::Value(target) = head { target.mean_and_deviation().1 } else { 1.0 };
        let blended = |lanes: [f32; 4]| {
            unit * lanes.iter().zip(blend.shares()).map(|(lane, share)| f64::from(lane * share)).sum::<f64>()
        };
        findings::weights(glossary, |class, input| {
            let output = class.map_or(0, output_of);
            let Some(Output { columns, .. }) = outputs.get(output) else { return 0.0 };
            let mut lanes = [0.0; 4];
            match input {
                Input::Number(slot) => {
                    if let Some(pair) = columns.as_flattened().get(slot / 2) {
                        lanes = pair.weights(slot % 2);
                    }
                }
                Input::Token(hash) => {
                    self.table.read(&[Token::present(hash)], output, |cell, _| lanes = cell.lanes());
                }
            }
            blended(lanes)
        })
    }

    fn settle(&mut self) {
        self.dense.settle();
    }

    fn prefetch(&self, tokens: &[Token]) {
        self.table.prefetch(tokens);
    }

    fn catch_up(&mut self, live: &Self) {
        self.dense.clone_from(&live.dense);
        self.counts = live.counts;
        self.table.catch_up(&live.table);
    }
}
