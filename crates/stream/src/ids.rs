//! The ids that have been learned lately, so that an event which comes again is learned once.

use std::collections::VecDeque;

use eddy_core::block::Place;
use eddy_core::{Block, Spec};
use eddy_store::journal::Frames;

use crate::delivery::{Delivery, Id};
use crate::record::Record;
use crate::{Error, StoredModel};

const MOST_IDS: usize = 1_000_000;
/// Which bounds how much journal is read to find them again.
const MOST_EVENTS: u64 = 10_000_000;

/// What came under an id.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Known {
    pub first: u64,
    pub last: u64,
    /// For a request of many rows, how many of its lines have been taken.
    pub lines: u64,
}

#[derive(Default)]
pub(crate) struct Ids {
    known: foldhash::HashMap<Id, Known>,
    order: VecDeque<(Id, u64)>,
}

/// The id of each row, if the spec has a column for them.
pub fn ids_in(spec: &Spec, block: &Block) -> Option<Vec<Option<Id>>> {
    let Place::Word(column) = block.layout.place(spec.id.as_deref()?)? else { return None };
    let id = |row| Some(block.word(row, column)).filter(|word| !word.is_empty()).map(Id::of);
    Some((0..block.rows()).map(id).collect())
}

impl Ids {
    pub fn get(&self, id: &Id) -> Option<Known> {
        self.known.get(id).copied()
    }

    pub fn insert_event(&mut self, id: Id, event: u64) {
        self.insert(id, Known { first: event, last: event, lines: 0 });
    }

    fn insert(&mut self, id: Id, known: Known) {
        if self.known.insert(id, known).is_none_or(|earlier| earlier.last != known.last) {
            self.order.push_back((id, known.last));
        }
        while let Some(&(oldest, then)) = self.order.front()
            && (self.order.len() > MOST_IDS || then + MOST_EVENTS < known.last)
        {
            self.order.pop_front();
            if self.known.get(&oldest).is_some_and(|found| found.last == then) {
                self.known.remove(&oldest);
            }
        }
    }

    /// Takes in a frame of `rows` events, which came after `before` others.
    pub fn note(&mut self, delivery: &Delivery, before: u64, rows: u64) {
        delivery.ids.iter().for_each(|&(id, row)| self.insert_event(id, before + 1 + u64::from(row)));
        if let Some((ids @ [_, with_body], lines)) = delivery.request {
            let first = self.get(&with_body).map_or(before + 1, |earlier| earlier.first);
            ids.into_iter().for_each(|id| self.insert(id, Known { first, last: before + rows, lines }));
        }
    }
}

impl StoredModel {
    /// They are read from the journal when they are first needed.
    pub(crate) fn ids(&mut self) -> Result<&Ids, Error> {
        let ids = self.ids.take().map_or_else(|| self.read_ids(), Ok)?;
        Ok(self.ids.insert(ids))
    }

    pub fn forget_ids(&mut self) {
        self.ids = None;
    }

    fn read_ids(&self) -> Result<Ids, Error> {
        let (mut ids, mut payload) = (Ids::default(), Vec::new());
        let Some(first) = self.ledger.first_with_id else { return Ok(ids) };
        let start = self.ledger.place_after(self.ledger.tally.events.saturating_sub(MOST_EVENTS).max(first));
        let (mut frames, mut before) =
            (Frames::open(&self.dir, start.position)?, start.events - start.within);
        while frames.next(&mut payload)?.is_some() {
            let damage = |error| frames.damage(error);
            if let (Record::Events { delivery, .. }, body) = Record::decode(&payload).map_err(damage)? {
                let rows = body.rows().map_err(damage)?;
                ids.note(&delivery, before, rows);
                before += rows;
            }
        }
        Ok(ids)
    }

    /// Whether an event with this id stands. One that is quarantined does not, so it can be sent again, corrected.
    pub(crate) fn has_event(&mut self, id: &Id) -> Result<bool, Error> {
        let known = self.ids()?.get(id);
        Ok(known.is_some_and(|known| !self.ledger.in_force().any(|one| one.events.contains(known.first))))
    }
}
