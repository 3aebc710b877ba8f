//! The watch on the inputs of events that wait for their labels, so that a broken producer is reported
//! at once and not a window later. They have taught nothing yet. If they are not blocked, the ordinary
//! watch meets them again when they are learned.

use eddy_core::Block;
use eddy_core::spec::GuardMode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::columns::{ColumnWatch, Suspect};
use super::culprit::{Culprit, Lineup};
use super::wording::{self, Sample};
use super::{Outcome, Subject};
use crate::late::Waiting;
use crate::{Condition, Error, Filter, Observer, StoredModel};

/// How many rows before an alarm show what is usual, and how many may be part of the trouble.
const LOOK_BACK: u64 = 2048;
const RUN_UP: u64 = 512;
/// An alarm is reported, and reported to be over, on the evidence of this many rows.
const STRETCH: u64 = 256;
/// The watch is checkpointed this often, which bounds what it sees again after a kill.
const CHECKPOINT_EVERY: u64 = 100_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Trouble {
    suspects: Vec<Suspect>,
    /// The number of the row that raised the alarm.
    alarm: u64,
    incident: Option<u64>,
    /// In the stretch so far.
    rows: u64,
    odd: u64,
    calm_stretches: u32,
    last_odd: Timestamp,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Arrivals {
    /// The number of the first that has not been seen.
    seen: u64,
    pub(super) columns: Option<ColumnWatch>,
    trouble: Option<Trouble>,
}

impl Arrivals {
    /// An operator has settled its incident. Unless that was by a quarantine, what comes next is usual.
    pub(super) fn settle(&mut self, outcome: Outcome) {
        if self.trouble.take().is_some() && outcome == Outcome::Drift {
            self.columns = Some(ColumnWatch::default());
        }
    }

    pub(super) fn forget_last_row(&mut self) {
        self.columns.iter_mut().for_each(ColumnWatch::forget_last_row);
        self.trouble.iter_mut().flat_map(|trouble| &mut trouble.suspects).for_each(Suspect::forget_last_row);
    }
}

impl Trouble {
    /// Counts a row, and returns whether a stretch has ended.
    fn see(&mut self, block: &Block, row: usize, asked: Timestamp) -> bool {
        let places: Vec<_> = self.suspects.iter().map(|suspect| suspect.place(block)).collect();
        if Suspect::any_odd(&mut self.suspects, &places, block, row) {
            (self.odd, self.last_odd) = (self.odd + 1, asked);
        }
        self.rows += 1;
        if self.rows < STRETCH {
            return false;
        }
        let expected = STRETCH as f64 * self.usual();
        let is_calm = self.odd as f64 <= expected + 3.0 * expected.sqrt() + 1.0;
        (self.rows, self.odd, self.calm_stretches) =
            (0, 0, if is_calm { self.calm_stretches + 1 } else { 0 });
        true
    }

    fn usual(&self) -> f64 {
        self.suspects.iter().map(Suspect::usual).sum()
    }
}

impl StoredModel {
    /// Looks at some of those that have come to wait. Returns whether there were any.
    pub(crate) fn watch_arrivals(&mut self, observer: &mut dyn Observer) -> Result<bool, Error> {
        let seen = self.ledger.guard.arrivals.seen;
        let (mut waiting, end) = self.waitlist.if_open(|list| list.read(seen..u64::MAX, |_| true))?;
        if end <= seen {
            return Ok(false);
        }
        let mut repeats = Vec::new();
        for one in waiting.iter().filter(|one| one.number >= self.ledger.windows_closed).collect::<Vec<_>>() {
            repeats.extend(self.has_event(&one.id)?.then_some(one.number));
        }
        // By the time that its window closed, the id that shows it to be a repeat might have been forgotten.
        waiting.retain(|one| repeats.binary_search(&one.number).is_err());
        self.traffic.duplicates += repeats.len() as u64;
        self.answered.extend(repeats);
        if self.ledger.guard.mode != GuardMode::Off {
            self.each_arrival(&waiting, |stored, block, row| {
                stored.see_arrival(block, row, &waiting[row], observer)
            })?;
        }
        self.ledger.guard.arrivals.seen = end;
        self.has_news |= end / CHECKPOINT_EVERY > seen / CHECKPOINT_EVERY;
        self.journal_verdicts().map(|()| true)
    }

    /// Visits those that can be used, and that no quarantine will take.
    fn each_arrival(
        &mut self,
        waiting: &[Waiting],
        mut visit: impl FnMut(&mut Self, &Block, usize) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.with_waiting(waiting, |stored, batch| {
            let (block, covered) =
                (&batch.block, stored.covered(&batch.block, |row| waiting[row].wait.asked)?);
            (0..block.rows())
                .filter(|&row| !covered[row] && block.rejection(row).is_none())
                .try_for_each(|row| visit(stored, block, row))
        })
    }

    fn see_arrival(
        &mut self,
        block: &Block,
        row: usize,
        one: &Waiting,
        observer: &mut dyn Observer,
    ) -> Result<(), Error> {
        let (model, ledger) = self.loaded()?;
        let (Arrivals { columns, trouble, .. }, watch) = (&mut ledger.guard.arrivals, &ledger.guard.watch);
        if let Some(open) = trouble {
            return if open.see(block, row, one.wait.asked) {
                self.weigh_arrivals(one.number, observer)
            } else {
                Ok(())
            };
        }
        let columns = columns.get_or_insert_with(|| watch.columns.clone());
        columns.bind(&block.layout);
        if columns.see(block, row) {
            let mut suspects = columns.close(model, Default::default(), watch.labels.is_restless()).suspects;
            suspects.retain(|suspect| suspect.column.kind != eddy_core::Kind::Target);
            if !suspects.is_empty() {
                columns.forget(&suspects);
                columns.restart();
                let (suspects, last_odd) = (Suspect::clearest(suspects), one.wait.asked);
                *trouble = Some(Trouble {
                    suspects,
                    alarm: one.number,
                    incident: None,
                    rows: 0,
                    odd: 0,
                    calm_stretches: 0,
                    last_odd,
                });
            }
        }
        Ok(())
    }

    /// Call it at the end of a stretch, whose last row has the number `last`.
    fn weigh_arrivals(&mut self, last: u64, observer: &mut dyn Observer) -> Result<(), Error> {
        let Some(trouble) = self.ledger.guard.arrivals.trouble.clone() else { return Ok(()) };
        let (now, guard) = (self.ledger.tally.events, &mut self.ledger.guard);
        match (trouble.incident, trouble.calm_stretches) {
            (None, 1..) => guard.arrivals.trouble = None,
            (Some(id), 4..) => {
                let incident = guard.close(id, Outcome::Dismissed, now);
                incident.summary += &format!(
                    ", until {:.0}; they are looked at again when they are learned",
                    trouble.last_odd
                );
                incident.reach.iter_mut().for_each(|reach| reach.until = Some(trouble.last_odd));
                self.announce(id, observer);
            }
            (Some(_), _) => {}
            (None, 0) => {
                let (complaint, culprit, since) = self.review_arrivals(&trouble, last)?;
                let (time, guard) = (self.now(), &mut self.ledger.guard);
                let id = guard.open(Subject::Arrivals, now, time);
                guard.arrivals.trouble = Some(Trouble { incident: Some(id), ..trouble });
                let conditions = culprit
                    .iter()
                    .map(|one| Condition { column: one.column.clone(), value: one.value.clone() });
                let incident = guard.incident(id);
                incident.summary = format!(
                    "{complaint} in events that wait for their labels{}, since {since:.0}",
                    wording::whose(culprit.as_ref())
                );
                incident.reach = Some(Filter {
                    conditions: conditions.collect(),
                    since: Some(since),
                    ..Filter::default()
                });
                (incident.culprit, incident.needs_operator) =
                    (culprit.as_ref().map(wording::condition), true);
                self.announce(id, observer);
            }
        }
        Ok(())
    }

    /// What is wrong, who did it, and since when.
    fn review_arrivals(
        &mut self,
        trouble: &Trouble,
        last: u64,
    ) -> Result<(String, Option<Culprit>, Timestamp), Error> {
        let (mut suspects, mut lineup) = (trouble.suspects.clone(), Lineup::default());
        let (mut samples, mut rows) = (vec![Sample::default(); suspects.len()], Vec::new());
        let (mut next, onset) =
            (trouble.alarm.saturating_sub(LOOK_BACK), trouble.alarm.saturating_sub(RUN_UP));
        while next <= last {
            let (waiting, end) = self.waitlist.with(|list| list.read(next..last + 1, |_| true))?;
            self.each_arrival(&waiting, |_, block, row| {
                let places: Vec<_> = suspects.iter().map(|suspect| suspect.place(block)).collect();
                let (is_odd, Waiting { number, wait, .. }) =
                    (Suspect::any_odd(&mut suspects, &places, block, row), &waiting[row]);
                rows.extend((*number >= onset).then_some((wait.asked, is_odd)));
                // Between the onset and the alarm, a row could be of either time.
                let is_inside = *number > trouble.alarm;
                if is_inside || *number < onset {
                    lineup.bind(block, |column| suspects.iter().any(|suspect| suspect.column == *column));
                    lineup.add(block, row, is_inside, f64::from(u8::from(is_odd)));
                }
                for ((sample, suspect), &place) in
                    samples.iter_mut().zip(&suspects).zip(&places).filter(|_| is_odd == is_inside)
                {
                    sample.add(suspect, block, row, place, is_odd);
                }
                Ok(())
            })?;
            next = end.max(next + 1);
        }
        let level = trouble
            .usual()
            .midpoint(rows.iter().filter(|(_, is_odd)| *is_odd).count() as f64 / rows.len() as f64);
        let scores = rows.iter().map(|&(_, is_odd)| f64::from(u8::from(is_odd)) - level);
        let (inside, _) = super::trail::strongest_stretch(scores, usize::MAX, 0);
        let since = rows.get(inside.start).map_or(trouble.last_odd, |&(asked, _)| asked);
        Ok((wording::of_columns(&suspects, &samples), lineup.pick(trouble.usual(), false), since))
    }
}
