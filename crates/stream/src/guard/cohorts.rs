//! The watch on a model with a default target: did each cohort of events get its usual share of labels?
//!
//! Such events are learned in the order that they came, each with the default unless a label came. A feed
//! that dies for a few nights thins out the labels of the cohorts that were waiting, and raises no loss.
//! So a CUSUM (Page, 1954) weighs the usual share against a third of it.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

const THINNED: f64 = 1.0 / 3.0;
/// In nats. By chance a shortfall gets this far about once in a million cohorts' worth of labels.
const ALARM: f64 = 16.0;
/// How much evidence the other way ends one.
const RECOVERED: f64 = 10.0;
/// A cohort is as many events as had this many labels.
const COHORT_LABELS: f64 = 64.0;
const COHORTS_KEPT: usize = 256;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Stretch {
    pub events: f64,
    pub labels: f64,
}

/// The events in which labels are scarcest, since they were last as usual.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Shortfall {
    pub first: u64,
    pub last: u64,
    pub found: Stretch,
    pub usual: f64,
    /// The evidence now, and at `last`.
    score: f64,
    peak: f64,
}

impl Shortfall {
    pub fn seems_over(&self) -> bool {
        self.peak - self.score >= RECOVERED / 2.0
    }

    pub fn has_ended(&self) -> bool {
        self.peak - self.score >= RECOVERED
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Cohorts {
    /// The sizes of the last ones, and the one that is filling.
    sizes: VecDeque<f64>,
    filling: Stretch,
    /// Since the shortfall began. It joins the cohorts only if it comes to nothing.
    pending: Stretch,
    pub shortfall: Shortfall,
    /// The evidence in an event without a label, and the most that has come to nothing.
    step: f64,
    record: f64,
}

impl Cohorts {
    pub fn is_short(&self) -> bool {
        self.shortfall.peak >= ALARM.max(1.5 * self.record)
    }

    #[inline]
    pub fn see(&mut self, event: u64, has_label: bool) {
        let (shortfall, pending) = (&mut self.shortfall, &mut self.pending);
        if pending.events == 0.0 {
            shortfall.first = event;
        }
        (pending.events, pending.labels) =
            (pending.events + 1.0, pending.labels + f64::from(u8::from(has_label)));
        shortfall.score += if has_label { libm::log(THINNED) } else { self.step };
        if shortfall.score > shortfall.peak {
            (shortfall.peak, shortfall.last, shortfall.found) = (shortfall.score, event, *pending);
        } else if has_label && shortfall.score <= 0.0 && !self.is_short() {
            self.record = self.record.max(self.shortfall.peak);
            self.settle();
        }
    }

    fn settle(&mut self) {
        let Stretch { events, labels } = self.pending;
        self.filling = Stretch { events: self.filling.events + events, labels: self.filling.labels + labels };
        self.forget_shortfall();
        if self.filling.labels < COHORT_LABELS {
            return;
        }
        let Stretch { events, labels } = std::mem::take(&mut self.filling);
        self.sizes.truncate(COHORTS_KEPT - 1);
        self.sizes.push_front(events * COHORT_LABELS / labels);
        // Labels come in waves, so what is usual is the share that three quarters of the events had at least.
        let mut sizes: Vec<_> = self.sizes.iter().copied().collect();
        sizes.sort_by(|left, right| right.total_cmp(left));
        let (quarter, mut passed) = (sizes.iter().sum::<f64>() / 4.0, 0.0);
        let size = sizes.into_iter().find(|size| {
            passed += size;
            passed >= quarter
        });
        let usual = (COHORT_LABELS / size.unwrap_or(f64::INFINITY)).min(0.5);
        (self.shortfall.usual, self.step) = (usual, libm::log((1.0 - THINNED * usual) / (1.0 - usual)));
    }

    /// Keeps what is usual.
    pub fn forget_shortfall(&mut self) {
        (self.pending, self.shortfall) =
            (Stretch::default(), Shortfall { usual: self.shortfall.usual, ..Shortfall::default() });
    }
}
