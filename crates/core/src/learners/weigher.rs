//! Takes the unit out of examples' weights.

use serde::{Deserialize, Serialize};

/// An example counts for at most this many of average weight.
const HEAVIEST: f64 = 1000.0;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Weigher {
    mean: f64,
    pub examples: u64,
}

impl Weigher {
    /// Counts an example, and returns its weight against the average.
    #[inline]
    pub fn relative(&mut self, weight: f64) -> f32 {
        self.examples += 1;
        if weight == self.mean {
            return 1.0;
        }
        let counted = if self.examples == 1 { weight } else { weight.min(self.mean * HEAVIEST) };
        self.mean += (counted - self.mean) / self.examples as f64;
        (counted / self.mean).max(1e-9) as f32
    }
}
