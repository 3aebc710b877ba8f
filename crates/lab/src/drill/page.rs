//! Drills as one page of HTML, which loads nothing and runs no script.

use eddy_formats::write::printable;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Outcome;
use super::chart::chart;

const INCIDENTS_SHOWN: usize = 20;

fn badge(passed: bool) -> Markup {
    html! { @if passed { span.pass { "passed" } } @else { span.fail { "failed" } } }
}

/// A figure to four decimals, and anything else as it is.
fn brief(found: &str) -> String {
    found
        .parse()
        .ok()
        .filter(|_| found.contains('.'))
        .map_or(printable(found).into(), |number: f64| format!("{number:.4}"))
}

fn section(index: usize, outcome: &Outcome) -> Markup {
    html! {
        section id=(format!("drill-{index}")) {
            h2 { (printable(&outcome.name)) " " (badge(outcome.passed)) }
            p.note { (outcome.events) " events, of which " (outcome.quarantined) " were quarantined" }
            (chart(outcome))
            @for fault in &outcome.faults {
                h3 { @if fault.kind.is_drift() { "Drift: " } @else { "Fault: " } (fault.title()) }
                dl { @for (title, figure) in fault.figures() { dt { (title) } dd { (figure) } } }
            }
            @if !outcome.incidents.is_empty() {
                h3 { "Incidents" }
                table {
                    tr { th { "Opened at" } th { "Outcome" } th { "What the guard said" } }
                    @for incident in outcome.incidents.iter().take(INCIDENTS_SHOWN) {
                        tr { td { (incident.opened_at) } td { (incident.outcome) } td { (printable(&incident.summary)) } }
                    }
                }
                @if let more @ 1.. = outcome.incidents.len().saturating_sub(INCIDENTS_SHOWN) { p.note { "and " (more) " more" } }
            }
            h3 { "Checks" }
            table {
                tr { th { "Check" } th { "Expected" } th { "Found" } th { "Result" } }
                @for check in &outcome.checks {
                    tr { td { (printable(&check.name)) } td { (printable(&check.expected)) } td { (brief(&check.found)) } td { (badge(check.passed)) } }
                }
            }
        }
    }
}

/// `unusable` are the drills that could not be run, each with its name and the cause.
pub fn page(outcomes: &[Outcome], unusable: &[(String, String)]) -> String {
    let (passed, all) =
        (outcomes.iter().filter(|outcome| outcome.passed).count(), outcomes.len() + unusable.len());
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Eddy drills: " (passed) " of " (all) " passed" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "Eddy drills: " (passed) " of " (all) " passed" }
                @if all > 1 || outcomes.is_empty() {
                    table {
                        @for (index, outcome) in outcomes.iter().enumerate() {
                            tr { td { a href=(format!("#drill-{index}")) { (printable(&outcome.name)) } } td { (badge(outcome.passed)) } }
                        }
                        @for (name, cause) in unusable {
                            tr { td { (printable(name)) } td { span.fail { "could not run" } " " (printable(cause)) } }
                        }
                    }
                }
                @for (index, outcome) in outcomes.iter().enumerate() { (section(index, outcome)) }
                p.note { "Damage is the extra error of what was served, over a fault and the 2,000 events after it: wrong answers for classes, or absolute error. A repair is exact if the fingerprint is that of a model which never saw the quarantined events." }
            }
        }
    };
    document.into_string()
}
