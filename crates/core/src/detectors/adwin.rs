//! ADWIN, the adaptive window of Bifet and Gavaldà (2007).

use serde::{Deserialize, Serialize};

use super::Shift;

/// More than this many buckets of one size, and the oldest two are merged.
const BUCKETS_PER_SIZE: usize = 5;
/// The window is searched for a cut once in this many values, when it is long.
const CHECK_EVERY: u64 = 16;
/// The fewest values on either side of a cut.
const SHORTEST_SIDE: f64 = 5.0;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Bucket {
    count: f64,
    mean: f64,
    /// The sum of squared distances from the mean.
    scatter: f64,
}

impl Bucket {
    fn merged(self, other: &Self) -> Self {
        let (count, gap) = (self.count + other.count, other.mean - self.mean);
        let scatter = self.scatter + other.scatter + gap * gap * self.count * other.count / count;
        Self { count, mean: self.mean + gap * other.count / count, scatter }
    }
}

/// Keeps the longest window of recent values in which the level has not changed.
///
/// Its bound assumes values between 0 and 1. Memory grows with the logarithm of the window.
///
/// ```
/// use eddy_core::detectors::{Adwin, Shift};
///
/// let mut adwin = Adwin::default();
/// assert!((0..1000).all(|_| adwin.update(0.2).is_none()));
/// assert_eq!((0..100).find_map(|_| adwin.update(0.9)), Some(Shift::Up));
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Adwin {
    delta: f64,
    /// Oldest and largest first.
    buckets: Vec<Bucket>,
    seen: u64,
}

impl Default for Adwin {
    fn default() -> Self {
        Self { delta: 0.002, buckets: Vec::new(), seen: 0 }
    }
}

impl Adwin {
    /// `delta` bounds the chance of a false alarm at each check, and lies strictly between 0 and 1.
    pub fn new(delta: f64) -> Option<Self> {
        (delta > 0.0 && delta < 1.0).then(|| Self { delta, ..Self::default() })
    }

    /// How many values the window holds.
    pub fn width(&self) -> u64 {
        self.whole().count as u64
    }

    /// The window's mean, or 0 while it is empty.
    pub fn mean(&self) -> f64 {
        self.whole().mean
    }

    fn whole(&self) -> Bucket {
        self.buckets.iter().fold(Bucket::default(), Bucket::merged)
    }

    /// Adds a value, and forgets the old ones that no longer belong with the new.
    pub fn update(&mut self, value: f64) -> Option<Shift> {
        if !value.is_finite() {
            return None;
        }
        self.push(Bucket { count: 1.0, mean: value, scatter: 0.0 });
        self.seen += 1;
        if self.seen > CHECK_EVERY * CHECK_EVERY && !self.seen.is_multiple_of(CHECK_EVERY) {
            return None;
        }
        self.shrink()
    }

    /// Adds finite values as one bucket, which is much quicker. Every call must bring as many.
    /// The window is searched for a cut now and then, and whenever the caller `suspects` one.
    pub fn update_all(&mut self, values: &[f32], suspects: bool) -> Option<Shift> {
        let (count, values) = (values.len() as f64, values.iter().map(|&value| f64::from(value)));
        let mean = values.clone().sum::<f64>() / count;
        self.push(Bucket { count, mean, scatter: values.map(|value| (value - mean) * (value - mean)).sum() });
        self.seen += 1;
        if suspects || self.seen.is_multiple_of(CHECK_EVERY) { self.shrink() } else { None }
    }

    fn push(&mut self, bucket: Bucket) {
        self.buckets.push(bucket);
        let mut newest = self.buckets.len() - 1;
        while let Some(oldest) = newest.checked_sub(BUCKETS_PER_SIZE)
            && self.buckets[oldest].count == self.buckets[newest].count
        {
            let second = self.buckets.remove(oldest + 1);
            self.buckets[oldest] = self.buckets[oldest].merged(&second);
            newest = oldest;
        }
    }

    fn shrink(&mut self) -> Option<Shift> {
        let shift = self.cut();
        while shift.is_some() && self.cut().is_some() {
            self.buckets.remove(0);
        }
        shift
    }

    /// Whether the window splits into an older and a newer part whose means differ beyond chance.
    fn cut(&self) -> Option<Shift> {
        let (whole, mut older) = (self.whole(), Bucket::default());
        let confidence = libm::log(2.0 * libm::log(whole.count) / self.delta);
        self.buckets.iter().find_map(|bucket| {
            older = older.merged(bucket);
            let newer_count = whole.count - older.count;
            let gap = (whole.mean - older.mean) * whole.count / newer_count;
            let slack = (1.0 / older.count + 1.0 / newer_count) * confidence;
            let bound = (2.0 * slack * whole.scatter / whole.count).sqrt() + slack * 2.0 / 3.0;
            (older.count.min(newer_count) >= SHORTEST_SIDE && gap.abs() > bound).then_some(if gap > 0.0 {
                Shift::Up
            } else {
                Shift::Down
            })
        })
    }
}
