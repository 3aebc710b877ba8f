//! The ids that have been learned lately, so that a retry is learned once.

use std::collections::{HashMap, VecDeque};

use eddy_stream::delivery::Id;
use eddy_stream::{Error, StoredModel};

const MOST_IDS: usize = 1_000_000;
/// Which bounds how much journal is read to find them again.
const MOST_EVENTS: u64 = 10_000_000;

#[derive(Default)]
pub struct Ids {
    /// How many lines have been taken under each, and how many events had come when it was last used.
    known: HashMap<Id, (u64, u64)>,
    order: VecDeque<(Id, u64)>,
}

impl Ids {
    pub fn of(stored: &StoredModel) -> Result<Self, Error> {
        let mut ids = Self::default();
        stored.recent_ids(MOST_EVENTS, |id, lines, events| ids.insert(id, lines, events))?;
        Ok(ids)
    }

    pub fn lines(&self, id: &Id) -> Option<u64> {
        self.known.get(id).map(|&(lines, _)| lines)
    }

    pub fn insert(&mut self, id: Id, lines: u64, events: u64) {
        if self.known.insert(id, (lines, events)).is_none_or(|(_, earlier)| earlier != events) {
            self.order.push_back((id, events));
        }
        while let Some(&(oldest, then)) = self.order.front()
            && (self.order.len() > MOST_IDS || then + MOST_EVENTS < events)
        {
            self.order.pop_front();
            if self.known.get(&oldest).is_some_and(|&(_, last)| last == then) {
                self.known.remove(&oldest);
            }
        }
    }
}
