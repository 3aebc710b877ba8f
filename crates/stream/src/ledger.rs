//! All that is known about a stored model but its weights.
//!
//! The ledger is itself a fold of the journal, and each checkpoint holds a copy of it.

use std::collections::BTreeMap;

use eddy_core::metrics::Trial;
use eddy_core::{Fingerprint, Spec};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event_set::EventSet;
use crate::filter::Filter;
use crate::guard::{Guard, Outcome};
use crate::ingest::Bookmark;
use crate::learning::Tally;
use crate::retention::Retention;

/// Who the quarantines are by that nobody asked for.
pub const EDDY: &str = "eddy";
/// A pause is kept as a quarantine that takes everything, under this number, which no other has.
const PAUSE: u64 = 0;

/// A place in the journal, from which replay can start.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub position: u64,
    /// How many events came before it.
    pub events: u64,
    /// How many of those come after `position`. For a checkpoint's place, none do.
    pub within: u64,
    pub time: Timestamp,
}

/// The fold at one place, under the quarantines in force after `actions` actions.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub place: Place,
    pub actions: u64,
    pub fingerprint: Fingerprint,
}

eddy_core::named_enum! {
    /// Why a version was taken.
    pub enum Cause {
        Created = "created",
        Imported = "imported",
Forked = "forked",
        Learning = "learning",
        Snapshot = "snapshot",
        Quarantine = "quarantine",
        Rollback = "rollback",
        Release = "release",
        Accept = "accept",
 Rollout = "rollout",
 Threshold = "threshold",
 Block = "block",
 Unblock = "unblock",
 Pause = "pause",
 Resume = "resume",
 Erase = "erase",
        /// The model from before an incident, which answered during it.
        Held = "held",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub number: u64,
    pub point: Point,
    pub learned: u64,
    pub cause: Cause,
    pub pinned: bool,
    /// Whether its bytes are on sled. Otherwise they are replayed from an earlier version's.
    pub on_sled: bool,
    /// The fold at the same place after the latest repair that reached behind it, also on sled.
    pub repaired: Option<Point>,
    /// The revision of the learner that wrote it.
    pub revision: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Quarantine {
    pub id: u64,
    pub events: EventSet,
    /// The numbers of the actions that made it and lifted it.
    pub made: u64,
    pub released: Option<u64>,
    /// What chose its events, and until when. It also takes those that had arrived by then and were waiting.
    pub filter: Option<(Filter, Timestamp)>,
    pub by: String,
    pub reason: String,
}

impl Quarantine {
    pub(crate) fn is_open_ended(&self) -> bool {
        self.released.is_none() && self.filter.as_ref().is_some_and(|(_, until)| *until == Timestamp::MAX)
    }

    /// What it blocks, while it does.
    pub fn block(&self) -> Option<&Filter> {
        self.filter.as_ref().map(|(filter, _)| filter).filter(|_| self.is_open_ended() && self.id != PAUSE)
    }

    pub fn in_force_after(&self, actions: u64) -> bool {
        self.made <= actions && self.released.is_none_or(|released| released > actions)
    }
}

/// Something that an operator did, with who, when and why.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Action {
    pub time: Timestamp,
    pub by: String,
    pub reason: String,
    pub deed: Deed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Deed {
    /// With the filter that chose them.
    Quarantine(EventSet, Filter),
    /// A quarantine of one incident's events.
    Answer(u64, EventSet),
    /// A quarantine of everything since some moment, with a filter for a bandit's open decisions.
    Rollback(EventSet, Option<Filter>),
    Release(u64),
    Snapshot {
        pin: bool,
    },
    Unpin(u64),
    /// Settles the open incidents as drift.
    Accept,
    /// Gives a bandit's policy this share beside a rule, and ends any fallback.
    Rollout(f64),
    Threshold(f64),
    /// A quarantine that goes on taking what its filter matches, until it is unblocked.
    Block(EventSet, Filter),
    Unblock(u64),
    Pause,
    Resume,
}

impl Deed {
    /// A filter that names no event by number can also match a prediction that waits for its label.
    pub(crate) fn standing_filter(&self) -> Option<&Filter> {
        match self {
            Deed::Quarantine(_, filter @ Filter { events: None, .. }) | Deed::Rollback(_, Some(filter)) => {
                Some(filter)
            }
            _ => None,
        }
    }
}

/// An action as history shows it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub action: String,
    pub time: Timestamp,
    pub by: String,
    pub reason: String,
    /// How many events had arrived.
    pub after_event: u64,
    pub quarantine: Option<u64>,
    pub version: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ledger {
    pub spec: Spec,
    pub tally: Tally,
    pub guard: Guard,
    pub retention: Retention,
    /// The oldest point that can be replayed from.
    pub base: Point,
    /// Where each of the journal's segments starts, from the base on.
    pub segments: Vec<Place>,
    /// In order, and never empty.
    pub versions: Vec<Version>,
    /// Those in force, and the lifted ones that some version still depends on.
    pub quarantines: Vec<Quarantine>,
    pub quarantines_made: u64,
    pub actions: u64,
    pub history: Vec<Entry>,
    /// How far each file has been learned, by its full path.
    pub bookmarks: BTreeMap<String, Bookmark>,
    /// How far each topic has been taken, by its name.
    pub topics: BTreeMap<String, crate::topics::Progress>,
    /// How many events came before the first with an id.
    pub first_with_id: Option<u64>,
    /// How many of the joins that wait for a window have become events.
    pub windows_closed: u64,
    /// Quarantined events that have been sent again, and so stay out whatever is released.
    pub replaced: EventSet,
    pub erasures: Vec<crate::erase::Receipt>,
}

impl Ledger {
    pub fn newest(&self) -> &Version {
        self.versions.last().expect("a ledger starts with a version, and its newest is never dropped")
    }

    /// The version that answers, which during an incident may be one from before it.
    pub fn serving_version(&self) -> u64 {
        self.guard.held_version().unwrap_or(self.newest().number)
    }

    /// The share that a bandit's policy gets now, beside a rule.
    pub fn rollout(&self) -> f64 {
        self.tally.share(self.spec.bandit.map_or(1.0, |terms| terms.rollout))
    }

    pub fn in_force(&self) -> impl Iterator<Item = &Quarantine> {
        self.quarantines.iter().filter(|quarantine| quarantine.released.is_none() && quarantine.id != PAUSE)
    }

    /// The events that have come since learning was paused, while it is.
    pub fn pause(&self) -> Option<&EventSet> {
        self.quarantines.iter().rfind(|one| one.id == PAUSE && one.released.is_none()).map(|one| &one.events)
    }

    pub fn quarantined(&self) -> EventSet {
        self.in_force().flat_map(|quarantine| quarantine.events.ranges()).copied().collect()
    }

    pub fn leaves_out(&self, event: u64) -> bool {
        self.quarantines
            .iter()
            .any(|quarantine| quarantine.released.is_none() && quarantine.events.contains(event))
    }

    fn add_quarantine(
        &mut self,
        id: u64,
        events: EventSet,
        filter: Option<(Filter, Timestamp)>,
        (by, reason): (String, String),
    ) {
        self.quarantines_made = self.quarantines_made.max(id);
        self.quarantines.push(Quarantine {
            id,
            events,
            made: self.actions,
            released: None,
            filter,
            by,
            reason,
        });
    }

    fn lift(&mut self, id: u64) {
        let Some(lifted) = self.quarantines.iter_mut().rfind(|one| one.id == id && one.released.is_none())
        else {
            return;
        };
        lifted.released = Some(self.actions);
        let (events, quarantined) = (lifted.events.clone(), self.quarantined());
        let replaced = events.without(&events.without(&self.replaced)).without(&quarantined);
        if replaced.count() > 0 {
            let record = (EDDY.into(), "they have been sent again under their ids".into());
            self.add_quarantine(self.quarantines_made + 1, replaced, None, record);
        }
    }

    /// The events that the fold leaves out after so many actions.
    pub fn left_out(&self, actions: u64) -> EventSet {
        let in_force = self.quarantines.iter().filter(|quarantine| quarantine.in_force_after(actions));
        in_force.flat_map(|quarantine| quarantine.events.ranges()).copied().collect()
    }

    /// Whether `point` lies on the fold as it is after `actions` actions.
    pub fn is_on_fold(&self, point: &Point, actions: u64) -> bool {
        self.changed_since(point, actions).next().is_none()
    }

    /// The quarantines that reach behind `point`, and were made or lifted between it and `actions`.
    pub fn changed_since(&self, point: &Point, actions: u64) -> impl Iterator<Item = &Quarantine> {
        self.quarantines.iter().filter(move |quarantine| {
            quarantine.in_force_after(point.actions) != quarantine.in_force_after(actions)
                && quarantine.events.first().is_some_and(|first| first <= point.place.events)
        })
    }

    /// Every place from which the journal can still be read, in no order.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        let versions = self.versions.iter().map(|version| version.point.place);
        versions
            .filter(|place| place.position >= self.base.place.position)
            .chain(self.segments.iter().copied())
    }

    /// The place after `events` events, or the horizon if that is later.
    pub(crate) fn place_after(&self, events: u64) -> Place {
        let earlier = self.places().filter(|place| place.events <= events);
        let start = earlier.max_by_key(|place| place.position).unwrap_or(self.base.place);
        let events = events.max(start.events);
        Place { events, within: start.within + (events - start.events), ..start }
    }

    /// Enters an action, and says what kind of version should follow it.
    pub(crate) fn enter(&mut self, action: Action) -> Cause {
        let Action { time, by, reason, deed } = action;
        self.actions += 1;
        let mut entry = Entry {
            action: String::new(),
            time,
            by: by.clone(),
            reason: reason.clone(),
            after_event: self.tally.events,
            quarantine: None,
            version: self.newest().number + 1,
        };
        let cause = match deed {
            Deed::Quarantine(..) | Deed::Answer(..) => Cause::Quarantine,
            Deed::Rollback(..) => Cause::Rollback,
            Deed::Release(_) => Cause::Release,
            Deed::Snapshot { .. } | Deed::Unpin(_) => Cause::Snapshot,
            Deed::Accept => Cause::Accept,
            Deed::Rollout(_) => Cause::Rollout,
            Deed::Threshold(_) => Cause::Threshold,
            Deed::Block(..) => Cause::Block,
            Deed::Unblock(_) => Cause::Unblock,
            Deed::Pause => Cause::Pause,
            Deed::Resume => Cause::Resume,
        };
        entry.action = cause.to_string();
        let filter = match &deed {
            Deed::Block(_, filter) => Some((filter.clone(), Timestamp::MAX)),
            deed => deed.standing_filter().map(|filter| (filter.clone(), time)),
        };
        self.guard.note_quarantine(self.quarantines_made + 1, &deed, self.tally.events);
        match deed {
            Deed::Quarantine(events, _)
            | Deed::Answer(_, events)
            | Deed::Rollback(events, _)
            | Deed::Block(events, _) => {
                self.add_quarantine(self.quarantines_made + 1, events, filter, (by, reason));
                entry.quarantine = Some(self.quarantines_made);
            }
            Deed::Pause => self.add_quarantine(
                PAUSE,
                EventSet::default(),
                Some((Filter::default(), Timestamp::MAX)),
                (by, reason),
            ),
            Deed::Resume => self.lift(PAUSE),
            Deed::Release(id) => {
                self.lift(id);
                entry.quarantine = Some(id);
            }
            Deed::Unblock(id) => {
                let ended = self.quarantines.iter_mut().filter(|quarantine| quarantine.id == id);
                ended.flat_map(|quarantine| &mut quarantine.filter).for_each(|(_, until)| *until = time);
                entry.quarantine = Some(id);
            }
            Deed::Threshold(threshold) => {
                self.spec.threshold = Some(threshold);
                self.tally.scorer.follow(&self.spec);
                entry.action = format!("threshold {threshold}");
            }
            Deed::Snapshot { pin: true } => entry.action = "pin".into(),
            Deed::Snapshot { pin: false } => {}
            Deed::Accept => self.guard.close_all(Outcome::Drift, self.tally.events),
            Deed::Rollout(share) => {
                self.spec.bandit.iter_mut().for_each(|terms| terms.rollout = share);
                self.tally.scorer.trial_mut().into_iter().for_each(Trial::overrule);
                entry.action = format!("rollout {share}");
            }
            Deed::Unpin(number) => {
                self.versions.iter_mut().for_each(|version| version.pinned &= version.number != number);
                (entry.action, entry.version) = ("unpin".into(), number);
            }
        }
        self.history.push(entry);
        cause
    }
}
