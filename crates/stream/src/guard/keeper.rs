//! Opens and closes incidents on a stored model, between one event and the next.

use eddy_core::Batch;
use eddy_core::spec::GuardMode;

use super::cohorts::Shortfall;
use super::columns::{Sighting, Suspect};
use super::held::Hearing;
use super::inquiry::Inquiry;
use super::post::{Post, SAME_TROUBLE, Stir};
use super::review::Review;
use super::ruling::Ruling;
use super::{Outcome, Subject, wording};
use crate::delivery::Joined;
use crate::fold::Replay;
use crate::learning::Pass;
use crate::ledger::{Action, Cause, Deed};
use crate::{Error, EventSet, Observer, StoredModel};

/// Who the guard's quarantines are by.
const GUARD: &str = "guard";
/// For this many events after it has had to be undone, a learner does not run ahead.
const CALM: u64 = 20_000;

impl StoredModel {
    /// Learns a journalled block but for the events that are spared, and says how many that was. The guard may repair the model on the way.
    pub(crate) fn learn_guarded(
        &mut self,
        batch: &Batch,
        (joined, spared): (&[Joined], &EventSet),
        observer: &mut dyn Observer,
    ) -> Result<u64, Error> {
        let mut pass = Pass::new(batch, (joined, spared), observer);
        while !pass.is_done() {
            self.load_held()?;
            let mut held = self.held.take();
            // An incident stops the learner often, and each stop would undo what it had run ahead to.
            let is_calm = self.ledger.tally.events >= self.calm_from
                && self.ledger.guard.open_incidents().next().is_none();
            pass.threads = if is_calm { self.threads } else { 1 };
            let (model, ledger) = self.loaded()?;
            if ledger.guard.mode == GuardMode::Off {
                ledger.tally.go_on(model, &mut pass, &mut ());
                continue;
            }
            let mut post =
                Post::new(&mut ledger.guard, held.as_mut(), batch, ledger.spec.default_target.as_deref());
            ledger.tally.go_on(model, &mut pass, &mut post);
            let stir = post.stir;
            self.held = held;
            if pass.has_overrun {
                let now = self.ledger.tally.events;
                (*self.loaded()?.0, self.calm_from) = (self.replay_to(now)?.model, now + CALM);
            }
            self.answer(stir, pass.observer)?;
        }
        self.update_incident()?;
        let learned = pass.learned;
        pass.finish().map(|()| learned).map_err(Error::Output)
    }

    fn answer(&mut self, stir: Stir, observer: &mut dyn Observer) -> Result<(), Error> {
        let Stir {
            onset,
            sighting: Sighting { suspects, new_categories },
            inquiry_is_due,
            shares_are_due,
            labels_are_short,
        } = stir;
        let now = self.ledger.tally.events;
        if shares_are_due {
            self.note_shares(observer);
        }
        if !new_categories.is_empty() {
            self.note_categories(&new_categories, observer);
        }
        if labels_are_short {
            let (shortfall, open) = (self.ledger.guard.cohorts.shortfall, self.ledger.guard.inquiry.as_ref());
            open.map(|open| open.incident)
                .map_or(Ok(()), |id| self.conclude(id, Outcome::Dismissed, observer))?;
            self.open_inquiry((shortfall.first, Some(shortfall)), Vec::new(), observer)
        } else if let Some(rows) = suspects.iter().map(Suspect::window).max() {
            self.open_inquiry((now.saturating_sub(rows) + 1, None), suspects, observer)
        } else if let Some(onset) = onset {
            self.open_inquiry((onset, None), Vec::new(), observer)
        } else if inquiry_is_due {
            self.study().and_then(|()| self.rule(observer))
        } else {
            Ok(())
        }
    }

    pub(super) fn announce(&mut self, id: u64, observer: &mut dyn Observer) {
        self.has_news = true;
        observer.incident(self.ledger.guard.incident(id));
    }

    /// Opens an inquiry, or starts the open one again with more suspects.
    fn open_inquiry(
        &mut self,
        (mut onset, shortfall): (u64, Option<Shortfall>),
        mut suspects: Vec<Suspect>,
        observer: &mut dyn Observer,
    ) -> Result<(), Error> {
        let (now, guard) = (self.ledger.tally.events, &mut self.ledger.guard);
        let (mut before, mut incident) = (guard.watch.clone(), None);
        before.columns.forget(&suspects);
        if let Some(earlier) = guard.inquiry.take_if(|earlier| now <= earlier.trail.onset + SAME_TROUBLE) {
            (before, incident, onset) =
                (earlier.before, Some(earlier.incident), onset.min(earlier.trail.onset));
            before.columns.forget(&suspects);
            suspects.extend(earlier.suspects);
        } else if let Some((id, is_minor)) =
            guard.inquiry.as_ref().map(|open| (open.incident, open.is_minor()))
        {
            self.conclude(id, if is_minor { Outcome::Dismissed } else { Outcome::Drift }, observer)?;
        }
        let suspects = Suspect::clearest(suspects);
        let subject = if suspects.is_empty() { Subject::Labels } else { Subject::Inputs };
        let id = incident.unwrap_or_else(|| self.ledger.guard.open(subject, now, self.last_time));
        self.ledger.guard.incident(id).subject = subject;

        // The onset is a guess, and a model that goes stale quickly cannot afford a wide margin.
        let margin = if before.labels.usual().restless { 32 } else { 256 };
        let frozen_at = onset.saturating_sub(margin).max(self.ledger.base.place.events);
        let Replay { model: mut live, mut walk } = self.replay_to(frozen_at)?;
        let mut inquiry = Inquiry::new(id, before, suspects, (onset, now), (frozen_at, &live));
        let mut held = inquiry.hold(live.clone());
        walk.run_to(now, |batch, rows| {
            let (mut cursor, mut hearing) = (live.cursor(batch), Hearing::new(&mut held, batch, &inquiry));
            for (event, row) in rows.filter(|&(_, row)| batch.block.rejection(row).is_none()) {
                live.learn(&mut cursor, row);
                inquiry.see(&mut hearing, event, row, cursor.label(row), &cursor.prediction);
            }
        })?;
        // The first estimate of the trouble is only as good as the onset.
        inquiry.trail.locate();
        inquiry.shortfall = shortfall;
        (self.ledger.guard.inquiry, self.held) = (Some(Box::new(inquiry)), Some(held));
        self.study()?;
        self.update_incident()?;
        self.announce(id, observer);
        self.rule(observer)
    }

    fn with_review<T>(
        &mut self,
        read: impl FnOnce(&mut Review) -> Result<T, eddy_store::StoreError>,
    ) -> Result<Option<T>, Error> {
        self.load_held()?;
        let (dir, ledger, recent) =
            (&self.dir, &self.ledger, self.shortcuts.iter().map(|(place, _)| *place).collect());
        let open = ledger.guard.inquiry.as_deref().zip(self.held.as_mut());
        Ok(open
            .map(|(inquiry, held)| read(&mut Review { dir, ledger, recent, inquiry, judge: &mut held.judge }))
            .transpose()?)
    }

    /// Weighs the trouble, and reads the journal if it has grown or is about to be judged.
    fn study(&mut self) -> Result<(), Error> {
        let guard = &mut self.ledger.guard;
        let Some((inquiry, held)) = guard.inquiry.as_mut().zip(self.held.as_ref()) else { return Ok(()) };
        inquiry.weigh(held.judge.classes().len());
        inquiry.decide_hold(guard.hold);
        let findings = &inquiry.findings;
        if findings.are_current(inquiry) || !findings.are_stale(inquiry) && inquiry.ruling() == Ruling::GoOn {
            return Ok(());
        }
        let (findings, guard) = (self.with_review(|review| review.findings())?, &mut self.ledger.guard);
        if let Some((inquiry, findings)) = guard.inquiry.as_mut().zip(findings) {
            // A producer that many rows have pointed to is not cleared by one noisy count.
            let earlier = std::mem::replace(&mut inquiry.findings, findings);
            if earlier.has_one_bad_producer()
                && inquiry.findings.culprit.is_none()
                && inquiry.length() > 2048.0
            {
                inquiry.findings.culprit = earlier.culprit;
            }
            inquiry.decide_hold(guard.hold);
        }
        Ok(())
    }

    fn rule(&mut self, observer: &mut dyn Observer) -> Result<(), Error> {
        let guard = &mut self.ledger.guard;
        let Some(inquiry) = &mut guard.inquiry else { return Ok(()) };
        let (id, ruling, was_burst) = (inquiry.incident, inquiry.ruling(), inquiry.was_burst());
        if inquiry.needs_operator(guard.hold) && !std::mem::replace(&mut inquiry.has_called_operator, true) {
            guard.incident(id).needs_operator = true;
            self.update_incident()?;
            self.announce(id, observer);
        }
        match ruling {
            Ruling::GoOn => Ok(()),
            Ruling::Ended => {
                self.conclude(id, if was_burst { Outcome::Burst } else { Outcome::Dismissed }, observer)
            }
            Ruling::Close(outcome) => self.conclude(id, outcome, observer),
        }
    }

    /// Brings the inquiry's incident up to date.
    fn update_incident(&mut self) -> Result<(), Error> {
        let Some(inquiry) = &self.ledger.guard.inquiry else { return Ok(()) };
        let (first, last) = inquiry.span();
        self.describe(EventSet::range(
            first,
            if inquiry.seems_over() { last } else { self.ledger.tally.events },
        ))
    }

    fn describe(&mut self, events: EventSet) -> Result<(), Error> {
        let (model, ledger) = self.loaded()?;
        let Some((inquiry, span)) = ledger.guard.inquiry.as_ref().zip(events.span()) else {
            return Ok(());
        };
        let summary = wording::sentence(inquiry, &ledger.spec.target, model.classes(), span);
        let (culprit, id) = (inquiry.findings.culprit.as_ref().map(wording::condition), inquiry.incident);
        let incident = ledger.guard.incident(id);
        (incident.events, incident.summary, incident.culprit) = (events, summary, culprit);
        Ok(())
    }

    fn conclude(&mut self, id: u64, outcome: Outcome, observer: &mut dyn Observer) -> Result<(), Error> {
        self.update_incident()?;
        if outcome == Outcome::Burst
            && let Some(events) = self.with_review(|review| review.bad_events())?
        {
            self.describe(events)?;
        }
        let (now, guard) = (self.ledger.tally.events, &mut self.ledger.guard);
        let incident = guard.close(id, outcome, now).clone();
        if outcome == Outcome::Burst && guard.mode == GuardMode::Repair {
            let deed = Deed::Answer(id, incident.events);
            self.apply_action(Action {
                time: self.last_time,
                by: GUARD.into(),
                reason: incident.summary,
                deed,
            })?;
        } else if outcome == Outcome::Burst {
            // A model that was not repaired takes a while to recover, which is no new trouble.
            guard.watch.labels.excused = now + incident.events.count().min(5000);
        }
        self.announce(id, observer);
        Ok(())
    }

    /// The events that an incident is about. One that is still open reaches to the last event.
    pub(crate) fn events_of_incident(&mut self, id: u64) -> Result<EventSet, Error> {
        let guard = &self.ledger.guard;
        let Some(incident) = guard.incidents.iter().find(|incident| incident.id == id).cloned() else {
            return Err(Error::NoIncident { model: self.name().into(), wanted: id });
        };
        let inquiry = guard.inquiry.as_ref().filter(|inquiry| inquiry.incident == id);
        if inquiry.is_some_and(|inquiry| inquiry.findings.has_one_bad_producer()) {
            return Ok(self.with_review(|review| review.bad_events())?.unwrap_or_default());
        }
        Ok(incident.events)
    }

    /// Journals what the guard has decided since the last checkpoint. It is called between frames.
    pub(crate) fn journal_verdicts(&mut self) -> Result<(), Error> {
        let (has_news, newest) = (std::mem::take(&mut self.has_news), self.ledger.newest().point);
        // One alarm makes the next likely, and that one will replay from the last version.
        let is_far =
            has_news && self.ledger.tally.events >= newest.place.events + crate::pipeline::ROUND_EVENTS;
        if newest.actions != self.ledger.actions {
            self.take_version(Cause::Quarantine, false)
        } else if is_far || self.held_is_unversioned() {
            self.take_version(Cause::Learning, false)
        } else if has_news {
            self.journal_ledger()
        } else {
            Ok(())
        }
    }
}
