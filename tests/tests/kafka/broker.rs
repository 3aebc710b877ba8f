//! librdkafka's mock cluster, which speaks the real protocol on loopback.

use std::time::Duration;

use eddy_tests::{Value, wait_until};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

pub const PARTITIONS: i32 = 3;
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Broker {
    producer: BaseProducer,
    pub cluster: MockCluster<'static, DefaultProducerContext>,
    pub address: String,
}

fn all_of(topic: &str) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    list.add_partition_range(topic, 0, PARTITIONS - 1);
    list
}

impl Broker {
    pub fn new() -> Self {
        Self::with(&[])
    }

    /// It has the topics `events`, `labels`, `predictions` and `rejected`. The properties are its producer's.
    pub fn with(properties: &[(&str, &str)]) -> Self {
        let cluster = MockCluster::new(1).unwrap();
        for topic in ["events", "labels", "predictions", "rejected"] {
            cluster.create_topic(topic, PARTITIONS, 1).unwrap();
        }
        let (address, mut config) = (cluster.bootstrap_servers(), ClientConfig::new());
        for &(key, value) in
            [("bootstrap.servers", &*address), ("enable.idempotence", "true")].iter().chain(properties)
        {
            config.set(key, value);
        }
        Self { producer: config.create().unwrap(), cluster, address }
    }

    /// Each is keyed by its place in the list, and `None` is a tombstone.
    pub fn send_raw<'a>(&self, topic: &str, records: impl IntoIterator<Item = (i32, Option<&'a [u8]>)>) {
        for (index, (partition, payload)) in records.into_iter().enumerate() {
            let key = index.to_string();
            self.producer
                .send(BaseRecord { payload, ..BaseRecord::to(topic).partition(partition).key(&key) })
                .unwrap();
        }
        self.producer.flush(TIMEOUT).unwrap();
    }

    /// Deals them out to the partitions.
    pub fn send(&self, topic: &str, values: impl IntoIterator<Item = Value>) {
        let texts: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
        self.send_raw(topic, (0..PARTITIONS).cycle().zip(texts.iter().map(|text| Some(text.as_bytes()))));
    }

    fn consumer(&self, group: &str) -> BaseConsumer {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", &self.address)
            .set("group.id", group)
            .set("enable.auto.commit", "false");
        config.create().unwrap()
    }

    /// Waits for `count` records, and checks that the topic has no more. Each value is given its `key`.
    pub fn read(&self, topic: &str, count: usize) -> Vec<Value> {
        let (consumer, mut list, mut values) = (self.consumer("test"), all_of(topic), Vec::new());
        list.set_all_offsets(Offset::Beginning).unwrap();
        consumer.assign(&list).unwrap();
        wait_until("the records have been written", || {
            while let Some(Ok(message)) = consumer.poll(Duration::from_millis(10)) {
                let mut value: Value = serde_json::from_slice(message.payload().unwrap()).unwrap();
                value["key"] = String::from_utf8_lossy(message.key().unwrap()).into();
                values.push(value);
            }
            (values.len() >= count).then_some(())
        });
        let end = |partition| consumer.fetch_watermarks(topic, partition, TIMEOUT).unwrap().1;
        assert_eq!((0..PARTITIONS).map(end).sum::<i64>(), count as i64, "{values:#?}");
        values
    }

    /// The sum of the offsets that the model `m` has committed.
    pub fn committed(&self, topic: &str) -> u64 {
        let list = self.consumer("eddy-m").committed_offsets(all_of(topic), TIMEOUT).unwrap();
        list.elements().iter().map(|one| one.offset().to_raw().unwrap().max(0) as u64).sum()
    }
}
