//! `demo`: a simulated stream, a burst of bad data and its repair, in a store that is thrown away.

use std::fs::File;
use std::io::BufWriter;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use eddy_core::spec::Options;
use eddy_formats::write::Value;
use eddy_formats::{Format, Input, Origin, Purpose, ReadOptions};
use eddy_lab::scenarios::Scenario;
use eddy_lab::table::{self, Row};
use eddy_store::Store;
use eddy_stream::{EventSet, Filter, LearnOptions, Request, StoredModel};

use super::Context;
use crate::render::{count, headline};

const EVENTS: u64 = 51_000;
const BURST: RangeInclusive<u64> = 50_001..=51_000;

fn write(path: &Path, scenario: &Scenario, rows: impl Iterator<Item = Row>) -> Result<(Origin, Input)> {
    table::write(BufWriter::new(File::create(path)?), Format::Csv, scenario.columns, rows)?;
    let origin = Origin::from(path);
    let input = Input::open(&origin, &ReadOptions::default(), scenario.columns)?;
    Ok((origin, input))
}

pub fn run(context: &Context) -> Result<()> {
    let (folder, scenario) = (tempfile::tempdir()?, Scenario::named("orders").map_err(anyhow::Error::msg)?);
    let rows = || (1..=EVENTS).zip(scenario.rows(1));
    let poisoned = rows().map(|(event, mut row)| {
        if let (true, Some(Some(Value::Number(label)))) = (BURST.contains(&event), row.last_mut()) {
            *label = 1.0 - *label;
        }
        row
    });
    let (origin, input) = write(&folder.path().join("orders.csv"), scenario, poisoned)?;
    let spec = input.guess(&Options { target: Some(scenario.target().into()), ..Options::default() })?;
    let mut stored = StoredModel::create(&Store::new(folder.path()).model("returns")?, &spec)?;
    let options = LearnOptions { threads: context.threads, ..LearnOptions::default() };
    stored.learn((&origin, &ReadOptions::default()), input, &options, &mut ())?;
    let poisoned = stored.report()?;

    let (start, events) = (Instant::now(), EventSet::range(*BURST.start(), *BURST.end()));
    stored.quarantine(&Filter { events: Some(events.clone()), ..Filter::default() }, &Request::default())?;
    let (took, repaired) = (start.elapsed(), stored.report()?);

    let good_rows = rows().filter(|(event, _)| !BURST.contains(event)).map(|(_, row)| row);
    let (_, input) = write(&folder.path().join("clean.csv"), scenario, good_rows)?;
    let parser = input.parser(&spec, Purpose::Learn)?;
    let clean = eddy_stream::evaluate(input, parser, context.threads, &mut ())?;

    let result = serde_json::json!({ "poisoned": poisoned, "repaired": repaired, "clean": clean });
    context.show(&result, |_| {
        vec![
            format!("{} A model learns from {} simulated orders.", scenario.question, count(EVENTS)),
            format!("A broken producer flips the labels of events {events}, and the model learns those too."),
            format!("Quarantining them takes {} ms.", took.as_millis()),
            String::new(),
            format!("  poisoned            {}", poisoned.fingerprint),
            format!("  repaired            {}", repaired.fingerprint),
            format!("  never saw the burst {}{}", clean.fingerprint, headline(&clean.overall, "  ")),
        ]
    })?;
    anyhow::ensure!(repaired.fingerprint == clean.fingerprint, "the repair was not exact");
    Ok(())
}
