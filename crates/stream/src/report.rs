//! What commands print as JSON.

use eddy_core::metrics::{Comparison, Fallback, Scores};
use eddy_core::spec::GuardMode;
use eddy_core::{Fingerprint, Spec};
use jiff::Timestamp;
use serde::Serialize;

use crate::guard::{Incident, Monitors, Outcome, Subject};
use crate::joins::JoinCounts;
use crate::ledger::{Cause, Entry, Ledger, Quarantine};
use crate::{Filter, Tally};

/// How the names of drills' scratch models start.
pub const SCRATCH_PREFIX: &str = "drill-";

/// A model's state and scores. Counts cover its whole life.
#[derive(Debug, Clone, Serialize)]
pub struct Report {
    pub events: u64,
    pub learned: u64,
    pub rejected: u64,
    pub missing_cells: u64,
    pub fingerprint: Fingerprint,
    #[serde(flatten)]
    pub overall: Scores,
    pub recent: Scores,
    pub beats_baselines: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub positive: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decisions: Option<Decisions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<Labels>,
    #[serde(flatten)]
    pub stored: Option<Stored>,
    /// How many rows `learn` passed over, having learned them before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    pub spec: Spec,
}

/// How the labels that come late have fared.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Labels {
    pub waiting: u64,
    pub accepted: u64,
    pub repeated: u64,
    pub late: u64,
    pub unknown: u64,
    /// Those for which none came in time.
    pub expired: u64,
    pub replaced: u64,
}

/// What only a bandit has.
#[derive(Debug, Clone, Serialize)]
pub struct Decisions {
    /// The share that the policy gets now beside a rule, which during a fallback is less than the spec's.
    pub rollout: f64,
    pub against_rule: Option<Comparison>,
    pub fallback: Option<Fallback>,
    /// Logged rewards that had no probability, and those whose tiny one was raised.
    pub without_probability: u64,
    pub clipped: u64,
    #[serde(flatten)]
    pub join: Option<JoinCounts>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Stored {
    pub name: String,
    pub version: u64,
    /// The version that answers, which during an incident may be one from before it.
    pub serving: u64,
    pub guard: GuardMode,
    pub paused: bool,
    /// How many events have come since it was.
    pub backlog: u64,
    pub quarantines: Vec<QuarantineReport>,
    pub incidents: Vec<IncidentReport>,
    pub horizon: Horizon,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub monitors: Option<Monitors>,
}

/// How far back repair reaches.
#[derive(Debug, Clone, Serialize)]
pub struct Horizon {
    pub first_event: u64,
    pub since: Timestamp,
    pub journal_bytes: u64,
}

#[derive(Debug, Clone, Serialize)]
pub struct QuarantineReport {
    pub id: u64,
    pub events: Vec<(u64, u64)>,
    pub count: u64,
    pub by: String,
    pub reason: String,
    /// It reaches behind the horizon, so it can no longer be released.
    pub permanent: bool,
    /// What it takes as it arrives, while it is a block.
    pub blocking: Option<String>,
}

fn quarantines(ledger: &Ledger) -> Vec<QuarantineReport> {
    let report = |quarantine @ Quarantine { id, events, by, reason, .. }: &Quarantine| QuarantineReport {
        blocking: quarantine.block().map(|filter| Filter { since: None, ..filter.clone() }.to_string()),
        id: *id,
        events: events.ranges().to_vec(),
        count: events.count(),
        by: by.clone(),
        reason: reason.clone(),
        permanent: events.first().is_some_and(|first| first <= ledger.base.place.events),
    };
    ledger.in_force().map(report).collect()
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct IncidentReport {
    pub id: u64,
    pub opened_at: u64,
    pub closed_at: Option<u64>,
    pub outcome: Outcome,
    pub subject: Subject,
    pub summary: String,
    pub first_event: u64,
    pub last_event: u64,
    pub culprit: Option<String>,
    pub quarantine: Option<u64>,
    pub needs_operator: bool,
    pub time: Timestamp,
    /// It is a drill's.
    pub drill: bool,
}

impl IncidentReport {
    pub fn of(model: &str, incident: &Incident) -> Self {
        Self { drill: model.starts_with(SCRATCH_PREFIX), ..incident.into() }
    }
}

impl From<&Incident> for IncidentReport {
    fn from(incident: &Incident) -> Self {
        let &Incident {
            id, opened_at, closed_at, outcome, subject, quarantine, needs_operator, time, ..
        } = incident;
        let (summary, culprit, (first_event, last_event)) =
            (incident.summary.clone(), incident.culprit.clone(), incident.span());
        Self {
            id,
            opened_at,
            closed_at,
            outcome,
            subject,
            summary,
            first_event,
            last_event,
            culprit,
            quarantine,
            needs_operator,
            time,
            drill: false,
        }
    }
}

fn incidents(model: &str, ledger: &Ledger) -> Vec<IncidentReport> {
    ledger.guard.incidents().iter().map(|incident| IncidentReport::of(model, incident)).collect()
}

impl Report {
    pub(crate) fn of(spec: &Spec, tally: &Tally, learned: u64, fingerprint: Fingerprint) -> Self {
        let overall = tally.scorer.overall();
        Self {
            events: tally.events,
            learned,
            rejected: tally.rejected,
            missing_cells: (spec.features().count() as u64 * (tally.events - tally.rejected))
                .saturating_sub(tally.filled_cells),
            fingerprint,
            beats_baselines: !overall.metrics.0.is_empty()
                && !overall.baselines.0.is_empty()
                && overall.unbeaten().is_empty(),
            overall,
            recent: tally.scorer.recent(),
            positive: tally.scorer.positive().map(String::from),
            decisions: tally.scorer.of_rewards().zip(spec.bandit).map(|(scorer, terms)| Decisions {
                rollout: tally.share(terms.rollout),
                against_rule: scorer.trial.comparison(),
                fallback: scorer.trial.fallback,
                without_probability: scorer.unweighted,
                clipped: scorer.clipped,
                join: None,
            }),
            labels: None,
            stored: None,
            skipped: None,
            dry_run: false,
            spec: spec.clone(),
        }
    }

    pub fn with_join(mut self, counts: JoinCounts) -> Self {
        self.decisions.iter_mut().for_each(|decisions| decisions.join = Some(counts));
        let JoinCounts { open: waiting, accepted, repeated, late, unknown, unrewarded: expired, replaced } =
            counts;
        self.labels = self.decisions.is_none().then_some(Labels {
            waiting,
            accepted,
            repeated,
            late,
            unknown,
            expired,
            replaced,
        });
        self
    }

    pub(crate) fn stored(self, name: &str, ledger: &Ledger) -> Self {
        let (base, newest) = (ledger.base.place, ledger.newest());
        let journal_bytes = newest.point.place.position - base.position;
        let stored = Stored {
            name: name.into(),
            version: newest.number,
            serving: ledger.serving_version(),
            guard: ledger.guard.mode(),
            monitors: ledger.guard.monitors(),
            quarantines: quarantines(ledger),
            incidents: incidents(name, ledger),
            paused: ledger.pause().is_some(),
            backlog: ledger.pause().map_or(0, |events| events.count()),
            horizon: Horizon { first_event: base.events + 1, since: base.time, journal_bytes },
        };
        Self { stored: Some(stored), ..self }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct History {
    pub versions: Vec<VersionReport>,
    pub actions: Vec<Entry>,
    pub quarantines: Vec<QuarantineReport>,
    pub incidents: Vec<IncidentReport>,
    pub erasures: Vec<crate::erase::Receipt>,
}

#[derive(Debug, Clone, Serialize)]
pub struct VersionReport {
    pub version: u64,
    pub events: u64,
    pub learned: u64,
    pub fingerprint: Fingerprint,
    pub time: Timestamp,
    pub cause: Cause,
    pub pinned: bool,
}

impl History {
    pub fn of(ledger: &Ledger) -> Self {
        // Version 0 is the model that has learned nothing.
        let versions =
            ledger.versions.iter().filter(|version| version.number > 0).map(|version| VersionReport {
                version: version.number,
                events: version.point.place.events,
                learned: version.learned,
                fingerprint: version.point.fingerprint,
                time: version.point.place.time,
                cause: version.cause,
                pinned: version.pinned,
            });
        Self {
            versions: versions.collect(),
            actions: ledger.history.clone(),
            quarantines: quarantines(ledger),
            incidents: incidents("", ledger),
            erasures: ledger.erasures.clone(),
        }
    }
}
