//! Shows each event to the watch and the inquiry as it is learned, and stops the learner when the
//! keeper has something to do.

use eddy_core::spec::GuardMode;
use eddy_core::{Batch, Block, Cursor, Kind, Model};

use super::Guard;
use super::columns::{Oddity, Sighting, Suspect};
use super::held::{Hearing, Held};
use super::inquiry::Inquiry;
use crate::learning::Lookout;

/// For this many events, what the columns show is taken for the same trouble as raised the alarm.
pub const SAME_TROUBLE: u64 = 384;

/// Why the learner was stopped.
#[derive(Default)]
pub struct Stir {
    /// Where the labels seem to have gone wrong.
    pub onset: Option<u64>,
    pub sighting: Sighting,
    pub inquiry_is_due: bool,
    pub shares_are_due: bool,
    pub labels_are_short: bool,
}

pub struct Post<'a> {
    guard: &'a mut Guard,
    block: &'a Block,
    hearing: Option<Hearing<'a>>,
    /// If the model has a default target: that of the block's rows which have it, or else NaN.
    default: Option<f64>,
    pub stir: Stir,
}

impl<'a> Post<'a> {
    pub fn new(
        guard: &'a mut Guard,
        held: Option<&'a mut Held>,
        batch: &'a Batch,
        default: Option<&str>,
    ) -> Self {
        let default = default.map(|label| batch.block.target_of(label).unwrap_or(f64::NAN));
        guard.watch.columns.bind(&batch.block.layout);
        let hearing =
            held.zip(guard.inquiry.as_deref()).map(|(held, inquiry)| Hearing::new(held, batch, inquiry));
        Self { guard, block: &batch.block, hearing, default, stir: Stir::default() }
    }

    /// Returns whether that calls for an inquiry.
    #[inline(never)]
    fn count_label(&mut self, event: u64, has_label: bool) -> bool {
        let Guard { cohorts, inquiry, .. } = &mut *self.guard;
        cohorts.see(event, has_label);
        match inquiry.as_deref_mut() {
            Some(Inquiry { shortfall: Some(own), .. }) => *own = cohorts.shortfall,
            open => {
                let is_free = open.is_none_or(|open| {
                    open.gives_way() || open.suspects.is_empty() && !open.findings.has_one_bad_producer()
                });
                self.stir.labels_are_short = is_free && cohorts.is_short();
            }
        }
        self.stir.labels_are_short
    }

    #[inline(never)]
    fn close_window(&mut self, event: u64, model: &Model) -> bool {
        let watch = &mut self.guard.watch;
        let mut sighting =
            watch.columns.close(model, watch.labels.yardstick.scale, watch.labels.is_restless());
        // A target that is stuck is a run, which says more than its size does.
        sighting
            .suspects
            .retain(|suspect| suspect.column.kind != Kind::Target || watch.labels.runs.length < 4.0);
        // When one class comes in a run, its rows show together what they usually show apart.
        let is_in_run =
            watch.labels.runs.length > watch.labels.runs.longest.max(16.0) && watch.labels.runs.have_varied();
        sighting
            .suspects
            .retain(|suspect| !is_in_run || suspect.usual() < 0.02 && suspect.oddity != Oddity::Far);
        sighting.suspects.retain(|suspect| event >= watch.columns.excused + suspect.window());
        if let Some(inquiry) = &self.guard.inquiry {
            let is_known = |new: &Suspect| inquiry.suspects.iter().any(|known| known.column == new.column);
            let is_young = event <= inquiry.trail.onset + SAME_TROUBLE;

            sighting.suspects.retain(|suspect| {
                (is_young || inquiry.is_minor() || inquiry.gives_way()) && !is_known(suspect)
            });
        }
        self.stir.sighting = sighting;
        !self.stir.sighting.suspects.is_empty() || !self.stir.sighting.new_categories.is_empty()
    }

    #[cold]
    fn inquire(&mut self, event: u64, row: usize, label: Option<f64>, cursor: &mut Cursor) -> bool {
        let Some((inquiry, hearing)) = self.guard.inquiry.as_mut().zip(self.hearing.as_mut()) else {
            return false;
        };
        // What is served is settled before the label is looked at.
        let serves_held = self.guard.mode == GuardMode::Repair && inquiry.serves_held();
        self.stir.inquiry_is_due = inquiry.see(hearing, event, row, label, &cursor.prediction);
        if serves_held {
            std::mem::swap(&mut cursor.prediction, &mut hearing.server.prediction);
        }
        self.stir.inquiry_is_due
    }

    #[inline(always)]
    fn pass(&mut self, event: u64) -> bool {
        self.stir.shares_are_due = self.guard.shares.pass(event);
        self.stir.shares_are_due
    }
}

impl Lookout for Post<'_> {
    #[inline(always)]
    fn learned(&mut self, event: u64, row: usize, model: &Model, cursor: &mut Cursor) -> bool {
        let (guard, label) = (&mut *self.guard, cursor.label(row));
        let mut stops = false;
        if let Some(label) = label {
            guard.levels.see(event, model.task(), label, cursor.prediction.answer(model.task()));
            let onset = guard.watch.labels.see(event, label, &cursor.prediction);
            let has_label = self.default.map(|default| self.block.target(row) != Some(default));
            // A run of the default is a shortfall, which is followed more exactly.
            let onset =
                onset.filter(|&onset| has_label != Some(false) || onset != guard.watch.labels.runs.start);
            if onset.is_some() && guard.inquiry.as_ref().is_none_or(|open| open.gives_way()) {
                (self.stir.onset, stops) = (onset, true);
            }
            if let Some(has_label) = has_label {
                stops |= self.count_label(event, has_label);
            }
        } else if model.task().has_one_target() && self.block.offers.decision(row).worse.is_none() {
            guard.shares.unlabelled.count += 1;
        }
        if self.guard.watch.columns.see(self.block, row) {
            stops |= self.close_window(event, model);
        }
        if self.hearing.is_some() {
            stops |= self.inquire(event, row, label, cursor);
        }
        self.pass(event) | stops
    }

    fn spared(&mut self, event: u64) -> bool {
        self.pass(event)
    }

    fn rejected(&mut self, event: u64) -> bool {
        self.guard.shares.rejected.count += 1;
        self.pass(event)
    }
}
