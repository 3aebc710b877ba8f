//! Finds the column that a name belongs to, for formats that name every cell.

use std::ops::Range;

use eddy_core::Layout;
use eddy_core::block::Place;
use eddy_core::features::short_word;
use fearless_simd::{prelude::*, u8x16};
use foldhash::HashMap;

#[derive(Debug, Clone)]
pub struct Names {
    places: HashMap<Box<[u8]>, Place>,
    /// For each last byte, a bit for each length that a column's name has. Most sparse names fail this.
    shapes: Box<[u64; 256]>,
    /// What each position in a row held last time. Rows mostly repeat their names in order.
    recent: Vec<Recent>,
    joined: Vec<u8>,
}

#[derive(Debug, Clone, Copy)]
pub struct Recent {
    /// The name, and the byte that ended it.
    spelling: [u8; 16],
    /// A bit for each byte of `spelling` that counts.
    mask: u16,
    pub length: u8,
    prefix: u64,
    pub place: Place,
}

impl Recent {
    /// `window` starts with the name, which must be short enough for its end to be there too.
    pub fn of(window: Option<&[u8; 16]>, length: usize, prefix: &Prefix, place: Place) -> Option<Self> {
        let (spelling, mask) = (*window?, u16::MAX >> 15usize.checked_sub(length)?);
        Some(Self { spelling, mask, length: length as u8, prefix: prefix.id, place })
    }

    pub fn remember(self, recent: &mut Vec<Self>, position: usize) {
        recent.resize(recent.len().max(position + 1), self);
        recent[position] = self;
    }

    /// Whether `window` starts with the same name, ended in the same way.
    #[inline(always)]
    pub fn starts(&self, simd: impl Simd, window: &[u8; 16], prefix: &Prefix) -> bool {
        let same = u8x16::load_array_ref(simd, window).simd_eq(u8x16::load_array_ref(simd, &self.spelling));
        same.to_bitmask() as u16 & self.mask == self.mask && self.prefix == prefix.id
    }
}

/// What comes before the names of a VW namespace.
#[derive(Debug, Clone)]
pub struct Prefix {
    /// Padded, so that it can be copied in one move.
    pub bytes: Vec<u8>,
    pub length: usize,
    /// The namespace's name if it is short.
    packed: Option<u128>,
    /// A hash of the name.
    id: u64,
}

impl Default for Prefix {
    fn default() -> Self {
        Self { bytes: vec![0; 16], length: 0, packed: Some(0), id: 0 }
    }
}

impl Prefix {
    #[inline(always)]
    pub fn set(&mut self, source: &[u8], namespace: Range<usize>) {
        let packed = short_word(source, namespace.clone());
        if packed.is_none() || packed != self.packed {
            let namespace = &source[namespace];
            self.bytes.clear();
            self.bytes.extend_from_slice(namespace);
            self.bytes.extend((!namespace.is_empty()).then_some(b'^'));
            (self.length, self.packed, self.id) =
                (self.bytes.len(), packed, xxhash_rust::xxh3::xxh3_64(namespace));
            self.bytes.extend_from_slice(&[0; 16]);
        }
    }
}

impl Names {
    pub fn of(layout: &Layout) -> Self {
        let places: HashMap<Box<[u8]>, _> =
            layout.columns().map(|(column, place)| (column.name.as_bytes().into(), place)).collect();
        let mut shapes = Box::new([0; 256]);
        for name in places.keys() {
            shapes[usize::from(name.last().copied().unwrap_or(0))] |= 1 << (name.len() % 64);
        }
        Self { places, shapes, recent: Vec::new(), joined: Vec::new() }
    }

    pub fn get(&self, name: &[u8]) -> Option<Place> {
        self.places.get(name).copied()
    }

    /// False if no column's name has this length and last byte.
    #[inline(always)]
    pub fn may_have(&self, length: usize, last: u8) -> bool {
        self.shapes[usize::from(last)] >> (length % 64) & 1 != 0
    }

    /// The names that stood at `position` and after it.
    #[inline(always)]
    pub fn recent(&self, position: usize) -> &[Recent] {
        self.recent.get(position..).unwrap_or_default()
    }

    /// The place of the column named by `prefix` and then `source[name]`, met at `position` in its row.
    #[inline(always)]
    pub fn find(
        &mut self,
        simd: impl Simd,
        position: usize,
        prefix: &Prefix,
        source: &[u8],
        name: Range<usize>,
    ) -> Option<Place> {
        let (length, window) = (name.end - name.start, source[name.start..].first_chunk());
        match (self.recent.get(position), window) {
            (Some(recent), Some(window))
                if recent.starts(simd, window, prefix) && usize::from(recent.length) == length =>
            {
                Some(recent.place)
            }
            _ if !self
                .may_have(prefix.length + length, source[name.clone()].last().copied().unwrap_or(0)) =>
            {
                None
            }
            _ => self.look_up(position, prefix, &source[name], window),
        }
    }

    #[inline(never)]
    fn look_up(
        &mut self,
        position: usize,
        prefix: &Prefix,
        name: &[u8],
        window: Option<&[u8; 16]>,
    ) -> Option<Place> {
        let place = if prefix.length == 0 {
            self.get(name)?
        } else {
            self.joined.clear();
            self.joined.extend_from_slice(&prefix.bytes[..prefix.length]);
            self.joined.extend_from_slice(name);
            self.get(&self.joined)?
        };
        Recent::of(window, name.len(), prefix, place)
            .inspect(|recent| recent.remember(&mut self.recent, position));
        Some(place)
    }
}
