//! What only the command line shows, as lines of text.

use eddy_core::{Kind, Spec, Task};
use eddy_formats::decisions;
use eddy_stream::text::incident;

pub fn some_of(names: &[&str]) -> String {
    eddy_formats::listed(names.iter().copied())
}

/// What was guessed, each line with the flag that changes it.
pub fn guessed(spec: &Spec) -> Vec<String> {
    let other = match spec.task {
        Task::Classify => "--task regress",
        Task::Regress => "--task classify",
        Task::Decide => "--explorer NAME",
        Task::Reduce => "--task anomaly",
        Task::Multilabel | Task::Cluster | Task::Anomaly => "--learner NAME",
    };
    let mut lines = vec![format!("{:<12} {}  (or {other})", "task", eddy_stream::text::job(spec))];
    for &kind in Kind::ALL.iter().filter(|&&kind| kind != Kind::Target) {
        if let names @ [_, ..] =
            &spec.columns_of(kind).filter(|&name| name != decisions::ID).collect::<Vec<_>>()[..]
        {
            lines.push(format!("{kind:<12} {}", some_of(names)));
        }
    }
    lines.extend(spec.sparse.then(|| format!("{:<12} every other name, as zero when absent", "sparse")));
    lines.push("Change a column's type with --numeric, --categorical, --text, --time or --ignore.".into());
    lines.push(String::new());
    lines
}

pub fn drill(outcome: &eddy_lab::drill::Outcome) -> Vec<String> {
    let mut lines = vec![format!("{}  {}", if outcome.passed { "passed" } else { "FAILED" }, outcome.name)];
    let mut add = |title: &str, text: String| lines.push(format!("        {title:<18}{text}"));
    for fault in &outcome.faults {
        add(if fault.kind.is_drift() { "drift" } else { "fault" }, fault.title());
        fault.incident.iter().for_each(|found| add("the guard said", incident(found)));
        fault.figures().into_iter().for_each(|(title, figure)| add(title, figure));
    }
    add(
        "fingerprint",
        format!("{}, {}", outcome.fingerprint, if outcome.exact { "exact" } else { "not exact" }),
    );
    outcome
        .team_seconds
        .into_iter()
        .for_each(|seconds| add("your repair", format!("{seconds} seconds after the alarm")));
    outcome.checks.iter().filter(|check| !check.passed).for_each(|check| add("failed", check.message()));
    lines.push(String::new());
    lines
}
