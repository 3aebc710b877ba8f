//! A model as a function of its log. All that decides what a later entry comes to is either in the
//! model's files or in [`Agreed`], so a replica that starts from a snapshot goes on as the others do.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use eddy_bandit::{Receipt, Windows};
use eddy_store::ModelDir;
use eddy_stream::joins::{BYTES_EACH, JoinCounts};
use eddy_stream::orders::Order;
use eddy_stream::waitlist::{Wait, Waitlist};
use eddy_stream::{Access, StoredModel};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::entry::Assembly;
use crate::model::{Change, Command, Event, GRACE, Open, Outcome, Reasons, STALL, Shared, outcome};
use crate::problem::Problem;

/// The joins' files are written out this often, in the log's time.
const FLUSH_EVERY: SignedDuration = SignedDuration::from_secs(1);
const NOT_REACHED: &str = "the disk of a replica that is down, until it is back; and the rest of the block of JetStream's in which the log now starts";

#[derive(Default, Serialize, Deserialize)]
pub struct Agreed {
    /// Of the last message.
    pub sequence: u64,
    pub time: Timestamp,
    pub assembly: Assembly,
    /// The message at which the last snapshot was taken, and how many erasures there have been.
    pub checkpoint: u64,
    pub erasures: u64,
    pub joins_memory: u64,
    /// How long a prediction is kept, if the model has no label window.
    pub patience: SignedDuration,
    /// The time of the last entry, when the log last came back to life, and when the joins were last written out.
    ticked: Timestamp,
    resumed: Timestamp,
    flushed: Timestamp,
    window_clocks: (i64, i64),
}

pub struct Machine {
    pub open: Open,
    waitlist: Waitlist,
    windows: Option<Windows>,
    clock: Arc<AtomicI64>,
    dir: ModelDir,
    shared: Arc<Shared>,
}

/// What came of one entry's writes.
#[derive(Default)]
pub struct Applied {
    pub outcomes: Vec<Result<Outcome, Problem>>,
    pub wants_snapshot: bool,
}

/// An error that is not the request's own fault may not be the same on another replica.
fn unless_failure<T>(result: Result<T, Problem>) -> Result<Result<T, Problem>, Problem> {
    match result {
        Err(problem) if problem.is_failure() => Err(problem),
        result => Ok(result),
    }
}

impl Machine {
    pub fn open(dir: &ModelDir, shared: &Arc<Shared>, agreed: &Agreed) -> Result<Self, Problem> {
        let (mut stored, clock) =
            (StoredModel::open(dir, Access::Write)?, Arc::new(AtomicI64::new(agreed.time.as_microsecond())));
        let (own, waitlist) = (clock.clone(), Waitlist::new(dir, agreed.joins_memory));
        stored.set_clock(Arc::new(move || {
            Timestamp::from_microsecond(own.load(Ordering::Relaxed)).unwrap_or_default()
        }));
        let mut windows = None;
        if stored.ledger().spec.bandit.is_some() {
            let read = Windows::read(
                dir,
                stored.ledger().windows_closed,
                agreed.joins_memory / BYTES_EACH,
                agreed.ticked,
            )?;
            windows.insert(read).set_clocks(agreed.window_clocks);
        } else {
            waitlist.with(|_| Ok(()))?;
            stored.share_waitlist(waitlist.clone());
        }
        Ok(Self {
            open: Open::new(stored, shared),
            waitlist,
            windows,
            clock,
            dir: dir.clone(),
            shared: shared.clone(),
        })
    }

    pub fn join_counts(&self) -> Option<JoinCounts> {
        let of_labels = || self.waitlist.if_open(|list| Ok(Some(list.counts()))).ok().flatten();
        self.windows.as_ref().map(Windows::counts).or_else(of_labels)
    }

    fn windows(&mut self) -> Result<&mut Windows, Problem> {
        self.windows.as_mut().ok_or_else(|| Problem::unusable("the model's task is not `decide`"))
    }

    /// An error means that the model can no longer be trusted.
    pub fn apply(mut self, commands: Vec<Command>, agreed: &mut Agreed) -> Result<(Self, Applied), Problem> {
        let (now, mut applied) = (agreed.time, Applied::default());
        self.clock.store(now.as_microsecond(), Ordering::Relaxed);
        // While anything waits the log is never silent for long, unless no write could have been taken.
        let was_down = now.duration_since(std::mem::replace(&mut agreed.ticked, now)) > STALL;
        agreed.resumed = if was_down { now } else { agreed.resumed };
        self.windows
            .iter_mut()
            .for_each(|windows| if was_down { windows.skip_downtime(now) } else { windows.advance(now) });

        let mut commands = commands.into_iter().peekable();
        while let Some(command) = commands.next() {
            let is_label = matches!(command, Command::Label(_));
            let single = |command| match command {
                Command::Event(event) if !is_label => Ok(event),
                Command::Label(label) if is_label => Ok(label),
                other => Err(other),
            };
            match single(command) {
                Ok(first) => {
                    let events: Vec<Event> = [first]
                        .into_iter()
                        .chain(std::iter::from_fn(|| commands.next_if_map(single)))
                        .collect();
                    applied
                        .outcomes
                        .extend(self.open.learn_singles(is_label, &events)?.into_iter().map(outcome));
                }
                Err(Command::Erase(order)) => {
                    let checked = unless_failure(order.check(&self.open.stored).map_err(Problem::from))?;
                    if let Err(problem) = checked {
                        applied.outcomes.push(Err(problem));
                        continue;
                    }
                    self.write_out(agreed)?;
                    let Self { open, windows, dir, shared, .. } = self;
                    drop(windows);
                    let mut receipt = order.carry_out(open.stored, || (), eddy_bandit::lines_of_join)?;
                    receipt.not_reached.push(NOT_REACHED.into());
                    applied.outcomes.push(Ok(Box::new(receipt)));
                    (self, applied.wants_snapshot) = (Self::open(&dir, &shared, agreed)?, true);
                    agreed.erasures += 1;
                }
                Err(command) => {
                    let is_snapshot = |change: &Change| matches!(change, Change::Order(Order::Snapshot(_)));
                    applied.wants_snapshot |=
                        matches!(&command, Command::Change(change) if is_snapshot(change));
                    applied.outcomes.push(unless_failure(self.apply_one(command, now))?);
                }
            }
        }
        self.let_time_pass(agreed).map(|()| (self, applied))
    }

    fn apply_one(&mut self, command: Command, now: Timestamp) -> Result<Outcome, Problem> {
        let terms = self.open.stored.ledger().spec.bandit.unwrap_or_default();
        match command {
            Command::Change(change) => change.apply(&mut self.open),
            Command::Wait(id, wait) => {
                outcome(self.waitlist.with(|list| list.open(id, &Wait { asked: now, ..*wait })))
            }
            Command::Records(batch) => outcome(crate::feeds::take(&mut self.open.stored, None, &batch)),
            Command::Decide(decision) => outcome(self.windows()?.open(*decision)),
            Command::Activate(id) => outcome(self.windows()?.activate(&id, &terms)),
            Command::Reward(credit) => {
                let receipt: Receipt = self.windows()?.reward(*credit, &terms)?;
                self.shared.metrics.counter("eddy_rewards_total", &[self.dir.name(), receipt.name()]).inc();
                Ok(Box::new(receipt))
            }
            Command::Event(_) | Command::Label(_) | Command::Erase(_) => {
                unreachable!("these are taken by `apply`")
            }
        }
    }

    fn let_time_pass(&mut self, agreed: &mut Agreed) -> Result<(), Problem> {
        let (now, stored) = (agreed.time, &mut self.open.stored);
        let (bandit, window, mut reasons) =
            (stored.ledger().spec.bandit, stored.ledger().spec.label_window, Reasons::default());
        if let Some((windows, terms)) = self.windows.as_mut().zip(bandit) {
            while let Some(closing) = windows.take_due(stored.ledger().windows_closed, &terms)? {
                closing.learn(stored, &mut reasons)?;
                windows.let_go(closing.end, closing.unrewarded())?;
                stored.traffic.unlabelled += closing.unrewarded();
            }
        } else {
            let awake = now.duration_since(agreed.resumed).unsigned_abs();
            stored.tend(
                window.is_some_and(|window| awake >= window.unsigned_abs().min(GRACE)),
                Duration::MAX,
                &mut reasons,
            )?;
            if let (None, Ok(oldest)) = (window, now.checked_sub(agreed.patience)) {
                stored.traffic.unlabelled += self.waitlist.with(|list| list.expire(oldest))?;
            }
        }
        reasons.log(stored.name());
        stored.let_go()?;
        stored.take_version_if_due()?;
        if now.duration_since(agreed.flushed) >= FLUSH_EVERY {
            agreed.flushed = now;
            self.windows.iter_mut().try_for_each(Windows::sync)?;
            self.waitlist.if_open(|list| list.sync())?;
        }
        Ok(())
    }

    /// Leaves all that it is in its files and in `agreed`, and forgets what it would read back from them.
    pub fn write_out(&mut self, agreed: &mut Agreed) -> Result<(), Problem> {
        self.open.stored.commit()?;
        self.open.stored.forget_ids();
        if let Some(windows) = &mut self.windows {
            windows.sync().and_then(|()| windows.save_counts())?;
            agreed.window_clocks = windows.clocks();
        }
        Ok(())
    }
}
