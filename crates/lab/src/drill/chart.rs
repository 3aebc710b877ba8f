//! A drill's error curves, as SVG.

use eddy_core::Task;
use maud::{Markup, html};

use super::Outcome;
use super::measure::Errors;

const WIDTH: f64 = 920.0;
const HEIGHT: f64 = 300.0;
const LEFT: f64 = 56.0;
const RIGHT: f64 = WIDTH - 28.0;
const TOP: f64 = 26.0;
const BOTTOM: f64 = HEIGHT - 52.0;

/// Round numbers from 0 that reach `most`, each with its text.
fn ticks(most: f64) -> Vec<(f64, String)> {
    let most = if most > 0.0 { most } else { 1.0 };
    let exponent = libm::log10(most / 6.0).floor();
    let steps = [1.0, 2.0, 5.0, 10.0].map(|digit| digit * libm::exp10(exponent));
    let step = steps.into_iter().find(|step| most / step <= 6.0).unwrap_or(most);
    let text = |value: f64| match exponent {
        -5.0..=7.0 => format!("{value:.*}", (-libm::log10(step * 1.001).floor()).max(0.0) as usize),
        _ => format!("{value:.1e}"),
    };
    (0..=(most / step).ceil() as u32)
        .map(|index| f64::from(index) * step)
        .map(|value| (value, text(value)))
        .collect()
}

pub fn chart(outcome: &Outcome) -> Markup {
    let shown = |errors: &Errors| {
        errors.means().map(|mean| if outcome.task == Task::Decide { (-mean).max(0.0) } else { mean })
    };
    let highest = outcome.curve.iter().flat_map(|(_, errors)| shown(errors)).fold(0.0, f64::max);
    let levels = ticks(highest);
    let x = |event: u64| (LEFT + (RIGHT - LEFT) * event as f64 / outcome.events as f64).round();
    let y =
        |error: f64| ((BOTTOM - (BOTTOM - TOP) * error / levels[levels.len() - 1].0) * 10.0).round() / 10.0;
    let points = |series: usize| {
        let starts = [0].into_iter().chain(outcome.curve.iter().map(|&(last, _)| last));
        let middles =
            starts.zip(&outcome.curve).map(|(start, (last, errors))| (start.midpoint(*last), errors));
        middles
            .map(|(event, errors)| format!("{},{} ", x(event), y(shown(errors)[series])))
            .collect::<String>()
    };
    let width = |first: u64, last: u64| (x(last) - x(first)).max(1.0);
    let has_fault = outcome.faults.iter().any(|fault| !fault.kind.is_drift());
    let measure = match outcome.task {
        Task::Classify => "Error rate",
        Task::Multilabel => "Wrong labels",
        Task::Anomaly => "Mean anomaly score",
        Task::Cluster | Task::Reduce => "Mean squared distance",
        Task::Decide => "Reward",
        _ => "Mean absolute error",
    };
    html! {
        svg viewBox=(format!("0 0 {WIDTH} {HEIGHT}")) role="img" aria-label=(format!("{measure} over the stream")) {
            text x="0" y="12" { (measure) " of what was served, against the true labels" }
            @for fault in outcome.faults.iter().filter(|fault| !fault.kind.is_drift()) {
                rect.fault x=(x(fault.first_event)) y=(TOP) width=(width(fault.first_event, fault.last_event)) height=(BOTTOM - TOP) {}
            }
            @for (level, label) in &levels {
                line.grid x1=(LEFT) x2=(RIGHT) y1=(y(*level)) y2=(y(*level)) {}
                text x=(LEFT - 8.0) y=(y(*level) + 4.0) text-anchor="end" { (label) }
            }
            @for (event, label) in ticks(outcome.events as f64).iter().filter(|(event, _)| *event <= outcome.events as f64) {
                text x=(x(*event as u64)) y=(BOTTOM + 28.0) text-anchor="middle" { (label) }
            }
            text x=(RIGHT) y=(HEIGHT - 4.0) text-anchor="end" { "event" }
            @for (first, last) in outcome.quarantines.iter().filter_map(|found| found.events.first().zip(found.events.last())) {
                rect.quarantine x=(x(first.0)) y=(BOTTOM + 4.0) width=(width(first.0, last.1)) height="7" {}
            }
            @for incident in &outcome.incidents {
                line.alarm x1=(x(incident.opened_at)) x2=(x(incident.opened_at)) y1=(TOP) y2=(BOTTOM) { title { (incident.summary) } }
            }
            @if has_fault { polyline.clean points=(points(0)) {} }
            polyline.unguarded points=(points(1)) {}
            polyline.guarded points=(points(2)) {}
        }
        ul.legend {
            li.guarded { "guard: " (outcome.guard) }
            li.unguarded { "no guard" }
            @if has_fault { li.clean { "no fault" } li.fault { "bad events" } }
            @if !outcome.incidents.is_empty() { li.alarm { "alarm" } }
            @if !outcome.quarantines.is_empty() { li.quarantine { "quarantine" } }
        }
    }
}
