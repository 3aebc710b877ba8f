//! What a model has learned and why it answers as it does, in the user's own names.
//!
//! An input's effect is how far the answer would move if a number were usual, or a token absent. That takes
//! nothing but predictions, so it is one method for every learner. For a linear model it is weight times value.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Cursor, Mind, Model, lag_token};
use crate::features::{Features, Input, is_flag, token_names};
use crate::findings::{Finding, Glossary, Scale};
use crate::learner::Prediction;
use crate::spec::Task;

/// The middles of the fifths of a normal distribution, in deviations.
const USUAL: [f64; 5] = [-1.28, -0.52, 0.0, 0.52, 1.28];

/// One input's part in a prediction.
#[derive(Debug, Clone, Serialize)]
pub struct Reason {
    /// A column, or such as `plan=basic` or `review has late`.
    pub input: String,
    /// That of a numeric column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    pub effect: f64,
}

impl Task {
    /// What the effect of an input is measured in.
    pub fn effect(self) -> &'static str {
        match self {
            Task::Classify | Task::Multilabel => "the log odds of the likeliest answer",
            Task::Anomaly => "the anomaly score",
            Task::Cluster | Task::Reduce => "the squared distance from the mean that the model accounts for",
            Task::Regress | Task::Decide => "the prediction",
        }
    }
}

impl Model {
    /// `tokens` are the names of some hashes, and `target` names the earlier targets.
    pub fn glossary(&self, target: &str, mut tokens: BTreeMap<u32, String>) -> Glossary {
        let state = &self.state;
        let earlier = |distance: usize| format!("{target} {distance} ago");
        let mut names: Vec<_> = (1..=state.lag_slots()).map(earlier).collect();
        for (name, &slot) in &state.names.columns {
            names.resize(names.len().max(slot + 1), String::new());
            names[slot] = name.clone();
        }
        for (distance, class) in
            (1..=state.lag).flat_map(|distance| self.classes().iter().map(move |class| (distance, class)))
        {
            tokens.insert(lag_token(distance as u64, class).hash, format!("{}={class}", earlier(distance)));
        }
        let columns = names.into_iter().enumerate().map(|(slot, name)| {
            let (mean, deviation) = state.scaler.mean_and_deviation(slot);
            Scale { name, mean, deviation }
        });
        Glossary { columns: columns.collect(), classes: self.classes().to_vec(), tokens }
    }

    pub fn inspect(&self, glossary: &Glossary) -> Vec<Finding> {
        let Mind::Learner(learner) = &self.mind else { return Vec::new() };
        learner.inspect(glossary).into_iter().filter(|finding| !finding.rows.is_empty()).collect()
    }

    /// The numeric columns that the row last predicted lacks, with what the others say that they should be.
    pub fn filled<'a>(&'a self, cursor: &'a Cursor) -> impl Iterator<Item = (&'a str, f64)> {
        let restored = &cursor.prediction.restored;
        let columns = self.state.names.columns.iter().take(if restored.is_empty() { 0 } else { usize::MAX });
        columns.filter(|&(_, &slot)| cursor.row.raw[slot].is_nan()).filter_map(|(name, &slot)| {
            let (mean, deviation) = self.state.scaler.mean_and_deviation(slot);
            Some((name.as_str(), mean + deviation * f64::from(*restored.get(slot)?)))
        })
    }

    /// The reasons for the prediction that `row` has just been given, the strongest first.
    pub fn explain(&self, cursor: &Cursor, row: usize, glossary: &Glossary) -> Vec<Reason> {
        let Mind::Learner(learner) = &self.mind else { return Vec::new() };
        let (task, features, class) =
            (self.task(), cursor.row.features(cursor.batch, row), cursor.prediction.class());
        let measure = |Prediction { value, probabilities, distances, .. }: &Prediction| match (task, class) {
            (Task::Cluster | Task::Reduce, _) => distances[1] - distances[0],
            (_, None) => *value,
            (_, Some(class)) => {
                // The others' sum keeps digits that 1 less the chance would lose.
                let others = probabilities
                    .iter()
                    .enumerate()
                    .filter(|&(other, _)| other != class)
                    .map(|(_, chance)| chance);
                let against = if task == Task::Classify { others.sum() } else { 1.0 - probabilities[class] };
                libm::log((probabilities[class] + 1e-30) / (against + 1e-30))
            }
        };
        let (actual, mut other) = (measure(&cursor.prediction), Prediction::default());
        let mut effect = |features: &Features| {
            learner.predict(features, &mut other);
            actual - measure(&other)
        };
        let (mut raw, mut scaled, mut reasons) =
            (features.raw.to_vec(), features.scaled.to_vec(), Vec::new());
        for (slot, Scale { name, mean, deviation }) in glossary.columns.iter().enumerate() {
            let stand_ins: Vec<(f64, f64)> = match (*mean, *deviation) {
                (_, deviation) if raw[slot].is_nan() || deviation == 0.0 => continue,
                // A row is unusual by its distance, which would not average out.
                _ if !task.has_labels() => vec![(*mean, 1.0)],
                scale if is_flag(scale) => vec![(0.0, 1.0 - mean), (1.0, *mean)],
                _ => USUAL.map(|distance| (mean + distance * deviation, 0.2)).into(),
            };
            let effects = stand_ins.into_iter().map(|(value, share)| {
                (raw[slot], scaled[slot]) = (value, ((value - mean) / deviation).clamp(-5.0, 5.0) as f32);
                share * effect(&Features { raw: &raw, scaled: &scaled, ..features })
            });
            reasons.push(Reason {
                input: name.clone(),
                value: Some(features.raw[slot]),
                effect: effects.sum(),
            });
            (raw[slot], scaled[slot]) = (features.raw[slot], features.scaled[slot]);
        }
        let names: BTreeMap<_, _> = token_names(&cursor.batch.block, row).into_iter().collect();
        for (at, token) in features.tokens.iter().enumerate() {
            let tokens = [&features.tokens[..at], &features.tokens[at + 1..]].concat();
            let input =
                names.get(&token.hash).cloned().unwrap_or_else(|| glossary.name(Input::Token(token.hash)));
            reasons.push(Reason {
                input,
                value: None,
                effect: effect(&Features { tokens: &tokens, ..features }),
            });
        }
        reasons.retain(|reason| reason.effect != 0.0);
        reasons.sort_by(|left, right| right.effect.abs().total_cmp(&left.effect.abs()));
        reasons
    }
}
