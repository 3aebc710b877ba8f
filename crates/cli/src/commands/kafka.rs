//! `learn` from a Kafka topic.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use eddy_core::Spec;
use eddy_core::spec::Options;
use eddy_formats::{Format, Input, ReadOptions};
use eddy_kafka::{Cluster, Destination, Error, Failure, Feed, Run};
use eddy_stream::topics::{Progress, Record, Records, Taken};
use eddy_stream::{Observer, StoredModel};

use super::learn::{borrow, retention, watch};
use super::{Context, late};
use crate::args::Learn;
use crate::console::tell;
use crate::failure::Refusal;
use crate::reading::Reading;
use crate::render;
use crate::watch::Watch;

/// Other processes read a model while it learns, so they get a recent version to start from.
const PUBLISH_EVERY: Duration = Duration::from_secs(5);
const REWARDS_NEED_A_SERVER: &str = "only a server makes decisions, so only a server takes their rewards";

struct Learning {
    stored: StoredModel,
    watch: Watch,
    published: Instant,
    /// After one the model may stand in the middle of a frame, so nothing more is done to it.
    failure: Option<eddy_stream::Error>,
}

struct Local<'a> {
    learning: Mutex<Learning>,
    stop: &'a AtomicBool,
    /// The topic of labels, until its backlog has been read. Those must not find their windows closed.
    unread: Mutex<Option<&'a str>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Local<'_> {
    /// Returns once what `work` did is on disk.
    fn attempt<T>(
        &self,
        work: impl FnOnce(&mut StoredModel, &mut Watch) -> Result<T, eddy_stream::Error>,
    ) -> Result<T, Failure> {
        let Learning { stored, watch, published, failure } = &mut *lock(&self.learning);
        let attempt = || {
            let done = work(stored, watch)?;
            stored.sync()?;
            if published.elapsed() >= PUBLISH_EVERY {
                stored.take_version_if_due().and_then(|_| stored.publish_versions())?;
                *published = Instant::now();
            }
            let tally = &stored.ledger().tally;
            watch
                .progress(tally.events, Some(&tally.scorer), true)
                .map(|()| done)
                .map_err(eddy_stream::Error::Output)
        };
        let outcome = failure.take().map_or_else(attempt, Err);
        outcome.map_err(|error| {
            self.stop.store(true, Ordering::Relaxed);
            failure.insert(error).to_string().into()
        })
    }
}

impl Destination for Local<'_> {
    fn progress(&self, topic: &str) -> Result<Progress, Failure> {
        Ok(lock(&self.learning).stored.progress_in(topic))
    }

    fn take(&self, records: Arc<Records>) -> Result<Taken, Failure> {
        let no_rewards = |_: &mut StoredModel, _: &[Record]| {
            Err(eddy_stream::Error::BadOrder(REWARDS_NEED_A_SERVER.into()))
        };
        self.attempt(|stored, watch| {
            let taken = stored.take_records(&records, no_rewards, watch)?;
            stored.tend(false, Duration::MAX, watch).map(|_| taken)
        })
    }

    fn lag(&self, topic: &str, records: i64) {
        lock(&self.unread).take_if(|labels| *labels == topic && records == 0);
    }

    fn pulse(&self, is_well: bool) {
        let closes = is_well && lock(&self.unread).is_none();
        // A failure is kept, and stops the run.
        let _ = self.attempt(|stored, watch| stored.tend(closes, Duration::MAX, watch));
    }
}

fn explained(error: Error) -> anyhow::Error {
    match error {
        Error::Unusable(reason) => Refusal::new(reason).into(),
        Error::Diverged { .. } => {
            Refusal::new(error.to_string()).hint("--again takes all that the topics hold as new").into()
        }
        _ => error.into(),
    }
}

/// Events whose labels come apart do not show their target, so then only the flags are gone by.
fn new_spec(cluster: &Cluster, feed: &Feed, reading: &Reading, options: &Options) -> Result<Spec> {
    let topic = feed.events.as_ref().filter(|_| feed.labels.is_none());
    let lines =
        topic.map(|topic| cluster.sample(topic, &reading.options.stop)).transpose().map_err(explained)?;
    let Some(lines) = lines.filter(|lines| !lines.is_empty()) else {
        let refusal = Refusal::new("there are no labelled events to guess the task from").hint("give --task");
        options.implied_task().ok_or(refusal)?;
        return reading.named(eddy_formats::spec_without_rows(options));
    };
    let json = ReadOptions {
        format: Some(Format::JsonLines),
        date_order: reading.options.date_order,
        ..Default::default()
    };
    let spec = reading.named(Input::of(lines, &json, &[]).and_then(|input| input.guess(options)))?;
    render::guessed(&spec).iter().for_each(tell);
    Ok(spec)
}

fn check_model(feed: &Feed, spec: &Spec) -> Result<()> {
    if feed.labels.is_some() && spec.bandit.is_some() {
        return Err(Refusal::new(REWARDS_NEED_A_SERVER)
            .hint("name the topic under [kafka.models.NAME]")
            .into());
    }
    feed.check_model(spec).map_err(explained)
}

pub fn learn(
    context: &Context,
    args: &Learn,
    (address, reading): (&str, &Reading),
    (like, options): (Option<Spec>, Options),
) -> Result<()> {
    let (settings, mut feed) = context.config.kafka.at(address).map_err(explained)?;
    let (cluster, dir) = (Cluster::new(&settings).map_err(explained)?, context.store.model(&args.name)?);
    context.refuse_remote(
        "`learn` keeps its offsets in the store",
        "name the topic under [kafka.models.NAME] on the server",
    )?;
    let ReadOptions { format, encoding, decimal, .. } = &reading.options;
    if format.is_some_and(|format| format != Format::JsonLines) || encoding.is_some() || decimal.is_some() {
        return Err(Refusal::new("Kafka's records are read as JSON, in UTF-8").into());
    }
    let mut stored = if dir.exists() {
        borrow(context, &args.name, context.server_for(&args.name)?)?
    } else {
        let spec = like.map_or_else(|| new_spec(&cluster, &feed, reading, &options), Ok)?;
        check_model(&feed, &spec)?;
        StoredModel::create(&dir, &spec)?
    };
    let (guard, hold) = (args.guard.or(options.guard), args.hold.or(options.hold));
    stored.amend(&Options { guard, hold, rollout: args.run.spec.options().rollout, ..options })?;
    stored.set_retention(retention(context, args, stored.ledger().retention))?;
    let (spec, before) = (stored.ledger().spec.clone(), stored.traffic);
    check_model(&feed, &spec)?;
    for topic in [&feed.events, &feed.labels].into_iter().flatten().filter(|_| args.again) {
        feed.generations.insert(topic.clone(), stored.progress_in(topic).generation + 1);
    }

    let (watch, ReadOptions { follow, stop, .. }) = (watch(reading, &args.run, &spec)?, &reading.options);
    let learning = Mutex::new(Learning { stored, watch, published: Instant::now(), failure: None });
    let local = Local { learning, stop, unread: Mutex::new(feed.labels.as_deref()) };
    let outcome = cluster.run(&Run {
        model: &args.name,
        task: spec.task,
        feed: &feed,
        destination: &local,
        follows: *follow,
        stop,
    });
    let Learning { mut stored, mut watch, failure, .. } =
        local.learning.into_inner().unwrap_or_else(PoisonError::into_inner);
    failure.map_or(Ok(()), Err)?;
    stored.tend(outcome.is_ok() && !stop.load(Ordering::Relaxed), Duration::MAX, &mut watch)?;
    stored.commit()?;
    outcome.map_err(explained)?;
    let traffic = stored.traffic - before;
    watch.finish(traffic.rows(), *follow)?;
    late::tell_of(&traffic);
    context.show(&stored.report()?, eddy_stream::text::report)?;
    reading.check_finished()
}
