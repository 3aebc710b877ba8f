//! `autoencoder`: hides each input in turn, and learns to restore it from the others.

use fearless_simd::{dispatch, f32x16, prelude::*};
use serde::{Deserialize, Serialize};

use super::matrix::{self, FIRST, LANES, Line, Pace, Weights};
use super::mlp::{LARGEST_OUTPUT, strengths};
use super::pca::score_of;
use super::weigher::Weigher;
use crate::features::{Features, Input, Inputs, Token};
use crate::findings::{Finding, Glossary};
use crate::learner::{Learner, Prediction, Target, Work};
use crate::random::Random;
use crate::settings::Settings;
use crate::simd;
use crate::spec::SpecError;

/// How much of its squared gradients a weight keeps, and what is added to them.
const DECAY: f32 = 0.9999;
const FLOOR: f32 = 1.0;
/// In deviations. A larger error teaches no more, so that anomalies are learned slowly.
const LARGEST_ERROR: f32 = 1.0;
/// How much of its squared error an input keeps at each row.
const FADE: f32 = 0.999;
/// In squared deviations. However well a column is restored, a smaller error is not an anomaly.
const LEAST_ERROR: f32 = 0.05;

/// A masked autoencoder (after Vincent and others, 2008) with one rectified layer. Hiding an input takes one
/// term out of that layer's sum, so every input is restored in one pass. A token is told from one drawn at
/// random. The anomaly score grows with each input's size, and its error against the usual one.
///
/// An event costs time in proportion to its features times the units. Choose it for rows whose values are each
/// ordinary but do not go together, and to fill in missing numbers.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Autoencoder {
    units: usize,
    rate: f32,
    inputs: Inputs,
    biases: Weights,
    /// For each input: what its value adds to the units, and what its absence adds.
    encoder: Weights,
    gaps: Weights,
    /// For each input, its weights on the units, and then its bias.
    decoder: Weights,
    errors: Vec<f32>,
    weigher: Weigher,
    random: Random,
}

#[inline(always)]
fn rectified<S: Simd>(sums: f32x16<S>) -> f32x16<S> {
    sums.simd_gt(0.0).select(sums.min(LARGEST_OUTPUT), f32x16::splat(sums.simd, 0.0))
}

impl Autoencoder {
    pub(super) fn new(settings: &Settings) -> Result<Self, SpecError> {
        settings.flag("keep")?;
        let (units, mut random) = (settings.within("units", 1..=1024usize)?, Random::new(settings.spec.seed));
        let mut biases = Weights::new(0, units);
        biases.values.grow_with(1, units, || 0.3 * random.normal() + 0.2);
        Ok(Self {
            units,
            rate: settings.within("pace", 1e-6..=10.0)?,
            inputs: settings.inputs()?,
            biases,
            encoder: Weights::new(0, units),
            gaps: Weights::new(0, units),
            decoder: Weights::new(0, units.next_multiple_of(LANES) + 1),
            errors: Vec::new(),
            weigher: Weigher::default(),
            random,
        })
    }

    fn is_missing(&self, entry: usize, features: &Features) -> bool {
        entry < self.inputs.columns() && features.raw[entry].is_nan()
    }

    /// What the units, followed by a 1, say of an input: a scaled number, or the chance of a token.
    #[inline(always)]
    fn decode<S: Simd>(&self, simd: S, input: u32, is_number: bool, units: &[Line]) -> f32 {
        let score = matrix::dot(simd, self.decoder.values.row(input as usize), units);
        if is_number { score } else { 0.5 + 0.5 * score / (score.abs() + 1.0) }
    }

    /// `work` is as `predict` left it.
    #[inline(always)]
    fn descend<S: Simd>(&mut self, simd: S, features: &Features, weight: f32, work: &mut Work) {
        let Work { entries, units: gaps, lines, other_lines: blames, scaled: errors, .. } = work;
        let (pace, width): (Pace, _) = ([self.rate, DECAY, FLOOR], self.decoder.values.width() / LANES);
        // The blame on the units from all the inputs, and then from each.
        let (all, each) = matrix::zeros(blames, lines.len() * LANES).split_at_mut(width);
        let passes = lines[width..].chunks_exact(width).zip(each.chunks_exact_mut(width));
        for (index, (units, blame)) in passes.enumerate() {
            let mut lessons = [Token { value: errors[index], ..entries[index] }; 2];
            let mut count = usize::from(!self.is_missing(index, features));
            if index >= self.inputs.columns() {
                let hash = self.random.below(self.inputs.count()) as u32;
                if entries.iter().all(|entry| entry.hash != hash) {
                    (lessons[1], count) = (Token { hash, value: self.decode(simd, hash, false, units) }, 2);
                }
            }
            for lesson in &mut lessons[..count] {
                let usual = &mut self.errors[lesson.hash as usize];
                if lesson.hash == entries[index].hash {
                    *usual = *usual * FADE + (1.0 - FADE) * lesson.value * lesson.value + 1e-12;
                }
                lesson.value = weight * lesson.value.clamp(-LARGEST_ERROR, LARGEST_ERROR);
                matrix::blend(simd, blame, 1.0, self.decoder.values.row(lesson.hash as usize), lesson.value);
            }
            self.decoder.descend(&lessons[..count], units, pace);
            for ((blame, all), units) in blame.iter_mut().zip(all.iter_mut()).zip(units) {
                let passed = units.load(simd).simd_gt(0.0).select(blame.load(simd), f32x16::splat(simd, 0.0));
                (*blame, *all) = (Line::of(passed), Line::of(all.load(simd) + passed));
            }
        }
        self.biases.descend(FIRST, all, pace);
        self.gaps.descend(gaps, all, pace);
        for (index, (entry, blame)) in entries.iter().zip(each.chunks_exact_mut(width)).enumerate() {
            if index < self.inputs.columns() && !self.is_missing(index, features) {
                self.gaps.descend(&[Token::present(entry.hash)], blame, pace);
            }
            // An input takes part in restoring all but itself.
            matrix::blend(simd, blame, -1.0, all, 1.0);
            self.encoder.descend(&[*entry], blame, pace);
        }
    }
}

impl Learner for Autoencoder {
    /// Leaves in `lines` the units with nothing hidden and then with each entry hidden, and each entry's error.
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        let Prediction { coordinates, restored, work, .. } = prediction;
        let Work { entries, units: gaps, lines, other_lines: sums, scaled: errors, .. } = work;
        self.inputs.read(features, entries);
        gaps.clear();
        gaps.extend(
            (0..entries.len())
                .filter(|&at| self.is_missing(at, features))
                .map(|at| Token::present(entries[at].hash)),
        );
        self.biases.values.mix(FIRST, matrix::zeros(sums, self.units));
        self.encoder.values.mix(entries, sums);
        self.gaps.values.mix(gaps, sums);
        let (mut distances, mut surprise) = ([0.0; 2], 0.0);
        lines.clear();
        restored.clear();
        errors.clear();
        dispatch!(simd::level(), simd => {
            for sum in sums.iter() {
                lines.push(Line::of(rectified(sum.load(simd))));
            }
            lines.push(Line::UNIT);
            for (index, &Token { hash, value }) in entries.iter().enumerate() {
                let (start, is_number) = (lines.len(), index < self.inputs.columns());
                let is_given = !self.is_missing(index, features);
                let gap = f32::from(u8::from(is_number && is_given));
                let own = self.encoder.values.row(hash as usize).iter().zip(self.gaps.values.row(hash as usize));
                for (sum, (present, absent)) in sums.iter().zip(own) {
                    lines.push(Line::of(rectified(sum.load(simd) - present.load(simd) * value + absent.load(simd) * gap)));
                }
                lines.push(Line::UNIT);
                let (guess, truth) = (self.decode(simd, hash, is_number, &lines[start..]), if is_number { value } else { 1.0 });
                let error = if is_given { guess - truth } else { 0.0 };
                distances = [distances[0] + error * error, distances[1] + truth * truth];
                // Columns that are far out together restore one another, so their size counts too.
                let size = if is_number { value * value } else { 0.0 };
                surprise += 0.5 * (error * error / (self.errors[hash as usize] + LEAST_ERROR) + size);
                errors.push(error);
                restored.extend(is_number.then_some(guess));
            }
        });
        coordinates.clear();
        coordinates.extend(matrix::flat(lines)[..self.units].iter().map(|&unit| f64::from(unit)));
        prediction.value = score_of(surprise / (entries.len() - gaps.len()).max(1) as f32);
        prediction.distances = distances.map(f64::from);
    }

    fn learn(&mut self, features: &Features, _: Target, weight: f64, served: &mut Prediction) {
        self.predict(features, served);
        let weight = self.weigher.relative(weight);
        dispatch!(simd::level(), simd => self.descend(simd, features, weight, &mut served.work));
        if self.inputs.observe(features) {
            let (count, size) = (self.inputs.count(), self.inputs.columns() + features.tokens.len());
            self.encoder.values.grow_with(count, self.units, || self.random.normal() / (size as f64).sqrt());
            self.gaps.values.grow(count, 0);
            self.decoder.values.grow(count, 0);
            self.errors.resize(count, 1.0);
        }
    }

    fn learns_unlabelled(&self) -> bool {
        true
    }

    fn inspect(&self, glossary: &Glossary) -> Vec<Finding> {
        let errors = self.inputs.all().iter().zip(&self.errors).filter_map(|(&input, &error)| {
            let Input::Number(slot) = input else { return None };
            let (error, deviation) = (f64::from(error), glossary.columns[slot].deviation);
            Some((input, -error, vec![(1.0 - error).max(0.0), error.sqrt() * deviation]))
        });
        let about = "How much of each column's variance the others explain, and the usual error";
        vec![
            Finding::by_input(("restoring", about), ["explained".into(), "error".into()], glossary, errors),
            strengths(&self.encoder, &self.inputs, glossary),
        ]
    }
}
