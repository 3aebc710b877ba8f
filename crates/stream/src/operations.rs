//! What an operator can do to a model. Each is journalled with who, when and why.
//!
//! A repair is worked out first and journalled after, so one that fails or is killed has not
//! happened. Asking again for what is already so changes nothing.

use eddy_core::bandit::Terms;
use eddy_core::{SpecError, codec};
use eddy_formats::labelling;
use jiff::{SignedDuration, Timestamp};

use crate::ledger::{Action, Deed, EDDY};
use crate::record::Record;
use crate::{Error, EventSet, Filter, StoredModel, fold};

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub by: String,
    /// Without one, the reason says what was asked for.
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RollbackTo {
    Version(u64),
    Arrival(Timestamp),
    EventTime(Timestamp),
}

/// What an operation came to.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Change {
    pub quarantine: Option<u64>,
    pub events: EventSet,
    /// It was already so.
    pub redundant: bool,
}

impl StoredModel {
    /// Takes past events out, and keeps all that was learned from the others.
    pub fn quarantine(&mut self, filter: &Filter, request: &Request) -> Result<Change, Error> {
        match self.resolve(filter)? {
            // Predictions that wait for their labels may match, though no event does yet.
            events if events.count() == 0 && (filter.events.is_some() || !self.dir.joins().exists()) => {
                Err(Error::NothingMatches(self.name().into()))
            }
            events => self.leave_out(
                |events| Deed::Quarantine(events, filter.clone()),
                events,
                request,
                filter.to_string(),
            ),
        }
    }

    /// Whether it is a bandit that has made decisions of its own, of which some may be open.
    pub(crate) fn has_decisions(&self) -> bool {
        self.ledger.spec.bandit.is_some() && self.dir.joins().exists()
    }

    /// Quarantines everything since a version or a time. Other quarantines stay in force.
    pub fn rollback(&mut self, to: RollbackTo, request: &Request) -> Result<Change, Error> {
        let (events, asked, filter) = match to {
            RollbackTo::Version(number) => {
                let first = match self.version(number) {
                    Err(_) if number < self.ledger.versions[0].number => 0,
                    version => version?.point.place.events + 1,
                };
                if first <= self.ledger.base.place.events {
                    return Err(fold::beyond_horizon(&self.dir, &self.ledger));
                }
                (
                    EventSet::range(first, self.ledger.tally.events),
                    format!("rollback to version {number}"),
                    Filter::default(),
                )
            }
            RollbackTo::Arrival(time) | RollbackTo::EventTime(time) => {
                let since = Some(time.saturating_add(SignedDuration::from_micros(1)).unwrap_or(time));
                let (event_time, as_learned) =
                    (matches!(to, RollbackTo::EventTime(_)), self.ledger.spec.bandit.is_none());
                let filter = Filter { since, event_time, as_learned, ..Filter::default() };
                (self.resolve(&filter)?, format!("rollback to {time}"), filter)
            }
        };
        // A bandit's open decisions are its newest, and would bring back what is being undone.
        let filter = self.has_decisions().then_some(filter);
        match (events.count(), &filter) {
            (0, None) => Ok(Change { redundant: true, ..Change::default() }),
            _ => self.leave_out(|events| Deed::Rollback(events, filter), events, request, asked),
        }
    }

    pub(crate) fn leave_out(
        &mut self,
        deed: impl FnOnce(EventSet) -> Deed,
        events: EventSet,
        request: &Request,
        asked: String,
    ) -> Result<Change, Error> {
        let deed = deed(events.clone());
        let may_take_joins = deed.standing_filter().is_some() && self.dir.joins().exists();
        if let Some(same) = self
            .ledger
            .in_force()
            .find(|quarantine| quarantine.events == events && quarantine.block().is_none() && !may_take_joins)
        {
            return Ok(Change { quarantine: Some(same.id), events, redundant: true });
        }
        self.act(deed, request, asked)?;
        Ok(Change { quarantine: Some(self.ledger.quarantines_made), events, redundant: false })
    }

    pub(crate) fn check_quarantine(&self, id: u64) -> Result<(), Error> {
        match (1..=self.ledger.quarantines_made).contains(&id) {
            true => Ok(()),
            false => Err(Error::NoQuarantine { model: self.name().into(), wanted: id }),
        }
    }

    /// Lifts a quarantine or undoes a rollback.
    pub fn release(&mut self, id: u64, request: &Request) -> Result<Change, Error> {
        self.check_quarantine(id)?;
        let Some(events) =
            self.ledger.in_force().find(|quarantine| quarantine.id == id).map(|found| found.events.clone())
        else {
            return Ok(Change { quarantine: Some(id), redundant: true, ..Change::default() });
        };
        if events.count() > 0
            && events.count_within(&self.ledger.replaced) == events.count()
            && self.ledger.in_force().all(|one| one.id != id || one.by == EDDY)
        {
            return Err(Error::BadOrder(format!(
                "the events of quarantine {id} have been sent again under their ids, and would be learned twice"
            )));
        }
        self.act(Deed::Release(id), request, format!("release of quarantine {id}"))?;
        Ok(Change { quarantine: Some(id), events, redundant: false })
    }

    /// Quarantines the events that an incident is about, which ends it if it is open.
    pub fn quarantine_incident(&mut self, id: u64, request: &Request) -> Result<Change, Error> {
        let incident = self.ledger.guard.incidents().iter().find(|incident| incident.id == id);
        if let Some(reach) = incident.and_then(|incident| incident.reach.clone()) {
            return self.quarantine(&reach, request);
        }
        let events = self.events_of_incident(id)?;
        self.leave_out(|events| Deed::Answer(id, events), events, request, format!("incident {id}"))
    }

    /// Settles the open incidents as drift, and returns their numbers.
    pub fn accept(&mut self, request: &Request) -> Result<Vec<u64>, Error> {
        let open: Vec<_> = self.ledger.guard.open_incidents().map(|incident| incident.id).collect();
        if !open.is_empty() {
            let named: Vec<_> = open.iter().map(|id| format!("incident {id}")).collect();
            self.act(Deed::Accept, request, named.join(", "))?;
        }
        Ok(open)
    }

    /// Gives a bandit's policy this share of the decisions that name a baseline action. Returns whether that changed anything.
    pub fn set_rollout(&mut self, share: f64, request: &Request) -> Result<bool, Error> {
        let task = self.ledger.spec.task;
        let terms = self.ledger.spec.bandit.ok_or(SpecError::NotABandit { key: "rollout", task })?;
        let is_new = [terms.rollout, self.ledger.rollout()] != [Terms::checked_rollout(share)?; 2];
        if is_new {
            self.act(Deed::Rollout(share), request, format!("from {}", terms.rollout))?;
        }
        Ok(is_new)
    }

    /// Sets the chance from which the positive class is the answer. Returns whether that changed anything.
    pub fn set_threshold(&mut self, threshold: f64, request: &Request) -> Result<bool, Error> {
        let (was, threshold) =
            (self.ledger.spec.threshold, labelling::checked_threshold(&self.ledger.spec, threshold)?);
        if was != Some(threshold) {
            self.act(
                Deed::Threshold(threshold),
                request,
                was.map_or(String::new(), |was| format!("from {was}")),
            )?;
        }
        Ok(was != Some(threshold))
    }

    /// Takes a version now. A pinned one is kept until it is unpinned.
    pub fn snapshot(&mut self, pin: bool, request: &Request) -> Result<u64, Error> {
        self.act(Deed::Snapshot { pin }, request, String::new())?;
        Ok(self.ledger.newest().number)
    }

    pub fn unpin(&mut self, number: u64, request: &Request) -> Result<(), Error> {
        if self.version(number)?.pinned {
            self.act(Deed::Unpin(number), request, String::new())
        } else {
            Ok(())
        }
    }

    pub(crate) fn act(&mut self, deed: Deed, request: &Request, asked: String) -> Result<(), Error> {
        let action = Action {
            time: self.now(),
            by: request.by.clone(),
            reason: request.reason.clone().unwrap_or(asked),
            deed,
        };
        let frame = codec::to_vec(&Record::Action(action.clone()));
        let (cause, pin) = self.apply_action(action)?;
        self.append(&[&frame])?;
        self.take_version(cause, pin)?;
        self.commit()
    }
}
