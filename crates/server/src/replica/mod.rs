//! A model whose journal is shared with other replicas.
//!
//! A write is proposed to the log, and answered when this replica has read it back and applied it. Nothing
//! else changes the model: time passes only as the log's own timestamps do, so the guard's verdicts and the
//! closing of windows are the same everywhere, and need no agreement of their own. The local store is only
//! a cache, and is made again from a snapshot and the log at each start. See `tests/tests/replicas.rs`.
//!
//! | Module | Job |
//! | --- | --- |
//! | `entry` | What the log holds, and its parts |
//! | `proposer` | Sends this replica's writes to the log, in groups |
//! | `machine` | The model as a function of the log |
//! | `follower`, `witness` | The thread that applies it and answers; comparing fingerprints |
//! | `supervisor` | Keeps that thread fed, through elections and gaps |
//! | `snapshot` | Copies of the model, on this disk and in the object store |

mod entry;
mod follower;
mod machine;
mod proposer;
mod snapshot;
mod supervisor;
mod witness;

use std::sync::Arc;

use axum::http::StatusCode;
use eddy_jetstream::{Group, Log};
use eddy_store::ModelDir;
use eddy_stream::StoredModel;
use eddy_stream::joins::JoinCounts;
use tokio::sync::watch;
use tokio::task::JoinHandle;

pub use snapshot::{claim_store, is_replica};

use crate::model::{Command, Outcome, Queue, Seed, Shared, View};
use crate::problem::Problem;
use entry::Entry;
use follower::Job;
use proposer::Proposer;
use snapshot::Shelf;

/// How a replica stands with one model's log.
#[derive(Clone, Default)]
struct Standing {
    /// The last message that has been applied, and the last that the log was seen to have.
    applied: u64,
    known: u64,
    /// Why the log cannot be written to.
    cut_off: Option<String>,
    /// The model has to be made again from a snapshot.
    failure: Option<Problem>,
    view: Option<Arc<View>>,
    joins: Option<JoinCounts>,
}

impl From<eddy_jetstream::Error> for Problem {
    fn from(error: eddy_jetstream::Error) -> Self {
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

pub struct Replica {
    jobs: Queue<Job>,
    proposer: Proposer,
    standing: watch::Sender<Standing>,
    shelf: Shelf,
    log: Log,
    supervisor: JoinHandle<()>,
}

impl Replica {
    /// Returns once it has caught up. If the group has no such model, it is made from `seed`.
    pub async fn open(
        group: &Group,
        dir: &ModelDir,
        shared: &Arc<Shared>,
        seed: Result<Seed, Problem>,
    ) -> Result<(Self, Arc<View>), Problem> {
        let shelf = Shelf::of(&shared.root, dir);
        let log = match (group.find(dir.name()).await?, &seed) {
            (Some(log), _) => log,
            (None, Err(problem)) => return Err(problem.clone()),
            (None, Ok(_)) => {
                shelf.claim(None)?;
                group.find_or_create(dir.name(), &format!("{:016x}", proposer::fresh_number()?)).await?
            }
        };
        shelf.claim(Some(log.identity()))?;
        let last = log.bounds().await?.last;
        let standing = watch::Sender::new(Standing { known: last, ..Standing::default() });
        let proposer = Proposer::start(log.clone(), standing.subscribe(), shared.settings.limits.queue)?;
        let jobs = follower::start(dir, shared, (shelf.clone(), proposer.clone(), standing.clone()))?;
        let supervisor = supervisor::Supervisor {
            log: log.clone(),
            shelf: shelf.clone(),
            jobs: jobs.clone(),
            standing: standing.clone(),
            proposer: proposer.clone(),
        };
        let replica =
            Self { jobs, proposer, standing, shelf, log, supervisor: tokio::spawn(supervisor.run()) };
        let opened = async {
            if let Some(view) = replica.caught_up_to(last).await? {
                return Ok(view);
            }
            let limits = &shared.settings.limits;
            let create = Entry::Create {
                seed: seed?,
                joins_memory: limits.open_joins_size.0,
                patience: limits.label_window.0,
            };
            let view = replica.caught_up_to(replica.proposer.append(create).await?).await?;
            view.ok_or_else(Problem::stopped)
        };
        match opened.await {
            Ok(view) => Ok((replica, view)),
            Err(problem) => {
                replica.stop().await;
                Err(problem)
            }
        }
    }

    async fn caught_up_to(&self, sequence: u64) -> Result<Option<Arc<View>>, Problem> {
        let is_settled =
            |now: &Standing| now.applied >= sequence || now.failure.is_some() || now.cut_off.is_some();
        let now =
            self.standing.subscribe().wait_for(is_settled).await.map_err(|_| Problem::stopped())?.clone();
        now.failure.or(now.cut_off.map(|cause| proposer::cut_off(&cause))).map_or(Ok(now.view), Err)
    }

    /// Returns once it is in the log, and shows in this replica's view.
    pub async fn write(&self, command: Command) -> Result<Outcome, Problem> {
        let erases = matches!(command, Command::Erase(_));
        let outcome = self.proposer.write(command).await?;
        if erases {
            // Only that takes the events out of the log and the object store.
            self.shelf.upload(&self.log).await?;
        }
        Ok(outcome)
    }

    /// `work` must change nothing.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut StoredModel) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        self.jobs.ask(|reply| Job::Read(Box::new(|stored| drop(reply.send(stored.and_then(work)))))).await
    }

    pub fn join_counts(&self) -> Option<JoinCounts> {
        self.standing.borrow().joins
    }

    pub fn is_cut_off(&self) -> bool {
        self.standing.borrow().cut_off.is_some()
    }

    pub fn follows(&self, log: Option<&Log>) -> bool {
        log.is_some_and(|log| log.identity() == self.log.identity())
    }

    pub async fn stop(&self) {
        self.supervisor.abort();
        self.jobs.stop().await;
    }

    /// Call it when it has stopped.
    pub fn forget(&self) -> Result<(), Problem> {
        self.shelf.remove()
    }
}
