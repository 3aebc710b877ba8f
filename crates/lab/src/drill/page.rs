//! Drills as a report.

use maud::{Markup, html};

use super::Outcome;
use super::chart::chart;
use crate::report::{self, Cell, Tone, facts, note, table, text};

const INCIDENTS_SHOWN: usize = 20;

fn badge(passed: bool) -> Markup {
    if passed { report::badge(Tone::Good, "passed") } else { report::badge(Tone::Bad, "failed") }
}

/// A figure to four decimals, and anything else as it is.
fn brief(found: &str) -> String {
    found
        .parse()
        .ok()
        .filter(|_| found.contains('.'))
        .map_or(found.into(), |number: f64| format!("{number:.4}"))
}

fn section(index: usize, outcome: &Outcome) -> Markup {
    let incidents = outcome.incidents.iter().take(INCIDENTS_SHOWN).map(|incident| {
        [incident.opened_at.to_string(), incident.outcome.to_string(), incident.summary.clone()]
            .map(Cell::from)
    });
    let checks = outcome.checks.iter().map(|check| -> [Cell; 4] {
        [text(&check.name), text(&check.expected), text(&brief(&check.found)), badge(check.passed)]
            .map(Cell::from)
    });
    html! {
        section id=(format!("drill-{index}")) {
            h2 { (text(&outcome.name)) " " (badge(outcome.passed)) }
            (note(&format!("{} events, of which {} were quarantined", outcome.events, outcome.quarantined)))
            (chart(outcome))
            @for fault in &outcome.faults {
                h3 { @if fault.kind.is_drift() { "Drift: " } @else { "Fault: " } (text(&fault.title())) }
                (facts(fault.figures()))
            }
            @if !outcome.incidents.is_empty() {
                h3 { "Incidents" }
                (table(&["Opened at", "Outcome", "What the guard said"], incidents))
                @if let more @ 1.. = outcome.incidents.len().saturating_sub(INCIDENTS_SHOWN) { (note(&format!("and {more} more"))) }
            }
            h3 { "Checks" }
            (table(&["Check", "Expected", "Found", "Result"], checks))
        }
    }
}

/// `unusable` are the drills that could not be run, each with its name and the cause.
pub fn page(outcomes: &[Outcome], unusable: &[(String, String)]) -> String {
    let (passed, all) =
        (outcomes.iter().filter(|outcome| outcome.passed).count(), outcomes.len() + unusable.len());
    let run = outcomes.iter().enumerate().map(|(index, outcome)| {
        [html! { a href=(format!("#drill-{index}")) { (text(&outcome.name)) } }, badge(outcome.passed)]
    });
    let not_run = unusable.iter().map(|(name, cause)| {
        [text(name), html! { (report::badge(Tone::Bad, "could not run")) " " (text(cause)) }]
    });
    let body = html! {
        @if all > 1 || outcomes.is_empty() { (table(&[], run.chain(not_run).map(|row| row.map(Cell::from)))) }
        @for (index, outcome) in outcomes.iter().enumerate() { (section(index, outcome)) }
        (note("Damage is the extra error of what was served, over a fault and the 2,000 events after it: wrong answers for classes, or absolute error. A repair is exact if the fingerprint is that of a model which never saw the quarantined events."))
    };
    report::page(&format!("Eddy drills: {passed} of {all} passed"), body)
}
