//! The part of a block that only decisions have: the actions on offer, and what became of them.
//!
//! A row's columns are its context, and its target is the reward. A row from a plain table lists no
//! actions: it names the one that was shown, and all that the model has learned are taken as on offer.

use std::borrow::Cow;
use std::ops::Range;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::block::{Block, Strings};
use crate::spec::Kind;

pub const MAX_ACTIONS: usize = 10_000;
/// How many places a ranked list may have.
pub const MAX_SLOTS: usize = 32;
/// A smaller logged probability counts as this, so that one row cannot outweigh a million others.
pub const LEAST_PROBABILITY: f64 = 1e-6;

/// Places are among the row's own actions.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub actions: Range<u32>,
    pub shown: Option<u32>,
    /// What the user's own rule chose.
    pub baseline: Option<u32>,
    /// For a preference, the action that the shown one was better than.
    pub worse: Option<u32>,
    /// Its place in a ranked list, from 0.
    pub slot: u32,
    /// The share of the draw that was the policy's, and not the rule's.
    pub rollout: Option<f64>,
    /// The row of [`Block::next`] that the action led to.
    pub next: Option<u32>,
    /// When Eddy made it, which is a window before it is journalled as an event.
    pub decided: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Action {
    /// Among the names. An action without one is called by its place, from 1.
    pub id: Option<u32>,
    pub features: Range<u32>,
    pub cost: Option<f64>,
    /// The probability with which it could have been shown, if that was logged.
    pub chance: Option<f64>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Offers {
    /// Each id and each name of a feature, once.
    pub names: Strings,
    /// By row. Rows past its end list nothing.
    pub decisions: Vec<Decision>,
    pub actions: Vec<Action>,
    /// Each feature's name and number. A category, whose name is such as `size=large`, has NaN.
    pub features: Vec<u32>,
    pub values: Vec<f64>,
}

static UNLISTED: Decision = Decision {
    actions: 0..0,
    shown: None,
    baseline: None,
    worse: None,
    slot: 0,
    rollout: None,
    next: None,
    decided: None,
};

#[inline(always)]
fn wide(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl Offers {
    pub fn clear(&mut self) {
        self.names.truncate(0);
        self.truncate(0);
    }

    /// Keeps the names, and all else of the first `rows` rows.
    pub fn truncate(&mut self, rows: usize) {
        self.decisions.truncate(rows);
        while self.decisions.pop_if(|last| last.actions.is_empty()).is_some() {}
        self.actions.truncate(self.decisions.last().map_or(0, |last| last.actions.end as usize));
        let features = self.actions.last().map_or(0, |last| last.features.end as usize);
        self.features.truncate(features);
        self.values.truncate(features);
    }

    #[inline(always)]
    pub fn decision(&self, row: usize) -> &Decision {
        self.decisions.get(row).unwrap_or(&UNLISTED)
    }

    #[inline(always)]
    pub fn actions_of(&self, row: usize) -> &[Action] {
        &self.actions[wide(&self.decision(row).actions)]
    }

    #[inline(always)]
    pub fn features_of(&self, action: &Action) -> impl Iterator<Item = (usize, f64)> + Clone {
        let names = self.features[wide(&action.features)].iter().map(|&name| name as usize);
        names.zip(self.values[wide(&action.features)].iter().copied())
    }

    pub fn name(&self, index: usize) -> Cow<'_, str> {
        String::from_utf8_lossy(self.names.get(index))
    }

    /// What the action at `place` in a row is called.
    pub fn id(&self, row: usize, place: usize) -> Cow<'_, str> {
        let id = self.actions_of(row)[place].id;
        id.map_or_else(|| (place + 1).to_string().into(), |id| self.name(id as usize))
    }

    #[inline]
    pub fn set(&mut self, row: usize, decision: Decision) {
        self.decisions.resize(row, Decision::default());
        self.decisions.push(decision);
    }

    /// Whether every index lies within what it points to, as it may not in bytes that were read back.
    pub fn is_sound(&self, next_rows: usize) -> bool {
        let fits =
            |range: &Range<u32>, length: usize| range.start <= range.end && range.end as usize <= length;
        let is_name = |&name: &u32| (name as usize) < self.names.count();
        let is_sound = |Decision { actions, shown, baseline, worse, slot, next, .. }: &Decision| {
            fits(actions, self.actions.len())
                && [shown, baseline, worse]
                    .into_iter()
                    .flatten()
                    .all(|&place| (place as usize) < actions.len())
                && (*slot as usize) < MAX_SLOTS
                && next.is_none_or(|row| (row as usize) < next_rows)
        };
        self.decisions.iter().all(is_sound)
            && self.features.iter().all(is_name)
            && self
                .actions
                .iter()
                .all(|one| fits(&one.features, self.values.len()) && one.id.iter().all(is_name))
    }
}

impl Block {
    fn word_of_kind(&self, row: usize, kind: Kind) -> Option<&[u8]> {
        Some(self.word(row, self.layout.span(kind).next()?)).filter(|word| !word.is_empty())
    }

    /// The id of the action that was shown.
    pub fn action(&self, row: usize) -> Option<&[u8]> {
        self.word_of_kind(row, Kind::Action)
    }

    /// What the user's rule chose, in a row that lists no actions.
    pub fn baseline_action(&self, row: usize) -> Option<&[u8]> {
        self.word_of_kind(row, Kind::Baseline)
    }

    /// The probability with which the action was shown, as it was logged.
    #[inline]
    pub fn probability(&self, row: usize) -> Option<f64> {
        let column = self.layout.numbers.iter().rposition(|column| column.kind == Kind::Probability)?;
        Some(self.numbers_of(row)[column]).filter(|probability| !probability.is_nan())
    }

    /// The reward less the cost of the action that was shown.
    #[inline]
    pub fn net_reward(&self, row: usize) -> Option<f64> {
        let cost = |shown: u32| self.offers.actions_of(row)[shown as usize].cost;
        Some(self.target(row)? - self.offers.decision(row).shown.and_then(cost).unwrap_or(0.0))
    }

    /// Gives the open row the actions of a row of `from`, and the context that it led to.
    pub(crate) fn copy_offers(&mut self, from: &Block, row: usize) {
        let (offers, mut decision) = (&mut self.offers, from.offers.decision(row).clone());
        if decision.actions.is_empty() {
            return;
        }
        let mut copy_name = |name: usize| {
            offers.names.push(from.offers.names.get(name));
            offers.names.count() as u32 - 1
        };
        let first = offers.actions.len() as u32;
        for action in from.offers.actions_of(row) {
            let start = offers.features.len() as u32;
            for (name, value) in from.offers.features_of(action) {
                offers.features.push(copy_name(name));
                offers.values.push(value);
            }
            let (id, features) =
                (action.id.map(|id| copy_name(id as usize)), start..offers.features.len() as u32);
            offers.actions.push(Action { id, features, ..*action });
        }
        decision.actions = first..offers.actions.len() as u32;
        decision.next = decision.next.zip(from.next.as_deref()).map(|(row, from)| {
            let next = self.next_mut();
            next.numbers.extend(from.block.numbers_of(row as usize));
            (0..from.block.layout.words.len())
                .for_each(|at| next.words.push(from.block.word(row as usize, at)));
            next.copy_uncolumned(&from.block, row as usize);
            next.close_row();
            next.rows() as u32 - 1
        });
        self.offers.set(self.rows(), decision);
    }
}
