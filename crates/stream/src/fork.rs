//! A new model from another's journal.

use std::ops::ControlFlow;
use std::sync::Arc;

use eddy_core::spec::GuardMode;
use eddy_core::{Batch, Model, Spec};
use eddy_store::ModelDir;
use jiff::{SignedDuration, Timestamp};

use crate::delivery::Delivery;
use crate::ids::ids_in;
use crate::ledger::{Cause, Deed};
use crate::{Access, Error, EventSet, Filter, Observer, Request, Retention, StoredModel, Tally, fold};

impl StoredModel {
    /// Learns the journal under `spec`, which has the same columns. Events keep their numbers and times of
    /// arrival, and the quarantines in force carry over. The new model appears only once it is whole.
    pub fn fork(&self, dir: &ModelDir, spec: &Spec, observer: &mut dyn Observer) -> Result<Self, Error> {
        let model = Model::new(spec)?;
        if !dir.create_whole(|draft| self.replay_into(draft, spec, model, observer))? {
            return Err(Error::ModelExists(dir.name().into()));
        }
        Self::open(dir, Access::Read)
    }

    fn replay_into(
        &self,
        dir: &ModelDir,
        spec: &Spec,
        model: Model,
        observer: &mut dyn Observer,
    ) -> Result<(), Error> {
        let (ledger, start) = (&self.ledger, self.ledger.base.place);
        let tally = Tally::after(spec, start.events - start.within);
        let mut fork = Self::create_from(dir, spec, model, tally, (Cause::Forked, start.time))?;
        let first = fork.ledger.tally.events + 1;
        fork.set_clock(Arc::new(move || start.time));
        // What was bad has been ruled on already.
        fork.set_guard(Some(GuardMode::Off), None)?;
        // The horizon must not pass an event before its quarantine has been carried over.
        fork.set_retention(Retention { max_age: SignedDuration::MAX, max_bytes: u64::MAX })?;
        fold::scan(&self.dir, start, ledger.tally.events, |found| {
            fork.last_time = fork.last_time.max(found.arrived);
            let rows = ids_in(spec, found.block).into_iter().flatten().zip(0..);
            let ids = rows.filter_map(|(id, row)| Some((id?, row))).collect();
            fork.deliver(
                &Batch::from(found.block.clone()),
                Delivery { ids, ..Delivery::default() },
                observer,
            )?;
            let tally = &fork.ledger.tally;
            observer.progress(tally.events, Some(&tally.scorer), false).map_err(Error::Output)?;
            Ok::<_, Error>(ControlFlow::Continue(()))
        })?;
        fork.set_clock(Arc::new(Timestamp::now));
        for quarantine in ledger.in_force() {
            let kept = quarantine.events.ranges().iter().filter(|(_, last)| *last >= first);
            let events: EventSet = kept.map(|&(from, last)| (from.max(first), last)).collect();
            if events.count() > 0 {
                let filter = Filter { events: Some(events.clone()), ..Filter::default() };
                let request = Request { by: quarantine.by.clone(), reason: None };
                fork.leave_out(
                    |events| Deed::Quarantine(events, filter),
                    events,
                    &request,
                    quarantine.reason.clone(),
                )?;
            }
        }
        fork.ledger.bookmarks.clone_from(&ledger.bookmarks);
        fork.ledger.topics.clone_from(&ledger.topics);
        fork.ledger.replaced.clone_from(&ledger.replaced);
        fork.ledger.retention = ledger.retention;
        fork.ledger.guard = ledger.guard.blank_copy(spec.task);
        fork.take_version(Cause::Forked, false)?;
        fork.commit()
    }
}
