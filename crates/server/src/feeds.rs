//! The consumers that bring Kafka's records to models.
//!
//! They reach a model only by [`Handle::take_records`] and a read of its offsets. After any failure they start
//! again from those, so nothing that they had in hand matters.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use eddy_bandit::{Credit, Name, Reward, Server};
use eddy_core::Batch;
use eddy_formats::{Parser, Purpose};
use eddy_kafka::{Cluster, Destination, Error, Failure, Feed, Outcome, Run};
use eddy_stream::StoredModel;
use eddy_stream::topics::{self, Progress, Record, Records, Taken};
use serde_json::value::RawValue;
use tokio::runtime;

use crate::metrics::Metrics;
use crate::model::Handle;
use crate::models::Models;
use crate::problem::Problem;

const TICK: Duration = Duration::from_millis(20);
/// The wait before another try doubles from the first of these to the second.
const RETRY_AFTER: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
/// A consumer that is waiting for a silent broker is not waited for any longer.
const STOP_WITHIN: Duration = Duration::from_secs(12);

type Receipts = Result<Vec<topics::Outcome>, Problem>;

/// A reward with no id of its own is known by its record, so that one which is read again after a crash adds nothing.
fn credit(server: &mut Server, record: &Record) -> Result<Credit, String> {
    let mut reward: Reward<&RawValue> = serde_json::from_slice(record.value.unwrap_or_default())
        .map_err(|error| format!("it is not a reward: {error}"))?;
    let own = || Name(format!("kafka {} {} {:x}", record.partition, record.offset, record.digest()));
    reward.reward_id.get_or_insert_with(own);
    server.credit(&reward).map_err(|error| error.to_string())
}

fn reward(
    stored: &mut StoredModel,
    mut credit_all: impl FnMut(Vec<Credit>) -> Receipts,
    records: &[Record],
) -> Result<Vec<topics::Outcome>, Problem> {
    let ledger = stored.ledger();
    let (version, rollout) = (ledger.serving_version(), ledger.rollout());
    let (parser, batch) =
        (&mut Parser::of_json_lines(ledger.spec.clone().into(), Purpose::Predict), &mut Batch::default());
    let mut server = Server { model: stored.model()?, version, rollout, parser, batch };
    let credits: Vec<_> = records.iter().map(|record| credit(&mut server, record)).collect();
    let mut receipts = credit_all(credits.iter().flatten().cloned().collect())?.into_iter();
    Ok(credits
        .into_iter()
        .filter_map(|credit| credit.map_or_else(|reason| Some(Err(reason)), |_| receipts.next()))
        .collect())
}

/// All that a batch does to a model. `credit_all` gives a bandit's rewards to its windows.
pub fn take(
    stored: &mut StoredModel,
    mut credit_all: impl FnMut(Vec<Credit>) -> Receipts,
    records: &Records,
) -> Result<Taken, Problem> {
    stored.take_records(
        records,
        |stored: &mut StoredModel, records: &[Record]| reward(stored, &mut credit_all, records),
        &mut (),
    )
}

/// It keeps to one handle, so a model that is deleted and made again is read for from its own offsets.
struct Served<'a> {
    name: &'a str,
    handle: Arc<Handle>,
    metrics: &'a Metrics,
    runtime: &'a runtime::Handle,
}

impl Served<'_> {
    /// Waits while the model's queue is full.
    fn patiently<T, F: Future<Output = Result<T, Problem>>>(
        &self,
        ask: impl Fn() -> F,
    ) -> Result<T, Failure> {
        loop {
            match self.runtime.block_on(ask()) {
                Err(problem) if problem.status == StatusCode::TOO_MANY_REQUESTS => std::thread::sleep(TICK),
                outcome => return Ok(outcome?),
            }
        }
    }
}

impl Destination for Served<'_> {
    fn progress(&self, topic: &str) -> Result<Progress, Failure> {
        self.patiently(|| {
            let topic = topic.to_owned();
            self.handle.ask(move |stored| Ok(stored.progress_in(&topic)))
        })
    }

    fn take(&self, records: Arc<Records>) -> Result<Taken, Failure> {
        let taken = self.patiently(|| self.handle.take_records(records.clone()))?;
        self.handle.predictions.inc_by(taken.predictions.len() as f64);
        Ok(taken)
    }

    fn count(&self, topic: &str, outcome: Outcome, records: usize) {
        self.metrics
            .counter("eddy_kafka_records_total", &[self.name, topic, outcome.name()])
            .inc_by(records as f64);
    }

    fn lag(&self, topic: &str, records: i64) {
        self.metrics.set("eddy_kafka_lag", &[self.name, topic], records as f64);
    }

    fn pulse(&self, is_well: bool) {
        self.metrics.set("eddy_kafka_up", &[self.name], f64::from(u8::from(is_well)));
    }
}

struct Consumer {
    models: Arc<Models>,
    name: String,
    feed: Feed,
    runtime: runtime::Handle,
    stop: Arc<AtomicBool>,
}

impl Consumer {
    /// Secrets are read anew for each try.
    fn consume(&self) -> Result<(), Error> {
        let Self { models, name, feed, runtime, stop } = self;
        let handle =
            runtime.block_on(models.get(name)).map_err(|problem| Error::Destination(problem.into()))?;
        let spec = handle.view.spec();
        feed.check_model(&spec)?;
        let destination = &Served { name, handle, metrics: &models.shared.metrics, runtime };
        let run = Run { model: name, task: spec.task, feed, destination, follows: true, stop };
        Cluster::new(&models.shared.settings.kafka)?.run(&run)
    }

    fn keep_consuming(self) {
        let (mut patience, goes_on) = (RETRY_AFTER.0, || !self.stop.load(Ordering::Relaxed));
        while goes_on() {
            self.models.shared.metrics.set("eddy_kafka_up", &[&self.name], 0.0);
            let started = Instant::now();
            let Err(error) = self.consume() else { continue };
            self.models.shared.metrics.set("eddy_kafka_up", &[&self.name], 0.0);
            let hint = match &error {
                Error::Diverged { topic, generation, .. } => {
                    format!(
                        "; if all its records are new, set `generations = {{ \"{topic}\" = {} }}`",
                        generation + 1
                    )
                }
                _ => String::new(),
            };
            tracing::error!(model = self.name, "its topics are not being read: {error}{hint}");
            patience = if started.elapsed() > RETRY_AFTER.1 { RETRY_AFTER.0 } else { patience };
            let failed = Instant::now();
            while goes_on() && failed.elapsed() < patience {
                std::thread::sleep(TICK);
            }
            patience = RETRY_AFTER.1.min(patience * 2);
        }
    }
}

#[derive(Default)]
pub struct Feeds {
    threads: Vec<JoinHandle<()>>,
    stop: Arc<AtomicBool>,
}

impl Feeds {
    /// Call it on the runtime.
    pub fn start(&mut self, models: &Arc<Models>) -> std::io::Result<()> {
        for (name, feed) in models.shared.settings.kafka.models.clone() {
            let (models, runtime, stop) = (models.clone(), runtime::Handle::current(), self.stop.clone());
            let consumer = Consumer { models, name, feed, runtime, stop };
            self.threads.push(std::thread::Builder::new().spawn(|| consumer.keep_consuming())?);
        }
        Ok(())
    }

    pub async fn stop(self) {
        self.stop.store(true, Ordering::Relaxed);
        let start = Instant::now();
        while !self.threads.iter().all(JoinHandle::is_finished) && start.elapsed() < STOP_WITHIN {
            tokio::time::sleep(TICK).await;
        }
    }
}
