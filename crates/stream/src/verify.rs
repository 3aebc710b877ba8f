//! Checks every checksum, replays the journal and compares fingerprints.

use eddy_core::Fingerprint;
use eddy_store::journal::Frames;
use eddy_store::snapshots::Shelf;
use serde::Serialize;

use crate::fold::Replay;
use crate::ledger::{Point, Version};
use crate::record::Record;
use crate::{Error, StoredModel};

#[derive(Debug, Clone, Default, Serialize)]
pub struct Verification {
    pub events: u64,
    pub replayed_events: u64,
    pub frames: u64,
    pub fingerprint: Fingerprint,
    /// How many versions the replay passed, and matched.
    pub versions_matched: u64,
    /// How many snapshots were missing or damaged, and have been written again.
    pub snapshots_rebuilt: u64,
    /// Versions that an earlier revision of the learner wrote, which replay cannot be held to.
    pub other_arithmetic: Vec<u64>,
}

impl Version {
    /// Each snapshot that should exist for this version.
    fn snapshots(&self) -> impl Iterator<Item = (Shelf, Point)> + use<> {
        let own = [self.pinned.then_some(Shelf::Kept), self.on_sled.then_some(Shelf::Sled)];
        let point = self.point;
        own.into_iter()
            .flatten()
            .map(move |shelf| (shelf, point))
            .chain(self.repaired.map(|point| (Shelf::Sled, point)))
    }
}

impl StoredModel {
    /// Opened for writing, this also rebuilds any snapshot that is missing or damaged.
    pub fn verify(&mut self) -> Result<Verification, Error> {
        let (events, actions) = (self.ledger.tally.events, self.ledger.actions);
        let mut found = Verification { events, frames: self.check_frames()?, ..Verification::default() };
        let mut replay = Replay::from_base(&self.dir, &self.ledger, &mut self.snapshots, actions)?;
        found.replayed_events = events - replay.walk.events;
        let revision = self.ledger.spec.revision()?;

        for version in self.ledger.versions.clone() {
            let on_fold = |point: &Point| {
                point.place.events >= replay.walk.events && self.ledger.is_on_fold(point, actions)
            };
            let recorded = [Some(version.point), version.repaired].into_iter().flatten().find(on_fold);
            if version.revision != revision {
                found.other_arithmetic.push(version.number);
            }
            if let Some(point) = recorded.filter(|_| found.other_arithmetic.is_empty()) {
                replay.run_to(point.place.events)?;
                compare(point.place.events, point.fingerprint, replay.model.fingerprint())?;
                found.versions_matched += u64::from(version.number > 0);
            }
            for (shelf, point) in version.snapshots() {
                found.snapshots_rebuilt += u64::from(self.rebuild(shelf, &point)?);
            }
        }
        replay.run_to(events)?;
        found.fingerprint = self.model()?.fingerprint();
        if found.other_arithmetic.is_empty() {
            compare(events, found.fingerprint, replay.model.fingerprint())?;
        }
        self.commit()?;
        Ok(found)
    }

    fn check_frames(&self) -> Result<u64, Error> {
        let (mut frames, mut payload) =
            (Frames::open(&self.dir, self.ledger.base.place.position)?, Vec::new());
        let mut count = 0;
        while frames.next(&mut payload)?.is_some() {
            Record::decode(&payload).map_err(|error| frames.damage(error))?;
            count += 1;
        }
        Ok(count)
    }

    /// Returns whether the snapshot had to be written again.
    fn rebuild(&mut self, shelf: Shelf, point: &Point) -> Result<bool, Error> {
        if self.journal.is_none() || self.snapshots.load(shelf, point.fingerprint)?.is_some() {
            return Ok(false);
        }
        let bytes = match self.fold(point.place.events, point.actions) {
            Err(Error::BeyondHorizon { .. }) if shelf == Shelf::Sled => return Ok(false),
            Err(Error::BeyondHorizon { .. }) => {
                return Err(Error::LostSnapshot(self.snapshots.kept_path(point.fingerprint)));
            }
            model => model?.to_bytes(),
        };
        compare(point.place.events, point.fingerprint, Fingerprint::of(&bytes))?;
        self.snapshots.save(shelf, point.fingerprint, bytes)?;
        Ok(true)
    }
}

fn compare(events: u64, recorded: Fingerprint, replayed: Fingerprint) -> Result<(), Error> {
    if recorded == replayed { Ok(()) } else { Err(Error::Mismatch { events, recorded, replayed }) }
}
