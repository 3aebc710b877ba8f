//! Reports as lines of text.

use std::time::Duration;

use crate::EventSet;
use crate::guard::{Gauge, Monitors, Outcome, Subject};
use crate::joins::JoinCounts;
use crate::report::{History, IncidentReport, Labels, QuarantineReport, Report, Stored};
use eddy_core::cutoff::is_usual_positive;
use eddy_core::metrics::{Comparison, Named, Scores, WINDOW};
use eddy_core::spec::NO_TARGET;
use eddy_core::{Spec, Task};
use eddy_formats::write::shortened;

use crate::{Verification, when};

pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// Four decimals, or fewer for a large number.
pub fn figure(value: f64) -> String {
    match value.abs() {
        1e9.. => format!("{value:.3e}"),
        1e3.. => format!("{value:.1}"),
        size if size > 0.0 && size < 1e-3 => format!("{value:.2e}"),
        size if size > 0.0 && size < 1e-2 => format!("{value:.6}"),
        _ => format!("{value:.4}"),
    }
}

/// To a hundredth of a percent at most.
pub fn percent(share: f64) -> String {
    format!("{}%", (1e4 * share).round() / 100.0)
}

/// The first metric after `lead`, if there is one.
pub fn headline(scores: &Scores, lead: &str) -> String {
    scores.metrics.0.first().map_or(String::new(), |&(name, value)| format!("{lead}{name} {}", figure(value)))
}

/// Aligns cells in columns. `numeric` says which go to the right.
pub fn table(rows: &[Vec<String>], numeric: impl Fn(usize) -> bool) -> Vec<String> {
    let width =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let padded =
            row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| match numeric(column) {
                true => format!("{cell:>width$}"),
                false => format!("{cell:<width$}"),
            });
        padded.collect::<Vec<_>>().join("  ")
    };
    rows.iter().map(line).collect()
}

fn scores(report: &Report) -> Vec<String> {
    let Scores { metrics, baselines, scored } = &report.overall;
    if *scored == 0 {
        return vec!["No event has been scored yet.".into()];
    } else if metrics.0.is_empty() {
        let lacks_probabilities =
            report.decisions.as_ref().is_some_and(|found| found.without_probability > 0);
        let cause =
            if lacks_probabilities { "has no probabilities" } else { "never tries what it would choose" };
        let others = baselines.0.iter().flat_map(|(name, figures)| {
            figures.0.iter().map(move |&(metric, value)| format!("{name}: {metric} {}", figure(value)))
        });
        return others
            .chain([format!("The policy's reward cannot be estimated, since the log {cause}.")])
            .collect();
    }
    let mut columns: Vec<(String, &Named<f64>)> = vec![("model".into(), metrics)];
    columns.extend(baselines.0.iter().map(|(name, figures)| (name.to_string(), figures)));
    if *scored > WINDOW as u64 {
        columns.push((format!("  model, last {}", count(WINDOW as u64)), &report.recent.metrics));
        columns.extend(report.recent.baselines.0.iter().map(|(name, figures)| (name.to_string(), figures)));
    }
    let mut rows =
        vec![[String::new()].into_iter().chain(columns.iter().map(|(title, _)| title.clone())).collect()];
    rows.extend(metrics.0.iter().map(|(name, _)| {
        let cells =
            columns.iter().map(|(_, figures)| figures.get(name).copied().map_or(String::new(), figure));
        [name.to_string()].into_iter().chain(cells).collect()
    }));
    let mut lines = table(&rows, |column| column > 0);
    lines.push(String::new());
    lines.extend(report.positive.iter().map(|class| match report.spec.task {
        Task::Anomaly => format!("The anomalies are the rows labelled `{class}`."),
        _ => format!("Precision, recall and PR-AUC are for class `{class}`."),
    }));
    if baselines.0.is_empty() {
        return lines;
    }

    let describe = |name: &&str| match *name {
        "majority" => "always guessing the commonest class",
        "mean" => "guessing the mean",
        "last" => "repeating the last target",
        "logged" => "the policy that made the log",
        "uniform" => "choosing at random",
        _ => "your rule",
    };
    let (overall, recent) = (report.overall.unbeaten(), report.recent.unbeaten());
    let losing_to = |names: &[&str]| names.iter().map(describe).collect::<Vec<_>>().join(", or ");
    lines.push(match (&overall[..], &recent[..]) {
        _ if baselines.get("rule").is_some()
            && baselines.get("logged").is_none()
            && report.decisions.is_some() =>
        {
            "`model` is what was served, the rule's share included. The rollout's line compares the two."
                .into()
        }
        ([], []) => "The model beats every baseline.".into(),
        ([], recent) => {
            format!("The model beats every baseline overall, but lately does not beat {}.", losing_to(recent))
        }
        (overall, _) => format!("The model does not beat {}.", losing_to(overall)),
    });
    if overall.contains(&"last")
        && overall.len() == 1
        && report.spec.lag == 0
        && report.spec.task.has_one_target()
    {
        lines.push("If the order of events matters, try --lag 1.".into());
    }
    lines
}

pub fn comparison(&Comparison { policy, rule, gain, low, high, decisions }: &Comparison) -> String {
    let [policy, rule, gain, low, high] = [policy, rule, gain, low, high].map(figure);
    format!(
        "policy {policy} against the rule's {rule}: a gain of {gain} (95%: {low} to {high}), from {}",
        counted(decisions, "decision")
    )
}

fn decisions(report: &Report) -> Vec<String> {
    let (Some(found), Some(terms)) = (&report.decisions, report.spec.bandit) else { return Vec::new() };
    let join = found.join.map(|JoinCounts { open, accepted, repeated, late, unknown, unrewarded, .. }| {
        let [accepted, repeated, late, unknown, unrewarded] = [accepted, repeated, late, unknown, unrewarded].map(count);
        format!(
            "{} open for {:#}, and {unrewarded} closed with no reward; rewards: {accepted} accepted, {repeated} repeated, {late} late, {unknown} unknown",
            counted(open, "window"),
            terms.reward_window
        )
    });
    let has_rule =
        terms.rollout < 1.0 || report.overall.baselines.get("rule").is_some() && found.join.is_some();
    let trial = has_rule.then(|| {
        let evidence = match &found.against_rule {
            Some(found) => comparison(found),
            None if found.rollout == 0.0 => "it only watches, so it cannot be compared with the rule".into(),
            None => "too few decisions yet to compare it with the rule".into(),
        };
        format!("rollout {}: {evidence}", percent(found.rollout))
    });
    let fallback = found.fallback.map(|fallback| {
        let (asked, why) = (percent(terms.rollout), comparison(&fallback.comparison));
        format!(
            "fallen back to the rule from a rollout of {asked}, until the policy does better; it had {why}"
        )
    });
    let notes = [
        (found.without_probability, "had no probability"),
        (found.clipped, "had a probability that was clipped to 1e-6"),
    ];
    let notes = notes
        .map(|(events, what)| (events > 0).then(|| format!("{} {what}", counted(events, "logged decision"))));
    [join, trial, fallback].into_iter().chain(notes).flatten().collect()
}

fn labels(report: &Report) -> Option<String> {
    let Labels { waiting, accepted, repeated, late, unknown, expired, .. } = report.labels?;
    let [waiting, accepted, repeated, late, unknown, expired] =
        [waiting, accepted, repeated, late, unknown, expired].map(count);
    let (window, fate) = match (report.spec.label_window, &report.spec.default_target) {
        (None, _) => (String::new(), "were dropped".into()),
        (Some(window), None) => (format!(" {}", when::length(window)), "closed".into()),
        (Some(window), Some(default)) => {
            (format!(" {}", when::length(window)), format!("were learned as `{default}`"))
        }
    };
    Some(format!(
        "{waiting} wait{window} for a label, and {expired} {fate} with none; labels: {accepted} accepted, {repeated} repeated, {late} late, {unknown} unknown"
    ))
}

fn threshold(report: &Report) -> Option<String> {
    let level = percent(report.spec.threshold?);
    let Spec { positive, default_target, .. } = &report.spec;
    let is_plain =
        |class: &&String| positive.is_some() || default_target.is_some() || is_usual_positive(class);
    Some(match positive.as_ref().or(report.positive.as_ref()).filter(is_plain) {
        Some(class) => format!("threshold: `{class}` is the answer from a chance of {level}"),
        None => format!(
            "threshold: {level} does not apply until a positive class is known; name one with `positive`"
        ),
    })
}

fn quarantine(quarantine: &QuarantineReport) -> String {
    let QuarantineReport { id, count, by, reason, .. } = quarantine;
    let events: EventSet = quarantine.events.iter().copied().collect();
    let permanent = if quarantine.permanent { ", permanent" } else { "" };
    let which = if *count > 0 { format!(" ({events})") } else { String::new() };
    let blocking = quarantine.blocking.as_ref().map_or(String::new(), |what| format!(", blocking {what}"));
    format!("quarantine {id}  {}{which}{permanent}{blocking}, by {by}: {reason}", counted(*count, "event"))
}

pub fn incident(incident: &IncidentReport) -> String {
    let IncidentReport { id, summary, outcome, .. } = incident;
    let verdict = match (outcome, incident.quarantine) {
        (Outcome::Open, _) if incident.needs_operator => "needs an operator".into(),
        (Outcome::Open, _) => "is open".into(),
        (Outcome::Burst, Some(quarantine)) => format!("was a burst, repaired by quarantine {quarantine}"),
        (Outcome::Burst, None) => "was a burst, and has not been repaired".into(),
        (Outcome::Drift, _) => "is drift, and has been learned".into(),
        (Outcome::Dismissed, _) => "is dismissed".into(),
    };
    format!("{}incident {id} {verdict}: {summary}", if incident.drill { "[drill] " } else { "" })
}

/// The incidents that call for someone's attention, each with what they can do.
fn pending(stored: &Stored) -> Vec<String> {
    let (name, mut lines) = (&stored.name, Vec::new());
    for found in &stored.incidents {
        let repair = format!("`eddy quarantine {name} --incident {}`", found.id);
        let next = match (found.outcome, found.subject.can_be_repaired()) {
            (Outcome::Open, _) if found.subject == Subject::Arrivals => {
                let block = found
                    .culprit
                    .as_ref()
                    .map(|culprit| format!("`eddy block {name} --where {culprit}` stops more, and then "));
                format!(
                    "  If the data is bad, {}{repair} takes those so far. If the change is real, `eddy accept {name}`.",
                    block.unwrap_or_default()
                )
            }
            (Outcome::Open, true) => {
                format!("  If the data is bad, {repair}. If the change is real, `eddy accept {name}`.")
            }
            (Outcome::Open, false) => format!("  If that is as it should be, `eddy accept {name}`."),
            (Outcome::Burst, _) if found.quarantine.is_none() => format!("  {repair} repairs it."),
            _ => continue,
        };
        lines.extend([incident(found), next]);
    }
    lines.extend(
        (stored.serving != stored.version)
            .then(|| format!("serving version {}, from before the incident", stored.serving)),
    );
    lines
}

/// The figures that the guard watches. Of the columns, only those that stand out are shown.
fn monitors(monitors: &Monitors, task: Task) -> Vec<String> {
    let of_columns = monitors.columns.iter().flat_map(|(name, column)| {
        let high = column.gauges().filter(|(_, gauge)| gauge.recent > gauge.usual + 0.2);
        high.map(move |(what, gauge)| (format!("{}, {what}", shortened(name, 40)), gauge))
    });
    let gauges = monitors
        .gauges()
        .map(|(name, gauge)| (name.to_string(), gauge))
        .into_iter()
        .filter(|(name, _)| task.has_one_target() || name == "rejected")
        .chain(of_columns.take(10));
    let row = |(name, gauge): (String, &Gauge)| {
        vec![name, format!("{:.3}", gauge.usual), format!("{:.3}", gauge.recent)]
    };
    let head = ["watched", "usual", "recent"].map(String::from).to_vec();
    table(&[head].into_iter().chain(gauges.map(row)).collect::<Vec<_>>(), |column| column > 0)
}

/// The counts, the fingerprint, the quarantines and the incidents that are pending.
pub fn state(report: &Report) -> Vec<String> {
    let name = report
        .stored
        .as_ref()
        .map_or(String::new(), |stored| format!("{} version {}: ", stored.name, stored.version));
    let missing = if report.missing_cells > 0 {
        format!(", {}", counted(report.missing_cells, "missing cell"))
    } else {
        String::new()
    };
    let mut lines = vec![
        format!(
            "{name}{}, {} learned, {} rejected{missing}",
            counted(report.events, "event"),
            count(report.learned),
            count(report.rejected)
        ),
        format!("fingerprint {}", report.fingerprint),
    ];
    lines.extend(report.spec.update.rows().filter(|&rows| report.learned < rows as u64).map(|rows| {
        format!(
            "not fitted yet: {} waits for {}, and until then it only guesses",
            report.spec.update,
            counted(rows as u64, "event")
        )
    }));
    lines.extend(decisions(report).into_iter().chain(labels(report)).chain(threshold(report)));
    lines.extend(report.stored.iter().filter(|stored| stored.paused).map(|stored| {
        format!("paused, with {} to learn at `eddy resume {}`", counted(stored.backlog, "event"), stored.name)
    }));
    lines.extend(report.stored.iter().flat_map(|stored| &stored.quarantines).map(quarantine));
    lines.extend(report.stored.iter().flat_map(pending));
    lines
}

pub fn report(report: &Report) -> Vec<String> {
    [state(report), vec![String::new()], scores(report)].concat()
}

/// Several learners' scores on one stream, a row each with its seconds, above the baselines'.
pub fn contest(reports: &[(Report, Duration)]) -> Vec<String> {
    let Some((first, _)) = reports.first().filter(|(first, _)| first.overall.scored > 0) else {
        return vec!["No event has been scored.".into()];
    };
    let names = || first.overall.metrics.0.iter().map(|&(name, _)| name);
    let row = |title: &str, figures: &Named<f64>, last: String| -> Vec<String> {
        let cells = names().map(|name| figures.get(name).copied().map_or(String::new(), figure));
        [title.into()].into_iter().chain(cells).chain([last]).collect()
    };
    let mut rows =
        vec![["learner"].into_iter().chain(names()).chain(["seconds"]).map(String::from).collect()];
    rows.extend(reports.iter().map(|(report, spent)| {
        row(&report.spec.learner, &report.overall.metrics, format!("{:.3}", spent.as_secs_f64()))
    }));
    rows.extend(
        first
            .overall
            .baselines
            .0
            .iter()
            .map(|(name, figures)| row(&format!("baseline: {name}"), figures, String::new())),
    );
    let counts = format!("{}, {} rejected", counted(first.events, "event"), count(first.rejected));
    [vec![counts, String::new()], table(&rows, |column| column > 0)].concat()
}

/// The task, and what it is done with.
pub fn job(Spec { task, target, learner, bandit, update, .. }: &Spec) -> String {
    let learner = update.rows().map_or(learner.clone(), |_| format!("{learner}, {update}"));
    match bandit {
        Some(terms) => format!("{task} for `{target}` with {}", terms.explorer),
        None if task.has_labels() => format!("{task} `{}` with {learner}", shortened(target, 80)),
        None if target == NO_TARGET || *task == Task::Reduce => format!("{task} with {learner}"),
        None => format!("{task} with {learner}, scored against `{target}`"),
    }
}

pub fn status(report: &Report) -> Vec<String> {
    let mut lines = state(report);
    let guard = report.stored.as_ref().map_or(String::new(), |stored| format!(", guard {}", stored.guard));
    lines.push(format!("{}{guard}", job(&report.spec)));
    lines.extend(report.stored.iter().map(|stored| {
        let (since, size) =
            (when::local(stored.horizon.since), bytesize::ByteSize(stored.horizon.journal_bytes));
        format!(
            "repair reaches back to event {}, since {since} ({size} of journal)",
            stored.horizon.first_event
        )
    }));
    let watched = report.stored.iter().flat_map(|stored| &stored.monitors);
    lines.extend(
        watched.flat_map(|watched| [vec![String::new()], monitors(watched, report.spec.task)].concat()),
    );
    [lines, vec![String::new()], scores(report)].concat()
}

pub fn history(history: &History) -> Vec<String> {
    let titles = |titles: &[&str]| titles.iter().map(|title| title.to_string()).collect::<Vec<_>>();
    let mut versions = vec![titles(&["version", "events", "learned", "fingerprint", "time", "cause"])];
    versions.extend(history.versions.iter().map(|version| {
        let cause = format!("{}{}", version.cause, if version.pinned { ", pinned" } else { "" });
        let fingerprint = version.fingerprint.to_string()[..12].into();
        vec![
            version.version.to_string(),
            count(version.events),
            count(version.learned),
            fingerprint,
            when::local(version.time),
            cause,
        ]
    }));
    let mut lines = table(&versions, |column| column < 3);
    if !history.incidents.is_empty() {
        lines.push(String::new());
        lines.extend(
            history.incidents.iter().map(|found| format!("{}  {}", when::local(found.time), incident(found))),
        );
    }
    if !history.actions.is_empty() {
        let mut actions = vec![titles(&["version", "action", "time", "by", "reason"])];
        actions.extend(history.actions.iter().map(|entry| {
            let action = match (entry.action.as_str(), entry.quarantine) {
                ("rollback", Some(id)) => format!("rollback (quarantine {id})"),
                (action, Some(id)) => format!("{action} {id}"),
                (action, None) => action.into(),
            };
            vec![
                entry.version.to_string(),
                action,
                when::local(entry.time),
                shortened(&entry.by, 30),
                entry.reason.clone(),
            ]
        }));
        lines.push(String::new());
        lines.extend(table(&actions, |column| column == 0));
    }
    lines
}

pub fn models(reports: &[Report]) -> Vec<String> {
    let titles = ["model", "version", "events", "learned", "quarantines", "open incidents", "score"];
    let mut rows = vec![titles.map(String::from).to_vec()];
    for (report, stored) in reports.iter().filter_map(|report| Some((report, report.stored.as_ref()?))) {
        let open = stored.incidents.iter().filter(|incident| incident.outcome == Outcome::Open).count();
        let counts =
            [stored.version, report.events, report.learned, stored.quarantines.len() as u64, open as u64]
                .map(count);
        rows.push(
            [std::slice::from_ref(&stored.name), &counts[..], &[headline(&report.overall, "")]].concat(),
        );
    }
    if reports.is_empty() {
        vec!["There is no model in the store.".into()]
    } else {
        table(&rows, |column| (1..6).contains(&column))
    }
}

pub fn verification(name: &str, found: &Verification) -> Vec<String> {
    let mut lines = vec![
        format!(
            "{name} is whole: {} pass their checksums, and {} were replayed",
            counted(found.frames, "frame"),
            counted(found.replayed_events, "event")
        ),
        format!(
            "fingerprint {}, with {} matched on the way",
            found.fingerprint,
            counted(found.versions_matched, "version")
        ),
    ];
    if found.snapshots_rebuilt > 0 {
        lines.push(format!(
            "rebuilt {} that had been missing or damaged",
            counted(found.snapshots_rebuilt, "snapshot")
        ));
    }
    if let Some(version) = found.other_arithmetic.first() {
        lines.push(format!("the learner's arithmetic has changed since version {version}, so replay is not held to its fingerprints"));
    }
    lines
}
