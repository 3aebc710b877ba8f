//! What came of a drill.

use std::collections::BTreeMap;

use eddy_core::metrics::Named;
use eddy_core::spec::GuardMode;
use eddy_core::{Fingerprint, Task};
use eddy_stream::EventSet;
use eddy_stream::report::{IncidentReport, QuarantineReport, Report};
use serde::Serialize;

use super::{Check, Drill};
use crate::faults::{Fault, Kind, Piece};

/// Damage is counted over a fault and this many events after it.
const AFTERMATH: u64 = 2000;
/// An alarm this many events after a fault's last still counts as detecting it.
const GRACE: u64 = 64;
const CURVE_POINTS: u64 = 160;
const FEWEST_EVENTS_TO_A_POINT: u64 = 50;

/// The error of what was served, against the true labels: wrong classes, absolute error, or for a
/// bandit minus the reward that its policy is estimated to earn.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Errors {
    pub labelled: u64,
    /// Of an unguarded model on the stream without its faults.
    pub clean: f64,
    pub unguarded: f64,
    pub guarded: f64,
}

impl Errors {
    fn add(&mut self, [clean, unguarded, guarded]: [f64; 3]) {
        self.labelled += 1;
        (self.clean, self.unguarded, self.guarded) =
            (self.clean + clean, self.unguarded + unguarded, self.guarded + guarded);
    }

    pub fn means(&self) -> [f64; 3] {
        [self.clean, self.unguarded, self.guarded].map(|sum| sum / self.labelled.max(1) as f64)
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct FaultOutcome {
    pub kind: Kind,
    pub first_event: u64,
    pub last_event: u64,
    pub bad_events: u64,
    /// The incident that it opened.
    pub incident: Option<IncidentReport>,
    pub events_to_detect: Option<u64>,
    /// From the last bad event.
    pub events_to_repair: Option<u64>,
    pub repair_ms: Option<f64>,
    /// A share of the bad events, and a count of the good ones that went with them.
    pub bad_quarantined: f64,
    pub good_quarantined: u64,
    /// Of the worse edge, in events.
    pub edge_error: Option<u64>,
    /// The extra error over the fault and its aftermath.
    pub damage_unguarded: f64,
    pub damage_guarded: f64,
    pub damage_removed: Option<f64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Outcome {
    pub name: String,
    pub passed: bool,
    pub task: Task,
    pub guard: GuardMode,
    pub events: u64,
    pub quarantined: u64,
    pub fingerprint: Fingerprint,
    /// Of a model that never saw the quarantined events, and of one that learned them all.
    pub expected_fingerprint: Fingerprint,
    pub unguarded_fingerprint: Fingerprint,
    pub exact: bool,
    pub survived_kills: Option<bool>,
    /// In a manual drill, from the alarm to the team's repair.
    pub team_seconds: Option<f64>,
    pub metrics: Named<f64>,
    pub errors: Errors,
    /// Over the last [`AFTERMATH`] events.
    pub final_errors: Errors,
    pub faults: Vec<FaultOutcome>,
    pub incidents: Vec<IncidentReport>,
    pub quarantines: Vec<QuarantineReport>,
    pub checks: Vec<Check>,
    pub seconds: f64,
    /// The errors in each stretch of the stream, with its last event.
    #[serde(skip)]
    pub curve: Vec<(u64, Errors)>,
}

/// What the models were left as.
pub struct Run {
    pub report: Report,
    pub left_out: EventSet,
    pub spoiled: Vec<EventSet>,
    /// By incident.
    pub milliseconds: BTreeMap<u64, f64>,
    pub expected_fingerprint: Fingerprint,
    pub unguarded_fingerprint: Fingerprint,
    pub survived_kills: Option<bool>,
    pub seconds: f64,
}

pub struct Meter {
    events_to_a_point: u64,
    curve: Vec<(u64, Errors)>,
    /// Each fault with its aftermath, then the stream's end, then the whole of it.
    windows: Vec<(std::ops::RangeInclusive<u64>, Errors)>,
    /// How many events the faulty stream has had.
    sent: u64,
}

impl Meter {
    pub fn new(events: u64, faults: &[Fault]) -> Self {
        let of_fault = |fault: &Fault| match fault.span() {
            (first, _) if fault.kind.is_drift() => first..=events,
            (first, last) => first..=last.saturating_add(AFTERMATH),
        };
        let windows =
            faults.iter().map(of_fault).chain([events.saturating_sub(AFTERMATH) + 1..=events, 1..=events]);
        Self {
            events_to_a_point: events.div_ceil(CURVE_POINTS).next_multiple_of(FEWEST_EVENTS_TO_A_POINT),
            curve: Vec::new(),
            windows: windows.map(|window| (window, Errors::default())).collect(),
            sent: 0,
        }
    }

    /// `errors` are those of the clean, the unguarded and the guarded model, on each true row.
    pub fn add(&mut self, piece: &Piece, errors: [Vec<Option<f64>>; 3]) {
        for origin in &piece.origins {
            self.sent += 1;
            let Some(row) = *origin else { continue };
            let [Some(clean), Some(unguarded), Some(guarded)] = errors.each_ref().map(|errors| errors[row])
            else {
                continue;
            };
            let event = piece.through + 1 - (errors[0].len() - row) as u64;
            self.curve.resize(event.div_ceil(self.events_to_a_point) as usize, Default::default());
            let point = self.curve.last_mut().map(|(last_event, errors)| {
                *last_event = self.sent;
                errors
            });
            let windows = self
                .windows
                .iter_mut()
                .filter(|(window, _)| window.contains(&event))
                .map(|(_, errors)| errors);
            windows.chain(point).for_each(|errors| errors.add([clean, unguarded, guarded]));
        }
    }

    pub fn outcome(mut self, drill: &Drill, run: Run) -> Outcome {
        let Report { events, fingerprint, overall, stored, spec, .. } = run.report.clone();
        let stored = stored.expect("a drill's model is a stored one");
        let faults = drill.faults.iter().zip(&run.spoiled).zip(&self.windows);
        let faults =
            faults.map(|((fault, bad), (_, errors))| of_fault(fault.kind, bad, errors, &run)).collect();
        self.curve.retain(|(_, errors)| errors.labelled > 0);
        Outcome {
            name: drill.name.clone(),
            passed: false,
            task: spec.task,
            guard: stored.guard,
            events,
            quarantined: run.left_out.count(),
            fingerprint,
            expected_fingerprint: run.expected_fingerprint,
            unguarded_fingerprint: run.unguarded_fingerprint,
            exact: fingerprint == run.expected_fingerprint,
            survived_kills: run.survived_kills,
            team_seconds: None,
            metrics: overall.metrics,
            errors: self.windows[drill.faults.len() + 1].1,
            final_errors: self.windows[drill.faults.len()].1,
            faults,
            incidents: stored.incidents,
            quarantines: stored.quarantines,
            checks: Vec::new(),
            seconds: run.seconds,
            curve: self.curve,
        }
    }
}

fn of_fault(kind: Kind, bad: &EventSet, errors: &Errors, run: &Run) -> FaultOutcome {
    let (first, last) = bad.span().unwrap_or_default();
    let incidents = || run.report.stored.iter().flat_map(|stored| &stored.incidents);
    let opened = || incidents().filter(|incident| (first..=last + GRACE).contains(&incident.opened_at));
    let quarantines = run.report.stored.iter().flat_map(|stored| &stored.quarantines);
    let taken: EventSet = quarantines
        .map(|quarantine| quarantine.events.iter().copied().collect::<EventSet>())
        .filter(|events| events.count_within(bad) > 0)
        .flat_map(|events| events.ranges().to_vec())
        .collect();
    let repair = incidents().rfind(|incident| {
        incident.quarantine.is_some() && incident.first_event <= last && incident.last_event >= first
    });
    let (caught, edges) = (taken.count_within(bad), taken.span());
    let (damage_unguarded, damage_guarded) = (errors.unguarded - errors.clean, errors.guarded - errors.clean);
    FaultOutcome {
        kind,
        first_event: first,
        last_event: last,
        bad_events: bad.count(),
        incident: opened()
            .min_by_key(|incident| (incident.quarantine.is_none(), !incident.subject.can_be_repaired()))
            .cloned(),
        events_to_detect: opened().next().map(|incident| incident.opened_at + 1 - first),
        events_to_repair: repair
            .and_then(|incident| incident.closed_at)
            .map(|closed| closed.saturating_sub(last)),
        repair_ms: repair.and_then(|incident| run.milliseconds.get(&incident.id).copied()),
        bad_quarantined: caught as f64 / bad.count() as f64,
        good_quarantined: taken.count() - caught,
        edge_error: edges.map(|(start, end)| start.abs_diff(first).max(end.abs_diff(last))),
        damage_unguarded,
        damage_guarded,
        damage_removed: (damage_unguarded > 0.0).then(|| 1.0 - damage_guarded / damage_unguarded),
    }
}

impl FaultOutcome {
    /// Each figure as it is shown, under its title.
    pub fn figures(&self) -> Vec<(&'static str, String)> {
        let events =
            |count: Option<u64>, none: &str| count.map_or(none.into(), |count| format!("{count} events"));
        let took = self.repair_ms.map_or(String::new(), |ms| format!(" after its end, in {ms:.0} ms"));
        let mut figures = vec![("detected after", events(self.events_to_detect, "never"))];
        if self.kind.is_drift() {
            figures
                .push(("cost of the guard", format!("{:.0}", self.damage_guarded - self.damage_unguarded)));
            return figures;
        }
        let removed =
            self.damage_removed.map_or(String::new(), |share| format!(" ({:.0}% removed)", 100.0 * share));
        figures.extend([
            ("repaired", events(self.events_to_repair, "never") + &took),
            (
                "quarantined",
                format!(
                    "{:.1}% of {} bad events, and {} good ones",
                    100.0 * self.bad_quarantined,
                    self.bad_events,
                    self.good_quarantined
                ),
            ),
            ("edge error", events(self.edge_error, "none to measure")),
            (
                "damage",
                format!(
                    "{:.0} without the guard, {:.0} with it{removed}",
                    self.damage_unguarded, self.damage_guarded
                ),
            ),
        ]);
        figures
    }

    pub fn title(&self) -> String {
        format!("{} in events {}-{}", self.kind, self.first_event, self.last_event)
    }
}
