//! A model in a store: opening it, recovering it, and taking its versions.
//!
//! Everything that changes a model is a record in its journal, and goes through the same code
//! whether it is new or is being read back after a crash. See `tests/exactness.rs`.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use eddy_core::{Batch, Fingerprint, Model, Spec};
use eddy_store::journal::{self, Frames, Journal, Mark, Tail};
use eddy_store::snapshots::{Shelf, Snapshots};
use eddy_store::{ModelDir, StoreError};
use jiff::Timestamp;

use crate::delivery::Delivery;
use crate::fold::{self, Replay, Walk};
use crate::guard::{Guard, Held};
use crate::ids::Ids;
use crate::ingest::Bookmark;
use crate::joins::{JoinCounts, USUAL_MEMORY};
use crate::learning::{Observer, Tally};
use crate::ledger::{Action, Cause, Deed, Ledger, Place, Point, Version};
use crate::record::Record;
use crate::report::Report;
use crate::retention::{self, Retention};
use crate::waitlist::Waitlist;
use crate::{Error, EventSet};
use eddy_core::spec::GuardMode;
use eddy_formats::Parser;

/// Only a model of this size is copied between frames. A few weights may lie in a large table, so the
/// copies are also spaced, to take no more than this fraction of the time.
const SMALL_BYTES: usize = 64 << 10;
const COPYING_SHARE: u32 = 32;
const SHORTCUTS: usize = 4;

/// Time is an argument, so that tests can pass a month.
pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    /// Takes no lock and writes nothing. Operations work, in memory alone, which is a dry run.
    Read,
    Write,
}

/// What has become of all that a model has been given since it was opened.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Traffic {
    pub events: u64,
    pub learned: u64,
    pub rejected: u64,
    pub duplicates: u64,
    /// Rows that have come to wait for a label, and windows that have closed with none.
    pub waiting: u64,
    pub unlabelled: u64,
    /// By [`Receipt`](crate::joins::Receipt).
    pub labels: [u64; 4],
}

impl Traffic {
    /// How many rows came in.
    pub fn rows(&self) -> u64 {
        self.events + self.duplicates + self.waiting + self.labels[0]
    }
}

impl std::ops::Sub for Traffic {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            events: self.events - earlier.events,
            learned: self.learned - earlier.learned,
            rejected: self.rejected - earlier.rejected,
            duplicates: self.duplicates - earlier.duplicates,
            waiting: self.waiting - earlier.waiting,
            unlabelled: self.unlabelled - earlier.unlabelled,
            labels: std::array::from_fn(|receipt| self.labels[receipt] - earlier.labels[receipt]),
        }
    }
}

pub struct StoredModel {
    pub(crate) dir: ModelDir,
    pub(crate) ledger: Ledger,
    /// The fold of the whole journal. It is loaded when it is first needed.
    pub(crate) model: Option<Model>,
    /// The model from before an open incident, loaded likewise.
    pub(crate) held: Option<Held>,
    /// Copies of a small model from before its last few frames, which spare an inquiry most of its replay.
    pub(crate) shortcuts: VecDeque<(Place, Model)>,
    pub(crate) is_small: bool,
    /// How many threads its learner may use, and from which event. Neither changes any result.
    pub(crate) threads: usize,
    pub(crate) calm_from: u64,
    pub(crate) next_shortcut: Instant,
    /// How long each repair has taken, for whoever wants to take them.
    pub repair_times: Vec<Duration>,
    /// The guard has decided something that no checkpoint has yet.
    pub(crate) has_news: bool,
    pub traffic: Traffic,
    pub(crate) ids: Option<Ids>,
    pub(crate) waitlist: Waitlist,
    /// The joins that can be let go once the journal has been synced.
    pub(crate) answered: Vec<u64>,
    /// Idle means of reading lines of JSON.
    pub(crate) readers: Vec<(Parser, Batch)>,
    pub(crate) snapshots: Snapshots,
    /// Dropped last, since it holds the lock.
    pub(crate) journal: Option<Journal>,
    pub(crate) clock: Clock,
    pub(crate) last_time: Timestamp,
}

impl StoredModel {
    pub fn create(dir: &ModelDir, spec: &Spec) -> Result<Self, Error> {
        Self::create_at(dir, spec, Timestamp::now())
    }

    pub fn create_at(dir: &ModelDir, spec: &Spec, time: Timestamp) -> Result<Self, Error> {
        Self::create_from(dir, spec, Model::new(spec)?, Tally::new(spec), (Cause::Created, time))
    }

    /// Starts a journal whose base is `model`.
    pub(crate) fn create_from(
        dir: &ModelDir,
        spec: &Spec,
        model: Model,
        tally: Tally,
        (cause, time): (Cause, Timestamp),
    ) -> Result<Self, Error> {
        let lock = dir.lock()?;
        if dir.exists() {
            return Err(Error::ModelExists(dir.name().into()));
        }
        let place = Place { position: 0, events: tally.events, within: 0, time };
        let base = Point { place, actions: 0, fingerprint: model.fingerprint() };
        let mut snapshots = Snapshots::new(dir, true);
        if place.events > 0 {
            snapshots.save(Shelf::Kept, base.fingerprint, model.to_bytes())?;
        }
        let (number, revision) = (u64::from(place.events > 0), spec.revision()?);
        let learned = model.learned();
        let first = Version {
            number,
            point: base,
            learned,
            cause,
            pinned: false,
            on_sled: false,
            repaired: None,
            revision,
        };
        let ledger = Ledger {
            spec: Spec { label_time: None, ..spec.clone() },
            tally,
            guard: Guard::new(spec.task),
            retention: Retention::default(),
            base,
            segments: vec![place],
            versions: vec![first],
            quarantines: Vec::new(),
            quarantines_made: 0,
            actions: 0,
            history: Vec::new(),
            bookmarks: Default::default(),
            topics: Default::default(),
            first_with_id: None,
            windows_closed: 0,
            replaced: Default::default(),
            erasures: Vec::new(),
        };
        let journal = Some(Journal::create(dir, lock, &Record::checkpoint(&ledger))?);
        Ok(Self { model: Some(model), journal, ..Self::of(dir, ledger, snapshots) })
    }

    pub(crate) fn of(dir: &ModelDir, ledger: Ledger, snapshots: Snapshots) -> Self {
        let last_time = ledger.newest().point.place.time;
        Self {
            dir: dir.clone(),
            ledger,
            model: None,
            held: None,
            shortcuts: VecDeque::new(),
            is_small: false,
            threads: 1,
            calm_from: 0,
            next_shortcut: Instant::now(),
            repair_times: Vec::new(),
            has_news: false,
            traffic: Traffic::default(),
            ids: None,
            waitlist: Waitlist::new(dir, USUAL_MEMORY),
            answered: Vec::new(),
            readers: Vec::new(),
            snapshots,
            journal: None,
            clock: Arc::new(Timestamp::now),
            last_time,
        }
    }

    /// Opens a model at its last checkpoint, and takes in whatever was journalled after that.
    pub fn open(dir: &ModelDir, access: Access) -> Result<Self, Error> {
        if !dir.exists() {
            return Err(Error::NoModel(dir.name().into()));
        }
        let lock = (access == Access::Write).then(|| dir.lock()).transpose()?;
        // An erasure that was killed may have left the old folder.
        match lock {
            Some(_) => dir.remove_successor()?,
            None => dir.sweep(),
        }
        let (ledger, end, tail) = last_checkpoint(dir)?;
        if let Some(tail) = tail.filter(|_| lock.is_some() || !dir.is_locked()) {
            warn_of(&tail);
        }
        let mut stored = Self::of(dir, ledger, Snapshots::new(dir, lock.is_some()));
        stored.journal = lock.map(|lock| Journal::resume(dir, lock, end)).transpose()?;

        let (mut frames, mut payload, mut batch) =
            (Frames::open(dir, end.checkpoint)?, Vec::new(), Batch::default());
        let mut unfinished = None;
        while frames.position() < end.synced && frames.next(&mut payload)?.is_some() {
            match Record::decode(&payload).map_err(|error| frames.damage(error))? {
                (Record::Checkpoint | Record::Start, _) => {}
                (Record::Action(action), _) => unfinished = Some(stored.apply_action(action)?),
                (Record::Events { arrived, bookmark, delivery }, body) => {
                    body.block(&mut batch.block).map_err(|error| frames.damage(error))?;
                    batch.tokenise();
                    stored.apply_events(&batch, arrived, bookmark, &delivery, &mut ())?;
                }
            }
        }
        if let Some((cause, pin)) = unfinished {
            stored.take_version(cause, pin)?;
            stored.commit()?;
        }
        stored.traffic = Traffic::default();
        stored.journal_verdicts()?;
        // A kill may have come between a frame and its version, and the later ones must keep their numbers.
        if stored.ledger.is_past_round_number() && stored.journal.is_some() {
            stored.take_version(Cause::Learning, false)?;
        }
        Ok(stored)
    }

    pub fn set_clock(&mut self, clock: Clock) {
        self.clock = clock;
    }

    /// Never earlier than anything journalled, so that arrival times are in order.
    pub(crate) fn now(&mut self) -> Timestamp {
        self.last_time = self.last_time.max((self.clock)());
        self.last_time
    }

    pub fn name(&self) -> &str {
        self.dir.name()
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// The fold of the whole journal, less what is quarantined.
    pub fn model(&mut self) -> Result<&Model, Error> {
        self.loaded().map(|(model, _)| &*model)
    }

    pub(crate) fn set_model(&mut self, model: Model) {
        (self.model, self.held) = (Some(model), None);
        self.shortcuts.clear();
    }

    pub(crate) fn loaded(&mut self) -> Result<(&mut Model, &mut Ledger), Error> {
        let model = match self.model.take() {
            Some(model) => model,
            None => self.fold(self.ledger.tally.events, self.ledger.actions)?,
        };
        Ok((self.model.insert(model), &mut self.ledger))
    }

    pub(crate) fn fold(&mut self, events: u64, actions: u64) -> Result<Model, Error> {
        fold::fold(&self.dir, &self.ledger, &mut self.snapshots, events, actions)
    }

    /// Call it between frames.
    pub(crate) fn leave_shortcut(&mut self) {
        let start = Instant::now();
        if let (true, Some(model), Some(journal)) =
            (self.is_small && start >= self.next_shortcut, &self.model, &self.journal)
        {
            let place = Place {
                position: journal.position(),
                events: self.ledger.tally.events,
                within: 0,
                time: self.last_time,
            };
            self.shortcuts.truncate(SHORTCUTS - 1);
            self.shortcuts.push_front((place, model.clone()));
            self.next_shortcut = start + start.elapsed() * COPYING_SHARE;
        }
    }

    /// The fold after `events` events, ready to go on.
    pub(crate) fn replay_to(&mut self, events: u64) -> Result<Replay, Error> {
        let (actions, base) = (self.ledger.actions, self.ledger.base.place.events);
        let mut replay =
            match self.shortcuts.iter().find(|(place, _)| (base + 1..=events).contains(&place.events)) {
                Some((place, model)) => {
                    Replay { model: model.clone(), walk: Walk::at(&self.dir, &self.ledger, *place, actions)? }
                }
                None => Replay::start(&self.dir, &self.ledger, &mut self.snapshots, events, actions)?,
            };
        replay.run_to(events)?;
        Ok(replay)
    }

    pub fn version(&self, number: u64) -> Result<&Version, Error> {
        let versions = &self.ledger.versions;
        versions.binary_search_by_key(&number, |version| version.number).map(|at| &versions[at]).map_err(
            |at| {
                let nearest =
                    versions[at.saturating_sub(1)..].iter().take(at.min(1) + 1).map(|version| version.number);
                Error::NoVersion { model: self.name().into(), wanted: number, nearest: nearest.collect() }
            },
        )
    }

    /// The model as it was at a version.
    pub fn model_at(&mut self, number: u64) -> Result<Model, Error> {
        let &Version { point, pinned, .. } = self.version(number)?;
        if pinned && let Ok(model) = fold::load_kept(&mut self.snapshots, &point) {
            return Ok(model);
        }
        let model = self.fold(point.place.events, point.actions)?;
        match model.fingerprint() {
            replayed if replayed == point.fingerprint => Ok(model),
            replayed => {
                Err(Error::Mismatch { events: point.place.events, recorded: point.fingerprint, replayed })
            }
        }
    }

    pub fn report(&mut self) -> Result<Report, Error> {
        let newest = self.ledger.newest();
        let (learned, fingerprint) = match self.is_versioned() {
            true => (newest.learned, newest.point.fingerprint),
            false => self.model().map(|model| (model.learned(), model.fingerprint()))?,
        };
        let report = Report::of(&self.ledger.spec, &self.ledger.tally, learned, fingerprint)
            .stored(self.name(), &self.ledger);
        Ok(self.join_counts()?.into_iter().fold(report, Report::with_join))
    }

    /// Unless nothing waits for an outcome, nor ever has.
    pub(crate) fn join_counts(&self) -> Result<Option<JoinCounts>, Error> {
        let counts = self.waitlist.if_open(|list| Ok(Some(list.counts())))?;
        let has_joins = self.dir.joins().exists() || self.ledger.spec.label_window.is_some();
        Ok(has_joins.then(|| counts.unwrap_or_else(|| JoinCounts::read(&self.dir).0)))
    }

    /// Whether the newest version is the model as it is now.
    pub(crate) fn is_versioned(&self) -> bool {
        let point = self.ledger.newest().point;
        (point.place.events, point.actions) == (self.ledger.tally.events, self.ledger.actions)
    }

    pub(crate) fn append(&mut self, parts: &[&[u8]]) -> Result<(), StoreError> {
        self.journal.as_mut().map_or(Ok(()), |journal| journal.append(parts))
    }

    pub(crate) fn apply_events(
        &mut self,
        batch: &Batch,
        arrived: Timestamp,
        bookmark: Option<Bookmark>,
        delivery: &Delivery,
        observer: &mut dyn Observer,
    ) -> Result<(), Error> {
        self.last_time = self.last_time.max(arrived);
        let (_, ledger) = self.loaded()?;
        if batch.block.layout.columns().count() > ledger.spec.columns.len() {
            // A column that only rejected rows have named must not use up a name, or fix its type.
            let block = &batch.block;
            let has_value = |place| {
                let mut blocks = [block].into_iter().chain(block.next.as_deref().map(|next| &next.block));
                blocks.any(|block| {
                    (0..block.rows()).any(|row| eddy_formats::write::value(block, row, place).is_some())
                })
            };
            for (column, place) in block.layout.columns() {
                if !ledger.spec.columns.contains_key(&column.name) && has_value(place) {
                    ledger.spec.columns.insert(column.name.clone(), column.kind);
                }
            }
        }
        ledger.tally.arrive(arrived);
        ledger.bookmarks.extend(bookmark.map(|bookmark| (bookmark.path.clone(), bookmark)));
        if let Some((topic, progress)) = &delivery.topic {
            ledger.topics.entry(topic.clone()).or_default().advance(progress);
        }
        let (before, rejected) = (ledger.tally.events, ledger.tally.rejected);
        let has_ids = !delivery.ids.is_empty() || delivery.request.is_some();
        ledger.first_with_id = ledger.first_with_id.or(has_ids.then_some(before));
        ledger.windows_closed = ledger.windows_closed.max(delivery.windows_closed);
        if delivery.replaces.count() > 0 {
            ledger.replaced =
                ledger.replaced.ranges().iter().chain(delivery.replaces.ranges()).copied().collect();
        }
        self.ids.iter_mut().for_each(|ids| ids.note(delivery, before, batch.block.rows() as u64));
        let spared = self.take_arrivals(&batch.block, arrived, &delivery.joined)?;
        let learned = self.learn_guarded(batch, (&delivery.joined, &spared), observer)?;
        let (traffic, tally) = (&mut self.traffic, &self.ledger.tally);
        traffic.events += tally.events - before;
        (traffic.learned, traffic.rejected) =
            (traffic.learned + learned, traffic.rejected + tally.rejected - rejected);
        Ok(())
    }

    /// Carries out an action, repairing the model if need be. If that fails, nothing has changed.
    /// Returns the cause of the version that must follow, and whether to pin it.
    pub(crate) fn apply_action(&mut self, action: Action) -> Result<(Cause, bool), Error> {
        self.last_time = self.last_time.max(action.time);
        let pin = action.deed == Deed::Snapshot { pin: true };
        let mut ledger = self.ledger.clone();
        let cause = ledger.enter(action);
        let backlog = self.ledger.pause().and_then(EventSet::first).filter(|_| cause == Cause::Resume);
        if let Some(first) = backlog.filter(|_| ledger.guard.mode() != GuardMode::Off) {
            self.ledger = ledger;
            return self.learn_backlog(first).map(|()| (cause, pin));
        }
        if matches!(
            cause,
            Cause::Quarantine | Cause::Rollback | Cause::Release | Cause::Block | Cause::Resume
        ) {
            let (start, model) = (Instant::now(), self.repair(&mut ledger)?);
            self.set_model(model);
            self.repair_times.push(start.elapsed());
        }
        self.ledger = ledger;
        Ok((cause, pin))
    }

    /// Replays under the ledger's quarantines, leaving snapshots on the way for the next repair.
    fn repair(&mut self, ledger: &mut Ledger) -> Result<Model, Error> {
        let (events, actions) = (ledger.tally.events, ledger.actions);
        if !ledger.is_on_fold(&ledger.base, actions) {
            return Err(fold::beyond_horizon(&self.dir, ledger));
        }
        let mut replay = Replay::start(&self.dir, ledger, &mut self.snapshots, events, actions)?;
        for version in &mut ledger.versions {
            let place = version.point.place;
            if version.on_sled
                && (replay.walk.events + 1..events).contains(&place.events)
                && !replay.has_nothing_to_learn(events)
            {
                replay.run_to(place.events)?;
                let bytes = replay.model.to_bytes();
                let point = Point { place, actions, fingerprint: Fingerprint::of(&bytes) };
                self.snapshots.save(Shelf::Sled, point.fingerprint, bytes)?;
                version.repaired = Some(point);
            }
        }
        if !replay.has_nothing_to_learn(events) {
            replay.run_to(events)?;
        }
        Ok(replay.model)
    }

    pub(crate) fn take_version(&mut self, cause: Cause, pinned: bool) -> Result<(), Error> {
        let (events, time) = (self.ledger.tally.events, self.now());
        let place = match &self.journal {
            Some(journal) => Place { position: journal.position(), events, within: 0, time },
            None => Place { time, ..self.ledger.place_after(events) },
        };
        self.version_held()?;
        let (number, actions) = (self.ledger.newest().number + 1, self.ledger.actions);
        let revision = self.ledger.spec.revision()?;
        let model = self.model()?;
        let (bytes, learned) = (model.to_bytes(), model.learned());
        let (fingerprint, size) = (Fingerprint::of(&bytes), bytes.len());
        self.is_small = size <= SMALL_BYTES;
        let on_sled = retention::is_worth_storing(number, size, place.events);
        for shelf in [pinned.then_some(Shelf::Kept), on_sled.then_some(Shelf::Sled)].into_iter().flatten() {
            self.snapshots.save(shelf, fingerprint, &bytes[..])?;
        }
        self.snapshots.save(Shelf::Latest, fingerprint, bytes)?;
        let point = Point { place, actions, fingerprint };
        self.ledger.versions.push(Version {
            number,
            point,
            learned,
            cause,
            pinned,
            on_sled,
            repaired: None,
            revision,
        });
        self.checkpoint(place)?;
        Ok(self.snapshots.retain(Shelf::Latest, &self.ledger.latest(size))?)
    }

    pub(crate) fn journal_ledger(&mut self) -> Result<(), Error> {
        let Some(journal) = &mut self.journal else { return Ok(()) };
        Ok(journal.append_checkpoint(&Record::checkpoint(&self.ledger))?)
    }

    /// Journals the ledger, after applying retention to it, and deletes what it no longer needs.
    fn checkpoint(&mut self, place: Place) -> Result<(), Error> {
        let Some(journal) = &mut self.journal else { return Ok(()) };
        if self.ledger.segment_is_due(place.position, place.time) {
            journal.roll()?;
            self.ledger.segments.push(place);
        }
        let new_base = self.ledger.base_due(place);
        if let Some(place) = new_base {
            let (actions, bytes) =
                (self.ledger.actions, self.fold(place.events, self.ledger.actions)?.to_bytes());
            let base = Point { place, actions, fingerprint: Fingerprint::of(&bytes) };
            self.snapshots.save(Shelf::Kept, base.fingerprint, bytes)?;
            self.ledger.move_base(base);
        }
        self.ledger.thin();
        self.journal_ledger()?;
        let on_sled = self.ledger.versions.iter().filter(|version| version.on_sled);
        let points = on_sled.flat_map(|version| [Some(version.point), version.repaired]).flatten();
        self.snapshots.retain(Shelf::Sled, &points.map(|point| point.fingerprint).collect())?;
        if new_base.is_some() { self.sync_and_tidy() } else { Ok(()) }
    }

    /// Nothing is deleted until the checkpoint that no longer needs it is on disk.
    fn sync_and_tidy(&mut self) -> Result<(), Error> {
        let Some(journal) = &mut self.journal else { return Ok(()) };
        journal.sync()?;
        journal.trim(self.ledger.base.place.position)?;
        let pinned =
            self.ledger.versions.iter().filter(|version| version.pinned).map(|version| version.point);
        let kept = pinned.chain([self.ledger.base]).map(|point| point.fingerprint);
        Ok(self.snapshots.retain(Shelf::Kept, &kept.collect())?)
    }

    /// Returns whether it was.
    pub fn take_version_if_due(&mut self) -> Result<bool, Error> {
        let now = self.now();
        let is_due =
            self.journal.as_ref().is_some_and(|journal| self.ledger.version_is_due(journal.position(), now));
        if is_due {
            self.take_version(Cause::Learning, false)?;
        }
        Ok(is_due)
    }

    /// Returns once all that has happened is on disk.
    pub fn sync(&mut self) -> Result<(), Error> {
        self.journal.as_mut().map_or(Ok(()), Journal::sync)?;
        self.let_go()
    }

    /// Also writes out the versions taken so far, so that other processes need not replay as much.
    pub fn publish_versions(&mut self) -> Result<(), Error> {
        self.sync_and_tidy()?;
        Ok(self.snapshots.sync()?)
    }

    pub fn journal_bytes(&self) -> u64 {
        let end = self.journal.as_ref().map_or(self.ledger.newest().point.place.position, Journal::position);
        end - self.ledger.base.place.position
    }

    /// Returns once all that has happened is on disk, and the model is ready for other processes to read.
    pub fn commit(&mut self) -> Result<(), Error> {
        if !self.is_versioned() {
            self.take_version(Cause::Learning, false)?;
        }
        self.publish_versions()?;
        self.let_go()?;
        self.waitlist.if_open(|list| list.sync().and_then(|()| list.save_counts()))
    }
}

/// The ledger in the last checkpoint, where that and the good frames end, and what follows them.
fn last_checkpoint(dir: &ModelDir) -> Result<(Ledger, Mark, Option<Tail>), Error> {
    let mut starts = journal::segment_starts(dir)?;
    // Every segment starts with a checkpoint, should the marked one have been cut off.
    starts.extend(Mark::read(dir)?.map(|mark| mark.checkpoint));
    let (mut payload, mut newest) = (Vec::new(), Vec::new());
    for &start in starts.iter().rev() {
        let (mut frames, mut checkpoint) = (Frames::open(dir, start)?, None);
        while let Some(position) = frames.next(&mut payload)? {
            if let (Record::Checkpoint, _) = Record::decode(&payload).map_err(|error| frames.damage(error))? {
                std::mem::swap(&mut payload, &mut newest);
                checkpoint = Some(position);
            }
        }
        if let Some(checkpoint) = checkpoint {
            let ledger = Record::decode(&newest).and_then(|(_, body)| body.ledger())?;
            return Ok((ledger, Mark { synced: frames.position(), checkpoint }, frames.tail().cloned()));
        }
    }
    Err(Frames::open(dir, starts.first().copied().unwrap_or(0))?.damage("it has no whole checkpoint").into())
}

fn warn_of(tail: &Tail) {
    let (segment, offset) = (tail.segment.display(), tail.offset);
    if tail.lost_synced_bytes {
        tracing::warn!(
            "{segment} has been cut short, and records that had been synced are gone; the model goes on from byte {offset}"
        );
    } else {
        tracing::warn!(
            "{segment} has a torn tail from byte {offset}, which was never acknowledged and is left out"
        );
    }
}
