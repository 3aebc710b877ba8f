//! Events that come by request: with ids, so that a retry is learned once, or as late labels.
//!
//! A late label is journalled as a whole event, with the answer that it was given. So replay needs
//! nothing but the journal, and events are numbered in the order that they were learned.

use eddy_core::learner::Prediction;
use eddy_core::{Batch, Model, Task};
use eddy_formats::{Chunk, Input, InputError, Purpose};
use eddy_store::journal::Frames;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::pipeline::Pipeline;
use crate::record::Record;
use crate::{Error, Observer, StoredModel};

/// Only this many of an answer's likeliest classes are kept.
const CLASSES_KEPT: usize = 32;

/// The hash of a caller's id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Id([u8; 16]);

impl Id {
    pub fn of(text: &str) -> Self {
        Self(xxh3_128(text.as_bytes()).to_le_bytes())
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
    /// The likeliest first.
    pub probabilities: Vec<(String, f64)>,
    pub coordinates: Vec<f64>,
    /// Values for the numeric columns that were missing, from a learner that restores them.
    pub filled: Vec<(String, f64)>,
}

impl Answer {
    pub fn of(prediction: &Prediction, classes: &[String]) -> Self {
        let mut probabilities: Vec<_> =
            classes.iter().cloned().zip(prediction.probabilities.iter().copied()).collect();
        probabilities.sort_by(|left, right| right.1.total_cmp(&left.1));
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

    /// A decision's row holds its own answer.
    pub(crate) fn restore(&self, model: &Model, prediction: &mut Prediction) {
        if model.task() == Task::Decide {
            return;
        }
        let chance = |class: &String| {
            self.probabilities.iter().find(|(name, _)| name == class).map(|(_, chance)| *chance)
        };
        // Classes that came later had no chance then, as with any class that is new to a model.
        let known =
            model.classes().iter().rposition(|class| chance(class).is_some()).map_or(0, |last| last + 1);
        prediction.value = self.value;
        prediction.probabilities =
            model.classes()[..known].iter().map(|class| chance(class).unwrap_or(0.0)).collect();
    }
}

/// What a row was told before its label came.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Joined {
    pub answer: Answer,
    pub asked: Timestamp,
    /// A quarantine made while the row waited has taken it out, so it is scored and not learned.
    pub quarantine: Option<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    /// Each with how many lines of its request have been taken, which for one event is `u64::MAX`.
    pub ids: Vec<(Id, u64)>,
    /// For each row, or for none.
    pub joined: Vec<Joined>,
    /// How many reward windows have closed, with those that these rows are of; otherwise 0.
    pub windows_closed: u64,
}

impl StoredModel {
    /// Journals and learns one block. It is on disk after the next [`sync`](Self::sync).
    pub fn deliver(
        &mut self,
        batch: &Batch,
        mut delivery: Delivery,
        observer: &mut dyn Observer,
    ) -> Result<(), Error> {
        let has_joins = !delivery.joined.is_empty();
        for quarantine in self.ledger.in_force().filter(|_| has_joins) {
            let Some((filter, made)) = &quarantine.filter else { continue };
            let sieve = self.sieve(filter)?;
            let places = sieve.places(&batch.block);
            for (row, joined) in
                delivery.joined.iter_mut().enumerate().filter(|(_, joined)| joined.asked <= *made)
            {
                if (sieve.since..=sieve.until).contains(&joined.asked)
                    && sieve.passes(&batch.block, row, &places)
                {
                    joined.quarantine = Some(quarantine.id);
                }
            }
        }
        let mut encoded = Vec::new();
        crate::record::encode_block(&batch.block, &mut encoded);
        self.journal_and_learn((batch, &encoded), None, delivery, observer)?;
        self.take_version_if_due().map(drop)
    }

    /// Learns a request's rows. With its ids and the lines that have been taken under them, a retry goes
    /// on where the last try stopped. Returns how many lines were passed over, and have now been taken.
    pub fn deliver_rows(
        &mut self,
        input: Input,
        (ids, mut taken): (&[Id], u64),
        threads: usize,
        observer: &mut dyn Observer,
    ) -> Result<(u64, u64), Error> {
        let parser = input.parser(&self.ledger.spec, Purpose::Learn)?;
        let (mut chunks, mut chunk) = (input.into_chunks(&parser).without_hash(), Chunk::default());
        let header = chunks.lines();
        let mut passed = header;
        while passed < taken
            && chunks.next(&mut chunk, (taken - passed) as usize).map_err(InputError::from)?
        {
            passed = chunk.last_line();
        }
        let events_before = self.ledger.tally.events;
        self.threads = threads;
        Pipeline { chunks, parser, threads, events_before, encode: true }.run(|piece| {
            // Rows that are all rejected may be put right and sent again under the same id.
            let is_usable = piece.batch.block.rejections.len() < piece.batch.block.rows();
            taken = if is_usable || taken > 0 { piece.chunk.last_line() } else { 0 };
            let delivery = Delivery {
                ids: ids.iter().filter(|_| taken > 0).map(|&id| (id, taken)).collect(),
                ..Delivery::default()
            };
            self.journal_and_learn((&piece.batch, &piece.encoded), None, delivery, observer)?;
            self.take_version_if_due().map(drop)
        })?;
        Ok((passed - header, taken))
    }

    /// Visits the ids of at least the last `events` events, oldest first, each with the count of events before it.
    pub fn recent_ids(&self, events: u64, mut visit: impl FnMut(Id, u64, u64)) -> Result<(), Error> {
        let Some(first) = self.ledger.first_with_id else { return Ok(()) };
        let start = self.ledger.place_after(self.ledger.tally.events.saturating_sub(events).max(first));
        let (mut frames, mut payload) = (Frames::open(&self.dir, start.position)?, Vec::new());
        let mut before = start.events - start.within;
        while frames.next(&mut payload)?.is_some() {
            if let (Record::Events { delivery, .. }, body) =
                Record::decode(&payload).map_err(|error| frames.damage(error))?
            {
                delivery.ids.into_iter().for_each(|(id, lines)| visit(id, lines, before));
                before += body.rows().map_err(|error| frames.damage(error))?;
            }
        }
        Ok(())
    }
}
