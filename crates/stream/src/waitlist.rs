//! Predictions and rows that wait for their labels.
//!
//! They are not events yet. A thread that serves predictions adds to the list while the model's own takes
//! from it, so a prediction never waits for a repair.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use eddy_core::block::Place;
use eddy_core::{Block, Kind, Spec, codec};
use eddy_formats::write;
use eddy_store::ModelDir;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Error;
use crate::delivery::{Answer, Id};
use crate::joins::{self, JoinCounts, Joins};

const COUNTS_EVERY: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub asked: Timestamp,
    /// By its own time column, if it came among many rows.
    pub happened: Option<Timestamp>,
    /// A JSON object on one line.
    pub features: Box<str>,
    /// What it was told, and by which version.
    pub answer: Option<Answer>,
    pub version: u64,
}

/// The JSON of each target that is given, by name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Label(pub Vec<(String, String)>);

impl Label {
    pub fn of(block: &Block, row: usize) -> Option<Self> {
        let cells = block.layout.span(Kind::Target).filter_map(|column| {
            let value = write::value(block, row, Place::Number(column))?;
            Some((block.layout.numbers[column].name.clone(), serde_json::to_string(&value).ok()?))
        });
        Some(Self(cells.collect())).filter(|label| !label.0.is_empty())
    }
}

/// Appends `object` with `members`, which are JSON and win over those of the same names that it has.
pub fn write_with_members(out: &mut Vec<u8>, object: &str, members: &[(&str, &str)]) {
    let keys: Vec<_> = members.iter().map(|&(name, _)| Value::from(name).to_string()).collect();
    let mut rest = std::borrow::Cow::Borrowed(object);
    if (object.contains('\\') || keys.iter().any(|key| object.contains(key)))
        && let Ok(mut own) = serde_json::from_str::<BTreeMap<String, &RawValue>>(object)
        && members.iter().filter(|(name, _)| own.remove(*name).is_some()).count() > 0
    {
        rest = serde_json::to_string(&own).unwrap_or_default().into();
    }
    let rest = rest.get(1..).unwrap_or("}");
    let added = keys
        .iter()
        .zip(members)
        .map(|(key, (_, json))| format!("{key}:{json}"))
        .collect::<Vec<_>>()
        .join(",");
    let comma = if added.is_empty() || rest.trim() == "}" { "" } else { "," };
    ["{", &added, comma, rest].iter().for_each(|part| out.extend(part.as_bytes()));
}

impl Wait {
    /// Appends it as a row, with its label or else the default.
    pub(crate) fn write_line(&self, out: &mut Vec<u8>, spec: &Spec, label: Option<&Label>) {
        let default = Value::from(spec.default_target.as_deref()).to_string();
        let given = |name: &str| label?.0.iter().find(|(own, _)| own == name).map(|(_, json)| json.as_str());
        let targets: Vec<_> =
            spec.columns_of(Kind::Target).map(|name| (name, given(name).unwrap_or(&default))).collect();
        write_with_members(out, &self.features, &targets);
        out.push(b'\n');
    }
}

/// Changes are on disk after [`sync`](Self::sync).
pub struct Waits {
    pub(crate) joins: Joins,
    pub(crate) counts: JoinCounts,
    saved: (JoinCounts, Instant),
    most_open: u64,
    dir: ModelDir,
}

impl Waits {
    pub fn counts(&self) -> JoinCounts {
        JoinCounts { open: self.joins.count_open(), ..self.counts }
    }

    /// Returns what waits under the id already, and then changes nothing.
    pub fn open(&mut self, id: Id, wait: &Wait) -> Result<Option<Wait>, Error> {
        match self.joins.find(id) {
            Some(earlier) => Ok(Some(self.joins.body(earlier)?)),
            None => self.replace(id, wait, SignedDuration::ZERO, None).map(|()| None),
        }
    }

    /// Adds one that has waited for `age` already. It takes the place and the label of any with its id.
    pub fn replace(
        &mut self,
        id: Id,
        wait: &Wait,
        age: SignedDuration,
        mut label: Option<Label>,
    ) -> Result<(), Error> {
        if let Some(earlier) = self.joins.find(id) {
            label = label.or(self.joins.note(earlier)?);
            self.joins.withdraw(earlier)?;
            self.counts.replaced += 1;
        } else if self.joins.count_open() >= self.most_open {
            return Err(Error::TooManyWaiting(self.most_open));
        }
        let (number, since) = (self.joins.end(), wait.asked.as_microsecond() - age.as_micros() as i64);
        // They close in the order that they came.
        let since = self.joins.time(number.wrapping_sub(1)).map_or(since, |last| last.max(since));
        self.joins.open(id, since, &codec::to_vec(wait))?;
        Ok(label.map_or(Ok(()), |label| self.joins.annotate(number, &codec::to_vec(&label)))?)
    }

    /// For a model with no label window: drops those that came before `oldest`, and says how many.
    pub fn expire(&mut self, oldest: Timestamp) -> Result<u64, Error> {
        let joins = &mut self.joins;
        let is_over = |&number: &u64| {
            joins.is_withdrawn(number)
                || joins.time(number).is_some_and(|time| time < oldest.as_microsecond())
        };
        let (end, open) =
            (joins.closed() + (joins.closed()..).take_while(is_over).count() as u64, joins.count_open());
        joins.close_before(end)?;
        self.counts.unrewarded += open - joins.count_open();
        Ok(open - joins.count_open())
    }

    pub fn sync(&mut self) -> Result<(), Error> {
        self.joins.sync()?;
        if self.saved.1.elapsed() >= COUNTS_EVERY { self.save_counts() } else { Ok(()) }
    }

    /// [`sync`](Self::sync) does this only now and then.
    pub fn save_counts(&mut self) -> Result<(), Error> {
        if self.saved.0 != self.counts() {
            self.saved = (self.counts(), Instant::now());
            self.saved.0.write(&self.dir, 0)?;
        }
        Ok(())
    }
}

/// It is read from the disk when it is first needed, and again after a failure.
#[derive(Clone)]
pub struct Waitlist {
    dir: ModelDir,
    most_open: u64,
    waits: Arc<Mutex<Option<Waits>>>,
}

impl Waitlist {
    pub fn new(dir: &ModelDir, memory: u64) -> Self {
        Self { dir: dir.clone(), most_open: memory / joins::BYTES_EACH, waits: Arc::default() }
    }

    fn lock(&self) -> MutexGuard<'_, Option<Waits>> {
        self.waits.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Waits) -> Result<T, Error>) -> Result<T, Error> {
        let mut slot = self.lock();
        let mut waits = match slot.take() {
            Some(waits) => waits,
            None => {
                let (joins, (counts, _)) = (Joins::read(&self.dir, 0)?, JoinCounts::read(&self.dir));
                Waits {
                    joins,
                    counts,
                    saved: (counts, Instant::now()),
                    most_open: self.most_open,
                    dir: self.dir.clone(),
                }
            }
        };
        let outcome = work(&mut waits);
        *slot = Some(waits).filter(|_| !matches!(outcome, Err(Error::Store(_))));
        outcome
    }

    /// The same, but only if it has been read.
    pub fn if_open<T: Default>(&self, work: impl FnOnce(&mut Waits) -> Result<T, Error>) -> Result<T, Error> {
        if self.lock().is_none() { Ok(T::default()) } else { self.with(work) }
    }

    /// Lets go of its files, and keeps them from being opened again while the result is held.
    pub fn close(&self) -> Result<impl Sized, Error> {
        let mut slot = self.lock();
        slot.take().map_or(Ok(()), |mut waits| waits.sync().and_then(|()| waits.save_counts()))?;
        Ok(slot)
    }
}
