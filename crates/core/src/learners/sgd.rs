//! `sgd`: the textbook gradient step of constant size.

use serde::{Deserialize, Serialize};

use super::table::Table;
use crate::features::{Features, Input, Token};
use crate::findings::{self, Finding, Glossary};
use crate::learner::{Learner, Prediction, Target};
use crate::settings::Settings;
use crate::spec::{SpecError, Task};

/// Weights are held within this, so that a rate that diverges gives bad answers and never NaN.
const LARGEST_WEIGHT: f64 = 1e30;

/// `weight -= rate * error * value`, on squared error for a number and log loss for classes.
///
/// An event costs time in proportion to its features times the classes. It remembers about
/// `1 / rate` examples, so the rate is the trade between adapting fast and being easy to corrupt.
/// Choose it to study that trade; otherwise choose `linear`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sgd {
    task: Task,
    rate: f64,
    scale: bool,
    classes: usize,
    outputs: Vec<Output>,
    table: Table<f64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Output {
    bias: f64,
    columns: Vec<f64>,
}

#[inline(always)]
fn numbers<'a>(features: &Features<'a>, scale: bool) -> impl Iterator<Item = f64> + 'a {
    features.raw.iter().zip(features.scaled).map(move |(&raw, &scaled)| match scale {
        true => f64::from(scaled),
        false if raw.is_nan() => 0.0,
        false => raw,
    })
}

impl Sgd {
    pub(super) fn new(settings: &Settings) -> Result<Self, SpecError> {
        Ok(Self {
            task: settings.spec.task,
            rate: settings
                .checked("rate", "above 0 and at most 1000", |&rate| rate > 0.0 && rate <= 1000.0)?,
            scale: settings.flag("scale")?,
            classes: 0,
            outputs: vec![Output::default()],
            table: Table::new(settings.bits()?),
        })
    }

    fn score(&self, output: usize, features: &Features) -> f64 {
        let Output { bias, columns } = &self.outputs[output];
        let dense = columns.iter().zip(numbers(features, self.scale)).map(|(weight, value)| weight * value);
        let mut score = dense.fold(*bias, |sum, term| sum + term);
        self.table.read(features.tokens, output, |weight, value| score += weight * f64::from(value));
        score
    }

    fn update(&mut self, output: usize, features: &Features, error: f64) {
        let step = (self.rate * error).clamp(-LARGEST_WEIGHT, LARGEST_WEIGHT);
        let descend = |weight: &mut f64, value: f64| {
            *weight = (*weight - step * value).clamp(-LARGEST_WEIGHT, LARGEST_WEIGHT);
        };
        let Output { bias, columns } = &mut self.outputs[output];
        columns.resize(features.raw.len(), 0.0);
        descend(bias, 1.0);
        columns
            .iter_mut()
            .zip(numbers(features, self.scale))
            .for_each(|(weight, value)| descend(weight, value));
        self.table.write(features.tokens, output, |weight, value| descend(weight, value.into()));
    }

    /// Class 0 scores zero, and each other class has an output: with two, that is logistic regression.
    fn softmax(&self, features: &Features, probabilities: &mut Vec<f64>) {
        probabilities.clear();
        let score = |class: usize| class.checked_sub(1).map_or(0.0, |output| self.score(output, features));
        probabilities.extend((0..self.classes).map(score));
        super::softmax(probabilities);
    }
}

impl Learner for Sgd {
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        match self.task {
            Task::Classify => self.softmax(features, &mut prediction.probabilities),
            _ => prediction.value = self.score(0, features),
        }
    }

    fn learn(&mut self, features: &Features, target: Target, weight: f64, served: &mut Prediction) {
        self.predict(features, served);
        if target == Target::Class(self.classes) {
            self.classes += 1;
            self.outputs.resize(self.classes.max(2) - 1, Output::default());
            return self.learn(features, target, weight, &mut Prediction::default());
        }
        match target {
            Target::Value(value) => self.update(0, features, (served.value - value) * weight),
            Target::Class(truth) => {
                for (class, chance) in served.probabilities.iter().enumerate().skip(1) {
                    self.update(class - 1, features, (chance - f64::from(u8::from(class == truth))) * weight);
                }
            }
            _ => unreachable!("a model gives its learner targets of its own task"),
        }
    }

    fn inspect(&self, glossary: &Glossary) -> Vec<Finding> {
        findings::weights(glossary, |class, input| {
            let Some(output) = class.unwrap_or(1).checked_sub(1) else { return 0.0 };
            let mut weight = 0.0;
            match input {
                Input::Number(slot) => {
                    let unit = if self.scale { 1.0 } else { glossary.columns[slot].deviation };
                    weight = unit * self.outputs[output].columns.get(slot).unwrap_or(&0.0);
                }
                Input::Token(hash) => {
                    self.table.read(&[Token::present(hash)], output, |&found, _| weight = found)
                }
            }
            weight
        })
    }

    fn prefetch(&self, tokens: &[Token]) {
        self.table.prefetch(tokens);
    }

    fn catch_up(&mut self, live: &Self) {
        self.classes = live.classes;
        self.outputs.clone_from(&live.outputs);
        self.table.catch_up(&live.table);
    }
}
