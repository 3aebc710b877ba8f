//! A first stage, which learns from every row, before a learner that needs labels.

use serde::{Deserialize, Serialize};

use super::part::Part;
use crate::features::{Features, GROUP, Scaler, Token};
use crate::findings::{Finding, Glossary, Scale};
use crate::learner::{Learner, Prediction, Target, Work};

/// The second learner gets the stage's coordinates as columns, before the row's own numbers or in place of
/// them. Numbers that the stage can restore are filled in. Tokens pass through.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Staged {
    stage: Part,
    keeps_columns: bool,
    scaler: Scaler,
    coordinates: usize,
    learner: Part,
}

impl Staged {
    pub(super) fn new(stage: Part, keeps_columns: bool, learner: Part) -> Self {
        let (mut scaler, coordinates) = (Scaler::default(), stage.dimensions());
        scaler.grow_to(coordinates);
        Self { stage, keeps_columns, scaler, coordinates, learner }
    }

    /// Lays out the second learner's numbers, all but the coordinates' scaled ones.
    fn join(&self, features: &Features, staged: &mut Prediction) -> (Vec<f64>, Vec<f32>) {
        let Work { raw, staged: scaled, .. } = &mut staged.work;
        let (mut raw, mut scaled, width) = (std::mem::take(raw), std::mem::take(scaled), self.scaler.width());
        raw.clone_from(&staged.coordinates);
        raw.resize(width, f64::NAN);
        scaled.resize(width, 0.0);
        if self.keeps_columns {
            raw.extend_from_slice(features.raw);
            scaled.extend_from_slice(features.scaled);
            for ((scaled, raw), &restored) in
                scaled[width..].iter_mut().zip(features.raw).zip(&staged.restored)
            {
                *scaled = if raw.is_nan() { restored.clamp(-5.0, 5.0) } else { *scaled };
            }
        }
        (raw, scaled)
    }
}

impl Learner for Staged {
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        prediction.with_stage(|prediction, staged| {
            self.stage.predict(features, staged);
            let ((raw, mut scaled), width) = (self.join(features, staged), self.scaler.width());
            self.scaler.scale(&raw[..width], &mut scaled[..width]);
            self.learner
                .predict(&Features { raw: &raw, scaled: &scaled, tokens: features.tokens }, prediction);
            (staged.work.raw, staged.work.staged) = (raw, scaled);
        });
    }

    fn learn(&mut self, features: &Features, target: Target, weight: f64, served: &mut Prediction) {
        served.with_stage(|served, staged| {
            self.stage.learn(features, Target::Unknown, weight, staged);
            let ((raw, mut scaled), width) = (self.join(features, staged), self.scaler.width());
            self.scaler.scale_and_observe(&raw[..width], &mut scaled[..width]);
            self.learner.offer(
                &Features { raw: &raw, scaled: &scaled, tokens: features.tokens },
                target,
                weight,
                served,
            );
            (staged.work.raw, staged.work.staged) = (raw, scaled);
        });
    }

    fn learns_unlabelled(&self) -> bool {
        true
    }

    fn inspect(&self, glossary: &Glossary) -> Vec<Finding> {
        let coordinates = (0..self.coordinates.next_multiple_of(GROUP)).map(|slot| {
            let (mean, deviation) = self.scaler.mean_and_deviation(slot);
            Scale { name: format!("{} {}", self.stage.name(), slot + 1), mean, deviation }
        });
        let own = glossary.columns.iter().filter(|_| self.keeps_columns).cloned();
        let second = Glossary { columns: coordinates.chain(own).collect(), ..glossary.clone() };
        self.learner.findings(&second).chain(self.stage.findings(glossary)).collect()
    }

    fn settle(&mut self) {
        self.learner.settle();
    }

    fn prefetch(&self, tokens: &[Token]) {
        self.learner.prefetch(tokens);
    }

    fn catch_up(&mut self, live: &Self) {
        self.stage.catch_up(&live.stage);
        self.scaler.clone_from(&live.scaler);
        self.learner.catch_up(&live.learner);
    }
}
