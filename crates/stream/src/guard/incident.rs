//! An incident, as the ledger keeps it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{EventSet, Filter};

eddy_core::named_enum! {
    pub enum Outcome {
        Open = "open",
        /// The stream went back to normal.
        Burst = "burst",
        /// The change lasted, and has been learned.
        Drift = "drift",
        /// There was nothing to repair.
        Dismissed = "dismissed",
    }
}

eddy_core::named_enum! {
    /// What raised the alarm.
    pub enum Subject {
        Labels = "labels",
        Inputs = "inputs",
        Rejected = "rejected",
        Unlabelled = "unlabelled",
        Categories = "categories",
 /// The inputs of events that still wait for their labels.
 Arrivals = "arrivals",
    }
}

impl Subject {
    /// The others are notices: what they are about has taught the model nothing wrong.
    pub fn can_be_repaired(self) -> bool {
        matches!(self, Subject::Labels | Subject::Inputs)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub id: u64,
    pub subject: Subject,
    /// The event that raised the alarm, and when it arrived.
    pub opened_at: u64,
    pub time: Timestamp,
    pub closed_at: Option<u64>,
    pub outcome: Outcome,
    /// For a burst, exactly the bad events. Otherwise the range in which the trouble lies.
    pub events: EventSet,
    /// A sentence for someone on call.
    pub summary: String,
    /// `COLUMN=VALUE`, if the bad rows have that in common.
    pub culprit: Option<String>,
    pub quarantine: Option<u64>,
    /// It has lasted, and the data cannot say whether it is a fault or a real change.
    pub needs_operator: bool,
    /// In place of `events`, for those that have no numbers yet.
    pub reach: Option<Filter>,
}

impl Incident {
    pub(super) fn new(id: u64, subject: Subject, opened_at: u64, time: Timestamp) -> Self {
        Self {
            id,
            subject,
            opened_at,
            time,
            closed_at: None,
            outcome: Outcome::Open,
            events: EventSet::default(),
            summary: String::new(),
            culprit: None,
            quarantine: None,
            needs_operator: false,
            reach: None,
        }
    }

    /// Its first and last events.
    pub fn span(&self) -> (u64, u64) {
        self.events.span().unwrap_or((self.opened_at, self.opened_at))
    }
}
