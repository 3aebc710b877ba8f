//! The model that answers during an incident, and its version.

use eddy_core::{Fingerprint, Model};
use eddy_store::snapshots::Shelf;

use crate::ledger::{Cause, Point, Version};
use crate::{Error, StoredModel};

impl StoredModel {
    pub(super) fn load_held(&mut self) -> Result<(), Error> {
        let frozen_at = self.ledger.guard.inquiry.as_ref().map(|inquiry| inquiry.frozen_at);
        match frozen_at {
            Some(frozen_at) if self.held.is_none() => {
                let frozen = self.fold(frozen_at, self.ledger.actions)?;
                self.held = self.ledger.guard.inquiry.as_ref().map(|inquiry| inquiry.hold(frozen));
            }
            Some(_) => {}
            None => self.held = None,
        }
        Ok(())
    }

    /// The model that answers: during an incident it may be one from before the trouble.
    pub fn serving_model(&mut self) -> Result<&Model, Error> {
        if self.ledger.guard.serving().is_none() {
            return self.model();
        }
        self.load_held()?;
        Ok(&self.held.as_ref().expect("an inquiry's model has just been loaded").server)
    }

    /// Whether the held model answers, and no version holds it as it now is.
    pub(super) fn held_is_unversioned(&self) -> bool {
        let version = self.ledger.guard.held_version().and_then(|number| self.version(number).ok());
        let is_current = version.is_some_and(|held| self.ledger.is_on_fold(&held.point, self.ledger.actions));
        self.ledger.guard.serving().is_some() && !is_current
    }

    /// Gives the held model a version of its own, and lets go of those that no longer serve.
    pub(crate) fn version_held(&mut self) -> Result<(), Error> {
        let frozen_at = self.ledger.guard.serving().map(|inquiry| inquiry.frozen_at);
        if let Some(frozen_at) = frozen_at.filter(|_| self.held_is_unversioned()) {
            let model = self.fold(frozen_at, self.ledger.actions)?;
            let number = self.push_held_version(frozen_at, &model)?;
            self.ledger.guard.inquiry.iter_mut().for_each(|inquiry| inquiry.version = Some(number));
        }
        let wanted = self.ledger.guard.inquiry.as_ref().and_then(|inquiry| inquiry.version);
        for version in self.ledger.versions.iter_mut().filter(|version| version.cause == Cause::Held) {
            version.pinned = Some(version.number) == wanted;
        }
        Ok(())
    }

    /// Adds a pinned version of `model`, the fold after `events` events. A version of now must follow it.
    fn push_held_version(&mut self, events: u64, model: &Model) -> Result<u64, Error> {
        let (bytes, newest) = (model.to_bytes(), self.ledger.newest());
        let (number, revision, actions) = (newest.number + 1, newest.revision, self.ledger.actions);
        let point =
            Point { place: self.ledger.place_after(events), actions, fingerprint: Fingerprint::of(&bytes) };
        self.snapshots.save(Shelf::Kept, point.fingerprint, bytes)?;
        let (learned, cause) = (model.learned(), Cause::Held);
        self.ledger.versions.push(Version {
            number,
            point,
            learned,
            cause,
            pinned: true,
            on_sled: false,
            repaired: None,
            revision,
        });
        self.ledger
            .history
            .iter_mut()
            .filter(|entry| entry.version == number)
            .for_each(|entry| entry.version += 1);
        Ok(number)
    }
}
