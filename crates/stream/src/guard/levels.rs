//! The level of the labels and of the predictions. Real streams move both all the time, so a shift
//! is shown and raises no alarm.

use eddy_core::Task;
use eddy_core::detectors::Adwin;
use serde::{Deserialize, Serialize};

/// How many labelled events make one value for the detector.
const BATCH: u64 = 256;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Level {
    sum: f64,
    /// Its mean is the level since the last shift.
    pub detector: Adwin,
    /// The event at which the last shift was noticed, and the level before it.
    pub shift: Option<(u64, f64)>,
}

/// For classes, the level is the share of the first that was learned.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Levels {
    pub labels: Level,
    pub predictions: Level,
    seen: u64,
}

impl Levels {
    #[inline(always)]
    pub fn see(&mut self, event: u64, task: Task, label: f64, answer: &[f64]) {
        self.labels.sum += if task == Task::Classify { f64::from(u8::from(label == 0.0)) } else { label };
        self.predictions.sum += answer.first().unwrap_or(&0.0);
        self.seen += 1;
        if self.seen.is_multiple_of(BATCH) {
            [&mut self.labels, &mut self.predictions].into_iter().for_each(|level| level.close(event));
        }
    }
}

impl Level {
    #[inline(never)]
    fn close(&mut self, event: u64) {
        let before = self.detector.mean();
        if self.detector.update(std::mem::take(&mut self.sum) / BATCH as f64).is_some() {
            self.shift = Some((event, before));
        }
    }
}
