//! `ope`: what another policy would have earned on a log.

use anyhow::Result;
use eddy_bandit::ope::{Evaluation, Evaluator, Policy};
use eddy_core::bandit::Explorer;
use eddy_core::spec::Options;
use eddy_core::{Spec, Task};
use eddy_formats::Purpose;
use eddy_stream::Access;

use super::Context;
use super::learn::{asked_for, like_but};
use crate::args::Ope;
use crate::failure::Refusal;
use crate::reading::Reading;
use crate::watch::Watch;

/// With the explorer that it names, if it does.
fn policy(text: &str) -> (Policy, Option<Explorer>) {
    match (text, text.parse().ok()) {
        ("learned", explorer) | (_, explorer @ Some(_)) => (Policy::Learned, explorer),
        ("uniform", _) => (Policy::Uniform, None),
        ("baseline", _) => (Policy::Baseline, None),
        (id, _) => (Policy::Action(id.strip_prefix("action:").unwrap_or(id).into()), None),
    }
}

fn of_bandit(name: &str, spec: Spec) -> Result<Spec, Refusal> {
    match spec.task {
        Task::Decide => Ok(spec),
        task => Err(Refusal::new(format!("the task of `{name}` is `{task}`, so it has no decisions"))),
    }
}

fn evaluate(context: &Context, args: &Ope, evaluator: &mut Evaluator, flags: Options) -> Result<()> {
    let (mut reading, name) = (Reading::new(&args.input)?, args.input.file.to_string_lossy());

    let (mut like, options) = asked_for(context, args.spec.like.as_deref(), flags, None)?;
    let _fetched = match (context.names_a_model(&args.input.file), &context.remote) {
        (false, _) => None,
        (true, None) => {
            let stored = context.open(&name, Access::Read)?;
            let spec = like_but(&name, of_bandit(&name, stored.ledger().spec.clone())?, &options)?;
            return Ok(stored.replay_under(&spec, evaluator)?);
        }
        (true, Some(server)) => {
            let (file, spec) = super::remote::events(context, server, &name)?;
            (reading.origin, like) =
                (file.path().into(), Some(like_but(&name, of_bandit(&name, spec)?, &options)?));
            Some(file)
        }
    };
    let (input, spec) =
        reading.open_with_spec(like, &Options { task: options.task.or(Some(Task::Decide)), ..options })?;
    let parser = reading.named(input.parser(&of_bandit(&name, spec)?, Purpose::Learn))?;
    let mut watch = Watch::new(reading.origin.to_string(), None);
    let report =
        reading.named(eddy_stream::evaluate(input, parser, context.threads, &mut watch.beside(evaluator)))?;
    watch.finish(report.events, reading.options.follow)?;
    reading.check_finished()
}

pub fn ope(context: &Context, args: &Ope) -> Result<()> {
    let ((policy, explorer), flags) = (policy(&args.policy), args.spec.options());
    let mut evaluator = Evaluator::new(policy.clone());
    evaluate(context, args, &mut evaluator, Options { explorer: explorer.or(flags.explorer), ..flags })?;
    let evaluation = evaluator.finish();
    let refusal = match (policy, evaluation.counts.decisions, evaluation.counts.not_applicable) {
        (_, 1.., _) => return context.show(&evaluation, Evaluation::text),
        (Policy::Action(id), _, 1..) => Refusal::new(format!("no decision offers an action `{id}`"))
            .hint("--policy takes learned, uniform, baseline, an explorer's name, or action:ID"),
        (Policy::Baseline, _, 1..) => Refusal::new("no decision names a baseline action")
            .hint("in a table, --baseline names its column"),
        _ => Refusal::new("the log has no decision with a reward"),
    };
    Err(refusal.into())
}
