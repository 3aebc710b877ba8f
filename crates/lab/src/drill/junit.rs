//! Drills as JUnit XML: a suite for each drill, and a case for each check.

use eddy_formats::write::printable;
use maud::{PreEscaped, html};

use super::{Check, Outcome};

/// XML cannot hold control characters or these two, even escaped.
fn text(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// `unusable` are the drills that could not be run, each with its name and the cause.
pub fn junit(outcomes: &[Outcome], unusable: &[(String, String)]) -> String {
    let failures = |checks: &[Check]| checks.iter().filter(|check| !check.passed).count();
    let all: Vec<_> = outcomes.iter().flat_map(|outcome| outcome.checks.clone()).collect();
    let document = html! {
        (PreEscaped("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"))
        testsuites name="eddy drill" tests=(all.len() + unusable.len()) failures=(failures(&all)) errors=(unusable.len()) {
            @for Outcome { name, checks, seconds, .. } in outcomes {
                testsuite name=(text(name)) tests=(checks.len()) failures=(failures(checks)) errors="0" time=(format!("{seconds:.3}")) {
                    @for check in checks {
                        testcase classname=(text(name)) name=(text(&check.name)) {
                            @if !check.passed { failure message=(text(&check.message())) {} }
                        }
                    }
                }
            }
            @for (name, cause) in unusable {
                testsuite name=(text(name)) tests="1" failures="0" errors="1" {
                    testcase classname=(text(name)) name="runs" { error message=(text(cause)) {} }
                }
            }
        }
        "\n"
    };
    document.into_string()
}
