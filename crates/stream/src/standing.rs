//! Quarantines that go on taking events as they come: blocks, pauses, and those that cover what was waiting.

use eddy_core::Block;
use eddy_core::spec::GuardMode;
use jiff::Timestamp;

use crate::delivery::Joined;
use crate::fold::Blocks;
use crate::ledger::{Deed, Quarantine};
use crate::{Change, Condition, Error, EventSet, Filter, Request, StoredModel};

impl StoredModel {
    /// Quarantines the matching events as they arrive, and those that have arrived `since` a time.
    pub fn block(
        &mut self,
        conditions: Vec<Condition>,
        since: Option<Timestamp>,
        request: &Request,
    ) -> Result<Change, Error> {
        let is_same = |one: &&Quarantine| {
            one.block().is_some_and(|own| {
                own.conditions == conditions && since.is_none_or(|since| own.since <= Some(since))
            })
        };
        if let Some(same) = self.ledger.in_force().find(is_same) {
            return Ok(Change { quarantine: Some(same.id), events: same.events.clone(), redundant: true });
        }
        let asked =
            format!("block of {}", Filter { conditions: conditions.clone(), since, ..Filter::default() });
        let filter = Filter { conditions, since: since.or(Some(self.now())), ..Filter::default() };
        let events = if since.is_some() {
            self.resolve(&filter)?
        } else {
            self.sieve(&filter).map(|_| EventSet::default())?
        };
        self.act(Deed::Block(events.clone(), filter), request, asked)?;
        Ok(Change { quarantine: Some(self.ledger.quarantines_made), events, redundant: false })
    }

    /// Lets new events past a block. What it has taken stays out. Returns whether it was still blocking.
    pub fn unblock(&mut self, id: u64, request: &Request) -> Result<bool, Error> {
        self.check_quarantine(id)?;
        let blocks = self.ledger.in_force().any(|one| one.id == id && one.block().is_some());
        blocks
            .then(|| self.act(Deed::Unblock(id), request, format!("end of block {id}")))
            .transpose()
            .map(|_| blocks)
    }

    /// Stops learning, or goes on and learns all that came meanwhile. Returns whether that changed anything.
    pub fn set_paused(&mut self, paused: bool, request: &Request) -> Result<bool, Error> {
        let is_new = paused != self.ledger.pause().is_some();
        let deed = if paused { Deed::Pause } else { Deed::Resume };
        is_new.then(|| self.act(deed, request, String::new())).transpose().map(|_| is_new)
    }

    /// The rows that a quarantine takes, by when each arrived.
    fn rows_under(
        &self,
        quarantine: &Quarantine,
        block: &Block,
        arrived: impl Fn(usize) -> Timestamp,
    ) -> Result<Vec<usize>, Error> {
        let Some((filter, until)) = &quarantine.filter else { return Ok(Vec::new()) };
        let sieve = self.sieve(filter)?;
        let (places, times) = (sieve.places(block), sieve.since..=sieve.until.min(*until));
        Ok((0..block.rows())
            .filter(|&row| times.contains(&arrived(row)) && sieve.passes(block, row, &places))
            .collect())
    }

    /// Whether each of some rows that wait will be quarantined when it becomes an event.
    pub(crate) fn covered(
        &self,
        block: &Block,
        asked: impl Fn(usize) -> Timestamp,
    ) -> Result<Vec<bool>, Error> {
        let mut covered = vec![false; block.rows()];
        for quarantine in self.ledger.in_force() {
            self.rows_under(quarantine, block, &asked)?.into_iter().for_each(|row| covered[row] = true);
        }
        Ok(covered)
    }

    /// Adds the events of a block that has just been journalled to the quarantines that take them, and returns those.
    pub(crate) fn take_arrivals(
        &mut self,
        block: &Block,
        arrived: Timestamp,
        joined: &[Joined],
    ) -> Result<EventSet, Error> {
        let (first, mut taken) = (self.ledger.tally.events + 1, Vec::new());
        for at in 0..self.ledger.quarantines.len() {
            let quarantine = &self.ledger.quarantines[at];
            if quarantine.released.is_some() || joined.is_empty() && !quarantine.is_open_ended() {
                continue;
            }
            for row in
                self.rows_under(quarantine, block, |row| joined.get(row).map_or(arrived, |one| one.asked))?
            {
                let event = first + row as u64;
                self.ledger.quarantines[at].events.push(event, event);
                taken.push((event, event));
            }
        }
        Ok(taken.into_iter().collect())
    }

    /// Learns the events of a pause that has just ended, from `first` on, as if they came now, so that the guard sees them.
    pub(crate) fn learn_backlog(&mut self, first: u64) -> Result<(), Error> {
        debug_assert_ne!(self.ledger.guard.mode(), GuardMode::Off);
        let (model, tally) = (self.fold(first - 1, self.ledger.actions)?, self.ledger.tally.clone());
        self.set_model(model);
        // They were scored when they were served, so these scores are thrown away.
        self.ledger.tally.events = first - 1;
        let mut blocks = Blocks::from(&self.dir, self.ledger.place_after(first - 1))?;
        while self.ledger.tally.events < tally.events {
            blocks.advance_to(self.ledger.tally.events + 1)?;
            blocks.batch.tokenise();
            self.learn_guarded(&blocks.batch, (&[], &self.ledger.quarantined()), &mut ())?;
        }
        self.ledger.tally = tally;
        Ok(())
    }
}
