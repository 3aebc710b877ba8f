//! Finds the column that a name belongs to, for formats that name every cell.

use std::ops::Range;

use eddy_core::Layout;
use eddy_core::block::Place;
use eddy_core::features::short_word;
use foldhash::HashMap;

/// A short prefix and a short name, packed.
type Key = (u128, u128);

#[derive(Debug, Clone)]
pub struct Names {
    places: HashMap<Box<[u8]>, Place>,
    /// For each last byte, a bit for each length that a column's name has. Most sparse names fail this.
    shapes: Box<[u64; 256]>,
    /// What each position in a row held last time. Rows mostly repeat their names in order.
    recent: Vec<(Key, Place)>,
    joined: Vec<u8>,
}

/// What comes before the names of a VW namespace.
#[derive(Debug, Clone, Default)]
pub struct Prefix {
    /// Padded, so that it can be copied in one move.
    pub bytes: Vec<u8>,
    pub length: usize,
    packed: u128,
}

impl Prefix {
    #[inline]
    pub fn set(&mut self, namespace: &[u8]) {
        self.bytes.clear();
        if !namespace.is_empty() {
            self.bytes.extend_from_slice(namespace);
            self.bytes.push(b'^');
        }
        self.length = self.bytes.len();
        self.bytes.extend_from_slice(&[0; 16]);
        self.packed = short_word(&self.bytes, 0..self.length).unwrap_or(u128::MAX);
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

    /// The place of the column named by `prefix` and then `source[name]`, met at `position` in its row.
    #[inline(always)]
    pub fn find(
        &mut self,
        position: usize,
        prefix: &Prefix,
        source: &[u8],
        name: Range<usize>,
    ) -> Option<Place> {
        let last = source[name.clone()].last().copied().unwrap_or(0);
        if self.shapes[usize::from(last)] >> ((prefix.length + name.len()) % 64) & 1 == 0 {
            return None;
        }
        let key = short_word(source, name.clone()).map(|packed| (prefix.packed, packed));
        match self.recent.get(position) {
            Some(&(recent, place)) if Some(recent) == key => Some(place),
            _ => self.look_up(position, key.filter(|_| prefix.length <= 16), prefix, &source[name]),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, position: usize, key: Option<Key>, prefix: &Prefix, name: &[u8]) -> Option<Place> {
        let place = if prefix.length == 0 {
            self.get(name)?
        } else {
            self.joined.clear();
            self.joined.extend_from_slice(&prefix.bytes[..prefix.length]);
            self.joined.extend_from_slice(name);
            self.get(&self.joined)?
        };
        if let Some(key) = key {
            self.recent.resize(self.recent.len().max(position + 1), (key, place));
            self.recent[position] = (key, place);
        }
        Some(place)
    }
}
