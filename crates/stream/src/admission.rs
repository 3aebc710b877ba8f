//! Decides what each arriving row is: an event now, one that must wait, a label, or a duplicate.
//!
//! Files and requests all come through here. What waits is on disk before the frame that says how far
//! its input has been read, so a kill between the two only makes duplicates, which are dropped.

use eddy_core::block::Place;
use eddy_core::{Batch, Block, Spec, learners};
use eddy_formats::{Chunk, Input, InputError, Parser, Purpose, time, write};
use jiff::{SignedDuration, Timestamp};

use crate::delivery::{Answer, Delivery, Id};
use crate::ids::ids_in;
use crate::ingest::Bookmark;
use crate::joins::Receipt;
use crate::late::Found;
use crate::pipeline::Pipeline;
use crate::waitlist::{Label, Wait};
use crate::{Error, EventSet, Observer, StoredModel};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fate {
    /// With its number. It may be a rejected row.
    Event(u64),
    Waits,
    /// Its id was waiting, and it brought the label.
    Label,
    Duplicate,
}

/// What comes with a block.
#[derive(Default)]
pub(crate) struct Arrival<'a> {
    /// The block as the journal holds it, if that has been made.
    pub encoded: &'a [u8],
    /// For each row or for none. Those in a column of ids come first.
    pub ids: &'a [Option<Id>],
    /// What each row is told if it comes to wait, or nothing.
    pub answers: &'a [Option<Answer>],
    /// The moment up to which the input's labels are known, if that is not now.
    pub as_of: Option<Timestamp>,
    pub bookmark: Option<Bookmark>,
    pub delivery: Delivery,
}

/// A request of many rows.
#[derive(Debug, Clone, Copy, Default)]
pub struct Bulk {
    /// Its own id, and that of it together with its body.
    pub ids: Option<[Id; 2]>,
    pub as_of: Option<Timestamp>,
    pub threads: usize,
}

/// The fate of a row that is about to become an event.
const UNNUMBERED: Fate = Fate::Event(0);

fn rows_with(fates: &[Fate], wanted: Fate) -> impl Iterator<Item = usize> {
    (0..fates.len()).filter(move |&row| fates[row] == wanted)
}

struct Rows<'a> {
    block: &'a Block,
    ids: &'a [Option<Id>],
    happened: Vec<Option<Timestamp>>,
    as_of: Timestamp,
    /// What happened by then has had its whole window.
    ripe: Option<Timestamp>,
}

impl Rows<'_> {
    fn id(&self, row: usize) -> Option<Id> {
        self.ids.get(row).copied().flatten().filter(|_| self.block.rejection(row).is_none())
    }

    fn is_young(&self, row: usize) -> Option<bool> {
        Some(self.happened[row]? > self.ripe?)
    }

    /// These rows with the default where they have no label, unless that is the block as it came.
    fn completed(&self, rows: &[usize], default: Option<&str>) -> Option<Batch> {
        let block = self.block;
        let is_whole = |&row: &usize| {
            self.is_young(row) != Some(true) && (default.is_none() || block.target(row).is_some())
        };
        if rows.len() == block.rows() && rows.iter().all(is_whole) {
            return None;
        }
        let mut kept = Block { layout: block.layout.clone(), ..Block::default() };
        for &row in rows {
            if self.is_young(row) == Some(true) {
                let reason =
                    "it is younger than the label window, and has no id by which a label could find it";
                kept.reject(0, reason.into(), write::features(block, row).as_bytes());
            } else {
                kept.push_completed(block, row, default);
            }
        }
        Some(kept.into())
    }
}

/// When each row happened.
pub(crate) fn times_in<'a>(spec: &Spec, block: &'a Block) -> impl Fn(usize) -> Option<Timestamp> + use<'a> {
    let place = spec.time_column().and_then(|name| block.layout.place(name));
    move |row| match place? {
        Place::Number(column) => {
            Some(block.numbers_of(row)[column]).filter(|at| !at.is_nan()).and_then(time::timestamp)
        }
        Place::Word(_) => None,
    }
}

/// When the newest row of an input happened, leaving out those in the future.
pub fn newest_time(input: Input, spec: &Spec, threads: usize) -> Result<Option<Timestamp>, Error> {
    let (parser, now, mut newest) = (input.parser(spec, Purpose::Learn)?, Timestamp::now(), None);
    Pipeline::reading(input, parser, threads).run(|piece| {
        let times = (0..piece.batch.block.rows()).filter_map(times_in(spec, &piece.batch.block));
        newest = newest.max(times.filter(|&time| time <= now).max());
        Ok(())
    })?;
    Ok(newest)
}

impl StoredModel {
    /// Takes lines of JSON, each one event with its id if it has one. They are on disk after the next [`sync`](Self::sync).
    pub fn admit_lines(
        &mut self,
        lines: &[u8],
        ids: &[Option<Id>],
        observer: &mut dyn Observer,
    ) -> Result<Vec<(Fate, bool)>, Error> {
        self.with_lines(lines, |stored, batch| {
            assert_eq!(batch.block.rows(), ids.len(), "each event is one line");
            let fates = stored.admit(batch, Arrival { ids, ..Arrival::default() }, observer)?;
            stored.take_version_if_due()?;
            let (model, ledger) = stored.loaded()?;
            let is_learned = |row, fate| {
                matches!(fate, Fate::Event(event) if model.teaches(&batch.block, row) && !ledger.leaves_out(event))
            };
            Ok(fates.into_iter().enumerate().map(|(row, fate)| (fate, is_learned(row, fate))).collect())
        })
    }

    /// Lends `lines` of JSON as a batch.
    pub fn with_lines<T>(
        &mut self,
        lines: &[u8],
        work: impl FnOnce(&mut Self, &Batch) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let fresh =
            || (Parser::of_json_lines(self.ledger.spec.clone().into(), Purpose::Learn), Batch::default());
        let (mut parser, mut batch) = self.readers.pop().unwrap_or_else(fresh);
        parser.follow(&self.ledger.spec);
        parser.parse(&Chunk::of(lines, 1), &mut batch.block);
        batch.tokenise();
        let outcome = work(self, &batch);
        self.readers.push((parser, batch));
        outcome
    }

    /// Takes a request's rows. A retry under its ids goes on where the last try stopped.
    pub fn admit_rows(&mut self, input: Input, bulk: Bulk, observer: &mut dyn Observer) -> Result<(), Error> {
        let (mut taken, mut replaces) = (0, EventSet::default());
        if let Some(ids) = bulk.ids {
            match self.ids().map(|known| ids.map(|id| known.get(&id)))? {
                [_, Some(earlier)] => taken = earlier.lines,
                [Some(other), None] => replaces = EventSet::range(other.first, other.last),
                [None, None] => {}
            }
            if replaces.count_within(&self.ledger.quarantined()) < replaces.count() {
                return Err(Error::IdInUse);
            }
        }
        input.check_labelling(&self.ledger.spec)?;
        let parser = input.parser(&self.ledger.spec, Purpose::Learn)?;
        let (mut chunks, mut chunk) = (input.into_chunks(&parser).without_hash(), Chunk::default());
        let header = chunks.lines();
        let mut passed = header;
        while passed < taken
            && chunks.next(&mut chunk, (taken - passed) as usize).map_err(InputError::from)?
        {
            passed = chunk.last_line();
        }
        (self.threads, self.traffic.duplicates) = (bulk.threads, self.traffic.duplicates + passed - header);
        let (threads, events_before) = (bulk.threads, self.ledger.tally.events);
        let pipeline = Pipeline { chunks, parser, threads, events_before, encode: true };
        let outcome = pipeline.run(|piece| {
            // Rows that are all rejected may be put right and sent again under the same id.
            let is_usable = piece.batch.block.rejections.len() < piece.batch.block.rows();
            taken = if is_usable || taken > 0 { piece.chunk.last_line() } else { 0 };
            let request = bulk.ids.filter(|_| taken > 0).map(|ids| (ids, taken));
            let replaces = request.map(|_| std::mem::take(&mut replaces)).unwrap_or_default();
            let delivery = Delivery { request, replaces, ..Delivery::default() };
            let arrival =
                Arrival { encoded: &piece.encoded, as_of: bulk.as_of, delivery, ..Arrival::default() };
            self.admit(&piece.batch, arrival, observer)?;
            self.take_version_if_due().map(drop)
        });
        outcome.map(drop)
    }

    /// Gives each row's fate, unless no row has an id and none can wait.
    pub(crate) fn admit(
        &mut self,
        batch: &Batch,
        arrival: Arrival,
        observer: &mut dyn Observer,
    ) -> Result<Vec<Fate>, Error> {
        let (Arrival { encoded, ids, answers, as_of, bookmark, mut delivery }, block) =
            (arrival, &batch.block);
        let (in_column, window) = (ids_in(&self.ledger.spec, block), self.ledger.spec.label_window);
        let either = |own: &[Option<Id>]| {
            (0..own.len()).map(|row| own[row].or(ids.get(row).copied().flatten())).collect::<Vec<_>>()
        };
        let in_column = in_column.as_deref().map(either);
        let ids = in_column.as_deref().unwrap_or(ids);
        if ids.is_empty() && window.is_none() {
            return self
                .journal_and_learn((batch, encoded), bookmark, delivery, observer)
                .map(|()| Vec::new());
        }
        let as_of = self.now().min(as_of.unwrap_or(Timestamp::MAX));
        let ripe = window.map(|window| as_of.saturating_sub(window).unwrap_or(Timestamp::MIN));
        let happened = (0..block.rows()).map(times_in(&self.ledger.spec, block)).collect();
        let rows = Rows { block, ids, happened, as_of, ripe };

        let mut fates = self.sort(&rows, window.is_some() || in_column.is_some())?;
        self.add_waits(&rows, &fates, answers)?;
        let labelled: Vec<_> = rows_with(&fates, Fate::Label).collect();
        let labels = labelled.iter().filter_map(|&row| rows.id(row).zip(Label::of(block, row)));
        for (receipt, row) in self.take_labels(labels.collect(), observer)?.into_iter().zip(labelled) {
            fates[row] = if receipt == Receipt::Accepted { Fate::Label } else { Fate::Duplicate };
        }
        self.traffic.duplicates += rows_with(&fates, Fate::Duplicate).count() as u64;

        // Those that have been waiting are learned in their turn, as far as this input has come.
        let reached = |time: Option<Timestamp>| {
            ripe.zip(time).map(|(ripe, time)| time.min(ripe + SignedDuration::from_micros(1)))
        };
        let events: Vec<_> = rows_with(&fates, UNNUMBERED).collect();
        self.close_before(reached(events.first().and_then(|&row| rows.happened[row])), observer)?;
        let completed = rows.completed(&events, self.ledger.spec.default_target.as_deref());
        let (batch, encoded) = completed.as_ref().map_or((batch, encoded), |batch| (batch, &[]));
        self.claim(&batch.block, &events.iter().map(|&row| rows.id(row)).collect::<Vec<_>>(), &mut delivery)?;
        (self.ledger.tally.events + 1..).zip(events).for_each(|(event, row)| fates[row] = Fate::Event(event));
        self.journal_and_learn((batch, encoded), bookmark, delivery, observer)?;
        let newest = rows.happened.iter().flatten().copied().filter(|&time| time <= as_of).max();
        self.close_before(reached(newest), observer).map(|()| fates)
    }

    fn sort(&mut self, rows: &Rows, can_wait: bool) -> Result<Vec<Fate>, Error> {
        let waiting = if can_wait { self.find_waiting(rows.ids)? } else { Vec::new() };
        let (needs_label, mut firsts) =
            (!learners::learns_unlabelled(&self.ledger.spec), foldhash::HashMap::default());
        let fate = |row| {
            let Some(id) = rows.id(row) else { return Ok(UNNUMBERED) };
            let is_labelled = rows.block.labels(row).iter().any(|label| !label.is_nan());
            let again = if is_labelled { Fate::Label } else { Fate::Duplicate };
            let fate = match (firsts.get(&id), waiting.get(row).copied().flatten()) {
                (Some(&UNNUMBERED), _) => return Ok(Fate::Duplicate),
                _ if self.has_event(&id)? => Fate::Duplicate,
                (Some(_), _) | (_, Some(Found { is_quarantined: false })) => again,
                (_, Some(_)) => Fate::Waits,
                _ if can_wait && rows.is_young(row).unwrap_or(needs_label && !is_labelled) => Fate::Waits,
                _ => UNNUMBERED,
            };
            Ok(*firsts.entry(id).insert_entry(fate).get())
        };
        (0..rows.block.rows()).map(fate).collect()
    }

    fn add_waits(&mut self, rows: &Rows, fates: &[Fate], answers: &[Option<Answer>]) -> Result<(), Error> {
        let (asked, count) = (self.now(), rows_with(fates, Fate::Waits).count());
        let version = self.ledger.serving_version();
        self.traffic.waiting += count as u64;
        if count == 0 {
            return Ok(());
        }
        self.waitlist.with(|list| {
            for (row, id) in rows_with(fates, Fate::Waits).filter_map(|row| Some((row, rows.id(row)?))) {
                let (happened, features) = (rows.happened[row], write::features(rows.block, row).into());
                let age = rows.ripe.and(happened).map(|time| rows.as_of.duration_since(time.min(rows.as_of)));
                let answer = answers.get(row).cloned().flatten().map(Answer::shortened);
                let wait = Wait { asked, happened, features, answer, version };
                list.replace(id, &wait, age.unwrap_or_default(), Label::of(rows.block, row))?;
            }
            list.sync()
        })
    }

    /// Enters the ids of a block that is about to be journalled. A rejected row leaves its id free.
    pub(crate) fn claim(
        &mut self,
        block: &Block,
        ids: &[Option<Id>],
        delivery: &mut Delivery,
    ) -> Result<(), Error> {
        let classes = self.model()?.classes();
        let is_one_too_many = |row| {
            classes.len() == eddy_core::spec::MAX_CLASSES
                && block.layout.classes
                && block.target(row).is_some_and(|label| !classes.contains(&block.classes[label as usize]))
        };
        let usable =
            ids.iter().zip(0..).filter(|&(_, row)| block.rejection(row).is_none() && !is_one_too_many(row));
        delivery.ids = usable.filter_map(|(id, row)| Some(((*id)?, row as u32))).collect();
        let known = self.ids()?;
        let replaced =
            delivery.ids.iter().filter_map(|(id, _)| known.get(id)).map(|known| (known.first, known.last));
        delivery.replaces = replaced.chain(delivery.replaces.ranges().iter().copied()).collect();
        Ok(())
    }
}
