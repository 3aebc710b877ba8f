//! Runs of one label, and how long and how surprising they usually get.

use serde::{Deserialize, Serialize};

/// Until the label has changed this often, nothing is known about its runs.
const FEWEST_RUNS: u64 = 20;
/// In nats. Chance gives a run this surprising about once in ten million.
const SURPRISING: f64 = 16.0;
const LONG: f64 = 24.0;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Runs {
    pub label: f64,
    /// The event that began the current run.
    pub start: u64,
    pub length: f64,
    surprise: f64,
    ended: u64,
    /// The record among runs of the current one's kind, and among the others. Only a bandit has two kinds,
    /// since its rewards above the mean come in long runs once it has learned.
    pub longest: f64,
    longest_of_others: f64,
    is_high: bool,
    most_surprise: f64,
}

impl Runs {
    /// `doubt` is the chance that the model gave to other labels.
    #[inline(always)]
    pub fn push(&mut self, event: u64, label: f64, doubt: f64) {
        // Whether a label repeats is a coin flip, so nothing here branches on it.
        let has_ended = (label != self.label) | (self.length == 0.0);
        let (ended, kept) = (f64::from(u8::from(has_ended)), f64::from(u8::from(!has_ended)));
        // The start of the series for -ln(1 - doubt), so that no one event counts for more than 2.1.
        let surprise = doubt * (1.0 + doubt * (0.5 + doubt * (1.0 / 3.0 + doubt * 0.25)));
        self.longest = self.longest.max(ended * self.length);
        self.most_surprise = self.most_surprise.max(ended * self.surprise);
        self.length = kept * self.length + 1.0;
        self.surprise = kept * self.surprise + surprise;
        self.start = std::hint::select_unpredictable(has_ended, event, self.start);
        self.ended += u64::from(has_ended);
        self.label = label;
    }

    /// Call it after each [`push`](Self::push) of a reward.
    pub fn sort(&mut self, mean: f64) {
        if self.length == 1.0 && std::mem::replace(&mut self.is_high, self.label > mean) != self.is_high {
            std::mem::swap(&mut self.longest, &mut self.longest_of_others);
        }
    }

    /// The record for runs of the same kind as `other`'s current one.
    fn record_for(&self, other: &Self) -> f64 {
        if self.is_high == other.is_high { self.longest } else { self.longest_of_others }
    }

    pub fn have_varied(&self) -> bool {
        self.ended >= FEWEST_RUNS
    }

    /// Whether the current run is far beyond the records in `usual`.
    pub fn is_beyond(&self, usual: &Self) -> bool {
        // On independent events the record stays near the logarithm of their number.
        let by_chance = libm::log(usual.ended as f64);
        let most_surprise = SURPRISING.max(1.7 * usual.most_surprise - by_chance);
        usual.have_varied()
            && (self.surprise > most_surprise || self.length > LONG.max(2.2 * usual.record_for(self)))
    }

    /// Drops the current run, so that it sets no record.
    pub fn forget_current(&mut self) {
        (self.length, self.surprise) = (0.0, 0.0);
    }
}
