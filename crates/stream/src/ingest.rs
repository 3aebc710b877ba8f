//! Journals and learns an input, resuming a file where it left off.
//!
//! Each frame of events carries a bookmark into its file, so the two can never disagree, and
//! running the same command again after a crash learns each row once.

use std::collections::BTreeMap;
use std::time::Duration;

use eddy_core::rules::Rule;
use eddy_core::spec::GuardMode;
use eddy_core::{Batch, Kind, Spec, codec};
use eddy_formats::{Chunk, Chunks, Input, InputError, OpenRow, Origin, Prefix, Purpose, ReadOptions};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::admission::Arrival;
use crate::delivery::Delivery;
use crate::ledger::{Cause, Deed, EDDY};
use crate::pipeline::{Piece, Pipeline};
use crate::record::{Record, encode_block};
use crate::{Error, EventSet, Filter, Observer, Request, Retention, StoredModel, Traffic};

const PUBLISH_EVERY: SignedDuration = SignedDuration::from_secs(5);

/// In place of an open row that has been erased, and must not be learned again.
pub(crate) const ERASED_ROW: &[u8] = b"\n";

/// How far a file has been learned.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    pub path: String,
    pub prefix: Prefix,
    pub rows: u64,
    pub last_event: u64,
    /// A last row that came after `prefix` with no line end, and so may have been unfinished.
    #[serde(with = "serde_bytes")]
    pub open_row: Vec<u8>,
    /// The file is being relearned, and that has not finished.
    pub relearning: bool,
}

#[derive(Debug, Clone, Default)]
pub struct LearnOptions {
    pub threads: usize,
    /// Learn a file even if it has been learned before.
    pub again: bool,
    /// Replaces the model's retention from now on.
    pub retention: Option<Retention>,
    /// Replaces its rules from now on.
    pub rules: Option<BTreeMap<String, Rule>>,
    /// The types of columns that the model has not met yet.
    pub new_columns: BTreeMap<String, Kind>,
    /// The moment up to which the input's labels are known, if that is not now.
    pub as_of: Option<Timestamp>,
}

/// What one run did.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Ingested {
    pub traffic: Traffic,
    /// Rows passed over because they had been learned before.
    pub skipped: u64,
    /// The file had been learned before, but no longer starts as it did.
    pub changed: bool,
}

impl StoredModel {
    /// Learns `input`, which was opened from `origin`. On any error, what was learned so far is kept.
    pub fn learn(
        &mut self,
        (origin, read_options): (&Origin, &ReadOptions),
        input: Input,
        options: &LearnOptions,
        observer: &mut dyn Observer,
    ) -> Result<Ingested, Error> {
        let mut spec = Spec { columns: options.new_columns.clone(), ..self.ledger.spec.clone() };
        spec.columns.extend(self.ledger.spec.columns.clone());
        spec.rules = options.rules.clone().unwrap_or(spec.rules);
        input.check_labelling(&spec)?;
        let (live, mut parser) = (input.is_live(), input.parser(&spec, Purpose::Learn)?);
        let mut chunks = input.into_chunks(&parser);
        let mut run = Ingested::default();
        let mut bookmark = origin.file().map(|path| Bookmark {
            path: path.to_string_lossy().into(),
            relearning: options.again,
            ..Bookmark::default()
        });
        let earlier = bookmark.as_ref().and_then(|new| self.ledger.bookmarks.get(&new.path));
        if let (Some(earlier), Some(new)) =
            (earlier.filter(|earlier| earlier.relearning || !options.again).cloned(), &mut bookmark)
        {
            if let Some(rows) = self.resume(&mut chunks, &earlier)? {
                (run.skipped, new.rows) = (rows, rows);
            } else {
                run.changed = true;
                let input = Input::open(origin, read_options, &spec.column_names())?;
                parser = input.parser(&spec, Purpose::Learn)?;
                chunks = input.into_chunks(&parser);
            }
        }
        if bookmark.is_none() {
            chunks = chunks.without_hash();
        }

        let mut unsaved = options.retention.is_some_and(|retention| retention != self.ledger.retention);
        unsaved |= std::mem::replace(&mut self.ledger.spec, spec.clone()) != spec;
        self.ledger.retention = options.retention.unwrap_or(self.ledger.retention);
        let (events_before, traffic_before) = (self.ledger.tally.events, self.traffic);
        let mut published = live.then(|| self.now());
        self.threads = options.threads;
        let pipeline = Pipeline { chunks, parser, threads: options.threads, events_before, encode: true };
        let outcome =
            pipeline.run(|piece| self.take((piece, options.as_of), &mut bookmark, &mut published, observer));
        // Any other error may have come in the middle of a frame, which the next opening will finish.
        if !matches!(outcome, Ok(_) | Err(Error::Input(_) | Error::Output(_))) {
            return outcome.map(|_| run);
        }
        if let (Ok(_), Some(bookmark)) =
            (&outcome, bookmark.and_then(|done| self.ledger.bookmarks.get_mut(&done.path)))
        {
            unsaved |= std::mem::take(&mut bookmark.relearning);
        }
        self.tend(true, Duration::MAX, observer)?;
        if unsaved {
            self.take_version(Cause::Learning, false)?;
        }
        self.commit()?;
        run.traffic = self.traffic - traffic_before;
        outcome.map(|_| run)
    }

    /// Skips what was learned before and says how many rows that was, unless the file has changed.
    fn resume(&mut self, chunks: &mut Chunks, earlier: &Bookmark) -> Result<Option<u64>, Error> {
        if !chunks.skip(&earlier.prefix).map_err(InputError::from)? {
            return Ok(None);
        } else if earlier.open_row.is_empty() {
            return Ok(Some(earlier.rows));
        } else if earlier.open_row == ERASED_ROW {
            return Ok(chunks
                .next(&mut Chunk::default(), 1)
                .map_err(InputError::from)?
                .then_some(earlier.rows));
        }
        match chunks.skip_open_row(&earlier.open_row).map_err(InputError::from)? {
            OpenRow::Different => Ok(None),
            OpenRow::Same => Ok(Some(earlier.rows)),
            OpenRow::Longer => {
                let reason =
                    format!("the last row of {} was read before it had been written in full", earlier.path);
                let half_row = EventSet::range(earlier.last_event, earlier.last_event);
                if earlier.last_event > self.ledger.base.place.events {
                    tracing::warn!(
                        "{reason}, so event {} is quarantined and the whole row is learned",
                        earlier.last_event
                    );
                    self.leave_out(
                        |events| {
                            Deed::Quarantine(
                                events.clone(),
                                Filter { events: Some(events), ..Filter::default() },
                            )
                        },
                        half_row,
                        &Request { by: EDDY.into(), reason: None },
                        reason,
                    )?;
                }
                Ok(Some(earlier.rows - 1))
            }
        }
    }

    /// Changes the guard's mode, or the most events for which it disbelieves labels. Both are remembered.
    pub fn set_guard(&mut self, mode: Option<GuardMode>, hold: Option<u64>) -> Result<(), Error> {
        match self.ledger.guard.configure(mode, hold, self.ledger.tally.events) {
            true => self.journal_ledger(),
            false => Ok(()),
        }
    }

    pub fn set_retention(&mut self, retention: Retention) -> Result<(), Error> {
        if std::mem::replace(&mut self.ledger.retention, retention) == retention {
            Ok(())
        } else {
            self.journal_ledger()
        }
    }

    /// `encoded` may be empty, if that has not been done yet.
    pub(crate) fn journal_and_learn(
        &mut self,
        (batch, encoded): (&Batch, &[u8]),
        bookmark: Option<Bookmark>,
        delivery: Delivery,
        observer: &mut dyn Observer,
    ) -> Result<(), Error> {
        if batch.block.rows() == 0 && bookmark.is_none() && delivery == Delivery::default() {
            return Ok(());
        }
        let mut made = Vec::new();
        encoded.is_empty().then(|| encode_block(&batch.block, &mut made));
        let encoded = if encoded.is_empty() { &made } else { encoded };
        self.leave_shortcut();
        let arrived = self.now();
        let record = Record::Events { arrived, bookmark: bookmark.clone(), delivery: delivery.clone() };
        self.append(&[&codec::to_vec(&record), encoded])?;
        self.apply_events(batch, arrived, bookmark, &delivery, observer)?;
        self.journal_verdicts()
    }

    fn take(
        &mut self,
        (piece, as_of): (&Piece, Option<Timestamp>),
        bookmark: &mut Option<Bookmark>,
        published: &mut Option<Timestamp>,
        observer: &mut dyn Observer,
    ) -> Result<(), Error> {
        let Piece { chunk, batch, encoded } = piece;
        let (rows, arrived) = (batch.block.rows() as u64, self.now());
        if rows > 0 {
            // A row with an id may not become the next event, and one that was cut short is told by that id.
            let has_ids = self.ledger.spec.id.is_some() || self.ledger.spec.label_window.is_some();
            let last_event = if has_ids && chunk.unterminated { 0 } else { self.ledger.tally.events + rows };
            bookmark.iter_mut().for_each(|bookmark| bookmark.advance(chunk, rows, last_event));
            self.admit(
                batch,
                Arrival { encoded, as_of, bookmark: bookmark.clone(), ..Arrival::default() },
                observer,
            )?;
        }
        // A file's own rows may yet bring the labels of those that are due.
        self.tend(published.is_some(), Duration::MAX, observer)?;
        if chunk.caught_up {
            self.sync()?;
        }
        // Other processes read a live model while it runs, so they get a recent version to start from.
        if self.take_version_if_due()?
            && published.is_some_and(|last| arrived.duration_since(last) >= PUBLISH_EVERY)
        {
            self.commit()?;
            *published = Some(arrived);
        }
        observer
            .progress(self.ledger.tally.events, Some(&self.ledger.tally.scorer), chunk.caught_up)
            .map_err(Error::Output)
    }
}

impl Bookmark {
    fn advance(&mut self, chunk: &Chunk, rows: u64, last_event: u64) {
        (self.prefix, self.rows, self.last_event) = (chunk.through, self.rows + rows, last_event);
        self.open_row = if chunk.unterminated { chunk.bytes().to_vec() } else { Vec::new() };
    }
}
