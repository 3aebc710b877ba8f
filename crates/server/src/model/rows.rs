//! Learns what has been posted: many single events or labels as one frame, or one request's rows.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use eddy_bandit::Closing;
use eddy_formats::Input;
use eddy_stream::admission::{Bulk, Fate};
use eddy_stream::delivery::Id;
use eddy_stream::joins::Receipt;
use eddy_stream::{Observer, StoredModel, Traffic};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::traffic::Counters;
use super::{Shared, View};
use crate::problem::Problem;
use eddy_core::view::Views;

const REJECTIONS_LISTED: usize = 1000;
const FRAME_EVENTS: usize = 4096;

#[derive(Serialize, Deserialize)]
pub struct Event {
    /// A line of JSON, with its line end.
    #[serde(with = "serde_bytes")]
    pub line: Vec<u8>,
    pub id: Option<Id>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Rejection {
    pub event: u64,
    pub line: Option<u64>,
    pub reason: String,
}

/// What became of one request's events.
#[derive(Debug, Clone, Default, Serialize, ToSchema)]
pub struct Counts {
    /// How many were journalled, and the number of the last.
    pub events: u64,
    pub last_event: Option<u64>,
    /// Leaves out rows with no label too, unless the learner needs none.
    pub learned: u64,
    pub rejected: u64,
    /// Events, or lines of many rows, that were passed over since they had come before under this id.
    pub duplicates: u64,
    /// Rows that now wait for their labels or their windows, and labels for those that were waiting.
    pub waiting: u64,
    pub labels: u64,
    /// The first 1,000.
    pub rejections: Vec<Rejection>,
}

impl Observer for Counts {
    fn rejected(&mut self, event: u64, line: Option<u64>, reason: &str) {
        self.rejected += 1;
        if self.rejections.len() < REJECTIONS_LISTED {
            self.rejections.push(Rejection { event, line, reason: reason.into() });
        }
    }
}

/// Unlike [`Counts`], it keeps every rejection.
#[derive(Default)]
pub struct Reasons(BTreeMap<u64, String>);

impl Observer for Reasons {
    fn rejected(&mut self, event: u64, _: Option<u64>, reason: &str) {
        self.0.insert(event, reason.into());
    }
}

impl Reasons {
    fn counts(&self, fate: Fate, is_learned: bool) -> Counts {
        let mut counts = Counts::default();
        match fate {
            Fate::Waits => counts.waiting = 1,
            Fate::Label => counts.labels = 1,
            Fate::Duplicate => counts.duplicates = 1,
            Fate::Event(event) => {
                (counts.events, counts.last_event) = (1, Some(event));
                match self.0.get(&event) {
                    Some(reason) => counts.rejected(event, None, reason),
                    None => counts.learned = is_learned.into(),
                }
            }
        }
        counts
    }

    /// For those that no request is told of.
    pub fn log(&self, model: &str) {
        if let Some(reason) = self.0.values().next().map(|reason| eddy_formats::write::printable(reason)) {
            tracing::warn!(model, "{} closed windows are rejected, the first because {reason}", self.0.len());
        }
    }
}

fn joined_lines(events: &[Event]) -> Vec<u8> {
    events.iter().map(|event| &event.line[..]).collect::<Vec<_>>().concat()
}

/// A model that is open for writing. It is dropped at a failure.
pub struct Open {
    pub stored: StoredModel,
    pub threads: usize,
    counters: Counters,
}

impl Open {
    pub fn new(stored: StoredModel, shared: &Shared) -> Self {
        let counters = Counters::new(&shared.metrics, stored.name(), stored.ledger().spec.bandit.is_some());
        Self { stored, threads: shared.settings.threads, counters }
    }

    /// Brings the view and the counters up to date.
    pub fn show(&mut self, view: &View, views: &mut Views) -> Result<(), Problem> {
        self.counters.follow(self.stored.traffic);
        view.refresh(&mut self.stored, views)
    }

    /// Events or labels that each came in a request of their own, as one frame.
    pub fn learn_singles(
        &mut self,
        are_labels: bool,
        singles: &[Event],
    ) -> Result<Vec<Result<Counts, Problem>>, Problem> {
        if are_labels {
            self.learn_labels(singles)
        } else {
            Ok(self.learn_events(singles)?.into_iter().map(Ok).collect())
        }
    }

    fn learn_events(&mut self, events: &[Event]) -> Result<Vec<Counts>, Problem> {
        let (ids, mut reasons): (Vec<_>, _) =
            (events.iter().map(|event| event.id).collect(), Reasons::default());
        let fates = self.stored.admit_lines(&joined_lines(events), &ids, &mut reasons)?;
        Ok(fates.into_iter().map(|(fate, is_learned)| reasons.counts(fate, is_learned)).collect())
    }

    /// Each line holds only targets.
    fn learn_labels(&mut self, labels: &[Event]) -> Result<Vec<Result<Counts, Problem>>, Problem> {
        let (read, mut reasons) = (self.stored.read_labels(&joined_lines(labels)), Reasons::default());
        let usable = labels.iter().zip(&read).filter_map(|(event, label)| event.id.zip(label.clone().ok()));
        let mut event = self.stored.ledger().tally.events;
        let mut receipts = self.stored.take_labels(usable.collect(), &mut reasons)?.into_iter();
        self.stored.take_version_if_due()?;
        let ledger = self.stored.ledger();
        let counts = read.into_iter().map(|label| {
            label.map_err(|reason| Problem::unusable(format!("the label is rejected: {reason}")))?;
            match receipts.next() {
                Some(Receipt::Accepted) if ledger.spec.label_window.is_some() => {
                    Ok(reasons.counts(Fate::Label, false))
                }
                Some(Receipt::Accepted) => {
                    event += 1;
                    Ok(Counts { labels: 1, ..reasons.counts(Fate::Event(event), !ledger.leaves_out(event)) })
                }
                Some(Receipt::Repeated) => Ok(reasons.counts(Fate::Duplicate, false)),
                Some(Receipt::Late) => {
                    Err(Problem::new(StatusCode::CONFLICT, "the label is late: its event has been learned"))
                }
                _ => Err(Problem::new(
                    StatusCode::NOT_FOUND,
                    "no prediction with this id is waiting: none was made, or its label window has passed",
                )),
            }
        });
        Ok(counts.collect())
    }

    pub fn learn_closed(&mut self, closing: &Closing) -> Result<(), Problem> {
        let mut reasons = Reasons::default();
        closing.learn(&mut self.stored, &mut reasons)?;
        reasons.log(self.stored.name());
        Ok(())
    }

    /// One request's events, each with the number of its line.
    pub fn learn_examples(&mut self, (lines, events): (Vec<u64>, Vec<Event>)) -> Result<Counts, Problem> {
        let mut total = Counts::default();
        for (lines, events) in lines.chunks(FRAME_EVENTS).zip(events.chunks(FRAME_EVENTS)) {
            for (&line, one) in lines.iter().zip(self.learn_events(events)?) {
                (total.events, total.last_event) =
                    (total.events + one.events, total.last_event.max(one.last_event));
                (total.learned, total.duplicates) =
                    (total.learned + one.learned, total.duplicates + one.duplicates);
                (total.waiting, total.labels) = (total.waiting + one.waiting, total.labels + one.labels);
                one.rejections
                    .iter()
                    .for_each(|rejection| total.rejected(rejection.event, Some(line), &rejection.reason));
            }
        }
        Ok(total)
    }

    pub fn learn_rows(&mut self, input: Input, bulk: Bulk) -> Result<Counts, Problem> {
        let (before, mut counts) = (self.stored.traffic, Counts::default());
        self.stored.admit_rows(input, bulk, &mut counts)?;
        let Traffic { events, learned, duplicates, waiting, labels, .. } = self.stored.traffic - before;
        let (last_event, labels) =
            ((events > 0).then_some(self.stored.ledger().tally.events), labels[Receipt::Accepted as usize]);
        Ok(Counts { events, last_event, learned, duplicates, waiting, labels, ..counts })
    }
}
