//! Vowpal Wabbit text, and LIBSVM, which is the same without the bars.
//!
//! A feature `x` in namespace `f` is called `f^x`. In both formats an absent feature is zero.

pub mod adf;

use std::ops::Range;

use eddy_core::block::{Place, Sparse, Strings};
use eddy_core::spec::MAX_MAGNITUDE;
use eddy_core::{Block, Kind};
use fearless_simd::{Fallback, prelude::*, u8x16};
use memchr::memchr;

use crate::chunks::Chunk;
use crate::named::{self, NamedRow};
use crate::names::Prefix;
use crate::scan::{Line, Separators, after};
use crate::sink::{Refusal, Sink};
use crate::value::plain_number;

/// The columns that stand for what comes before the features.
pub const LABEL: &str = "_label";
pub const WEIGHT: &str = "_weight";
pub const BASE: &str = "_base";
pub const TAG: &str = "_tag";

/// A feature's name, as a span of some bytes.
pub type Name<'a> = (&'a [u8], Range<usize>);

/// The words still to come in a line, as the separators around them.
#[derive(Clone, Copy)]
pub struct Words<'a>(&'a [u32]);

impl Iterator for Words<'_> {
    type Item = Range<usize>;

    #[inline(always)]
    fn next(&mut self) -> Option<Range<usize>> {
        let &[before, end, ..] = self.0 else { return None };
        self.0 = &self.0[1..];
        Some(after(before)..end as usize)
    }
}

/// Receives the parts of a line, as spans of `source`.
pub trait Parts {
    /// May take the next features itself, if it has a quicker way, and returns the words that are left.
    fn usual_features<'a>(
        &mut self,
        _: impl Simd,
        _: &Namespace,
        _source: &[u8],
        words: Words<'a>,
    ) -> Words<'a> {
        words
    }

    fn head(&mut self, column: &'static str, source: &[u8], value: Range<usize>) -> Result<(), Refusal>;
    fn feature(
        &mut self,
        simd: impl Simd,
        namespace: &Namespace,
        name: Name,
        source: &[u8],
        value: Option<Range<usize>>,
    ) -> Result<(), Refusal>;
}

#[derive(Debug, Clone, Default)]
pub struct Namespace {
    pub prefix: Prefix,
    scale: f64,
}

/// Splits `name:value`.
#[inline(always)]
fn split_at_colon(source: &[u8], word: Range<usize>) -> (Range<usize>, Option<Range<usize>>) {
    const ONES: u64 = 0x0101_0101_0101_0101;
    let length = word.end - word.start;
    let first_eight = source[word.start..].first_chunk().map(|window| {
        let colons = u64::from_le_bytes(*window) ^ (ONES * u64::from(b':'));
        (colons.wrapping_sub(ONES) & !colons & (ONES << 7)).trailing_zeros() as usize / 8
    });
    let colon = match first_eight {
        Some(at) if (at < 8) | (length <= 8) => at,
        _ => source[word.clone()].iter().position(|&byte| byte == b':').unwrap_or(length),
    };
    if colon < length {
        (word.start..word.start + colon, Some(word.start + colon + 1..word.end))
    } else {
        (word, None)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Vw {
    libsvm: bool,
    separators: Separators,
    namespace: Namespace,
    cells: NamedRow,
    additions: Vec<(usize, f64)>,
}

impl Vw {
    pub fn new(libsvm: bool) -> Self {
        Self { libsvm, ..Self::default() }
    }

    fn index(&mut self, bytes: &[u8]) {
        self.separators.find(bytes, [b' ', b'\t', b'\r', if self.libsvm { b' ' } else { b'|' }]);
    }

    /// Hands each line of `bytes` to a fresh receiver, and returns those whose line was well formed.
    pub fn split_all<P: Parts + Default>(&mut self, bytes: &[u8]) -> Vec<P> {
        self.index(bytes);
        let lines = self.separators.lines().filter(|line| !is_blank(&bytes[line.span()], self.libsvm));
        let split = lines.filter_map(|line| {
            let mut parts = P::default();
            split_line(Fallback::new(), bytes, line, self.libsvm, &mut self.namespace, &mut parts)
                .ok()
                .map(|()| parts)
        });
        split.collect()
    }

    pub fn parse(&mut self, chunk: &Chunk, sink: &mut Sink, block: &mut Block) {
        self.index(chunk.bytes());
        fearless_simd::dispatch!(eddy_core::simd::level(), simd => self.parse_lines(simd, chunk, sink, block));
    }

    #[inline(always)]
    fn parse_lines(&mut self, simd: impl Simd, chunk: &Chunk, sink: &mut Sink, block: &mut Block) {
        let bytes = chunk.bytes();
        let all_utf8 = self.separators.all_ascii || str::from_utf8(bytes).is_ok();
        for (line, number) in self.separators.lines().zip(chunk.first_line..) {
            let text = &bytes[line.span()];
            if is_blank(text, self.libsvm) {
                continue;
            }
            self.cells.open(sink);
            self.additions.clear();
            let mut row = Row {
                sink,
                cells: &mut self.cells,
                additions: &mut self.additions,
                block,
                libsvm: self.libsvm,
                position: 0,
            };
            let outcome = match all_utf8 || str::from_utf8(text).is_ok() {
                true => split_line(simd, bytes, line, self.libsvm, &mut self.namespace, &mut row),
                false => Err(Refusal::NotUtf8),
            };
            let outcome = match outcome {
                Ok(()) => row.read(simd, bytes),
                refusal => refusal,
            };
            if !sink.settle(block, outcome, number, text) {
                return;
            }
        }
    }
}

#[inline(always)]
fn is_blank(line: &[u8], libsvm: bool) -> bool {
    line.trim_ascii_start().first().is_none_or(|&first| libsvm && first == b'#')
}

#[inline(always)]
fn split_line(
    simd: impl Simd,
    bytes: &[u8],
    line: Line,
    libsvm: bool,
    namespace: &mut Namespace,
    parts: &mut impl Parts,
) -> Result<(), Refusal> {
    let mut words = Words(line.0);
    let before_bar = |word: &Range<usize>| !libsvm && bytes.get(word.end) == Some(&b'|');
    let mut opens_namespace = false;
    let mut numbers = [LABEL, WEIGHT, BASE].into_iter();
    for word in words.by_ref() {
        opens_namespace = before_bar(&word);
        match bytes[word.clone()] {
            [] => {}
            [b'\'', ..] => parts.head(TAG, bytes, word.start + 1..word.end)?,
            _ if opens_namespace => parts.head(TAG, bytes, word.clone())?,
            _ => {
                let too_many = || Refusal::Other("more than three numbers stand before its first bar".into());
                parts.head(numbers.next().ok_or_else(too_many)?, bytes, word.clone())?;
            }
        }
        if opens_namespace || (libsvm && !word.is_empty()) {
            break;
        }
    }
    if libsvm {
        open_namespace(namespace, bytes, 0..0)?;
    } else if !opens_namespace {
        return Err(Refusal::Other("it has no `|`".into()));
    }
    split_features(simd, bytes, words, libsvm, namespace, parts)
}

/// `words` are those after the label, and in VW text after the first bar.
#[inline(always)]
fn split_features(
    simd: impl Simd,
    bytes: &[u8],
    mut words: Words,
    libsvm: bool,
    namespace: &mut Namespace,
    parts: &mut impl Parts,
) -> Result<(), Refusal> {
    let before_bar = |word: &Range<usize>| !libsvm && bytes.get(word.end) == Some(&b'|');
    let (mut opens_namespace, mut anonymous) = (!libsvm, 0);
    loop {
        if !opens_namespace {
            words = parts.usual_features(simd, namespace, bytes, words);
        }
        let Some(word) = words.next() else { break };
        if std::mem::replace(&mut opens_namespace, before_bar(&word)) {
            open_namespace(namespace, bytes, word)?;
            anonymous = 0;
        } else if !word.is_empty() {
            match split_at_colon(bytes, word.clone()) {
                _ if libsvm && bytes[word.start] == b'#' => break,
                (name, Some(value)) if libsvm && bytes[name.clone()] == *b"qid" => {
                    parts.head(TAG, bytes, value)?
                }
                (_, None) if libsvm => {
                    return Err(Refusal::Other("a feature in it is not INDEX:VALUE".into()));
                }
                (name, Some(value)) if name.is_empty() => {
                    let place = anonymous.to_string();
                    parts.feature(simd, namespace, (place.as_bytes(), 0..place.len()), bytes, Some(value))?;
                    anonymous += 1;
                }
                (name, value) => parts.feature(simd, namespace, (bytes, name), bytes, value)?,
            }
        }
    }
    Ok(())
}

#[inline(always)]
fn open_namespace(namespace: &mut Namespace, bytes: &[u8], word: Range<usize>) -> Result<(), Refusal> {
    let (name, scale) = split_at_colon(bytes, word);
    namespace.prefix.set(bytes, name);
    let scale = scale.map_or(Some(1.0), |scale| plain_number(bytes, scale, b'.'));
    namespace.scale =
        scale.ok_or_else(|| Refusal::Other("the scale of a namespace in it is not a number".into()))?;
    Ok(())
}

struct Row<'a> {
    sink: &'a mut Sink,
    cells: &'a mut NamedRow,
    /// What is added to numeric columns by repeats, scaled namespaces and bare names.
    additions: &'a mut Vec<(usize, f64)>,
    block: &'a mut Block,
    libsvm: bool,
    /// How many features have been looked for among the columns.
    position: usize,
}

impl Parts for Row<'_> {
    /// Takes a run of columns that stand where they did in the last row, and then a run of bare sparse names.
    #[inline(always)]
    fn usual_features<'a>(
        &mut self,
        simd: impl Simd,
        namespace: &Namespace,
        source: &[u8],
        mut words: Words<'a>,
    ) -> Words<'a> {
        // The next word, if no bar follows it: its span, its first 16 bytes, and where a colon is in those.
        let peek = |mut words: Words<'a>| {
            let word = words.next()?;
            let window = source.get(word.start..word.start + 16)?.first_chunk::<16>()?;
            let colon = (u8x16::load_array_ref(simd, window).simd_eq(b':').to_bitmask() as u32)
                .trailing_zeros() as usize;
            (*source.get(word.end)? != b'|').then_some((word, window, colon, words))
        };
        let (prefix, names) = (&namespace.prefix, &self.sink.names);
        if namespace.scale != 1.0 {
            return words;
        }
        let (mut taken, features) = (0, self.cells.features_mut());
        for (recent, word) in names.recent(self.position).iter().zip(words.0.windows(2)) {
            let (start, end) = (after(word[0]), word[1] as usize);
            let value = start + usize::from(recent.length) + 1;
            let Some(window) = source.get(start..start + 16).and_then(<[u8]>::first_chunk) else { break };
            let Place::Number(column) = recent.place else { break };
            let is_usual =
                recent.starts(simd, window, prefix) && window[usize::from(recent.length) % 16] == b':';
            if !is_usual
                || source.get(end) == Some(&b'|')
                || !features.get_mut(column).is_some_and(|span| named::note(span, value..end))
            {
                break;
            }
            taken += 1;
        }
        (self.position, words) = (self.position + taken, Words(&words.0[taken..]));

        let is_bare = |length: usize, window: &[u8; 16], colon: usize| {
            (1..=colon.min(16)).contains(&length)
                && !names.may_have(prefix.length + length, window[(length - 1) % 16])
        };
        let Some(start) = prefix.bytes.first_chunk::<16>().filter(|_| prefix.length <= 16 && !self.libsvm)
        else {
            return words;
        };
        if peek(words).is_some_and(|(word, window, colon, _)| is_bare(word.len(), window, colon)) {
            let Sparse { names: Strings { bytes, bounds }, values, .. } = &mut self.block.sparse;
            let mut end = bytes.len();
            // Each part is copied 16 bytes at a time, over the excess of the one before.
            bytes.resize(end + 32 * words.0.len().min(64), 0);
            let room = bytes.as_mut_slice();
            while let Some((word, window, colon, rest)) = peek(words)
                && is_bare(word.end - word.start, window, colon)
                && let Some(name) = room.get_mut(end..end + 32)
            {
                name[..16].copy_from_slice(start);
                name[prefix.length..][..16].copy_from_slice(window);
                end += prefix.length + word.end - word.start;
                bounds.push(end as u32);
                words = rest;
            }
            bytes.truncate(end);
            values.resize(bounds.len() - 1, 1.0);
        }
        words
    }

    #[inline(always)]
    fn head(&mut self, column: &'static str, _: &[u8], value: Range<usize>) -> Result<(), Refusal> {
        let place = match column {
            LABEL => Place::Number(self.sink.layout.target()),
            WEIGHT if let Some(weight) = self.sink.layout.span(Kind::Weight).next() => Place::Number(weight),
            _ if let Some(place) = self.sink.names.get(column.as_bytes()) => place,
            _ if self.sink.purpose == crate::Purpose::Predict => return Ok(()),
            _ => return Err(Refusal::NewColumn),
        };
        self.cells.put(self.sink, place, value)
    }

    #[inline(always)]
    fn feature(
        &mut self,
        simd: impl Simd,
        namespace: &Namespace,
        (names, name): Name,
        source: &[u8],
        value: Option<Range<usize>>,
    ) -> Result<(), Refusal> {
        let Self { sink, block, .. } = self;
        self.position += 1;
        match (sink.names.find(simd, self.position - 1, &namespace.prefix, names, name.clone()), value) {
            (Some(place), Some(value))
                if namespace.scale == 1.0 && self.cells.note(sink, place, value.clone()) =>
            {
                Ok(())
            }
            (Some(place), value) => self.add(place, namespace.scale, source, value),
            (None, value) => {
                block.sparse.names.extend(&namespace.prefix.bytes, 0..namespace.prefix.length);
                block.sparse.names.extend(names, name);
                let size = match value {
                    None => 1.0,
                    Some(value) => match plain_number(source, value.clone(), b'.') {
                        Some(size) if namespace.scale == 1.0 => size,
                        _ => {
                            return sink.close_sparse(
                                &String::from_utf8_lossy(&source[value]),
                                namespace.scale,
                                block,
                            );
                        }
                    },
                };
                block.sparse.names.close();
                block.sparse.values.push(size * namespace.scale);
                Ok(())
            }
        }
    }
}

impl Row<'_> {
    #[inline(never)]
    fn add(
        &mut self,
        place: Place,
        scale: f64,
        source: &[u8],
        value: Option<Range<usize>>,
    ) -> Result<(), Refusal> {
        match (place, value) {
            (Place::Number(column), value) if column < self.sink.numeric_columns => {
                let size = value.map_or(Ok(1.0), |value| self.sink.numeric(column, source, value))?;
                self.additions.push((column, size * scale));
                Ok(())
            }
            (place, Some(value)) => self.cells.put(self.sink, place, value),
            (place, None) => {
                Err(Refusal::Other(format!("`{}` has no value", self.sink.layout.column(place).name)))
            }
        }
    }

    #[inline(always)]
    fn read(self, simd: impl Simd, source: &[u8]) -> Result<(), Refusal> {
        let start = self.block.numbers.len();
        self.cells.read(simd, source, self.sink, self.block)?;
        let features = &mut self.block.numbers[start..][..self.sink.numeric_columns];
        for (number, given) in features.iter_mut().zip(self.cells.given()) {
            *number = if given { *number } else { 0.0 };
        }
        for &(column, size) in self.additions.iter() {
            features[column] += size;
            if features[column].abs() > MAX_MAGNITUDE {
                return Err(Refusal::Other(format!(
                    "`{}` is not within ±1e100",
                    self.sink.layout.numbers[column].name
                )));
            }
        }
        Ok(())
    }
}

/// Whether `line` reads as LIBSVM: a number, and then only `index:value` pairs.
pub fn looks_like_libsvm(line: &str) -> bool {
    let mut words = line.split_ascii_whitespace().take_while(|word| !word.starts_with('#')).peekable();
    words.next().is_some_and(|label| label.parse::<f64>().is_ok())
        && words.peek().is_some()
        && words.all(|word| word.split_once(':').is_some_and(|(_, value)| value.parse::<f64>().is_ok()))
}

/// Whether `line` reads as VW text: at most numbers and a tag, a bar, and words parted by spaces.
pub fn looks_like_vw(line: &str) -> bool {
    let Some(bar) = memchr(b'|', line.as_bytes()) else { return false };
    let head: Vec<_> = line[..bar].split(' ').collect();
    let numbers = &head[..head.len() - 1];
    let is_head = |word: &&str| {
        word.is_empty()
            || word.starts_with('\'')
            || word.parse::<f64>().is_ok()
            || adf::is_label(word.as_bytes())
    };
    numbers.iter().all(is_head) && (bar == 0 || !numbers.is_empty()) && line[bar..].contains(' ')
}
