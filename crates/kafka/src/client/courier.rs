//! Hands batches to the model in order. Only then does it write their outputs, and commit their offsets.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use eddy_stream::topics::{Records, Role, Taken};
use jiff::Timestamp;

use super::output::Output;
use super::reader::{Parcel, Reader};
use super::{Session, TICK, Topic, lock};
use crate::{Error, Outcome};

const USUAL_PATIENCE_MS: i64 = 5000;
/// How soon records that were left are offered again.
const RETRY_AFTER: Duration = Duration::from_millis(250);

pub struct Courier<'a> {
    pub session: &'a Session<'a>,
    pub topic: &'a Topic<'a>,
    pub reader: &'a Reader<'a>,
    pub output: &'a Output<'a>,
}

impl Courier<'_> {
    /// The time up to which the events must have been taken, before an unknown id among these labels is final.
    fn events_needed_until(&self, labels: &Records) -> i64 {
        let patience = self.session.run.feed.label_patience;
        let newest = labels.iter().map(|label| label.time).max().unwrap_or(0);
        newest.clamp(1, Timestamp::now().as_millisecond())
            + patience.map_or(USUAL_PATIENCE_MS, |patience| patience.0.as_millis() as i64)
    }

    fn role(&self, needed_until: i64) -> Role {
        match &self.session.topics[..] {
            [events, _] if events.name != self.topic.name => {
                Role::Labels { may_be_early: events.complete_at.load(Ordering::Relaxed) < needed_until }
            }
            _ => self.topic.role,
        }
    }

    fn count(&self, taken: &Taken) {
        let (&Taken { through, repeated, tombstones, .. }, rejected) = (taken, taken.rejected.len());
        for (outcome, records) in [
            (Outcome::Taken, through - repeated - tombstones - rejected),
            (Outcome::Rejected, rejected),
            (Outcome::Repeated, repeated),
            (Outcome::Tombstone, tombstones),
        ] {
            self.session.run.destination.count(self.topic.name, outcome, records);
        }
    }

    /// Returns whether all were taken, which they are unless the run ends first.
    fn deliver(&self, mut records: Records) -> Result<bool, Error> {
        let needed_until = self.events_needed_until(&records);
        records.role = self.role(needed_until);
        let mut records = Arc::new(records);
        while !records.is_empty() && self.session.goes_on() {
            let taken = self.session.run.destination.take(records.clone()).map_err(Error::Destination)?;
            // That is also what becomes of all records of a generation that is over.
            if taken.repeated == records.len() {
                self.session.progress_now(self.topic)?;
            }
            self.count(&taken);
            self.output.write(&records, &taken);
            self.topic.is_refused.store(taken.refusal.is_some(), Ordering::Relaxed);
            match taken.refusal {
                Some(reason) if !self.session.run.follows => return Err(Error::Destination(reason.into())),
                Some(reason) => {
                    self.reader.voice().warn(format_args!("`{}` is held up: {reason}", self.topic.name))
                }
                None if taken.through == records.len() => return Ok(true),
                None => {}
            }
            let since = Instant::now();
            while self.session.goes_on()
                && since.elapsed() < RETRY_AFTER
                && self.role(needed_until) == records.role
            {
                std::thread::sleep(TICK);
            }
            records = Arc::new(records.after(taken.through, self.role(needed_until)));
        }
        Ok(records.is_empty())
    }

    pub fn run(self, parcels: Receiver<Parcel>) -> Result<(), Error> {
        for Parcel { records, mut positions } in parcels {
            if !self.deliver(records)? {
                break;
            }
            let reached = lock(&self.topic.reached).clone();
            positions.retain(|partition, position| reached.get(partition) < Some(position));
            if self.session.commits && !positions.is_empty() {
                self.reader.commit(&positions);
            }
            lock(&self.topic.reached).extend(positions);
        }
        Ok(())
    }
}
