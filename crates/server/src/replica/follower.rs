//! The thread that applies a model's log, answers this replica's writes, and proposes what is due.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use eddy_core::view::Views;
use eddy_jetstream::Message;
use eddy_store::ModelDir;
use eddy_stream::{Error, StoredModel};
use tokio::sync::{OwnedSemaphorePermit, watch};

use super::Standing;
use super::entry::{Entry, Name};
use super::machine::{Agreed, Applied, Machine};
use super::proposer::Proposer;
use super::snapshot::Shelf;
use super::witness::Witness;
use crate::model::{News, Outcome, Queue, Reply, Shared, View};
use crate::problem::Problem;

const LOOK_ROUND: Duration = Duration::from_millis(50);
/// While anything waits, the log gets a message at least this often.
const LONGEST_TICK: Duration = Duration::from_secs(1);
const CHECK_EVERY: Duration = Duration::from_secs(2);
const PUBLISH_EVERY: Duration = Duration::from_secs(5);
/// A snapshot is due after so many bytes or messages, which bounds what a start has to apply; or this long after a change.
const SNAPSHOT_AFTER: (u64, u64, Duration) = (256 << 20, 200_000, Duration::from_secs(3600));

type Read = Box<dyn FnOnce(Result<&mut StoredModel, Problem>) + Send>;

pub enum Job {
    /// The permit bounds how many are queued.
    Message(Message, OwnedSemaphorePermit),
    Read(Read),
    Close(Reply<()>),
    /// Starts again from the snapshot on this disk, and says at which message that is.
    Restart(Reply<u64>),
}

/// What decides when this replica proposes something. No other replica depends on it.
#[derive(Default)]
struct Chores {
    heard: Option<Instant>,
    offered: Option<Instant>,
    unchecked_since: Option<Instant>,
    unsaved_since: Option<Instant>,
    unsaved_bytes: u64,
    published: Option<Instant>,
}

struct Follower {
    agreed: Agreed,
    machine: Option<(Machine, News)>,
    views: Views,
    witness: Witness,
    chores: Chores,
    answers: Vec<(Reply<Outcome>, Result<Outcome, Problem>)>,
    dir: ModelDir,
    shared: Arc<Shared>,
    shelf: Shelf,
    proposer: Proposer,
    standing: watch::Sender<Standing>,
}

pub fn start(
    dir: &ModelDir,
    shared: &Arc<Shared>,
    (shelf, proposer, standing): (Shelf, Proposer, watch::Sender<Standing>),
) -> Result<Queue<Job>, Problem> {
    let (dir, shared, (agreed, machine, views, witness, chores, answers)) =
        (dir.clone(), shared.clone(), Default::default());
    let capacity = shared.settings.limits.queue;
    let mut follower =
        Follower { agreed, machine, views, witness, chores, answers, dir, shared, shelf, proposer, standing };
    Queue::start(capacity, move |jobs| {
        jobs.each_group(|jobs| {
            let panicked =
                |_| Err(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the model's thread has panicked"));
            if let Err(problem) =
                catch_unwind(AssertUnwindSafe(|| follower.take(jobs))).unwrap_or_else(panicked)
            {
                follower.fail(problem);
            }
            LOOK_ROUND
        })
    })
}

fn has_passed(since: Option<Instant>, duration: Duration) -> bool {
    since.is_some_and(|since| since.elapsed() >= duration)
}

impl Follower {
    fn fail(&mut self, problem: Problem) {
        tracing::error!(
            model = self.dir.name(),
            "writes are refused until it has been made again from its snapshot: {problem}"
        );
        (self.machine, self.answers) = Default::default();
        self.shared.metrics.set("eddy_model_writable", &[self.dir.name()], 0.0);
        self.standing.send_modify(|standing| standing.failure = Some(problem));
    }

    fn take(&mut self, jobs: Vec<Job>) -> Result<(), Problem> {
        let (before, mut reads) = (self.agreed.sequence, Vec::new());
        for job in jobs {
            match job {
                Job::Message(message, _permit) if self.standing.borrow().failure.is_none() => {
                    self.hear(message)?
                }
                Job::Message(..) => {}
                Job::Read(read) => reads.push(read),
                Job::Close(reply) => (self.machine, _) = (None, reply.send(Ok(()))),
                Job::Restart(reply) => {
                    let restarted = self.restart();
                    let _ = reply.send(restarted.clone().map(|()| self.agreed.sequence));
                    restarted?;
                }
            }
        }
        if self.agreed.sequence != before {
            self.show()?;
        }
        self.answers.drain(..).for_each(|(reply, outcome)| drop(reply.send(outcome)));
        self.proposer.give_up_before(self.agreed.sequence);
        let absent = || {
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the model is being made again from its snapshot")
        };
        reads.into_iter().for_each(|read| {
            read(self.machine.as_mut().map(|(machine, _)| &mut machine.open.stored).ok_or_else(absent))
        });
        self.do_chores()
    }

    fn restart(&mut self) -> Result<(), Problem> {
        (self.machine, self.chores) = Default::default();
        let restored = self.shelf.restore()?;
        let has_model = restored.is_some();
        self.agreed = restored.unwrap_or_default();
        has_model.then(|| self.open_machine()).transpose()?;
        self.standing.send_modify(|standing| standing.failure = None);
        self.show()
    }

    fn open_machine(&mut self) -> Result<(), Problem> {
        let machine = Machine::open(&self.dir, &self.shared, &self.agreed)?;
        let news = News::new(&machine.open.stored, &self.shared);
        self.machine = Some((machine, news));
        Ok(())
    }

    fn hear(&mut self, Message { sequence, time, bytes }: Message) -> Result<(), Problem> {
        let micros = jiff::Timestamp::from_microsecond(time.as_microsecond()).unwrap_or(time);
        (self.agreed.sequence, self.agreed.time) = (sequence, self.agreed.time.max(micros));
        (self.chores.heard, self.chores.unsaved_bytes) =
            (Some(Instant::now()), self.chores.unsaved_bytes + bytes.len() as u64);
        let Some((name, entry)) = self.agreed.assembly.take(&bytes, self.agreed.time).map_err(Error::from)?
        else {
            return Ok(());
        };
        match entry {
            Entry::Create { seed, joins_memory, patience } if self.machine.is_none() => {
                (self.agreed.joins_memory, self.agreed.patience) = (joins_memory, patience);
                drop(seed.plant(&self.dir, self.agreed.time)?);
                self.open_machine()
            }
            Entry::Writes(commands) => self.apply(name, commands),
            Entry::Checkpoint { after }
                if after == self.agreed.checkpoint && self.agreed.assembly.is_between_entries() =>
            {
                self.take_snapshot(name, false)
            }
            Entry::Check => {
                let Some((Machine { open, .. }, _)) = &mut self.machine else { return Ok(()) };
                self.chores.unchecked_since = None;
                // One that is catching up would only answer questions that the others have forgotten.
                if sequence >= self.standing.borrow().known {
                    let model = (open.stored.ledger().tally.events, open.stored.model()?.fingerprint());
                    self.witness.note_own(sequence, model);
                    self.proposer.offer(Entry::Vouch { check: sequence, model });
                }
                Ok(())
            }
            Entry::Vouch { check, model } if name.proposer != self.proposer.id => {
                if let Some(own) = self.witness.note_other(name.proposer, check, model) {
                    let [own, other] = [own, model]
                        .map(|(events, fingerprint)| format!("{fingerprint} after {events} events"));
                    tracing::error!(
                        model = self.dir.name(),
                        "replicas differ: this one has {own}, and another {other}"
                    );
                }
                Ok(())
            }
            Entry::Create { .. } | Entry::Checkpoint { .. } | Entry::Vouch { .. } => Ok(()),
        }
    }

    fn apply(&mut self, name: Name, commands: Vec<crate::model::Command>) -> Result<(), Problem> {
        let Some((machine, mut news)) = self.machine.take() else { return Ok(()) };
        let (before, erasures, is_tick) =
            (machine.open.stored.journal_bytes(), self.agreed.erasures, commands.is_empty());
        let (mut machine, Applied { outcomes, wants_snapshot }) =
            machine.apply(commands, &mut self.agreed)?;
        if !is_tick || machine.open.stored.journal_bytes() != before {
            self.chores.unchecked_since.get_or_insert_with(Instant::now);
            self.chores.unsaved_since.get_or_insert_with(Instant::now);
        }
        // Every replica sees the incident, and only one may post it.
        news.is_muted = name.proposer != self.proposer.id;
        news.tell(Some(&mut machine.open.stored), self.standing.borrow().cut_off.is_none(), &self.shared);
        self.machine = Some((machine, news));
        let has_erased = erasures != self.agreed.erasures;
        if has_erased || wants_snapshot && self.agreed.assembly.is_between_entries() {
            self.take_snapshot(name, has_erased)?;
        }
        self.answers.extend(self.proposer.replies_to(name).into_iter().zip(outcomes));
        Ok(())
    }

    fn take_snapshot(&mut self, asker: Name, has_erased: bool) -> Result<(), Problem> {
        let Some((machine, _)) = &mut self.machine else { return Ok(()) };
        machine.write_out(&mut self.agreed)?;
        self.agreed.assembly.drop_partial();
        // The log keeps enough for a replica that is a little behind, unless that holds what has been erased.
        let previous = std::mem::replace(&mut self.agreed.checkpoint, self.agreed.sequence);
        let spent = if has_erased { self.agreed.sequence } else { previous };
        (self.chores.unsaved_since, self.chores.unsaved_bytes) = (None, 0);
        self.shelf.take(&self.agreed, spent, asker.proposer == self.proposer.id)
    }

    fn show(&mut self) -> Result<(), Problem> {
        let (mut view, mut joins) = (self.standing.borrow().view.clone(), None);
        if let Some((machine, _)) = &mut self.machine {
            match &view {
                Some(view) => machine.open.show(view, &mut self.views)?,
                None => view = Some(Arc::new(View::of(&mut machine.open.stored)?)),
            }
            joins = machine.join_counts();
        }
        let applied = self.agreed.sequence;
        self.standing.send_modify(|standing| {
            (standing.applied, standing.view, standing.joins) = (applied, view, joins)
        });
        Ok(())
    }

    fn do_chores(&mut self) -> Result<(), Problem> {
        let Standing { known, cut_off, joins, .. } = self.standing.borrow().clone();
        let (Some((Machine { open, .. }, news)), chores) = (&mut self.machine, &mut self.chores) else {
            return Ok(());
        };
        news.tell(Some(&mut open.stored), cut_off.is_none(), &self.shared);
        let (waiting, [agreeing, differing]) = (joins.map_or(0, |joins| joins.open), self.witness.counts());
        let behind = known.saturating_sub(self.agreed.sequence);
        for (gauge, value) in [
            ("eddy_open_joins", waiting),
            ("eddy_replica_connected", cut_off.is_none().into()),
            ("eddy_replica_lag_messages", behind),
            ("eddy_replicas_agreeing", agreeing as u64),
            ("eddy_replicas_differing", differing as u64),
        ] {
            self.shared.metrics.set(gauge, &[self.dir.name()], value as f64);
        }
        if chores.published.is_none_or(|then| then.elapsed() >= PUBLISH_EVERY) {
            chores.published = Some(Instant::now());
            open.stored.publish_versions()?;
        }

        let spec = &open.stored.ledger().spec;
        let window = spec.bandit.map(|terms| terms.reward_window).or(spec.label_window);
        let tick = window.map(|window| (window.unsigned_abs() / 4).clamp(LOOK_ROUND, LONGEST_TICK));
        // With no window of its own, a prediction is only ever dropped, and that can wait.
        let tick = tick.unwrap_or(60 * LONGEST_TICK);
        let is_unsaved = chores.unsaved_bytes >= SNAPSHOT_AFTER.0
            || self.agreed.sequence - self.agreed.checkpoint >= SNAPSHOT_AFTER.1
            || has_passed(chores.unsaved_since, SNAPSHOT_AFTER.2);
        let due = match () {
            _ if cut_off.is_some()
                || chores.offered.is_some_and(|then| then.elapsed() < tick.min(LONGEST_TICK)) =>
            {
                None
            }
            _ if waiting > 0 && behind == 0 && chores.heard.is_none_or(|then| then.elapsed() >= tick) => {
                Some(Entry::Writes(Vec::new()))
            }
            _ if is_unsaved && behind < SNAPSHOT_AFTER.1 => {
                Some(Entry::Checkpoint { after: self.agreed.checkpoint })
            }
            _ if behind == 0 && has_passed(chores.unchecked_since, CHECK_EVERY) => Some(Entry::Check),
            _ => None,
        };
        if let Some(entry) = due {
            chores.offered = Some(Instant::now());
            self.proposer.offer(entry);
        }
        Ok(())
    }
}
