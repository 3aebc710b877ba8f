//! One open model: a thread that learns, a thread that keeps its joins or windows, and a view that predicts.

mod desk;

mod joins;
mod learner;
mod news;
mod queue;
mod rows;
mod traffic;
mod view;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use eddy_store::ModelDir;
use eddy_stream::StoredModel;
use eddy_stream::admission::Bulk;
use eddy_stream::erase::{Erase, Receipt};
use eddy_stream::late::Labelled;
use eddy_stream::topics::{Records, Taken};
use tokio::sync::oneshot;

pub use desk::Desk;
pub use joins::Joins;
pub use rows::{Counts, Event};
pub use view::{Said, View};

use crate::metrics::Metrics;
use crate::problem::Problem;
use crate::settings::Settings;
use crate::webhook::Webhook;
use learner::{Job, Learner, Open};
use queue::Queue;

type Reply<T> = oneshot::Sender<Result<T, Problem>>;

/// What all models have in common.
pub struct Shared {
    pub root: PathBuf,
    pub settings: Settings,
    pub metrics: Metrics,
    pub webhook: Option<Webhook>,
}

/// Refuses writes while there is still room to finish those under way, since sled does not survive a full disk.
#[derive(Default)]
struct DiskWatch(Option<(Instant, bool)>);

impl DiskWatch {
    fn check(&mut self, shared: &Shared) -> Result<(), Problem> {
        const RESERVE: u64 = 256 << 20;
        let is_full = || {
            let disk = rustix::fs::statvfs(&shared.root);
            disk.is_ok_and(|disk| {
                disk.f_bavail * disk.f_frsize < RESERVE.min(disk.f_blocks * disk.f_frsize / 20)
            })
        };
        self.0.take_if(|(checked, _)| checked.elapsed() > Duration::from_millis(20));
        match self.0.get_or_insert_with(|| (Instant::now(), is_full())) {
            (_, true) => Err(Problem::new(
                axum::http::StatusCode::INSUFFICIENT_STORAGE,
                "the store's disk is nearly full",
            )),
            (_, false) => Ok(()),
        }
    }
}

/// What waits for its outcome.
#[derive(Clone)]
pub enum Waiting {
    Predictions(Joins),
    Decisions(Desk),
}

pub struct Handle {
    jobs: Queue<Job>,
    pub view: Arc<View>,
    waiting: Waiting,
    pub predictions: prometheus::Counter,
}

impl Handle {
    pub fn start(mut stored: StoredModel, dir: &ModelDir, shared: &Arc<Shared>) -> Result<Self, Problem> {
        let view = Arc::new(View::of(&mut stored)?);
        let waiting = match stored.ledger().spec.bandit {
            Some(_) => {
                Waiting::Decisions(Desk::start(dir, stored.ledger().windows_closed, view.clone(), shared)?)
            }
            None => Waiting::Predictions(Joins::start(dir, view.clone(), shared)?),
        };
        let learner = Learner::new(stored, dir, shared, view.clone(), waiting.clone())?;
        let jobs = Queue::start(shared.settings.limits.queue, move |jobs| learner.run(&jobs))?;
        Ok(Self {
            jobs,
            view,
            waiting,
            predictions: shared.metrics.counter("eddy_predictions_total", &[dir.name()]),
        })
    }

    pub fn joins(&self) -> Result<&Joins, Problem> {
        match &self.waiting {
            Waiting::Predictions(joins) => Ok(joins),
            Waiting::Decisions(_) => {
                Err(Problem::unusable("the model is a bandit, so it takes /decide and /reward"))
            }
        }
    }

    pub fn desk(&self) -> Result<&Desk, Problem> {
        match &self.waiting {
            Waiting::Decisions(desk) => Ok(desk),
            Waiting::Predictions(_) => {
                Err(Problem::unusable("the model's task is not `decide`, so it takes /predict and /label"))
            }
        }
    }

    /// Returns once the event is on disk and shows in the view.
    pub async fn learn(&self, event: Event) -> Result<Counts, Problem> {
        self.jobs.ask(|reply| Job::Event(event, reply)).await
    }

    /// The event's line holds only its targets.
    pub async fn label(&self, label: Event) -> Result<Counts, Problem> {
        self.jobs.ask(|reply| Job::Label(label, reply)).await
    }

    pub async fn label_rows(
        &self,
        input: eddy_formats::Input,
        value: Option<String>,
    ) -> Result<Labelled, Problem> {
        self.task(true, move |open| Ok(open.stored.label(input, value.as_deref(), &mut ())?)).await
    }

    pub async fn erase(&self, order: Erase) -> Result<Receipt, Problem> {
        self.jobs.ask(|reply| Job::Erase(order, reply)).await
    }

    pub async fn learn_examples(&self, examples: (Vec<u64>, Vec<Event>)) -> Result<Counts, Problem> {
        self.task(true, move |open| open.learn_examples(examples)).await
    }

    pub async fn learn_rows(&self, input: eddy_formats::Input, bulk: Bulk) -> Result<Counts, Problem> {
        self.task(true, move |open| open.learn_rows(input, bulk)).await
    }

    /// Returns once they are on disk, with their offsets.
    pub async fn take_records(&self, batch: Arc<Records>) -> Result<Taken, Problem> {
        let desk = self.desk().ok().cloned();
        self.task(true, move |open| crate::feeds::take(&mut open.stored, desk.as_ref(), &batch)).await
    }

    /// Runs `work` between events, and returns once what it did is on disk.
    pub async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut StoredModel) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        self.task(false, |open| work(&mut open.stored)).await
    }

    async fn task<T: Send + 'static>(
        &self,
        adds_events: bool,
        work: impl FnOnce(&mut Open) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        self.jobs.ask(|reply| Job::task(adds_events, work, reply)).await
    }

    pub async fn lend(&self) -> Result<(), Problem> {
        self.jobs.ask(Job::Lend).await
    }

    /// Finishes what is queued, and takes a version.
    pub async fn stop(&self) {
        self.jobs.stop().await;
        match &self.waiting {
            Waiting::Predictions(joins) => joins.stop().await,
            Waiting::Decisions(desk) => desk.stop().await,
        }
    }
}
