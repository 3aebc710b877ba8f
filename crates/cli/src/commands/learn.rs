//! The commands that read an input: `eval`, `learn` and `predict`.

use std::fs::File;
use std::io;

use anyhow::{Context as _, Result};
use eddy_core::spec::Options;
use eddy_core::{Block, Spec};
use eddy_formats::{Input, Origin, Purpose, labelling, resolve_rules};
use eddy_server::client::{Client, JSON};
use eddy_stream::report::Report;
use eddy_stream::{Access, LearnOptions, Retention, StoredModel, check_agreement};
use serde::Serialize;

use super::{Context, kafka, late};
use crate::args::{InputArgs, Learn, Predict, RunArgs};
use crate::console::tell;
use crate::failure::Refusal;
use crate::notes::Notes;
use crate::predictions::{Detail, Predictions};
use crate::reading::Reading;
use eddy_stream::text::counted;

use crate::watch::{Watch, mostly_rejected};

/// The spec that `--like` names, if it is a stored model's, and the options that then remain.
pub fn asked_for(
    context: &Context,
    like: Option<&str>,
    flags: Options,
    name: Option<&str>,
) -> Result<(Option<Spec>, Options)> {
    let table = |name: Option<&str>| context.config.models.get(name?).cloned();
    let Some(like) = like.filter(|&like| {
        table(Some(like)).is_none() || context.store.model(like).is_ok_and(|dir| dir.exists())
    }) else {
        return Ok((None, flags.or(table(like.or(name)).unwrap_or_default())));
    };
    Ok((Some(like_but(like, context.open(like, Access::Read)?.ledger().spec.clone(), &flags)?), flags))
}

/// How the columns of the model `name` are read is kept, while the learner may be another.
pub fn like_but(name: &str, mut spec: Spec, flags: &Options) -> Result<Spec> {
    if let Some(learner) = flags.learner.clone().filter(|learner| *learner != spec.learner) {
        (spec.learner, spec.settings) = (learner, Default::default());
    }
    if spec.bandit.zip(flags.explorer).is_some_and(|(terms, asked)| terms.explorer != asked) {
        spec.settings.clear();
    }
    if let Some(update) = flags.update {
        spec = Spec { update, ..spec }.with_own_settings()?;
    }
    spec.bandit = spec.bandit.map(|terms| terms.with(flags)).transpose()?;
    spec.settings.extend(flags.set.iter().map(|(key, value)| (key.clone(), value.to_string())));
    (spec.seed, spec.lag) = (flags.seed.unwrap_or(spec.seed), flags.lag.unwrap_or(spec.lag));
    spec.columns.extend(check_agreement(name, &spec, flags)?);
    labelling::adopt_labelling(&mut spec, flags)?;
    spec.rules = resolve_rules(&spec, &flags.rules)?;
    Ok(spec)
}

pub fn watch(reading: &Reading, run: &RunArgs, spec: &Spec) -> Result<Watch> {
    let mut predictions = None;
    if let Some(path) = &run.predictions {
        if reading.origin.file().is_some_and(|input| Origin::Path(path.clone()).file() == Some(input)) {
            return Err(
                Refusal::new(format!("--predictions would overwrite the input, {}", path.display())).into()
            );
        } else if Origin::from(path.as_path()) == Origin::StandardInput {
            return Err(
                Refusal::new("--predictions needs a file, since the scores go to standard output").into()
            );
        }
        let file = File::create(path)
            .map_err(|error| Refusal::new(format!("cannot write {}: {error}", path.display())))?;
        predictions = Some(Predictions::new(file, spec, Detail::Outcome, &[], None)?);
    }
    Ok(Watch::new(reading.origin.to_string(), predictions))
}

/// One pass for several learners. Each takes the settings that it has.
fn compare(context: &Context, input: &InputArgs, run: &RunArgs) -> Result<()> {
    if run.predictions.is_some() {
        return Err(Refusal::new("--predictions takes one learner").hint("run each on its own").into());
    }
    let (reading, learners) = (Reading::new(input)?, &run.spec.learners);
    let (like, mut options) = asked_for(context, run.spec.like.as_deref(), run.spec.options(), None)?;
    let set = std::mem::take(&mut options.set);
    let (input, mut shared) = reading.open_with_spec(like, &options)?;
    shared.settings.extend(set.iter().map(|(key, value)| (key.clone(), value.to_string())));
    let spec_of = |learner: &String| {
        reading.named(Spec { learner: learner.clone(), ..shared.clone() }.with_own_settings())
    };
    let specs = learners.iter().map(spec_of).collect::<Result<Vec<_>>>()?;
    if let Some(key) = set.keys().find(|key| specs.iter().all(|spec| !spec.settings.contains_key(*key))) {
        let refusal = Refusal::new(format!("none of the learners has a setting `{key}`"));
        return Err(refusal.hint("`eddy learners` lists the learners and their settings").into());
    }
    let (parser, mut watch) =
        (reading.named(input.parser(&specs[0], Purpose::Learn))?, watch(&reading, run, &shared)?);
    let reports =
        reading.named(eddy_stream::evaluate_all(input, parser, &specs, context.threads, &mut watch))?;
    watch.finish(reports[0].0.events, reading.options.follow)?;
    let entries = reports.iter().map(|(report, spent)| Entry {
        learner: &report.spec.learner,
        report,
        seconds: spent.as_secs_f64(),
    });
    context.show(&Contest { learners: entries.collect() }, |_| eddy_stream::text::contest(&reports))?;
    reading.check_finished()
}

#[derive(Serialize)]
struct Contest<'a> {
    learners: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    learner: &'a str,
    #[serde(flatten)]
    report: &'a Report,
    seconds: f64,
}

pub fn eval(context: &Context, input: &InputArgs, run: &RunArgs) -> Result<()> {
    if run.spec.learners.len() > 1 {
        return compare(context, input, run);
    }
    let reading = Reading::new(input)?;
    let (like, options) = asked_for(context, run.spec.like.as_deref(), run.spec.options(), None)?;
    let (input, spec) = reading.open_with_spec(like, &options)?;
    let parser = reading.named(input.parser(&spec, Purpose::Learn))?;
    let mut watch = watch(&reading, run, &spec)?;
    let report = reading.named(eddy_stream::evaluate(input, parser, context.threads, &mut watch))?;
    watch.finish(report.events, reading.options.follow)?;
    context.show(&report, eddy_stream::text::report)?;
    reading.check_finished()
}

/// A new model's spec is for good, so none is stored under a spec that its own file does not fit.
fn check_first_rows(reading: &Reading, input: &Input, spec: &Spec) -> Result<()> {
    let mut block = Block::default();
    reading.named(input.parser(spec, Purpose::Learn))?.parse(&input.first_rows(), &mut block);
    let (rejected, rows) = (block.rejections.len() as u64, block.rows() as u64);
    match block.rejections.first() {
        Some(first) if rejected == rows || (rejected * 2 > rows && input.is_all_sampled()) => {
            let reason = format!("{} (line {})", first.reason, first.line);
            Err(mostly_rejected(&reading.origin.to_string(), rejected, rows, &reason).into())
        }
        _ => Ok(()),
    }
}

/// Opens a model for writing, after asking any server that has it to let go.
pub fn borrow(context: &Context, name: &str, server: Option<Client>) -> Result<StoredModel> {
    if let Some(server) = server {
        server.bytes("POST", &format!("{}/lend", context.route(name)?), (JSON, &[]))?;
        tell(
            "note: until this ends, the server goes on predicting with the model as it was, and refuses writes to it",
        );
    }
    context.open(name, Access::Write)
}

pub fn retention(context: &Context, args: &Learn, kept: Retention) -> Retention {
    let configured = &context.config.retention;
    Retention {
        max_age: args.keep_for.or(configured.keep_for).map_or(kept.max_age, |age| age.0),
        max_bytes: args.keep_size.or(configured.keep_size).map_or(kept.max_bytes, |size| size.0),
    }
}

pub fn learn(context: &Context, args: &Learn) -> Result<()> {
    args.run.spec.check_one_learner()?;
    let (dir, reading) = (context.store.model(&args.name)?, Reading::new(&args.input)?);
    let flags = args.run.spec.options();
    let (like, options) = asked_for(context, args.run.spec.like.as_deref(), flags.clone(), Some(&args.name))?;
    // A file's threshold is only the first, since an operator may have set another.
    let options =
        Options { threshold: flags.threshold.or(options.threshold.filter(|_| !dir.exists())), ..options };
    if let Some(url) = args.input.file.to_str().filter(|file| file.starts_with(eddy_kafka::SCHEME)) {
        return kafka::learn(context, args, (url, &reading), (like, options));
    }
    let server =
        if dir.exists() || context.remote.is_some() { context.server_for(&args.name)? } else { None };
    if server
        .as_ref()
        .map_or(Ok(false), |server| late::learn_through(context, server, args, &reading, &options))?
    {
        return Ok(());
    }
    context.refuse_remote(
        "without --id, `learn` keeps its place in a file beside the store",
        "`eddy simulate FILE --target COL --to URL` sends a file to a server",
    )?;
    context.check_own_store()?;
    let mut learn_options =
        LearnOptions { threads: context.threads, again: args.again, ..LearnOptions::default() };
    let (mut stored, input, mut watch) = if dir.exists() {
        let stored = borrow(context, &args.name, server)?;
        let spec = &stored.ledger().spec;
        learn_options.new_columns = check_agreement(&args.name, spec, &options)?;
        learn_options.rules = Some(resolve_rules(spec, &options.rules)?);
        let (input, _) = reading.open_with_spec(Some(spec.clone()), &options)?;
        let watch = watch(&reading, &args.run, spec)?;
        (stored, input, watch)
    } else {
        let (input, spec) = reading.open_with_spec(like, &options)?;
        reading.named(input.check_labelling(&spec))?;
        check_first_rows(&reading, &input, &spec)?;
        let watch = watch(&reading, &args.run, &spec)?;
        (StoredModel::create(&dir, &spec)?, input, watch)
    };
    // A file's rollout is only the first, since an operator may have set another.
    let Options {
        reward_window,
        default_reward,
        rewards,
        guard,
        hold,
        id,
        label_window,
        default_target,
        threshold,
        positive,
        ..
    } = options;
    let (guard, hold) = (args.guard.or(guard), args.hold.or(hold));
    stored.amend(&Options {
        reward_window,
        default_reward,
        rewards,
        rollout: flags.rollout,
        guard,
        hold,
        id,
        label_window,
        default_target,
        threshold,
        positive,
        ..Options::default()
    })?;
    watch.follow(&stored.ledger().spec);
    learn_options.as_of = late::as_of(context, &reading, &stored.ledger().spec)?;
    learn_options.retention = Some(retention(context, args, stored.ledger().retention));

    let run = reading.named(stored.learn(
        (&reading.origin, &reading.options),
        input,
        &learn_options,
        &mut watch,
    ))?;
    let last = stored.ledger().tally.events;
    watch.finish(run.traffic.rows(), reading.options.follow).with_context(|| {
        format!(
            "`{}` has journalled them as events {}-{last}, and learned those that it could",
            args.name,
            last - run.traffic.events + 1
        )
    })?;
    late::tell_of(&run.traffic);
    if run.skipped > 0 {
        tell(format_args!(
            "skipped {} of {} learned before; --again learns them anew",
            counted(run.skipped, "row"),
            reading.origin
        ));
    } else if run.changed {
        tell(format_args!(
            "{} has changed since it was last learned, so all its rows were new",
            reading.origin
        ));
    }
    let mut report = stored.report()?;
    report.skipped = Some(run.skipped);
    context.show(&report, eddy_stream::text::report)?;
    reading.check_finished()
}

pub fn predict(
    context: &Context,
    args @ &Predict { ref name, ref input, version, .. }: &Predict,
) -> Result<()> {
    let (spec, model) = &match &context.remote {
        Some(server) => {
            eddy_stream::read_export(&super::remote::export(context, server, name, version, true)?)?
        }
        None => {
            let mut stored = context.open(name, Access::Read)?;
            if let (None, Some(held)) = (version, stored.ledger().guard.held_version()) {
                tell(format_args!("note: an incident is open, so version {held}, from before it, answers"));
            }
            let model = match version {
                Some(number) => stored.model_at(number)?,
                None => stored.serving_model()?.clone(),
            };
            (stored.ledger().spec.clone(), model)
        }
    };
    let reading = Reading::new(input)?;
    let input = reading.open(&spec.column_names())?;
    let parser = reading.named(input.parser(spec, Purpose::Predict))?;
    reading.warn_of_absent(&input, spec);
    let detail = if context.json { Detail::Json } else { Detail::EachClass };
    let predictions =
        Predictions::new(io::stdout(), spec, detail, model.classes(), Notes::new(args, spec, model)?)?;
    let mut watch = Watch::new(reading.origin.to_string(), Some(predictions));
    let rows = reading.named(eddy_stream::predict(model, input, parser, context.threads, &mut watch))?;
    watch.finish(rows, reading.options.follow)?;
    reading.check_finished()
}
