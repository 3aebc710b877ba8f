//! The thread that owns a stored model. It does all that is waiting, syncs once, and then replies.
//!
//! After a failure nobody knows what is on disk, so nothing of that group is acknowledged and the
//! model is opened afresh. Predictions go on from the last view meanwhile.

use std::mem::take;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;

use eddy_core::view::Views;

use eddy_store::ModelDir;
use eddy_stream::erase::{Erase, Receipt};
use eddy_stream::{Access, StoredModel};

use super::news::News;
use super::queue::{Inbox, TICK};
use super::rows::Reasons;

use super::{Counts, DiskWatch, Event, Open, Reply, Shared, View, Waiting};
use crate::problem::Problem;

const REOPEN_AFTER: Duration = Duration::from_secs(1);
/// Events that are learned together take no more than about this.
const FRAME_BYTES: usize = 4 << 20;
/// A backlog of closed windows gives way to requests this often.
const CLOSING_AT_ONCE: Duration = Duration::from_millis(50);
/// After a start no label window closes for this long, or for its own length, so that senders can retry.
pub const GRACE: Duration = Duration::from_secs(600);
const PUBLISH_EVERY: Duration = Duration::from_secs(5);

/// Sends a reply, given how the group's sync went.
type Ack = Box<dyn FnOnce(Result<(), Problem>) + Send>;
/// Gives its reply, and a failure if the model can no longer be trusted.
type Work = Box<dyn FnOnce(Result<&mut Open, Problem>) -> (Ack, Option<Problem>) + Send>;

pub enum Job {
    Event(Event, Reply<Counts>),
    Label(Event, Reply<Counts>),
    Erase(Erase, Reply<Receipt>),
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

fn take_over(mut stored: StoredModel, shared: &Shared, waiting: &Waiting) -> Result<Open, Problem> {
    if let Waiting::Predictions(joins) = waiting {
        stored.share_waitlist(joins.waitlist.clone());
    }
    let mut open = Open::new(stored, shared);
    shared.retention().map(|retention| retention.apply(&mut open)).transpose()?;
    Ok(open)
}

/// The work of one group.
#[derive(Default)]
struct Group {
    /// Each for a frame of its own.
    events: (Vec<Event>, Vec<Reply<Counts>>),
    labels: (Vec<Event>, Vec<Reply<Counts>>),
    bytes: usize,
    acks: Vec<Ack>,
}

impl Group {
    fn add(
        (waiting, bytes): (&mut (Vec<Event>, Vec<Reply<Counts>>), &mut usize),
        event: Event,
        reply: Reply<Counts>,
    ) {
        *bytes += event.line.len();
        waiting.extend([(event, reply)]);
    }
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
    started: Instant,
    tend_at: Instant,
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
        let (open, dir, shared) = (Ok(take_over(stored, shared, &waiting)?), dir.clone(), shared.clone());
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
            started: Instant::now(),
            tend_at: Instant::now(),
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
            has_changed |= self.reopen();
        }
        let started = Instant::now();
        let closed = room.is_ok().then(|| self.close_windows()).flatten();
        let mut has_backlog = closed.is_some() && started.elapsed() >= CLOSING_AT_ONCE;
        let (mut group, mut borrowers, mut erasures) = (Group::default(), Vec::new(), Vec::new());
        for job in jobs {
            if group.bytes > FRAME_BYTES {
                self.learn_waiting(&mut group);
            }
            match (job, room.clone()) {
                (Job::Lend(reply), _) => borrowers.push(reply),
                (Job::Event(_, reply) | Job::Label(_, reply), Err(full)) => drop(reply.send(Err(full))),
                (Job::Event(event, reply), Ok(())) => {
                    Group::add((&mut group.events, &mut group.bytes), event, reply)
                }
                (Job::Label(label, reply), Ok(())) => {
                    Group::add((&mut group.labels, &mut group.bytes), label, reply)
                }
                (Job::Erase(order, reply), room) => erasures.push((order, reply, room)),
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
        if room.is_ok() && self.open.is_ok() {
            let (has_news, has_more) = self.tend();
            (has_changed, has_backlog) = (has_changed | has_news, has_backlog | has_more);
        }
        let synced = if has_changed || closed.is_some() { self.sync_and_show() } else { Ok(()) };
        if let (Waiting::Decisions(desk), Some((end, unrewarded)), Ok(())) = (&self.waiting, closed, &synced)
        {
            desk.let_go(end, unrewarded);
        }
        let is_writable = room.is_ok() && self.open.is_ok();
        self.news.tell(self.open.as_mut().ok().map(|open| &mut open.stored), is_writable, &self.shared);
        group.acks.into_iter().for_each(|ack| ack(synced.clone()));
        for (order, reply, room) in erasures {
            let _ = reply.send(room.and_then(|()| self.erase(&order)));
        }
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
        let spec = self.view.spec();
        match spec.bandit.map(|terms| terms.reward_window).or(spec.label_window) {
            _ if has_backlog => Duration::ZERO,
            Some(window) => (window.unsigned_abs() / 4).clamp(Duration::from_millis(5), TICK),
            None => TICK,
        }
    }

    fn learn_waiting(&mut self, group: &mut Group) {
        group.bytes = 0;
        for (is_labels, (events, replies)) in
            [(false, take(&mut group.events)), (true, take(&mut group.labels))]
        {
            let learn = |open: &mut Open| open.learn_singles(is_labels, &events);
            match if events.is_empty() { Ok(Vec::new()) } else { self.attempt(learn) } {
                Ok(all) => {
                    group.acks.extend(replies.into_iter().zip(all).map(|(reply, counts)| ack(reply, counts)))
                }
                Err(problem) => replies.into_iter().for_each(|reply| drop(reply.send(Err(problem.clone())))),
            }
        }
    }

    /// Closes the label windows that are due, and shows the guard what has come to wait. Returns whether
    /// anything has changed, and whether there is more to do.
    fn tend(&mut self) -> (bool, bool) {
        let (window, started) =
            (self.view.spec().label_window.map(|window| window.unsigned_abs()), self.started);
        if matches!(self.waiting, Waiting::Decisions(_)) || self.tend_at > Instant::now() {
            return (false, false);
        }
        let tended = self.attempt(|open| {
            let state = |stored: &StoredModel| (stored.traffic, stored.journal_bytes());
            let (before, mut reasons) = (state(&open.stored), Reasons::default());
            let closes = window.is_some_and(|window| started.elapsed() >= window.min(GRACE));
            let has_more = open.stored.tend(closes, CLOSING_AT_ONCE, &mut reasons)?;
            reasons.log(open.stored.name());
            Ok((state(&open.stored) != before, has_more))
        });
        let (has_changed, has_more) = tended.unwrap_or_default();
        self.tend_at = Instant::now() + if has_more { Duration::ZERO } else { CLOSING_AT_ONCE };
        (has_changed, has_more)
    }

    fn erase(&mut self, order: &Erase) -> Result<Receipt, Problem> {
        let closed =
            (Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the model is being erased from"), Instant::now());
        order.check(&self.opened()?.stored)?;
        let stored = std::mem::replace(&mut self.open, Err(closed)).map_err(|(problem, _)| problem)?.stored;
        let desk = if let Waiting::Decisions(desk) = &self.waiting { Some(desk) } else { None };
        let receipt = order.carry_out(stored, || desk.map(|desk| desk.close()), eddy_bandit::lines_of_join);
        self.reopen();
        self.sync_and_show().and(Ok(receipt?))
    }

    /// Returns whether it could.
    fn reopen(&mut self) -> bool {
        let stored = StoredModel::open(&self.dir, Access::Write).map_err(Problem::from);
        match stored.and_then(|stored| take_over(stored, &self.shared, &self.waiting)) {
            Ok(open) => self.open = Ok(open),
            Err(problem) => self.fail(problem),
        }
        self.open.is_ok()
    }

    fn sync_and_show(&mut self) -> Result<(), Problem> {
        let (view, mut views) = (self.view.clone(), take(&mut self.views));
        self.attempt(|open| {
            open.stored.sync()?;
            open.show(&view, &mut views)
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
