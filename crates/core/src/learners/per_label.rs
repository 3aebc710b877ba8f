//! The task `multilabel`: a classifier of its own for each label.

use serde::{Deserialize, Serialize};

use super::part::Part;
use crate::features::Features;
use crate::findings::{Finding, Glossary};
use crate::learner::{Learner, Prediction, Target};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PerLabel(Vec<Label>);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Label {
    /// The label's first value, which is the classifier's class 0.
    first: bool,
    /// How many of the two values it has had, and how many rows.
    values: usize,
    rows: u64,
    learner: Part,
}

impl Label {
    fn chance(&self, answer: &Prediction) -> f64 {
        // Until it has had both values, the rule of succession gives the other's chance.
        let other = answer.probabilities.get(1).copied().unwrap_or(1.0 / (self.rows + 2) as f64);
        if self.first { 1.0 - other } else { other }
    }
}

impl PerLabel {
    pub(super) fn new(learner: Part, labels: usize) -> Self {
        Self(vec![Label { first: false, values: 0, rows: 0, learner }; labels])
    }
}

impl Learner for PerLabel {
    fn predict(&self, features: &Features, prediction: &mut Prediction) {
        prediction.with_stage(|prediction, answer| {
            prediction.probabilities.clear();
            for label in &self.0 {
                label.learner.predict(features, answer);
                prediction.probabilities.push(label.chance(answer));
            }
        });
    }

    fn learn(&mut self, features: &Features, target: Target, weight: f64, served: &mut Prediction) {
        let values = if let Target::Labels(values) = target { values } else { &[] };
        served.with_stage(|served, answer| {
            served.probabilities.clear();
            for (index, label) in self.0.iter_mut().enumerate() {
                let value = values.get(index).filter(|value| !value.is_nan()).map(|&value| value == 1.0);
                if let (Some(value), 0) = (value, label.rows) {
                    label.first = value;
                }
                let target =
                    value.map_or(Target::Unknown, |value| Target::Class(usize::from(value != label.first)));
                label.learner.offer(features, target, weight, answer);
                served.probabilities.push(label.chance(answer));
                if let Target::Class(class) = target {
                    (label.values, label.rows) = (label.values.max(class + 1), label.rows + 1);
                }
            }
        });
    }

    fn learns_unlabelled(&self) -> bool {
        self.0.iter().any(|label| label.learner.learns_unlabelled())
    }

    fn inspect(&self, glossary: &Glossary) -> Vec<Finding> {
        let (mut own, mut found) = (glossary.clone(), Vec::new());
        for (label, name) in self.0.iter().zip(&glossary.classes) {
            own.classes = [label.first, !label.first][..label.values]
                .iter()
                .map(|&value| u8::from(value).to_string())
                .collect();
            found.extend(label.learner.inspect(&own).into_iter().map(|finding| finding.of_part(name)));
        }
        found
    }

    fn settle(&mut self) {
        self.0.iter_mut().for_each(|label| label.learner.settle());
    }

    fn catch_up(&mut self, live: &Self) {
        for (own, live) in self.0.iter_mut().zip(&live.0) {
            (own.first, own.values, own.rows) = (live.first, live.values, live.rows);
            own.learner.catch_up(&live.learner);
        }
    }
}
