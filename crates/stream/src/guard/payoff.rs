//! Whether the actions that a frozen bandit favours pay again, once trouble with its rewards seems over.
//!
//! A bandit changes what it is shown. When its best action goes bad it moves to another, and the trouble
//! ends though the world has not gone back. Taking those events out would send it back to the bad action.

use std::collections::VecDeque;

use eddy_core::Cursor;
use serde::{Deserialize, Serialize};

const KEPT: usize = 4096;
const FEWEST: usize = 16;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Payoff {
    /// Each with its event: the reward that the frozen model expected, and the one that came.
    favoured: VecDeque<(u64, f64, f64)>,
}

impl Payoff {
    pub fn see(&mut self, event: u64, frozen: &Cursor, reward: f64) {
        let chances = &frozen.prediction.probabilities;
        let highest = chances.iter().copied().fold(0.0, f64::max);
        if frozen.shown().is_some_and(|shown| chances[shown] > 0.5 * highest) {
            self.favoured.truncate(KEPT - 1);
            self.favoured.push_front((event, frozen.prediction.value, reward));
        }
    }

    /// How many of those actions were shown in some events, and their mean expected and true rewards.
    fn within(&self, first: u64, last: u64) -> (usize, f64, f64) {
        let shown = self.favoured.iter().filter(|(event, ..)| (first..=last).contains(event));
        let (count, expected, found) = shown.fold((0, 0.0, 0.0), |sums, (_, expected, found)| {
            (sums.0 + 1, sums.1 + expected, sums.2 + found)
        });
        (count, expected / count as f64, found / count as f64)
    }

    /// Whether enough of them have come since the trouble to tell.
    pub fn is_known(&self, (_, last): (u64, u64)) -> bool {
        self.within(last + 1, u64::MAX).0 >= FEWEST
    }

    /// Whether they have made up at least half of what they were off by during the trouble.
    pub fn is_back(&self, (first, last): (u64, u64)) -> bool {
        let ((during, hoped, had), (_, expected, found)) =
            (self.within(first, last), self.within(last + 1, u64::MAX));
        self.is_known((first, last)) && (during == 0 || (expected - found) / (hoped - had) < 0.5)
    }
}
