//! The guard: notices bad data, protects what is served, and repairs the model.
//!
//! Alarming, serving and quarantining are three decisions. A cheap watch raises the alarm. An
//! inquiry then compares the stream with a model frozen before the trouble, and decides the other two.
//! All of it is a fold of the journal that reads no clock or block boundary, and it is kept in the
//! ledger, so a restart reaches the same verdict. See `tests/tests/guard.rs`.
//!
//! | Module | Job |
//! | --- | --- |
//! | `labels`, `columns`, `shares`, `levels` | The watch, which runs all the time |
//! | `arrivals`, `cohorts` | When labels come late: inputs as they arrive, and whether each cohort got its labels |
//! | `baseline`, `pairs`, `runs` | What it measures with |
//! | `post` | Shows each event to the watch and the inquiry, as it is learned |
//! | `inquiry`, `held`, `trail` | The stream as a frozen model sees it, and where the trouble begins and ends |
//! | `shape`, `ruling`, `payoff` | What the trouble looks like; what to serve, and the verdict; what a bandit adds to that |
//! | `review`, `culprit`, `movement`, `wording` | What the journal adds: who did it, and a sentence |
//! | `keeper`, `notices`, `serving` | A stored model's incidents, and the version that answers during one |
//! | `incident`, `monitors` | What users see |

mod arrivals;
mod baseline;
mod cohorts;
mod columns;
mod culprit;
mod held;
mod incident;
mod inquiry;
mod keeper;
mod labels;
mod levels;
mod monitors;
mod movement;
mod notices;
mod pairs;
mod payoff;
mod post;
mod review;
mod ruling;
mod runs;
mod serving;
mod shape;
mod shares;
mod trail;
mod wording;

use eddy_core::Task;
use eddy_core::spec::GuardMode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use held::Held;
pub use incident::{Incident, Outcome, Subject};

pub use monitors::{Gauge, Monitors};

use crate::ledger::Deed;
use columns::ColumnWatch;
use inquiry::Inquiry;
use labels::LabelWatch;

/// Older closed incidents are forgotten. Their quarantines are not.
const MOST_INCIDENTS: usize = 500;

/// What a burst must leave as it was.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Watch {
    labels: LabelWatch,
    columns: ColumnWatch,
}

impl Watch {
    fn new(task: Task) -> Self {
        Self { labels: LabelWatch::new(task), columns: ColumnWatch::default() }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Guard {
    mode: GuardMode,
    /// The most events for which labels may be disbelieved, if the user has chosen it.
    hold: Option<u64>,
    watch: Watch,
    shares: shares::Shares,
    levels: levels::Levels,
    arrivals: arrivals::Arrivals,
    cohorts: cohorts::Cohorts,
    inquiry: Option<Box<Inquiry>>,

    incidents: Vec<Incident>,
}

impl Guard {
    pub(crate) fn new(task: Task) -> Self {
        Self {
            mode: GuardMode::Repair,
            hold: None,
            watch: Watch::new(task),
            shares: Default::default(),
            levels: Default::default(),
            arrivals: Default::default(),
            cohorts: Default::default(),
            inquiry: None,

            incidents: Vec::new(),
        }
    }

    pub fn mode(&self) -> GuardMode {
        self.mode
    }

    /// Oldest first.
    pub fn incidents(&self) -> &[Incident] {
        &self.incidents
    }

    pub fn open_incidents(&self) -> impl Iterator<Item = &Incident> {
        self.incidents.iter().filter(|incident| incident.outcome == Outcome::Open)
    }

    /// The inquiry, if its model answers in place of the live one.
    fn serving(&self) -> Option<&Inquiry> {
        self.inquiry.as_deref().filter(|inquiry| self.mode == GuardMode::Repair && inquiry.serves_held())
    }

    /// The version that answers in place of the live model.
    pub fn held_version(&self) -> Option<u64> {
        self.serving()?.version
    }

    /// The last event that retention may trim.
    pub(crate) fn trimmable_to(&self) -> u64 {
        let starts = self.open_incidents().filter(|incident| incident.subject.can_be_repaired());
        let firsts = starts.filter_map(|incident| incident.events.first());
        let first = firsts.chain(self.inquiry.as_ref().map(|inquiry| inquiry.frozen_at)).min();
        first.map_or(u64::MAX, |first| first.saturating_sub(review::LOOK_BACK))
    }

    /// Returns the new incident's number.
    fn open(&mut self, subject: Subject, event: u64, time: Timestamp) -> u64 {
        let id = self.incidents.last().map_or(1, |last| last.id + 1);
        let oldest = self.incidents.iter().position(|incident| incident.outcome != Outcome::Open);
        if let Some(oldest) = oldest.filter(|_| self.incidents.len() >= MOST_INCIDENTS) {
            self.incidents.remove(oldest);
        }
        self.incidents.push(Incident::new(id, subject, event, time));
        id
    }

    fn incident(&mut self, id: u64) -> &mut Incident {
        let found = self.incidents.iter_mut().rfind(|incident| incident.id == id);
        found.expect("an open incident is never forgotten")
    }

    /// Closes an incident, and leaves the watch as its outcome requires.
    fn close(&mut self, id: u64, outcome: Outcome, event: u64) -> &mut Incident {
        let inquiry = self.inquiry.take_if(|inquiry| inquiry.incident == id);
        match (inquiry.as_ref().and_then(|inquiry| inquiry.shortfall), outcome) {
            (Some(_), Outcome::Drift) => self.cohorts = Default::default(),
            (Some(_), _) => self.cohorts.forget_shortfall(),
            (None, _) if self.incident(id).subject == Subject::Arrivals => self.arrivals.settle(outcome),
            (None, _) => {}
        }
        match (inquiry, outcome) {
            (None, _) => {}
            (Some(inquiry), Outcome::Burst) => {
                self.watch = inquiry.before;
                self.watch.labels.restart(event);
                self.watch.columns.restart();
            }
            (Some(inquiry), Outcome::Drift) if inquiry.suspects.is_empty() || !inquiry.is_restless() => {
                self.start_afresh()
            }
            // The watch has learned that such things happen, so the same false alarm does not come back.
            (Some(inquiry), _) => {
                (self.watch.labels.excused, self.watch.columns.excused) =
                    (inquiry.span().1, inquiry.span().1);
                self.watch.labels.excused_runs =
                    inquiry.long_run().map_or(0, |run| run.first).max(inquiry.alarming_run);
            }
        }
        let incident = self.incident(id);
        (incident.outcome, incident.closed_at, incident.needs_operator) = (outcome, Some(event), false);
        incident
    }

    fn start_afresh(&mut self) {
        self.watch = Watch::new(self.watch.labels.yardstick.task);
    }

    /// Settles every open incident.
    pub(crate) fn close_all(&mut self, outcome: Outcome, event: u64) {
        for id in self.open_incidents().map(|incident| incident.id).collect::<Vec<_>>() {
            let subject = self.close(id, outcome, event).subject;
            self.shares.forget(subject);
        }
    }

    /// Closes the incidents that a quarantine answers: it names them or their producer, or takes most of their events.
    pub(crate) fn note_quarantine(&mut self, quarantine: u64, deed: &Deed, event: u64) {
        let takes_most = |incident: &Incident, events| {
            5 * incident.events.count_within(events) >= 4 * incident.events.count()
        };
        let is_answered = |incident: &&Incident| match deed {
            Deed::Answer(id, _) => incident.id == *id,
            Deed::Quarantine(events, filter) | Deed::Block(events, filter) => {
                let mut named = filter
                    .conditions
                    .iter()
                    .map(|condition| format!("{}={}", condition.column, condition.value));
                let names_culprit = named.any(|named| Some(named) == incident.culprit);
                match &incident.reach {
                    // Only what reaches back to its start answers it.
                    Some(reach) => {
                        let names_all = filter.conditions.is_empty() && filter.events.is_none();
                        (names_culprit || names_all)
                            && filter.since <= reach.since
                            && filter.until.is_none_or(|until| reach.until.is_some_and(|end| until >= end))
                    }
                    None => {
                        takes_most(incident, events)
                            || names_culprit && incident.events.count_within(events) > 0
                    }
                }
            }
            Deed::Rollback(events, _) => incident.reach.is_none() && takes_most(incident, events),
            _ => false,
        };
        let is_pending = |incident: &&Incident| {
            matches!(incident.outcome, Outcome::Open | Outcome::Burst)
                && incident.quarantine.is_none()
                && (incident.subject.can_be_repaired() || incident.reach.is_some())
        };
        let answered = self.incidents.iter().filter(is_pending).filter(is_answered);
        for (id, closed_at) in answered.map(|incident| (incident.id, incident.closed_at)).collect::<Vec<_>>()
        {
            self.close(id, Outcome::Burst, closed_at.unwrap_or(event)).quarantine = Some(quarantine);
        }
    }

    /// Forgets the values that are being erased.
    pub(crate) fn scrub(&mut self, wanted: &crate::erase::Wanted) {
        for incident in &mut self.incidents {
            incident.culprit.iter_mut().chain([&mut incident.summary]).for_each(|text| wanted.scrub(text));
            incident.reach.take_if(|reach| wanted.is_named_by(&reach.conditions));
        }
        self.watch.columns.forget_last_row();
        self.arrivals.forget_last_row();
        if let Some(inquiry) = &mut self.inquiry {
            inquiry.before.columns.forget_last_row();
            inquiry.suspects.iter_mut().for_each(columns::Suspect::forget_last_row);
            inquiry.findings.culprit.iter_mut().for_each(|culprit| wanted.scrub(&mut culprit.value));
            wanted.scrub(&mut inquiry.findings.complaint);
        }
    }

    /// One that is set up alike, and has seen nothing.
    pub(crate) fn blank_copy(&self, task: Task) -> Self {
        Self { mode: self.mode, hold: self.hold, ..Self::new(task) }
    }

    /// Returns whether anything changed.
    pub(crate) fn configure(&mut self, mode: Option<GuardMode>, hold: Option<u64>, event: u64) -> bool {
        let was = (self.mode, self.hold);
        (self.mode, self.hold) = (mode.unwrap_or(self.mode), hold.or(self.hold));
        if self.mode == GuardMode::Off {
            self.close_all(Outcome::Dismissed, event);
            self.start_afresh();
            self.cohorts = Default::default();
        }
        was != (self.mode, self.hold)
    }
}
