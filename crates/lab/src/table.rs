//! Rows of named cells, written as CSV or JSON Lines.

use std::fmt::Write as _;
use std::io::{self, Write};

use eddy_formats::Format;
use eddy_formats::write::Value;

/// `None` is a missing value.
pub type Cell = Option<Value<'static>>;
pub type Row = Vec<Cell>;

pub fn number(value: f64) -> Cell {
    Some(Value::Number(value))
}

pub fn word(text: impl Into<std::borrow::Cow<'static, str>>) -> Cell {
    Some(Value::Word(text.into()))
}

/// The formats that [`write`] knows.
pub const FORMATS: [Format; 3] = [Format::Csv, Format::Tsv, Format::JsonLines];

pub fn write(
    mut out: impl Write,
    format: Format,
    columns: &[impl AsRef<str>],
    rows: impl Iterator<Item = Row>,
) -> io::Result<()> {
    let names = || columns.iter().map(AsRef::as_ref);
    if format == Format::JsonLines {
        for row in rows {
            serde::Serializer::collect_map(&mut serde_json::Serializer::new(&mut out), names().zip(&row))?;
            out.write_all(b"\n")?;
        }
        return out.flush();
    }
    let mut writer = csv::WriterBuilder::new()
        .delimiter(if format == Format::Tsv { b'\t' } else { b',' })
        .from_writer(out);
    let mut text = String::new();
    writer.write_record(names()).map_err(eddy_formats::write::io_error)?;
    for row in rows {
        for cell in row {
            text.clear();
            cell.iter().try_for_each(|value| write!(text, "{value}")).map_err(io::Error::other)?;
            writer.write_field(&text).map_err(eddy_formats::write::io_error)?;
        }
        writer.write_record(None::<&str>).map_err(eddy_formats::write::io_error)?;
    }
    writer.flush()
}
