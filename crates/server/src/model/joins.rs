//! The thread that adds predictions to a model's waitlist, and syncs them in groups.
//!
//! It is not the model's own thread, so a prediction with an id never waits for a repair.

use std::sync::Arc;

use eddy_store::ModelDir;
use eddy_stream::delivery::Id;
use eddy_stream::waitlist::{Wait, Waitlist};
use jiff::Timestamp;

use super::queue::{Queue, TICK};
use super::{DiskWatch, Reply, Shared, View};
use crate::problem::Problem;

type Job = (Id, Wait, Reply<Option<Wait>>);

struct Keeper {
    waitlist: Waitlist,
    name: String,
    shared: Arc<Shared>,
    view: Arc<View>,
    disk: DiskWatch,
    open: prometheus::Gauge,
    expired: prometheus::Counter,
}

impl Keeper {
    fn take(&mut self, jobs: Vec<Job>) {
        let (room, mut opened) = (self.disk.check(&self.shared), Vec::new());
        // With a window of its own, the model learns them when it closes.
        let patience = Some(self.shared.settings.limits.label_window.0)
            .filter(|_| self.view.spec().label_window.is_none());
        let work = |list: &mut eddy_stream::waitlist::Waits| {
            if let Some(oldest) = patience.and_then(|patience| Timestamp::now().checked_sub(patience).ok()) {
                self.expired.inc_by(list.expire(oldest)? as f64);
            }
            opened.extend(jobs.iter().map(|(id, wait, _)| list.open(*id, wait).map_err(Problem::from)));
            self.open.set(list.counts().open as f64);
            list.sync()
        };
        let synced = room.and_then(|()| {
            let synced = if jobs.is_empty() { self.waitlist.if_open(work) } else { self.waitlist.with(work) };
            Ok(synced
                .inspect_err(|error| tracing::error!(model = self.name, "cannot keep its joins: {error}"))?)
        });
        let mut opened = opened.into_iter();
        for (_, _, reply) in jobs {
            let _ = reply.send(synced.clone().and(opened.next().unwrap_or(Ok(None))));
        }
    }
}

#[derive(Clone)]
pub struct Joins {
    jobs: Queue<Job>,
    pub(super) waitlist: Waitlist,
}

impl Joins {
    pub fn start(dir: &ModelDir, view: Arc<View>, shared: &Arc<Shared>) -> Result<Self, Problem> {
        let waitlist = Waitlist::new(dir, shared.settings.limits.open_joins_size.0);
        waitlist.with(|_| Ok(()))?;
        let mut keeper = Keeper {
            waitlist: waitlist.clone(),
            name: dir.name().into(),
            shared: shared.clone(),
            view,
            disk: DiskWatch::default(),
            open: shared.metrics.gauge("eddy_open_joins", &[dir.name()]),
            expired: shared.metrics.counter("eddy_expired_joins_total", &[dir.name()]),
        };
        let jobs = Queue::start(shared.settings.limits.queue, move |jobs| {
            jobs.each_group(|jobs| {
                keeper.take(jobs);
                TICK
            });
            let _ = keeper.waitlist.close();
        })?;
        Ok(Self { jobs, waitlist })
    }

    /// Returns once it is on disk. If one waits under its id already, that one stands and is returned.
    pub async fn open(&self, id: Id, wait: Wait) -> Result<Option<Wait>, Problem> {
        self.jobs.ask(|reply| (id, wait, reply)).await
    }

    pub async fn stop(&self) {
        self.jobs.stop().await;
    }
}
