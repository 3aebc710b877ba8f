//! The commands that weigh batch against online: `compare`, `eval --split` and `fork`.

use std::path::Path;

use anyhow::Result;
use eddy_core::batch::{self, Update};
use eddy_core::spec::Options;
use eddy_core::{Kind, learners};

use eddy_lab::compare::Schedule;
use eddy_lab::source::{Census, Source};
use eddy_lab::validate::Plan;
use eddy_stream::text::count;
use eddy_stream::{Access, Observer};

use super::Context;
use super::learn::{asked_for, like_but};
use super::reports::{check_report, title, write_report};
use crate::args::{Compare, InputArgs, SpecArgs, SplitArgs};
use crate::console::tell;
use crate::failure::Refusal;
use crate::reading::Reading;
use crate::watch::Watch;

/// A file, or else a stored model's journal. Its rejected rows are reported, and its settings are not yet checked.
fn source(
    context: &Context,
    input: &InputArgs,
    args: &SpecArgs,
    report: Option<&Path>,
) -> Result<(Source, Census, Options)> {
    report.map(|report| check_report(report, &input.file.as_path().into())).transpose()?;
    args.check_one_learner()?;
    let name = input.file.to_string_lossy();
    let (like, options) = asked_for(context, args.like.as_deref(), args.options(), None)?;
    let without_settings = Options { set: Default::default(), ..options.clone() };

    let mut source = match (context.names_a_model(&input.file), &context.remote) {
        (true, None) => {
            let mut source = Source::journal(context.open(&name, Access::Read)?);
            source.spec = like_but(&name, source.spec.clone(), &options)?;
            source
        }
        (true, Some(server)) => {
            let (file, spec) = super::remote::events(context, server, &name)?;
            Source::written(file, like_but(&name, spec, &options)?)
        }
        (false, _) if input.follow => {
            return Err(Refusal::new("--follow is not for a stream that is read more than once").into());
        }
        (false, _) => {
            Source::check_rereadable(&input.file)?;
            let reading = Reading::uninterrupted(input);
            let (_, spec) = reading.open_with_spec(like, &without_settings)?;
            Source::of_file(reading.origin, reading.options, spec)
        }
    };
    source.spec.settings.extend(options.set.iter().map(|(key, value)| (key.clone(), value.to_string())));
    let mut watch = Watch::new(name.into(), None);
    let census =
        source.census(|event, rejection| watch.rejected(event, Some(rejection.line), &rejection.reason))?;
    watch.finish(census.events, false)?;
    Ok((source, census, options))
}

/// Writes a page that is given its input's name, if a report was asked for.
fn report_on(input: &InputArgs, path: Option<&Path>, page: impl FnOnce(&str) -> String) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    write_report(path, page(&title(&input.file.as_path().into())))?;
    tell(format_args!("The report is {}.", path.display()));
    Ok(())
}

pub fn compare(context: &Context, Compare { frozen, refit, report, input, spec }: &Compare) -> Result<()> {
    let (source, census, _) = source(context, input, spec, report.as_deref())?;
    let [frozen, refit] = [frozen, refit].map(|rows| rows.map(|rows| rows as usize));
    let comparison = eddy_lab::compare::run(&source, &census, Schedule { frozen, refit }, context.threads)?;
    context.show(&comparison, |comparison| comparison.text())?;
    report_on(input, report.as_deref(), |name| comparison.page(name))
}

pub fn validate(context: &Context, input: &InputArgs, spec: &SpecArgs, args: &SplitArgs) -> Result<()> {
    let (source, _, options) = source(context, input, spec, args.report.as_deref())?;
    let spec = &source.spec;
    // A setting that only the online learner has asks for that one.
    let of_fit = batch::find(&spec.learner).map(|entry| entry.settings()).unwrap_or_default();
    let mut only_online = learners::settings_of(&spec.learner)?;
    only_online
        .retain(|setting| setting.key == "window" || of_fit.iter().all(|other| other.key != setting.key));
    let is_set =
        |key| spec.settings.contains_key(key) || args.sweep.as_ref().is_some_and(|sweep| sweep.0 == key);
    let keeps_update = options.update.is_some()
        || spec.update != Update::Online
        || only_online.iter().any(|setting| is_set(setting.key));
    let plan = Plan { split: args.split, sweep: args.sweep.clone(), keeps_update, threads: context.threads };
    let validation = eddy_lab::validate::run(&source, &plan)?;
    if let Some(column) = spec.columns_of(Kind::Time).next().filter(|_| !validation.split.starts_with("time"))
    {
        tell(format_args!(
            "warning: `{column}` holds times. If the rows are a series, shuffling leaks the future; try --split time:5"
        ));
    }
    context.show(&validation, |validation| validation.text())?;
    report_on(input, args.report.as_deref(), |name| validation.page(name))
}

pub fn fork(context: &Context, name: &str, new: &str, args: &SpecArgs) -> Result<()> {
    context.refuse_remote(
        "`fork` reads a journal in the store",
        "run it where the store is; the server may go on running",
    )?;
    context.check_own_store()?;
    args.check_one_learner()?;
    if args.like.is_some() {
        return Err(
            Refusal::new("a fork starts from the spec of its own model, so it takes no --like").into()
        );
    }
    let (dir, stored) = (context.store.model(new)?, context.open(name, Access::Read)?);
    let (_, options) = asked_for(context, None, args.options(), Some(new))?;
    let spec = like_but(name, stored.ledger().spec.clone(), &options)?;
    if let horizon @ 1.. = stored.ledger().base.place.events {
        tell(format_args!(
            "note: the journal of `{name}` starts after event {}, and `{new}` learns from there",
            count(horizon)
        ));
    }
    let mut watch = Watch::new(name.into(), None);
    let mut fork = stored.fork(&dir, &spec, &mut watch)?;
    watch.finish(stored.ledger().tally.events, true)?;
    context.show(&fork.report()?, eddy_stream::text::report)
}
