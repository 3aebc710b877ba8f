//! Holds an outcome to a drill's expectations, and blesses a replay test.

use std::collections::BTreeMap;
use std::fmt::Display;

use eddy_stream::guard;
use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, Item, Table, TomlError};

use super::{FaultOutcome, Outcome};

/// For these, what is pinned is a ceiling.
const LOSSES: [&str; 3] = ["log_loss", "mae", "rmse"];

/// The keys down to `summary` must hold for each fault.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    outcome: Option<guard::Outcome>,
    max_events_to_detect: Option<u64>,
    max_events_to_repair: Option<u64>,
    pub min_bad_quarantined: Option<f64>,
    max_good_quarantined: Option<u64>,
    max_edge_error: Option<u64>,
    min_damage_removed: Option<f64>,
    culprit: Option<String>,
    summary: Option<String>,
    max_incidents: Option<u64>,
    max_quarantined: Option<u64>,
    fingerprint: Option<String>,
    metrics: BTreeMap<String, f64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Check {
    pub name: String,
    pub expected: String,
    pub found: String,
    pub passed: bool,
}

impl Check {
    fn of<T: Display>(name: &str, expected: String, found: Option<T>, holds: impl FnOnce(T) -> bool) -> Self {
        let shown = found.as_ref().map_or("none".into(), T::to_string);
        Self { name: name.into(), expected, found: shown, passed: found.is_some_and(holds) }
    }

    pub(super) fn at_most<T: Display + PartialOrd>(
        name: &str,
        limit: Option<T>,
        found: Option<T>,
    ) -> Option<Self> {
        limit.map(|limit| Self::of(name, format!("at most {limit}"), found, |found| found <= limit))
    }

    pub(super) fn at_least(name: &str, limit: Option<f64>, found: Option<f64>) -> Option<Self> {
        limit.map(|limit| Self::of(name, format!("at least {limit}"), found, |found| found >= limit))
    }

    pub(super) fn equal<T: Display + PartialEq>(
        name: &str,
        wanted: Option<T>,
        found: Option<T>,
    ) -> Option<Self> {
        wanted.map(|wanted| Self::of(name, wanted.to_string(), found, |found| found == wanted))
    }

    pub fn message(&self) -> String {
        format!("{}: expected {}, found {}", self.name, self.expected, self.found)
    }
}

impl Expect {
    pub fn pins_anything(&self) -> bool {
        self.fingerprint.is_some() || !self.metrics.is_empty()
    }

    /// Whether it has a key that only a fault can meet.
    pub fn needs_a_fault(&self) -> bool {
        let Self { max_incidents, max_quarantined, fingerprint, metrics, .. } = self.clone();
        *self != Self { max_incidents, max_quarantined, fingerprint, metrics, ..Self::default() }
    }

    pub fn check(&self, outcome: &Outcome) -> Vec<Check> {
        let mut checks = Vec::new();
        // Beside a fault, drift is only the backdrop.
        let is_backdrop = |fault: &FaultOutcome| {
            fault.kind.is_drift() && outcome.faults.iter().any(|other| !other.kind.is_drift())
        };
        for fault in outcome.faults.iter().filter(|fault| !is_backdrop(fault)) {
            let lead = if outcome.faults.len() > 1 { format!("{}: ", fault.title()) } else { String::new() };
            checks.extend(
                self.of_fault(fault).map(|check| Check { name: format!("{lead}{}", check.name), ..check }),
            );
        }
        let fingerprint = || Some(outcome.fingerprint.to_string());
        let whole = [
            Check::at_most(
                "incidents",
                self.max_incidents,
                Some(outcome.incidents.last().map_or(0, |last| last.id)),
            ),
            Check::at_most("quarantined", self.max_quarantined, Some(outcome.quarantined)),
            Check::equal("fingerprint", self.fingerprint.clone(), fingerprint()),
            Check::equal("exact", Some(outcome.expected_fingerprint.to_string()), fingerprint()),
            Check::equal(
                "same result after kills",
                outcome.survived_kills.and(Some(true)),
                outcome.survived_kills,
            ),
        ];
        let metrics = self.metrics.iter().map(|(name, &limit)| match outcome.metrics.get(name).copied() {
            found if LOSSES.contains(&name.as_str()) => Check::at_most(name, Some(limit), found),
            found => Check::at_least(name, Some(limit), found),
        });
        checks.extend(whole.into_iter().chain(metrics).flatten());
        checks
    }

    fn of_fault(&self, fault: &FaultOutcome) -> impl Iterator<Item = Check> {
        let incident = fault.incident.as_ref();
        // A drill that says nothing expects what anyone would.
        let is_silent = *self == Self::default();
        let outcome = self.outcome.or((is_silent && !fault.kind.is_drift()).then_some(guard::Outcome::Burst));
        let checks = [
            Check::equal("outcome", outcome, incident.map(|incident| incident.outcome)),
            Check::at_most("events to detect", self.max_events_to_detect, fault.events_to_detect),
            Check::at_most("events to repair", self.max_events_to_repair, fault.events_to_repair),
            Check::at_least("bad quarantined", self.min_bad_quarantined, Some(fault.bad_quarantined)),
            Check::at_most("good quarantined", self.max_good_quarantined, Some(fault.good_quarantined)),
            Check::at_most(
                "drift quarantined",
                (is_silent && fault.kind.is_drift()).then_some(0.0),
                Some(fault.bad_quarantined),
            ),
            Check::at_most("edge error", self.max_edge_error, fault.edge_error),
            Check::at_least("damage removed", self.min_damage_removed, fault.damage_removed),
            Check::equal(
                "culprit",
                self.culprit.as_ref(),
                incident.and_then(|incident| incident.culprit.as_ref()),
            ),
            self.summary.as_ref().map(|words| {
                let summary = incident.map(|incident| &incident.summary);
                Check::of("summary", format!("to hold \"{words}\""), summary, |summary| {
                    summary.contains(words)
                })
            }),
        ];
        checks.into_iter().flatten()
    }
}

/// To four digits, on the side that `value` passes.
fn bound(name: &str, value: f64) -> f64 {
    let slack = if LOSSES.contains(&name) { 1e-3 } else { -1e-3 } * value.abs();
    format!("{:.3e}", value + slack).parse().unwrap_or(value)
}

/// A drill's text, with the fingerprint and metrics of `outcome` pinned, and all else as it was.
pub fn bless(text: &str, outcome: &Outcome) -> Result<String, TomlError> {
    let mut document: DocumentMut = text.parse()?;
    let set = |item: &mut Item, value: toml_edit::Value| {
        let decor = item.as_value().map(|old| old.decor().clone()).unwrap_or_default();
        *item = toml_edit::value(value);
        item.as_value_mut().into_iter().for_each(|new| *new.decor_mut() = decor.clone());
    };
    let expect = document["expect"].or_insert(Item::Table(Table::new()));
    set(&mut expect["fingerprint"], outcome.fingerprint.to_string().into());
    let is_new = expect.get("metrics").is_none();
    for (index, &(name, value)) in outcome.metrics.0.iter().enumerate() {
        if is_new && index < 2 || expect["metrics"].get(name).is_some() {
            set(&mut expect["metrics"][name], bound(name, value).into());
        }
    }
    Ok(document.to_string())
}
