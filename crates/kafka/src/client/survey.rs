//! Watches where the topics end. It has a client of its own, so that its questions never queue behind a fetch.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use super::reader::offsets_in;
use super::voice::Voice;
use super::{Offsets, Session, TICK, Topic, lock};
use crate::Error;

const EVERY: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(10);
/// A run that is meant to end gives up on brokers that have been silent for this long.
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);

/// A topic's bounds, as they were no earlier than `time`.
#[derive(Clone)]
struct Extent {
    time: i64,
    ends: Offsets,
    /// What needs no reading here: it has been deleted, or another member of the group has taken it.
    passed: Offsets,
}

struct Watched<'a> {
    topic: &'a Topic<'a>,
    newest: Extent,
    /// The one that is being caught up with. It stays until it has been, so that a busy topic is too.
    goal: Extent,
}

impl Watched<'_> {
    /// How many offsets lie between `reached` and the ends of `extent`.
    fn short_of(&self, extent: &Extent, reached: &Offsets) -> i64 {
        let done = |partition| reached.get(partition).max(self.newest.passed.get(partition)).copied();
        extent.ends.iter().map(|(partition, end)| (end - done(partition).unwrap_or(0)).max(0)).sum()
    }

    fn lag(&self) -> i64 {
        let journalled =
            self.topic.start.partitions.iter().map(|(&partition, last)| (partition, last.offset + 1));
        self.short_of(&self.newest, &journalled.chain(lock(&self.topic.reached).clone()).collect())
    }

    /// Returns whether all that the topic held at the start has been taken.
    fn follow(&mut self) -> bool {
        if self.short_of(&self.goal, &lock(&self.topic.reached)) == 0 {
            self.topic.complete_at.store(self.goal.time, Ordering::Relaxed);
            self.goal.clone_from(&self.newest);
        }
        self.topic.complete_at.load(Ordering::Relaxed) > 0
    }
}

pub struct Survey<'a> {
    session: &'a Session<'a>,
    client: BaseConsumer<Voice>,
    watched: Vec<Watched<'a>>,
}

impl<'a> Survey<'a> {
    /// Fails if a topic cannot be reached, or is shorter than the journal says.
    pub fn start(session: &'a Session) -> Result<Self, Error> {
        let group = [("group.id", session.group.as_str()), ("enable.auto.commit", "false")];
        let defaults = if session.run.feed.shared { &group[..] } else { &[] };
        let client = session.cluster.connect(defaults, session.cluster.voice(session.run.model))?;
        let mut survey = Self { session, client, watched: Vec::new() };
        for topic in &session.topics {
            let newest = survey.measure(topic)?;
            for (&partition, last) in &topic.start.partitions {
                if newest.ends.get(&partition).is_none_or(|&end| end <= last.offset) {
                    return Err(topic.diverged(partition, last.offset));
                }
            }
            survey.watched.push(Watched { topic, goal: newest.clone(), newest });
        }
        Ok(survey)
    }

    fn hear_complaints(&self) {
        // Lines of its log end a poll too, so an empty one does not show that the queue is.
        while self.client.poll(Duration::from_millis(1)).is_some() {}
    }

    fn ask(&self, topic: &Topic) -> KafkaResult<(Extent, Offsets)> {
        let time = Timestamp::now().as_millisecond();
        let metadata = self.client.fetch_metadata(Some(topic.name), TIMEOUT)?;
        let count = match metadata.topics().first().map(|found| (found.error(), found.partitions().len())) {
            Some((None, count @ 1..)) => count,
            Some((Some(error), _)) => return Err(KafkaError::MetadataFetch(error.into())),
            _ => return Err(KafkaError::MetadataFetch(RDKafkaErrorCode::UnknownTopicOrPartition)),
        };
        topic.partitions.store(count, Ordering::Relaxed);
        let all_at = |offset| {
            let mut list = TopicPartitionList::new();
            list.add_partition_range(topic.name, 0, count as i32 - 1);
            list.set_all_offsets(offset).map(|()| list)
        };
        // As times, these two ask for the bounds, in one request to each broker.
        let bound = |which| {
            let offsets = offsets_in(&self.client.offsets_for_times(all_at(which)?, TIMEOUT)?);
            (offsets.len() == count)
                .then_some(offsets)
                .ok_or(KafkaError::MetadataFetch(RDKafkaErrorCode::LeaderNotAvailable))
        };
        let committed = match self.session.run.feed.shared {
            true => offsets_in(&self.client.committed_offsets(all_at(Offset::Invalid)?, TIMEOUT)?),
            false => Offsets::new(),
        };
        Ok((Extent { time, passed: bound(Offset::Beginning)?, ends: bound(Offset::End)? }, committed))
    }

    fn measure(&self, topic: &Topic) -> Result<Extent, Error> {
        let asked = self.ask(topic);
        self.hear_complaints();
        let (mut extent, committed) = asked
            .map_err(|error| self.client.context().failure(format_args!("`{}`: {error}", topic.name)))?;
        if self.session.run.feed.shared {
            // What a group has committed counts only where the journal shows that the group is this model's.
            for (partition, last) in self.session.progress_now(topic)?.partitions {
                let passed = extent.passed.entry(partition).or_default();
                *passed =
                    committed.get(&partition).map_or(0, |&offset| offset).max(last.offset + 1).max(*passed);
            }
        }
        Ok(extent)
    }

    fn renew(&mut self) -> Result<(), Error> {
        for at in 0..self.watched.len() {
            self.watched[at].newest = self.measure(self.watched[at].topic)?;
        }
        Ok(())
    }

    fn report(&self, has_answered: bool) {
        let destination = self.session.run.destination;
        self.watched.iter().for_each(|one| destination.lag(one.topic.name, one.lag()));
        let is_refused = self.watched.iter().any(|one| one.topic.is_refused.load(Ordering::Relaxed));
        destination.pulse(has_answered && !is_refused);
    }

    pub fn run(mut self) -> Result<(), Error> {
        let (follows, mut asked, mut answered) = (self.session.run.follows, Instant::now(), Instant::now());
        self.report(true);
        while self.session.goes_on() {
            let unfinished = self.watched.iter_mut().map(Watched::follow).filter(|is_done| !is_done).count();
            if unfinished == 0 && !follows {
                break;
            } else if asked.elapsed() >= EVERY {
                let renewed = self.renew();
                asked = Instant::now();
                self.report(renewed.is_ok());
                match renewed {
                    Ok(()) => answered = asked,
                    Err(error @ Error::Kafka(_)) if follows || answered.elapsed() < GIVE_UP_AFTER => {
                        self.client.context().warn(error)
                    }
                    Err(error) => return Err(error),
                }
            }
            std::thread::sleep(TICK);
        }
        Ok(())
    }
}
