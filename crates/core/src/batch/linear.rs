//! Least squares and logistic regression, run to convergence.

use serde::{Deserialize, Serialize};

use super::design::{Design, Frame};
use super::lbfgs;
use crate::features::Token;
use crate::findings::{self, Finding, Glossary};
use crate::learners::softmax;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Linear {
    classes: usize,
    /// The biases, and then each input's weight for each output.
    weights: Vec<f64>,
}

/// Of two classes, only the second has a score.
fn outputs(classes: usize) -> usize {
    if classes > 2 { classes } else { 1 }
}

#[inline(always)]
fn score(weights: &[f64], entries: &[Token], scores: &mut [f64]) {
    let width = scores.len();
    if let [only] = scores {
        let terms = entries.iter().map(|entry| weights[1 + entry.hash as usize] * f64::from(entry.value));
        return *only = weights[0] + terms.sum::<f64>();
    }
    scores.copy_from_slice(&weights[..width]);
    for entry in entries {
        let terms = &weights[(1 + entry.hash as usize) * width..][..width];
        scores.iter_mut().zip(terms).for_each(|(score, weight)| *score += weight * f64::from(entry.value));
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
        let tolerance = design.rows() as f64 * if classes == 0 { 1e-7 } else { 5e-5 };
        let weights = lbfgs::minimise(width * (1 + design.frame.width()), tolerance, |weights, gradient| {
            let (mut loss, mut slopes) = (0.0, vec![0.0; width]);
            for (row, (&label, &weight)) in design.labels.iter().zip(&design.weights).enumerate() {
                score(weights, design.row(row), &mut slopes);
                loss += weight * judge(&mut slopes, label, classes);
                let mut blame = |place: usize, factor: f64| match slopes[..] {
                    [only] => gradient[place] += factor * only,
                    _ => {
                        let sums = gradient[place * width..][..width].iter_mut();
                        sums.zip(&slopes).for_each(|(sum, slope)| *sum += factor * slope);
                    }
                };
                blame(0, weight);
                for entry in design.row(row) {
                    blame(1 + entry.hash as usize, weight * f64::from(entry.value));
                }
            }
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
