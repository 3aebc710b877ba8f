//! Puts a decision's actions into a block, and checks it, whichever format it came from.

use std::hash::BuildHasher;

use eddy_core::offers::{Action, Decision, MAX_ACTIONS, Offers};
use eddy_core::spec::MAX_MAGNITUDE;
use eddy_core::{Block, Kind};
use hashbrown::HashTable;

use crate::sink::{Refusal, Sink};
use crate::write::shortened;

const MAX_ID_BYTES: usize = 256;
/// The most that a context's features times its actions' may come to, which bounds a decision's time.
const MAX_CROSSES: usize = 20_000_000;

#[derive(Debug, Clone, Default)]
pub struct Offering {
    /// The block's names, by their indices.
    names: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
    /// For each name, the count of rows when it was last an id.
    last_used: Vec<u64>,
    rows: u64,
    first_action: u32,
    first_feature: u32,
    /// Where the open action's features start.
    open_features: u32,
    /// The first id that is repeated, and how many actions have one.
    pub repeated: Option<u32>,
    pub with_id: usize,
}

/// What a log says became of a decision.
#[derive(Debug, Default)]
pub struct Outcome {
    pub reward: Option<f64>,
    pub probability: Option<f64>,
}

pub fn refuse<T>(reason: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::Other(reason.into()))
}

pub fn within_limit(what: &str, number: f64) -> Result<f64, Refusal> {
    if number.abs() <= MAX_MAGNITUDE {
        Ok(number + 0.0)
    } else {
        refuse(format!("`{}` is not within ±1e100", shortened(what, 60)))
    }
}

impl Offering {
    /// For a new block.
    pub fn start(&mut self) {
        self.names.clear();
        self.last_used.clear();
    }

    #[inline]
    pub fn open(&mut self, offers: &Offers) {
        self.rows += 1;
        (self.first_action, self.first_feature) = (offers.actions.len() as u32, offers.features.len() as u32);
        (self.open_features, self.repeated, self.with_id) = (self.first_feature, None, 0);
    }

    #[inline]
    pub fn name(&mut self, offers: &mut Offers, name: &[u8]) -> u32 {
        let (hash, names) = (self.hasher.hash_one(name), &mut offers.names);
        if let Some(&index) = self.names.find(hash, |&index| names.get(index as usize) == name) {
            return index;
        }
        names.push(name);
        let rehash = |&index: &u32| self.hasher.hash_one(names.get(index as usize));
        *self.names.insert_unique(hash, names.count() as u32 - 1, rehash).get()
    }

    /// Ends the action whose features were just added.
    #[inline(always)]
    pub fn close_action(
        &mut self,
        offers: &mut Offers,
        id: Option<&[u8]>,
        cost: Option<f64>,
    ) -> Result<(), Refusal> {
        if self.count(offers) == MAX_ACTIONS {
            return refuse(format!("it has more than the limit of {MAX_ACTIONS} actions"));
        }
        let id = id.map(|id| self.id(offers, id)).transpose()?;
        let end = offers.features.len() as u32;
        offers.actions.push(Action {
            id,
            features: std::mem::replace(&mut self.open_features, end)..end,
            cost,
            chance: None,
        });
        Ok(())
    }

    fn id(&mut self, offers: &mut Offers, id: &[u8]) -> Result<u32, Refusal> {
        if !(1..=MAX_ID_BYTES).contains(&id.len()) {
            return refuse(format!("an action's id must have from 1 to {MAX_ID_BYTES} bytes"));
        }
        let name = self.name(offers, id);
        self.last_used.resize(offers.names.count(), 0);
        let last = std::mem::replace(&mut self.last_used[name as usize], self.rows);
        self.repeated = self.repeated.or((last == self.rows).then_some(name));
        self.with_id += 1;
        Ok(name)
    }

    #[inline(always)]
    pub fn count(&self, offers: &Offers) -> usize {
        offers.actions.len() - self.first_action as usize
    }

    #[inline(always)]
    pub fn actions<'a>(&self, offers: &'a mut Offers) -> &'a mut [Action] {
        &mut offers.actions[self.first_action as usize..]
    }

    /// Tags that do not tell the actions apart are only notes, so the actions go by their places.
    #[inline]
    pub fn drop_unfit_ids(&self, offers: &mut Offers) {
        if self.with_id > 0 && (self.repeated.is_some() || self.with_id < self.count(offers)) {
            self.actions(offers).iter_mut().for_each(|action| action.id = None);
        }
    }

    /// The place of the action called `id`.
    pub fn place_of(&self, offers: &Offers, key: &str, id: &[u8]) -> Result<u32, Refusal> {
        let is_called = |(place, action): &(u32, &Action)| match action.id {
            Some(name) => offers.names.get(name as usize) == id,
            None => itoa::Buffer::new().format(place + 1).as_bytes() == id,
        };
        match (0..).zip(&offers.actions[self.first_action as usize..]).find(is_called) {
            Some((place, _)) => Ok(place),
            None => {
                let id = shortened(&String::from_utf8_lossy(id), 60);
                refuse(format!("`{key}` is `{id}`, which is not one of the actions"))
            }
        }
    }

    /// Gives the actions to the open row, whose columns have been read.
    #[inline]
    pub fn close(
        &self,
        sink: &Sink,
        block: &mut Block,
        decision: Decision,
        outcome: Outcome,
    ) -> Result<(), Refusal> {
        let (row, layout, offers) = (block.rows(), &sink.layout, &mut block.offers);
        let first_byte = block.words.bounds[row * layout.words.len()] as usize;
        let sparse = block.sparse.values.len() - block.sparse.ends.last().map_or(0, |&end| end as usize);
        // Words are not split yet, and one takes two bytes at least.
        let text =
            if layout.span(Kind::Text).is_empty() { 0 } else { (block.words.bytes.len() - first_byte) / 2 };
        let of_context = layout.numbers.len() + layout.words.len() + sparse + text;
        if of_context * (offers.features.len() - self.first_feature as usize + self.count(offers))
            > MAX_CROSSES
        {
            return refuse(format!(
                "its context's features times its actions' are past the limit of {MAX_CROSSES}"
            ));
        }
        let shown = decision.shown;
        offers.set(row, Decision { actions: self.first_action..offers.actions.len() as u32, ..decision });
        if let Some(probability) = outcome.probability {
            let column = layout.span(Kind::Probability).start;
            block.numbers[row * layout.numbers.len() + column] = sink.probability(probability)?;
        }
        if let Some(reward) = outcome.reward {
            block.numbers[row * layout.numbers.len() + layout.target()] = within_limit("reward", reward)?;
        }
        let Some(shown) = shown else { return Ok(()) };
        let mut place = itoa::Buffer::new();
        let id = match offers.actions_of(row)[shown as usize].id {
            Some(name) => offers.names.get(name as usize),
            None => place.format(shown + 1).as_bytes(),
        };
        let (cell, words) = (row * layout.words.len() + layout.span(Kind::Action).start, &mut block.words);
        let (start, end) = (words.bytes.len(), words.span(cell).end);
        words.bytes.extend_from_slice(id);
        if end < start {
            words.bytes[end..].rotate_right(id.len());
        }
        words.bounds[cell + 1..].iter_mut().for_each(|bound| *bound += id.len() as u32);
        Ok(())
    }
}
