//! Predictions that wait for their labels.
//!
//! They have a journal and a thread of their own, so that one with an id never waits for a repair.
//! A label is journalled by the learner as a whole event, and its join is closed here afterwards. A
//! crash in between leaves a join whose id has been learned, so a second label is a duplicate.

use std::sync::Arc;

use eddy_core::codec;
use eddy_store::ModelDir;
use eddy_stream::delivery::{Answer, Id};
use eddy_stream::joins::Joins as Book;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::queue::{Queue, TICK};
use super::{DiskWatch, Reply, Shared};
use crate::problem::Problem;

#[derive(Debug, Serialize, Deserialize)]
pub struct Join {
    pub id: Id,
    pub asked: Timestamp,
    /// The JSON object as it came.
    pub features: Box<str>,
    pub answer: Answer,
    pub version: u64,
}

enum Job {
    Open(Join, Reply<Join>),
    Find(Id, Reply<Option<Join>>),
    Close(Vec<Id>),
}

struct Keeper {
    /// Gone after a failure, and read again for the next request.
    book: Option<Book>,
    dir: ModelDir,
    shared: Arc<Shared>,
    disk: DiskWatch,
    open: prometheus::Gauge,
    expired: prometheus::Counter,
}

fn find(book: &mut Book, id: Id) -> Result<Option<Join>, Problem> {
    Ok(book.find(id).map(|number| book.body(number)).transpose()?)
}

impl Keeper {
    fn expire(&self, book: &mut Book) -> Result<(), Problem> {
        let window = self.shared.settings.limits.label_window.0;
        let oldest = i128::from(Timestamp::now().as_microsecond()) - window.as_micros();
        let is_over = |&number: &u64| {
            book.is_withdrawn(number) || book.time(number).is_some_and(|time| i128::from(time) < oldest)
        };
        let (end, open) =
            (book.closed() + (book.closed()..).take_while(is_over).count() as u64, book.count_open());
        book.close_before(end)?;
        self.expired.inc_by((open - book.count_open()) as f64);
        Ok(())
    }

    /// A retry gets the join that its first try opened.
    fn open(&self, book: &mut Book, join: Join, room: &Result<(), Problem>) -> Result<Join, Problem> {
        let limits = &self.shared.settings.limits;
        if let Some(earlier) = find(book, join.id)? {
            return Ok(earlier);
        } else if book.count_open() >= limits.most_open_joins() {
            let limit = limits.open_joins_size;
            return Err(Problem::busy(format!(
                "the predictions that wait for labels are at the limit of {limit}"
            )));
        }
        room.clone()?;
        book.open(join.id, join.asked.as_microsecond(), &codec::to_vec(&join))?;
        Ok(join)
    }

    fn take(&mut self, jobs: Vec<Job>) {
        if self.book.is_none() && jobs.is_empty() {
            return;
        }
        let mut book = self.book.take().map_or_else(|| Book::read(&self.dir, 0).map_err(Problem::from), Ok);
        let (room, mut opened) = (self.disk.check(&self.shared), Vec::new());
        if room.is_ok() {
            book = book.and_then(|mut book| self.expire(&mut book).map(|()| book));
        }
        for job in jobs {
            let usable = book.as_mut().map_err(|problem| problem.clone());
            match job {
                Job::Find(id, reply) => drop(reply.send(usable.and_then(|book| find(book, id)))),
                Job::Open(join, reply) => {
                    opened.push((reply, usable.and_then(|book| self.open(book, join, &room))))
                }
                // If this fails, so will the sync.
                Job::Close(ids) => usable.into_iter().for_each(|book| {
                    ids.iter().for_each(|&id| drop(book.find(id).map(|number| book.withdraw(number))))
                }),
            }
        }
        let synced = book.and_then(|mut book| {
            book.sync()?;
            self.open.set(book.count_open() as f64);
            self.book = Some(book);
            Ok(())
        });
        if let Err(problem) = &synced {
            tracing::error!(model = self.dir.name(), "cannot keep its joins: {problem}");
        }
        opened.into_iter().for_each(|(reply, join)| drop(reply.send(synced.clone().and(join))));
    }
}

#[derive(Clone)]
pub struct Joins(Queue<Job>);

impl Joins {
    pub fn start(dir: &ModelDir, shared: &Arc<Shared>) -> Result<Self, Problem> {
        let mut keeper = Keeper {
            book: Some(Book::read(dir, 0)?),
            dir: dir.clone(),
            shared: shared.clone(),
            disk: DiskWatch::default(),
            open: shared.metrics.gauge("eddy_open_joins", &[dir.name()]),
            expired: shared.metrics.counter("eddy_expired_joins_total", &[dir.name()]),
        };
        let take = move |jobs| {
            keeper.take(jobs);
            TICK
        };
        Queue::start(shared.settings.limits.queue, move |jobs| jobs.each_group(take)).map(Self)
    }

    /// Returns once it is on disk. A retry gets the join that its first try opened.
    pub async fn open(&self, join: Join) -> Result<Join, Problem> {
        self.0.ask(|reply| Job::Open(join, reply)).await
    }

    pub async fn find(&self, id: Id) -> Result<Option<Join>, Problem> {
        self.0.ask(|reply| Job::Find(id, reply)).await
    }

    pub fn close(&self, ids: Vec<Id>) {
        self.0.tell(Job::Close(ids));
    }

    pub async fn stop(&self) {
        self.0.stop().await;
    }
}
