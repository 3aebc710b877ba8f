//! Finds every separator in a chunk in one vector pass, so that parsers jump from cell to cell.

use fearless_simd::{dispatch, prelude::*, u8x64};

#[derive(Debug, Clone, Default)]
pub struct Separators {
    /// A mark just before the chunk, and then the place of each separator and line end. It only
    /// grows, and holds stale places after the last line.
    places: Vec<u32>,
    /// For each line, the index in `places` of its end.
    line_ends: Vec<u32>,
    pub all_ascii: bool,
}

/// Where the cell after the separator at `place` starts.
#[inline(always)]
pub fn after(place: u32) -> usize {
    place.wrapping_add(1) as usize
}

/// One line's separators: the end of the line before, each of its own, and its own end.
#[derive(Clone, Copy)]
pub struct Line<'a>(pub &'a [u32]);

impl Line<'_> {
    #[inline(always)]
    pub fn span(self) -> std::ops::Range<usize> {
        after(self.0[0])..self.0[self.0.len() - 1] as usize
    }

    #[inline(always)]
    pub fn cell_count(self) -> usize {
        self.0.len() - 1
    }

    #[inline(always)]
    pub fn cell(self, index: usize) -> std::ops::Range<usize> {
        let pair = &self.0[index..index + 2];
        after(pair[0])..pair[1] as usize
    }
}

impl Separators {
    /// Indexes `bytes`. A last line with no end is given one.
    pub fn find<const N: usize>(&mut self, bytes: &[u8], separators: [u8; N]) {
        self.places.resize(self.places.len().max(bytes.len() + 2 * 64), 0);
        self.places[0] = u32::MAX;
        self.line_ends.clear();
        let (blocks, rest) = bytes.as_chunks::<64>();
        let mut tail = [b'0'; 64];
        tail[..rest.len()].copy_from_slice(rest);
        if bytes.last().is_some_and(|&last| last != b'\n') {
            tail[rest.len()] = b'\n';
        }
        self.all_ascii = dispatch!(eddy_core::simd::level(), simd => {
            let (mut count, mut seen) = (1, u8x64::splat(simd, 0));
            for (block, start) in blocks.iter().chain([&tail]).zip((0..).step_by(64)) {
                let block = u8x64::load_array_ref(simd, block);
                let mut found = block.simd_eq(b'\n');
                let line_ends = found.to_bitmask();
                for separator in separators {
                    found |= block.simd_eq(separator);
                }
                seen |= block;
                count = self.record(count, start, found.to_bitmask(), line_ends);
            }
            seen.simd_lt(0x80).all_true()
        });
    }

    #[inline(always)]
    fn record(&mut self, count: usize, start: u32, mut found: u64, mut line_ends: u64) -> usize {
        while line_ends != 0 {
            let before = found & (line_ends - 1) & !line_ends;
            self.line_ends.push(count as u32 + before.count_ones());
            line_ends &= line_ends - 1;
        }
        let total = count + found.count_ones() as usize;
        // Writing a fixed batch, needed or not, is quicker than asking after each.
        for batch in self.places[count..count + 72].as_chunks_mut::<12>().0 {
            for place in batch {
                *place = start + found.trailing_zeros();
                found &= found.wrapping_sub(1);
            }
            if found == 0 {
                break;
            }
        }
        total
    }

    #[inline(always)]
    pub fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        let mut start = 0;
        self.line_ends
            .iter()
            .map(move |&end| Line(&self.places[std::mem::replace(&mut start, end as usize)..=end as usize]))
    }
}
