//! The join: decisions that wait for their rewards.
//!
//! Every decision waits the same window, so they close in the order that they were made, and one
//! count says which have. The model's own journal holds that count in the frame that holds their events,
//! so each is learned once wherever a process dies. See `tests/bandit/join.rs`, and `tests/tests/decisions.rs` at the root.
//!
//! Windows run on a clock of their own, which stands still while no reward could have been taken.

use eddy_core::bandit::{Combine, Terms};
use eddy_core::codec;
use eddy_core::spec::MAX_MAGNITUDE;
use eddy_formats::write::shortened;

use eddy_store::ModelDir;
use eddy_stream::delivery::{Delivery, Id, Joined};
use eddy_stream::joins::{JoinCounts, Joins, Receipt};
use eddy_stream::{Observer, StoredModel};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::decision::checked_id;
use crate::{Decision, Error, Reward, Server, unusable};

/// After downtime nothing closes for a window, or for this long, so that clients can retry.
const GRACE: SignedDuration = SignedDuration::from_mins(10);
/// So many closed decisions keep their answers, and tell a late reward from an unknown one.
const REMEMBERED: u64 = 1_000_000;
const MOST_REWARD_IDS: usize = 1000;
/// A frame of closed windows has about this much.
const CLOSING_BYTES: usize = 256 << 10;
const COUNTS_EVERY: i64 = 200_000;

/// All that has come for one decision.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Feedback {
    /// By slot.
    pub rewards: Vec<Option<f64>>,
    /// With the slot whose reward named it.
    pub next: Option<(usize, String)>,
    pub is_activated: bool,
    reward_ids: Vec<Id>,
}

/// A [`Reward`] that has been checked.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Credit {
    pub(crate) id: Id,
    reward: f64,
    slot: Option<usize>,
    action: Option<String>,
    next: Option<String>,
    reward_id: Option<Id>,
}

impl Server<'_> {
    pub fn credit<J: Serialize>(&mut self, reward: &Reward<J>) -> Result<Credit, Error> {
        let Reward { id, reward, slot, action, next, reward_id } = reward;
        self.terms()?;
        if reward.is_nan() || reward.abs() > MAX_MAGNITUDE {
            return unusable("a reward must be a number within ±1e100");
        }
        Ok(Credit {
            id: Id::of(checked_id(&id.0)?),
            reward: *reward,
            slot: *slot,
            action: action.as_ref().map(|action| action.0.clone()),
            next: next.as_ref().map(|next| self.check_next(next)).transpose()?,
            reward_id: reward_id.as_ref().map(|id| checked_id(&id.0).map(Id::of)).transpose()?,
        })
    }
}

impl Credit {
    /// `decision` is read only if the reward is for a later slot.
    pub(crate) fn slot(&self, decision: impl FnOnce() -> Result<Decision, Error>) -> Result<usize, Error> {
        if self.action.is_none() && self.slot.unwrap_or(0) == 0 {
            return Ok(0);
        }
        let is_meant = |&(place, (id, _)): &(usize, (&str, f64))| {
            self.slot.is_none_or(|slot| slot == place)
                && self.action.as_ref().is_none_or(|action| action == id)
        };
        let decision = decision()?;
        let found = decision.ranking().enumerate().find(is_meant).map(|(place, _)| place);
        found.map_or_else(
            || {
                let shown = decision.ranking().map(|(id, _)| id).collect::<Vec<_>>().join(", ");
                unusable(format!(
                    "the decision has no such slot or action; from slot 0 it showed {}",
                    shortened(&shown, 200)
                ))
            },
            Ok,
        )
    }
}

impl Feedback {
    pub fn add(&mut self, credit: Credit, slot: usize, combine: Combine) -> Result<Receipt, Error> {
        self.rewards.resize(self.rewards.len().max(slot + 1), None);
        let is_retry = credit.reward_id.is_some_and(|id| self.reward_ids.contains(&id));
        if is_retry || combine == Combine::First && self.rewards[slot].is_some() {
            return Ok(Receipt::Repeated);
        } else if credit.reward_id.is_some() && self.reward_ids.len() == MOST_REWARD_IDS {
            return unusable(format!("the decision is at the limit of {MOST_REWARD_IDS} rewards with ids"));
        }
        let total = self.rewards[slot].unwrap_or(0.0) + credit.reward;
        self.rewards[slot] = Some(total.clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE));
        self.reward_ids.extend(credit.reward_id);
        self.next = credit.next.map(|next| (slot, next)).or(self.next.take());
        Ok(Receipt::Accepted)
    }
}

/// The events that an open decision would become, for an erasure to look through.
pub fn lines_of_join(body: &[u8], note: Option<&[u8]>, lines: &mut Vec<u8>) -> Result<(), codec::CodecError> {
    let feedback = note.map(codec::read).transpose()?.unwrap_or_default();
    codec::read::<Decision>(body).map(|decision| _ = decision.write_events(&feedback, None, lines))
}

/// Decisions whose windows have closed, as events.
#[derive(Debug)]
pub struct Closing {
    pub(crate) decisions: Vec<(Decision, Feedback)>,
    pub(crate) default_reward: Option<f64>,
    /// The count of closed windows, with these.
    pub end: u64,
}

impl Closing {
    pub fn unrewarded(&self) -> u64 {
        self.decisions.iter().filter(|(_, feedback)| feedback.rewards.is_empty()).count() as u64
    }

    /// Its events as lines of JSON, with when each was asked for.
    pub(crate) fn lines(&self) -> (Vec<u8>, Vec<Joined>) {
        let (mut lines, mut all) =
            (Vec::with_capacity(self.decisions.iter().map(|(one, _)| one.size()).sum()), Vec::new());
        for (decision, feedback) in &self.decisions {
            let events = decision.write_events(feedback, self.default_reward, &mut lines);
            all.extend(std::iter::repeat_n(Joined { answer: None, asked: decision.time }, events));
        }
        (lines, all)
    }

    /// Journals and learns them. They are on disk after the model's next sync.
    pub fn learn(
        &self,
        stored: &mut StoredModel,
        observer: &mut dyn Observer,
    ) -> Result<(), eddy_stream::Error> {
        let (lines, joined) = self.lines();
        let delivery = Delivery { joined, windows_closed: self.end, ..Delivery::default() };
        stored.with_lines(&lines, |stored, batch| stored.deliver(batch, delivery, observer))
    }
}

/// Changes are on disk after [`sync`](Self::sync). After an error from the store it must be read again.
pub struct Windows {
    joins: Joins,
    dir: ModelDir,
    most_open: u64,
    /// Windows before this have been handed on to be learned.
    closing: u64,
    /// The windows' clock, in microseconds; the true time when it was last set; and its reading when it last started.
    clock: i64,
    last: Timestamp,
    resumed: i64,
    counts: JoinCounts,
    saved: (JoinCounts, i64),
}

fn micros(duration: SignedDuration) -> i64 {
    duration.as_micros().clamp(0, i128::from(i64::MAX / 4)) as i64
}

impl Windows {
    /// `closed` is how many windows the model has been handed.
    pub fn read(dir: &ModelDir, closed: u64, most_open: u64, now: Timestamp) -> Result<Self, Error> {
        let (joins, saved) = (Joins::read(dir, REMEMBERED)?, JoinCounts::read(dir));
        let clock = joins.time(joins.end().wrapping_sub(1)).unwrap_or(0).max(saved.1);
        let (dir, closing, counts) = (dir.clone(), closed.max(joins.closed()), saved.0);
        let mut windows =
            Self { joins, dir, most_open, closing, clock, last: now, resumed: clock, counts, saved };
        if closed > windows.joins.end() {
            windows.joins.close_before(closed)?;
        }
        Ok(windows)
    }

    /// Lets time pass. If the true clock is set back, the windows' is not.
    pub fn advance(&mut self, now: Timestamp) {
        self.clock += micros(now.duration_since(std::mem::replace(&mut self.last, now)));
    }

    /// For the time since the last call, in which no reward could have been taken.
    pub fn skip_downtime(&mut self, now: Timestamp) {
        (self.last, self.resumed) = (now, self.clock);
    }

    /// Its clock and when that last started, for a replica, which must go on exactly where another would.
    pub fn clocks(&self) -> (i64, i64) {
        (self.clock, self.resumed)
    }

    pub fn set_clocks(&mut self, clocks: (i64, i64)) {
        (self.clock, self.resumed) = clocks;
    }

    pub fn counts(&self) -> JoinCounts {
        JoinCounts { open: self.joins.count_open(), ..self.counts }
    }

    fn is_due(&self, number: u64, terms: &Terms) -> bool {
        let deadline = |opened: i64| {
            (opened + micros(terms.reward_window)).max(self.resumed + micros(terms.reward_window.min(GRACE)))
        };
        number < self.closing || self.joins.time(number).is_some_and(|opened| self.clock >= deadline(opened))
    }

    /// The decision that was made under this id, while it is remembered.
    pub fn find(&mut self, id: &str) -> Result<Option<Decision>, Error> {
        Ok(self.joins.find(Id::of(id)).map(|number| self.joins.body(number)).transpose()?)
    }

    /// Returns the decision that stands, which is the earlier one if its id has been used.
    pub fn open(&mut self, decision: Decision) -> Result<Decision, Error> {
        if let Some(earlier) = self.find(&decision.id)? {
            return Ok(earlier);
        } else if self.joins.count_open() >= self.most_open {
            return Err(Error::Full(self.most_open));
        }
        self.joins.open(Id::of(&decision.id), self.clock, &codec::to_vec(&decision))?;
        Ok(decision)
    }

    fn annotate(
        &mut self,
        id: Id,
        terms: &Terms,
        change: impl FnOnce(&mut Feedback, &mut Joins, u64) -> Result<Receipt, Error>,
    ) -> Result<Receipt, Error> {
        let Some(number) = self.joins.find(id) else { return Ok(Receipt::Unknown) };
        let mut feedback = self.joins.note(number)?.unwrap_or_default();
        match change(&mut feedback, &mut self.joins, number)? {
            Receipt::Accepted if self.is_due(number, terms) => return Ok(Receipt::Late),
            Receipt::Accepted => self.joins.annotate(number, &codec::to_vec(&feedback))?,
            receipt => return Ok(receipt),
        }
        Ok(Receipt::Accepted)
    }

    pub fn reward(&mut self, credit: Credit, terms: &Terms) -> Result<Receipt, Error> {
        let receipt = self.annotate(credit.id, terms, |feedback, joins, number| {
            let slot = credit.slot(|| Ok(joins.body(number)?))?;
            feedback.add(credit, slot, terms.rewards)
        })?;
        self.counts.note(receipt);
        Ok(receipt)
    }

    /// Says that a deferred decision has been shown.
    pub fn activate(&mut self, id: &str, terms: &Terms) -> Result<Receipt, Error> {
        self.annotate(Id::of(id), terms, |feedback, _, _| {
            Ok(if std::mem::replace(&mut feedback.is_activated, true) {
                Receipt::Repeated
            } else {
                Receipt::Accepted
            })
        })
    }

    /// Some of the windows that have closed, from the model's own count of them on.
    pub fn take_due(&mut self, closed: u64, terms: &Terms) -> Result<Option<Closing>, Error> {
        let (end, mut bytes) = (closed.max(self.joins.closed()), 0);
        let mut closing = Closing { decisions: Vec::new(), default_reward: terms.default_reward, end };
        while closing.end < self.joins.end() && self.is_due(closing.end, terms) && bytes < CLOSING_BYTES {
            closing.end += 1;
            // It has been erased.
            let Some(number) = Some(closing.end - 1).filter(|&number| !self.joins.is_withdrawn(number))
            else {
                continue;
            };
            let (decision, feedback) = (
                self.joins.body::<Decision>(number)?,
                self.joins.note::<Feedback>(number)?.unwrap_or_default(),
            );
            bytes += decision.size() + feedback.next.as_ref().map_or(0, |(_, next)| next.len());
            closing.decisions.push((decision, feedback));
        }
        self.closing = self.closing.max(closing.end);
        Ok(Some(closing).filter(|closing| closing.end > end))
    }

    /// Call it once the model has `closed` windows on disk, of which `unrewarded` are news.
    pub fn let_go(&mut self, closed: u64, unrewarded: u64) -> Result<(), Error> {
        self.counts.unrewarded += unrewarded;
        Ok(self.joins.close_before(closed)?)
    }

    pub fn sync(&mut self) -> Result<(), Error> {
        self.joins.sync()?;
        let every = if self.counts() == self.saved.0 { 50 * COUNTS_EVERY } else { COUNTS_EVERY };
        if self.clock - self.saved.1 >= every { self.save_counts() } else { Ok(()) }
    }

    /// [`sync`](Self::sync) does this only now and then.
    pub fn save_counts(&mut self) -> Result<(), Error> {
        let (counts, _) = std::mem::replace(&mut self.saved, (JoinCounts::default(), self.clock));
        self.saved.0 = self.counts();
        if counts != self.saved.0 || counts.open > 0 {
            self.saved.0.write(&self.dir, self.clock)?;
        }
        Ok(())
    }
}
