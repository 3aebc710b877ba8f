//! `simulate` and `drill`.

use std::io::{self, BufWriter};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context as _, Result};
use eddy_core::Task;
use eddy_core::spec::Options;
use eddy_formats::{Format, ReadOptions};
use eddy_lab::drill::{self, Drill, Outcome};
use eddy_lab::faults::Injector;
use eddy_lab::scenarios::{Scenario, fraud};
use eddy_lab::source::Source;
use eddy_lab::table::{self, Writer};
use eddy_server::client::{Client, JSON};
use eddy_store::files::{self, Survives};
use eddy_stream::report::SCRATCH_PREFIX;

use super::remote::{self, Feed, for_lab};
use super::reports::write_report;
use super::{Context, play};
use crate::args::{Drills, Simulate};
use crate::config::{parse_toml, read_text};
use crate::console::{print_lines, tell};
use crate::failure::Refusal;
use crate::render;
use eddy_stream::text::counted;

pub fn simulate(context: &Context, args: &Simulate) -> Result<()> {
    let asked = if context.json { Some(Format::JsonLines) } else { args.format };
    if let Some(format) = args.format.filter(|format| !table::FORMATS.contains(format)) {
        return Err(Refusal::new(format!("a simulated stream cannot be written as {format}"))
            .hint("choose csv, tsv or jsonl")
            .into());
    } else if let Some(game) = play::game(args)? {
        return play::play(context, args, &game);
    } else if args.play.is_given() || asked == Some(Format::Dsjson) {
        let games = eddy_lab::games::NAMES.join(", ");
        return Err(Refusal::new(format!("`{}` is not a bandit's scenario", args.stream))
            .hint(format!("they are {games}, and a file of classes with --target and --task decide"))
            .into());
    }
    let (out, events) = (BufWriter::new(io::stdout()), args.events.unwrap_or(10_000) as usize);
    let options = Options { target: args.target.clone(), task: args.task, ..Options::default() };
    let mut source = match Scenario::named(&args.stream) {
        _ if let Some(days) = args.days.clone() => {
            if args.stream != fraud::SCENARIO.name {
                return Err(Refusal::new("--days is for the scenario `fraud`").into());
            }
            let (columns, rows) = fraud::exported(args.seed, days, args.labels);
            if args.faults.is_empty() && args.to.is_none() {
                return Ok(table::write(out, asked.unwrap_or(Format::Csv), &columns, rows)?);
            }
            // Its blanks are labels that have not come, and stay blank.
            let (target, own) = (Some(fraud::SCENARIO.target().into()), (fraud::SCENARIO.options)());
            let blanks = Options { target, task: Some(Task::Classify), label_time: None, ..own };
            Source::table(&columns, rows, &blanks)?.as_written()
        }
        Ok(scenario) if args.faults.is_empty() && args.to.is_none() => {
            return Ok(table::write(
                out,
                asked.unwrap_or(Format::Csv),
                scenario.columns,
                scenario.rows(args.seed).take(events),
            )?);
        }
        Ok(scenario) => Source::scenario(scenario, args.seed, events, &options)?,
        Err(cause) if !Path::new(&args.stream).exists() => {
            return Err(Refusal::new(format!("{cause}; nor is it a file")).into());
        }
        Err(_) => Source::file(args.stream.as_ref(), ReadOptions::default(), &options)
            .with_context(|| format!("cannot use {}", args.stream))?,
    };
    source.limit = args.events.unwrap_or(u64::MAX);
    match &args.to {
        Some(url) => drive(context, args, url, &source),
        None => write_stream(args, asked, &source),
    }
}

pub fn write_stream(args: &Simulate, asked: Option<Format>, source: &Source) -> Result<()> {
    let format = asked.unwrap_or(if source.header.is_some() { Format::Csv } else { Format::JsonLines });
    if source.header.is_none() && format != Format::JsonLines {
        return Err(Refusal::new(format!(
            "{} is not a table, so it can only be written as jsonl",
            args.stream
        ))
        .into());
    }
    let injector = Injector::new(source, &args.faults, args.seed)?;
    let mut writer =
        Writer::new(BufWriter::new(io::stdout()), format, source.header.as_deref().unwrap_or_default())?;
    injector.run(&[], |piece| Ok(writer.block(&piece.faulty.block)?))?;
    Ok(writer.finish()?)
}

/// A file's name, as far as a model's can follow it.
pub fn name_of(path: &Path) -> String {
    let stem = path.file_name().unwrap_or_default().to_string_lossy();
    stem.split('.')
        .next()
        .unwrap_or_default()
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
        .take(50)
        .collect()
}

pub fn feed_to(context: &Context, args: &Simulate, url: &str) -> Result<Feed> {
    let own_name = name_of(args.stream.as_ref());
    let (base, name) = url.trim_end_matches('/').split_once("/v1/models/").unwrap_or((url, &own_name));
    let server = Client::new(base, context.token.clone(), context.authority.as_deref())?;
    Ok(Feed {
        server,
        route: context.route(name.trim_end_matches("/learn"))?,
        rate: args.rate,
        due: Instant::now(),
    })
}

fn drive(context: &Context, args: &Simulate, url: &str, source: &Source) -> Result<()> {
    let mut feed = feed_to(context, args, url)?;
    let injector = Injector::new(source, &args.faults, args.seed)?;
    feed.create_unless_there(&source.spec)?;
    injector.run(&[], |piece| feed.post(&piece.faulty.block, true).map_err(for_lab))?;
    context.relay(&feed.server, "GET", &feed.route, (JSON, &[]))
}

/// Runs a drill on a scratch model, which is deleted afterwards.
fn rehearse(
    context: &Context,
    args: &Drills,
    server: &Client,
    path: &Path,
    drill: &Drill,
) -> Result<Outcome> {
    let stream = drill
        .open(&path.with_file_name(""), |name| remote::journal(context, server, name).map_err(for_lab))?;
    let name = format!("{SCRATCH_PREFIX}{}", name_of(path));
    let mut feed = Feed {
        server: server.clone(),
        route: context.route(&name)?,
        rate: Some(args.rate),
        due: Instant::now(),
    };
    tell(format_args!(
        "The drill runs on the model `{name}`.{}",
        if args.manual { "  Its fault flows until you stop it, and the repair is up to you." } else { "" }
    ));
    let outcome = drill.rehearse(stream, &mut feed, args.manual.then(|| args.within.0.unsigned_abs()));
    let removed = feed.remove();
    let outcome = outcome?;
    removed.map(|()| outcome)
}

fn run_one(context: &Context, args: &Drills, path: &Path) -> Result<Outcome> {
    let run = |text: &str| -> Result<(Drill, Outcome)> {
        let mut drill: Drill = parse_toml(path, text)?;
        if drill.checks_nothing() && !args.bless {
            return Err(
                Refusal::new("it has no fault and expects nothing; --bless pins what it comes to").into()
            );
        } else if drill.name.is_empty() {
            drill.name = path.file_stem().unwrap_or_default().to_string_lossy().into();
        }
        drill.model.guard = args.guard.or(drill.model.guard);
        let outcome = match &context.remote {
            Some(server) => rehearse(context, args, server, path, &drill)?,
            None if args.manual => return Err(Refusal::new("--manual needs --server").into()),
            None => drill.run(&path.with_file_name(""), &context.store)?,
        };
        Ok((drill, outcome))
    };
    let text = read_text(path)?;
    let (drill, outcome) = run(&text)?;
    if !(args.bless && drill.is_replay_test()) {
        return Ok(outcome);
    }
    let blessed = drill::bless(&text, &outcome)?;
    if blessed != text {
        files::replace(path, blessed.as_bytes(), Survives::PowerLoss)?;
        tell(format_args!("blessed {}", path.display()));
    }
    Ok(run(&blessed)?.1)
}

pub fn drill(context: &Context, args: &Drills) -> Result<()> {
    // `--html drills/*.toml` is an easy slip.
    if let Some(path) = [&args.html, &args.junit]
        .into_iter()
        .find(|path| path.extension().is_some_and(|ending| ending == "toml"))
    {
        return Err(Refusal::new(format!("a report would overwrite {}", path.display())).into());
    }
    let (mut outcomes, mut unusable) = (Vec::new(), Vec::new());
    for path in &args.files {
        match run_one(context, args, path) {
            Ok(outcome) => {
                // The exit code and the reports matter even if nobody reads on.
                let _ = (!context.json).then(|| print_lines(&render::drill(&outcome)));
                outcomes.push(outcome);
            }
            Err(error) => {
                tell(format_args!("error: {}: {error:#}", path.display()));
                unusable.push((path.display().to_string(), format!("{error:#}")));
            }
        }
    }
    write_report(&args.junit, drill::junit(&outcomes, &unusable))?;
    write_report(&args.html, drill::page(&outcomes, &unusable))?;
    let failed = outcomes.iter().filter(|outcome| !outcome.passed).count();
    let result = serde_json::json!({ "passed": failed + unusable.len() == 0, "drills": outcomes });
    let shown = context.show(&result, |_| {
        let reports = format!("{} and {}", args.html.display(), args.junit.display());
        vec![format!(
            "{} of {} passed. The reports are {reports}.",
            outcomes.len() - failed,
            args.files.len()
        )]
    });
    if !unusable.is_empty() {
        return Err(
            Refusal::new(format!("{} could not be run", counted(unusable.len() as u64, "drill"))).into()
        );
    }
    anyhow::ensure!(failed == 0, "{} failed", counted(failed as u64, "drill"));
    shown
}
