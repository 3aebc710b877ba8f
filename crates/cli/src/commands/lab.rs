//! `simulate`.

use std::io::{self, BufWriter};

use anyhow::Result;
use eddy_formats::Format;
use eddy_lab::table;

use super::Context;
use crate::args::Simulate;
use crate::failure::Refusal;

pub fn simulate(context: &Context, args: &Simulate) -> Result<()> {
    let format = if context.json { Format::JsonLines } else { args.format };
    if !table::FORMATS.contains(&format) {
        return Err(Refusal::new(format!("a simulated stream cannot be written as {format}"))
            .hint("choose csv, tsv or jsonl")
            .into());
    }
    let rows = args.scenario.rows(args.seed).take(args.events);
    Ok(table::write(BufWriter::new(io::stdout().lock()), format, args.scenario.columns, rows)?)
}
