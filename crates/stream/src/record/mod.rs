//! The journal's records, each one self-contained frame.

mod block;
mod numbers;

use eddy_core::Block;
use eddy_core::codec::{self, CodecError};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use block::encode_block;

use crate::delivery::Delivery;
use crate::ingest::Bookmark;
use crate::ledger::{Action, Ledger};

/// What a frame starts with. Events and checkpoints have a body after it.
#[derive(Debug, Serialize, Deserialize)]
pub enum Record {
    /// The body is a block.
    Events {
        arrived: Timestamp,
        bookmark: Option<Bookmark>,
        delivery: Delivery,
    },
    Action(Action),
    /// The body is the ledger, whose newest version is the model at this point.
    Checkpoint,
    /// Says nothing. It stands where an erasure has dropped the checkpoint that a segment began with.
    Start,
}

pub struct Body<'a>(&'a [u8]);

impl Record {
    pub fn decode(frame: &[u8]) -> Result<(Self, Body<'_>), CodecError> {
        codec::read_prefix(frame).map(|(record, body)| (record, Body(body)))
    }

    pub fn checkpoint(ledger: &Ledger) -> Vec<u8> {
        codec::to_vec(&(Record::Checkpoint, ledger))
    }
}

impl Body<'_> {
    pub fn bytes(&self) -> &[u8] {
        self.0
    }

    pub fn block(&self, into: &mut Block) -> Result<(), CodecError> {
        block::decode_block(self.0, into)
    }

    /// How many rows its block has, without the cost of reading them.
    pub fn rows(&self) -> Result<u64, CodecError> {
        block::count_rows(self.0)
    }

    pub fn ledger(&self) -> Result<Ledger, CodecError> {
        codec::read(self.0)
    }
}
