//! Rows of named cells, written as CSV or JSON Lines.

use std::fmt::Write as _;
use std::io::{self, Write};

use eddy_core::Block;
use eddy_formats::Format;
use eddy_formats::decisions::write::dsjson_line;
use eddy_formats::write::{Value, io_error, json_line, value};

/// `None` is a missing value.
pub type Cell = Option<Value<'static>>;
pub type Row = Vec<Cell>;

pub fn number(value: f64) -> Cell {
    Some(Value::Number(value))
}

pub fn word(text: impl Into<std::borrow::Cow<'static, str>>) -> Cell {
    Some(Value::Word(text.into()))
}

/// The formats that a [`Writer`] knows.
pub const FORMATS: [Format; 4] = [Format::Csv, Format::Tsv, Format::JsonLines, Format::Dsjson];

enum Out<W: Write> {
    Table(Box<csv::Writer<W>>),
    JsonLines(W),
}

pub struct Writer<W: Write> {
    out: Out<W>,
    is_dsjson: bool,
    columns: Vec<String>,
    text: String,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, format: Format, columns: &[impl AsRef<str>]) -> io::Result<Self> {
        let columns: Vec<String> = columns.iter().map(|name| name.as_ref().into()).collect();
        let is_dsjson = format == Format::Dsjson;
        if format == Format::JsonLines || is_dsjson {
            return Ok(Self { out: Out::JsonLines(out), is_dsjson, columns, text: String::new() });
        }
        let delimiter = if format == Format::Tsv { b'\t' } else { b',' };
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).flexible(true).from_writer(out);
        writer.write_record(&columns).map_err(io_error)?;
        Ok(Self { out: Out::Table(Box::new(writer)), is_dsjson, columns, text: String::new() })
    }

    fn row<'a>(&mut self, cells: impl Iterator<Item = Option<Value<'a>>>) -> io::Result<()> {
        match &mut self.out {
            Out::JsonLines(out) => {
                serde::Serializer::collect_map(
                    &mut serde_json::Serializer::new(&mut *out),
                    self.columns.iter().zip(cells),
                )?;
                out.write_all(b"\n")
            }
            Out::Table(writer) => {
                for cell in cells {
                    self.text.clear();
                    cell.iter()
                        .try_for_each(|value| write!(self.text, "{value}"))
                        .map_err(io::Error::other)?;
                    writer.write_field(&self.text).map_err(io_error)?;
                }
                writer.write_record(None::<&str>).map_err(io_error)
            }
        }
    }

    /// A rejected row keeps its place and its text.
    pub fn block(&mut self, block: &Block) -> io::Result<()> {
        let places: Vec<_> = self.columns.iter().map(|name| block.layout.place(name)).collect();
        (0..block.rows()).try_for_each(|row| match (&mut self.out, block.rejection(row)) {
            (Out::JsonLines(out), None) if self.is_dsjson => dsjson_line(out, block, row, &[]),
            (Out::JsonLines(out), _) => json_line(out, block, row, &[]),
            (Out::Table(writer), Some(rejection)) => {
                writer.write_record([rejection.text.trim_ascii_end()]).map_err(io_error)
            }
            _ => self.row(places.iter().map(|&place| value(block, row, place?))),
        })
    }

    pub fn finish(self) -> io::Result<()> {
        match self.out {
            Out::JsonLines(mut out) => out.flush(),
            Out::Table(mut writer) => writer.flush(),
        }
    }
}

pub fn write(
    out: impl Write,
    format: Format,
    columns: &[&str],
    mut rows: impl Iterator<Item = Row>,
) -> io::Result<()> {
    let mut writer = Writer::new(out, format, columns)?;
    rows.try_for_each(|row| writer.row(row.into_iter()))?;
    writer.finish()
}
