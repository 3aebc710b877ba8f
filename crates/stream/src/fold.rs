//! The one replay, behind recovery, repair, old versions and verification.

use std::cmp::Reverse;
use std::ops::{ControlFlow, Range};

use eddy_core::{Batch, Block, Model};
use eddy_store::journal::Frames;
use eddy_store::snapshots::{Shelf, Snapshots};
use eddy_store::{ModelDir, StoreError};
use jiff::Timestamp;

use crate::Error;
use crate::event_set::EventSet;
use crate::ledger::{Ledger, Place, Point};
use crate::record::Record;

/// One journalled block.
pub struct Visit<'a> {
    pub block: &'a Block,
    /// The number of the event in its first row.
    pub first_event: u64,
    pub arrived: Timestamp,
}

/// Reads the journal's blocks in order, numbering their events.
pub(crate) struct Blocks {
    frames: Frames,
    payload: Vec<u8>,
    pub batch: Batch,
    /// The numbers of the events in `batch`.
    pub events: Range<u64>,
    pub arrived: Timestamp,
}

impl Blocks {
    pub fn from(dir: &ModelDir, place: Place) -> Result<Self, StoreError> {
        let (frames, next) = (Frames::open(dir, place.position)?, place.events + 1);
        Ok(Self {
            frames,
            payload: Vec::new(),
            batch: Batch::default(),
            events: next..next,
            arrived: place.time,
        })
    }

    /// Moves to the next block, which the ledger says there is.
    pub fn advance(&mut self) -> Result<(), StoreError> {
        loop {
            if self.frames.next(&mut self.payload)?.is_none() {
                return Err(self.frames.damage(format!("it ends before event {}", self.events.end)));
            }
            let (record, body) = Record::decode(&self.payload).map_err(|error| self.frames.damage(error))?;
            if let Record::Events { arrived, .. } = record {
                body.block(&mut self.batch.block).map_err(|error| self.frames.damage(error))?;
                self.events = self.events.end..self.events.end + self.batch.block.rows() as u64;
                self.arrived = arrived;
                return Ok(());
            }
        }
    }
}

/// Visits the blocks from `start` on that hold events up to `last`.
pub(crate) fn scan<E: From<StoreError>>(
    dir: &ModelDir,
    start: Place,
    last: u64,
    mut visit: impl FnMut(Visit) -> Result<ControlFlow<()>, E>,
) -> Result<(), E> {
    let mut blocks = Blocks::from(dir, start)?;
    while blocks.events.end <= last {
        blocks.advance()?;
        if visit(Visit {
            block: &blocks.batch.block,
            first_event: blocks.events.start,
            arrived: blocks.arrived,
        })?
        .is_break()
        {
            break;
        }
    }
    Ok(())
}

/// A model on its way through the journal.
pub(crate) struct Replay {
    pub model: Model,
    /// How many events it has passed.
    pub events: u64,
    left_out: EventSet,
    blocks: Blocks,
}

impl Replay {
    /// Starts from the newest snapshot, up to event `events`, that lies on the fold as it is after `actions` actions.
    pub fn start(
        dir: &ModelDir,
        ledger: &Ledger,
        snapshots: &mut Snapshots,
        events: u64,
        actions: u64,
    ) -> Result<Self, Error> {
        let mut candidates = Vec::new();
        for version in &ledger.versions {
            let on = [(Shelf::Latest, true), (Shelf::Kept, version.pinned), (Shelf::Sled, version.on_sled)];
            candidates.extend(
                on.into_iter().filter(|(_, is_there)| *is_there).map(|(shelf, _)| (version.point, shelf)),
            );
            candidates.extend(version.repaired.map(|point| (point, Shelf::Sled)));
        }
        candidates.retain(|(point, _)| {
            let reaches = point.place.events == events || point.place.position >= ledger.base.place.position;
            (ledger.base.place.events + 1..=events).contains(&point.place.events)
                && reaches
                && ledger.is_on_fold(point, actions)
        });
        candidates.sort_by_key(|(point, shelf)| (Reverse(point.place.events), *shelf == Shelf::Sled));
        for (point, shelf) in candidates {
            if let Some(bytes) = snapshots.load(shelf, point.fingerprint)? {
                return Self::at(dir, ledger, Model::from_bytes(&bytes)?, &point, actions);
            }
        }
        if events < ledger.base.place.events || !ledger.is_on_fold(&ledger.base, actions) {
            return Err(beyond_horizon(dir, ledger));
        }
        Self::from_base(dir, ledger, snapshots, actions)
    }

    pub fn from_base(
        dir: &ModelDir,
        ledger: &Ledger,
        snapshots: &mut Snapshots,
        actions: u64,
    ) -> Result<Self, Error> {
        let model = match ledger.base.place.events {
            0 => Model::new(&ledger.spec)?,
            _ => load_kept(snapshots, &ledger.base)?,
        };
        Self::at(dir, ledger, model, &ledger.base, actions)
    }

    fn at(dir: &ModelDir, ledger: &Ledger, model: Model, point: &Point, actions: u64) -> Result<Self, Error> {
        let blocks = Blocks::from(dir, point.place)?;
        Ok(Self { model, events: point.place.events, left_out: ledger.left_out(actions), blocks })
    }

    /// Learns the events up to and including `last`, but for those that are left out.
    pub fn run_to(&mut self, last: u64) -> Result<(), StoreError> {
        while self.events < last {
            if self.events + 1 == self.blocks.events.end {
                self.blocks.advance()?;
                self.blocks.batch.tokenise();
            }
            let Blocks { batch, events, .. } = &self.blocks;
            let (mut cursor, end) = (self.model.cursor(batch), events.end.min(last + 1));
            for event in self.left_out.outside(self.events + 1..end).flatten() {
                // A rejected row has no target, so it teaches nothing.
                self.model.learn(&mut cursor, (event - events.start) as usize);
            }
            self.events = end - 1;
        }
        Ok(())
    }

    /// Whether every event after this point, up to `last`, is left out, so that the journal need not be read.
    pub fn has_nothing_to_learn(&self, last: u64) -> bool {
        self.left_out.outside(self.events + 1..last + 1).next().is_none()
    }
}

pub(crate) fn load_kept(snapshots: &mut Snapshots, point: &Point) -> Result<Model, Error> {
    let bytes = snapshots.load(Shelf::Kept, point.fingerprint)?;
    Ok(Model::from_bytes(&bytes.ok_or_else(|| Error::LostSnapshot(snapshots.kept_path(point.fingerprint)))?)?)
}

/// The model after `events` events, under the quarantines in force after `actions` actions.
pub(crate) fn fold(
    dir: &ModelDir,
    ledger: &Ledger,
    snapshots: &mut Snapshots,
    events: u64,
    actions: u64,
) -> Result<Model, Error> {
    let mut replay = Replay::start(dir, ledger, snapshots, events, actions)?;
    if !replay.has_nothing_to_learn(events) {
        replay.run_to(events)?;
    }
    Ok(replay.model)
}

pub(crate) fn beyond_horizon(dir: &ModelDir, ledger: &Ledger) -> Error {
    Error::BeyondHorizon {
        model: dir.name().into(),
        horizon: ledger.base.place.events,
        since: ledger.base.place.time,
    }
}
