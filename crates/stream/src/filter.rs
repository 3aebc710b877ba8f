//! Picks journalled events by number, by value and by time.

use std::fmt;
use std::ops::ControlFlow;
use std::str::FromStr;

use eddy_core::block::Place;
use eddy_core::{Block, Kind, Spec, Task};
use eddy_formats::value::{Notation, is_missing};
use eddy_formats::{resolve_column, time, write};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::fold::{self, Visit};
use crate::{Error, EventSet, StoredModel};

/// `COLUMN=VALUE`. An empty value matches a missing one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    pub column: String,
    pub value: String,
}

impl FromStr for Condition {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (column, value) = text.split_once('=').ok_or("expected COLUMN=VALUE")?;
        Ok(Self { column: column.trim().into(), value: value.trim().into() })
    }
}

/// Its parts combine with AND, and its ranges include both ends.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Filter {
    pub events: Option<EventSet>,
    pub conditions: Vec<Condition>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Times are those in the model's time column, and not those of arrival.
    pub event_time: bool,
    /// Times are those at which events were journalled, even if they had waited for a window before that.
    pub as_learned: bool,
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.event_time { "happened" } else { "arrived" };
        let mut parts: Vec<_> = self.events.iter().map(|events| format!("events {events}")).collect();
        parts.extend(self.conditions.iter().map(|Condition { column, value }| format!("{column}={value}")));
        parts.extend(self.since.map(|time| format!("{verb} since {time}")));
        parts.extend(self.until.map(|time| format!("{verb} until {time}")));
        f.write_str(&parts.join(", "))
    }
}

/// A test of one column, in the form that blocks hold its values.
enum Test {
    Missing,
    Between(f64, f64),
    Word(String),
    Sparse(Option<f64>, String),
}

/// A test of rows.
pub struct Matcher {
    column: String,
    test: Test,
}

impl Condition {
    pub fn matcher(&self, spec: &Spec) -> Result<Matcher, Error> {
        let (notation, value) =
            (Notation { decimal: None, date_order: spec.date_order }, self.value.as_str());
        let column = match resolve_column(&self.column, spec.columns.keys()) {
            Err(_) if spec.sparse => {
                let category = format!("{}={}", self.column, notation.word(value));
                return Ok(Matcher {
                    column: self.column.clone(),
                    test: Test::Sparse(notation.number(value), category),
                });
            }
            column => column?,
        };
        let exactly = |number: Option<f64>, wanted| {
            let refusal = || Error::BadCondition { column: column.clone(), value: value.into(), wanted };
            number.map(|number| Test::Between(number, number)).ok_or_else(refusal)
        };
        let test = match spec.columns[column] {
            _ if is_missing(value) => Test::Missing,
            Kind::Target if spec.task.has_classes() => Test::Word(write::label(value, spec.numeric_target)),
            Kind::Time => exactly(
                time::date(value, spec.date_order).or_else(|| time::since_epoch(notation.number(value)?)),
                "times",
            )?,
            kind if kind.is_number() => exactly(notation.number(value), "numbers")?,
            _ => Test::Word(notation.word(value).into()),
        };
        Ok(Matcher { column: column.clone(), test })
    }
}

impl Matcher {
    /// `None` if the block is older than the column.
    pub fn place(&self, block: &Block) -> Option<Place> {
        block.layout.place(&self.column)
    }

    pub fn passes(&self, block: &Block, row: usize, place: Option<Place>) -> bool {
        match (&self.test, place) {
            (Test::Sparse(number, category), _) => block.sparse.row(row).any(|at| {
                let found = block.sparse.names.get(at);
                found == category.as_bytes()
                    || (found == self.column.as_bytes() && Some(block.sparse.values[at]) == *number)
            }),
            (Test::Missing, place) => {
                block.rejection(row).is_none()
                    && place.is_none_or(|place| write::value(block, row, place).is_none())
            }
            (&Test::Between(low, high), Some(Place::Number(column))) => {
                (low..=high).contains(&block.numbers_of(row)[column])
            }
            (Test::Word(word), Some(Place::Word(column))) => block.word(row, column) == word.as_bytes(),
            (Test::Word(label), Some(Place::Number(_))) => {
                block.target(row).is_some_and(|class| block.classes[class as usize] == *label)
            }
            _ => false,
        }
    }
}

/// A filter's tests of cells, and its range of arrival.
pub(crate) struct Sieve {
    tests: Vec<Matcher>,
    pub since: Timestamp,
    pub until: Timestamp,
}

impl Sieve {
    pub fn places(&self, block: &Block) -> Vec<Option<Place>> {
        self.tests.iter().map(|test| test.place(block)).collect()
    }

    pub fn passes(&self, block: &Block, row: usize, places: &[Option<Place>]) -> bool {
        self.tests.iter().zip(places).all(|(test, &place)| test.passes(block, row, place))
    }
}

impl StoredModel {
    fn time_column(&self) -> Result<String, Error> {
        self.ledger.spec.time_column().map(String::from).ok_or_else(|| Error::NoEventTime(self.name().into()))
    }

    /// The first and last events that `filter` could match. It is refused if it asks for trimmed ones.
    fn reach(&self, filter: &Filter) -> Result<(u64, u64), Error> {
        let (base, events) = (self.ledger.base.place, self.ledger.tally.events);
        let first = filter.events.as_ref().and_then(EventSet::first);
        let last = filter.events.as_ref().and_then(EventSet::last).filter(|&last| last != u64::MAX);
        if let Some(wanted) = first.max(last).filter(|&wanted| wanted > events) {
            return Err(Error::NoSuchEvent { model: self.name().into(), wanted, events });
        }
        let too_early = |time: Option<Timestamp>| {
            !filter.event_time && base.events > 0 && time.is_some_and(|time| time < base.time)
        };
        if first.map_or(too_early(filter.since) || too_early(filter.until), |first| first <= base.events) {
            return Err(fold::beyond_horizon(&self.dir, &self.ledger));
        }
        Ok((first.unwrap_or(base.events + 1), last.unwrap_or(events)))
    }

    pub(crate) fn sieve(&self, filter: &Filter) -> Result<Sieve, Error> {
        let mut tests = filter
            .conditions
            .iter()
            .map(|condition| condition.matcher(&self.ledger.spec))
            .collect::<Result<Vec<_>, _>>()?;
        let (mut since, mut until) =
            (filter.since.unwrap_or(Timestamp::MIN), filter.until.unwrap_or(Timestamp::MAX));
        if filter.event_time {
            let test = Test::Between(since.as_microsecond() as f64, until.as_microsecond() as f64);
            tests.push(Matcher { column: self.time_column()?, test });
            (since, until) = (Timestamp::MIN, Timestamp::MAX);
        }
        Ok(Sieve { tests, since, until })
    }

    /// Visits each journalled event that `filter` matches, with its row.
    pub fn each_event<E>(
        &self,
        filter: &Filter,
        mut visit: impl FnMut(&Visit, usize) -> Result<(), E>,
    ) -> Result<(), E>
    where
        E: From<Error> + From<eddy_store::StoreError>,
    {
        let (first, last) = self.reach(filter)?;
        let sieve = self.sieve(filter)?;
        let (since, until) = (sieve.since, sieve.until);
        let before = self.ledger.places().filter(|place| place.events < first || place.time < since);
        let start = before.max_by_key(|place| place.position).unwrap_or(self.ledger.base.place);

        // What waits for a window arrives that long before it is journalled.
        let spec = &self.ledger.spec;
        let waits = (spec.task == Task::Decide || spec.label_window.is_some()) && !filter.as_learned;
        fold::scan(&self.dir, start, last, |found| {
            if found.arrived > until && !waits {
                return Ok(ControlFlow::Break(()));
            }
            let arrived = |row| {
                found
                    .joined
                    .get(row)
                    .filter(|_| waits)
                    .map_or(found.arrived, |one: &crate::delivery::Joined| one.asked)
            };
            let places = sieve.places(found.block);
            for row in (0..found.block.rows()).filter(|&row| (since..=until).contains(&arrived(row))) {
                let numbered = filter
                    .events
                    .as_ref()
                    .is_none_or(|events| events.contains(found.first_event + row as u64));
                if numbered && sieve.passes(found.block, row, &places) {
                    visit(&found, row)?;
                }
            }
            Ok(ControlFlow::Continue(()))
        })
    }

    /// The events that `filter` matches now.
    pub fn resolve(&self, filter: &Filter) -> Result<EventSet, Error> {
        let (_, last) = self.reach(filter)?;
        if let Filter { events: Some(events), since: None, until: None, conditions, .. } = filter
            && conditions.is_empty()
        {
            return Ok(events.ranges().iter().map(|&(first, end)| (first, end.min(last))).collect());
        }
        let mut set = EventSet::default();
        self.each_event::<Error>(filter, |found, row| {
            set.push(found.first_event + row as u64, found.first_event + row as u64);
            Ok(())
        })?;
        Ok(set)
    }
}
