//! Records as they come from a topic, and how far a topic has been taken.

use std::collections::BTreeMap;
use std::ops::Range;

use eddy_formats::MAX_ROW_BYTES;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Record<'a> {
    pub partition: i32,
    pub offset: i64,
    /// In milliseconds since 1970, or 0.
    pub time: i64,
    pub key: Option<&'a [u8]>,
    /// A tombstone has none.
    pub value: Option<&'a [u8]>,
}

impl Record<'_> {
    /// Tells it from another record at its offset, in a topic that has been made anew.
    pub fn digest(&self) -> u64 {
        let of_key = xxh3_64_with_seed(self.key.unwrap_or_default(), self.time as u64);
        xxh3_64_with_seed(self.value.unwrap_or_default(), of_key)
    }

    /// Appends its value as exactly one line that is not blank, or says why it cannot be one.
    pub fn write_line(&self, lines: &mut Vec<u8>) -> Result<(), String> {
        let (value, start) = (self.value.unwrap_or_default().trim_ascii(), lines.len());
        let is_line_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
        match value {
            [] => return Err("it is empty".into()),
            [0, ..] => return Err("it is not JSON: it starts as a schema registry's formats do".into()),
            _ if value.len() > MAX_ROW_BYTES => {
                return Err(format!("it is longer than the limit of {} MiB", MAX_ROW_BYTES >> 20));
            }
            // Only in valid JSON is a line end sure to be mere space.
            _ if memchr::memchr2(b'\n', b'\r', value).is_some() => {
                serde_json::from_slice::<IgnoredAny>(value)
                    .map_err(|error| format!("it is not JSON: {error}"))?;
                lines.extend(value);
                lines[start..].iter_mut().filter(|byte| is_line_end(byte)).for_each(|byte| *byte = b' ');
            }
            _ => lines.extend(value),
        }
        lines.push(b'\n');
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Events {
        /// Their labels are on another topic, so no event's age shows that it has none.
        labels_follow: bool,
        wants_predictions: bool,
    },
    /// Or a bandit's rewards.
    Labels {
        /// Their events may not all have been taken, so taking stops at the first unknown id.
        may_be_early: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    partition: i32,
    offset: i64,
    time: i64,
    key: Option<Range<u32>>,
    value: Option<Range<u32>>,
}

/// Some records of one topic, in the order that they are to be journalled. Each partition's must go on from
/// those that have been taken, or from earlier.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Records {
    pub topic: String,
    /// A higher one starts the topic afresh, and all records of a lower one are dropped.
    pub generation: u32,
    pub role: Role,
    entries: Vec<Entry>,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

impl Records {
    pub fn new(topic: &str, generation: u32, role: Role) -> Self {
        Self { topic: topic.into(), generation, role, entries: Vec::new(), bytes: Vec::new() }
    }

    /// None yet, with room for as many as these.
    pub fn successor(&self) -> Self {
        let (entries, bytes) = (Vec::with_capacity(self.len()), Vec::with_capacity(self.size() * 9 / 8));
        Self { entries, bytes, ..Self::new(&self.topic, self.generation, self.role) }
    }

    pub fn push(&mut self, Record { partition, offset, time, key, value }: Record) {
        let mut keep = |bytes: &[u8]| {
            self.bytes.extend(bytes);
            (self.bytes.len() - bytes.len()) as u32..self.bytes.len() as u32
        };
        let (key, value) = (key.map(&mut keep), value.map(&mut keep));
        self.entries.push(Entry { partition, offset, time, key, value });
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The bytes of all keys and values.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn get(&self, index: usize) -> Record<'_> {
        let &Entry { partition, offset, time, ref key, ref value } = &self.entries[index];
        let bytes = |span: &Range<u32>| &self.bytes[span.start as usize..span.end as usize];
        Record { partition, offset, time, key: key.as_ref().map(bytes), value: value.as_ref().map(bytes) }
    }

    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// All but the first `count`, in another role.
    pub fn after(&self, count: usize, role: Role) -> Self {
        let mut rest = Self::new(&self.topic, self.generation, role);
        self.iter().skip(count).for_each(|record| rest.push(record));
        rest
    }

    /// The indexes of those that are past `taken`, and past all that come before them here.
    pub(super) fn fresh(&self, taken: &Progress) -> Vec<usize> {
        if self.generation < taken.generation {
            return Vec::new();
        }
        let known = taken.partitions.iter().filter(|_| self.generation == taken.generation);
        let mut offsets: BTreeMap<_, _> = known.map(|(&partition, last)| (partition, last.offset)).collect();
        let is_fresh = |&index: &usize| {
            let Entry { partition, offset, .. } = self.entries[index];
            let last = offsets.entry(partition).or_insert(-1);
            std::mem::replace(last, offset.max(*last)) < offset
        };
        (0..self.len()).filter(is_fresh).collect()
    }

    /// How far these of them take their partitions.
    pub(super) fn progress(&self, indexes: &[usize]) -> Progress {
        let runs =
            indexes.chunk_by(|&one, &next| self.entries[one].partition == self.entries[next].partition);
        let ends = runs.filter_map(<[_]>::last).map(|&index| self.get(index));
        let last =
            |record: Record| (record.partition, Last { offset: record.offset, digest: record.digest() });
        Progress { generation: self.generation, partitions: ends.map(last).collect() }
    }
}

/// The last record that was taken from a partition.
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
    /// Forgets the partitions, if `generation` is a later one.
    pub fn renew(&mut self, generation: u32) {
        if generation > self.generation {
            *self = Self { generation, ..Self::default() };
        }
    }

    pub(crate) fn advance(&mut self, later: &Self) {
        self.renew(later.generation);
        self.partitions.extend(&later.partitions);
    }
}
