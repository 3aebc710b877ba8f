//! An opened input: its format, its first rows, and the way to the rest.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use eddy_core::spec::{DateOrder, Options};
use eddy_core::{Kind, Spec, Task};
use memchr::{memchr_iter, memrchr};

use crate::chunks::{Chunk, Chunks, MAX_ROW_BYTES, line_ends, returns_to_line_ends};
use crate::csv::{Csv, Header};
use crate::guess::{self, Sample, resolve_column};
use crate::jsonl::JsonLines;
use crate::parser::{Parser, Purpose, Syntax};
use crate::source::{Fill, Origin, Source};
use crate::value::{DecimalMark, Notation};
use crate::vw::{self, Vw};
use crate::{Format, InputError, decisions};

/// How many rows the guess is made from, unless they are very long or slow to come.
const SAMPLE_ROWS: usize = 1000;
const SAMPLE_WAIT: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Default)]
pub struct ReadOptions {
    pub format: Option<Format>,
    /// A WHATWG label such as `latin1`. UTF-8, and UTF-16 with a byte-order mark, need none.
    pub encoding: Option<String>,
    pub decimal: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
    /// Wait at the end of a file for more.
    pub follow: bool,
    /// Once raised, the input ends at its last whole row.
    pub stop: Arc<AtomicBool>,
}

pub struct Input {
    options: ReadOptions,
    format: Format,
    source: Source,
    plain: Reading,
    /// The same rows as a log of decisions, where that is another syntax.
    deciding: OnceLock<Option<Reading>>,
    /// All that has been read. The rows start at `body`, and the sampled ones end at `sampled`.
    head: Vec<u8>,
    body: usize,
    sampled: usize,
    returns_only: bool,
}

struct Reading {
    syntax: Syntax,
    sample: Sample,
}

impl Reading {
    fn is_vw(&self) -> bool {
        matches!(self.syntax, Syntax::Vw(_) | Syntax::Adf(_))
    }

    fn is_table(&self) -> bool {
        matches!(self.syntax, Syntax::Csv(_))
    }

    /// Whether its rows list their actions, and so have no columns for what became of them.
    fn lists_actions(&self) -> bool {
        matches!(self.syntax, Syntax::Adf(_))
            || !self.is_table() && self.sample.columns.contains_key(decisions::ID)
    }
}

/// Reads enough for a sample, and says whether that was all.
fn read_head(source: &mut Source) -> Result<(Vec<u8>, bool), InputError> {
    let (mut head, mut buffer, mut lines) = (Vec::new(), vec![0; 32 << 10], 0);
    let mut deadline = Instant::now() + SAMPLE_WAIT;
    // The margin is for a header and a title.
    while lines < SAMPLE_ROWS + 32 && head.len() < MAX_ROW_BYTES {
        match source.read(&mut buffer, deadline)? {
            Fill::Bytes(count) => {
                head.extend_from_slice(&buffer[..count]);
                lines += line_ends(&buffer[..count]);
            }
            Fill::Idle if lines >= 2 || (lines == 1 && head.starts_with(b"{")) => break,
            Fill::Idle => deadline = Instant::now() + SAMPLE_WAIT,
            Fill::End => return Ok((head, true)),
            Fill::Stopped => break,
        }
    }
    Ok((head, false))
}

fn format_of(name: &str, head: &[u8]) -> Result<Format, InputError> {
    let name = name.to_lowercase();
    let name = [".gz", ".zst", ".zstd"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name);
    let text = String::from_utf8_lossy(&head[..head.len().min(1 << 16)]);
    let mut lines = text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
    let first = lines.next().unwrap_or_default();
    Ok(match (name.rsplit_once('.').map_or("", |(_, extension)| extension), head) {
        (_, [b'P', b'A', b'R', b'1', 0..32, ..]) => return Err(InputError::Unsupported("Parquet")),
        (_, [b'P', b'K', 3, 4, ..]) => return Err(InputError::Unsupported("a workbook or a zip archive")),
        ("arff", _) => return Err(InputError::Unsupported("ARFF")),
        ("csv", _) => Format::Csv,
        ("tsv" | "tab", _) => Format::Tsv,
        ("jsonl" | "ndjson" | "json", _) => Format::JsonLines,
        ("dsjson", _) => Format::Dsjson,
        ("vw", _) => Format::Vw,
        ("libsvm" | "svm" | "svmlight", _) => Format::Libsvm,
        _ if first.trim_start().starts_with('{') => Format::JsonLines,
        _ if vw::looks_like_vw(first) => Format::Vw,
        _ if vw::looks_like_libsvm(first) => Format::Libsvm,
        _ => Format::Csv,
    })
}

impl Input {
    /// `expected` are column names, by which a header is told from a title above it.
    pub fn open(origin: &Origin, options: &ReadOptions, expected: &[&str]) -> Result<Self, InputError> {
        Self::read(Source::open(origin, options)?, &origin.to_string(), options, expected)
    }

    /// An input from memory, which cannot be compressed.
    pub fn of(
        bytes: impl AsRef<[u8]> + Send + 'static,
        options: &ReadOptions,
        expected: &[&str],
    ) -> Result<Self, InputError> {
        Self::read(Source::of(bytes), "", options, expected)
    }

    fn read(
        mut source: Source,
        name: &str,
        options: &ReadOptions,
        expected: &[&str],
    ) -> Result<Self, InputError> {
        let (mut head, complete) = read_head(&mut source)?;
        let format = options.format.map_or_else(|| format_of(name, &head), Ok)?;
        let returns_only = !head.contains(&b'\n') && head.contains(&b'\r');
        if returns_only {
            returns_to_line_ends(&mut head);
        }
        let whole = match memrchr(b'\n', &head) {
            _ if complete => &head[..],
            Some(last) => &head[..=last],
            None if head.len() >= MAX_ROW_BYTES => return Err(InputError::RowTooLong),
            None => &[],
        };
        match whole.trim_ascii_start() {
            [] => return Err(InputError::Empty),
            [b'[', ..] | [b'{', b'\r' | b'\n', ..]
                if matches!(format, Format::JsonLines | Format::Dsjson) =>
            {
                return Err(InputError::JsonDocument);
            }
            _ => check_encoding(whole)?,
        }

        let (mut syntax, names, body) = match format {
            Format::Csv | Format::Tsv => {
                let delimiters = if format == Format::Tsv { b"\t,;|" } else { b",\t;|" };
                let mut header = Header::find(whole, delimiters, expected)?;
                name_columns(&mut header.names, expected);
                let (names, body) = (header.names.clone(), header.end);
                (Syntax::Csv(Csv::new(header)), names, body)
            }
            Format::JsonLines | Format::Dsjson => (Syntax::JsonLines(JsonLines::default()), Vec::new(), 0),
            Format::Vw | Format::Libsvm => {
                (Syntax::Vw(Vw::new(format == Format::Libsvm)), vec![vw::LABEL.into()], 0)
            }
        };
        let sampled =
            memchr_iter(b'\n', &whole[body..]).nth(SAMPLE_ROWS - 1).map_or(whole.len(), |at| body + at + 1);
        let sample = Sample::of(&names, syntax.cells(&whole[body..sampled]));
        let (plain, deciding) = (Reading { syntax, sample }, OnceLock::new());
        Ok(Self {
            options: options.clone(),
            format,
            source,
            plain,
            deciding,
            head,
            body,
            sampled,
            returns_only,
        })
    }

    fn reading(&self, task: Option<Task>) -> &Reading {
        let of_decisions = || {
            let mut syntax = self.plain.syntax.of_decisions()?;
            Some(Reading {
                sample: Sample::of(&[], syntax.cells(&self.head[self.body..self.sampled])),
                syntax,
            })
        };
        let deciding = (task == Some(Task::Decide)).then(|| self.deciding.get_or_init(of_decisions).as_ref());
        deciding.flatten().unwrap_or(&self.plain)
    }

    /// Whether the first rows can be nothing but a log of decisions.
    fn shows_decisions(&self) -> bool {
        let has = |start: &str| self.plain.sample.columns.keys().any(|name| name.starts_with(start));
        let mut labels = self.head[..self.sampled].split(|&byte| byte == b'\n').take(50).map(|line| {
            line.trim_ascii_start().split(|byte| b" \t|".contains(byte)).next().unwrap_or_default()
        });
        match self.plain.syntax {
            Syntax::Vw(_) => labels.any(vw::adf::is_label),
            Syntax::JsonLines(_) => has("c._multi.") || has("actions.0") && has(decisions::PROBABILITY),
            _ => false,
        }
    }

    /// A table's columns, in its own order.
    pub fn header(&self) -> Option<&[String]> {
        if let Syntax::Csv(csv) = &self.plain.syntax { Some(&csv.header.names) } else { None }
    }

    /// Whether rows may keep coming for ever.
    pub fn is_live(&self) -> bool {
        self.source.is_live()
    }

    /// Whether the guess saw every row that has come.
    pub fn is_all_sampled(&self) -> bool {
        self.sampled == self.head.len() && self.plain.sample.rows < SAMPLE_ROWS
    }

    /// The rows that the guess is made from.
    pub fn first_rows(&self) -> Chunk {
        Chunk::of(&self.head[self.body..self.sampled], line_ends(&self.head[..self.body]) as u64 + 1)
    }

    fn notation(
        &self,
        reading: &Reading,
        kind_of: impl Fn(&str) -> Option<Kind>,
        order: Option<DateOrder>,
    ) -> Result<Notation, InputError> {
        let decimal = match (self.options.decimal, reading.is_table()) {
            (None, true) => reading.sample.decimal_mark(|name| kind_of(name).is_none_or(Kind::is_number))?,
            (asked, true) => asked,
            _ => None,
        };
        let is_time = |name: &str| kind_of(name).is_none_or(|kind| kind == Kind::Time);
        let date_order = self
            .options
            .date_order
            .map_or_else(|| reading.sample.date_order(is_time, order), |order| Ok(Some(order)))?;
        Ok(Notation { decimal, date_order })
    }

    /// Fills the gaps in `options` from the first rows.
    pub fn guess(&self, options: &Options) -> Result<Spec, InputError> {
        let decides = || options.bandit_key().is_some() || options.target.is_none() && self.shows_decisions();
        let is_list = |target: &String| {
            target.contains(',') && resolve_column(target, self.plain.sample.columns.keys()).is_err()
        };
        let lists_labels = || options.target.as_ref().is_some_and(is_list).then_some(Task::Multilabel);
        let task = options.implied_task().or_else(|| decides().then_some(Task::Decide)).or_else(lists_labels);
        let (mut options, reading) = (Options { task, ..options.clone() }, self.reading(task));
        let (asked_target, sample) = (options.target.clone(), &reading.sample);
        if task == Some(Task::Decide) {
            options = decisions::with_usual_names(&options);
        } else if task == Some(Task::Multilabel) && reading.is_vw() {
            return Err(InputError::LabelsWithoutColumns);
        } else if reading.is_vw() || (options.target.is_none() && sample.columns.contains_key(vw::LABEL)) {
            options.target = Some(vw::LABEL.into());
        }
        let open = self.is_live() && !reading.is_table() || reading.lists_actions();
        let roles = guess::named_roles(&options, sample, open)?;
        let notation = self.notation(reading, |name| roles.get(name).copied(), options.date_order)?;
        let mut spec = guess::spec_for(&options, roles, sample, notation)?;
        spec.sparse |= reading.is_vw();
        // The label has no name of its own, so it takes the one asked for.
        if let Some(name) = asked_target.filter(|_| reading.is_vw() && spec.target == vw::LABEL) {
            spec.columns.remove(vw::LABEL);
            spec.columns.insert(name.clone(), Kind::Target);
            spec.target = name;
        }
        guess::add_columns(&mut spec, sample, notation, reading.is_vw())?;
        spec.rules = crate::resolve_rules(&spec, &options.rules)?;
        Ok(spec)
    }

    /// The features of `spec` that a table has no column for.
    pub fn absent_features<'a>(&self, spec: &'a Spec) -> Vec<&'a str> {
        spec.features()
            .filter(|name| self.plain.is_table() && !self.plain.sample.columns.contains_key(*name))
            .collect()
    }

    /// A parser under `spec`, whose own spec has this input's new columns too.
    pub fn parser(&self, spec: &Spec, purpose: Purpose) -> Result<Parser, InputError> {
        let reading = self.reading(Some(spec.task));
        let (sample, has) = (&reading.sample, |name: &String| reading.sample.columns.contains_key(name));
        if spec.task != Task::Decide && !has(&spec.target) | reading.is_vw() && self.shows_decisions() {
            return Err(InputError::DecisionsForAnotherTask(spec.task));
        } else if spec.task == Task::Multilabel && reading.is_vw() && purpose == Purpose::Learn {
            return Err(InputError::LabelsWithoutColumns);
        } else if !reading.is_vw() && !reading.lists_actions() && !spec.sparse && sample.rows > 0 {
            if purpose == Purpose::Learn
                && reading.is_table()
                && !eddy_core::learners::learns_unlabelled(spec)
                && spec.id.is_none()
            {
                for name in spec.columns_of(Kind::Action).chain(spec.columns_of(Kind::Target)) {
                    resolve_column(name, sample.columns.keys())?;
                }
            }
            let some_names = !sample.columns.is_empty() && spec.features().next().is_some();
            if some_names && !spec.columns.keys().any(has) {
                return Err(InputError::NothingInCommon { columns: guess::listed(spec.features()) });
            }
        }
        let unknown = (purpose == Purpose::Predict).then_some(Kind::Ignored);
        let notation =
            self.notation(reading, |name| spec.columns.get(name).copied().or(unknown), spec.date_order)?;
        let mut spec = spec.clone();
        // A sparse model has no new columns: other names are hashed features.
        if purpose == Purpose::Learn && !spec.sparse && !reading.is_vw() {
            guess::add_columns(&mut spec, sample, notation, false)?;
        }
        Ok(Parser::new(reading.syntax.clone(), Arc::new(spec), notation, purpose))
    }

    /// A parser for an input of labels with their ids. It need hold no label if `has_value`.
    pub fn parser_of_labels(&self, spec: &Spec, has_value: bool) -> Result<Parser, InputError> {
        let Reading { syntax, sample } = &self.plain;
        let spec = crate::labelling::spec_of_label_input(spec, sample.columns.keys(), has_value)?;
        let notation = self.notation(&self.plain, |name| spec.columns.get(name).copied(), None)?;
        Ok(Parser::new(syntax.clone(), Arc::new(spec), notation, Purpose::Learn))
    }

    /// What stands before the rows, so that any of them can be sent on as an input of their own.
    pub fn preamble(&self) -> &[u8] {
        &self.head[..self.body]
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// Checks that a stored model can tell this input's rows apart, and knows how long each has waited.
    pub fn check_labelling(&self, spec: &Spec) -> Result<(), InputError> {
        let sample = &self.plain.sample;
        let Some(id) = spec.id.as_ref().filter(|_| self.plain.is_table()) else { return Ok(()) };
        resolve_column(id, sample.columns.keys())?;
        let marked = sample.values(&spec.target);
        let labels: BTreeSet<_> =
            marked.iter().map(|text| crate::write::label(text, spec.numeric_target)).collect();
        let has_ages = spec.time_column().is_some_and(|name| sample.columns.contains_key(name));
        match (labels.first(), &spec.default_target) {
            (Some(label), Some(default))
                if !has_ages && marked.len() < sample.rows && !labels.contains(default) =>
            {
                Err(InputError::AgeUnknown(label.clone()))
            }
            _ => Ok(()),
        }
    }

    /// All the rows, from the first.
    pub fn into_chunks(mut self, parser: &Parser) -> Chunks {
        self.source.unread(self.head.split_off(self.body));
        Chunks::new(self.source, &self.head, parser.ending(), self.returns_only, parser.spec().columns.len())
    }
}

/// Gives a name to columns that lack one, and the `expected` spelling to those in another letter case.
fn name_columns(names: &mut [String], expected: &[&str]) {
    let (present, wanted): (BTreeSet<String>, BTreeSet<&str>) =
        (names.iter().cloned().collect(), expected.iter().copied().collect());
    let mut respellings: std::collections::BTreeMap<String, &str> = expected
        .iter()
        .filter(|name| !present.contains(**name))
        .map(|name| (name.to_lowercase(), *name))
        .collect();
    for (position, name) in (1..).zip(names) {
        if name.is_empty() {
            *name = format!("{}{position}", guess::UNNAMED);
        } else if !wanted.contains(name.as_str())
            && let Some(spelling) = respellings.remove(&name.to_lowercase())
        {
            *name = spelling.into();
        }
    }
}

/// One damaged row is only rejected, but a file in another encoding would lose every row with an accent.
fn check_encoding(bytes: &[u8]) -> Result<(), InputError> {
    let lines = || bytes.split(|&byte| byte == b'\n').zip(1..);
    let mut bad = lines().filter(|(line, _)| {
        str::from_utf8(line).is_err() || line.get(..4).is_some_and(|start| start.contains(&0))
    });
    match bad.next() {
        Some((_, line)) if line == 1 || bad.nth(lines().count() / 100).is_some() => {
            Err(InputError::NotUtf8 { line })
        }
        _ => Ok(()),
    }
}
