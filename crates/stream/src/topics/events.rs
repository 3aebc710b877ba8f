//! Records that are events: each becomes one row, which is admitted as any other is.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;

use eddy_core::Batch;
use eddy_core::block::Place;
use eddy_core::cutoff::Cutoff;
use eddy_formats::MAX_ROW_BYTES;
use jiff::Timestamp;

use super::{Frame, Predicted, Rejected, Taken};
use crate::admission::{Arrival, Fate};
use crate::delivery::Answer;
use crate::guard::Incident;
use crate::{Error, Observer, Served, StoredModel};

/// Stands in for a value that cannot be a line. Every parser rejects it.
const NO_ROW: &[u8] = b"?\n";

/// Keeps what each event is told, by its number, and passes all on.
struct Witness<'a> {
    observer: &'a mut dyn Observer,
    /// Only if answers are wanted.
    cutoff: Option<Cutoff>,
    answers: BTreeMap<u64, Answer>,
    reasons: BTreeMap<u64, String>,
}

impl Observer for Witness<'_> {
    fn wants_predictions(&self) -> bool {
        self.cutoff.is_some() || self.observer.wants_predictions()
    }

    fn served(&mut self, served: Served) -> io::Result<()> {
        if let Some((cutoff, prediction)) = self.cutoff.as_ref().zip(served.prediction) {
            self.answers.insert(served.event, Answer::of(prediction, served.classes, cutoff).shortened());
        }
        if self.observer.wants_predictions() { self.observer.served(served) } else { Ok(()) }
    }

    fn rejected(&mut self, event: u64, _: Option<u64>, reason: &str) {
        self.reasons.insert(event, reason.into());
        self.observer.rejected(event, None, reason);
    }

    fn incident(&mut self, incident: &Incident) {
        self.observer.incident(incident);
    }
}

impl Frame<'_> {
    /// One line for each row, and the rows that had to be stood in for, with the reasons.
    fn lines(&self) -> (Vec<u8>, BTreeMap<usize, String>) {
        let (mut lines, mut faults) = (Vec::with_capacity(super::FRAME_BYTES * 5 / 4), BTreeMap::new());
        for (row, record) in self.values().enumerate() {
            if let Err(reason) = record.write_line(&mut lines) {
                lines.extend(NO_ROW);
                faults.insert(row, reason);
            }
        }
        (lines, faults)
    }

    /// Gives each stand-in its own reason and text.
    fn with_faults<'b>(&self, batch: &'b Batch, mut faults: BTreeMap<usize, String>) -> Cow<'b, Batch> {
        if faults.is_empty() {
            return Cow::Borrowed(batch);
        }
        let mut block = batch.block.clone();
        for rejection in &mut block.rejections {
            if let Some(reason) = faults.remove(&rejection.row) {
                let value = self.records.get(self.rows[rejection.row]).value.unwrap_or_default();
                (rejection.reason, rejection.text) = (reason, value[..value.len().min(MAX_ROW_BYTES)].into());
            }
        }
        Cow::Owned(block.into())
    }
}

impl StoredModel {
    /// What each row would be told now.
    fn answers_for(&mut self, batch: &Batch, cutoff: &Cutoff) -> Result<Vec<Option<Answer>>, Error> {
        let model = self.serving_model()?;
        let mut cursor = model.cursor(batch);
        let answer = |row| {
            batch.block.rejection(row).is_none().then(|| {
                model.predict(&mut cursor, row);
                Answer::of(&cursor.prediction, model.classes(), cutoff).shortened()
            })
        };
        Ok((0..batch.block.rows()).map(answer).collect())
    }

    pub(super) fn take_events(
        &mut self,
        frame: &Frame,
        (labels_follow, wants_predictions): (bool, bool),
        taken: &mut Taken,
        observer: &mut dyn Observer,
    ) -> Result<(), Error> {
        let (lines, faults) = frame.lines();
        self.with_lines(&lines, |stored, batch| {
            assert_eq!(batch.block.rows(), frame.rows.len(), "each record is one line");
            let (batch, spec) = (frame.with_faults(batch, faults), &stored.ledger.spec);
            let (has_ids, has_window) = (spec.id.is_some(), spec.label_window.is_some());
            let ids = spec.id.as_ref().and_then(|name| batch.block.layout.place(name));
            let cutoff = (wants_predictions && spec.bandit.is_none()).then(|| Cutoff::of(spec));
            let (before, version) = (stored.ledger.tally.events, stored.ledger.serving_version());
            let mut told = match cutoff.as_ref().filter(|_| has_ids) {
                Some(cutoff) => stored.answers_for(&batch, cutoff)?,
                None => Vec::new(),
            };
            // For a whole window nothing may have been learned, and there is no model to judge by such answers.
            let answers = if has_window && stored.model()?.learned() == 0 { &[] } else { &told[..] };
            // As of the start of time every row is young, so each waits for its whole window.
            let as_of = (labels_follow && has_ids).then_some(Timestamp::MIN);
            let arrival = Arrival { answers, as_of, delivery: frame.delivery(), ..Arrival::default() };
            let mut witness =
                Witness { observer, cutoff, answers: BTreeMap::new(), reasons: BTreeMap::new() };
            let fates = stored.admit(&batch, arrival, &mut witness)?;
            if witness.cutoff.is_none() && witness.reasons.is_empty() {
                return Ok(());
            }
            for (row, &record) in frame.rows.iter().enumerate() {
                let (event, answer) = match fates.get(row).unwrap_or(&Fate::Event(before + 1 + row as u64)) {
                    &Fate::Event(event) => (Some(event), witness.answers.remove(&event)),
                    Fate::Waits => (None, told.get_mut(row).and_then(Option::take)),
                    Fate::Label | Fate::Duplicate => continue,
                };
                if let Some(reason) = event.and_then(|event| witness.reasons.remove(&event)) {
                    taken.rejected.push(Rejected { record, event, reason });
                } else if let Some(answer) = answer {
                    let id = match ids {
                        Some(Place::Word(column)) => Some(batch.block.word(row, column)),
                        _ => None,
                    };
                    let id = id.filter(|id| !id.is_empty()).map(|id| String::from_utf8_lossy(id).into());
                    taken.predictions.push(Predicted { record, id, event, answer, version });
                }
            }
            Ok(())
        })
    }
}
