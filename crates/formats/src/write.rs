//! Events as JSON Lines that read back the same, and users' text made safe to show.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};

use eddy_core::block::Place;
use eddy_core::{Block, Kind};

use crate::time;
use crate::value::Notation;

pub const EVENT: &str = "_event";
pub const ARRIVED: &str = "_arrived";
pub const QUARANTINE: &str = "_quarantine";
const REJECTED: &str = "_rejected";
const LINE: &str = "_line";
const TEXT: &str = "_text";
/// Keys that say something about an event and are not part of it. Readers pass over them.
pub const NOTES: [&str; 6] = [EVENT, ARRIVED, QUARANTINE, REJECTED, LINE, TEXT];
/// The key of the object that holds an event's sparse features.
pub const SPARSE: &str = "_sparse";

/// A cell of a block, as a user would write it.
#[derive(Debug, Clone, PartialEq)]
pub enum Value<'a> {
    Number(f64),
    Word(Cow<'a, str>),
}

impl serde::Serialize for Value<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Value::Number(number) if number == number as i64 as f64 => {
                serializer.serialize_i64(number as i64)
            }
            Value::Number(number) => serializer.serialize_f64(number),
            Value::Word(ref word) => serializer.serialize_str(word),
        }
    }
}

impl std::fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Value::Number(number) => number.fmt(f),
            Value::Word(word) => word.fmt(f),
        }
    }
}

/// The value in one cell, unless it is missing.
pub fn value(block: &Block, row: usize, place: Place) -> Option<Value<'_>> {
    let column = match place {
        Place::Number(column) => column,
        Place::Word(column) => {
            return Some(block.word(row, column))
                .filter(|word| !word.is_empty())
                .map(String::from_utf8_lossy)
                .map(Value::Word);
        }
    };
    let number = Some(block.numbers_of(row)[column]).filter(|number| !number.is_nan())?;
    Some(match block.layout.numbers[column].kind {
        Kind::Time => Value::Word(time::timestamp(number)?.to_string().into()),
        Kind::Target if block.layout.classes => {
            let label = &block.classes[number as usize];
            let as_number =
                label.parse().ok().filter(|number: &f64| number.abs() < 1e15 && number.to_string() == *label);
            as_number.map_or(Value::Word(label.into()), Value::Number)
        }
        _ => Value::Number(number),
    })
}

/// Writes one row as a line of JSON, with `notes` first.
pub fn json_line(out: &mut impl Write, block: &Block, row: usize, notes: &[(&str, Value)]) -> io::Result<()> {
    json_object(out, block, row, notes, true)?;
    out.write_all(b"\n")
}

/// A row without its targets, as a JSON object.
pub fn features(block: &Block, row: usize) -> String {
    let mut text = Vec::with_capacity(256);
    json_object(&mut text, block, row, &[], false).expect("memory takes whatever is written");
    String::from_utf8(text).expect("JSON is UTF-8")
}

fn json_object(
    out: &mut impl Write,
    block: &Block,
    row: usize,
    notes: &[(&str, Value)],
    has_targets: bool,
) -> io::Result<()> {
    use serde::ser::{SerializeMap, Serializer};
    let mut serializer = serde_json::Serializer::new(&mut *out);
    let mut object = serializer.serialize_map(None)?;
    for (key, note) in notes {
        object.serialize_entry(key, note)?;
    }
    if let Some(rejection) = block.rejection(row) {
        object.serialize_entry(REJECTED, &rejection.reason)?;
        object.serialize_entry(LINE, &rejection.line)?;
        object.serialize_entry(TEXT, &String::from_utf8_lossy(&rejection.text))?;
    }
    if !block.offers.actions_of(row).is_empty() {
        let members = crate::decisions::write::members(block, row);
        members.iter().try_for_each(|(key, value)| object.serialize_entry(key, value))?;
    } else {
        for (column, place) in
            block.layout.columns().filter(|(column, _)| has_targets || column.kind != Kind::Target)
        {
            if let Some(value) = value(block, row, place) {
                object.serialize_entry(&column.name, &value)?;
            }
        }
        if let Some(features) = Some(sparse_features(block, row)).filter(|features| !features.is_empty()) {
            object.serialize_entry(SPARSE, &features)?;
        }
    }
    Ok(object.end()?)
}

/// A row's sparse features, with repeats added up.
pub(crate) fn sparse_features(block: &Block, row: usize) -> BTreeMap<Cow<'_, str>, Value<'_>> {
    let mut sizes = BTreeMap::new();
    for at in block.sparse.row(row) {
        *sizes.entry(String::from_utf8_lossy(block.sparse.names.get(at))).or_insert(0.0) +=
            block.sparse.values[at];
    }
    sizes.into_iter().map(|(name, size)| (name, Value::Number(size))).collect()
}

/// The one form of a label that a user typed.
pub fn label(text: &str, numeric: bool) -> String {
    let number = Notation::default().number(text.trim()).filter(|_| numeric);
    number.map_or_else(|| Notation::default().word(text).into(), |number| number.to_string())
}

/// `text` with anything that could drive a terminal or forge a line spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// At most `limit` characters of `text`, for a message.
pub fn shortened(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

/// `text` as a CSV cell that a spreadsheet shows and does not run.
pub fn inert(text: &str) -> Cow<'_, str> {
    let is_formula = text.starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err();
    if is_formula { Cow::Owned(format!("'{}", printable(text))) } else { printable(text) }
}

/// The I/O error inside a CSV writer's, whose kind tells a closed pipe from a failure.
pub fn io_error(error: ::csv::Error) -> io::Error {
    match error.kind() {
        ::csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}
