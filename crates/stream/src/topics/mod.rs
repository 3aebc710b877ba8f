//! Takes the records of a partitioned log, each once.
//!
//! Each frame of events says how far it takes its partitions, and records that are not past there are dropped.
//! What goes to the second journal is on disk before that frame, and changes nothing when it comes again.
//! Nothing here knows Kafka, or reads any clock but the model's. See `tests/topics.rs`.

mod events;
mod labels;
mod records;

use serde::{Deserialize, Serialize};

pub use records::{Last, Progress, Record, Records, Role};

use crate::delivery::{Answer, Delivery};
use crate::joins::Receipt;
use crate::pipeline::ROUND_EVENTS;
use crate::{Error, Observer, StoredModel};

/// A frame, and the block made from it, fit in a core's own cache.
const FRAME_BYTES: usize = 192 << 10;
const FRAME_RECORDS: u64 = 4096;

/// What a label or a reward came to, or why it is none.
pub type Outcome = Result<Receipt, String>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Predicted {
    /// Its index among the records.
    pub record: usize,
    /// Its id, if the model has a column for them, and its number, unless it waits.
    pub id: Option<String>,
    pub event: Option<u64>,
    pub answer: Answer,
    pub version: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejected {
    pub record: usize,
    /// A label or a reward gets no number.
    pub event: Option<u64>,
    pub reason: String,
}

/// What became of some records.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Taken {
    /// How many have been dealt with. The rest must come again, before any later ones.
    pub through: usize,
    /// Why it stopped short, unless that was at a label which may be early.
    pub refusal: Option<String>,
    /// Of those dealt with: the ones whose offsets had been journalled already, and the ones with no value.
    pub repeated: usize,
    pub tombstones: usize,
    pub rejected: Vec<Rejected>,
    pub predictions: Vec<Predicted>,
}

/// The records that are journalled together.
struct Frame<'a> {
    records: &'a Records,
    indexes: &'a [usize],
    /// Those of them that are not tombstones.
    rows: Vec<usize>,
}

impl<'a> Frame<'a> {
    fn new(records: &'a Records, indexes: &'a [usize]) -> Self {
        let rows = indexes.iter().copied().filter(|&index| records.get(index).value.is_some()).collect();
        Self { records, indexes, rows }
    }

    /// It ends at a round number of events where it can, so that versions fall on those.
    fn first_of(records: &'a Records, indexes: &'a [usize], events: u64) -> Self {
        let (most, mut bytes) = (FRAME_RECORDS.min(ROUND_EVENTS - events % ROUND_EVENTS) as usize, 0);
        let has_room = |&&index: &&usize| {
            let before = bytes;
            bytes += records.get(index).value.map_or(0, <[u8]>::len);
            before < FRAME_BYTES
        };
        Self::new(records, &indexes[..indexes.iter().take(most).take_while(has_room).count()])
    }

    fn values(&self) -> impl Iterator<Item = Record<'a>> {
        self.rows.iter().map(|&index| self.records.get(index))
    }

    fn delivery(&self) -> Delivery {
        let topic = Some((self.records.topic.clone(), self.records.progress(self.indexes)));
        Delivery { topic, ..Delivery::default() }
    }
}

impl StoredModel {
    pub fn progress_in(&self, topic: &str) -> Progress {
        self.ledger.topics.get(topic).cloned().unwrap_or_default()
    }

    /// They are on disk after the next [`sync`](Self::sync).
    ///
    /// A bandit's windows are not the model's to keep, so its rewards go to `reward`. That must have them on
    /// disk when it returns, and must count once any that it is given twice.
    pub fn take_records<E: From<Error>>(
        &mut self,
        records: &Records,
        mut reward: impl FnMut(&mut Self, &[Record]) -> Result<Vec<Outcome>, E>,
        observer: &mut dyn Observer,
    ) -> Result<Taken, E> {
        let fresh = records.fresh(&self.progress_in(&records.topic));
        let (mut taken, mut done) = (Taken::default(), 0);
        while done < fresh.len() {
            let mut frame = Frame::first_of(records, &fresh[done..], self.ledger.tally.events);
            let offered = frame.indexes.len();
            match records.role {
                Role::Events { labels_follow, wants_predictions } => {
                    match self.take_events(&frame, (labels_follow, wants_predictions), &mut taken, observer) {
                        Err(full @ Error::TooManyWaiting(_)) => {
                            (taken.refusal, frame) = (Some(full.to_string()), Frame::new(records, &[]))
                        }
                        outcome => outcome?,
                    }
                }
                Role::Labels { .. } if self.ledger.spec.bandit.is_some() => {
                    let outcomes = reward(self, &frame.values().collect::<Vec<_>>())?;
                    self.settle(&frame, outcomes, &mut taken)?;
                }
                Role::Labels { may_be_early } => {
                    let outcomes = self.join_labels(&mut frame, may_be_early, observer)?;
                    self.settle(&frame, outcomes, &mut taken)?;
                }
            }
            self.take_version_if_due()?;
            taken.tombstones += frame.indexes.len() - frame.rows.len();
            done += frame.indexes.len();
            if frame.indexes.len() < offered {
                break;
            }
        }
        taken.through = fresh.get(done).copied().unwrap_or(records.len());
        taken.repeated = taken.through - done;
        Ok(taken)
    }
}
