//! Takes the records of a partitioned log, each once.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Last {
    pub offset: i64,
    pub digest: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub generation: u32,
    pub partitions: BTreeMap<i32, Last>,
}

impl Progress {
    pub(crate) fn advance(&mut self, later: &Self) {
        if later.generation > self.generation {
            *self = Self { generation: later.generation, ..Self::default() };
        }
        self.partitions.extend(&later.partitions);
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Records {}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Taken {}
