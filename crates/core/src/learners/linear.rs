//! `linear`: logistic, softmax or linear regression that needs no tuning.

use fearless_simd::{dispatch, f32x4, prelude::*};
use serde::{Deserialize, Serialize};

use super::lanes::{self, Blend, Cell, Pair, STEADY, Step};
use super::table::Table;
use crate::features::{Features, GROUP, Scaler, Token};
use crate::learner::{Learner, Prediction, Target};
use crate::settings::Settings;
use crate::simd;
use crate::spec::{SpecError, Task};

/// Among many classes most are plainly not the answer, and their update is skipped.
const NEGLIGIBLE: f32 = 1e-3;
/// In deviations of the target. A wild target moves the weights no more than one this far off.
const LARGEST_ERROR: f32 = 2.0;
/// An example counts for at most this many of average weight.
const HEAVIEST: f64 = 1000.0;

/// Runs AdaGrad (Duchi, Hazan and Singer, 2011) at four step sizes, from one that converges to one
/// that chases drift, and serves a blend that follows their recent loss.
///
/// An event costs time in proportion to its features times the classes. It is the first learner to try.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Linear {
    dense: Dense,
    table: Table<Cell>,
}

/// All but the hashed weights.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Dense {
    head: Head,
    outputs: Vec<Output>,
    blend: Blend,
    mean_weight: f64,
    examples: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Head {
    Classes(usize),
    /// The target is learned in standard units, so its size does not matter.
    Value(Scaler),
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

impl Linear {
    pub(super) fn new(settings: &Settings) -> Result<Self, SpecError> {
        let head = match settings.spec.task {
            Task::Classify => Head::Classes(0),
            _ => {
                let mut scaler = Scaler::default();
                scaler.grow_to(1);
                Head::Value(scaler)
            }
        };
        let outputs = vec![Output::default()];
        let dense = Dense { head, outputs, blend: Blend::default(), mean_weight: 0.0, examples: 0 };
        Ok(Self { dense, table: Table::new(settings.bits()?) })
    }

    #[inline(always)]
    fn score<S: Simd>(&self, simd: S, output: usize, features: &Features) -> f32x4<S> {
        let Output { bias, columns } = &self.dense.outputs[output];
        let mut hashed = bias.weights(simd);
        self.table.read(
            features.tokens,
            output,
            #[inline(always)]
            |cell, value| hashed += cell.weights(simd) * value,
        );
        lanes::dot(simd, columns, features.scaled) + hashed
    }

    #[inline(always)]
    fn update<S: Simd>(&mut self, output: usize, features: &Features, gradient: f32x4<S>) {
        let Output { bias, columns } = &mut self.dense.outputs[output];
        if columns.len() * GROUP < features.scaled.len() {
            columns.resize(features.scaled.len() / GROUP, Default::default());
        }
        let step = Step::new(gradient);
        lanes::update(&step, columns, features.scaled);
        bias.update(&step, 1.0);
        self.table.write(
            features.tokens,
            output,
            #[inline(always)]
            |cell, value| cell.update(&step, value),
        );
    }

    /// Fills in `prediction`, and returns each lane's own answer: the standardised value, or the
    /// probability of class 1. With more classes, each one's probabilities are left in the scratch space.
    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, features: &Features, prediction: &mut Prediction) -> f32x4<S> {
        let blend = &self.dense.blend;
        prediction.probabilities.clear();
        prediction.steady.clear();
        match &self.dense.head {
            Head::Value(scaler) => {
                let standard = self.score(simd, 0, features);
                let (mean, deviation) = scaler.mean_and_deviation(0);
                prediction.value = mean + deviation * f64::from(blend.of(standard));
                prediction.steady.push(mean + deviation * f64::from(standard[STEADY]));
                standard
            }
            &Head::Classes(classes @ 0..=2) => {
                let chance = f32x4::splat(simd, 1.0) / (lanes::exp(-self.score(simd, 0, features)) + 1.0);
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
                    let score = self.score(simd, output_of(class), features);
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
        features: &Features,
        target: Target,
        weight: f32,
        served: &mut Prediction,
    ) {
        let answer = self.forward(simd, features, served);
        let loss = match (&mut self.dense.head, target) {
            (Head::Value(scaler), Target::Value(value)) => {
                let (mean, deviation) = scaler.mean_and_deviation(0);
                let mut row = [f64::NAN; GROUP];
                row[0] = value;
                scaler.scale_and_observe(&row, &mut [0.0; GROUP]);
                if deviation == 0.0 {
                    return;
                }
                let standard = ((value - mean) / deviation).clamp(-1e6, 1e6) as f32;
                let error = (answer - standard).max(-LARGEST_ERROR).min(LARGEST_ERROR);
                self.update(0, features, error * weight);
                error.abs()
            }
            (Head::Classes(0..=2), Target::Class(class)) => {
                let error = answer - class as f32;
                self.update(0, features, error * weight);
                error * error
            }
            (Head::Classes(_), Target::Class(truth)) => {
                let mut loss = f32x4::splat(simd, 0.0);
                for (class, chance) in served.scratch.iter().enumerate() {
                    let error = f32x4::load_array(simd, *chance) - f32::from(u8::from(class == truth));
                    loss += error * error;
                    if error.abs().simd_gt(NEGLIGIBLE).any_true() {
                        self.update(output_of(class), features, error * weight);
                    }
                }
                loss
            }
            _ => unreachable!("a model gives its learner targets of its own task"),
        };
        self.dense.blend.observe(loss * weight, self.dense.examples);
    }

    /// The example's weight against the average, so that the unit of weights does not matter.
    #[inline]
    fn relative(&mut self, weight: f64) -> f32 {
        let Dense { mean_weight, examples, .. } = &mut self.dense;
        *examples += 1;
        if weight == *mean_weight {
            return 1.0;
        }
        let counted = if *examples == 1 { weight } else { weight.min(*mean_weight * HEAVIEST) };
        *mean_weight += (counted - *mean_weight) / *examples as f64;
        (counted / *mean_weight).max(1e-9) as f32
    }
}

impl Learner for Linear {
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        dispatch!(simd::level(), simd => { self.forward(simd, features, prediction); });
    }

    fn learn(&mut self, features: &Features, target: Target, weight: f64, served: &mut Prediction) {
        if let (&Head::Classes(known), Target::Class(class)) = (&self.dense.head, target)
            && class == known
        {
            self.predict(features, served);
            self.dense.head = Head::Classes(known + 1);
            self.dense.outputs.resize(if known < 2 { 1 } else { known + 1 }, Output::default());
            return self.learn(features, target, weight, &mut Prediction::default());
        }
        let weight = self.relative(weight);
        dispatch!(simd::level(), simd => self.step(simd, features, target, weight, served));
    }

    fn settle(&mut self) {
        self.dense.blend.settle();
    }

    fn prefetch(&self, tokens: &[Token]) {
        self.table.prefetch(tokens);
    }

    fn catch_up(&mut self, live: &Self) {
        self.dense.clone_from(&live.dense);
        self.table.catch_up(&live.table);
    }
}
