//! Bytes to events and back.
//!
//! An [`Input`] is opened and its first rows are sampled. It then yields a [`Parser`], which any
//! number of threads may clone, and [`Chunks`] of whole records for them to parse into blocks.
//!
//! | Module | Job |
//! | --- | --- |
//! | `source`, `chunks` | Files, pipes and growing files, decompressed and decoded; cut at record ends |
//! | `input`, `guess` | The first rows, and the spec that they suggest |
//! | `csv`, `jsonl`, `vw` | Each format's syntax |
//! | [`decisions`] | Logs of decisions, which list their actions |
//! | [`labelling`] | Ids, label windows and thresholds; inputs that hold only labels |
//! | `parser`, `sink`, `named`, `names`, `rules` | Cells into a block, by the spec |
//! | [`value`], [`time`] | The one form of each number, word and date |
//! | `scan`, `digits` | Finding separators and reading numbers, with vector instructions |
//! | [`write`] | Events as JSON Lines, and text that is safe to show |

mod chunks;
mod csv;
pub mod decisions;
mod digits;
mod guess;
mod input;
mod jsonl;
pub mod labelling;
mod named;
mod names;
mod parser;
mod rules;
mod scan;
mod sink;
mod source;
pub mod time;
pub mod value;
mod vw;
pub mod write;

pub use chunks::{Chunk, Chunks, MAX_ROW_BYTES, OpenRow, Prefix};
pub use guess::{listed, resolve_column, spec_without_rows};
pub use input::{Input, ReadOptions};
pub use parser::{Parser, Purpose};
pub use rules::resolve_rules;
pub use source::Origin;

eddy_core::named_enum! {
    pub enum Format {
        Csv = "csv",
        Tsv = "tsv",
        JsonLines = "jsonl",
        Vw = "vw",
        Libsvm = "libsvm",
 Dsjson = "dsjson",
    }
}

/// Why an input cannot be used at all. A fault in one row only rejects that row.
#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Spec(#[from] eddy_core::SpecError),
    #[error("it is a log of decisions, and the task is `{0}`")]
    DecisionsForAnotherTask(eddy_core::Task),
    #[error("it has no rows")]
    Empty,
    #[error("it is {0}, which is not a format that Eddy reads")]
    Unsupported(&'static str),
    #[error("it is one JSON document, not one object on each line")]
    JsonDocument,
    #[error("there is no encoding called `{0}`")]
    UnknownEncoding(String),
    #[error("line {line} is not UTF-8")]
    NotUtf8 { line: u64 },
    #[error("its first row is longer than the limit of {} MiB", MAX_ROW_BYTES >> 20)]
    RowTooLong,
    #[error("it has {0} columns, and the limit is {max}", max = eddy_core::spec::MAX_COLUMNS)]
    TooManyColumns(usize),
    #[error("two of its columns are called `{0}`")]
    DuplicateColumn(String),
    #[error("no target was named; the columns are {columns}")]
    NoTarget { columns: String },
    #[error("many labels need a column each, which CSV and JSON Lines have, and VW text and LIBSVM do not")]
    LabelsWithoutColumns,
    #[error("it has no column `{name}`; the columns are {columns}")]
    NoSuchColumn { name: String, columns: String, closest: Option<String> },
    #[error("it has none of the model's columns, which are {columns}")]
    NothingInCommon { columns: String },
    #[error("`{name}` cannot be both {first} and {second}")]
    TwoRoles { name: String, first: eddy_core::Kind, second: eddy_core::Kind },
    #[error("with no rows to guess from, a spec needs a `target` and a `task`")]
    NoRowsToGuessFrom,
    #[error("the rule for `{column}` cannot be used: {cause}")]
    BadRule { column: String, cause: String },
    #[error("the target `{0}` is empty in the first rows, so the task cannot be guessed")]
    NoLabels(String),
    #[error(
        "only `{0}` is marked in its first rows, and no column says how old they are, so those would be learned a window before the others"
    )]
    AgeUnknown(String),
    #[error("`{value}` in column `{column}` could be day first or month first")]
    AmbiguousDate { column: String, value: String },
    #[error("the comma in `{value}` in column `{column}` could mark decimals or thousands")]
    AmbiguousNumber { column: String, value: String },
}
