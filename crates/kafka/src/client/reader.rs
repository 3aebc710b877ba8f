//! Reads a topic into batches, from where the journal says.
//!
//! A partition is read from the last record that was taken, and not from the next. If that record is
//! another, or the offsets go back, the log is not the one that the journal knows.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{SyncSender, TrySendError};
use std::time::{Duration, Instant};

use eddy_stream::topics::{Last, Record, Records, Role};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::voice::{Voice, speaks_through_its_voice};
use super::{Offsets, Session, TICK, Topic, lock};
use crate::Error;

/// Each batch costs one sync, and the model does nothing else while it takes one.
const BATCH_BYTES: usize = 8 << 20;
const MOST_EVENTS: usize = 65_536;
/// A label that is early sends those after it round again.
const MOST_LABELS: usize = 4096;
/// A batch that is not full goes once the model is free, and it has waited this long or nothing more comes.
const LINGER: Duration = Duration::from_millis(50);

pub struct Parcel {
    pub records: Records,
    /// Where reading stood after them. It passes the markers of transactions, which are not records.
    pub positions: Offsets,
}

/// What the next record of a partition must be.
#[derive(Clone, Copy)]
enum Expected {
    Any,
    Again(Last),
    After(i64),
}

/// The partitions that reading has just been started on.
type Assigned = Result<Vec<(i32, Expected)>, Error>;

struct Member<'a> {
    voice: Voice,
    session: &'a Session<'a>,
    topic: &'a Topic<'a>,
    assigned: Mutex<Vec<Assigned>>,
}

speaks_through_its_voice!(Member<'_>);

impl Member<'_> {
    fn assign(&self, partitions: Vec<i32>, assign: impl FnOnce(&TopicPartitionList) -> KafkaResult<()>) {
        let start = || {
            let (progress, mut list) = (self.session.progress_now(self.topic)?, TopicPartitionList::new());
            let mut expected = Vec::new();
            for partition in partitions {
                let last = progress.partitions.get(&partition).copied();
                let from = last.map_or(Offset::Beginning, |last| Offset::Offset(last.offset));
                list.add_partition_offset(self.topic.name, partition, from)
                    .map_err(|error| self.voice.failure(error))?;
                expected.push((partition, last.map_or(Expected::Any, Expected::Again)));
            }
            assign(&list).map(|()| expected).map_err(|error| self.voice.failure(error))
        };
        let assigned = start();
        lock(&self.assigned).push(assigned);
    }
}

impl ConsumerContext for Member<'_> {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, kind: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let is_incremental = matches!(consumer.rebalance_protocol(), RebalanceProtocol::Cooperative);
        if kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            let partitions: Vec<_> = list.elements().iter().map(|one| one.partition()).collect();
            tracing::info!(
                model = self.session.run.model,
                "reads partitions {partitions:?} of `{}`",
                self.topic.name
            );
            self.assign(partitions, |list| {
                if is_incremental { consumer.incremental_assign(list) } else { consumer.assign(list) }
            });
        } else if let Err(error) =
            if is_incremental { consumer.incremental_unassign(list) } else { consumer.unassign() }
        {
            self.voice.warn(error);
        }
    }

    fn commit_callback(&self, outcome: KafkaResult<()>, _: &TopicPartitionList) {
        if let Err(error) = outcome {
            self.voice.warn(format_args!(
                "offsets were not committed, which only makes the group's lag look larger: {error}"
            ));
        }
    }
}

/// Leaves out the partitions that have no offset yet.
pub fn offsets_in(list: &TopicPartitionList) -> Offsets {
    let known = |one: rdkafka::topic_partition_list::TopicPartitionListElem| match one.offset() {
        Offset::Offset(offset) => Some((one.partition(), offset)),
        _ => None,
    };
    list.elements().into_iter().filter_map(known).collect()
}

pub struct Reader<'a> {
    consumer: BaseConsumer<Member<'a>>,
}

impl<'a> Reader<'a> {
    pub fn new(session: &'a Session, topic: &'a Topic) -> Result<Self, Error> {
        let defaults = [
            ("group.id", session.group.as_str()),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("auto.offset.reset", "earliest"),
            // By default it rests for a second whenever its queue has been full.
            ("fetch.queue.backoff.ms", "10"),
            ("fetch.wait.max.ms", "100"),
        ];
        let member = Member {
            voice: session.cluster.voice(session.run.model),
            session,
            topic,
            assigned: Mutex::default(),
        };
        let consumer: BaseConsumer<_> = session.cluster.connect(&defaults, member)?;
        if session.run.feed.shared {
            consumer.subscribe(&[topic.name]).map_err(|error| consumer.context().voice.failure(error))?;
        }
        Ok(Self { consumer })
    }

    pub fn voice(&self) -> &Voice {
        &self.consumer.context().voice
    }

    /// Nothing waits for it, since only other tools read what is committed.
    pub fn commit(&self, positions: &Offsets) {
        let (topic, mut list) = (self.consumer.context().topic.name, TopicPartitionList::new());
        let listed = positions.iter().try_for_each(|(&partition, &offset)| {
            list.add_partition_offset(topic, partition, Offset::Offset(offset))
        });
        if let Err(error) = listed.and_then(|()| self.consumer.commit(&list, CommitMode::Async)) {
            self.voice().warn(error);
        }
    }

    fn check(&self, record: &Record, expected: Expected) -> Result<(), Error> {
        let (Member { session, topic, .. }, &Record { partition, offset, .. }) =
            (&**self.consumer.context(), record);
        match expected {
            Expected::After(last) if offset <= last => Err(topic.diverged(partition, last)),
            Expected::Again(last)
                if offset < last.offset || offset == last.offset && record.digest() != last.digest =>
            {
                Err(topic.diverged(partition, last.offset))
            }
            Expected::Again(last) if offset > last.offset + 1 => {
                let (first, last, name) = (last.offset + 1, offset - 1, topic.name);
                tracing::warn!(
                    model = session.run.model,
                    "offsets {first}-{last} of partition {partition} of `{name}` were deleted before they were read"
                );
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Adds records to `batch` until it is full, or none comes for a tick. Returns whether it is full.
    fn fill(&self, batch: &mut Records, expected: &mut BTreeMap<i32, Expected>) -> Result<bool, Error> {
        let most = if matches!(batch.role, Role::Events { .. }) { MOST_EVENTS } else { MOST_LABELS };
        let start = Instant::now();
        while batch.len() < most && batch.size() < BATCH_BYTES {
            let message = match self.consumer.poll(TICK) {
                Some(Ok(message)) => message,
                Some(Err(fatal @ KafkaError::MessageConsumptionFatal(_))) => {
                    return Err(self.voice().failure(fatal));
                }
                // A rebalance ends a poll too, so its partitions are known before any of their records come.
                None | Some(Err(_)) => return Ok(false),
            };
            let (partition, offset, time) =
                (message.partition(), message.offset(), message.timestamp().to_millis());
            let record = Record {
                partition,
                offset,
                time: time.unwrap_or(0),
                key: message.key(),
                value: message.payload(),
            };
            let before = expected.insert(partition, Expected::After(offset)).unwrap_or(Expected::Any);
            self.check(&record, before)?;
            if !matches!(before, Expected::Again(last) if last.offset == offset) {
                batch.push(record);
            }
            // A clock costs too much to read for each record of a flood.
            if (batch.len() < 64 || batch.len().is_multiple_of(64)) && start.elapsed() >= LINGER {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn run(&self, parcels: SyncSender<Parcel>) -> Result<(), Error> {
        let member @ Member { session, topic, .. } = &**self.consumer.context();
        let mut records = Records::new(topic.name, topic.start.generation, topic.role);
        let (mut expected, mut partitions, mut sent) = (BTreeMap::new(), 0, Offsets::new());
        while session.goes_on() {
            let count = topic.partitions.load(Ordering::Relaxed);
            if !session.run.feed.shared && std::mem::replace(&mut partitions, count) != count {
                member.assign((0..count as i32).collect(), |list| self.consumer.assign(list));
            }
            for assigned in std::mem::take(&mut *lock(&member.assigned)) {
                expected.extend(assigned?);
            }
            let is_full = self.fill(&mut records, &mut expected)?;
            let positions =
                offsets_in(&self.consumer.position().map_err(|error| self.voice().failure(error))?);
            if records.is_empty() && positions == sent {
                continue;
            }
            let (next, parcel) = (records.successor(), Parcel { records, positions: positions.clone() });
            let refused = match is_full {
                true => parcels.send(parcel).err().map(|gone| gone.0),
                false => parcels
                    .try_send(parcel)
                    .err()
                    .map(|(TrySendError::Full(one) | TrySendError::Disconnected(one))| one),
            };
            sent = if refused.is_none() { positions } else { sent };
            records = refused.map_or(next, |parcel| parcel.records);
        }
        Ok(())
    }
}
