//! Hashes a block's categories, text, times and sparse features into tokens.

use std::ops::Range;

use jiff::{Timestamp, tz::Offset};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::block::{Block, Column, Place};
use crate::spec::Kind;

/// A hashed feature and its size.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Token {
    pub hash: u32,
    pub value: f32,
}

impl Token {
    #[inline(always)]
    pub fn present(hash: u32) -> Self {
        Self { hash, value: 1.0 }
    }
}

/// A block with its tokens, ready to be learned.
#[derive(Debug, Clone, Default)]
pub struct Batch {
    pub block: Block,
    tokens: Vec<Token>,
    bounds: Vec<u32>,
    /// A row's words and sparse features, each as its hash above its value's bits.
    bag: Vec<u64>,
    /// Of the names that actions use.
    name_hashes: Vec<u32>,
    filled_cells: u64,
}

impl From<Block> for Batch {
    fn from(block: Block) -> Self {
        let mut batch = Self { block, ..Self::default() };
        batch.tokenise();
        batch
    }
}

impl Batch {
    /// The row's tokens; none for a row past the end.
    #[inline(always)]
    pub fn tokens(&self, row: usize) -> &[Token] {
        match self.bounds.get(row..row + 2) {
            Some(&[start, end]) => &self.tokens[start as usize..end as usize],
            _ => &[],
        }
    }

    #[inline(always)]
    pub(crate) fn name_hash(&self, name: usize) -> u32 {
        self.name_hashes[name]
    }

    /// How many cells of feature columns have a value.
    pub fn filled_cells(&self) -> u64 {
        self.filled_cells
    }

    /// Brings the tokens up to date with `block`.
    pub fn tokenise(&mut self) {
        self.filled_cells = self.block.filled_cells();
        let Self { block, tokens, bounds, bag, name_hashes, .. } = self;
        block.next.iter_mut().for_each(|next| next.tokenise());
        let names = &block.offers.names;
        name_hashes.clear();
        // Hashes are added to cross them, so a name must not hash the same in an action as in a context.
        name_hashes.extend((0..names.count()).map(|name| hash_word(1, &names.bytes, names.span(name))));
        let layout = &*block.layout;
        let seeded = |columns: &[Column], kind| -> Vec<(usize, u64)> {
            layout.span(kind).map(|at| (at, xxh3_64(columns[at].name.as_bytes()))).collect()
        };
        let times = seeded(&layout.numbers, Kind::Time);
        let categories = seeded(&layout.words, Kind::Categorical);
        let texts = seeded(&layout.words, Kind::Text);

        tokens.clear();
        bounds.clear();
        if times.is_empty() && categories.is_empty() && texts.is_empty() && block.sparse.values.is_empty() {
            return;
        }
        bounds.push(0);
        for row in 0..block.rows() {
            for &(column, seed) in &times {
                push_calendar(tokens, seed, block.numbers_of(row)[column]);
            }
            // Categories come first among the words.
            let cells = &block.words.bounds[row * layout.words.len()..][..=categories.len()];
            push_categories(tokens, &categories, &block.words.bytes, cells);
            bag.clear();
            for &(column, seed) in &texts {
                push_words(
                    bag,
                    seed,
                    &block.words.bytes,
                    block.words.span(row * layout.words.len() + column),
                );
            }
            let sparse = &block.sparse;
            let (names, features) = (&sparse.names, sparse.row(row));
            let bounds_and_values = names.bounds[features.start..].windows(2).zip(&sparse.values[features]);
            bag.extend(bounds_and_values.map(|(name, &size)| {
                bagged(
                    hash_word(0, &names.bytes, name[0] as usize..name[1] as usize),
                    (size as f32).clamp(-1e30, 1e30),
                )
            }));
            push_bag(tokens, bag);
            bounds.push(tokens.len() as u32);
        }
    }
}

#[inline(always)]
fn mix(left: u64, right: u64) -> u64 {
    let product = u128::from(left) * u128::from(right);
    product as u64 ^ (product >> 64) as u64
}

#[inline(always)]
fn hash_pair(seed: u64, low: u64, high: u64) -> u32 {
    let first = mix(low ^ seed ^ 0x243f_6a88_85a3_08d3, high ^ 0x9e37_79b9_7f4a_7c15);
    (first.wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32) as u32
}

/// `source[span]` as one integer, if it has at most 16 bytes. It takes no branch on the length.
#[inline(always)]
pub fn short_word(source: &[u8], span: Range<usize>) -> Option<u128> {
    static KEEP: [u128; 17] = {
        let mut masks = [0; 17];
        let mut length = 1;
        while length <= 16 {
            masks[length] = u128::MAX >> (128 - 8 * length);
            length += 1;
        }
        masks
    };
    let keep = KEEP.get(span.end - span.start)?;
    match source.get(span.start..span.start + 16).and_then(<[u8]>::first_chunk) {
        Some(window) => Some(u128::from_le_bytes(*window) & keep),
        None => Some(padded(&source[span])),
    }
}

#[cold]
fn padded(word: &[u8]) -> u128 {
    let mut window = [0; 16];
    window[..word.len()].copy_from_slice(word);
    u128::from_le_bytes(window)
}

#[inline(always)]
pub fn hash_word(seed: u64, source: &[u8], span: Range<usize>) -> u32 {
    match short_word(source, span.clone()) {
        Some(word) => hash_pair(seed, word as u64, (word >> 64) as u64),
        None => xxh3_64_with_seed(&source[span], seed) as u32,
    }
}

#[inline(never)]
fn push_categories(tokens: &mut Vec<Token>, columns: &[(usize, u64)], source: &[u8], bounds: &[u32]) {
    let (start, mut any_missing) = (tokens.len(), false);
    tokens.extend(columns.iter().zip(bounds.iter().zip(&bounds[1..])).map(|(&(_, seed), (&start, &end))| {
        any_missing |= start == end;
        Token::present(hash_word(seed, source, start as usize..end as usize))
    }));
    if any_missing {
        let mut end = start;
        for (column, cell) in bounds.windows(2).enumerate() {
            tokens[end] = tokens[start + column];
            end += usize::from(cell[0] != cell[1]);
        }
        tokens.truncate(end);
    }
}

/// Hour, weekday, hour of the week and month, in UTC.
#[inline(always)]
fn calendar(microseconds: f64) -> Option<[u64; 4]> {
    let present = Some(microseconds).filter(|value| !value.is_nan())?;
    let time = Offset::UTC.to_datetime(Timestamp::from_microsecond(present as i64).ok()?);
    let (hour, weekday) = (time.hour() as u64, time.weekday().to_monday_zero_offset() as u64);
    Some([hour, weekday, weekday * 24 + hour, time.month() as u64])
}

fn push_calendar(tokens: &mut Vec<Token>, seed: u64, microseconds: f64) {
    let Some(parts) = calendar(microseconds) else { return };
    tokens.extend((0..).zip(parts).map(|(part, value)| Token::present(hash_pair(seed, value, part))));
}

#[inline(always)]
fn bagged(hash: u32, value: f32) -> u64 {
    u64::from(hash) << 32 | u64::from(value.to_bits())
}

/// Splits text into runs of letters and digits, whatever their case.
#[inline(always)]
fn each_word(text: &[u8], mut visit: impl FnMut(&[u8], Range<usize>)) {
    let lower = match text.is_ascii() {
        true => text.to_ascii_lowercase(),
        false => {
            let lower = String::from_utf8_lossy(text).to_lowercase();
            lower.replace(|c: char| !c.is_alphanumeric(), " ").into_bytes()
        }
    };
    let mut start = 0;
    for word in lower.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric()) {
        if !word.is_empty() {
            visit(&lower, start..start + word.len());
        }
        start += word.len() + 1;
    }
}

fn push_words(bag: &mut Vec<u64>, seed: u64, source: &[u8], span: Range<usize>) {
    each_word(&source[span], |lower, word| bag.push(bagged(hash_word(seed, lower, word), 1.0)));
}

/// The hash of each of a row's tokens, with a name for people.
pub fn token_names(block: &Block, row: usize) -> Vec<(u32, String)> {
    const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
    let (mut names, text) = (Vec::new(), |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned());
    for (Column { kind, name }, place) in block.layout.columns() {
        let seed = || xxh3_64(name.as_bytes());
        match (kind, place) {
            (Kind::Time, Place::Number(column)) => {
                let (microseconds, mut tokens) = (block.numbers_of(row)[column], Vec::new());
                let Some([hour, day, _, month]) = calendar(microseconds) else { continue };
                push_calendar(&mut tokens, seed(), microseconds);
                let day = DAYS[day as usize];
                let parts = [
                    format!("in hour {hour}"),
                    format!("on {day}"),
                    format!("on {day} in hour {hour}"),
                    format!("in month {month}"),
                ];
                names.extend(
                    tokens.iter().zip(parts).map(|(token, part)| (token.hash, format!("{name} {part}"))),
                );
            }
            (Kind::Categorical, Place::Word(column)) if !block.word(row, column).is_empty() => {
                let word = block.word(row, column);
                names.push((hash_word(seed(), word, 0..word.len()), format!("{name}={}", text(word))));
            }
            (Kind::Text, Place::Word(column)) => each_word(block.word(row, column), |lower, word| {
                names.push((
                    hash_word(seed(), lower, word.clone()),
                    format!("{name} has {}", text(&lower[word])),
                ));
            }),
            _ => {}
        }
    }
    let sparse = block.sparse.row(row).map(|at| block.sparse.names.get(at));
    names.extend(sparse.map(|name| (hash_word(0, name, 0..name.len()), text(name))));
    names
}

/// Sorts away the input's order, adds up repeats, and damps sizes above 1 so that none is wild.
#[inline]
fn push_bag(tokens: &mut Vec<Token>, bag: &mut [u64]) {
    const LARGEST: f32 = 10.0;
    bag.sort_unstable();
    let is_one = |entry: &u64| *entry as u32 == 1f32.to_bits();
    let all_differ = bag.windows(2).fold(true, |differ, pair| differ & (pair[0] != pair[1]));
    if all_differ && bag.iter().all(is_one) {
        return tokens.extend(bag.iter().map(|entry| Token::present((entry >> 32) as u32)));
    }
    for repeats in bag.chunk_by(|left, right| left >> 32 == right >> 32) {
        let total: f32 = repeats.iter().map(|&entry| f32::from_bits(entry as u32)).sum();
        let value = match total.abs() {
            size if size > 1.0 => (1.0 + libm::logf(size)).min(LARGEST).copysign(total),
            size if size > 1e-12 => total,
            _ => continue,
        };
        tokens.push(Token { hash: (repeats[0] >> 32) as u32, value });
    }
}

/// Moves `loose` tokens to `tokens`, as a bag's.
pub(crate) fn push_sorted(tokens: &mut Vec<Token>, loose: &mut Vec<Token>) {
    let entry = |token: Token| bagged(token.hash, token.value.clamp(-1e30, 1e30));
    if !loose.is_empty() {
        push_bag(tokens, &mut loose.drain(..).map(entry).collect::<Vec<_>>());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_does_not_depend_on_what_follows_the_word() {
        let source = b"abcdefghijklmnopqrstuvwxyz0123456789";
        for length in 0..20 {
            assert_eq!(hash_word(7, source, 0..length), hash_word(7, &source[..length], 0..length));
        }
    }

    #[test]
    fn similar_words_spread_over_the_table() {
        let mut used = vec![false; 1 << 16];
        for id in 0..1 << 16 {
            let word = format!("v{id}");
            used[hash_word(3, word.as_bytes(), 0..word.len()) as usize % (1 << 16)] = true;
        }
        // A random function fills 1 - 1/e of the slots.
        let share = used.iter().filter(|&&used| used).count() as f64 / 65536.0;
        assert!((share - 0.632).abs() < 0.01, "{share}");
    }

    #[test]
    fn words_ignore_case_and_punctuation() {
        let words = |text: &str| {
            let mut bag = Vec::new();
            push_words(&mut bag, 1, text.as_bytes(), 0..text.len());
            bag
        };
        assert_eq!(words("Free, CAFÉ… 42!"), words("free café 42"));
        assert_eq!(words("free—42"), words("FREE 42"));
        assert_eq!(words("free café 42").len(), 3);
    }
}
