//! `explore`: clusters, maps and association rules, of a file or a stored model.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::Args;
use clap::builder::RangedU64ValueParser;
use eddy_core::Task;
use eddy_core::spec::Options;
use eddy_formats::write::QUARANTINE;
use eddy_formats::{Input, InputError, ReadOptions};
use eddy_lab::explore::{self, FEWEST_ROWS, MOST_CLUSTERS, MOST_ROWS, Sample, Settings};
use eddy_server::client::{Client, JSON};
use eddy_stream::{Access, EventSet};
use serde_json::{Map, Value};

use super::Context;
use super::reports::{check_report, title, write_report};
use crate::args::{ColumnTypes, InputArgs};
use crate::failure::Refusal;
use crate::reading::Reading;
use crate::watch::mostly_rejected;

#[derive(Args)]
#[command(mut_arg("file", |file| file.value_name("FILE|NAME").help("A file, - for standard input, or a stored model")))]
pub struct Explore {
    /// A column to score the clusters against, which they do not see [default: a stored model's]
    #[arg(long, value_name = "COL")]
    target: Option<String>,
    /// For k-means and Ward [default: the number with the best silhouette]
    #[arg(long, value_name = "K", value_parser = between(2, MOST_CLUSTERS))]
    clusters: Option<usize>,
    /// A column that lists items, parted by |, ; or commas, to find rules in
    #[arg(long, value_name = "COL")]
    baskets: Option<String>,
    /// Leave numbers in their own units, so that the largest count most
    #[arg(long)]
    no_scale: bool,
    /// Where to write the report
    #[arg(long, value_name = "FILE", default_value = "eddy-explore.html")]
    report: PathBuf,
    /// The most rows to cluster and map
    #[arg(long, value_name = "N", default_value_t = 2000, value_parser = between(FEWEST_ROWS, MOST_ROWS))]
    sample: usize,
    /// The least share of rows that a rule must cover
    #[arg(long, value_name = "SHARE", default_value_t = 0.01, value_parser = crate::args::share)]
    min_support: f64,
    /// The least share of its rows in which a rule must hold
    #[arg(long, value_name = "SHARE", default_value_t = 0.5, value_parser = crate::args::share)]
    min_confidence: f64,
    /// For the sample, k-means and the maps
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten, next_help_heading = "Columns")]
    types: ColumnTypes,
    #[command(flatten)]
    input: InputArgs,
}

fn between(least: usize, most: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least as u64..=most as u64)
}

impl Explore {
    fn settings(&self) -> Settings {
        let &Self { clusters, sample, min_support, min_confidence, seed, .. } = self;
        Settings {
            target: self.target.clone(),
            baskets: self.baskets.clone(),
            ignore: self.types.ignore.clone(),
            numeric: self.types.numeric.clone(),
            scale: !self.no_scale,
            clusters,
            sample,
            min_support,
            min_confidence,
            seed,
        }
    }

    /// The target is read as any other column is, so that it may be classes or a quantity.
    fn options(&self) -> Options {
        let ColumnTypes { numeric, categorical, text, ignore } = &self.types;
        let (numeric, categorical, text, ignore) =
            (numeric.clone(), categorical.clone(), text.clone(), ignore.clone());
        Options { task: Some(Task::Cluster), numeric, categorical, text, ignore, ..Options::default() }
    }
}

fn sample_file(reading: &Reading, args: &Explore) -> Result<Sample> {
    let (plain, mut with_baskets) = (args.options(), args.options());
    with_baskets
        .text
        .extend(args.baskets.clone().filter(|name| plain.roles().all(|(other, _)| other != name)));
    let expected: Vec<_> = with_baskets.roles().map(|(name, _)| name).chain(args.target.as_deref()).collect();
    let input = reading.open(&expected)?;
    let spec = match input.guess(&with_baskets) {
        // A list in JSON has a column for each of its places, and none of its own.
        Err(InputError::NoSuchColumn { .. }) if input.header().is_none() => input.guess(&plain),
        guessed => guessed,
    };
    let sample = reading
        .named(spec.and_then(|spec| Sample::of_input(input, &spec, &EventSet::default(), args.seed)))?;
    match &sample.first_reason {
        Some(reason) if sample.rejected > sample.rows => Err(mostly_rejected(
            &reading.origin.to_string(),
            sample.rejected,
            sample.rejected + sample.rows,
            reason,
        )
        .into()),
        _ => Ok(sample),
    }
}

fn sample_served(context: &Context, server: &Client, name: &str, seed: u64) -> Result<Sample> {
    let (spec, _) = eddy_stream::read_export(&super::remote::export(context, server, name, None, false)?)?;
    let events =
        server.send("GET", &format!("{}/events?quarantined=true", context.route(name)?), (JSON, &[]))?;
    let file = tempfile::Builder::new().suffix(".jsonl").tempfile()?;
    let (mut copy, mut quarantined) = (BufWriter::new(&file), EventSet::default());
    for (number, line) in (1..).zip(BufReader::new(events).lines()) {
        let line = line?;
        if line.contains(QUARANTINE)
            && serde_json::from_str::<Map<String, Value>>(&line)?.contains_key(QUARANTINE)
        {
            quarantined.push(number, number);
        }
        writeln!(copy, "{line}")?;
    }
    copy.flush()?;
    let input = Input::open(&file.path().into(), &ReadOptions::default(), &spec.column_names());
    let sample = input.and_then(|input| Sample::of_input(input, &spec, &quarantined, seed));
    sample.with_context(|| format!("cannot explore {name}"))
}

fn sample_model(context: &Context, name: &str, args: &Explore) -> Result<Sample> {
    if !args.types.categorical.is_empty() || !args.types.text.is_empty() {
        let refusal =
            Refusal::new(format!("the columns of `{name}` keep the types that it learned them with"));
        return Err(refusal.hint(format!("`eddy events {name} | eddy explore -` takes other types")).into());
    }
    match &context.remote {
        Some(server) => sample_served(context, server, name, args.seed),
        None => Ok(Sample::of_model(&context.open(name, Access::Read)?, args.seed)?),
    }
}

pub(super) fn explore(context: &Context, args: &Explore) -> Result<()> {
    let (reading, given) = (Reading::new(&args.input)?, args.input.file.to_string_lossy());
    check_report(&args.report, &reading.origin)?;
    let is_model = context.names_a_model(&args.input.file);
    let sample = if is_model { sample_model(context, &given, args) } else { sample_file(&reading, args) }?;
    reading.check_finished()?;
    // The reading is over, so the next signal ends the process.
    reading.options.stop.store(true, std::sync::atomic::Ordering::Relaxed);
    let name = reading.origin.to_string();
    let found =
        explore::explore(&sample, &args.settings()).with_context(|| format!("cannot explore {name}"))?;
    write_report(&args.report, found.page(&title(&reading.origin)))?;
    let mut result = serde_json::to_value(&found)?;
    result["report"] = args.report.to_string_lossy().into();
    context.show(&result, |_| {
        [found.summary(), vec![String::new(), format!("The report is {}.", args.report.display())]].concat()
    })
}
