//! What keeps history bounded: when versions are taken, which are kept, and how far the journal reaches.

use std::collections::BTreeSet;

use eddy_core::Fingerprint;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::ledger::{Cause, Ledger, Place, Point};
use crate::pipeline::ROUND_EVENTS;

/// The newest versions are all kept; beyond them, half as many for each doubling of age.
const DENSE_VERSIONS: u64 = 16;
const LARGEST_SEGMENT_BYTES: u64 = 64 << 20;
/// The journal is trimmed a segment at a time, so a limit is met to within this fraction.
const SEGMENTS_PER_LIMIT: u64 = 8;
/// A slow stream gets a version at least this often.
const VERSION_AGE: SignedDuration = SignedDuration::from_mins(10);
/// Writing this many bytes of a snapshot to sled costs about as much as learning an event.
const SNAPSHOT_BYTES_PER_EVENT: u64 = 16;
/// The most that the latest versions but the newest may take, in memory and on disk.
const LATEST_BYTES: usize = 20 << 20;
const MOST_BOOKMARKS: usize = 10_000;

/// How much journal is kept, and so how far back repair reaches.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Retention {
    pub max_age: SignedDuration,
    pub max_bytes: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { max_age: SignedDuration::from_hours(30 * 24), max_bytes: 20 << 30 }
    }
}

fn version_interval(events: u64) -> u64 {
    if events < 10 * ROUND_EVENTS { ROUND_EVENTS } else { 10 * ROUND_EVENTS }
}

/// A small model's every version goes on sled. A large one's go less often, since replaying a few
/// is cheaper than writing each. Those chosen are the ones that thinning keeps longest.
pub(crate) fn is_worth_storing(number: u64, size: usize, events: u64) -> bool {
    let stride = (size as u64 / SNAPSHOT_BYTES_PER_EVENT).div_ceil(version_interval(events));
    number.is_multiple_of(stride.next_power_of_two())
}

impl Ledger {
    /// The newest version, and up to two from before its last events, if models of `size` are small enough.
    pub(crate) fn latest(&self, size: usize) -> BTreeSet<Fingerprint> {
        let newest = self.newest().point;
        let earlier = self
            .versions
            .iter()
            .rev()
            .filter(|version| version.cause != Cause::Held)
            .map(|version| version.point)
            .filter(|point| point.place.events < newest.place.events);
        earlier.take((LATEST_BYTES / size).min(2)).chain([newest]).map(|point| point.fingerprint).collect()
    }

    pub(crate) fn is_past_round_number(&self) -> bool {
        let last = self.newest().point.place.events;
        self.tally.events / version_interval(last) > last / version_interval(last)
    }

    pub(crate) fn version_is_due(&self, position: u64, now: Timestamp) -> bool {
        let (last, events) = (self.newest().point.place, self.tally.events);
        let is_old = now.duration_since(last.time) >= VERSION_AGE;
        events > last.events && (self.is_past_round_number() || is_old || self.segment_is_due(position, now))
    }

    pub(crate) fn segment_is_due(&self, position: u64, now: Timestamp) -> bool {
        let start = self.segments.last().unwrap_or(&self.base.place);
        position - start.position
            >= (self.retention.max_bytes / SEGMENTS_PER_LIMIT).clamp(1, LARGEST_SEGMENT_BYTES)
            || now.duration_since(start.time) >= self.retention.max_age / SEGMENTS_PER_LIMIT as i32
    }

    /// The segment that should become the first, if the journal is past a limit at `end`.
    pub(crate) fn base_due(&self, end: Place) -> Option<Place> {
        let is_spent = |pair: &&[Place]| {
            end.position - pair[0].position > self.retention.max_bytes && pair[1].position < end.position
                || end.time.duration_since(pair[1].time) > self.retention.max_age
        };
        let spent = self.segments.windows(2).take_while(is_spent).map(|pair| pair[1]);
        let unlearned = self.pause().and_then(|events| events.first()).unwrap_or(u64::MAX);
        spent.take_while(|place| place.events <= self.guard.trimmable_to() && place.events < unlearned).last()
    }

    /// Forgets what lies before `base`, and the versions that cannot be replayed from it.
    pub(crate) fn move_base(&mut self, base: Point) {
        self.base = base;
        self.segments.retain(|place| place.position >= base.place.position);
        let mut versions = std::mem::take(&mut self.versions);
        versions.retain(|version| {
            let replayable = version.point.place.position >= base.place.position
                && self.is_on_fold(&base, version.point.actions);
            replayable || version.pinned
        });
        self.versions = versions;
    }

    /// Thins versions out with age, and drops what none of them needs any longer.
    pub(crate) fn thin(&mut self) {
        self.thin_timeline();
        let newest = self.newest().number;
        self.versions.retain(|version| {
            let lifetime = u128::from(DENSE_VERSIONS) << version.number.trailing_zeros();
            version.pinned || u128::from(newest - version.number) < lifetime
        });
        let oldest =
            self.versions.iter().map(|version| version.point.actions).fold(self.base.actions, u64::min);
        self.quarantines.retain(|quarantine| quarantine.released.is_none_or(|released| released > oldest));
        while self.bookmarks.len() > MOST_BOOKMARKS {
            let stalest = self
                .bookmarks
                .values()
                .min_by_key(|bookmark| bookmark.last_event)
                .map(|bookmark| bookmark.path.clone());
            self.bookmarks.retain(|path, _| Some(path) != stalest.as_ref());
        }
    }
}
