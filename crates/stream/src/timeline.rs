//! The scores of what was served, along the stream.
//!
//! Every hundredth event leaves a tick with the scorer's running totals, so any two ticks score the events
//! between them, and thinning is only forgetting. It is part of the ledger, and no part of the model.
//! See `tests/tests/console.rs`.

use eddy_core::Task;
use eddy_core::metrics::Totals;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Tally;
use crate::ledger::Ledger;

/// In events.
pub const STRIDE: u64 = 100;
/// The newest ticks are all kept; beyond them, half as many for each doubling of age.
const DENSE_TICKS: u64 = 128;
/// So many of the latest incidents keep up to so many ticks around them, however old they are.
const DETAILED_INCIDENTS: usize = 8;
const TICKS_OF_INCIDENT: u64 = 64;
/// Throughput is taken over at least this long.
const RATE_SECONDS: f64 = 10.0;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Tick {
    events: u64,
    /// Of the last event's arrival, in milliseconds.
    time: i64,
    rejected: u64,
    totals: Totals,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Timeline {
    /// It starts at a stored model's first event, and stays empty in a run that stores nothing.
    ticks: Vec<Tick>,
    arrived: i64,
}

/// Some consecutive events.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Stretch {
    pub first_event: u64,
    pub last_event: u64,
    /// When the last arrived.
    pub time: Timestamp,
    pub rejected: u64,
    /// One for each of the curve's series, unless nothing was scored for it.
    pub scores: Vec<Option<f64>>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Curve {
    pub measure: &'static str,
    /// `model`, and then its baselines.
    pub series: Vec<&'static str>,
    pub stretches: Vec<Stretch>,
}

/// What the totals are of, and whose they are.
pub(crate) fn measure(task: Task) -> (&'static str, [&'static str; 4]) {
    let with = |first_baseline| ["model", first_baseline, "last", "rule"];
    match task {
        Task::Classify => ("error_rate", with("majority")),
        Task::Regress => ("mae", with("mean")),
        Task::Multilabel => ("hamming_loss", with("majority")),
        Task::Cluster => ("inertia", with("mean")),
        Task::Reduce => ("reconstruction_error", with("mean")),
        Task::Anomaly => ("mean_score", with("mean")),
        Task::Decide => ("reward", ["model", "logged", "uniform", "rule"]),
    }
}

pub(crate) fn mean((sum, weight): (f64, f64)) -> Option<f64> {
    (weight > 0.0).then(|| sum / weight)
}

fn time_of(tick: &Tick) -> Timestamp {
    Timestamp::from_millisecond(tick.time).unwrap_or_default()
}

impl Tally {
    fn latest_tick(&self) -> Tick {
        let Self { events, rejected, .. } = *self;
        Tick { events, time: self.timeline.arrived, rejected, totals: self.scorer.totals() }
    }

    /// Call it before each journalled block.
    pub(crate) fn arrive(&mut self, time: Timestamp) {
        self.timeline.arrived = time.as_millisecond();
        if self.timeline.ticks.is_empty() {
            self.timeline.ticks.push(self.latest_tick());
        }
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn tick(&mut self) {
        if !self.timeline.ticks.is_empty() {
            self.timeline.ticks.push(self.latest_tick());
        }
    }

    /// With one more for the events since the last.
    fn ticks(&self) -> Vec<Tick> {
        let kept = &self.timeline.ticks;
        let end = kept.last().filter(|last| last.events < self.events).map(|_| self.latest_tick());
        kept.iter().copied().chain(end).collect()
    }

    /// Covers the events from `first` to `last`, in stretches of at least `width` where there are so many.
    pub fn curve(&self, task: Task, (first, last): (u64, u64), width: u64) -> Curve {
        let (ticks, (measure, names)) = (self.ticks(), measure(task));
        let start = ticks.partition_point(|tick| tick.events < first).saturating_sub(1);
        let end = ticks.len().min(ticks.partition_point(|tick| tick.events < last) + 1).max(start);
        // Cuts at round numbers stay where they are as the stream grows.
        let (mut cuts, width) = (ticks[start..end].to_vec(), width.max(1));
        cuts.dedup_by_key(|tick| tick.events / width);
        if let Some(&tail) = ticks[start..end].last() {
            // A short last stretch would be noisier than the rest, so it joins the one before.
            cuts.truncate(cuts.len().saturating_sub(1).max(1));
            cuts.extend((cuts[0].events < tail.events).then_some(tail));
        }
        let totals = self.scorer.totals();
        let series: Vec<_> = (0..names.len()).filter(|&one| one == 0 || totals[one].1 > 0.0).collect();
        let stretches = cuts.array_windows().map(|[before, after]| Stretch {
            first_event: before.events + 1,
            last_event: after.events,
            time: time_of(after),
            rejected: after.rejected - before.rejected,
            scores: (series.iter().map(|&one| (before.totals[one], after.totals[one])))
                .map(|(before, after)| mean((after.0 - before.0, after.1 - before.1)))
                .collect(),
        });
        Curve {
            measure,
            stretches: stretches.collect(),
            series: series.iter().map(|&one| names[one]).collect(),
        }
    }

    pub fn last_arrival(&self) -> Option<Timestamp> {
        self.timeline.ticks.first().map(|_| time_of(&self.latest_tick()))
    }

    /// Events a second, lately. It is 0 once ten in a row are overdue.
    pub fn rate(&self, now: Timestamp) -> f64 {
        let (ticks, age) = (self.ticks(), |tick: &Tick| now.duration_since(time_of(tick)).as_secs_f64());
        // The tick of the last event alone says nothing of a slow stream.
        let earlier = ticks.iter().rfind(|tick| age(tick) >= RATE_SECONDS && tick.events < self.events);
        let Some(since) = earlier.or(ticks.first()) else { return 0.0 };
        let (events, silence) = ((self.events - since.events) as f64, age(&self.latest_tick()));
        let usual_gap = (age(since) - silence) / events;
        if silence > RATE_SECONDS.max(10.0 * usual_gap) { 0.0 } else { events / age(since).max(1.0) }
    }
}

/// An incident's events, with as many again on each side, and at least 2,500.
pub fn surroundings((first, last): (u64, u64)) -> (u64, u64) {
    let margin = (last - first + 1).max(25 * STRIDE);
    (first.saturating_sub(margin), last + margin)
}

impl Ledger {
    pub(crate) fn thin_timeline(&mut self) {
        let latest = self.guard.incidents().iter().rev().take(DETAILED_INCIDENTS);
        let detailed: Vec<_> = latest.map(|incident| surroundings(incident.span())).collect();
        let (newest, ticks) = (self.tally.events / STRIDE, &mut self.tally.timeline.ticks);
        let start = ticks.first().map(|tick| tick.events);
        ticks.retain(|tick| {
            let number = tick.events / STRIDE;
            let is_detail = |&(first, last): &(u64, u64)| {
                let step = ((last - first) / STRIDE).div_ceil(TICKS_OF_INCIDENT).next_power_of_two();
                (first..=last).contains(&tick.events) && number.is_multiple_of(step)
            };
            Some(tick.events) == start
                || u128::from(newest.saturating_sub(number))
                    < u128::from(DENSE_TICKS) << number.trailing_zeros()
                || detailed.iter().any(is_detail)
        });
    }
}
