//! A topic's first records, from which a new model's spec is guessed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use eddy_core::Task;
use eddy_stream::topics::{Progress, Records, Taken};

use super::{Cluster, Session, lock};
use crate::{Destination, Error, Failure, Feed, Run};

const ENOUGH_BYTES: usize = 1 << 20;

struct Sample<'a> {
    lines: Mutex<Vec<u8>>,
    is_enough: AtomicBool,
    stop: &'a AtomicBool,
}

impl Destination for Sample<'_> {
    fn progress(&self, _: &str) -> Result<Progress, Failure> {
        Ok(Progress::default())
    }

    fn take(&self, records: Arc<Records>) -> Result<Taken, Failure> {
        let mut lines = lock(&self.lines);
        // Anything else might make the sample pass for another format.
        let objects = records.iter().filter(|record| {
            record.value.is_some_and(|value| serde_json::from_slice::<serde_json::Map<_, _>>(value).is_ok())
        });
        for record in objects {
            if record.write_line(&mut lines).is_ok() && lines.len() >= ENOUGH_BYTES {
                self.is_enough.store(true, Ordering::Relaxed);
                break;
            }
        }
        Ok(Taken { through: records.len(), ..Taken::default() })
    }

    fn pulse(&self, _: bool) {
        self.is_enough.fetch_or(self.stop.load(Ordering::Relaxed), Ordering::Relaxed);
    }
}

impl Cluster {
    /// Lines of JSON, or none if the topic has no objects. It commits nothing.
    pub fn sample(&self, topic: &str, stop: &AtomicBool) -> Result<Vec<u8>, Error> {
        let sample = Sample { lines: Mutex::default(), is_enough: false.into(), stop };
        let feed = &Feed { events: Some(topic.into()), ..Feed::default() };
        let run = Run {
            model: "sample",
            task: Task::Classify,
            feed,
            destination: &sample,
            follows: false,
            stop: &sample.is_enough,
        };
        Session { commits: false, ..Session::new(self, &run)? }.run()?;
        Ok(std::mem::take(&mut lock(&sample.lines)))
    }
}
