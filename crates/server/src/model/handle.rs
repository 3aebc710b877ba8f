//! All that can be asked of an open model, whether it has a journal of its own or shares one.

use std::sync::Arc;

use axum::http::StatusCode;
use eddy_bandit::{Credit, Decision, Receipt};
use eddy_core::spec::Options;
use eddy_jetstream::Group;
use eddy_store::ModelDir;
use eddy_stream::StoredModel;
use eddy_stream::delivery::Id;
use eddy_stream::erase::{self, Erase};
use eddy_stream::joins::JoinCounts;
use eddy_stream::late::Labelled;
use eddy_stream::orders::Order;
use eddy_stream::report::Report;
use eddy_stream::topics::{Records, Taken};
use eddy_stream::waitlist::Wait;
use jiff::Timestamp;

use super::joins::Joins;
use super::learner::{Job, Learner};
use super::{
    Change, Command, Counts, Desk, Event, Outcome, Queue, Rows, Seed, Shared, View, Waiting, outcome,
};
use crate::models::blocking;
use crate::problem::Problem;
use crate::replica::Replica;

enum Journal {
    Own(Queue<Job>, Waiting),
    Shared(Box<Replica>),
}

/// A write returns once it is durable, and shows in the view.
pub struct Handle {
    journal: Journal,
    pub view: Arc<View>,
    pub predictions: prometheus::Counter,
}

async fn write_own(jobs: &Queue<Job>, waiting: &Waiting, command: Command) -> Result<Outcome, Problem> {
    match (command, waiting) {
        (Command::Event(event), _) => outcome(jobs.ask(|reply| Job::Event(event, reply)).await),
        (Command::Label(label), _) => outcome(jobs.ask(|reply| Job::Label(label, reply)).await),
        (Command::Erase(order), _) => outcome(jobs.ask(|reply| Job::Erase(*order, reply)).await),
        (Command::Change(change), _) => {
            jobs.ask(|reply| Job::task(change.adds_events(), |open| change.apply(open), reply)).await
        }
        (Command::Records(batch), _) => {
            let desk = if let Waiting::Decisions(desk) = waiting { Some(desk.clone()) } else { None };
            jobs.ask(|reply| {
                Job::task(
                    true,
                    move |open| outcome(crate::feeds::take(&mut open.stored, desk.as_ref(), &batch)),
                    reply,
                )
            })
            .await
        }
        (Command::Wait(id, wait), Waiting::Predictions(joins)) => outcome(joins.open(id, *wait).await),
        (Command::Decide(decision), Waiting::Decisions(desk)) => outcome(desk.open(*decision).await),
        (Command::Reward(credit), Waiting::Decisions(desk)) => outcome(desk.reward(*credit).await),
        (Command::Activate(id), Waiting::Decisions(desk)) => outcome(desk.activate(id).await),
        _ => Err(Problem::unusable("the model's task has no use for this")),
    }
}

impl Handle {
    fn new(journal: Journal, view: Arc<View>, dir: &ModelDir, shared: &Shared) -> Self {
        Self { journal, view, predictions: shared.metrics.counter("eddy_predictions_total", &[dir.name()]) }
    }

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
        Ok(Self::new(Journal::Own(jobs, waiting), view, dir, shared))
    }

    /// Returns once it has caught up with the group, which makes the model from `seed` if it has none.
    pub async fn join(
        group: &Group,
        dir: &ModelDir,
        shared: &Arc<Shared>,
        seed: Result<Seed, Problem>,
    ) -> Result<Self, Problem> {
        let (replica, view) = Replica::open(group, dir, shared, seed).await?;
        let handle = Self::new(Journal::Shared(Box::new(replica)), view, dir, shared);
        if let Some(retention) = shared.retention()
            && let Err(problem) = handle.change::<()>(retention).await
        {
            tracing::warn!(model = dir.name(), "it keeps its own retention: {problem}");
        }
        Ok(handle)
    }

    pub fn replica(&self) -> Option<&Replica> {
        if let Journal::Shared(replica) = &self.journal { Some(replica) } else { None }
    }

    /// Refuses the routes of a bandit to other models, and the other way round.
    pub fn check_task(&self, wants_bandit: bool) -> Result<(), Problem> {
        match (self.view.spec().bandit, wants_bandit) {
            (Some(_), false) => {
                Err(Problem::unusable("the model is a bandit, so it takes /decide and /reward"))
            }
            (None, true) => {
                Err(Problem::unusable("the model's task is not `decide`, so it takes /predict and /label"))
            }
            _ => Ok(()),
        }
    }

    async fn write<T: 'static>(&self, command: Command) -> Result<T, Problem> {
        let outcome = match &self.journal {
            Journal::Own(jobs, waiting) => write_own(jobs, waiting, command).await?,
            Journal::Shared(replica) => replica.write(command).await?,
        };
        Ok(*outcome.downcast().expect("each command has one kind of outcome"))
    }

    async fn change<T: 'static>(&self, change: Change) -> Result<T, Problem> {
        self.write(Command::Change(Box::new(change))).await
    }

    pub async fn learn(&self, event: Event) -> Result<Counts, Problem> {
        self.write(Command::Event(event)).await
    }

    pub async fn learn_examples(&self, (lines, events): (Vec<u64>, Vec<Event>)) -> Result<Counts, Problem> {
        self.change(Change::Examples(lines, events)).await
    }

    pub async fn learn_rows(
        &self,
        rows: Rows,
        ids: Option<[Id; 2]>,
        as_of: Option<Timestamp>,
    ) -> Result<Counts, Problem> {
        self.change(Change::Rows(rows, ids, as_of)).await
    }

    pub async fn take_records(&self, batch: Arc<Records>) -> Result<Taken, Problem> {
        self.write(Command::Records(batch)).await
    }

    /// If one waits under its id already, that one stands and is returned.
    pub async fn wait(&self, id: Id, wait: Wait) -> Result<Option<Wait>, Problem> {
        self.write(Command::Wait(id, Box::new(wait))).await
    }

    /// Returns whether it has taken the place of a quarantined one.
    pub async fn correct(&self, id: Id, wait: Wait) -> Result<bool, Problem> {
        self.change(Change::Correct(id, wait)).await
    }

    /// The event's line holds only its targets.
    pub async fn label(&self, label: Event) -> Result<Counts, Problem> {
        self.write(Command::Label(label)).await
    }

    pub async fn label_rows(&self, rows: Rows, value: Option<String>) -> Result<Labelled, Problem> {
        self.change(Change::Labels(rows, value)).await
    }

    /// A retry gets the decision of its first try.
    pub async fn decide(&self, decision: Decision) -> Result<Decision, Problem> {
        self.write(Command::Decide(Box::new(decision))).await
    }

    pub async fn reward(&self, credit: Credit) -> Result<Receipt, Problem> {
        self.write(Command::Reward(Box::new(credit))).await
    }

    pub async fn activate(&self, id: String) -> Result<Receipt, Problem> {
        self.write(Command::Activate(id)).await
    }

    pub async fn order(&self, order: Order) -> Result<(String, Report), Problem> {
        self.change(Change::Order(order.with_fixed_times())).await
    }

    pub async fn amend(&self, options: Options) -> Result<(), Problem> {
        self.change(Change::Amend(Box::new(options))).await
    }

    pub async fn erase(&self, order: Erase) -> Result<erase::Receipt, Problem> {
        self.write(Command::Erase(Box::new(order))).await
    }

    /// Runs `work`, which must change nothing, between events.
    pub async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut StoredModel) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        match &self.journal {
            Journal::Own(jobs, _) => {
                jobs.ask(|reply| Job::task(false, |open| work(&mut open.stored), reply)).await
            }
            Journal::Shared(replica) => replica.read(work).await,
        }
    }

    /// A bandit's, which are not the stored model's to keep.
    pub async fn window_counts(&self) -> Option<JoinCounts> {
        match &self.journal {
            Journal::Own(_, Waiting::Decisions(desk)) => {
                let desk = desk.clone();
                blocking(move || Ok(desk.counts())).await.ok()?
            }
            Journal::Own(..) => None,
            Journal::Shared(replica) => replica.join_counts().filter(|_| self.view.spec().bandit.is_some()),
        }
    }

    pub async fn report(&self) -> Result<Report, Problem> {
        let report = self.ask(|stored| Ok(stored.report()?)).await?;
        Ok(self.window_counts().await.into_iter().fold(report, Report::with_join))
    }

    pub async fn lend(&self) -> Result<(), Problem> {
        match &self.journal {
            Journal::Own(jobs, _) => jobs.ask(Job::Lend).await,
            Journal::Shared(_) => {
                Err(Problem::new(StatusCode::CONFLICT, "a replica's model changes only through its journal"))
            }
        }
    }

    /// Finishes what is queued. With a journal of its own, it takes a version.
    pub async fn stop(&self) {
        match &self.journal {
            Journal::Shared(replica) => replica.stop().await,
            Journal::Own(jobs, waiting) => {
                jobs.stop().await;
                match waiting {
                    Waiting::Predictions(joins) => joins.stop().await,
                    Waiting::Decisions(desk) => desk.stop().await,
                }
            }
        }
    }
}
