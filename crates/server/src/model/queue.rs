//! A bounded queue to a thread that takes all that is waiting at once, which makes a group commit.

use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use axum::http::StatusCode;
use tokio::sync::oneshot;

use super::Reply;
use crate::locked;
use crate::models::blocking;
use crate::problem::Problem;

const LARGEST_GROUP: usize = 1024;
/// An idle thread looks round this often.
pub const TICK: Duration = Duration::from_millis(250);

/// `None` says to stop.
pub struct Queue<T> {
    sender: mpsc::SyncSender<Option<T>>,
    capacity: usize,
    thread: Arc<Mutex<Option<JoinHandle<()>>>>,
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self { sender: self.sender.clone(), capacity: self.capacity, thread: self.thread.clone() }
    }
}

pub struct Inbox<T>(mpsc::Receiver<Option<T>>);

impl<T> Inbox<T> {
    /// Hands on each group until told to stop. `take` says how long to wait for the next, which is
    /// empty if nothing has come by then.
    pub fn each_group(&self, mut take: impl FnMut(Vec<T>) -> Duration) {
        let (mut goes_on, mut patience) = (true, Duration::ZERO);
        while goes_on {
            let first = self.0.recv_timeout(patience);
            goes_on = !matches!(first, Err(mpsc::RecvTimeoutError::Disconnected));
            let waiting = first.into_iter().chain(self.0.try_iter()).take(LARGEST_GROUP);
            patience = take(waiting.inspect(|item| goes_on &= item.is_some()).flatten().collect());
        }
    }
}

impl<T: Send + 'static> Queue<T> {
    pub fn start(capacity: usize, run: impl FnOnce(Inbox<T>) + Send + 'static) -> Result<Self, Problem> {
        let (sender, receiver) = mpsc::sync_channel(capacity);
        let thread = std::thread::Builder::new().spawn(|| run(Inbox(receiver)));
        let thread = thread.map_err(|error| {
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, format!("cannot start a thread: {error}"))
        })?;
        Ok(Self { sender, capacity, thread: Arc::new(Mutex::new(Some(thread))) })
    }

    pub async fn ask<R>(&self, job: impl FnOnce(Reply<R>) -> T) -> Result<R, Problem> {
        let (reply, answer) = oneshot::channel();
        self.sender.try_send(Some(job(reply))).map_err(|error| match error {
            mpsc::TrySendError::Full(_) => {
                Problem::busy(format!("the model's queue is at its limit of {} requests", self.capacity))
            }
            mpsc::TrySendError::Disconnected(_) => Problem::stopped(),
        })?;
        answer.await.map_err(|_| Problem::stopped())?
    }

    /// Waits for room.
    pub async fn send(&self, job: T) -> Result<(), Problem> {
        let mut job = Some(job);
        loop {
            job = match self.sender.try_send(job) {
                Ok(()) => return Ok(()),
                Err(mpsc::TrySendError::Full(job)) => job,
                Err(mpsc::TrySendError::Disconnected(_)) => return Err(Problem::stopped()),
            };
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    pub async fn stop(&self) {
        let Self { sender, thread, .. } = self.clone();
        let stopped = blocking(move || {
            let _ = sender.send(None);
            Ok(locked(&thread).take().map(JoinHandle::join).is_some())
        });
        let _ = stopped.await;
    }
}
