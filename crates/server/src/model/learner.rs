//! The thread that owns a stored model. It does all that is waiting, syncs once, and then replies.
//!
//! After a failure nobody knows what is on disk, so nothing of that group is acknowledged and the
//! model is opened afresh. Predictions go on from the last view meanwhile.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use eddy_core::Batch;
use eddy_core::view::Views;
use eddy_formats::{Parser, Purpose};
use eddy_store::ModelDir;
use eddy_stream::delivery::Id;
use eddy_stream::{Access, Retention, StoredModel};

use super::ids::Ids;
use super::news::News;
use super::queue::{Inbox, TICK};
use super::{Counts, DiskWatch, Event, Reply, Shared, View, Waiting};
use crate::problem::Problem;

const REOPEN_AFTER: Duration = Duration::from_secs(1);
/// Events that are learned together take no more than about this.
const FRAME_BYTES: usize = 4 << 20;
/// A backlog of closed windows gives way to requests this often.
const CLOSING_AT_ONCE: Duration = Duration::from_millis(50);
const PUBLISH_EVERY: Duration = Duration::from_secs(5);

/// Sends a reply, given how the group's sync went.
type Ack = Box<dyn FnOnce(Result<(), Problem>) + Send>;
/// Gives its reply, and a failure if the model can no longer be trusted.
type Work = Box<dyn FnOnce(Result<&mut Open, Problem>) -> (Ack, Option<Problem>) + Send>;

pub enum Job {
    Event(Event, Reply<Counts>),
    Task { adds_events: bool, work: Work },
    Lend(Reply<()>),
}

fn ack<T: Send + 'static>(reply: Reply<T>, outcome: Result<T, Problem>) -> Ack {
    Box::new(|synced| drop(reply.send(synced.and(outcome))))
}

impl Job {
    pub fn task<T: Send + 'static>(
        adds_events: bool,
        work: impl FnOnce(&mut Open) -> Result<T, Problem> + Send + 'static,
        reply: Reply<T>,
    ) -> Self {
        let work: Work = Box::new(|open| {
            let (was_open, outcome) = (open.is_ok(), open.and_then(work));
            let failure = outcome.as_ref().err().filter(|problem| was_open && problem.is_failure()).cloned();
            (ack(reply, outcome), failure)
        });
        Job::Task { adds_events, work }
    }
}

/// All that is dropped at a failure.
pub struct Open {
    pub stored: StoredModel,
    pub ids: Ids,
    pub parser: Parser,
    pub batch: Batch,
    pub threads: usize,
    /// Of events that were learned, not learned, rejected and duplicates.
    pub counters: [prometheus::Counter; 4],
}

impl Open {
    fn new(mut stored: StoredModel, shared: &Shared) -> Result<Self, Problem> {
        let (settings, kept) = (&shared.settings, stored.ledger().retention);
        stored.set_retention(Retention {
            max_age: settings.keep_for.map_or(kept.max_age, |age| age.0),
            max_bytes: settings.keep_size.map_or(kept.max_bytes, |size| size.0),
        })?;
        let counter = |outcome| shared.metrics.counter("eddy_events_total", &[stored.name(), outcome]);
        Ok(Self {
            ids: Ids::of(&stored)?,
            parser: Parser::of_json_lines(Arc::new(stored.ledger().spec.clone()), Purpose::Learn),
            batch: Batch::default(),
            threads: settings.threads,
            counters: ["learned", "unlearned", "rejected", "duplicate"].map(counter),
            stored,
        })
    }
}

/// The work of one group.
#[derive(Default)]
struct Group {
    /// Plain events and late labels, each for a frame of its own.
    waiting: [Vec<(Event, Reply<Counts>)>; 2],
    ids: HashSet<Id>,
    bytes: usize,
    acks: Vec<Ack>,
    answered_joins: Vec<Id>,
}

pub struct Learner {
    open: Result<Open, (Problem, Instant)>,
    dir: ModelDir,
    shared: Arc<Shared>,
    view: Arc<View>,
    views: Views,
    waiting: Waiting,
    news: News,
    disk: DiskWatch,
    /// The newest version that other processes can read, and since when.
    published: (u64, Instant),
}

impl Learner {
    pub fn new(
        stored: StoredModel,
        dir: &ModelDir,
        shared: &Arc<Shared>,
        view: Arc<View>,
        waiting: Waiting,
    ) -> Result<Self, Problem> {
        let (news, published) =
            (News::new(&stored, shared), (stored.ledger().newest().number, Instant::now()));
        let (open, dir, shared) = (Ok(Open::new(stored, shared)?), dir.clone(), shared.clone());
        Ok(Self {
            open,
            dir,
            shared,
            view,
            views: Views::default(),
            waiting,
            news,
            disk: DiskWatch::default(),
            published,
        })
    }

    pub fn run(mut self, jobs: &Inbox<Job>) {
        jobs.each_group(|jobs| {
            catch_unwind(AssertUnwindSafe(|| self.take(jobs))).unwrap_or_else(|_| {
                self.fail(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the model's thread has panicked"));
                TICK
            })
        });
        if self.disk.check(&self.shared).is_ok() {
            let _ = self.attempt(|open| Ok(open.stored.commit()?));
        }
    }

    fn fail(&mut self, problem: Problem) {
        if !self.open.as_ref().is_err_and(|(earlier, _)| earlier.detail == problem.detail) {
            tracing::error!(
                model = self.dir.name(),
                "writes are refused until it can be opened again: {problem}"
            );
        }
        self.open = Err((problem, Instant::now()));
    }

    fn opened(&mut self) -> Result<&mut Open, Problem> {
        self.open.as_mut().map_err(|(problem, _)| problem.clone())
    }

    fn attempt<T>(&mut self, work: impl FnOnce(&mut Open) -> Result<T, Problem>) -> Result<T, Problem> {
        work(self.opened()?).inspect_err(|problem| self.fail(problem.clone()))
    }

    /// Learns some of the windows that have closed. Gives the count of all that have, and of those here with no reward.
    fn close_windows(&mut self) -> Option<(u64, u64)> {
        let (Waiting::Decisions(desk), start, mut closed) = (self.waiting.clone(), Instant::now(), None)
        else {
            return None;
        };
        while start.elapsed() < CLOSING_AT_ONCE
            && let Some(closing) = desk.take_due(self.opened().ok()?.stored.ledger().windows_closed)
        {
            self.attempt(|open| open.learn_closed(&closing)).ok()?;
            closed =
                Some((closing.end, closed.map_or(0, |(_, unrewarded)| unrewarded) + closing.unrewarded()));
        }
        closed
    }

    /// Returns how long it can then be idle.
    fn take(&mut self, jobs: Vec<Job>) -> Duration {
        let (room, mut has_changed) = (self.disk.check(&self.shared), !jobs.is_empty());
        if room.is_ok()
            && self.open.as_ref().is_err_and(|(_, since)| since.elapsed() > REOPEN_AFTER)
            && !self.dir.is_locked()
        {
            let stored = StoredModel::open(&self.dir, Access::Write).map_err(Problem::from);
            match stored.and_then(|stored| Open::new(stored, &self.shared)) {
                Ok(open) => (self.open, has_changed) = (Ok(open), true),
                Err(problem) => self.fail(problem),
            }
        }
        let started = Instant::now();
        let closed = room.is_ok().then(|| self.close_windows()).flatten();
        let has_backlog = closed.is_some() && started.elapsed() >= CLOSING_AT_ONCE;
        let (mut group, mut borrowers) = (Group::default(), Vec::new());
        for job in jobs {
            match (job, room.clone()) {
                (Job::Lend(reply), _) => borrowers.push(reply),
                (Job::Event(_, reply), Err(full)) => drop(reply.send(Err(full))),
                (Job::Event(event, reply), Ok(())) => self.add(&mut group, event, reply),
                (Job::Task { adds_events, work }, room) => {
                    self.learn_waiting(&mut group);
                    let (ack, failure) =
                        work(if adds_events { room.and(self.opened()) } else { self.opened() });
                    group.acks.push(ack);
                    failure.into_iter().for_each(|problem| self.fail(problem));
                }
            }
        }
        self.learn_waiting(&mut group);
        let synced = if has_changed || closed.is_some() { self.sync_and_show() } else { Ok(()) };
        match (&self.waiting, closed) {
            _ if synced.is_err() => {}
            (Waiting::Predictions(joins), _) if !group.answered_joins.is_empty() => {
                joins.close(group.answered_joins)
            }
            (Waiting::Decisions(desk), Some((end, unrewarded))) => desk.let_go(end, unrewarded),
            _ => {}
        }
        let is_writable = room.is_ok() && self.open.is_ok();
        self.news.tell(self.open.as_mut().ok().map(|open| &mut open.stored), is_writable, &self.shared);
        group.acks.into_iter().for_each(|ack| ack(synced.clone()));
        if !borrowers.is_empty() {
            let committed = self.attempt(|open| Ok(open.stored.commit()?));
            self.open = Err((
                Problem::new(StatusCode::SERVICE_UNAVAILABLE, "a command is changing the model"),
                Instant::now(),
            ));
            borrowers.into_iter().for_each(|reply| drop(reply.send(committed.clone())));
        } else if is_writable {
            self.keep_house();
        }
        match self.view.spec().bandit {
            _ if has_backlog => Duration::ZERO,
            Some(terms) => (terms.reward_window.unsigned_abs() / 4).clamp(Duration::from_millis(5), TICK),
            None => TICK,
        }
    }

    fn add(&mut self, group: &mut Group, event: Event, reply: Reply<Counts>) {
        // Whether the first try counts is known only once it has been read.
        if event.id.is_some_and(|id| !group.ids.insert(id)) || group.bytes > FRAME_BYTES {
            self.learn_waiting(group);
            group.ids.extend(event.id);
        }
        group.bytes += event.line.len();
        match self.opened() {
            Ok(open) if event.id.is_some_and(|id| open.ids.lines(&id).is_some()) => {
                let counts = Counts { duplicates: 1, ..Counts::default() };
                open.count(&counts);
                group.answered_joins.extend(event.joined.and(event.id));
                group.acks.push(ack(reply, Ok(counts)));
            }
            Ok(_) if event.line.is_empty() => {
                let detail =
                    "no prediction with this id is waiting: none was made, or its label window has passed";
                drop(reply.send(Err(Problem::new(StatusCode::NOT_FOUND, detail))));
            }
            Ok(_) => group.waiting[usize::from(event.joined.is_some())].push((event, reply)),
            Err(problem) => drop(reply.send(Err(problem))),
        }
    }

    fn learn_waiting(&mut self, group: &mut Group) {
        group.ids.clear();
        group.bytes = 0;
        for waiting in std::mem::take(&mut group.waiting).into_iter().filter(|waiting| !waiting.is_empty()) {
            let (events, replies): (Vec<_>, Vec<_>) = waiting.into_iter().unzip();
            let joins: Vec<_> =
                events.iter().map(|event| event.id.filter(|_| event.joined.is_some())).collect();
            match self.attempt(|open| open.learn_events(events)) {
                Ok(all) => {
                    let answered = joins.into_iter().zip(&all).filter(|(_, counts)| counts.rejected == 0);
                    group.answered_joins.extend(answered.filter_map(|(id, _)| id));
                    group
                        .acks
                        .extend(replies.into_iter().zip(all).map(|(reply, counts)| ack(reply, Ok(counts))));
                }
                Err(problem) => replies.into_iter().for_each(|reply| drop(reply.send(Err(problem.clone())))),
            }
        }
    }

    fn sync_and_show(&mut self) -> Result<(), Problem> {
        let (view, mut views) = (self.view.clone(), std::mem::take(&mut self.views));
        self.attempt(|open| {
            open.stored.sync()?;
            let spec = view.refresh(&mut open.stored, &mut views)?;
            open.adopt(spec);
            Ok(())
        })?;
        self.views = views;
        Ok(())
    }

    /// Versions a slow stream, and leaves recent versions for other processes to start from.
    fn keep_house(&mut self) {
        let (number, since) = self.published;
        if since.elapsed() < PUBLISH_EVERY {
            return;
        }
        let newest = self.attempt(|open| {
            open.stored.take_version_if_due()?;
            let newest = open.stored.ledger().newest().number;
            if newest != number {
                open.stored.publish_versions()?;
            }
            Ok(newest)
        });
        self.published = (newest.unwrap_or(number), Instant::now());
    }
}
