//! What is usual for the mean of a window of values between 0 and 1.
//!
//! Events are not independent, so the spread comes from real windows and not from a formula. Tails
//! are judged as a binomial's, which is right for rare things, where a bell curve is far too bold.

use serde::{Deserialize, Serialize};

/// About how many events a baseline remembers.
const MEMORY: f64 = 20_000.0;
/// Nats by which a window must stand out from independent events. Chance gives that once in hundreds of millions.
const BEYOND_CHANCE: f64 = 18.0;
/// The same, against the spread that real windows have had.
const BEYOND_HABIT: f64 = 7.0;
/// A window must pass the record by this factor.
const RECORD_MARGIN: f64 = 1.1;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Baseline {
    /// How many events it has been fed.
    pub events: f64,
    pub mean: f64,
    variance: f64,
    /// The highest window, fading towards the mean.
    pub record: f64,
}

/// The evidence, in nats for each event, that a share is `found` and not `usual`.
pub fn divergence(found: f64, usual: f64) -> f64 {
    let (rise, fall) = slopes(found, usual);
    found * rise + (1.0 - found) * fall
}

/// What a 1 and a 0 each say, in nats, for a share being `found` and not `usual`.
pub fn slopes(found: f64, usual: f64) -> (f64, f64) {
    let (found, usual) = (found.clamp(1e-6, 0.995), usual.clamp(1e-6, 0.995));
    (libm::log(found / usual), libm::log((1.0 - found) / (1.0 - usual)))
}

impl Baseline {
    /// Adds a window's mean, `step` events after the last.
    #[inline(always)]
    pub fn add(&mut self, window: f64, step: f64) {
        self.events += step;
        let (rate, gap) = (step / self.events.min(MEMORY), window - self.mean);
        // The offsets keep what fades away from subnormal numbers, which are very slow.
        self.mean += rate * gap + 1e-30;
        self.variance = (1.0 - rate) * (self.variance + rate * gap * gap) + 1e-30;
        self.record = window.max(self.record + (step / MEMORY) * (self.mean - self.record));
    }

    /// The variance of windows of `width`, as a multiple of that of as many coin flips.
    pub fn dispersion(&self, width: f64) -> f64 {
        self.variance * width / (self.mean * (1.0 - self.mean)).max(1e-6)
    }

    /// Whether a window is alarmingly high. `noise` is the dispersion of single events.
    #[inline(always)]
    pub fn is_exceeded_by(&self, window: f64, width: f64, noise: f64) -> bool {
        self.is_far_above(window, width) && self.is_beyond_chance(window, width, noise, [1.0; 2])
    }

    #[inline(always)]
    pub fn is_far_above(&self, window: f64, width: f64) -> bool {
        (window - self.mean) * width > 4.0 && window - self.mean > RECORD_MARGIN * (self.record - self.mean)
    }

    /// `cover` is the share of events that say anything, in this window and as a rule. The others
    /// have been counted as usual.
    #[cold]
    pub fn is_beyond_chance(
        &self,
        window: f64,
        width: f64,
        noise: f64,
        [cover, usual_cover]: [f64; 2],
    ) -> bool {
        // What has not happened yet may still be as common as this.
        let usual = self.mean.max(3.0 / (self.events * usual_cover));
        let found = self.mean + (window - self.mean) / cover;
        let evidence = width * cover * divergence(found.max(usual), usual);
        // A wider window gets fewer tries.
        let beyond_chance = BEYOND_CHANCE - libm::log(width / 32.0);
        evidence > beyond_chance * noise && evidence > BEYOND_HABIT * self.dispersion(width) / usual_cover
    }
}
