//! `mlp`: a neural network of fully connected layers.

use std::mem::swap;

use serde::{Deserialize, Serialize};

use super::linear::LARGEST_ERROR;
use super::matrix::{self, FIRST, LANES, Line, Pace, Weights};
use super::weigher::Weigher;
use crate::features::{Features, Inputs, Standard, Token};
use crate::findings::{Finding, Glossary};
use crate::learner::{Learner, Prediction, Target, Work};
use crate::random::Random;
use crate::settings::Settings;
use crate::spec::{SpecError, Task};

/// How much of its squared gradients a weight keeps, and what is added to them.
const DECAY: f32 = 0.9995;
const FLOOR: f32 = 0.01;
/// A unit's output stops here, so that no rate can make the network overflow.
pub const LARGEST_OUTPUT: f32 = 100.0;
/// An output with a smaller error is left alone.
const NEGLIGIBLE: f32 = 1e-4;

/// Rectified layers that learn by backpropagation (Rumelhart, Hinton and Williams, 1986) and AdaGrad.
///
/// An event costs time in proportion to the weights. It can learn any smooth interaction of the
/// columns, but needs thousands of rows to do so.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mlp {
    rate: f32,
    inputs: Inputs,
    layers: Vec<Layer>,
    /// A row for each class or for the value, over the last layer and a bias.
    outputs: Weights,
    target: Option<Standard>,
    weigher: Weigher,
    random: Random,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Layer {
    units: usize,
    /// A row for each unit of the layer before.
    weights: Weights,
    biases: Weights,
}

/// Lists the units that are not zero.
#[inline]
fn active(outputs: &[Line], units: &mut Vec<Token>) {
    let (outputs, mut count) = (matrix::flat(outputs), 0);
    units.resize(outputs.len(), Token::present(0));
    for (hash, &value) in (0..).zip(outputs) {
        units[count] = Token { hash, value };
        count += usize::from(value > 0.0);
    }
    units.truncate(count);
}

impl Mlp {
    pub(super) fn new(settings: &Settings) -> Result<Self, SpecError> {
        let sizes = |text: &String| {
            let size = |size: &str| size.trim().parse().ok().filter(|size| (1..=1024usize).contains(size));
            text.split(',').map(size).collect::<Option<Vec<_>>>().filter(|sizes| sizes.len() <= 8)
        };
        let wanted = "up to 8 sizes from 1 to 1024, such as 64,32";
        let sizes =
            sizes(&settings.checked("hidden", wanted, |text| sizes(text).is_some())?).unwrap_or_default();
        let (mut random, mut before) = (Random::new(settings.spec.seed), 0);
        let layer = |units| {
            let (mut weights, mut biases) = (Weights::new(0, units), Weights::new(0, units));
            weights.values.grow_with(before, units, || random.normal() * (2.0 / before as f64).sqrt());
            // The first layer's bends are spread over the rows.
            biases.values.grow_with(1, units, || random.normal() * if before == 0 { 0.6 } else { 0.2 });
            before = units;
            Layer { units, weights, biases }
        };
        let layers = sizes.into_iter().map(layer).collect();
        let target = (settings.spec.task == Task::Regress).then(Standard::default);
        Ok(Self {
            rate: settings.within("rate", 1e-6..=10.0)?,
            inputs: settings.inputs()?,
            layers,
            outputs: Weights::new(usize::from(target.is_some()), before.next_multiple_of(LANES) + 1),
            target,
            weigher: Weigher::default(),
            random,
        })
    }

    /// From the outputs' errors in `units`, and each layer's outputs in `lines`.
    fn propagate(&mut self, work: &mut Work) {
        let Work { entries, units, lines, other_lines: blame, scaled: earlier, .. } = work;
        let pace: Pace = [self.rate, DECAY, FLOOR];
        let (mut end, mut width) = (lines.len() - 1, self.outputs.values.width() / LANES - 1);
        self.outputs.values.mix(units, matrix::zeros(blame, width * LANES));
        self.outputs.descend(units, &lines[end - width..], pace);
        for (depth, layer) in self.layers.iter_mut().enumerate().rev() {
            for (blame, &output) in
                matrix::flat_mut(blame).iter_mut().zip(matrix::flat(&lines[end - width..]))
            {
                *blame = if output > 0.0 { blame.clamp(-1e4, 1e4) } else { 0.0 };
            }
            layer.biases.descend(FIRST, blame, pace);
            if depth == 0 {
                swap(units, entries);
            } else {
                (end, width) = (end - width, layer.weights.values.rows().div_ceil(LANES));
                active(&lines[end - width..end], units);
                earlier.clear();
                layer.weights.values.dots(blame, |blame| earlier.push(blame));
            }
            layer.weights.descend(units, blame, pace);
            if depth > 0 {
                matrix::flat_mut(matrix::zeros(blame, earlier.len()))[..earlier.len()]
                    .copy_from_slice(earlier);
            }
        }
    }
}

impl Learner for Mlp {
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        let Prediction { value, probabilities, work, .. } = prediction;
        let Work { entries, units, lines, scaled: scores, .. } = work;
        self.inputs.read(features, entries);
        lines.clear();
        let mut start = 0;
        for (depth, layer) in self.layers.iter().enumerate() {
            active(&lines[start..], units);
            start = lines.len();
            lines.extend_from_slice(layer.biases.values.row(0));
            layer.weights.values.mix(if depth == 0 { entries } else { units }, &mut lines[start..]);
            for output in matrix::flat_mut(&mut lines[start..]) {
                *output = if *output > 0.0 { output.min(LARGEST_OUTPUT) } else { 0.0 };
            }
        }
        lines.push(Line::UNIT);
        scores.clear();
        self.outputs.values.dots(&lines[start..], |score| scores.push(score));
        probabilities.clear();
        match &self.target {
            Some(target) => *value = target.value_of(scores[0]),
            None => probabilities.extend(scores.iter().map(|&score| f64::from(score))),
        }
        super::softmax(probabilities);
    }

    fn learn(&mut self, features: &Features, target: Target, weight: f64, served: &mut Prediction) {
        self.predict(features, served);
        let (weight, Work { units: errors, scaled: scores, .. }) =
            (self.weigher.relative(weight), &mut served.work);
        errors.clear();
        match (target, &mut self.target) {
            (Target::Value(value), Some(standard)) => {
                let error = standard
                    .observe(value)
                    .map(|value| (scores[0] - value).clamp(-LARGEST_ERROR, LARGEST_ERROR));
                errors.extend(error.map(|value| Token { hash: 0, value }));
            }
            (Target::Class(class), _) => {
                self.outputs.values.grow(class + 1, 0);
                errors.extend((0..self.outputs.values.rows()).map(|output| {
                    let chance = served.probabilities.get(output).map_or(0.0, |&chance| chance as f32);
                    Token { hash: output as u32, value: chance - f32::from(u8::from(output == class)) }
                }));
            }
            _ => unreachable!("a model gives its learner targets of its own task"),
        }
        errors.retain(|error| error.value.abs() > NEGLIGIBLE);
        errors.iter_mut().for_each(|error| error.value *= weight);
        if !errors.is_empty() {
            self.propagate(&mut served.work);
        }
        if self.inputs.observe(features) {
            let Layer { units, weights, .. } = &mut self.layers[0];
            let size = (1.0 / (self.inputs.columns() + features.tokens.len()) as f64).sqrt();
            weights.values.grow_with(self.inputs.count(), *units, || self.random.normal() * size);
        }
    }

    fn inspect(&self, glossary: &Glossary) -> Vec<Finding> {
        vec![strengths(&self.layers[0].weights, &self.inputs, glossary)]
    }
}

/// How strongly a network's first layer listens to each input.
pub fn strengths(weights: &Weights, inputs: &Inputs, glossary: &Glossary) -> Finding {
    let lengths = inputs.all().iter().enumerate().map(|(row, &input)| {
        let squares = matrix::flat(weights.values.row(row)).iter().map(|&weight| f64::from(weight * weight));
        let length = squares.sum::<f64>().sqrt();
        (input, length, vec![length])
    });
    Finding::by_input(
        ("weights", "The length of each input's weights in the first layer"),
        ["length".into()],
        glossary,
        lengths,
    )
}
