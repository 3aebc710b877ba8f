//! The watch on the shares of events that are rejected, and that have no label.

use serde::{Deserialize, Serialize};

use super::Subject;
use super::baseline::Baseline;

/// In events.
pub const WINDOW: u64 = 128;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Share {
    /// So far in this window.
    pub count: u64,
    pub baseline: Baseline,
    pub recent: f64,
    /// The baseline stands still meanwhile, so the alarm lasts as long as the trouble.
    pub is_high: bool,
    /// The highest window of the trouble.
    pub peak: f64,
}

impl Share {
    /// Ends a window, and says whether there is trouble in it or was in the last.
    fn close(&mut self) -> bool {
        let (width, was_high) = (WINDOW as f64, self.is_high);
        self.recent = std::mem::take(&mut self.count) as f64 / width;
        self.is_high = match was_high {
            true => self.recent > self.baseline.record.max(self.baseline.mean + 2.0 / width),
            false => self.baseline.events >= 512.0 && self.baseline.is_exceeded_by(self.recent, width, 1.0),
        };
        self.peak = self.recent.max(if was_high { self.peak } else { 0.0 });
        if !self.is_high {
            self.baseline.add(self.recent, width);
        }
        was_high || self.is_high
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Shares {
    pub rejected: Share,
    pub unlabelled: Share,
}

impl Shares {
    /// Counts an event. Returns whether a share needs attention.
    #[inline(always)]
    pub fn pass(&mut self, event: u64) -> bool {
        event.is_multiple_of(WINDOW) && (self.rejected.close() | self.unlabelled.close())
    }

    /// Takes whatever comes next as usual.
    pub fn forget(&mut self, subject: Subject) {
        match subject {
            Subject::Rejected => self.rejected = Share::default(),
            Subject::Unlabelled => self.unlabelled = Share::default(),
            _ => {}
        }
    }
}
