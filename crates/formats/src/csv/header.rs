//! Finds a table's delimiter and its header, which may stand below a title.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use eddy_core::spec::MAX_COLUMNS;
use memchr::memchr;

use super::quoted::{self, Record};
use crate::InputError;

/// How far down a header may be, and how many records are compared with it.
const DEPTH: usize = 30;

#[derive(Debug, Clone)]
pub struct Header {
    pub delimiter: u8,
    /// Empty for a column that has no name.
    pub names: Vec<String>,
    /// The header's own line, and where the rows start.
    pub text: Vec<u8>,
    pub end: usize,
}

/// The cells of each well-formed record, with the record's span.
pub fn records(bytes: &[u8], delimiter: u8) -> impl Iterator<Item = (Vec<String>, std::ops::Range<usize>)> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = bytes.get(start..).filter(|rest| !rest.is_empty())?;
        let mut cells = Vec::new();
        let record = quoted::split(rest, delimiter, |cell, escaped| {
            let mut plain = Vec::new();
            if escaped {
                quoted::unescape(cell, &mut plain)
            } else {
                plain.extend_from_slice(cell)
            }
            cells.push(String::from_utf8_lossy(&plain).trim().to_owned());
        });
        let length = match record {
            Record::Whole(length) => length,
            Record::Malformed | Record::Open => {
                cells.clear();
                memchr(b'\n', rest).unwrap_or(rest.len())
            }
        };
        let span = start..start + length;
        start = span.end + 1;
        Some((cells, span))
    })
    .filter(|(cells, _)| cells.iter().any(|cell| !cell.is_empty()))
}

impl Header {
    /// The header is the first record that holds one of the `expected` names and is as wide as the rows.
    pub fn find(sample: &[u8], delimiters: &[u8], expected: &[&str]) -> Result<Self, InputError> {
        let expected: BTreeSet<String> = expected.iter().map(|name| name.to_lowercase()).collect();
        let mut candidates = Vec::new();
        for (preference, &delimiter) in delimiters.iter().enumerate() {
            let records: Vec<_> = records(sample, delimiter).take(DEPTH).collect();
            for (index, (cells, span)) in records.iter().enumerate() {
                let named = cells.iter().filter(|cell| expected.contains(&cell.to_lowercase())).count();
                let below = &records[index + 1..];
                let agreeing = below.iter().filter(|(row, _)| row.len() == cells.len()).count();
                let several = cells.iter().filter(|cell| !cell.is_empty()).count() > 1;
                let fits = agreeing > 0 && 2 * agreeing >= below.len();
                let merit = (named, several, fits, Reverse(span.start), cells.len(), Reverse(preference));
                candidates.push((merit, delimiter, span.clone()));
            }
        }
        let (_, delimiter, span) =
            candidates.into_iter().max_by_key(|(merit, ..)| *merit).ok_or(InputError::Empty)?;
        let text = sample[span.clone()].to_vec();
        let (names, _) = records(&text, delimiter).next().ok_or(InputError::Empty)?;
        if names.len() > MAX_COLUMNS {
            return Err(InputError::TooManyColumns(names.len()));
        }
        let mut seen = BTreeSet::new();
        if let Some(twice) = names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
            return Err(InputError::DuplicateColumn(twice.clone()));
        }
        Ok(Self { delimiter, names, text, end: (span.end + 1).min(sample.len()) })
    }
}
