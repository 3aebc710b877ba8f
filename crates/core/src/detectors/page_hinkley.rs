//! The Page-Hinkley test (Page, 1954; Hinkley, 1971), in both directions.

use serde::{Deserialize, Serialize};

use super::Shift;

/// Adds up how far values lie above and below their mean, and starts afresh after each alarm.
///
/// The defaults suit values between 0 and 1, such as errors. It takes constant time and memory.
///
/// ```
/// use eddy_core::detectors::{PageHinkley, Shift};
///
/// let mut test = PageHinkley::new(1.0, 100.0).unwrap();
/// assert!((0..1000).all(|_| test.update(50.0).is_none()));
/// assert_eq!((0..100).find_map(|_| test.update(40.0)), Some(Shift::Down));
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PageHinkley {
    tolerance: f64,
    threshold: f64,
    count: u64,
    mean: f64,
    rise: f64,
    fall: f64,
}

impl Default for PageHinkley {
    fn default() -> Self {
        Self::fresh(0.05, 35.0)
    }
}

impl PageHinkley {
    /// Distances within `tolerance` count for nothing, and a total over `threshold` is an alarm.
    /// Neither may be negative.
    pub fn new(tolerance: f64, threshold: f64) -> Option<Self> {
        (tolerance >= 0.0 && threshold >= 0.0).then(|| Self::fresh(tolerance, threshold))
    }

    fn fresh(tolerance: f64, threshold: f64) -> Self {
        Self { tolerance, threshold, count: 0, mean: 0.0, rise: 0.0, fall: 0.0 }
    }

    pub fn update(&mut self, value: f64) -> Option<Shift> {
        if !value.is_finite() {
            return None;
        }
        self.count += 1;
        self.mean += (value - self.mean) / self.count as f64;
        self.rise = (self.rise + (value - self.mean) - self.tolerance).max(0.0);
        self.fall = (self.fall - (value - self.mean) - self.tolerance).max(0.0);
        let shift = if self.rise > self.fall { Shift::Up } else { Shift::Down };
        (self.rise.max(self.fall) > self.threshold).then(|| {
            *self = Self::fresh(self.tolerance, self.threshold);
            shift
        })
    }
}
