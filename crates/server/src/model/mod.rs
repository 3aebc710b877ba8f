//! One open model: a view that predicts, and whatever takes its writes. On its own, that is a thread that
//! learns and one that keeps its joins or windows.

mod command;
mod desk;
mod handle;
mod joins;
mod learner;
mod news;
mod queue;
mod rows;
mod traffic;
mod view;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

pub use command::{Change, Command, Outcome, Rows, Seed, outcome};
pub use desk::{Desk, STALL};
pub use handle::Handle;
pub use learner::GRACE;
pub use news::News;
pub use queue::Queue;
pub use rows::{Counts, Event, Open, Reasons};
pub use view::{Said, View};

use crate::metrics::Metrics;
use crate::problem::Problem;
use crate::settings::Settings;
use crate::webhook::Webhook;

pub type Reply<T> = oneshot::Sender<Result<T, Problem>>;

/// What all models have in common.
pub struct Shared {
    pub root: PathBuf,
    pub settings: Settings,
    pub metrics: Metrics,
    pub webhook: Option<Webhook>,
}

impl Shared {
    /// What the settings ask of every model, if anything.
    fn retention(&self) -> Option<Change> {
        let (age, bytes) =
            (self.settings.keep_for.map(|age| age.0), self.settings.keep_size.map(|size| size.0));
        (age.is_some() || bytes.is_some()).then_some(Change::Retain(age, bytes))
    }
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
    Predictions(joins::Joins),
    Decisions(Desk),
}
