//! JSON Lines: one object a line. Nested objects and arrays flatten to names such as `cart.items.0`.
//!
//! A value is read from its text just as a CSV cell is, so the two formats cannot disagree.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use eddy_core::Block;
use fearless_simd::Simd;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::chunks::{Chunk, MAX_ROW_BYTES};
use crate::named::NamedRow;
use crate::names::Prefix;
use crate::scan::{Line, Separators, after};
use crate::sink::{Refusal, Sink};
use crate::write::{NOTES, SPARSE};

pub const MAX_DEPTH: usize = 16;
/// Every value inside a list or an object repeats its name, so a short line could flatten to a vast one.
const MAX_PREFIX_BYTES: usize = 256;

/// What is left of the bytes that one line's flattened names may take.
#[derive(Debug, Clone, Copy)]
pub struct NameBudget(usize);

impl Default for NameBudget {
    fn default() -> Self {
        Self(MAX_ROW_BYTES)
    }
}

impl NameBudget {
    /// For a value inside the list or the object called `prefix`.
    #[inline]
    pub fn spend(&mut self, prefix: &str) -> Result<(), String> {
        match self.0.checked_sub(prefix.len()) {
            _ if prefix.len() > MAX_PREFIX_BYTES => Err(format!(
                "it nests under a name that is longer than the limit of {MAX_PREFIX_BYTES} bytes"
            )),
            None => {
                Err(format!("its nested names come to more than the limit of {} MiB", MAX_ROW_BYTES >> 20))
            }
            Some(left) => {
                self.0 = left;
                Ok(())
            }
        }
    }
}

/// An object's members in order, repeats included.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

pub fn not_an_object(error: serde_json::Error) -> String {
    format!("it is not a JSON object: {}", error.to_string().replace(" at line 1 column ", " at character "))
}

/// Each name in a line, with the text of its value.
pub fn cells(line: &str) -> Result<Vec<(String, Cow<'_, str>)>, String> {
    let mut pending: Vec<_> = serde_json::from_str::<Members>(line).map_err(not_an_object)?.0;
    let (mut cells, mut budget) = (Vec::new(), NameBudget::default());
    for _ in 0..MAX_DEPTH {
        for (name, value) in std::mem::take(&mut pending) {
            let (name, json) = (name.trim(), value.get());
            match json.as_bytes()[0] {
                b'{' => {
                    let Members(members) = serde_json::from_str(json).map_err(not_an_object)?;
                    members.iter().try_for_each(|_| budget.spend(name))?;
                    pending.extend(members.into_iter().map(|(key, value)| (format!("{name}.{key}"), value)));
                }
                b'[' => {
                    let items: Vec<&RawValue> = serde_json::from_str(json).map_err(not_an_object)?;
                    items.iter().try_for_each(|_| budget.spend(name))?;
                    pending.extend(
                        items.into_iter().zip(0..).map(|(item, index)| (format!("{name}.{index}"), item)),
                    );
                }
                _ if NOTES.contains(&name) => {}
                b'"' => {
                    cells.push((name.into(), Cow::Owned(serde_json::from_str(json).map_err(not_an_object)?)))
                }
                _ => cells.push((name.into(), Cow::Borrowed(json))),
            }
        }
    }
    if pending.is_empty() { Ok(cells) } else { Err(format!("it nests deeper than the limit of {MAX_DEPTH}")) }
}

/// The name of a feature that an export set apart as sparse.
pub fn sparse_name(name: &str) -> Option<&str> {
    name.strip_prefix(SPARSE)?.strip_prefix('.')
}

#[derive(Debug, Clone, Default)]
pub struct JsonLines {
    separators: Separators,
    row: NamedRow,
}

impl JsonLines {
    pub fn parse(&mut self, chunk: &Chunk, sink: &mut Sink, block: &mut Block) {
        self.separators.find(chunk.bytes(), [b'"', b'\\']);
        fearless_simd::dispatch!(eddy_core::simd::level(), simd => self.parse_lines(simd, chunk, sink, block));
    }

    #[inline(always)]
    fn parse_lines(&mut self, simd: impl Simd, chunk: &Chunk, sink: &mut Sink, block: &mut Block) {
        let (bytes, row) = (chunk.bytes(), &mut self.row);
        let no_prefix = Prefix::default();
        let all_utf8 = self.separators.all_ascii || str::from_utf8(bytes).is_ok();
        for (line, number) in self.separators.lines().zip(chunk.first_line..) {
            let text = &bytes[line.span()];
            if text.trim_ascii().is_empty() {
                continue;
            }
            let mut outcome = Ok(());
            if !all_utf8 || flat_row(simd, bytes, line, &no_prefix, sink, row, block).is_none() {
                block.discard_open_row();
                outcome = any_row(text, sink, row, block);
            }
            if !sink.settle(block, outcome, number, text) {
                return;
            }
        }
    }
}

/// The quick way through a usable row with no nesting or escapes. The library decides all others.
#[inline(always)]
fn flat_row(
    simd: impl Simd,
    bytes: &[u8],
    line: Line,
    no_prefix: &Prefix,
    sink: &mut Sink,
    row: &mut NamedRow,
    block: &mut Block,
) -> Option<()> {
    let trimmed = |mut span: Range<usize>| {
        while span.start < span.end && bytes[span.start] == b' ' {
            span.start += 1;
        }
        while span.start < span.end && matches!(bytes[span.end - 1], b' ' | b'\r') {
            span.end -= 1;
        }
        span
    };
    let is_quote = |place: u32| bytes.get(place as usize) == Some(&b'"');
    if bytes[trimmed(line.cell(0))] != *b"{" {
        return None;
    }
    row.open(sink);
    let mut places = &line.0[1..];
    for position in 0.. {
        let &[open, close, next, ..] = places else { return None };
        let (name, between) = (after(open)..close as usize, after(close)..next as usize);
        if !is_quote(open) || !is_quote(close) || bytes.get(between.start) != Some(&b':') {
            return None;
        }
        let mut value = trimmed(between.start + 1..between.end);
        let ending = if value.is_empty() {
            let &[_, _, open, close, next, ..] = places else { return None };
            (value, places) = (after(open)..close as usize, &places[4..]);
            let &[ending] = &bytes[trimmed(after(close)..next as usize)] else { return None };
            (is_quote(open) && is_quote(close)).then_some(ending)?
        } else {
            (value.end, places) = (value.end - 1, &places[2..]);
            let literal = &bytes[value.clone()];
            (is_number(literal) || matches!(literal, b"true" | b"false" | b"null"))
                .then_some(bytes[value.end])?
        };
        match sink.names.find(simd, position, no_prefix, bytes, name.clone()) {
            Some(place) => row.note(sink, place, value).then_some(())?,
            None => unplaced(str::from_utf8(&bytes[name]).ok()?, bytes, value, sink, block)?,
        }
        match (ending, places.len()) {
            (b'}', 1) => break,
            (b',', 2..) => {}
            _ => return None,
        }
    }
    row.read(simd, bytes, sink, block).ok()
}

/// A number's first and last bytes rule out every other kind of JSON value.
#[inline(always)]
fn is_number(literal: &[u8]) -> bool {
    literal.first().is_some_and(|first| (b'-'..=b'9').contains(first))
        && literal.last().is_some_and(u8::is_ascii_digit)
}

#[inline(never)]
fn unplaced(name: &str, source: &[u8], value: Range<usize>, sink: &Sink, block: &mut Block) -> Option<()> {
    if NOTES.contains(&name) {
        return Some(());
    }
    (name.trim() == name && sparse_name(name).is_none()).then_some(())?;
    sink.stranger(name.as_bytes(), source, value, block).ok()
}

#[inline(never)]
fn any_row(line: &[u8], sink: &mut Sink, row: &mut NamedRow, block: &mut Block) -> Result<(), Refusal> {
    row.open(sink);
    let mut values = String::new();
    for (name, value) in cells(str::from_utf8(line).map_err(|_| Refusal::NotUtf8)?).map_err(Refusal::Other)? {
        values.extend([" ", &value]);
        row.put_named(sink, &name, (&values, values.len() - value.len()), block)?;
    }
    fearless_simd::dispatch!(eddy_core::simd::level(), simd => row.read(simd, values.as_bytes(), sink, block))
}
