//! A bandit's reward windows. Decisions and rewards have a thread of their own, which syncs them in
//! groups and never waits for a repair. The learner fetches the windows that have closed.

use std::sync::{Arc, Mutex};

use eddy_bandit::{Closing, Credit, Decision, Error, Receipt, Windows};
use eddy_core::bandit::Terms;
use eddy_store::ModelDir;
use eddy_stream::joins::JoinCounts;
use jiff::{SignedDuration, Timestamp};

use super::queue::{Queue, TICK};
use super::{DiskWatch, Reply, Shared, View};
use crate::locked;
use crate::problem::Problem;

/// The thread looks round far more often, so a longer gap means that the process or its disk stood still.
pub const STALL: SignedDuration = SignedDuration::from_secs(5);

enum Job {
    Open(Decision, Reply<Decision>),
    Reward(Credit, Reply<Receipt>),
    Activate(String, Reply<Receipt>),
}

struct Keeper {
    /// Gone after a failure, and read again when it is next needed.
    windows: Option<Windows>,
    /// How many have been handed to the learner.
    handed_on: u64,
    seen: Timestamp,
    dir: ModelDir,
    shared: Arc<Shared>,
    view: Arc<View>,
    disk: DiskWatch,
    open: prometheus::Gauge,
    /// In the order of [`Receipt`].
    rewards: Vec<prometheus::Counter>,
    expired: prometheus::Counter,
}

impl Keeper {
    /// Runs `work` on the windows as they are now.
    fn with<T>(&mut self, work: impl FnOnce(&mut Windows, &Terms) -> Result<T, Error>) -> Result<T, Problem> {
        let (now, most_open) = (Timestamp::now(), self.shared.settings.limits.most_open_joins());
        let mut windows = self
            .windows
            .take()
            .map_or_else(|| Windows::read(&self.dir, self.handed_on, most_open, now), Ok)?;
        let room = self.disk.check(&self.shared);
        match room.is_err() || now.duration_since(std::mem::replace(&mut self.seen, now)) > STALL {
            true => windows.skip_downtime(now),
            false => windows.advance(now),
        }
        let outcome = room.map(|()| work(&mut windows, &self.view.spec().bandit.unwrap_or_default()));
        self.open.set(windows.counts().open as f64);
        match &outcome {
            Ok(Err(Error::Stream(error))) => {
                tracing::error!(model = self.dir.name(), "cannot keep its windows: {error}")
            }
            _ => self.windows = Some(windows),
        }
        Ok(outcome??)
    }

    fn take(&mut self, mut jobs: Vec<Job>) {
        if self.windows.is_none() && jobs.is_empty() {
            return;
        }
        let (mut decided, mut received, mut counted) = (Vec::new(), Vec::new(), Vec::new());
        let synced = self.with(|windows, terms| {
            for job in jobs.drain(..) {
                match job {
                    Job::Open(decision, reply) => decided.push((reply, windows.open(decision))),
                    Job::Activate(id, reply) => received.push((reply, windows.activate(&id, terms))),
                    Job::Reward(credit, reply) => {
                        let receipt = windows.reward(credit, terms);
                        counted.extend(receipt.as_ref().ok().copied());
                        received.push((reply, receipt));
                    }
                }
            }
            windows.sync()
        });
        counted
            .into_iter()
            .filter(|_| synced.is_ok())
            .for_each(|receipt| self.rewards[receipt as usize].inc());
        fn answer<T>(replies: Vec<(Reply<T>, Result<T, Error>)>, synced: &Result<(), Problem>) {
            replies.into_iter().for_each(|(reply, outcome)| {
                drop(reply.send(synced.clone().and(outcome.map_err(Problem::from))))
            });
        }
        answer(decided, &synced);
        answer(received, &synced);
        // They are left only if the windows could not be used at all.
        for (job, problem) in jobs.into_iter().zip(synced.err().iter().cycle()) {
            match job {
                Job::Open(_, reply) => drop(reply.send(Err(problem.clone()))),
                Job::Reward(_, reply) | Job::Activate(_, reply) => drop(reply.send(Err(problem.clone()))),
            }
        }
    }
}

#[derive(Clone)]
pub struct Desk {
    jobs: Queue<Job>,
    keeper: Arc<Mutex<Keeper>>,
}

impl Desk {
    /// `closed` is the model's own count of closed windows.
    pub fn start(
        dir: &ModelDir,
        closed: u64,
        view: Arc<View>,
        shared: &Arc<Shared>,
    ) -> Result<Self, Problem> {
        let (metrics, name) = (&shared.metrics, dir.name());
        let windows = Windows::read(dir, closed, shared.settings.limits.most_open_joins(), Timestamp::now())?;
        let keeper = Arc::new(Mutex::new(Keeper {
            windows: Some(windows),
            handed_on: closed,
            seen: Timestamp::MIN,
            dir: dir.clone(),
            shared: shared.clone(),
            view,
            disk: DiskWatch::default(),
            open: metrics.gauge("eddy_open_joins", &[name]),
            rewards: Receipt::ALL
                .iter()
                .map(|one| metrics.counter("eddy_rewards_total", &[name, one.name()]))
                .collect(),
            expired: metrics.counter("eddy_expired_joins_total", &[name]),
        }));
        let own = keeper.clone();
        let jobs = Queue::start(shared.settings.limits.queue, move |jobs| {
            jobs.each_group(|jobs| {
                locked(&own).take(jobs);
                TICK
            });
            // The lock on their journal goes with them.
            locked(&own).windows.take().map(|mut windows| windows.save_counts());
        })?;
        Ok(Self { jobs, keeper })
    }

    /// Returns once it is on disk. A retry gets the decision of its first try.
    pub async fn open(&self, decision: Decision) -> Result<Decision, Problem> {
        self.jobs.ask(|reply| Job::Open(decision, reply)).await
    }

    pub async fn reward(&self, credit: Credit) -> Result<Receipt, Problem> {
        self.jobs.ask(|reply| Job::Reward(credit, reply)).await
    }

    pub async fn activate(&self, id: String) -> Result<Receipt, Problem> {
        self.jobs.ask(|reply| Job::Activate(id, reply)).await
    }

    /// Returns once they are on disk. It is for the learner's thread.
    pub fn reward_all(&self, credits: Vec<Credit>) -> Result<Vec<Result<Receipt, String>>, Problem> {
        let mut keeper = locked(&self.keeper);
        let receipts = keeper.with(|windows, terms| {
            let receipts = windows.reward_all(credits, terms)?;
            windows.sync().map(|()| receipts)
        })?;
        receipts.iter().flatten().for_each(|&receipt| keeper.rewards[receipt as usize].inc());
        Ok(receipts)
    }

    /// This and the next two may wait for a sync, so they are not for the runtime's threads.
    pub fn counts(&self) -> Option<JoinCounts> {
        locked(&self.keeper).windows.as_ref().map(Windows::counts)
    }

    /// If the windows cannot be used now, none is due.
    pub fn take_due(&self, closed: u64) -> Option<Closing> {
        let mut keeper = locked(&self.keeper);
        let closing = keeper.with(|windows, terms| windows.take_due(closed, terms)).ok()??;
        keeper.handed_on = closing.end;
        Some(closing)
    }

    /// If this fails it is made up for the next time.
    pub fn let_go(&self, closed: u64, unrewarded: u64) {
        let mut keeper = locked(&self.keeper);
        keeper.expired.inc_by(unrewarded as f64);
        let _ = keeper.with(|windows, _| windows.let_go(closed, unrewarded));
    }

    /// Lets go of the windows' files, and keeps them from being opened again while the result is held.
    pub fn close(&self) -> impl Sized {
        let mut keeper = locked(&self.keeper);
        keeper.windows.take().map(|mut windows| windows.sync().and_then(|()| windows.save_counts()));
        keeper
    }

    pub async fn stop(&self) {
        self.jobs.stop().await;
    }
}
