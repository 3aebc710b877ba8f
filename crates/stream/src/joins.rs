//! Answers that wait for their labels or rewards, in order, in a journal of their own.
//!
//! Only an index is in memory, so a join takes [`BYTES_EACH`] however large it is. What it holds is
//! read back when it is needed. The owner says what the bytes mean, and what time it is.

use std::collections::VecDeque;

use eddy_core::codec;
use eddy_store::journal::{self, Frames, Journal, Mark};
use eddy_store::{ModelDir, StoreError, files};
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use crate::delivery::Id;

/// About how much memory a join takes.
pub const BYTES_EACH: u64 = 64;
/// How much one model's may take, unless that is set.
pub const USUAL_MEMORY: u64 = 1 << 30;
const SEGMENT_BYTES: u64 = 16 << 20;
/// Closed joins are forgotten early once they take this much disk, which has to be read at each start.
const REMEMBERED_BYTES: u64 = 512 << 20;
/// In place of a note's position. A frame of `ClosedBefore` is always the first.
const NO_NOTE: u64 = 0;
const WITHDRAWN: u64 = u64::MAX;

eddy_core::named_enum! {
    /// What became of a label, a reward or an activation.
    pub enum Receipt {
        Accepted = "accepted",
        /// One has come already, which stands.
        Repeated = "repeated",
        /// Its window has closed.
        Late = "late",
        Unknown = "unknown",
    }
}

#[derive(Serialize, Deserialize)]
enum Entry<'a> {
    Opened {
        number: u64,
        id: Id,
        time: i64,
        #[serde(with = "serde_bytes")]
        body: &'a [u8],
    },
    /// It replaces any earlier note.
    Noted(u64, #[serde(with = "serde_bytes")] &'a [u8]),
    /// Closed out of turn, and its id is free again.
    Withdrawn(u64),
    ClosedBefore(u64),
}

struct Slot {
    id: Id,
    time: i64,
    /// The positions of its frames.
    body: u64,
    note: u64,
}

/// Joins are numbered from 0 in the order that they were opened. Changes are on disk after [`sync`](Self::sync).
pub struct Joins {
    dir: ModelDir,
    journal: Option<Journal>,
    /// For bodies and for notes, which lie apart.
    readers: [Option<Frames>; 2],
    segments: Vec<u64>,
    slots: VecDeque<Slot>,
    /// The number of the first slot, and of the first that is not closed.
    first: u64,
    closed: u64,
    open: u64,
    numbers: HashTable<u64>,
    /// How many closed joins can still be found.
    remembered: u64,
    frame: Vec<u8>,
}

impl Joins {
    pub fn read(model: &ModelDir, remembered: u64) -> Result<Self, StoreError> {
        let (dir, (journal, readers, segments, slots, numbers, frame)) = (model.joins(), Default::default());
        let mut joins = Self {
            dir,
            journal,
            readers,
            segments,
            slots,
            first: 0,
            closed: 0,
            open: 0,
            numbers,
            remembered,
            frame,
        };
        if !joins.dir.exists() {
            return Ok(joins);
        }
        let (lock, first) =
            (joins.dir.lock()?, journal::segment_starts(&joins.dir)?.first().copied().unwrap_or(0));
        let (mut frames, mut payload) = (Frames::open(&joins.dir, first)?, Vec::new());
        while let Some(position) = frames.next(&mut payload)? {
            joins.enter(&codec::read(&payload).map_err(|error| frames.damage(error))?, position);
        }
        joins.journal =
            Some(Journal::resume(&joins.dir, lock, Mark { synced: frames.position(), checkpoint: first })?);
        joins.segments = journal::segment_starts(&joins.dir)?;
        Ok(joins)
    }

    /// The number that the next join will have.
    pub fn end(&self) -> u64 {
        self.first + self.slots.len() as u64
    }

    /// The number of the first join that has not been closed in its turn.
    pub fn closed(&self) -> u64 {
        self.closed
    }

    pub fn count_open(&self) -> u64 {
        self.open
    }

    fn slot(&self, number: u64) -> Option<&Slot> {
        self.slots.get(usize::try_from(number.checked_sub(self.first)?).ok()?)
    }

    pub fn find(&self, id: Id) -> Option<u64> {
        self.numbers.find(id.short(), |&number| self.slot(number).is_some_and(|slot| slot.id == id)).copied()
    }

    pub fn id(&self, number: u64) -> Option<Id> {
        self.slot(number).map(|slot| slot.id)
    }

    /// The number of the first join that was opened after `time`.
    pub fn opened_by(&self, time: i64) -> u64 {
        self.first + self.slots.partition_point(|slot| slot.time <= time) as u64
    }

    /// When a join was opened.
    pub fn time(&self, number: u64) -> Option<i64> {
        self.slot(number).map(|slot| slot.time)
    }

    fn unlist(&mut self, number: u64, id: Id) {
        let _ = self.numbers.find_entry(id.short(), |&other| other == number).map(|entry| entry.remove());
    }

    fn enter(&mut self, entry: &Entry, position: u64) {
        match *entry {
            Entry::Opened { number, id, time, .. } => {
                // A segment that has been trimmed may have held the ones before it.
                if self.slots.is_empty() {
                    (self.first, self.closed) = (number, number);
                }
                self.find(id).inspect(|&forgotten| self.unlist(forgotten, id));
                self.slots.push_back(Slot { id, time, body: position, note: NO_NOTE });
                let rehash = |number: &u64| self.slots[(number - self.first) as usize].id.short();
                self.numbers.insert_unique(id.short(), self.first + self.slots.len() as u64 - 1, rehash);
                self.open += 1;
            }
            Entry::Noted(number, _) | Entry::Withdrawn(number) => {
                let Some(&Slot { id, note, .. }) = self.slot(number) else { return };
                let is_withdrawn = matches!(entry, Entry::Withdrawn(_));
                self.slots[(number - self.first) as usize].note =
                    if is_withdrawn { WITHDRAWN } else { position };
                if is_withdrawn && note != WITHDRAWN {
                    self.unlist(number, id);
                    self.open -= u64::from(number >= self.closed);
                }
            }
            Entry::ClosedBefore(end) => {
                let closing = (self.closed..end.min(self.end())).filter_map(|number| self.slot(number));
                self.open -= closing.filter(|slot| slot.note != WITHDRAWN).count() as u64;
                self.closed = self.closed.max(end);
                let edge = self.slot(self.closed).map_or(position, |slot| slot.body);
                while let Some(&Slot { id, body, .. }) =
                    self.slots.front().filter(|_| self.first < self.closed)
                    && (self.closed - self.first > self.remembered
                        || edge - body > REMEMBERED_BYTES
                        || end > self.end())
                {
                    self.unlist(self.first, id);
                    self.slots.pop_front();
                    self.first += 1;
                }
                self.first = if self.slots.is_empty() { self.closed } else { self.first };
            }
        }
    }

    fn write(&mut self, entry: &Entry) -> Result<(), StoreError> {
        let journal = match &mut self.journal {
            Some(journal) => journal,
            none => {
                let first = codec::to_vec(&Entry::ClosedBefore(self.closed));
                self.segments = vec![0];
                none.insert(Journal::create(&self.dir, self.dir.lock()?, &first)?)
            }
        };
        self.frame.clear();
        codec::write(&mut self.frame, entry);
        let position = journal.stage(&self.frame)?;
        self.enter(entry, position);
        Ok(())
    }

    /// No join may have this id. Times must not go back.
    pub fn open(&mut self, id: Id, time: i64, body: &[u8]) -> Result<(), StoreError> {
        self.write(&Entry::Opened { number: self.end(), id, time, body })
    }

    pub fn annotate(&mut self, number: u64, note: &[u8]) -> Result<(), StoreError> {
        self.write(&Entry::Noted(number, note))
    }

    pub fn withdraw(&mut self, number: u64) -> Result<(), StoreError> {
        self.write(&Entry::Withdrawn(number))
    }

    pub fn is_withdrawn(&self, number: u64) -> bool {
        self.slot(number).is_some_and(|slot| slot.note == WITHDRAWN)
    }

    pub fn close_before(&mut self, end: u64) -> Result<(), StoreError> {
        if end > self.closed { self.write(&Entry::ClosedBefore(end)) } else { Ok(()) }
    }

    fn read_at<T>(
        &mut self,
        reader: usize,
        position: u64,
        read: impl FnOnce(&[u8]) -> Result<T, codec::CodecError>,
    ) -> Result<T, StoreError> {
        self.journal.as_mut().map_or(Ok(()), |journal| journal.flush_to(position))?;
        let frames = match &mut self.readers[reader] {
            Some(frames) => frames,
            none => none.insert(Frames::open(&self.dir, position)?),
        };
        frames.seek(position)?;
        match frames.next(&mut self.frame)?.map(|_| codec::read(&self.frame)) {
            Some(Ok(Entry::Opened { body: bytes, .. } | Entry::Noted(_, bytes))) => {
                read(bytes).map_err(|error| frames.damage(error))
            }
            _ => Err(frames.damage("a join is not where it was written")),
        }
    }

    /// What a join that can be [found](Self::find) was opened with.
    pub fn body<T: for<'a> Deserialize<'a>>(&mut self, number: u64) -> Result<T, StoreError> {
        self.read_at(0, self.slot(number).map_or(0, |slot| slot.body), |bytes| codec::read(bytes))
    }

    pub fn note<T: for<'a> Deserialize<'a>>(&mut self, number: u64) -> Result<Option<T>, StoreError> {
        let position =
            self.slot(number).map(|slot| slot.note).filter(|note| ![NO_NOTE, WITHDRAWN].contains(note));
        position.map(|position| self.read_at(1, position, |bytes| codec::read(bytes))).transpose()
    }

    /// Writes those that can still be found, and that `keeps` accepts by their bodies and notes, as another
    /// model's, under the same numbers. Returns how many are open there, and how many it refused.
    pub(crate) fn copy_to<E: From<StoreError>>(
        &mut self,
        model: &ModelDir,
        mut keeps: impl FnMut(&[u8], Option<&[u8]>) -> Result<bool, E>,
    ) -> Result<(u64, u64), E> {
        let (mut copy, mut refused) = (Self::read(model, 0)?, 0);
        copy.write(&Entry::ClosedBefore(self.first))?;
        for number in self.first..self.end() {
            let Slot { id, time, body, note } = self.slots[(number - self.first) as usize];
            let mut raw = |reader, position| self.read_at(reader, position, |bytes| Ok(bytes.to_vec()));
            let (body, is_withdrawn) = (raw(0, body)?, note == WITHDRAWN);
            let note = (!is_withdrawn && note != NO_NOTE).then(|| raw(1, note)).transpose()?;
            if !is_withdrawn && keeps(&body, note.as_deref())? {
                copy.open(id, time, &body)?;
                note.map_or(Ok(()), |note| copy.annotate(number, &note))?;
            } else {
                copy.open(Id::default(), time, &[]).and_then(|()| copy.withdraw(number))?;
                refused += u64::from(!is_withdrawn);
            }
            number.is_multiple_of(16_384).then(|| copy.sync()).transpose()?;
        }
        copy.remembered = u64::MAX;
        copy.close_before(self.closed).and_then(|()| copy.sync())?;
        Ok((copy.open, refused))
    }

    /// Also deletes the segments that hold nothing that can still be found.
    pub fn sync(&mut self) -> Result<(), StoreError> {
        let Some(journal) = &mut self.journal else { return Ok(()) };
        if self.segments.last().is_some_and(|start| journal.position() - start >= SEGMENT_BYTES) {
            journal.roll()?;
            self.segments.push(journal.position());
            self.readers = Default::default();
            // So the numbers go on even if every earlier segment is deleted.
            journal.stage(&codec::to_vec(&Entry::ClosedBefore(self.closed)))?;
        }
        journal.sync()?;
        let needed = self.slots.front().map_or(u64::MAX, |slot| slot.body);
        if let spent @ 1.. = self.segments.partition_point(|&start| start <= needed).saturating_sub(1) {
            self.segments.drain(..spent);
            journal.trim(self.segments[0])?;
        }
        Ok(())
    }
}

/// How a join has gone. It is kept beside the journal, and a kill may lose its last moments.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct JoinCounts {
    pub open: u64,
    /// Labels or rewards that were taken, and those that were not.
    pub accepted: u64,
    pub repeated: u64,
    pub late: u64,
    pub unknown: u64,
    /// Windows that closed with none.
    pub unrewarded: u64,
    /// Quarantined ones that gave way to a corrected one with the same id.
    pub replaced: u64,
}

impl JoinCounts {
    pub fn note(&mut self, receipt: Receipt) {
        *[&mut self.accepted, &mut self.repeated, &mut self.late, &mut self.unknown][receipt as usize] += 1;
    }

    /// With the time on the windows' own clock. Both are zero if they cannot be read.
    pub fn read(model: &ModelDir) -> (Self, i64) {
        std::fs::read(model.join_counts())
            .ok()
            .and_then(|bytes| codec::unseal(&bytes).ok())
            .unwrap_or_default()
    }

    pub fn write(&self, model: &ModelDir, time: i64) -> Result<(), StoreError> {
        match model.joins().exists() {
            true => files::replace(&model.join_counts(), &codec::seal(&(self, time)), files::Survives::Kill),
            false => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use eddy_store::Store;

    use super::*;

    #[test]
    fn joins_are_found_across_segments_and_restarts_until_they_are_forgotten() {
        let folder = tempfile::tempdir().unwrap();
        let dir = Store::new(folder.path()).model("m").unwrap();
        let (mut joins, id) = (Joins::read(&dir, 100).unwrap(), |number: u64| Id::of(number.to_string()));
        for number in 0..1000 {
            joins.open(id(number), number as i64, &codec::to_vec(&(number, "x".repeat(60_000)))).unwrap();
            joins.annotate(number / 2, &codec::to_vec(&number)).unwrap();
            assert_eq!(joins.note::<u64>(number / 2).unwrap(), Some(number));
            joins.sync().unwrap();
        }
        joins.withdraw(950).and(joins.close_before(900)).and(joins.sync()).unwrap();
        for _ in 0..2 {
            assert_eq!((joins.closed(), joins.count_open(), joins.end()), (900, 99, 1000));
            let found = [799, 800, 949, 950].map(|number| joins.find(id(number)));
            assert_eq!(found, [None, Some(800), Some(949), None]);
            for number in [999, 800, 900] {
                assert_eq!(joins.body::<(u64, String)>(number).unwrap().0, number);
            }
            assert_eq!(journal::segment_starts(&dir.joins()).unwrap().len(), 2);
            drop(joins);
            joins = Joins::read(&dir, 100).unwrap();
        }
        // As when a backup's journal is newer than its joins.
        joins.close_before(5000).and(joins.open(id(7), 1000, &[0])).unwrap();
        assert_eq!((joins.find(id(7)), joins.count_open()), (Some(5000), 1));
    }
}
