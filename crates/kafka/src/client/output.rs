//! Writes predictions and rejected records, each at most once: they are known only once their records are journalled,
//! and those are never taken again.

use std::time::Duration;

use eddy_core::Task;
use eddy_stream::topics::{Predicted, Record, Records, Rejected, Taken};
use rdkafka::Message;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use serde_json::{Map, Value, json};

use super::voice::{Voice, speaks_through_its_voice};
use super::{Session, TICK};
use crate::{Error, Outcome};

/// So much of a rejected value is passed on, which keeps the message within what a broker takes.
const VALUE_BYTES: usize = 64 << 10;
const FLUSH_FOR: Duration = Duration::from_secs(10);

struct Tally<'a> {
    voice: Voice,
    session: &'a Session<'a>,
}

speaks_through_its_voice!(Tally<'_>);

impl Tally<'_> {
    fn lose(&self, topic: &str, error: &KafkaError) {
        self.voice.warn(format_args!("a record for `{topic}` was not written: {error}"));
        self.session.run.destination.count(topic, Outcome::Unwritten, 1);
    }
}

impl ProducerContext for Tally<'_> {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult, (): ()) {
        match outcome {
            Ok(message) => self.session.run.destination.count(message.topic(), Outcome::Written, 1),
            Err((error, message)) => self.lose(message.topic(), error),
        }
    }
}

fn prediction(Predicted { id, event, answer, version, .. }: &Predicted, task: Task) -> Value {
    let mut body =
        json!({ "id": id, "event": event, "prediction": answer.prediction(task), "version": version });
    for (name, pairs) in [("probabilities", &answer.probabilities), ("filled", &answer.filled)] {
        if !pairs.is_empty() {
            body[name] =
                pairs.iter().map(|(key, value)| (key.clone(), json!(value))).collect::<Map<_, _>>().into();
        }
    }
    body
}

fn rejection(Rejected { event, reason, .. }: &Rejected, record: Record) -> Value {
    let value = record.value.unwrap_or_default();
    json!({ "event": event, "reason": reason, "value": String::from_utf8_lossy(&value[..value.len().min(VALUE_BYTES)]) })
}

pub struct Output<'a> {
    session: &'a Session<'a>,
    producer: Option<BaseProducer<Tally<'a>>>,
    voice: Voice,
}

impl<'a> Output<'a> {
    pub fn new(session: &'a Session) -> Result<Self, Error> {
        let (feed, voice) = (session.run.feed, || session.cluster.voice(session.run.model));
        // Its retries then neither repeat nor reorder, and a key goes where Java's producers would send it.
        let defaults = [("enable.idempotence", "true"), ("partitioner", "murmur2_random")];
        let is_needed = feed.predictions.is_some() || feed.rejected.is_some();
        let producer =
            is_needed.then(|| session.cluster.connect(&defaults, Tally { voice: voice(), session }));
        Ok(Self { session, producer: producer.transpose()?, voice: voice() })
    }

    /// While its queue is full it waits, which holds the reading up too.
    fn send(&self, topic: &str, (records, index): (&Records, usize), mut body: Value) {
        let (Some(producer), source) = (&self.producer, records.get(index)) else { return };
        (body["topic"], body["partition"], body["offset"]) =
            (json!(records.topic), json!(source.partition), json!(source.offset));
        let text = body.to_string();
        let mut record = BaseRecord { key: source.key, ..BaseRecord::to(topic).payload(&text) };
        while let Err((error, unsent)) = producer.send(record) {
            if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) || !self.session.goes_on() {
                return producer.context().lose(topic, &error);
            }
            producer.poll(TICK);
            record = unsent;
        }
    }

    pub fn write(&self, records: &Records, taken: &Taken) {
        let (feed, task) = (self.session.run.feed, self.session.run.task);
        if let Some(topic) = &feed.predictions {
            taken
                .predictions
                .iter()
                .for_each(|one| self.send(topic, (records, one.record), prediction(one, task)));
        }
        for one in &taken.rejected {
            let record @ Record { partition, offset, .. } = records.get(one.record);
            // One that has a number is in the journal, and is reported as any rejected row is.
            if one.event.is_none() {
                let (topic, reason) = (&records.topic, one.reason.escape_debug());
                self.voice.warn(format_args!(
                    "offset {offset} of partition {partition} of `{topic}` is rejected: {reason}"
                ));
            }
            feed.rejected
                .iter()
                .for_each(|topic| self.send(topic, (records, one.record), rejection(one, record)));
        }
    }

    /// Hears what became of the records that were sent, until the run ends. Fails if none can be sent any more.
    pub fn listen(&self) -> Result<(), Error> {
        while self.session.goes_on() {
            let Some(producer) = &self.producer else {
                std::thread::sleep(TICK);
                continue;
            };
            producer.poll(TICK);
            if let Some((_, reason)) = producer.client().fatal_error() {
                return Err(self.voice.failure(reason));
            }
        }
        Ok(())
    }

    /// What is left after it is counted as unwritten, when the producer is dropped.
    pub fn flush(&self) {
        self.producer.iter().for_each(|producer| drop(producer.flush(FLUSH_FOR)));
    }
}
