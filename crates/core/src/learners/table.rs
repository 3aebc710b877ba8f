//! Weights for hashed tokens: a table of fixed size that costs nothing until it is written to.
//!
//! It encodes only the slots in use, and remembers which were written lately, so that snapshots
//! are small and a view catches up in time that follows what changed.

use std::ops::RangeInclusive;

use bytemuck::Pod;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::SerializeSeq};
use serde_bytes::Bytes;

use crate::features::Token;
use crate::simd;

pub const BITS: RangeInclusive<u8> = 10..=24;
/// Slots are encoded in pages, each a bit mask and then the slots that it marks.
const PAGE: usize = 64;
const PAGES_PER_WRITE: usize = 16;

#[derive(Debug, Clone)]
pub struct Table<T> {
    bits: u8,
    /// Empty until the first write.
    slots: Vec<T>,
    /// The runs of slots written lately, as first slot and length. It starts over when it is full.
    recent: Vec<(u32, u32)>,
    /// How many runs were written before those in `recent`.
    forgotten: u64,
}

impl<T: Pod> Table<T> {
    pub fn new(bits: u8) -> Self {
        Self { bits, slots: Vec::new(), recent: Vec::new(), forgotten: 0 }
    }

    /// The slot of a token for one output. A token's outputs lie side by side.
    #[inline(always)]
    fn index(&self, token: &Token, output: usize) -> usize {
        (token.hash as usize + output) & self.slots.len().wrapping_sub(1)
    }

    #[inline(always)]
    pub fn get(&self, token: &Token, output: usize) -> Option<&T> {
        self.slots.get(self.index(token, output))
    }

    #[inline(always)]
    pub fn prefetch(&self, tokens: &[Token]) {
        tokens.iter().filter_map(|token| self.get(token, 0)).for_each(simd::prefetch);
    }

    /// Must come before [`get_mut`](Self::get_mut) on these tokens.
    #[inline(always)]
    pub fn will_write(&mut self, tokens: &[Token], outputs: usize) {
        if tokens.is_empty() {
            return;
        }
        if self.slots.is_empty() {
            self.slots = bytemuck::zeroed_vec(1 << self.bits);
        }
        // Past this, copying the whole table is about as quick.
        if self.recent.len() > self.slots.len() / 16 {
            self.forgotten += self.recent.len() as u64;
            self.recent.clear();
        }
        self.recent.extend(tokens.iter().map(|token| (token.hash, outputs as u32)));
    }

    #[inline(always)]
    pub fn get_mut(&mut self, token: &Token, output: usize) -> &mut T {
        let index = self.index(token, output);
        &mut self.slots[index]
    }

    /// See [`Learner::catch_up`](crate::learner::Learner::catch_up).
    pub fn catch_up(&mut self, live: &Self) {
        let seen = self.forgotten + self.recent.len() as u64;
        match seen.checked_sub(live.forgotten) {
            Some(skip) if self.slots.len() == live.slots.len() => {
                for &(hash, outputs) in &live.recent[skip as usize..] {
                    for output in 0..outputs as usize {
                        let index = live.index(&Token::present(hash), output);
                        self.slots[index] = live.slots[index];
                    }
                }
            }
            _ => self.slots.clone_from(&live.slots),
        }
        self.recent.clear();
        self.forgotten = live.forgotten + live.recent.len() as u64;
    }
}

struct Pages<'a, T>(&'a [T]);

impl<T: Pod> Serialize for Pages<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let writes = self.0.chunks(PAGE * PAGES_PER_WRITE);
        let mut sequence = serializer.serialize_seq(Some(writes.len()))?;
        let mut bytes = vec![0; PAGES_PER_WRITE * (8 + PAGE * size_of::<T>())];
        for pages in writes {
            let mut end = 0;
            for page in pages.chunks(PAGE) {
                let (mask_at, mut mask) = (end, 0u64);
                end += 8;
                for (index, slot) in page.iter().enumerate() {
                    let words: &[u64] = bytemuck::cast_slice(std::slice::from_ref(slot));
                    let used = words.iter().fold(0, |any, word| any | word) != 0;
                    bytes[end..end + size_of::<T>()].copy_from_slice(bytemuck::bytes_of(slot));
                    end += usize::from(used) * size_of::<T>();
                    mask |= u64::from(used) << index;
                }
                bytes[mask_at..mask_at + 8].copy_from_slice(&mask.to_le_bytes());
            }
            sequence.serialize_element(Bytes::new(&bytes[..end]))?;
        }
        sequence.end()
    }
}

impl<T: Pod> Serialize for Table<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const { assert!(cfg!(target_endian = "little"), "slots are stored as they lie in memory") };
        (self.bits, Pages(&self.slots)).serialize(serializer)
    }
}

fn read_pages<T: Pod>(mut bytes: &[u8], slots: &mut [T]) -> Option<()> {
    for page in slots.chunks_mut(PAGE) {
        let mut mask = u64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?);
        while mask != 0 {
            page[mask.trailing_zeros() as usize] =
                bytemuck::pod_read_unaligned(bytes.split_off(..size_of::<T>())?);
            mask &= mask - 1;
        }
    }
    bytes.is_empty().then_some(())
}

impl<'de, T: Pod> Deserialize<'de> for Table<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (bits, writes): (u8, Vec<&[u8]>) = Deserialize::deserialize(deserializer)?;
        let size = writes.len() * PAGE * PAGES_PER_WRITE;
        if !BITS.contains(&bits) || (size != 0 && size != 1 << bits) {
            return Err(D::Error::custom("a weight table has the wrong size"));
        }
        let mut table = Self { slots: bytemuck::zeroed_vec(size), ..Self::new(bits) };
        for (bytes, slots) in writes.into_iter().zip(table.slots.chunks_mut(PAGE * PAGES_PER_WRITE)) {
            read_pages(bytes, slots)
                .ok_or_else(|| D::Error::custom("a page of weights has the wrong size"))?;
        }
        Ok(table)
    }
}
