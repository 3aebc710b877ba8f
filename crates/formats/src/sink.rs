//! Puts cells into a block as the spec says, whichever format they came from.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use eddy_core::block::{Column, Place, Strings};
use eddy_core::features::short_word;
use eddy_core::spec::{MAX_COLUMNS, MAX_MAGNITUDE};
use eddy_core::{Block, Kind, Layout, Spec};
use foldhash::HashMap;

use crate::names::Names;
use crate::value::{Notation, is_missing, plain_number};
use crate::{Purpose, time, write};

const MAX_LABEL_BYTES: usize = 256;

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
    /// Set when parsing stopped at a column that the spec lacks.
    pub met_new_column: bool,
    /// Whether the spec has had its chance to grow for this chunk.
    pub columns_settled: bool,
    classes: HashMap<String, usize>,
    /// Short labels as they were spelled, each in the slot of its hash.
    recent_labels: [(u128, f64); 64],
}

/// The words of a named row, in the order that they came, and where each column's is.
#[derive(Debug, Clone, Default)]
pub struct Staged {
    words: Strings,
    at: Vec<Option<usize>>,
}

impl Staged {
    /// Moves the words into the block, in the layout's order.
    #[inline(always)]
    pub fn flush(&mut self, block: &mut Block) {
        // The margin lets the last words be copied as quickly as the others.
        self.words.bytes.extend_from_slice(&[0; 16]);
        for at in &self.at {
            if let Some(index) = *at {
                block.words.extend(&self.words.bytes, self.words.span(index));
            }
            block.words.close();
        }
    }
}

fn text(source: &[u8], span: Range<usize>) -> Result<&str, Refusal> {
    str::from_utf8(&source[span]).map(str::trim).map_err(|_| Refusal::NotUtf8)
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
            Ok(()) => block.close_row(),
            Err(refusal) => self.refuse(block, refusal, line, text),
        }
        !self.met_new_column
    }

    #[cold]
    fn refuse(&mut self, block: &mut Block, refusal: Refusal, line: u64, text: &[u8]) {
        let reason = match refusal {
            Refusal::NewColumn if !self.columns_settled => return self.met_new_column = true,
            Refusal::NewColumn => format!("it would bring the model past its limit of {MAX_COLUMNS} columns"),
            Refusal::NotUtf8 => "it is not UTF-8".into(),
            Refusal::OpenQuote => "a quote in it does not close at the end of a cell".into(),
            Refusal::Other(reason) => reason,
        };
        block.reject(line, reason, text.strip_suffix(b"\r").unwrap_or(text));
    }

    /// Reads a cell of a numeric feature.
    #[inline(always)]
    pub fn numeric(
        &self,
        column: usize,
        source: &[u8],
        span: Range<usize>,
        mark: u8,
    ) -> Result<f64, Refusal> {
        match plain_number(source, span.clone(), mark) {
            Some(number) => Ok(number),
            None if span.is_empty() => Ok(f64::NAN),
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
        let mark = self.notation.mark();
        if column < self.numeric_columns {
            return self.numeric(column, source, span, mark);
        }
        match self.layout.numbers[column].kind {
            Kind::Target | Kind::Weight if self.purpose == Purpose::Predict => Ok(f64::NAN),
            Kind::Target if self.layout.classes => self.class(source, span, classes),
            Kind::Target => self.numeric(column, source, span, mark),
            _ => self.unusual_number(column, source, span),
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

    /// Adds a cell of a column that a block holds as words.
    #[inline(always)]
    pub fn word(
        &self,
        column: usize,
        source: &[u8],
        span: Range<usize>,
        words: &mut Strings,
    ) -> Result<(), Refusal> {
        if self.layout.words[column].kind != Kind::Baseline
            && self.notation.is_plain_word(source, span.clone())
        {
            words.extend(source, span);
        } else if !span.is_empty() {
            self.unusual_word(column, text(source, span)?, words)?;
        }
        words.close();
        Ok(())
    }

    #[inline(never)]
    fn unusual_word(&self, column: usize, text: &str, words: &mut Strings) -> Result<(), Refusal> {
        let Column { kind, name } = &self.layout.words[column];
        let word = match *kind == Kind::Baseline && self.spec.numeric_target && !is_missing(text) {
            true => {
                self.notation.number(text).ok_or_else(|| misfit(name, text, "a number"))?.to_string().into()
            }
            false => self.notation.word(text),
        };
        words.bytes.extend_from_slice(word.as_bytes());
        Ok(())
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

    /// Opens a row whose cells come by name, in any order. Its numeric features start as `absent`.
    #[inline(always)]
    pub fn open_named(&self, staged: &mut Staged, block: &mut Block, absent: f64) {
        let start = block.numbers.len();
        block.numbers.resize(start + self.numeric_columns, absent);
        block.numbers.resize(start + self.layout.numbers.len(), f64::NAN);
        staged.words.truncate(0);
        staged.at.clear();
        staged.at.resize(self.layout.words.len(), None);
    }

    /// The open row's cell in one of the layout's numbers.
    #[inline(always)]
    pub fn open_number<'a>(&self, block: &'a mut Block, column: usize) -> &'a mut f64 {
        let start = block.numbers.len() - self.layout.numbers.len();
        &mut block.numbers[start + column]
    }

    #[inline(always)]
    pub fn put(
        &mut self,
        place: Place,
        source: &[u8],
        span: Range<usize>,
        staged: &mut Staged,
        block: &mut Block,
    ) -> Result<(), Refusal> {
        let repeated = match place {
            Place::Number(column) => {
                let number = self.number(column, source, span, &mut block.classes)?;
                !std::mem::replace(self.open_number(block, column), number).is_nan()
            }
            Place::Word(column) => {
                self.word(column, source, span, &mut staged.words)?;
                staged.at[column].replace(staged.words.count() - 1).is_some()
            }
        };
        if repeated { Err(self.repeated(place)) } else { Ok(()) }
    }

    #[cold]
    fn repeated(&self, place: Place) -> Refusal {
        Refusal::Other(format!("`{}` is given twice", self.layout.column(place).name))
    }
}
