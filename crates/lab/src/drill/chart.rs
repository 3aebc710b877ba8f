//! A drill's error curves.

use eddy_core::Task;

use super::Outcome;
use crate::report::{Axis, Ink, LineChart};

pub fn chart(outcome: &Outcome) -> LineChart {
    let shown = |mean: f64| if outcome.task == Task::Decide { -mean } else { mean };
    let points = |series: usize| {
        let starts = [0].into_iter().chain(outcome.curve.iter().map(|&(last, _)| last));
        starts
            .zip(&outcome.curve)
            .map(move |(start, (last, errors))| (start.midpoint(*last) as f64, shown(errors.means()[series])))
    };
    let measure = match outcome.task {
        Task::Classify => "Error rate",
        Task::Multilabel => "Wrong labels",
        Task::Anomaly => "Mean anomaly score",
        Task::Cluster | Task::Reduce => "Mean squared distance",
        Task::Decide => "Reward",
        _ => "Mean absolute error",
    };
    let events = Axis::new("event").including(0.0).including(outcome.events as f64);
    let errors = Axis::new(format!("{measure} of what was served, against the true labels")).including(0.0);
    let mut chart = LineChart::new(events, errors)
        .line(&format!("guard: {}", outcome.guard), Ink::BLUE, points(2))
        .line("no guard", Ink::ORANGE, points(1));
    if outcome.faults.iter().any(|fault| !fault.kind.is_drift()) {
        chart = chart.line("no fault", Ink::GREY, points(0));
    }
    for fault in outcome.faults.iter().filter(|fault| !fault.kind.is_drift()) {
        chart = chart.shade("bad events", Ink::ORANGE, fault.first_event as f64, fault.last_event as f64);
    }
    for (first, last) in
        outcome.quarantines.iter().filter_map(|found| found.events.first().zip(found.events.last()))
    {
        chart = chart.underline("quarantine", Ink::PURPLE, first.0 as f64, last.1 as f64);
    }
    for incident in &outcome.incidents {
        chart = chart.mark("alarm", Ink::RED, incident.opened_at as f64, &incident.summary);
    }
    chart
}
