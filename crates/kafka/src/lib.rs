//! Kafka as a source and a sink.
//!
//! The model's journal says where to read from, and Kafka is only told afterwards. This crate carries records to a
//! [`Destination`], and `eddy_stream::topics` decides what they do. See `tests/tests/kafka/` at the root.
//!
//! | Module | Job |
//! | --- | --- |
//! | `settings` | The `[kafka]` table, and `kafka://` addresses |
//! | `client` | With the feature of that name: all that speaks to brokers |
//! | `absent` | Without it: says how to get it |

#[cfg(not(feature = "client"))]
mod absent;
#[cfg(feature = "client")]
mod client;
mod settings;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use eddy_core::Task;
use eddy_stream::topics::{Progress, Records, Taken};

#[cfg(not(feature = "client"))]
pub use absent::Cluster;
#[cfg(feature = "client")]
pub use client::Cluster;
pub use settings::{Feed, SCHEME, Settings};

/// No message holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The settings are at fault, or the build.
    #[error("{0}")]
    Unusable(String),
    #[error("cannot read from Kafka: {0}")]
    Kafka(String),
    #[error(
        "partition {partition} of `{topic}` no longer holds the record that was taken at offset {offset}: \
         the topic has been made anew, has lost records, or is another cluster's"
    )]
    Diverged { topic: String, partition: i32, offset: i64, generation: u32 },
    #[error(transparent)]
    Destination(Failure),
}

pub type Failure = Box<dyn std::error::Error + Send + Sync>;

eddy_core::named_enum! {
    /// What became of a record that was read, or of one that was to be written.
    pub enum Outcome {
        Taken = "taken",
        Rejected = "rejected",
        Repeated = "repeated",
        Tombstone = "tombstone",
        Written = "written",
        Unwritten = "unwritten",
    }
}

/// A model, as its consumers see it.
pub trait Destination: Sync {
    /// What has been journalled. It may be out of date, but never ahead.
    fn progress(&self, topic: &str) -> Result<Progress, Failure>;

    /// Returns once they are on disk.
    fn take(&self, records: Arc<Records>) -> Result<Taken, Failure>;

    fn count(&self, _topic: &str, _outcome: Outcome, _records: usize) {}

    fn lag(&self, _topic: &str, _records: i64) {}

    /// Called about once a second, with whether the brokers answer and the model takes what they send.
    fn pulse(&self, _is_well: bool) {}
}

/// One model's reading of its topics.
pub struct Run<'a> {
    pub model: &'a str,
    pub task: Task,
    pub feed: &'a Feed,
    pub destination: &'a dyn Destination,
    /// Go on after all that the topics held at the start.
    pub follows: bool,
    pub stop: &'a AtomicBool,
}
