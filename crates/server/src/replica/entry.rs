//! What a model's log holds. An entry that is too large for one message is sent in parts.

use std::collections::BTreeMap;

use axum::body::Bytes;
use eddy_core::Fingerprint;
use eddy_core::codec::{self, CodecError};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::model::{Command, Seed};

/// The last entry of so many proposers is remembered, to tell a repeat.
const PROPOSERS: usize = 256;
/// A proposer has long given up on an entry whose parts have not all come by then.
const ABANDONED: SignedDuration = SignedDuration::from_secs(120);

#[derive(Serialize, Deserialize)]
pub enum Entry {
    /// With none, it only lets time pass.
    Writes(Vec<Command>),
    /// Only the first counts. It fixes the limits that decide what a write comes to.
    Create {
        seed: Seed,
        joins_memory: u64,
        patience: SignedDuration,
    },
    /// Every replica takes a snapshot here, unless there has been one since the message `after`.
    Checkpoint {
        after: u64,
    },
    /// Every replica says what its model is here.
    Check,
    Vouch {
        check: u64,
        model: (u64, Fingerprint),
    },
}

/// A proposer sends one entry at a time, and numbers them.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Name {
    pub proposer: u64,
    pub number: u64,
}

#[derive(Serialize, Deserialize)]
struct Head {
    format: u16,
    name: Name,
    part: u32,
    parts: u32,
}

impl Entry {
    pub fn messages(&self, name: Name, largest: usize) -> Vec<Bytes> {
        let bytes = codec::to_vec(self);
        let chunks = bytes.chunks(largest);
        let parts = chunks.len() as u32;
        let message = |(part, chunk)| {
            [&codec::to_vec(&Head { format: codec::FORMAT, name, part, parts })[..], chunk].concat().into()
        };
        (0..).zip(chunks).map(message).collect()
    }
}

struct Partial {
    number: u64,
    since: Timestamp,
    parts: BTreeMap<u32, Bytes>,
}

/// Puts entries together, and drops those that have been sent twice.
#[derive(Default, Serialize, Deserialize)]
pub struct Assembly {
    /// The latest last.
    last: Vec<Name>,
    #[serde(skip)]
    partial: BTreeMap<u64, Partial>,
}

impl Assembly {
    pub fn take(&mut self, message: &Bytes, time: Timestamp) -> Result<Option<(Name, Entry)>, CodecError> {
        if let (found, _) = codec::read_prefix::<u16>(message)?
            && found > codec::FORMAT
        {
            return Err(CodecError::Newer { found });
        }
        let (Head { name, part, parts, .. }, rest) = codec::read_prefix(message)?;
        self.partial.retain(|_, partial| time.duration_since(partial.since) < ABANDONED);
        let is_stale = self.partial.get(&name.proposer).is_some_and(|partial| partial.number > name.number);
        if is_stale
            || self
                .last
                .iter()
                .rfind(|last| last.proposer == name.proposer)
                .is_some_and(|last| last.number >= name.number)
        {
            return Ok(None);
        }
        let earlier = self.partial.remove(&name.proposer).filter(|partial| partial.number == name.number);
        let mut partial =
            earlier.unwrap_or(Partial { number: name.number, since: time, parts: BTreeMap::new() });
        partial.parts.insert(part, message.slice_ref(rest));
        if partial.parts.len() < parts as usize {
            self.partial.insert(name.proposer, partial);
            return Ok(None);
        }
        self.last.retain(|last| last.proposer != name.proposer);
        self.last.drain(..self.last.len().saturating_sub(PROPOSERS - 1));
        self.last.push(name);
        let whole = partial.parts.into_values().collect::<Vec<_>>().concat();
        codec::read(&whole).map(|entry| Some((name, entry)))
    }

    pub fn is_between_entries(&self) -> bool {
        self.partial.is_empty()
    }

    /// A replica that starts from a snapshot taken here will not have them.
    pub fn drop_partial(&mut self) {
        self.partial.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_counts_once_however_its_parts_are_mixed_and_repeated() {
        let entry = |proposer, number| {
            Entry::Checkpoint { after: u64::MAX - number }.messages(Name { proposer, number }, 4)
        };
        let (first, other, second) = (entry(1, 1), entry(2, 1), entry(1, 2));
        assert_eq!(first.len(), 3);
        let log = [&first[1], &other[0], &first[0], &first[1], &other[2], &first[2], &other[1]];
        let mut assembly = Assembly::default();
        let taken = log.into_iter().chain(&first).chain(&second).chain(&first).filter_map(|message| {
            match assembly.take(message, Timestamp::UNIX_EPOCH).unwrap()? {
                (name, Entry::Checkpoint { after }) => Some((name.proposer, u64::MAX - after)),
                _ => None,
            }
        });
        assert_eq!(taken.collect::<Vec<_>>(), [(1, 1), (2, 1), (1, 2)]);
    }
}
