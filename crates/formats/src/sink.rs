//! Puts cells into a block as the spec says, whichever format they came from.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use eddy_core::block::{Column, Strings};
use eddy_core::features::short_word;
use eddy_core::spec::{MAX_COLUMNS, MAX_MAGNITUDE};
use eddy_core::{Block, Kind, Layout, Spec, Task};
use fearless_simd::{mask64x4, prelude::*};
use foldhash::HashMap;

use crate::digits::{self, UNREAD};
use crate::names::Names;
use crate::rules::Check;
use crate::value::{Notation, is_long_plain_word, is_missing, is_plain_word, plain_number};
use crate::{Purpose, time, write};

const MAX_LABEL_BYTES: usize = 256;
/// A column's name is in every frame of the journal from then on.
pub const MAX_NAME_BYTES: usize = 1024;

/// Why a row does not go into the block.
#[derive(Debug)]
pub enum Refusal {
    /// The spec must gain a column first.
    NewColumn,
    NotUtf8,
    OpenQuote,
    Other(String),
}

#[derive(Debug, Clone)]
pub struct Sink {
    pub spec: Arc<Spec>,
    pub layout: Arc<Layout>,
    pub names: Names,
    pub notation: Notation,
    pub purpose: Purpose,
    /// How many of the layout's numbers are plain features. They come first.
    pub numeric_columns: usize,
    /// The place among the words of the user's rule, or one that is no word's.
    baseline: usize,
    /// Set when parsing stopped at a column that the spec lacks.
    pub met_new_column: bool,
    /// Whether the spec has had its chance to grow for this chunk.
    pub columns_settled: bool,
    checks: Vec<Check>,
    needs_action: bool,
    classes: HashMap<String, usize>,
    /// Short labels as they were spelled, each in the slot of its hash.
    recent_labels: [(u128, f64); 64],
}

fn text(source: &[u8], span: Range<usize>) -> Result<&str, Refusal> {
    str::from_utf8(&source[span]).map(str::trim).map_err(|_| Refusal::NotUtf8)
}

/// Writes a word at `start`, leaving as much room after it as there was, and returns its end.
#[inline]
fn write_at(bytes: &mut Vec<u8>, start: usize, word: &[u8]) -> usize {
    bytes.extend_from_slice(word);
    bytes[start..][..word.len()].copy_from_slice(word);
    start + word.len()
}

fn misfit(column: &str, text: &str, wanted: &str) -> Refusal {
    Refusal::Other(format!("`{column}` is `{}`, which is not {wanted}", write::shortened(text, 60)))
}

impl Sink {
    pub fn new(spec: Arc<Spec>, notation: Notation, purpose: Purpose) -> Self {
        let layout = Arc::new(Layout::of(&spec));
        Self {
            names: Names::of(&layout),
            numeric_columns: layout.span(Kind::Numeric).end,
            baseline: layout.span(Kind::Baseline).find(|_| spec.task != Task::Decide).unwrap_or(usize::MAX),
            checks: Check::all(&spec, &layout, purpose),
            needs_action: spec.task == Task::Decide && purpose == Purpose::Learn,
            spec,
            layout,
            notation,
            purpose,
            met_new_column: false,
            columns_settled: false,
            classes: HashMap::default(),
            recent_labels: [(0, f64::NAN); 64],
        }
    }

    pub fn start(&mut self, block: &mut Block) {
        block.reset(self.layout.clone());
        self.classes.clear();
        self.recent_labels.fill((0, f64::NAN));
        self.met_new_column = false;
    }

    /// Closes or rejects the open row. Returns false if parsing has to stop for a new column.
    #[inline(always)]
    pub fn settle(
        &mut self,
        block: &mut Block,
        outcome: Result<(), Refusal>,
        line: u64,
        text: &[u8],
    ) -> bool {
        match outcome {
            Ok(()) if self.checks.is_empty() && !self.needs_action => block.close_row(),
            Ok(()) => self.close_if_allowed(block, line, text),
            Err(refusal) => self.refuse(block, refusal, line, text),
        }
        !self.met_new_column
    }

    #[inline(never)]
    fn close_if_allowed(&mut self, block: &mut Block, line: u64, text: &[u8]) {
        let is_orphan =
            self.needs_action && block.target(block.rows()).is_some() && block.action(block.rows()).is_none();
        let orphan = is_orphan.then(|| "it has a reward, and does not say which action was shown".into());
        match orphan.or_else(|| self.checks.iter().find_map(|check| check.broken_by(block))) {
            Some(reason) => self.refuse(block, Refusal::Other(reason), line, text),
            None => block.close_row(),
        }
    }

    #[cold]
    fn refuse(&mut self, block: &mut Block, refusal: Refusal, line: u64, text: &[u8]) {
        let reason = match refusal {
            Refusal::NewColumn if !self.columns_settled => return self.met_new_column = true,
            Refusal::NewColumn => format!("it would bring the model past its limit of {MAX_COLUMNS} columns"),
            Refusal::NotUtf8 => "it is not UTF-8 (name another encoding, as in --encoding latin1)".into(),
            Refusal::OpenQuote => "a quote in it does not close at the end of a cell".into(),
            Refusal::Other(reason) => reason,
        };
        block.reject(line, reason, text.strip_suffix(b"\r").unwrap_or(text));
    }

    /// Appends a row's numeric features to `numbers`. `cells` is padded with empty ones.
    #[inline(always)]
    pub fn numeric_features<S: Simd, C: Copy>(
        &self,
        simd: S,
        source: &[u8],
        (cells, span_of): (&[[C; 4]], impl Fn(C) -> Range<usize>),
        numbers: &mut Vec<f64>,
    ) -> Result<(), Refusal> {
        let (start, mark) = (numbers.len(), self.notation.mark());
        let mut unread = mask64x4::splat(simd, false);
        for &[a, b, c, d] in cells {
            let four =
                digits::read_four(simd, source, [span_of(a), span_of(b), span_of(c), span_of(d)], mark);
            unread |= four.simd_eq(UNREAD);
            numbers.extend_from_slice(four.as_array());
        }
        numbers.truncate(start + self.numeric_columns);
        if unread.any_true() {
            for (column, (number, &cell)) in numbers[start..].iter_mut().zip(cells.as_flattened()).enumerate()
            {
                if *number == UNREAD {
                    *number = self.numeric(column, source, span_of(cell))?;
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub fn numeric(&self, column: usize, source: &[u8], span: Range<usize>) -> Result<f64, Refusal> {
        match plain_number(source, span.clone(), self.notation.mark()) {
            Some(number) => Ok(number),
            None => self.unusual_number(column, source, span),
        }
    }

    /// Reads a cell of any column that a block holds as numbers.
    #[inline(always)]
    pub fn number(
        &mut self,
        column: usize,
        source: &[u8],
        span: Range<usize>,
        classes: &mut Vec<String>,
    ) -> Result<f64, Refusal> {
        match self.layout.numbers[column].kind {
            Kind::Target | Kind::Weight | Kind::Probability if self.purpose == Purpose::Predict => {
                Ok(f64::NAN)
            }
            Kind::Target if self.layout.classes => self.class(source, span, classes),
            Kind::Target if self.spec.task == Task::Multilabel => self.flag(column, source, span),
            Kind::Numeric | Kind::Target => self.numeric(column, source, span),
            Kind::Probability => self.probability(self.numeric(column, source, span)?),
            _ => self.unusual_number(column, source, span),
        }
    }

    /// One of many labels.
    fn flag(&self, column: usize, source: &[u8], span: Range<usize>) -> Result<f64, Refusal> {
        match self.numeric(column, source, span.clone()) {
            Ok(flag) if flag == 0.0 || flag == 1.0 || flag.is_nan() => Ok(flag),
            _ => match &*self.notation.word(text(source, span)?) {
                "true" => Ok(1.0),
                "false" => Ok(0.0),
                other => Err(misfit(&self.layout.numbers[column].name, other, "0, 1, true or false")),
            },
        }
    }

    /// An action that could not have been shown was not, so its row is wrong.
    #[inline(always)]
    pub fn probability(&self, logged: f64) -> Result<f64, Refusal> {
        // Other programs round their sums in short floats.
        match logged <= 0.0 || logged > 1.0 + 1e-5 {
            true => {
                Err(Refusal::Other(format!("its probability is {logged}, and must be above 0 and at most 1")))
            }
            false => Ok(if logged > 1.0 { 1.0 } else { logged }),
        }
    }

    #[inline(never)]
    fn unusual_number(&self, column: usize, source: &[u8], span: Range<usize>) -> Result<f64, Refusal> {
        let (Column { kind, name }, text) = (&self.layout.numbers[column], text(source, span)?);
        // A label of NaN is the result of a broken sum, not a label left out.
        if is_missing(text) && !(*kind == Kind::Target && text.eq_ignore_ascii_case("nan")) {
            return Ok(f64::NAN);
        }
        let number = || self.notation.any_number(text);
        if *kind == Kind::Time {
            let instant = time::date(text, self.notation.date_order).or_else(|| time::since_epoch(number()?));
            return instant.ok_or_else(|| misfit(name, text, "a date or time"));
        }
        match number() {
            None => Err(misfit(name, text, "a number")),
            Some(number) if number.abs() > MAX_MAGNITUDE => Err(misfit(name, text, "within ±1e100")),
            Some(..0.0) if *kind == Kind::Weight => Err(misfit(name, text, "a weight of zero or more")),
            Some(number) => Ok(number),
        }
    }

    #[inline(always)]
    fn class(
        &mut self,
        source: &[u8],
        span: Range<usize>,
        classes: &mut Vec<String>,
    ) -> Result<f64, Refusal> {
        let Some(spelling) = short_word(source, span.clone()) else {
            return self.new_spelling(source, span, classes);
        };
        let slot = ((spelling as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as usize;
        if self.recent_labels[slot].0 != spelling {
            self.recent_labels[slot] = (spelling, self.new_spelling(source, span, classes)?);
        }
        Ok(self.recent_labels[slot].1)
    }

    #[inline(never)]
    fn new_spelling(
        &mut self,
        source: &[u8],
        span: Range<usize>,
        classes: &mut Vec<String>,
    ) -> Result<f64, Refusal> {
        let label = match self.spec.numeric_target {
            true => match self.unusual_number(self.layout.target(), source, span)? {
                missing if missing.is_nan() => Cow::Borrowed(""),
                number => Cow::Owned(number.to_string()),
            },
            false => self.notation.word(text(source, span)?),
        };
        if label.is_empty() {
            return Ok(f64::NAN);
        } else if label.len() > MAX_LABEL_BYTES {
            return Err(misfit(
                &self.spec.target,
                &label,
                &format!("a label of at most {MAX_LABEL_BYTES} bytes"),
            ));
        }
        let index = self.classes.get(&*label).copied().unwrap_or_else(|| {
            classes.push(label.to_string());
            self.classes.insert(label.into_owned(), classes.len() - 1);
            classes.len() - 1
        });
        Ok(index as f64)
    }

    /// Appends a row's words.
    #[inline(always)]
    pub fn words<S: Simd, C: Copy>(
        &self,
        simd: S,
        source: &[u8],
        (cells, span_of): (&[C], impl Fn(C) -> Range<usize>),
        words: &mut Strings,
    ) -> Result<(), Refusal> {
        let (mark, first, mut end) = (self.notation.mark(), words.bounds.len(), words.bytes.len());
        // Short plain words are copied 16 bytes at a time, each over the excess of the one before.
        words.bytes.resize(end + 16 * cells.len(), 0);
        words.bounds.resize(first + cells.len(), 0);
        let mut bytes = words.bytes.as_mut_slice();
        for (column, (bound, &cell)) in words.bounds[first..].iter_mut().zip(cells).enumerate() {
            let span = span_of(cell);
            let length = span.end - span.start;
            match source.get(span.start..span.start + 16).and_then(<[u8]>::first_chunk) {
                Some(window)
                    if length <= 16
                        && column != self.baseline
                        && is_plain_word(simd, window, length, mark) =>
                {
                    bytes[end..end + 16].copy_from_slice(window);
                    end += length;
                }
                _ if length == 0 => {}
                _ if length > 16 && column != self.baseline && is_long_plain_word(&source[span.clone()]) => {
                    end = write_at(&mut words.bytes, end, &source[span]);
                    bytes = words.bytes.as_mut_slice();
                }
                _ => {
                    end = self.any_word(column, text(source, span)?, &mut words.bytes, end)?;
                    bytes = words.bytes.as_mut_slice();
                }
            }
            *bound = end as u32;
        }
        words.bytes.truncate(end);
        Ok(())
    }

    #[inline(never)]
    fn any_word(
        &self,
        column: usize,
        text: &str,
        bytes: &mut Vec<u8>,
        start: usize,
    ) -> Result<usize, Refusal> {
        let word = match column == self.baseline && self.spec.numeric_target && !is_missing(text) {
            true => {
                let refusal = || misfit(&self.layout.words[column].name, text, "a number");
                self.notation.number(text).ok_or_else(refusal)?.to_string().into()
            }
            false => self.notation.word(text),
        };
        Ok(write_at(bytes, start, word.as_bytes()))
    }

    /// Takes a cell whose name is not among the spec's columns.
    #[inline(never)]
    pub fn stranger(
        &self,
        name: &[u8],
        source: &[u8],
        span: Range<usize>,
        block: &mut Block,
    ) -> Result<(), Refusal> {
        let text = text(source, span)?;
        if is_missing(text) || (!self.spec.sparse && self.purpose == Purpose::Predict) {
            return Ok(());
        } else if !self.spec.sparse && name.len() > MAX_NAME_BYTES {
            return Err(Refusal::Other(format!(
                "a name in it is longer than the limit of {MAX_NAME_BYTES} bytes"
            )));
        } else if !self.spec.sparse {
            return Err(Refusal::NewColumn);
        }
        block.sparse.names.bytes.extend_from_slice(name);
        self.close_sparse(text, 1.0, block)
    }

    /// Gives a value to the sparse feature whose name is open. A word becomes part of the name.
    pub fn close_sparse(&self, text: &str, scale: f64, block: &mut Block) -> Result<(), Refusal> {
        let value = match self.notation.any_number(text) {
            Some(number) => number * scale,
            None if is_missing(text) => 0.0,
            None => {
                block.sparse.names.bytes.push(b'=');
                block.sparse.names.bytes.extend_from_slice(self.notation.word(text).as_bytes());
                scale
            }
        };
        if value.is_nan() || value.abs() > MAX_MAGNITUDE {
            return Err(misfit("a sparse feature", text, "within ±1e100"));
        }
        block.sparse.names.close();
        block.sparse.values.push(value);
        Ok(())
    }
}
