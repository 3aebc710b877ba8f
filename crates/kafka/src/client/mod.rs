//! All that speaks to brokers.
//!
//! Each topic has a thread that reads it and one that hands its records over, so the next batch fills while
//! the last is learned and synced. The caller's own thread watches where the topics end.
//!
//! | Module | Job |
//! | --- | --- |
//! | `properties`, `voice` | librdkafka's settings; its complaints, with no secrets in them |
//! | `reader`, `courier` | From a topic into batches; from there to the model, and then the commit |
//! | `survey` | Where the topics end: lag, new partitions, and when a label has waited long enough |
//! | `output` | Predictions and rejected records |
//! | `sample` | The first records, for guessing a spec |

mod courier;
mod output;
mod properties;
mod reader;
mod sample;
mod survey;
mod voice;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use eddy_stream::topics::{Progress, Role};

pub use properties::Cluster;

use crate::{Error, Run};
use courier::Courier;
use output::Output;
use reader::Reader;
use survey::Survey;

/// A thread that waits looks round this often.
const TICK: Duration = Duration::from_millis(10);

/// By partition.
type Offsets = BTreeMap<i32, i64>;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A topic that is being read.
struct Topic<'a> {
    name: &'a str,
    role: Role,
    /// What was journalled when the run began.
    start: Progress,
    partitions: AtomicUsize,
    /// All before these is on disk, and has been seen by this run to be what the journal says.
    reached: Mutex<Offsets>,
    /// All that it held at this time, in milliseconds since 1970, is on disk. At first 0.
    complete_at: AtomicI64,
    is_refused: AtomicBool,
}

impl Topic<'_> {
    fn diverged(&self, partition: i32, offset: i64) -> Error {
        Error::Diverged { topic: self.name.into(), partition, offset, generation: self.start.generation }
    }
}

/// What a run's threads share.
struct Session<'a> {
    cluster: &'a Cluster,
    run: &'a Run<'a>,
    group: String,
    commits: bool,
    /// Events come first.
    topics: Vec<Topic<'a>>,
    has_ended: AtomicBool,
}

/// When one thread ends, however it does, so do the others.
struct EndOnDrop<'a>(&'a AtomicBool);

impl Drop for EndOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn progress_of(run: &Run, topic: &str) -> Result<Progress, Error> {
    let mut progress = run.destination.progress(topic).map_err(Error::Destination)?;
    progress.renew(run.feed.generations.get(topic).copied().unwrap_or(0));
    Ok(progress)
}

impl<'a> Session<'a> {
    fn new(cluster: &'a Cluster, run: &'a Run) -> Result<Self, Error> {
        let feed = run.feed;
        let events = Role::Events {
            labels_follow: feed.labels.is_some(),
            wants_predictions: feed.predictions.is_some(),
        };
        let named = [(&feed.events, events), (&feed.labels, Role::Labels { may_be_early: false })];
        let topic = |(name, role)| {
            let (partitions, reached, complete_at, is_refused) = Default::default();
            Ok(Topic {
                name,
                role,
                start: progress_of(run, name)?,
                partitions,
                reached,
                complete_at,
                is_refused,
            })
        };
        let topics = named.into_iter().filter_map(|(name, role)| Some((name.as_deref()?, role))).map(topic);
        let group = feed.group.clone().unwrap_or_else(|| format!("eddy-{}", run.model));
        Ok(Self {
            cluster,
            run,
            group,
            commits: true,
            topics: topics.collect::<Result<_, _>>()?,
            has_ended: false.into(),
        })
    }

    fn progress_now(&self, topic: &Topic) -> Result<Progress, Error> {
        let renewed =
            || Error::Destination(format!("another reader has started `{}` afresh", topic.name).into());
        Some(progress_of(self.run, topic.name)?)
            .filter(|now| now.generation == topic.start.generation)
            .ok_or_else(renewed)
    }

    fn goes_on(&self) -> bool {
        !self.has_ended.load(Ordering::Relaxed) && !self.run.stop.load(Ordering::Relaxed)
    }

    fn or_end(&self, work: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        let _end = EndOnDrop(&self.has_ended);
        work()
    }

    fn run(&self) -> Result<(), Error> {
        let survey = Survey::start(self)?;
        let output = &Output::new(self)?;
        let readers =
            self.topics.iter().map(|topic| Reader::new(self, topic)).collect::<Result<Vec<_>, _>>()?;
        let outcome = thread::scope(|scope| {
            let mut threads = vec![scope.spawn(|| self.or_end(|| output.listen()))];
            for (reader, topic) in readers.iter().zip(&self.topics) {
                let (sender, parcels) = mpsc::sync_channel(0);
                let courier = Courier { session: self, topic, reader, output };
                threads.push(scope.spawn(move || self.or_end(|| courier.run(parcels))));
                threads.push(scope.spawn(move || self.or_end(|| reader.run(sender))));
            }
            let watched = self.or_end(|| survey.run());
            let ends = threads
                .into_iter()
                .map(|one| one.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            ends.fold(watched, Result::and)
        });
        output.flush();
        outcome
    }
}

impl Cluster {
    /// Carries records until the run is stopped, fails, or has taken all that it was to.
    pub fn run(&self, run: &Run) -> Result<(), Error> {
        Session::new(self, run)?.run()
    }
}
