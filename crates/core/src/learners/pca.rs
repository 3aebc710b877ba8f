//! `pca`: the directions in which the rows vary most.

use fearless_simd::dispatch;
use serde::{Deserialize, Serialize};

use super::matrix::{self, Matrix};
use super::weigher::Weigher;
use crate::features::{Features, Inputs};
use crate::findings::{self, Finding, Glossary};
use crate::learner::{Learner, Prediction, Target, Work};
use crate::settings::Settings;
use crate::simd;
use crate::spec::SpecError;

/// A new row counts for this many times its share, so that early guesses fade.
const AMNESIA: f32 = 3.0;
/// In squared deviations. Less than this is rounding.
const LEAST_VARIANCE: f32 = 1e-6;

/// Incremental principal components with no covariance matrix and no step size (Weng, Zhang and Hwang, 2003).
/// A row's anomaly score grows with its distance along each component, and from them all, in their deviations.
///
/// An event costs time in proportion to the inputs times the components. Choose it when columns move together.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pca {
    memory: f32,
    inputs: Inputs,
    mean: Matrix,
    /// Each row is a direction, as long as the variance along it.
    components: Matrix,
    inverse_lengths: Vec<f32>,
    /// The mean squared distance of the rows from the components, and from the mean.
    variances: [f32; 2],
    weigher: Weigher,
}

/// The anomaly score of a row that lies this many squared deviations out, on average.
#[inline]
pub fn score_of(squared: f32) -> f64 {
    let deviations = f64::from(squared).sqrt();
    deviations / (deviations + 3.0)
}

impl Pca {
    pub(super) fn new(settings: &Settings) -> Result<Self, SpecError> {
        settings.flag("keep")?;
        let components = settings.within("components", 1..=256)?;
        Ok(Self {
            memory: settings.within("memory", 2..=1_000_000u32)? as f32,
            inputs: settings.inputs()?,
            mean: Matrix::new(1, 1),
            components: Matrix::new(components, 1),
            inverse_lengths: vec![0.0; components],
            variances: [0.0; 2],
            weigher: Weigher::default(),
        })
    }
}

impl Learner for Pca {
    /// Leaves in `lines` what is left of the row before each component is taken out, and after the last.
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        let Prediction { coordinates, work: Work { entries, lines, .. }, .. } = prediction;
        self.inputs.read(features, entries);
        let width = matrix::spread(entries, self.mean.width(), lines).len();
        coordinates.clear();
        let mut along = 0.0;
        let distances = dispatch!(simd::level(), simd => {
            matrix::blend(simd, lines, 1.0, self.mean.row(0), -1.0);
            for (index, &inverse_length) in self.inverse_lengths.iter().enumerate() {
                lines.extend_from_within(index * width..);
                let (rest, component) = (&mut lines[(index + 1) * width..], self.components.row(index));
                let coordinate = matrix::dot(simd, rest, component) * inverse_length;
                matrix::blend(simd, rest, 1.0, component, -coordinate * inverse_length);
                along += coordinate * coordinate * inverse_length;
                coordinates.push(coordinate.into());
            }
            let (whole, rest) = (&lines[..width], &lines[lines.len() - width..]);
            [matrix::dot(simd, rest, rest), matrix::dot(simd, whole, whole)]
        });
        let inputs = self.inputs.count().max(1) as f32;
        let others = (inputs - coordinates.len() as f32).max(0.0);
        let off = others * distances[0] / (self.variances[0] + 1e-3);
        prediction.value = score_of((along + off) / inputs);
        prediction.distances = distances.map(f64::from);
    }

    fn learn(&mut self, features: &Features, _: Target, weight: f64, served: &mut Prediction) {
        self.predict(features, served);
        let (weight, rows) = (self.weigher.relative(weight), self.weigher.examples as f32);
        let share = (weight * (AMNESIA / (rows + AMNESIA)).max(1.0 / self.memory)).min(0.5);
        let rests = served.work.lines.chunks_exact(self.mean.row(0).len());
        dispatch!(simd::level(), simd => {
            matrix::blend(simd, self.mean.row_mut(0), 1.0, &served.work.lines, share);
            matrix::flush(simd, self.mean.row_mut(0));
            for (index, (rest, &coordinate)) in rests.zip(&served.coordinates).enumerate() {
                // A component that has no direction yet takes the row's.
                let is_new = self.inverse_lengths[index] == 0.0;
                let pull = if is_new { matrix::dot(simd, rest, rest).sqrt() } else { coordinate as f32 };
                let component = self.components.row_mut(index);
                matrix::blend(simd, component, 1.0 - share, rest, share * pull);
                matrix::flush(simd, component);
                let length = matrix::dot(simd, component, component).sqrt();
                self.inverse_lengths[index] = if length > LEAST_VARIANCE { 1.0 / length } else { 0.0 };
                if is_new {
                    break;
                }
            }
        });
        for (variance, distance) in self.variances.iter_mut().zip(served.distances) {
            *variance += share * (distance as f32 + 1e-12 - *variance);
        }
        if self.inputs.observe(features) {
            self.mean.grow(0, self.inputs.count());
            self.components.grow(0, self.inputs.count());
        }
    }

    fn learns_unlabelled(&self) -> bool {
        true
    }

    fn inspect(&self, glossary: &Glossary) -> Vec<Finding> {
        let shares = self.inverse_lengths.iter().map(|&inverse_length| {
            let share = if inverse_length > 0.0 { 1.0 / (inverse_length * self.variances[1]) } else { 0.0 };
            f64::from(share.min(1.0))
        });
        let loadings = self.inputs.all().iter().enumerate().map(|(index, &input)| {
            let parts = self.components.column(index).zip(&self.inverse_lengths);
            (input, parts.map(|(it, scale)| f64::from(it * scale)).collect())
        });
        findings::components(glossary, shares, loadings)
    }
}
