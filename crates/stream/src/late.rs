//! Labels that come late, and the windows that they are awaited for.
//!
//! With a label window everything waits equally long and closes in order, and the frame that holds the
//! closed events holds their count. Without one, an event is learned when its label comes, and its id
//! shows that it has been. Either way it is learned once, wherever a process dies. See `tests/tests/late.rs`.

use std::ops::Range;
use std::time::{Duration, Instant};

use eddy_core::Batch;
use eddy_formats::{Chunk, Input, Parser, Purpose, labelling};
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::delivery::{Delivery, Id, Joined};
use crate::ids::ids_in;
use crate::joins::Receipt;
use crate::pipeline::Pipeline;
use crate::waitlist::{Label, Wait, Waitlist, Waits};
use crate::{Error, Observer, StoredModel};

/// So many that wait are read at once, unless they come to this size first.
const WAITS_AT_ONCE: (usize, usize) = (2048, 1 << 20);
const REFUSALS_LISTED: usize = 1000;

/// One that waits, as it is read back.
pub(crate) struct Waiting {
    pub number: u64,
    pub id: Id,
    pub wait: Wait,
    pub label: Option<Label>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Found {
    pub is_quarantined: bool,
}

/// What became of many labels.
#[derive(Debug, Clone, Default, PartialEq, Serialize, serde::Deserialize, ToSchema)]
pub struct Labelled {
    pub accepted: u64,
    /// It had come before.
    pub repeated: u64,
    /// Its event had been learned without it.
    pub late: u64,
    pub unknown: u64,
    pub rejected: u64,
    /// The line and the reason of the first 1,000 rejected rows, where the line is known.
    #[schema(value_type = Vec<Object>)]
    pub rejections: Vec<Refusal>,
}

#[derive(Debug, Clone, PartialEq, Serialize, serde::Deserialize)]
pub struct Refusal {
    pub line: Option<u64>,
    pub reason: String,
}

impl Labelled {
    fn note(&mut self, receipt: Receipt) {
        *[&mut self.accepted, &mut self.repeated, &mut self.late, &mut self.unknown][receipt as usize] += 1;
    }

    /// Adds those of a later part of the input, which starts after `lines` lines.
    pub fn extend(&mut self, later: Self, lines: u64) {
        (self.accepted, self.repeated) = (self.accepted + later.accepted, self.repeated + later.repeated);
        (self.late, self.unknown) = (self.late + later.late, self.unknown + later.unknown);
        self.rejected += later.rejected - later.rejections.len() as u64;
        later.rejections.iter().for_each(|one| self.reject(one.line.map(|line| line + lines), &one.reason));
    }

    fn reject(&mut self, line: Option<u64>, reason: &str) {
        self.rejected += 1;
        if self.rejections.len() < REFUSALS_LISTED {
            self.rejections.push(Refusal { line, reason: reason.into() });
        }
    }
}

impl Waits {
    fn waiting(&mut self, number: u64) -> Result<Option<Waiting>, Error> {
        let Some(id) = self.joins.id(number).filter(|_| !self.joins.is_withdrawn(number)) else {
            return Ok(None);
        };
        Ok(Some(Waiting { number, id, wait: self.joins.body(number)?, label: self.joins.note(number)? }))
    }

    /// Reads a frame's worth, up to the first that `is_wanted` refuses. Gives the number to go on from.
    pub(crate) fn read(
        &mut self,
        numbers: Range<u64>,
        is_wanted: impl Fn(&Wait) -> bool,
    ) -> Result<(Vec<Waiting>, u64), Error> {
        let (mut found, mut bytes, mut next) = (Vec::new(), 0, numbers.start.max(self.joins.closed()));
        while next < numbers.end.min(self.joins.end())
            && found.len() < WAITS_AT_ONCE.0
            && bytes < WAITS_AT_ONCE.1
        {
            match self.waiting(next)? {
                Some(one) if !is_wanted(&one.wait) => break,
                one => found.extend(one.inspect(|one| bytes += one.wait.features.len())),
            }
            next += 1;
        }
        Ok((found, next))
    }
}

impl StoredModel {
    /// For a server, whose predictions add to the list from another thread.
    pub fn share_waitlist(&mut self, waitlist: Waitlist) {
        self.waitlist = waitlist;
    }

    /// Lends some that wait as rows, each with its label or the default.
    pub(crate) fn with_waiting<T>(
        &mut self,
        waiting: &[Waiting],
        work: impl FnOnce(&mut Self, &Batch) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut lines = Vec::new();
        waiting.iter().for_each(|one| one.wait.write_line(&mut lines, &self.ledger.spec, one.label.as_ref()));
        self.with_lines(&lines, work)
    }

    /// Which of these ids wait.
    pub(crate) fn find_waiting(&mut self, ids: &[Option<Id>]) -> Result<Vec<Option<Found>>, Error> {
        let (closed, may_be_taken) =
            (self.ledger.windows_closed, self.ledger.in_force().any(|one| one.filter.is_some()));
        let (mut found, waiting) = self.waitlist.with(|list| {
            let numbers: Vec<_> =
                ids.iter().map(|&id| list.joins.find(id?).filter(|&number| number >= closed)).collect();
            let read = numbers
                .iter()
                .flatten()
                .filter(|_| may_be_taken)
                .filter_map(|&number| list.waiting(number).transpose());
            let waiting = read.collect::<Result<Vec<_>, _>>()?;
            Ok((
                numbers
                    .iter()
                    .map(|number| number.map(|_| Found { is_quarantined: false }))
                    .collect::<Vec<_>>(),
                waiting,
            ))
        })?;
        if !waiting.is_empty() {
            let taken = self.with_waiting(&waiting, |stored, batch| {
                stored.covered(&batch.block, |row| waiting[row].wait.asked)
            })?;
            found
                .iter_mut()
                .flatten()
                .zip(taken)
                .for_each(|(found, is_taken)| found.is_quarantined = is_taken);
        }
        Ok(found)
    }

    /// Puts a corrected prediction in the place of the one that waits under its id, if a quarantine has taken that.
    pub fn correct(&mut self, id: Id, wait: &Wait) -> Result<bool, Error> {
        let is_taken = self.find_waiting(&[Some(id)])?[0].is_some_and(|found| found.is_quarantined);
        if is_taken {
            self.waitlist
                .with(|list| list.replace(id, wait, Default::default(), None).and_then(|()| list.sync()))?;
        }
        Ok(is_taken)
    }

    /// Reads lines of JSON that hold only targets. Gives each one's label, or why it is none.
    pub fn read_labels(&self, lines: &[u8]) -> Vec<Result<Label, String>> {
        let mut block = Default::default();
        Parser::of_json_lines(labelling::spec_of_labels(&self.ledger.spec), Purpose::Learn)
            .parse(&Chunk::of(lines, 1), &mut block);
        let label = |row| match block.rejection(row) {
            Some(rejection) => Err(rejection.reason.clone()),
            None => Label::of(&block, row).ok_or_else(|| "it has no label".into()),
        };
        (0..block.rows()).map(label).collect()
    }

    /// Takes an input of ids and their labels, or of ids alone that all get `value`.
    pub fn label(
        &mut self,
        input: Input,
        value: Option<&str>,
        observer: &mut dyn Observer,
    ) -> Result<Labelled, Error> {
        let (spec, mut counts) = (&self.ledger.spec, Labelled::default());
        if spec.bandit.is_some() {
            return Err(Error::BadOrder("a bandit takes rewards, and not labels".into()));
        }
        let line_of = |value| format!("{}\n", serde_json::json!({ &spec.target: value }));
        let for_all = value.map(|value| self.read_labels(line_of(value).as_bytes()).remove(0)).transpose();
        let for_all =
            for_all.map_err(|reason| Error::BadOrder(format!("the label cannot be used: {reason}")))?;
        let (parser, target) = (input.parser_of_labels(spec, value.is_some())?, spec.target.clone());
        let (own, is_one) = (parser.spec().clone(), spec.task != eddy_core::Task::Multilabel);
        Pipeline::reading(input, parser, 1).run(|piece| {
            let (block, mut labels) = (&piece.batch.block, Vec::new());
            for (row, id) in ids_in(&own, block).into_iter().flatten().enumerate() {
                match (block.rejection(row), id, for_all.clone().or_else(|| Label::of(block, row))) {
                    (Some(rejection), ..) => counts.reject(Some(rejection.line), &rejection.reason),
                    (_, None, _) => counts.reject(None, "it has no id"),
                    (_, _, None) => counts.reject(None, "it has no label"),
                    (_, Some(id), Some(mut label)) => {
                        label.0.iter_mut().filter(|_| is_one).for_each(|(name, _)| name.clone_from(&target));
                        labels.push((id, label));
                    }
                }
            }
            self.take_labels(labels, observer)?.into_iter().for_each(|receipt| counts.note(receipt));
            self.take_version_if_due().map(drop)
        })?;
        Ok(counts)
    }

    /// They are on disk after the next [`sync`](Self::sync). A second label replaces the first while its window is open.
    pub fn take_labels(
        &mut self,
        labels: Vec<(Id, Label)>,
        observer: &mut dyn Observer,
    ) -> Result<Vec<Receipt>, Error> {
        if labels.is_empty() {
            return Ok(Vec::new());
        }
        let (has_window, closed) = (self.ledger.spec.label_window.is_some(), self.ledger.windows_closed);
        let stands = labels.iter().map(|(id, _)| self.has_event(id)).collect::<Result<Vec<_>, _>>()?;
        let (waitlist, known) = (self.waitlist.clone(), self.ids()?);
        let (mut ripe, mut spent, mut seen) = (Vec::new(), Vec::new(), foldhash::HashSet::default());
        let receipts = waitlist.with(|list| {
            let mut receipts = Vec::new();
            for ((id, label), stands) in labels.into_iter().zip(stands) {
                let number = list.joins.find(id).filter(|&number| number >= closed);
                spent.extend(number.filter(|_| stands));
                let receipt = match number.filter(|_| !stands) {
                    None if known.get(&id).is_none() => Receipt::Unknown,
                    None if has_window => Receipt::Late,
                    Some(number) if has_window && list.joins.note(number)?.as_ref() != Some(&label) => {
                        list.joins.annotate(number, &eddy_core::codec::to_vec(&label))?;
                        Receipt::Accepted
                    }
                    Some(number) if !has_window && seen.insert(number) => {
                        ripe.extend(list.waiting(number)?.map(|one| Waiting { label: Some(label), ..one }));
                        Receipt::Accepted
                    }
                    _ => Receipt::Repeated,
                };
                list.counts.note(receipt);
                receipts.push(receipt);
            }
            if has_window { list.sync().map(|()| receipts) } else { Ok(receipts) }
        })?;
        receipts.iter().for_each(|&receipt| self.traffic.labels[receipt as usize] += 1);
        self.answered.extend(spent);
        self.learn_ripe(&ripe, 0, observer).map(|()| receipts)
    }

    fn learn_ripe(
        &mut self,
        ripe: &[Waiting],
        windows_closed: u64,
        observer: &mut dyn Observer,
    ) -> Result<(), Error> {
        self.with_waiting(ripe, |stored, batch| {
            let joined =
                ripe.iter().map(|one| Joined { answer: one.wait.answer.clone(), asked: one.wait.asked });
            let mut delivery = Delivery { joined: joined.collect(), windows_closed, ..Delivery::default() };
            stored.claim(
                &batch.block,
                &ripe.iter().map(|one| Some(one.id)).collect::<Vec<_>>(),
                &mut delivery,
            )?;
            // One that was rejected goes on waiting, for a label that can be used.
            stored.answered.extend(
                delivery
                    .ids
                    .iter()
                    .filter(|_| windows_closed == 0)
                    .map(|&(_, row)| ripe[row as usize].number),
            );
            stored.journal_and_learn((batch, &[]), None, delivery, observer)
        })
    }

    /// Closes a frame's worth of the oldest windows: those opened by `opened`, that `is_due`. Says whether there were any.
    fn close(
        &mut self,
        opened: Timestamp,
        is_due: impl Fn(&Wait) -> bool,
        observer: &mut dyn Observer,
    ) -> Result<bool, Error> {
        let closed = self.ledger.windows_closed;
        let (start, (waiting, end)) = self.waitlist.with(|list| {
            // A backup's journal may be newer than its joins.
            if closed > list.joins.end() {
                list.joins.close_before(closed)?;
            }
            let start = closed.max(list.joins.closed());
            Ok((start, list.read(start..list.joins.opened_by(opened.as_microsecond()), is_due)?))
        })?;
        if end == start {
            return Ok(false);
        }
        let mut ripe = Vec::with_capacity(waiting.len());
        for one in waiting {
            if self.has_event(&one.id)? { self.traffic.duplicates += 1 } else { ripe.push(one) }
        }
        let unlabelled = ripe.iter().filter(|one| one.label.is_none()).count() as u64;
        self.learn_ripe(&ripe, end, observer)?;
        self.traffic.unlabelled += unlabelled;
        self.waitlist.with(|list| {
            list.counts.unrewarded += unlabelled;
            Ok(true)
        })
    }

    /// Closes the windows of the rows that happened before `limit`, which an input has shown to be a window ago.
    pub(crate) fn close_before(
        &mut self,
        limit: Option<Timestamp>,
        observer: &mut dyn Observer,
    ) -> Result<(), Error> {
        while limit.is_some()
            && self.close(
                Timestamp::MAX,
                |wait| wait.happened.is_some() && wait.happened < limit,
                observer,
            )?
        {}
        Ok(())
    }

    /// Shows the guard what has come to wait, and if `closes` learns what has waited long enough.
    /// Returns whether it has stopped short, after `patience`.
    pub fn tend(
        &mut self,
        closes: bool,
        patience: Duration,
        observer: &mut dyn Observer,
    ) -> Result<bool, Error> {
        let start = Instant::now();
        loop {
            let mut goes_on = self.watch_arrivals(observer)?;
            if let Some(window) = self.ledger.spec.label_window.filter(|_| closes) {
                let opened = self.now().saturating_sub(window).unwrap_or(Timestamp::MIN);
                goes_on |= self.close(opened, |_| true, observer)?;
                goes_on.then(|| self.take_version_if_due()).transpose()?;
            }
            if !goes_on || start.elapsed() >= patience {
                return Ok(goes_on);
            }
        }
    }

    /// Closes the joins whose events have been journalled. [`sync`](Self::sync) does so, once those are on disk.
    pub fn let_go(&mut self) -> Result<(), Error> {
        if self.answered.is_empty() && self.ledger.spec.label_window.is_none() {
            return Ok(());
        }
        let (answered, closed) = (std::mem::take(&mut self.answered), self.ledger.windows_closed);
        self.waitlist.if_open(|list| {
            answered.into_iter().try_for_each(|number| list.joins.withdraw(number))?;
            Ok(list.joins.close_before(closed)?)
        })
    }
}
