//! Sends a replica's writes to the log: all that are waiting as one entry, and one entry at a time.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use eddy_jetstream::Log;
use tokio::sync::{mpsc, oneshot, watch};

use super::Standing;
use super::entry::{Entry, Name};
use crate::locked;
use crate::model::{Command, Outcome, Reply};
use crate::problem::Problem;

const LARGEST_GROUP: usize = 1024;
const LARGEST_PART: usize = 256 << 10;
const PARTS_AT_ONCE: usize = 8;
/// Long enough for an election.
const PATIENCE: Duration = Duration::from_secs(15);

pub fn cut_off(cause: &str) -> Problem {
    Problem::new(
        StatusCode::SERVICE_UNAVAILABLE,
        format!("this replica is cut off from the journal: {cause}"),
    )
}

fn in_doubt(cause: &str) -> Problem {
    let detail =
        format!("the write may or may not be in the journal, so send it again with the same id: {cause}");
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)
}

pub fn fresh_number() -> Result<u64, Problem> {
    getrandom::u64().map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

enum Proposal {
    Write(Command, Reply<Outcome>),
    /// The reply is the number of its last message.
    Entry(Entry, Option<Reply<u64>>),
}

/// Those who wait for an entry to be applied.
struct Waiting {
    replies: Vec<Reply<Outcome>>,
    /// Once the log has it.
    sequence: Option<u64>,
}

#[derive(Clone)]
pub struct Proposer {
    pub id: u64,
    proposals: mpsc::Sender<Proposal>,
    /// By the numbers of their entries.
    waiting: Arc<Mutex<BTreeMap<u64, Waiting>>>,
    standing: watch::Receiver<Standing>,
}

/// A part that is sent twice does no harm, so any error is tried again.
async fn append(log: &Log, entry: &Entry, name: Name) -> Result<u64, Problem> {
    let mut last = 0;
    for parts in entry.messages(name, LARGEST_PART.min(log.largest_message() / 2)).chunks(PARTS_AT_ONCE) {
        let start = Instant::now();
        last = loop {
            match log.append(parts).await {
                Ok(sequence) => break sequence,
                Err(error) if start.elapsed() >= PATIENCE => return Err(in_doubt(&error.to_string())),
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        };
    }
    Ok(last)
}

impl Proposer {
    pub fn start(log: Log, standing: watch::Receiver<Standing>, capacity: usize) -> Result<Self, Problem> {
        let (proposals, mut inbox) = mpsc::channel(capacity);
        let proposer = Self { id: fresh_number()?, proposals, waiting: Arc::default(), standing };
        let (id, waiting) = (proposer.id, proposer.waiting.clone());
        tokio::spawn(async move {
            let (mut group, mut names) = (Vec::new(), (1..).map(|number| Name { proposer: id, number }));
            while inbox.recv_many(&mut group, LARGEST_GROUP).await > 0 {
                let (mut commands, mut replies, mut others) = (Vec::new(), Vec::new(), Vec::new());
                for proposal in group.drain(..) {
                    match proposal {
                        Proposal::Write(command, reply) => (commands.push(command), replies.push(reply)).0,
                        Proposal::Entry(entry, reply) => others.push((entry, reply)),
                    }
                }
                if let Some(name) = names.next().filter(|_| !commands.is_empty()) {
                    locked(&waiting).insert(name.number, Waiting { replies, sequence: None });
                    match append(&log, &Entry::Writes(commands), name).await {
                        Ok(sequence) => locked(&waiting)
                            .get_mut(&name.number)
                            .into_iter()
                            .for_each(|one| one.sequence = Some(sequence)),
                        Err(problem) => {
                            let replies =
                                locked(&waiting).remove(&name.number).into_iter().flat_map(|one| one.replies);
                            replies.for_each(|reply| drop(reply.send(Err(problem.clone()))));
                        }
                    }
                }
                for ((entry, reply), name) in others.into_iter().zip(&mut names) {
                    let appended = append(&log, &entry, name).await;
                    reply.map(|reply| reply.send(appended));
                }
            }
        });
        Ok(proposer)
    }

    async fn ask<T>(&self, proposal: impl FnOnce(Reply<T>) -> Proposal) -> Result<T, Problem> {
        let ((reply, answer), mut standing) = (oneshot::channel(), self.standing.clone());
        let refusal = |now: &Standing| now.cut_off.as_deref().map(cut_off).or(now.failure.clone());
        refusal(&standing.borrow()).map_or(Ok(()), Err)?;
        self.proposals.try_send(proposal(reply)).map_err(|_| {
            Problem::busy(format!(
                "the model's queue is at its limit of {} requests",
                self.proposals.max_capacity()
            ))
        })?;
        tokio::pin!(answer);
        loop {
            // The standing changes with every message, so it is looked at only now and then.
            match (
                tokio::time::timeout(Duration::from_millis(500), &mut answer).await,
                refusal(&standing.borrow_and_update()),
            ) {
                (Ok(answer), _) => {
                    return answer.unwrap_or_else(|_| Err(in_doubt("this replica has lost track of it")));
                }
                (_, Some(problem)) => return Err(in_doubt(&problem.detail)),
                _ => {}
            }
        }
    }

    pub async fn write(&self, command: Command) -> Result<Outcome, Problem> {
        self.ask(|reply| Proposal::Write(command, reply)).await
    }

    pub async fn append(&self, entry: Entry) -> Result<u64, Problem> {
        self.ask(|reply| Proposal::Entry(entry, Some(reply))).await
    }

    /// For what is proposed again if it is still needed.
    pub fn offer(&self, entry: Entry) {
        let _ = self.proposals.try_send(Proposal::Entry(entry, None));
    }

    pub fn replies_to(&self, name: Name) -> Vec<Reply<Outcome>> {
        let own = (name.proposer == self.id).then(|| locked(&self.waiting).remove(&name.number));
        own.flatten().map_or(Vec::new(), |waiting| waiting.replies)
    }

    /// The newest message of those who wait.
    pub fn last_appended(&self) -> u64 {
        locked(&self.waiting).values().filter_map(|waiting| waiting.sequence).max().unwrap_or(0)
    }

    /// Lets go of those whose entries a snapshot has passed over.
    pub fn give_up_before(&self, applied: u64) {
        locked(&self.waiting).retain(|_, waiting| waiting.sequence.is_none_or(|sequence| sequence > applied));
    }
}
