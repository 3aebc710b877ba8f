//! The one replay, behind recovery, repair, old versions and verification.

use std::cmp::Reverse;
use std::ops::{ControlFlow, Range};

use eddy_core::{Batch, Block, Model, Spec};
use eddy_store::journal::Frames;
use eddy_store::snapshots::{Shelf, Snapshots};
use eddy_store::{ModelDir, StoreError};
use jiff::Timestamp;

use crate::delivery::Joined;
use crate::event_set::EventSet;
use crate::ledger::{Ledger, Place, Point};
use crate::record::Record;
use crate::{Error, Observer, Served, StoredModel};

/// One journalled block.
pub struct Visit<'a> {
    pub block: &'a Block,
    /// The number of the event in its first row.
    pub first_event: u64,
    pub arrived: Timestamp,
    /// For each row, if they have waited for their labels or rewards.
    pub joined: &'a [Joined],
}

/// Reads the journal's blocks in order, numbering their events.
pub(crate) struct Blocks {
    frames: Frames,
    payload: Vec<u8>,
    pub batch: Batch,
    /// The numbers of the events in `batch`.
    pub events: Range<u64>,
    pub arrived: Timestamp,
    joined: Vec<Joined>,
}

impl Blocks {
    pub fn from(dir: &ModelDir, place: Place) -> Result<Self, StoreError> {
        let (frames, next) = (Frames::open(dir, place.position)?, place.events - place.within + 1);
        Ok(Self {
            frames,
            payload: Vec::new(),
            batch: Batch::default(),
            events: next..next,
            arrived: place.time,
            joined: Vec::new(),
        })
    }

    /// Moves on to the block that holds `event`, which the ledger says there is.
    pub fn advance_to(&mut self, event: u64) -> Result<(), StoreError> {
        while self.events.end <= event {
            if self.frames.next(&mut self.payload)?.is_none() {
                return Err(self.frames.damage(format!("it ends before event {}", self.events.end)));
            }
            let damage = |error| self.frames.damage(error);
            if let (Record::Events { arrived, delivery, .. }, body) =
                Record::decode(&self.payload).map_err(damage)?
            {
                self.joined = delivery.joined;
                (self.events, self.arrived) =
                    (self.events.end..self.events.end + body.rows().map_err(damage)?, arrived);
                if self.events.contains(&event) {
                    body.block(&mut self.batch.block).map_err(damage)?;
                }
            }
        }
        Ok(())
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
        blocks.advance_to(blocks.events.end)?;
        if visit(Visit {
            block: &blocks.batch.block,
            first_event: blocks.events.start,
            arrived: blocks.arrived,
            joined: &blocks.joined,
        })?
        .is_break()
        {
            break;
        }
    }
    Ok(())
}

/// A way through the journal's events, less those that are left out.
pub(crate) struct Walk {
    /// How many events it has passed.
    pub events: u64,
    left_out: EventSet,
    blocks: Blocks,
}

/// Some events of one block, each with its row.
pub(crate) struct Rows {
    first_event: u64,
    events: std::iter::Flatten<std::vec::IntoIter<Range<u64>>>,
}

impl Iterator for Rows {
    type Item = (u64, usize);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.events.next().map(|event| (event, (event - self.first_event) as usize))
    }
}

impl Walk {
    pub fn at(dir: &ModelDir, ledger: &Ledger, place: Place, actions: u64) -> Result<Self, StoreError> {
        Ok(Self {
            events: place.events,
            left_out: ledger.left_out(actions),
            blocks: Blocks::from(dir, place)?,
        })
    }

    /// Starts after `events` events, or at the horizon, under the quarantines now in force. `recent`
    /// are places that the ledger does not know, and which may be nearer.
    pub fn after(dir: &ModelDir, ledger: &Ledger, recent: &[Place], events: u64) -> Result<Self, StoreError> {
        let known = ledger.place_after(events);
        let nearer = recent.iter().filter(|place| place.events <= events && place.position > known.position);
        let nearest = nearer.max_by_key(|place| place.position);
        let place = nearest.map_or(known, |&start| Place { events, within: events - start.events, ..start });
        Self::at(dir, ledger, place, ledger.actions)
    }

    /// Visits the events up to and including `last`, a block at a time.
    pub fn run_to(&mut self, last: u64, mut visit: impl FnMut(&Batch, Rows)) -> Result<(), StoreError> {
        while self.events < last {
            if self.blocks.events.end <= self.events + 1 {
                self.blocks.advance_to(self.events + 1)?;
                self.blocks.batch.tokenise();
            }
            let Blocks { batch, events, .. } = &self.blocks;
            let end = events.end.min(last + 1);
            let stretches: Vec<_> = self.left_out.outside(self.events + 1..end).collect();
            visit(batch, Rows { first_event: events.start, events: stretches.into_iter().flatten() });
            self.events = end - 1;
        }
        Ok(())
    }
}

/// A model on its way through the journal.
pub(crate) struct Replay {
    pub model: Model,
    pub walk: Walk,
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
        Ok(Self { model, walk: Walk::at(dir, ledger, point.place, actions)? })
    }

    /// Learns the events up to and including `last`, but for those that are left out.
    pub fn run_to(&mut self, last: u64) -> Result<(), StoreError> {
        self.walk.run_to(last, |batch, rows| {
            let mut cursor = self.model.cursor(batch);
            for (_, row) in rows {
                // A rejected row teaches nothing.
                self.model.learn(&mut cursor, row);
            }
        })
    }

    /// Whether every event after this point, up to `last`, is left out, so that the journal need not be read.
    pub fn has_nothing_to_learn(&self, last: u64) -> bool {
        self.walk.left_out.outside(self.walk.events + 1..last + 1).next().is_none()
    }
}

impl StoredModel {
    /// Shows `observer` a new model, of any spec, as it learns the events that are not quarantined.
    pub fn replay_under(&self, spec: &Spec, observer: &mut dyn Observer) -> Result<(), Error> {
        let (mut model, mut watching) = (Model::new(spec)?, Ok(()));
        let mut walk = Walk::at(&self.dir, &self.ledger, self.ledger.base.place, self.ledger.actions)?;
        walk.run_to(self.ledger.tally.events, |batch, rows| {
            let (block, mut cursor) = (&batch.block, model.cursor(batch));
            for (event, row) in rows.filter(|&(_, row)| block.rejection(row).is_none()) {
                model.learn(&mut cursor, row);
                if watching.is_ok() {
                    let (prediction, classes) = (Some(&cursor.prediction), model.classes());
                    watching = observer.served(Served { event, block, row, prediction, classes });
                }
            }
        })?;
        watching.map_err(Error::Output)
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
