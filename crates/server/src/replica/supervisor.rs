//! Feeds the follower every message in order, through elections, lost connections and trimmed history.

use std::sync::Arc;
use std::time::Duration;

use eddy_jetstream::{Bounds, Log};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};

use super::Standing;
use super::follower::Job;
use super::proposer::Proposer;
use super::snapshot::Shelf;
use crate::model::Queue;
use crate::problem::Problem;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// An election is usually over sooner.
const CUT_OFF_AFTER: Duration = Duration::from_secs(10);
const RESTART_AFTER: Duration = Duration::from_secs(2);
const QUEUED_MESSAGES: usize = 128;

pub struct Supervisor {
    pub log: Log,
    pub shelf: Shelf,
    pub jobs: Queue<Job>,
    pub standing: watch::Sender<Standing>,
    pub proposer: Proposer,
}

impl Supervisor {
    pub async fn run(self) {
        let bounds = watch::Sender::new(Bounds { first: 1, last: self.standing.borrow().known });
        let feed = async {
            loop {
                if let Err(problem) = self.feed(&bounds).await {
                    tracing::warn!(
                        model = self.shelf.model(),
                        "it cannot follow the journal for now: {problem}"
                    );
                    self.standing.send_modify(|standing| _ = standing.failure.get_or_insert(problem));
                    sleep(RESTART_AFTER).await;
                }
            }
        };
        tokio::join!(self.watch(&bounds), self.upload(), feed);
    }

    async fn watch(&self, bounds: &watch::Sender<Bounds>) {
        let mut reached = Instant::now();
        loop {
            let found = self.log.bounds().await;
            reached = if found.is_ok() { Instant::now() } else { reached };
            let cut_off =
                found.as_ref().err().filter(|_| reached.elapsed() >= CUT_OFF_AFTER).map(ToString::to_string);
            match (self.standing.borrow().cut_off.is_some(), &cut_off) {
                (false, Some(cause)) => tracing::error!(
                    model = self.shelf.model(),
                    "cut off from the journal, so it only predicts: {cause}"
                ),
                (true, None) => tracing::info!(model = self.shelf.model(), "the journal is back"),
                _ => {}
            }
            let known = found.map(|found| bounds.send_replace(found)).map_or(0, |_| bounds.borrow().last);
            self.standing.send_modify(|standing| {
                (standing.cut_off, standing.known) = (cut_off, standing.known.max(known))
            });
            sleep(LOOK_EVERY).await;
        }
    }

    async fn upload(&self) {
        loop {
            sleep(LOOK_EVERY).await;
            if self.shelf.is_upload_due()
                && let Err(problem) = self.shelf.upload(&self.log).await
            {
                tracing::warn!(
                    model = self.shelf.model(),
                    "its snapshot is not in the object store yet: {problem}"
                );
                sleep(CUT_OFF_AFTER).await;
            }
        }
    }

    /// Starts the follower from a snapshot, and returns when that has to be done again.
    async fn feed(&self, bounds: &watch::Sender<Bounds>) -> Result<(), Problem> {
        self.jobs.ask(Job::Close).await?;
        self.shelf.download_if_behind(&self.log).await?;
        let (mut last, room) =
            (self.jobs.ask(Job::Restart).await?, Arc::new(Semaphore::new(QUEUED_MESSAGES)));
        loop {
            let mut reader =
                timeout(RESTART_AFTER, self.log.read_from(last + 1)).await.ok().and_then(Result::ok);
            // The last that the log was known to have, at the last silence.
            let mut expected = 0;
            while let Some(reading) = &mut reader {
                match timeout(LOOK_EVERY, reading.next()).await {
                    Ok(Ok(message)) if message.sequence <= last => {}
                    Ok(Ok(message)) if message.sequence == last + 1 => {
                        let permit = room.clone().acquire_owned().await.map_err(|_| Problem::stopped())?;
                        (last, expected) = (message.sequence, 0);
                        self.jobs.send(Job::Message(message, permit)).await?;
                    }
                    // Two silences in a row, with more to be had, mean that its server has died.
                    Err(_)
                        if std::mem::replace(
                            &mut expected,
                            bounds.borrow().last.max(self.proposer.last_appended()),
                        ) <= last => {}
                    _ => reader = None,
                }
                self.standing.borrow().failure.clone().map_or(Ok(()), Err)?;
            }
            sleep(LOOK_EVERY / 5).await;
            if bounds.borrow().first > last + 1 {
                tracing::info!(
                    model = self.shelf.model(),
                    "the journal has been trimmed past this replica, which starts from a snapshot"
                );
                return Ok(());
            }
        }
    }
}
