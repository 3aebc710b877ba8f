//! A cheap look at a live model. Its thread only copies the ledger, and all else is worked out from the copy.

use std::ops::Range;

use eddy_formats::write::{self, Value as Cell};
use eddy_store::ModelDir;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::fold::Blocks;
use crate::joins::JoinCounts;
use crate::ledger::{Entry, Ledger};
use crate::report::{History, Report, VersionReport};
use crate::timeline::{Curve, STRIDE, surroundings};
use crate::{Condition, Error, EventSet, Matcher, StoredModel};

const SAMPLE_ROWS: usize = 20;
/// How many events are looked through for a sample of one producer's.
const SEARCHED_EVENTS: u64 = 5000;
const LATEST_ACTIONS: usize = 200;
/// About how many stretches a model's curve has, and the curve of one in a list.
const STRETCHES: u64 = 200;
const BRIEF_STRETCHES: u64 = 50;
const BRIEF_EVENTS: u64 = 10_000;

pub struct Glance {
    dir: ModelDir,
    ledger: Ledger,
    join: Option<JoinCounts>,
}

/// Which events a timeline covers.
#[derive(Debug, Clone, Copy)]
pub enum Period {
    Latest(u64),
    Events(u64, u64),
    AroundIncident(u64),
}

#[derive(Debug, Clone, Copy)]
pub enum SampleOf {
    Rejected,
    Quarantine(u64),
    Incident(u64),
}

#[derive(Debug, Serialize)]
pub struct Overview {
    /// As `status` gives it, less what needs the weights. A quarantine has only its first and last events.
    #[serde(flatten)]
    state: Map<String, Value>,
    events_per_second: f64,
    last_arrival: Option<Timestamp>,
    timeline: Curve,
    versions: Vec<VersionReport>,
    actions: Vec<Entry>,
}

impl StoredModel {
    pub fn glance(&self) -> Result<Glance, Error> {
        Ok(Glance { dir: self.dir.clone(), ledger: self.ledger.clone(), join: self.join_counts()? })
    }
}

impl Ledger {
    /// The last `wanted` events that are still journalled and not in `left_out`.
    pub fn latest_outside(&self, left_out: &EventSet, mut wanted: u64) -> EventSet {
        let kept: Vec<_> = left_out.outside(self.base.place.events + 1..self.tally.events + 1).collect();
        let latest = kept.into_iter().rev().map(|Range { start, end }| {
            let first = start.max(end.saturating_sub(wanted));
            wanted -= end - first;
            (first, end - 1)
        });
        latest.collect()
    }
}

impl Glance {
    fn incident(&self, id: u64) -> Result<&crate::guard::Incident, Error> {
        let found = self.ledger.guard.incidents().iter().find(|incident| incident.id == id);
        found.ok_or_else(|| Error::NoIncident { model: self.dir.name().into(), wanted: id })
    }

    fn span(&self, period: Period) -> Result<(u64, u64), Error> {
        let events = self.ledger.tally.events;
        let (first, last) = match period {
            Period::Latest(count) => (events.saturating_sub(count) + 1, events),
            Period::Events(first, last) => (first, last),
            Period::AroundIncident(id) => surroundings(self.incident(id)?.span()),
        };
        Ok((first, last.min(events)))
    }

    fn overview_in(
        &self,
        stretches: u64,
        period: Period,
        join: Option<JoinCounts>,
    ) -> Result<Overview, Error> {
        let (ledger, newest, (first, last)) = (&self.ledger, self.ledger.newest(), self.span(period)?);
        let report = Report::of(&ledger.spec, &ledger.tally, newest.learned, newest.point.fingerprint);
        let mut report =
            join.or(self.join).into_iter().fold(report.stored(self.dir.name(), ledger), Report::with_join);
        for quarantine in report.stored.iter_mut().flat_map(|stored| &mut stored.quarantines) {
            let ends = quarantine.events.first().zip(quarantine.events.last());
            quarantine.events = ends.map(|(first, last)| (first.0, last.1)).into_iter().collect();
        }
        let mut state =
            if let Ok(Value::Object(state)) = serde_json::to_value(report) { state } else { Map::new() };
        state.retain(|key, _| key != "learned" && key != "fingerprint");
        let History { versions, mut actions, .. } = History::of(ledger);
        actions.drain(..actions.len().saturating_sub(LATEST_ACTIONS));
        let width = STRIDE * (last.saturating_sub(first) / STRIDE).div_ceil(stretches).next_power_of_two();
        Ok(Overview {
            state,
            events_per_second: ledger.tally.rate(Timestamp::now()),
            last_arrival: ledger.tally.last_arrival(),
            timeline: ledger.tally.curve(ledger.spec.task, (first, last), width),
            versions,
            actions,
        })
    }

    /// `join` is a served bandit's, which its model does not know.
    pub fn overview(&self, period: Period, join: Option<JoinCounts>) -> Result<Overview, Error> {
        self.overview_in(STRETCHES, period, join)
    }

    /// For a list of models: with a short timeline, and no monitors, columns, versions or actions.
    pub fn brief(&self, join: Option<JoinCounts>) -> Result<Overview, Error> {
        let mut whole = self.overview_in(BRIEF_STRETCHES, Period::Latest(BRIEF_EVENTS), join)?;
        whole.state.shift_remove("monitors");
        if let Some(Value::Object(spec)) = whole.state.get_mut("spec") {
            spec.shift_remove("columns");
        }
        Ok(Overview { versions: Vec::new(), actions: Vec::new(), ..whole })
    }

    /// A few events, as `events` writes them. Those behind the horizon are gone.
    pub fn sample(&self, of: SampleOf) -> Result<Vec<Value>, Error> {
        let (events, culprit) = match of {
            SampleOf::Rejected => return self.latest_rejected(),
            SampleOf::Quarantine(id) => {
                let found = self.ledger.in_force().find(|quarantine| quarantine.id == id);
                let missing = || Error::NoQuarantine { model: self.dir.name().into(), wanted: id };
                (&found.ok_or_else(missing)?.events, None)
            }
            SampleOf::Incident(id) => {
                self.incident(id).map(|found| (&found.events, found.culprit.as_ref()))?
            }
        };
        let culprit =
            culprit.and_then(|text| text.parse::<Condition>().ok()?.matcher(&self.ledger.spec).ok());
        // The edges of a trouble are the least sure part of it.
        let skipped =
            events.count().saturating_sub(SAMPLE_ROWS as u64 * if culprit.is_some() { 10 } else { 1 }) / 2;
        let all = events.ranges().iter().flat_map(|&(first, last)| first..=last);
        let middle = all.skip(skipped as usize).skip_while(|&event| event <= self.ledger.base.place.events);
        let is_culprits =
            |block: &_, row| culprit.iter().all(|it: &Matcher| it.passes(block, row, it.place(block)));
        self.rows(middle.take(SEARCHED_EVENTS as usize), is_culprits)
    }

    /// The timeline says in which stretches to look. The newest come first.
    fn latest_rejected(&self) -> Result<Vec<Value>, Error> {
        let (ledger, horizon, mut rows) = (&self.ledger, self.ledger.base.place.events + 1, Vec::new());
        let stretches = ledger.tally.curve(ledger.spec.task, (horizon, u64::MAX), 1).stretches;
        for stretch in stretches.iter().rev().filter(|stretch| stretch.rejected > 0).take(SAMPLE_ROWS) {
            let (events, mut left) =
                (stretch.first_event.max(horizon)..=stretch.last_event, stretch.rejected);
            let is_among_the_last = |block: &eddy_core::Block, row| {
                block.rejection(row).inspect(|_| left = left.saturating_sub(1)).is_some()
                    && left < SAMPLE_ROWS as u64
            };
            rows.extend(self.rows(events, is_among_the_last)?.into_iter().rev());
            if rows.len() >= SAMPLE_ROWS {
                break;
            }
        }
        rows.truncate(SAMPLE_ROWS);
        Ok(rows)
    }

    /// The first few of `events`, which are in order, that are wanted.
    fn rows(
        &self,
        events: impl Iterator<Item = u64>,
        mut is_wanted: impl FnMut(&eddy_core::Block, usize) -> bool,
    ) -> Result<Vec<Value>, Error> {
        let (mut events, mut rows) = (events.peekable(), Vec::new());
        let Some(&first) = events.peek() else { return Ok(rows) };
        let mut blocks = Blocks::from(&self.dir, self.ledger.place_after(first - 1))?;
        while let Some(event) = events.next().filter(|_| rows.len() < SAMPLE_ROWS) {
            blocks.advance_to(event)?;
            let (block, row, mut line) =
                (&blocks.batch.block, (event - blocks.events.start) as usize, Vec::new());
            if is_wanted(block, row) {
                let notes = [
                    (write::EVENT, Cell::Number(event as f64)),
                    (write::ARRIVED, Cell::Word(blocks.arrived.to_string().into())),
                ];
                write::json_line(&mut line, block, row, &notes).map_err(Error::Output)?;
                rows.extend(serde_json::from_slice(&line).ok());
            }
        }
        Ok(rows)
    }
}
