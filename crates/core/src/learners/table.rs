//! Weights for hashed tokens: a table of fixed size that costs nothing until it is written to.
//!
//! It encodes only the slots in use, and remembers which were written lately, so that snapshots
//! are small and a view catches up in time that follows what changed.

use std::marker::PhantomData;
use std::ops::RangeInclusive;

use bytemuck::Pod;
use memmap2::MmapMut;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::SerializeSeq};
use serde_bytes::Bytes;

use crate::features::Token;
use crate::simd;

pub const BITS: RangeInclusive<u8> = 10..=24;
/// Slots are encoded in pages, each a bit mask and then the slots that it marks.
const PAGE: usize = 64;
const PAGES_PER_WRITE: usize = 16;

#[derive(Debug)]
pub struct Table<T> {
    bits: u8,
    /// Absent until the first write.
    memory: Option<MmapMut>,
    /// The slots written lately. It starts over when it is full.
    recent: Vec<u32>,
    /// How many writes came before those in `recent`.
    forgotten: u64,
    slot: PhantomData<T>,
}

impl<T: Pod> Clone for Table<T> {
    fn clone(&self) -> Self {
        let mut copy = Self::new(self.bits);
        copy.copy_all(self);
        copy
    }
}

/// A token's outputs lie side by side.
#[inline(always)]
fn unwrapped(token: &Token, output: usize) -> u32 {
    token.hash.wrapping_add(output as u32)
}

impl<T: Pod> Table<T> {
    pub fn new(bits: u8) -> Self {
        Self { bits, memory: None, recent: Vec::new(), forgotten: 0, slot: PhantomData }
    }

    #[inline(always)]
    fn slots(&self) -> &[T] {
        self.memory.as_deref().map_or(&[], bytemuck::cast_slice)
    }

    #[inline(always)]
    fn slots_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self.memory.get_or_insert_with(|| zeroed_pages(size_of::<T>() << self.bits)))
    }

    /// Visits each token's slot for one output, with the token's value.
    #[inline(always)]
    pub fn read(&self, tokens: &[Token], output: usize, mut visit: impl FnMut(&T, f32)) {
        let slots = self.slots();
        let Some(mask) = slots.len().checked_sub(1) else { return };
        for token in tokens {
            visit(&slots[unwrapped(token, output) as usize & mask], token.value);
        }
    }

    #[inline(always)]
    pub fn write(&mut self, tokens: &[Token], output: usize, mut visit: impl FnMut(&mut T, f32)) {
        if tokens.is_empty() {
            return;
        }
        // Past this, copying the whole table is about as quick.
        if self.recent.len() > (1 << self.bits) / 16 {
            self.forgotten += self.recent.len() as u64;
            self.recent.clear();
        }
        self.recent.extend(tokens.iter().map(|token| unwrapped(token, output)));
        let slots = self.slots_mut();
        let Some(mask) = slots.len().checked_sub(1) else { return };
        for token in tokens {
            visit(&mut slots[unwrapped(token, output) as usize & mask], token.value);
        }
    }

    #[inline(always)]
    pub fn prefetch(&self, tokens: &[Token]) {
        self.read(tokens, 0, |slot, _| simd::prefetch(slot));
    }

    fn writes(&self) -> u64 {
        self.forgotten + self.recent.len() as u64
    }

    fn copy_all(&mut self, live: &Self) {
        if live.memory.is_some() {
            self.slots_mut().copy_from_slice(live.slots());
        }
        self.forgotten = live.writes();
    }

    /// See [`Learner::catch_up`](crate::learner::Learner::catch_up).
    pub fn catch_up(&mut self, live: &Self) {
        let Some(seen) = self.writes().checked_sub(live.forgotten) else { return self.copy_all(live) };
        let from = live.slots();
        for index in live.recent[seen as usize..].iter().map(|&index| index as usize & (from.len() - 1)) {
            self.slots_mut()[index] = from[index];
        }
        self.forgotten = live.writes();
    }
}

/// Tokens land all over the table, so with small pages nearly every one would miss the TLB.
#[cold]
fn zeroed_pages(bytes: usize) -> MmapMut {
    let pages = MmapMut::map_anon(bytes)
        .unwrap_or_else(|error| panic!("no memory for {bytes} bytes of weights: {error}"));
    // It is only advice, which a system without huge pages refuses.
    #[cfg(target_os = "linux")]
    let _ = pages.advise(memmap2::Advice::HugePage);
    pages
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
        (self.bits, Pages(self.slots())).serialize(serializer)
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
        let mut table = Self::new(bits);
        for (index, bytes) in writes.into_iter().enumerate() {
            let slots = &mut table.slots_mut()[index * PAGE * PAGES_PER_WRITE..][..PAGE * PAGES_PER_WRITE];
            read_pages(bytes, slots)
                .ok_or_else(|| D::Error::custom("a page of weights has the wrong size"))?;
        }
        Ok(table)
    }
}
