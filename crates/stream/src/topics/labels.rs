//! Records that are labels for events which wait, and the offsets of those and of rewards.

use std::collections::BTreeMap;

use eddy_core::{Kind, Spec, Task};
use eddy_formats::labelling::ID;
use eddy_formats::value::Notation;
use serde_json::value::RawValue;

use super::{Frame, Outcome, Record, Rejected, Taken};
use crate::delivery::Id;
use crate::joins::Receipt;
use crate::orders::NumberOrText;
use crate::waitlist::{Label, write_with_members};
use crate::{Error, Observer, StoredModel};

/// Gives a label's id, and appends its targets as a line. It may use the model's own names, or `id` and `target`.
fn split(spec: &Spec, record: Record, lines: &mut Vec<u8>) -> Result<Id, String> {
    let mut line = Vec::new();
    record.write_line(&mut line)?;
    let members: BTreeMap<String, &RawValue> =
        serde_json::from_slice(&line).map_err(|error| format!("it is not a JSON object: {error}"))?;
    let id = spec.id.as_ref().and_then(|own| members.get(own)).or(members.get(ID));
    let id = id.and_then(|id| serde_json::from_str::<NumberOrText>(id.get()).ok()).map(|id| id.to_string());
    let id = id.filter(|id| !id.is_empty()).ok_or("it has no id, as a string or a whole number")?;
    let usual = members.get("target").filter(|_| spec.task != Task::Multilabel);
    let targets =
        spec.columns_of(Kind::Target).filter_map(|name| Some((name, members.get(name).or(usual)?.get())));
    write_with_members(lines, "{}", &targets.collect::<Vec<_>>());
    lines.push(b'\n');
    Ok(if spec.id.is_some() { Id::of(&*Notation::default().word(&id)) } else { Id::of(id) })
}

impl StoredModel {
    fn labels_in(&self, frame: &Frame) -> Vec<Result<(Id, Label), String>> {
        let mut lines = Vec::new();
        let ids: Vec<_> = frame.values().map(|record| split(&self.ledger.spec, record, &mut lines)).collect();
        let mut labels = self.read_labels(&lines).into_iter();
        ids.into_iter().map(|id| Ok((id?, labels.next().ok_or("it has no label")??))).collect()
    }

    /// If they `may_be_early`, the frame is cut short at the first whose id is unknown.
    pub(super) fn join_labels(
        &mut self,
        frame: &mut Frame,
        may_be_early: bool,
        observer: &mut dyn Observer,
    ) -> Result<Vec<Outcome>, Error> {
        let mut read = self.labels_in(frame);
        if may_be_early {
            let ids: Vec<_> = read.iter().map(|label| label.as_ref().ok().map(|&(id, _)| id)).collect();
            let (waiting, known) = (self.find_waiting(&ids)?, self.ids()?);
            let is_unknown =
                |row: usize| waiting[row].is_none() && ids[row].is_some_and(|id| known.get(&id).is_none());
            if let Some(row) = (0..ids.len()).find(|&row| is_unknown(row)) {
                let count = frame.indexes.partition_point(|&index| index < frame.rows[row]);
                *frame = Frame::new(frame.records, &frame.indexes[..count]);
                read.truncate(row);
            }
        }
        let mut receipts = self.take_labels(read.iter().flatten().cloned().collect(), observer)?.into_iter();
        Ok(read.into_iter().map(|label| label.map(|_| receipts.next().unwrap_or(Receipt::Unknown))).collect())
    }

    /// Journals the offsets of labels or rewards that have been taken, and lists those that were of no use.
    pub(super) fn settle(
        &mut self,
        frame: &Frame,
        outcomes: Vec<Outcome>,
        taken: &mut Taken,
    ) -> Result<(), Error> {
        for (&record, outcome) in frame.rows.iter().zip(outcomes) {
            let reason = match outcome {
                Ok(Receipt::Accepted | Receipt::Repeated) => continue,
                Ok(Receipt::Late) => "it is late: its window has closed".into(),
                Ok(Receipt::Unknown) => "its id is unknown: nothing waits under it".into(),
                Err(reason) => reason,
            };
            taken.rejected.push(Rejected { record, event: None, reason });
        }
        if frame.indexes.is_empty() {
            return Ok(());
        }
        self.with_lines(&[], |stored, nothing| stored.deliver(nothing, frame.delivery(), &mut ()))
    }
}
