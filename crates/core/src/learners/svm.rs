//! `svm`: a support vector machine, with random features in place of a kernel.

use fearless_simd::{dispatch, prelude::*};
use serde::{Deserialize, Serialize};

use super::matrix::{self, FIRST, LANES, Line, Matrix, Pace, Weights};
use super::points::squared_length;
use super::table::Table;
use super::weigher::Weigher;
use crate::features::{Features, Input, Inputs, Standard, Token};
use crate::findings::{self, Finding, Glossary};
use crate::learner::{Learner, Prediction, Target, Work};
use crate::random::Random;
use crate::settings::Settings;
use crate::simd;
use crate::spec::{SpecError, Task};

/// In deviations of the target. A smaller error costs nothing.
const TUBE: f32 = 0.02;
/// How much of its squared gradients a weight keeps, and what is added to them.
const DECAY: f32 = 0.9999;
const FLOOR: f32 = 1.0;
/// The length of the kernel's features. Against [`FLOOR`] it sets how fast they learn beside the columns.
const KERNEL_LENGTH: f32 = 4.0;

/// AdaGrad on the hinge loss of Crammer and Singer (2001), or for a number on the error outside a tube.
/// Random Fourier features (Rahimi and Recht, 2007) stand for a Gaussian kernel, beside the features
/// themselves, and a temperature that is learned as it goes turns margins into probabilities.
///
/// An event costs time in proportion to the random features times the columns and classes. Choose it
/// for a smooth, curved boundary.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Svm {
    dense: Dense,
    /// Each token's weight and squared gradients.
    table: Table<Hashed>,
}

#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(8))]
struct Hashed {
    weight: f32,
    squares: f32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Dense {
    rate: f32,
    kernel: Option<Kernel>,
    /// A row for each class or for the value, over the kernel's features, a bias and the columns.
    outputs: Weights,
    target: Option<Standard>,
    sharpness: f64,
    weigher: Weigher,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Kernel {
    gamma: f32,
    inputs: Inputs,
    /// Both in turns.
    frequencies: Matrix,
    phases: Matrix,
    random: Random,
}

impl Kernel {
    fn new(settings: &Settings) -> Result<Self, SpecError> {
        let width = settings.within("features", 1..=16_384usize)?.next_multiple_of(LANES);
        let (mut random, mut phases) = (Random::new(settings.spec.seed), Matrix::new(0, width));
        phases.grow_with(1, width, || random.uniform());
        let (gamma, inputs) = (settings.within("gamma", 1e-6..=1e4)?, settings.inputs()?);
        Ok(Self { gamma, inputs, frequencies: Matrix::new(0, width), phases, random })
    }

    #[inline]
    fn map(&self, features: &Features, entries: &mut Vec<Token>, lines: &mut Vec<Line>) {
        self.inputs.read(features, entries);
        let columns = self.inputs.columns();
        let size = columns as f32 + squared_length(&entries[columns..]);
        let scale = (2.0 * self.gamma / size.max(1.0)).sqrt();
        entries.iter_mut().for_each(|entry| entry.value *= scale);
        self.phases.mix(FIRST, matrix::zeros(lines, self.phases.width()));
        self.frequencies.mix(entries, lines);
        let height = KERNEL_LENGTH * (2.0 / self.phases.width() as f32).sqrt();
        dispatch!(simd::level(), simd => {
            for line in lines.iter_mut() {
                // A parabola and a correction give the sine to three digits.
                const ROUND: f32 = 12_582_912.0;
                let turns = line.load(simd) - ((line.load(simd) + ROUND) - ROUND);
                let rough = turns * (turns.abs() * -16.0 + 8.0);
                *line = Line::of(rough * (rough.abs() * 0.225 + 0.775) * height);
            }
        });
    }

    fn observe(&mut self, features: &Features) {
        if self.inputs.observe(features) {
            let draw = || self.random.normal() / std::f64::consts::TAU;
            self.frequencies.grow_with(self.inputs.count(), self.phases.width(), draw);
        }
    }
}

impl Svm {
    pub(super) fn new(settings: &Settings) -> Result<Self, SpecError> {
        let kernel: String =
            settings.checked("kernel", "rbf or linear", |name| name == "rbf" || name == "linear")?;
        let target = (settings.spec.task == Task::Regress).then(Standard::default);
        let dense = Dense {
            rate: settings.within("rate", 1e-6..=100.0)?,
            kernel: Some(Kernel::new(settings)?).filter(|_| kernel == "rbf"),
            outputs: Weights::new(usize::from(target.is_some()), 1),
            target,
            sharpness: 1.0,
            weigher: Weigher::default(),
        };
        Ok(Self { dense, table: Table::new(settings.bits()?) })
    }

    #[inline]
    fn update(&mut self, output: usize, gradient: f32, features: &Features, lines: &[Line]) {
        // A value's gradient does not shrink with its error, so its steps have to be smaller.
        let rate = self.dense.rate * if self.dense.target.is_some() { 0.5 } else { 1.0 };
        let pace: Pace = [rate, DECAY, FLOOR];
        self.dense.outputs.values.grow(output + 1, lines.len() * LANES);
        self.dense.outputs.descend(&[Token { hash: output as u32, value: gradient }], lines, pace);
        self.table.write(features.tokens, output, |Hashed { weight, squares }, value| {
            *squares = *squares * DECAY + (gradient * value) * (gradient * value);
            *weight -= rate * gradient * value / (*squares + FLOOR).sqrt();
        });
    }
}

impl Learner for Svm {
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        let Prediction { value, probabilities, work: Work { entries, lines, scaled: scores, .. }, .. } =
            prediction;
        match &self.dense.kernel {
            Some(kernel) => kernel.map(features, entries, lines),
            None => lines.clear(),
        }
        lines.push(Line::UNIT);
        let columns = lines.len();
        lines.resize(columns + features.scaled.len().div_ceil(LANES), Line::default());
        matrix::flat_mut(&mut lines[columns..])[..features.scaled.len()].copy_from_slice(features.scaled);
        scores.clear();
        self.dense.outputs.values.dots(lines, |score| scores.push(score));
        for (output, score) in scores.iter_mut().enumerate() {
            self.table.read(features.tokens, output, |hashed, value| *score += hashed.weight * value);
        }
        probabilities.clear();
        match &self.dense.target {
            Some(target) => *value = target.value_of(scores[0]),
            None => probabilities.extend(scores.iter().map(|&score| self.dense.sharpness * f64::from(score))),
        }
        super::softmax(probabilities);
    }

    fn learn(&mut self, features: &Features, target: Target, weight: f64, served: &mut Prediction) {
        self.predict(features, served);
        let (weight, Work { lines, scaled: scores, .. }) =
            (self.dense.weigher.relative(weight), &served.work);
        match (target, &mut self.dense.target) {
            (Target::Value(value), Some(standard)) => {
                if let Some(error) = standard.observe(value).map(|value| scores[0] - value)
                    && error.abs() > TUBE
                {
                    self.update(0, weight.copysign(error), features, lines);
                }
            }
            (Target::Class(class), _) => {
                let own = scores.get(class).copied().unwrap_or(0.0);
                let expected: f64 =
                    scores.iter().zip(&served.probabilities).map(|(&s, p)| f64::from(s) * p).sum();
                let slope = (f64::from(weight) * (f64::from(own) - expected)).clamp(-10.0, 10.0);
                self.dense.sharpness = (self.dense.sharpness + 0.01 * slope).clamp(0.05, 20.0);
                self.dense.outputs.values.grow(class + 1, 0);
                let others = (0..scores.len()).filter(|&other| other != class);
                if let Some(rival) = others.max_by(|&left, &right| scores[left].total_cmp(&scores[right]))
                    && own - scores[rival] < 1.0
                {
                    self.update(class, -weight, features, lines);
                    self.update(rival, weight, features, lines);
                }
            }
            _ => unreachable!("a model gives its learner targets of its own task"),
        }
        if let Some(kernel) = &mut self.dense.kernel {
            kernel.observe(features);
        }
    }

    fn inspect(&self, glossary: &Glossary) -> Vec<Finding> {
        let Dense { kernel, outputs, target, .. } = &self.dense;
        let first = kernel.as_ref().map_or(0, |kernel| kernel.phases.width()) + LANES;
        let unit = target.as_ref().map_or(1.0, |target| target.mean_and_deviation().1);
        let mut found = findings::weights(glossary, |class, input| {
            let (output, mut weight) = (class.unwrap_or(0), 0.0);
            match input {
                Input::Number(slot) => {
                    weight = *matrix::flat(outputs.values.row(output)).get(first + slot).unwrap_or(&0.0)
                }
                Input::Token(hash) => {
                    self.table.read(&[Token::present(hash)], output, |found, _| weight = found.weight)
                }
            }
            unit * f64::from(weight)
        });
        found
            .iter_mut()
            .filter(|_| kernel.is_some())
            .for_each(|finding| finding.about += ", apart from the kernel");
        found
    }

    fn prefetch(&self, tokens: &[Token]) {
        self.table.prefetch(tokens);
    }

    fn catch_up(&mut self, live: &Self) {
        self.dense.clone_from(&live.dense);
        self.table.catch_up(&live.table);
    }
}
