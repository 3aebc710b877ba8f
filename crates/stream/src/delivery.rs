//! What a frame holds beside its rows: their ids, and for those that have waited, what they were told.
//!
//! One that has waited is journalled as a whole event, with its label. So replay needs nothing but the
//! journal, and events are numbered in the order that they were learned.

use eddy_core::cutoff::Cutoff;
use eddy_core::learner::Prediction;
use eddy_core::{Batch, Model, Task};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::{Error, EventSet, Observer, StoredModel};

/// Only this many of an answer's likeliest classes are kept.
const CLASSES_KEPT: usize = 32;

/// The hash of a caller's id.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Id([u8; 16]);

impl Id {
    pub fn of(text: impl AsRef<[u8]>) -> Self {
        Self(xxh3_128(text.as_ref()).to_le_bytes())
    }

    /// For a hash table.
    pub(crate) fn short(self) -> u64 {
        u128::from_le_bytes(self.0) as u64
    }

    /// Another id, which stands for this one together with `bytes`.
    pub fn with(self, bytes: &[u8]) -> Self {
        Self(xxh3_128([self.0, xxh3_128(bytes).to_le_bytes()].as_flattened()).to_le_bytes())
    }
}

/// A prediction that means the same after a repair has given the classes other slots.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub value: f64,
    /// The class that is the answer, and then the likeliest first.
    pub probabilities: Vec<(String, f64)>,
    pub coordinates: Vec<f64>,
    /// Values for the numeric columns that were missing, from a learner that restores them.
    pub filled: Vec<(String, f64)>,
}

impl Answer {
    pub fn of(prediction: &Prediction, classes: &[String], cutoff: &Cutoff) -> Self {
        let mut probabilities: Vec<_> =
            classes.iter().cloned().zip(prediction.probabilities.iter().copied()).collect();
        let chosen = cutoff.class(prediction, classes).and_then(|slot| classes.get(slot));
        let is_other = |class: &String| Some(class) != chosen;
        probabilities.sort_by(|left, right| {
            is_other(&left.0).cmp(&is_other(&right.0)).then(right.1.total_cmp(&left.1))
        });
        let coordinates = prediction.coordinates.clone();
        Self { value: prediction.value, probabilities, coordinates, filled: Vec::new() }
    }

    /// A class, a number, a cluster's number, the labels that are likelier than not, or coordinates.
    pub fn prediction(&self, task: Task) -> serde_json::Value {
        let mut classes = self.probabilities.iter().map(|(class, chance)| (class.as_str(), *chance));
        match task {
            Task::Classify => classes.next().map(|(class, _)| class).into(),
            Task::Multilabel => classes.filter(|&(_, chance)| chance > 0.5).map(|(label, _)| label).collect(),
            Task::Cluster => (self.value as u64).into(),
            Task::Reduce => self.coordinates.clone().into(),
            Task::Regress | Task::Anomaly | Task::Decide => self.value.into(),
        }
    }

    pub fn shortened(mut self) -> Self {
        self.probabilities.truncate(CLASSES_KEPT);
        self.probabilities.shrink_to_fit();
        self
    }

    /// Returns the slot of the class that was the answer.
    pub(crate) fn restore(&self, model: &Model, prediction: &mut Prediction) -> Option<usize> {
        let chance = |class: &String| {
            self.probabilities.iter().find(|(name, _)| name == class).map(|(_, chance)| *chance)
        };
        // Classes that came later had no chance then, as with any class that is new to a model.
        let known =
            model.classes().iter().rposition(|class| chance(class).is_some()).map_or(0, |last| last + 1);
        prediction.value = self.value;
        prediction.probabilities =
            model.classes()[..known].iter().map(|class| chance(class).unwrap_or(0.0)).collect();
        let (chosen, _) = self.probabilities.first()?;
        model.classes().iter().position(|class| class == chosen)
    }
}

/// What a row was told before its label came.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Joined {
    /// Without one, the row is scored as any other is.
    pub answer: Option<Answer>,
    pub asked: Timestamp,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    /// Each with its row.
    pub ids: Vec<(Id, u32)>,
    /// The ids of a request of many rows, and how many of its lines have been taken.
    pub request: Option<([Id; 2], u64)>,
    /// The quarantined events whose ids these take over.
    pub replaces: EventSet,
    /// For each row, or for none.
    pub joined: Vec<Joined>,
    /// How many windows have closed, with those that these rows are of; otherwise 0.
    pub windows_closed: u64,
    /// The topic that these rows are from, and how far they take its partitions.
    pub topic: Option<(String, crate::topics::Progress)>,
}

impl StoredModel {
    /// Journals and learns one block as it is. It is on disk after the next [`sync`](Self::sync).
    pub fn deliver(
        &mut self,
        batch: &Batch,
        delivery: Delivery,
        observer: &mut dyn Observer,
    ) -> Result<(), Error> {
        self.journal_and_learn((batch, &[]), None, delivery, observer)?;
        self.take_version_if_due().map(drop)
    }
}
