//! The two other parties of `tests/bench/kafka.py`.
//!
//! `kafka_peer broker FILE CODEC` serves a file's lines as the topic `events`, from a mock cluster on loopback. It
//! prints its address, and ends with its standard input. `kafka_peer count ADDRESS RECORDS` is a bare consumer.

use std::error::Error;
use std::io::{self, Read};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

const TOPIC: &str = "events";
/// The mock keeps only the last 5 MiB of each.
const PARTITIONS: i32 = 128;
const TIMEOUT: Duration = Duration::from_secs(30);

fn broker(file: &str, codec: &str) -> Result<(), Box<dyn Error>> {
    let cluster = MockCluster::new(1)?;
    cluster.create_topic(TOPIC, PARTITIONS, 1)?;
    let producer: BaseProducer = ClientConfig::new()
        .set("bootstrap.servers", cluster.bootstrap_servers())
        .set("compression.codec", codec)
        .set("linger.ms", "100")
        .create()?;
    let text = std::fs::read_to_string(file)?;
    for (line, index) in text.lines().zip(0..) {
        let record = BaseRecord::<(), _>::to(TOPIC).partition(index / 500 % PARTITIONS).payload(line);
        producer.send(record).map_err(|(error, _)| error)?;
        if (index + 1) % (500 * PARTITIONS) == 0 {
            producer.flush(TIMEOUT)?;
        }
    }
    producer.flush(TIMEOUT)?;
    println!("{}", cluster.bootstrap_servers());
    Ok(io::stdin().read_to_end(&mut Vec::new()).map(drop)?)
}

/// It fetches as Eddy does, which is faster than librdkafka's defaults.
fn count(address: &str, records: usize) -> Result<(), Box<dyn Error>> {
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", address)
        .set("group.id", "bare")
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("fetch.queue.backoff.ms", "10")
        .set("fetch.wait.max.ms", "100")
        .create()?;
    let mut list = TopicPartitionList::new();
    list.add_partition_range(TOPIC, 0, PARTITIONS - 1);
    list.set_all_offsets(Offset::Beginning)?;
    consumer.assign(&list)?;
    for _ in 0..records {
        consumer.poll(TIMEOUT).ok_or("the topic has too few records")??;
    }
    // Closing takes a while, and is not part of counting.
    std::process::exit(0)
}

fn main() -> Result<(), Box<dyn Error>> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [verb, file, codec] if verb == "broker" => broker(file, codec),
        [verb, address, records] if verb == "count" => count(address, records.parse()?),
        _ => Err("usage: kafka_peer broker FILE CODEC | count ADDRESS RECORDS".into()),
    }
}
