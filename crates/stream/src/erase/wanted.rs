//! What an erasure is looking for: in rows, in the raw text of rejected ones, and in what people have written.

use std::ops::Range;

use eddy_core::Block;
use eddy_formats::value::Notation;

use crate::Condition;
use crate::filter::Sieve;
use crate::ingest::ERASED_ROW;
use crate::ledger::Ledger;

const ERASED: &str = "[erased]";

pub(crate) struct Wanted {
    sieve: Sieve,
    conditions: Vec<Condition>,
}

/// Where `value` stands in `text`, and is not just a part of a longer word.
fn places<'a>(text: &'a [u8], value: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    let is_inner = |at: Option<usize>| at.and_then(|at| text.get(at)).is_some_and(u8::is_ascii_alphanumeric);
    let found = memchr::memmem::find_iter(text, value).map(|start| start..start + value.len());
    found.filter(move |span| !is_inner(span.start.checked_sub(1)) && !is_inner(Some(span.end)))
}

/// Raw text may have quotes doubled and letters escaped, which leaves only a value's plain parts as they were.
fn holds(text: &[u8], value: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_graphic() && !"\"\\/<>&'+".contains(c) || c == ' ';
    let is_escaped = text.iter().any(|byte| b"\"\\".contains(byte) || !byte.is_ascii());
    let parts = || value.split(|c| !is_plain(c)).filter(|part| !part.is_empty());
    let has_parts = || parts().all(|part| memchr::memmem::find(text, part.as_bytes()).is_some());
    places(text, value).next().is_some()
        || !value.chars().all(is_plain)
            && is_escaped
            && has_parts()
            && (parts().next().is_some() || text.contains(&b'\\'))
}

impl Wanted {
    pub fn new(sieve: Sieve, conditions: Vec<Condition>) -> Self {
        Self { sieve, conditions }
    }

    pub fn columns(&self) -> Vec<String> {
        self.conditions.iter().map(|condition| condition.column.clone()).collect()
    }

    /// Each value as it was typed, and in its one form.
    fn spellings(&self) -> impl Iterator<Item = [String; 2]> {
        self.conditions.iter().map(|one| [one.value.clone(), Notation::default().word(&one.value).into()])
    }

    fn is_in(&self, text: &[u8]) -> bool {
        self.spellings().all(|spellings| spellings.iter().any(|value| holds(text, value)))
    }

    /// A decision counts too if it led to such a context.
    pub fn rows_of(&self, block: &Block) -> Vec<usize> {
        let (places, led_to) =
            (self.sieve.places(block), block.next.as_ref().map(|next| self.rows_of(&next.block)));
        let is_wanted = |&row: &usize| match block.rejection(row) {
            Some(rejection) => self.is_in(&rejection.text),
            None => {
                let next = block.offers.decision(row).next.zip(led_to.as_ref());
                self.sieve.passes(block, row, &places)
                    || next.is_some_and(|(next, rows)| rows.contains(&(next as usize)))
            }
        };
        (0..block.rows()).filter(is_wanted).collect()
    }

    pub fn scrub(&self, text: &mut String) {
        // A message may have cut a long value short.
        let starts = self
            .spellings()
            .flatten()
            .filter_map(|value| Some(value[..value.char_indices().nth(60)?.0].into()));
        for value in self.spellings().flatten().chain(starts).filter(|value| !ERASED.contains(value.as_str()))
        {
            let spans: Vec<_> = places(text.as_bytes(), &value).collect();
            spans.into_iter().rev().for_each(|span| text.replace_range(span, ERASED));
        }
    }

    /// Whether `conditions` name all that is being erased.
    pub fn is_named_by(&self, conditions: &[Condition]) -> bool {
        self.is_in(conditions.iter().map(|one| one.value.as_str()).collect::<Vec<_>>().join("\n").as_bytes())
    }

    /// Returns the blocks that have had to end.
    pub fn scrub_ledger(&self, ledger: &mut Ledger) -> Vec<u64> {
        let mut lifted = Vec::new();
        for quarantine in &mut ledger.quarantines {
            let was_blocking = quarantine.block().is_some();
            if quarantine.filter.take_if(|(filter, _)| self.is_named_by(&filter.conditions)).is_some() {
                lifted.extend(was_blocking.then_some(quarantine.id));
            }
            self.scrub(&mut quarantine.reason);
        }
        ledger.history.iter_mut().for_each(|entry| self.scrub(&mut entry.reason));
        ledger.erasures.iter_mut().for_each(|receipt| self.scrub(&mut receipt.reason));
        for bookmark in ledger.bookmarks.values_mut().filter(|bookmark| self.is_in(&bookmark.open_row)) {
            bookmark.open_row = ERASED_ROW.into();
        }
        ledger.guard.scrub(self);
        lifted
    }
}

#[cfg(test)]
mod tests {
    use super::holds;

    #[test]
    fn a_value_is_found_however_it_was_escaped_and_not_inside_a_longer_one() {
        let found = [
            (r#"{"who":"c-17","x":"oops"}"#, "c-17"),
            (r#"{"who":"Ren\u00e9e"}"#, "Renée"),
            (r#"oops,"Al ""Big"" Roe",1"#, r#"Al "Big" Roe"#),
            (r#"{"who":"\u5c71\u7530"}"#, "山田"),
            ("oops,42.0,1", "42"),
        ];
        let missed = [("oops,c-170,1", "c-17"), ("oops,142,1", "42"), ("oops,佐藤,1", "山田")];
        assert_eq!(found.map(|(text, value)| holds(text.as_bytes(), value)), [true; 5]);
        assert_eq!(missed.map(|(text, value)| holds(text.as_bytes(), value)), [false; 3]);
    }
}
