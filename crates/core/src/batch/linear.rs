//! Least squares and logistic regression, run to convergence.

use fearless_simd::dispatch;
use serde::{Deserialize, Serialize};

use super::design::{Design, Frame};
use super::lbfgs;
use crate::features::Token;
use crate::findings::{self, Finding, Glossary};
use crate::learners::softmax;
use crate::simd;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Linear {
    classes: usize,
    /// The biases, and then each input's weight for each output.
    weights: Vec<f64>,
}

/// Scores are summed this many at a time, in registers.
const GROUP: usize = 8;

/// Of two classes, only the second has a score. More are padded to whole groups.
fn outputs(classes: usize) -> usize {
    if classes > 2 { classes.next_multiple_of(GROUP) } else { 1 }
}

#[inline(always)]
fn add(sums: &mut [f64; GROUP], factor: f64, terms: &[f64; GROUP]) {
    *sums = std::array::from_fn(|lane| sums[lane] + factor * terms[lane]);
}

#[inline(always)]
fn score(weights: &[f64], entries: &[Token], scores: &mut [f64]) {
    if let [only] = scores {
        let terms = entries.iter().map(|entry| weights[1 + entry.hash as usize] * f64::from(entry.value));
        return *only = weights[0] + terms.sum::<f64>();
    }
    let (weights, groups) = (weights.as_chunks().0, scores.len().div_ceil(GROUP));
    for (group, scores) in scores.chunks_mut(GROUP).enumerate() {
        let mut sums = weights[group];
        for entry in entries {
            add(&mut sums, entry.value.into(), &weights[(1 + entry.hash as usize) * groups + group]);
        }
        scores.copy_from_slice(&sums[..scores.len()]);
    }
}

/// Adds a row's part to the gradient, from the slope along each of its scores.
#[inline(always)]
fn blame(gradient: &mut [f64], entries: &[Token], weight: f64, slopes: &[f64]) {
    let terms = || entries.iter().map(|entry| (1 + entry.hash as usize, weight * f64::from(entry.value)));
    if let [only] = slopes {
        gradient[0] += weight * only;
        return terms().for_each(|(place, factor)| gradient[place] += factor * only);
    }
    let (gradient, groups) = (gradient.as_chunks_mut().0, slopes.len() / GROUP);
    for (group, &slopes) in slopes.as_chunks().0.iter().enumerate() {
        add(&mut gradient[group], weight, &slopes);
        terms().for_each(|(place, factor)| add(&mut gradient[place * groups + group], factor, &slopes));
    }
}

/// Turns a row's scores into the loss's slope along each, and returns the loss.
#[inline(always)]
fn judge(scores: &mut [f64], label: f64, classes: usize) -> f64 {
    match scores {
        [only] if classes == 0 => {
            *only -= label;
            0.5 * *only * *only
        }
        [only] => {
            let odds = libm::exp(-only.abs());
            let loss = only.max(0.0) - label * *only + libm::log(1.0 + odds);
            *only = if *only > 0.0 { 1.0 } else { odds } / (1.0 + odds) - label;
            loss
        }
        _ => {
            softmax(scores);
            let loss = -libm::log(scores[label as usize]);
            scores[label as usize] -= 1.0;
            loss
        }
    }
}

impl Linear {
    /// Half of `penalty` times each squared weight is added to the summed loss. Least squares puts none on
    /// numeric columns, so that on those alone it is the textbook's.
    pub fn fit(design: &Design, penalty: f64) -> Self {
        let (classes, width) = (design.classes(), outputs(design.classes()));
        let free = width + if classes == 0 { design.frame.columns.len() } else { 0 };
        let tolerance = design.rows() as f64 * if classes == 0 { 1e-7 } else { 1e-4 };
        let weights = lbfgs::minimise(width * (1 + design.frame.width()), tolerance, |weights, gradient| {
            let (mut loss, mut slopes) = (0.0, vec![0.0; width]);
            let used = if classes > 2 { classes } else { 1 };
            dispatch!(simd::level(), _ => {
                for (row, (&label, &weight)) in design.labels.iter().zip(&design.weights).enumerate() {
                    score(weights, design.row(row), &mut slopes[..used]);
                    loss += weight * judge(&mut slopes[..used], label, classes);
                    blame(gradient, design.row(row), weight, &slopes);
                }
            });
            for (sum, weight) in gradient.iter_mut().zip(weights).skip(free) {
                (*sum, loss) = (*sum + penalty * weight, loss + 0.5 * penalty * weight * weight);
            }
            loss
        });
        Self { classes, weights }
    }

    pub fn answer(&self, entries: &[Token], answer: &mut [f64]) {
        score(&self.weights, entries, &mut answer[usize::from(self.classes == 2)..]);
        if self.classes > 0 {
            softmax(answer);
        }
    }

    pub fn inspect(&self, frame: &Frame, glossary: &Glossary) -> Vec<Finding> {
        let width = outputs(self.classes);
        findings::weights(glossary, |class, input| match (frame.place(input), class) {
            (Some(place), None) => self.weights[1 + place] * frame.target.deviation,
            (Some(place), Some(class)) if width > 1 || class == 1 => {
                self.weights[(1 + place) * width + class % width]
            }
            _ => 0.0,
        })
    }
}
