//! Turns chunks into blocks, on any thread.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use eddy_core::spec::MAX_COLUMNS;
use eddy_core::{Block, Spec, Task};

use crate::chunks::{Chunk, Ending, MAX_ROW_BYTES};
use crate::csv::{self, Csv};
use crate::decisions::DecisionLines;
use crate::guess::kind_of_new_column;
use crate::jsonl::{self, JsonLines};
use crate::sink::{MAX_NAME_BYTES, Refusal, Sink};
use crate::value::{Notation, is_missing};
use crate::vw::adf::Adf;
use crate::vw::{self, Namespace, Parts, Vw};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    Learn,
    /// Targets, weights and unknown columns are passed over.
    Predict,
}

#[derive(Debug, Clone)]
pub(crate) enum Syntax {
    Csv(Csv),
    JsonLines(JsonLines),
    Vw(Vw),
    Decisions(Box<DecisionLines>),
    Adf(Box<Adf>),
}

/// One record's names, each with the text of its value.
#[derive(Debug, Default)]
pub(crate) struct Cells(pub Vec<(String, String)>);

impl Parts for Cells {
    fn head(&mut self, column: &'static str, source: &[u8], value: Range<usize>) -> Result<(), Refusal> {
        self.0.push((column.into(), String::from_utf8_lossy(&source[value]).into()));
        Ok(())
    }

    fn feature(
        &mut self,
        _: impl fearless_simd::Simd,
        namespace: &Namespace,
        (names, name): vw::Name,
        source: &[u8],
        value: Option<Range<usize>>,
    ) -> Result<(), Refusal> {
        // A bare name is always sparse.
        if let Some(value) = value {
            let name = [&namespace.prefix.bytes[..namespace.prefix.length], &names[name]].concat();
            self.0.push((
                String::from_utf8_lossy(&name).into(),
                String::from_utf8_lossy(&source[value]).into(),
            ));
        }
        Ok(())
    }
}

impl Syntax {
    /// The well-formed records in `bytes` as plain text, for guessing what their columns hold.
    pub(crate) fn cells(&mut self, bytes: &[u8]) -> Vec<Cells> {
        match self {
            Syntax::Csv(Csv { header, .. }) => csv::records(bytes, header.delimiter)
                .filter(|(cells, span)| {
                    cells.len() >= header.names.len() && bytes[span.clone()] != header.text
                })
                .map(|(cells, _)| Cells(header.names.iter().cloned().zip(cells).collect()))
                .collect(),
            Syntax::JsonLines(_) => String::from_utf8_lossy(bytes)
                .lines()
                .filter_map(|line| jsonl::cells(line).ok())
                .map(|cells| {
                    Cells(cells.into_iter().map(|(name, value)| (name, value.trim().into())).collect())
                })
                .collect(),
            Syntax::Vw(vw) => vw.split_all(bytes),
            Syntax::Decisions(json) => {
                String::from_utf8_lossy(bytes).lines().filter_map(|line| json.cells(line)).collect()
            }
            Syntax::Adf(adf) => adf.cells(bytes),
        }
    }

    /// The same format, as a log of decisions.
    pub(crate) fn of_decisions(&self) -> Option<Self> {
        match self {
            Syntax::JsonLines(_) => Some(Syntax::Decisions(Box::default())),
            Syntax::Vw(_) => Some(Syntax::Adf(Box::default())),
            _ => None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Parser {
    syntax: Syntax,
    sink: Sink,
}

impl Parser {
    pub(crate) fn new(mut syntax: Syntax, spec: Arc<Spec>, notation: Notation, purpose: Purpose) -> Self {
        let sink = Sink::new(spec, notation, purpose);
        if let Syntax::Csv(csv) = &mut syntax {
            csv.plan(&sink);
        }
        Self { syntax, sink }
    }

    /// For lines of JSON that come with no input around them.
    pub fn of_json_lines(spec: Arc<Spec>, purpose: Purpose) -> Self {
        let notation = Notation { decimal: None, date_order: spec.date_order };
        let syntax = match spec.task {
            Task::Decide => Syntax::Decisions(Box::default()),
            _ => Syntax::JsonLines(JsonLines::default()),
        };
        Self::new(syntax, spec, notation, purpose)
    }

    pub(crate) fn ending(&self) -> Ending {
        match &self.syntax {
            Syntax::Csv(csv) => Ending::UnquotedLineEnd(csv.header.delimiter),
            Syntax::Adf(_) => Ending::BlankLine,
            _ => Ending::LineEnd,
        }
    }

    /// The spec, with every column met so far. It is a new `Arc` whenever it has grown.
    pub fn spec(&self) -> &Arc<Spec> {
        &self.sink.spec
    }

    /// How it reads numbers and dates.
    pub fn notation(&self) -> Notation {
        self.sink.notation
    }

    /// Takes over a spec that has grown elsewhere.
    pub fn adopt(&mut self, spec: Arc<Spec>) {
        *self = Self::new(self.syntax.clone(), spec, self.sink.notation, self.sink.purpose);
    }

    /// The same, unless it is the one in use.
    pub fn follow(&mut self, spec: &Spec) {
        if **self.spec() != *spec {
            self.adopt(Arc::new(spec.clone()));
        }
    }

    pub fn parse(&mut self, chunk: &Chunk, block: &mut Block) {
        self.parse_once(chunk, block, false);
        if self.sink.met_new_column {
            self.add_columns(chunk);
            self.parse_once(chunk, block, true);
        }
    }

    fn parse_once(&mut self, chunk: &Chunk, block: &mut Block, columns_settled: bool) {
        self.sink.columns_settled = columns_settled;
        self.sink.start(block);
        match &mut self.syntax {
            _ if chunk.oversized => {
                let reason = format!("it is longer than the limit of {} MiB", MAX_ROW_BYTES >> 20);
                block.reject(chunk.first_line, reason, chunk.bytes());
            }
            Syntax::Csv(csv) => csv.parse(chunk, &mut self.sink, block),
            Syntax::JsonLines(json) => json.parse(chunk, &mut self.sink, block),
            Syntax::Vw(vw) => vw.parse(chunk, &mut self.sink, block),
            Syntax::Decisions(json) => json.parse(chunk, &mut self.sink, block),
            Syntax::Adf(adf) => adf.parse(chunk, &mut self.sink, block),
        }
    }

    /// Types each new column by its first value. Where the chunk begins and ends makes no difference.
    #[cold]
    fn add_columns(&mut self, chunk: &Chunk) {
        let is_column = match self.syntax {
            Syntax::Vw(_) => |name: &str| [vw::WEIGHT, vw::BASE, vw::TAG].contains(&name),
            _ => |name: &str| jsonl::sparse_name(name).is_none(),
        };
        let mut spec = Spec::clone(&self.sink.spec);
        for Cells(cells) in self.syntax.cells(chunk.bytes()) {
            let new: BTreeMap<_, _> = cells
                .into_iter()
                .filter(|(name, value)| {
                    is_column(name)
                        && name.len() <= MAX_NAME_BYTES
                        && !is_missing(value)
                        && !spec.columns.contains_key(name)
                })
                .collect();
            if spec.columns.len() + new.len() <= MAX_COLUMNS {
                for (name, value) in new {
                    let kind = kind_of_new_column(&spec, &name, &[&value], self.sink.notation);
                    spec.columns.insert(name, kind);
                }
            }
        }
        if spec != *self.sink.spec {
            self.adopt(Arc::new(spec));
        }
    }
}
