//! Predictions that wait for their labels.
//!
//! They have a journal and a thread of their own, so that one with an id never waits for a repair.
//! A label is journalled by the learner as a whole event, and its join is closed here afterwards. A
//! crash in between leaves a join whose id has been learned, so a second label is a duplicate.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use eddy_core::codec;
use eddy_store::journal::{self, Frames, Journal, Mark};
use eddy_store::{ModelDir, StoreError};
use eddy_stream::delivery::{Answer, Id};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::queue::Queue;
use super::{DiskWatch, Reply, Shared};
use crate::problem::Problem;

const SEGMENT_BYTES: u64 = 16 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Join {
    pub id: Id,
    pub asked: Timestamp,
    /// The JSON object as it came.
    pub features: Box<str>,
    pub answer: Answer,
    pub version: u64,
}

impl Join {
    /// About how much memory it takes.
    fn size(&self) -> u64 {
        let classes = self.answer.probabilities.iter().map(|(name, _)| name.len() + 56);
        (240 + self.features.len() + classes.sum::<usize>()) as u64
    }
}

#[derive(Serialize, Deserialize)]
enum Entry {
    Opened(Arc<Join>),
    Labelled(Id),
    Expired(Id),
}

enum Job {
    Open(Join, Reply<Arc<Join>>),
    Find(Id, Reply<Option<Arc<Join>>>),
    Close(Vec<Id>),
}

/// The fold of the joins' journal.
#[derive(Default)]
struct Book {
    journal: Option<Journal>,
    segments: Vec<u64>,
    /// In order of opening, each with the position of its frame.
    waiting: BTreeMap<u64, (u64, Arc<Join>)>,
    numbers: HashMap<Id, u64>,
    size: u64,
}

impl Book {
    fn read(dir: &ModelDir) -> Result<Self, StoreError> {
        let mut book = Self::default();
        if !dir.exists() {
            return Ok(book);
        }
        let (lock, first) = (dir.lock()?, journal::segment_starts(dir)?.first().copied().unwrap_or(0));
        let (mut frames, mut payload) = (Frames::open(dir, first)?, Vec::new());
        while let Some(position) = frames.next(&mut payload)? {
            let entries: Vec<Entry> = codec::read(&payload).map_err(|error| frames.damage(error))?;
            entries.iter().for_each(|entry| book.enter(entry, position));
        }
        book.journal =
            Some(Journal::resume(dir, lock, Mark { synced: frames.position(), checkpoint: first })?);
        book.segments = journal::segment_starts(dir)?;
        Ok(book)
    }

    fn find(&self, id: &Id) -> Option<Arc<Join>> {
        Some(self.waiting[self.numbers.get(id)?].1.clone())
    }

    fn enter(&mut self, entry: &Entry, position: u64) {
        match entry {
            Entry::Opened(join) => {
                let number = self.waiting.last_key_value().map_or(0, |(last, _)| last + 1);
                self.size += join.size();
                self.numbers.insert(join.id, number);
                self.waiting.insert(number, (position, join.clone()));
            }
            Entry::Labelled(id) | Entry::Expired(id) => {
                let closed = self.numbers.remove(id).and_then(|number| self.waiting.remove(&number));
                self.size -= closed.map_or(0, |(_, join)| join.size());
            }
        }
    }

    /// Syncs `entries`, and deletes the segments in which no join is still open.
    fn write(&mut self, dir: &ModelDir, entries: &[Entry]) -> Result<(), StoreError> {
        let frame = codec::to_vec(&entries);
        let Some(journal) = &mut self.journal else {
            (self.journal, self.segments) = (Some(Journal::create(dir, dir.lock()?, &frame)?), vec![0]);
            return Ok(());
        };
        if self.segments.last().is_some_and(|start| journal.position() - start >= SEGMENT_BYTES) {
            journal.roll()?;
            self.segments.push(journal.position());
        }
        journal.append(&[&frame])?;
        journal.sync()?;
        let needed = self.waiting.first_key_value().map_or(u64::MAX, |(_, (position, _))| *position);
        if let spent @ 1.. = self.segments.partition_point(|&start| start <= needed).saturating_sub(1) {
            self.segments.drain(..spent);
            journal.trim(self.segments[0])?;
        }
        Ok(())
    }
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

impl Keeper {
    fn take(&mut self, jobs: Vec<Job>) {
        if self.book.is_none() && jobs.is_empty() {
            return;
        }
        let mut book = self.book.take().map_or_else(|| Book::read(&self.dir).map_err(Problem::from), Ok);
        let (limits, room) = (&self.shared.settings.limits, self.disk.check(&self.shared));
        let (mut entries, mut replies) = (Vec::new(), Vec::new());
        let mut enter = |book: &mut Book, entry: Entry| {
            book.enter(&entry, book.journal.as_ref().map_or(0, Journal::position));
            entries.push(entry);
        };
        if let (Ok(book), Ok(())) = (&mut book, &room) {
            let now = Timestamp::now();
            while let Some((_, (_, oldest))) = book.waiting.first_key_value()
                && now.duration_since(oldest.asked) > limits.label_window.0
            {
                let id = oldest.id;
                enter(book, Entry::Expired(id));
                self.expired.inc();
            }
        }
        for job in jobs {
            match (job, book.as_mut().map_err(|problem| problem.clone())) {
                (Job::Find(id, reply), book) => drop(reply.send(book.map(|book| book.find(&id)))),
                (Job::Close(ids), Ok(book)) => {
                    ids.into_iter().for_each(|id| enter(book, Entry::Labelled(id)))
                }
                (Job::Close(_), Err(_)) => {}
                (Job::Open(_, reply), Err(problem)) => drop(reply.send(Err(problem))),
                (Job::Open(join, reply), Ok(book)) => match (book.find(&join.id), room.clone()) {
                    (Some(earlier), _) => replies.push((reply, earlier)),
                    (None, Err(full)) => drop(reply.send(Err(full))),
                    (None, _) if book.size + join.size() > limits.open_joins_size.0 => {
                        let limit = limits.open_joins_size;
                        drop(reply.send(Err(Problem::busy(format!(
                            "the predictions that wait for labels are at the limit of {limit}"
                        )))));
                    }
                    (None, _) => {
                        let join = Arc::new(join);
                        enter(book, Entry::Opened(join.clone()));
                        replies.push((reply, join));
                    }
                },
            }
        }
        let Ok(mut book) = book else { return };
        let written =
            if entries.is_empty() { Ok(()) } else { book.write(&self.dir, &entries).map_err(Problem::from) };
        self.open.set(book.waiting.len() as f64);
        self.book = written
            .as_ref()
            .inspect_err(|problem| {
                tracing::error!(model = self.dir.name(), "cannot keep its joins: {problem}")
            })
            .ok()
            .map(|()| book);
        replies.into_iter().for_each(|(reply, join)| drop(reply.send(written.clone().map(|()| join))));
    }
}

#[derive(Clone)]
pub struct Joins(Queue<Job>);

impl Joins {
    pub fn start(model: &ModelDir, shared: &Arc<Shared>) -> Result<Self, Problem> {
        let (dir, metrics) = (model.joins(), &shared.metrics);
        let (open, expired) = (
            metrics.gauge("eddy_open_joins", &[dir.name()]),
            metrics.counter("eddy_expired_joins_total", &[dir.name()]),
        );
        let mut keeper = Keeper {
            book: Some(Book::read(&dir)?),
            dir,
            shared: shared.clone(),
            disk: DiskWatch::default(),
            open,
            expired,
        };
        Queue::start(shared.settings.limits.queue, move |jobs| jobs.each_group(|jobs| keeper.take(jobs)))
            .map(Self)
    }

    /// Returns once it is on disk. A retry gets the join that its first try opened.
    pub async fn open(&self, join: Join) -> Result<Arc<Join>, Problem> {
        self.0.ask(|reply| Job::Open(join, reply)).await
    }

    pub async fn find(&self, id: Id) -> Result<Option<Arc<Join>>, Problem> {
        self.0.ask(|reply| Job::Find(id, reply)).await
    }

    pub fn close(&self, ids: Vec<Id>) {
        self.0.tell(Job::Close(ids));
    }

    pub async fn stop(&self) {
        self.0.stop().await;
    }
}
