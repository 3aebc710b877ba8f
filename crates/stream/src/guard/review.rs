//! What the journal adds to an inquiry, read when the trouble has grown and once more when it ends.

use eddy_core::block::Place;
use eddy_core::features::is_flag;
use eddy_core::{Block, Model};
use eddy_store::{ModelDir, StoreError};
use serde::{Deserialize, Serialize};

use super::columns::Suspect;
use super::culprit::{Culprit, Lineup};
use super::inquiry::Inquiry;
use super::shape::Shape;

use super::labels::{LIVE_LOSS, LOSS};
use super::movement::{LEAN, Leaning, Movement, REACH};
use super::trail::strongest_stretch;
use super::wording::{self, Sample};
use crate::EventSet;
use crate::fold::Walk;
use crate::ledger::Ledger;

/// How many events before the trouble show what is usual.
pub const LOOK_BACK: u64 = 4096;
/// How far a producer's own rows may move an edge outwards.
const EDGE_ROOM: u64 = 256;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Findings {
    /// The trouble's length, and whether it was a run, when these were found.
    reviewed: (f64, bool),
    pub culprit: Option<Culprit>,
    pub inputs_moved: bool,
    /// With a loss below this, the frozen model has expected the run's label far more than it usually does.
    pub loss_of_real_run: f64,
    pub is_gross: bool,
    /// What is wrong with the columns.
    pub complaint: String,
}

impl Findings {
    pub fn has_one_bad_producer(&self) -> bool {
        self.culprit.as_ref().is_some_and(|culprit| culprit.among_good_rows)
    }

    /// Whether they were found on the trouble just as it now is.
    pub fn are_current(&self, inquiry: &Inquiry) -> bool {
        self.reviewed == (inquiry.length(), inquiry.shape == Shape::Run)
    }

    pub fn are_stale(&self, inquiry: &Inquiry) -> bool {
        inquiry.length() >= 2.0 * self.reviewed.0 || (inquiry.shape == Shape::Run) != self.reviewed.1
    }
}

/// One journalled row.
struct Reading<'a> {
    event: u64,
    block: &'a Block,
    row: usize,
    is_first_of_block: bool,
    /// The frozen model's loss, or 1 for an odd row. A row with no label has no loss.
    badness: Option<f64>,
    label: Option<f64>,
    answer: &'a [f64],
    judge: &'a Model,
    /// The suspects' places.
    places: &'a [Option<Place>],
}

pub struct Review<'a> {
    pub dir: &'a ModelDir,
    pub ledger: &'a Ledger,
    pub recent: Vec<crate::ledger::Place>,
    pub inquiry: &'a Inquiry,
    pub judge: &'a mut Model,
}

#[derive(Clone, Copy, Default)]
struct Mean(f64, f64);

impl Mean {
    fn add(&mut self, value: f64) {
        *self = Self(self.0 + value, self.1 + 1.0);
    }

    fn or(self, fallback: f64) -> f64 {
        if self.1 >= 8.0 { self.0 / self.1 } else { fallback }
    }
}

/// Whether a row's inputs are the same as `last`, which they then replace.
fn is_repeat(block: &Block, row: usize, last: &mut Vec<u64>) -> bool {
    let numbers = block.numbers_of(row)[..block.layout.target()].iter().map(|number| number.to_bits());
    let words =
        (0..block.layout.words.len()).map(|column| xxhash_rust::xxh3::xxh3_64(block.word(row, column)));
    std::mem::replace(last, numbers.chain(words).collect()) == *last && last.len() > 1
}

impl Review<'_> {
    /// Visits the rows from `first` to `last` that the model has not been spared.
    fn read(&mut self, first: u64, last: u64, mut visit: impl FnMut(Reading)) -> Result<(), StoreError> {
        let (yardstick, judge) = (self.inquiry.yardstick(), &mut *self.judge);
        let (mut suspects, mut lags) = (self.inquiry.suspects.clone(), self.inquiry.lags[0].clone());
        Walk::after(self.dir, self.ledger, &self.recent, first.saturating_sub(1))?.run_to(
            last,
            |batch, rows| {
                let (block, mut cursor) = (&batch.block, judge.cursor(batch));
                let places: Vec<_> = suspects.iter().map(|suspect| suspect.place(block)).collect();
                for (index, (event, row)) in
                    rows.filter(|&(_, row)| block.rejection(row).is_none()).enumerate()
                {
                    let label = cursor.label(row);
                    let badness = if suspects.is_empty() {
                        lags.predict(judge, &mut cursor, row);
                        label.inspect(|&label| lags.push(label));
                        label.map(|label| {
                            yardstick.loss(cursor.prediction.steady_answer(yardstick.task), label)
                        })
                    } else {
                        Some(f64::from(u8::from(Suspect::any_odd(&mut suspects, &places, block, row))))
                    };
                    let (answer, is_first_of_block) =
                        (cursor.prediction.steady_answer(yardstick.task), index == 0);
                    visit(Reading {
                        event,
                        block,
                        row,
                        is_first_of_block,
                        badness,
                        label,
                        answer,
                        judge,
                        places: &places,
                    });
                }
            },
        )
    }

    pub fn findings(&mut self) -> Result<Findings, StoreError> {
        let inquiry = self.inquiry;
        let findings =
            Findings { reviewed: (inquiry.length(), inquiry.shape == Shape::Run), ..Findings::default() };
        match inquiry.shape {
            Shape::Run => self.of_run(findings),
            Shape::Shortfall => Ok(findings),
            // A category that has really changed is learned, and a bad producer among good ones cannot be.
            _ if inquiry.suspects.is_empty()
                && (inquiry.length() < 64.0 || inquiry.trail.evidence_of(LIVE_LOSS) < 5.0) =>
            {
                Ok(findings)
            }
            _ => self.of_rows(findings),
        }
    }

    fn of_run(&mut self, findings: Findings) -> Result<Findings, StoreError> {
        let (inquiry, yardstick) = (self.inquiry, self.inquiry.yardstick());
        let Some(run) = inquiry.run else { return Ok(findings) };
        // The loss that the run's label would have had on any earlier row, and had where it was true.
        let (mut anywhere, mut where_true, mut movement) =
            (Mean::default(), Mean::default(), Movement::new(run.first));
        let mut leaning = Leaning::default();
        let (first, last) = (run.first.saturating_sub(LOOK_BACK), run.last.min(run.first + REACH - 1));
        self.read(first, last, |reading| {
            if reading.is_first_of_block {
                movement.bind(reading.block, reading.judge);
            }
            let loss = yardstick.loss(reading.answer, run.label);
            // Earlier labels are among a lagged model's inputs, and a dead feed does move those. It moves a bandit's actions too.
            let doubt = match reading.block.layout.classes {
                _ if inquiry.has_lags() || inquiry.is_of_bandit() => f64::NAN,
                true => libm::log((loss + 1e-6) / (1.0 - loss + 1e-6)),
                false => loss,
            };
            movement.add(reading.block, reading.row, reading.event, doubt);
            if reading.block.layout.classes {
                leaning.add(doubt, reading.event >= run.first, reading.label == Some(run.label));
            }
            if reading.event < run.first {
                anywhere.add(loss);
                reading.label.filter(|&label| label == run.label).inspect(|_| where_true.add(loss));
            }
        })?;
        let usual = inquiry.trail.usual.means[LOSS];
        let (anywhere, where_true) = (anywhere.or(usual), where_true.or(usual));
        let loss_of_real_run = match where_true < 0.85 * anywhere {
            true => anywhere - LEAN * (anywhere - where_true),
            false => 0.0,
        };
        Ok(Findings {
            inputs_moved: movement.has_moved() || leaning.is_towards_the_class(),
            loss_of_real_run,
            ..findings
        })
    }

    fn of_rows(&mut self, findings: Findings) -> Result<Findings, StoreError> {
        let (inquiry, (first, last)) = (self.inquiry, self.inquiry.span());
        let (mut lineup, mut samples) = (Lineup::default(), vec![Sample::default(); inquiry.suspects.len()]);
        let (mut repeats, mut previous) = (Mean::default(), Vec::new());
        self.read(
            first.saturating_sub(LOOK_BACK / 2),
            last,
            |Reading { event, block, row, badness, places, is_first_of_block, judge, .. }| {
                if is_first_of_block {
                    // Flags mark regions of the inputs, which a wandering stream enters and leaves.
                    let is_region =
                        |name: &str| inquiry.is_restless() && judge.scale_of(name).is_some_and(is_flag);
                    lineup.bind(block, |column| {
                        is_region(&column.name)
                            || inquiry.suspects.iter().any(|suspect| suspect.column == *column)
                    });
                }
                badness.inspect(|&badness| lineup.add(block, row, event >= first, badness));
                let is_odd = event >= first && badness == Some(1.0);
                if event < first || is_odd {
                    for ((sample, suspect), &place) in samples.iter_mut().zip(&inquiry.suspects).zip(places) {
                        sample.add(suspect, block, row, place, is_odd);
                    }
                }
                let is_repeat =
                    !places.is_empty() && event + 1 >= first && is_repeat(block, row, &mut previous);
                is_odd.then(|| repeats.add(f64::from(u8::from(is_repeat))));
            },
        )?;
        let complaint = match repeats.or(0.0) > 0.9 {
            true => "rows are copies of the one before them".into(),
            false => wording::of_columns(&inquiry.suspects, &samples),
        };
        let is_stale = inquiry.is_restless() && inquiry.suspects.is_empty();
        let culprit = lineup.pick(inquiry.trail.usual.means[LOSS], is_stale);
        Ok(Findings { culprit, complaint, is_gross: samples.iter().any(Sample::is_gross), ..findings })
    }

    /// The events to take out.
    pub fn bad_events(&mut self) -> Result<EventSet, StoreError> {
        let (inquiry, now) = (self.inquiry, self.ledger.tally.events);
        let ((first, last), mut events) = (inquiry.span(), EventSet::default());
        let odd_share = inquiry.trail.found.mean(LOSS).filter(|_| inquiry.shape == Shape::OddCells);
        match (inquiry.findings.culprit.as_ref().filter(|culprit| culprit.among_good_rows), odd_share) {
            (Some(culprit), _) if culprit.badness.1 > 0.5 || odd_share.is_none() => {
                let (mut rows, mut place, middle) =
                    (Vec::new(), None, (culprit.badness.0 + culprit.badness.1) / 2.0);
                self.read(first.saturating_sub(EDGE_ROOM), now.min(last + EDGE_ROOM), |reading| {
                    if reading.is_first_of_block {
                        place = reading.block.layout.place(&culprit.column);
                    }
                    if culprit.is_in(reading.block, reading.row, place) {
                        rows.push((reading.event, reading.badness.map_or(0.0, |badness| badness - middle)));
                    }
                })?;
                let (inside, _) = strongest_stretch(rows.iter().map(|&(_, score)| score), usize::MAX, 0);
                rows[inside].iter().for_each(|&(event, _)| events.push(event, event));
            }
            (_, Some(share))
                if share < 0.7 || inquiry.suspects.iter().all(Suspect::is_of_repeats) && share < 0.95 =>
            {
                // A repeat is known only by the row before it.
                self.read(first - 1, last, |Reading { event, badness, .. }| {
                    if event >= first && badness == Some(1.0) {
                        events.push(event, event);
                    }
                })?;
            }
            _ => events.push(first, last),
        }
        Ok(events)
    }
}
