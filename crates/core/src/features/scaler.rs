//! Running standardisation that one wild value cannot ruin.
//!
//! Each column's largest and smallest values so far are held out of its statistics until a more
//! extreme one takes their place, so a lone outlier never counts, even as the very first row. What
//! does count is first pulled in to [`REACH`] deviations, so a run of outliers widens the scale
//! gradually. Old values fade, so a lasting change of scale is followed.

use fearless_simd::{dispatch, f64x4, prelude::*};
use serde::{Deserialize, Serialize};

use super::GROUP;
use crate::simd;

/// The largest scaled value.
const CLIP: f64 = 5.0;
/// How many deviations from the mean a value may count for.
const REACH: f64 = 10.0;
/// About how many values the statistics remember.
const MEMORY: f64 = 20_000.0;
/// Square roots are slow, so once warm the scale is refreshed only this often.
const REFRESH_EVERY: u64 = 32;
const WARM_UP: u64 = 512;
/// Stands in for a deviation of zero: any other value then scales to the clip.
const NO_SPREAD: f64 = 1e-150;

type Lanes = [f64; GROUP];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[repr(C, align(32))]
struct Group {
    mean: Lanes,
    inverse_deviation: Lanes,
    clip: Lanes,
    reach: Lanes,
    highest: Lanes,
    lowest: Lanes,
    // Distances from `mean` since the last refresh.
    pending_count: Lanes,
    pending_sum: Lanes,
    pending_squares: Lanes,
    count: Lanes,
    variance: Lanes,
}

impl Group {
    const EMPTY: Self = Self {
        mean: [0.0; GROUP],
        inverse_deviation: [0.0; GROUP],
        clip: [1.0; GROUP],
        reach: [f64::MAX; GROUP],
        highest: [f64::NEG_INFINITY; GROUP],
        lowest: [f64::INFINITY; GROUP],
        pending_count: [0.0; GROUP],
        pending_sum: [0.0; GROUP],
        pending_squares: [0.0; GROUP],
        count: [0.0; GROUP],
        variance: [0.0; GROUP],
    };

    #[inline(always)]
    fn scale<S: Simd>(&self, simd: S, raw: &Lanes) -> [f32; GROUP] {
        let load = |lanes| f64x4::load_array_ref(simd, lanes);
        let (raw, clip) = (load(raw), load(&self.clip));
        let distance = raw.simd_eq(raw).select(raw - load(&self.mean), f64x4::splat(simd, 0.0));
        let scaled = (distance * load(&self.inverse_deviation)).max(-clip).min(clip);
        scaled.to_array().map(|value| value as f32)
    }

    /// Returns whether a column has just counted its first value.
    #[inline(always)]
    fn observe<S: Simd>(&mut self, simd: S, raw: &Lanes) -> bool {
        let load = |lanes: &Lanes| f64x4::load_array_ref(simd, lanes);
        let (zero, nothing) = (f64x4::splat(simd, 0.0), f64x4::splat(simd, f64::NEG_INFINITY));
        let (raw, highest, lowest) = (load(raw), load(&self.highest), load(&self.lowest));

        let value = raw.simd_eq(raw).select(raw, nothing);
        self.highest = highest.max(value).to_array();
        let value = highest.min(value);
        let passed = value.simd_gt(nothing);
        self.lowest = passed.select(lowest.min(value), lowest).to_array();
        let counts = passed & lowest.simd_lt(f64::INFINITY);

        let reach = load(&self.reach);
        let distance = counts.select((lowest.max(value) - load(&self.mean)).max(-reach).min(reach), zero);
        self.pending_count = (load(&self.pending_count) + counts.select(zero + 1.0, zero)).to_array();
        self.pending_sum = (load(&self.pending_sum) + distance).to_array();
        self.pending_squares = (load(&self.pending_squares) + distance * distance).to_array();
        (counts & load(&self.count).simd_eq(zero)).any_true()
    }

    #[inline(always)]
    fn refresh<S: Simd>(&mut self, simd: S) {
        let load = |lanes: &Lanes| f64x4::load_array_ref(simd, lanes);
        let zero = f64x4::splat(simd, 0.0);
        let (old_count, count) = (load(&self.count), load(&self.count) + load(&self.pending_count));
        let divisor = count.max(1.0);
        let shift = load(&self.pending_sum) / divisor;
        let variance =
            (load(&self.variance) * old_count + load(&self.pending_squares)) / divisor - shift * shift;
        let spread = variance.simd_gt(NO_SPREAD * NO_SPREAD);
        let deviation = spread.select(variance, zero + NO_SPREAD * NO_SPREAD).sqrt();

        self.mean = (load(&self.mean) + shift).to_array();
        self.variance = spread.select(variance, zero).to_array();
        self.inverse_deviation = count.simd_gt(zero).select((zero + 1.0) / deviation, zero).to_array();
        self.reach = spread.select(deviation * REACH, zero + f64::MAX).to_array();
        // A few values say little about the spread, so the first scaled ones stay small.
        self.clip = divisor.sqrt().min(CLIP).to_array();
        self.count = count.min(MEMORY).to_array();
        (self.pending_count, self.pending_sum, self.pending_squares) = Default::default();
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Scaler {
    groups: Vec<Group>,
    rows: u64,
}

impl Scaler {
    /// The number of slots, padding included.
    pub fn width(&self) -> usize {
        self.groups.len() * GROUP
    }

    pub fn grow_to(&mut self, slots: usize) {
        self.groups.resize(slots.div_ceil(GROUP).max(self.groups.len()), Group::EMPTY);
    }

    /// The best guess at a slot's level, and its deviation, which is 0 while it is unknown.
    #[inline]
    pub fn mean_and_deviation(&self, slot: usize) -> (f64, f64) {
        let (group, lane) = (&self.groups[slot / GROUP], slot % GROUP);
        match group.highest[lane] {
            highest if group.count[lane] == 0.0 && highest.is_finite() => (highest, 0.0),
            _ if group.variance[lane] == 0.0 => (group.mean[lane], 0.0),
            _ => (group.mean[lane], group.reach[lane] * (1.0 / REACH)),
        }
    }

    /// Scales one row or many, each of [`width`](Self::width) slots.
    pub fn scale(&self, raw: &[f64], scaled: &mut [f32]) {
        let rows = raw.as_chunks().0.iter().zip(scaled.as_chunks_mut().0);
        dispatch!(simd::level(), simd => {
            for (group, (raw, scaled)) in self.groups.iter().cycle().zip(rows) {
                *scaled = group.scale(simd, raw);
            }
        });
    }

    /// Scales a row by the rows before it, then counts it.
    #[inline]
    pub fn scale_and_observe(&mut self, raw: &[f64], scaled: &mut [f32]) {
        self.rows += 1;
        let due = self.rows < WARM_UP || self.rows.is_multiple_of(REFRESH_EVERY);
        let rows = raw.as_chunks().0.iter().zip(scaled.as_chunks_mut().0);
        dispatch!(simd::level(), simd => {
            for (group, (raw, scaled)) in self.groups.iter_mut().zip(rows) {
                *scaled = group.scale(simd, raw);
                if group.observe(simd, raw) || due {
                    group.refresh(simd);
                }
            }
        });
    }
}

/// Whether a column holds zeros and ones, which are their own squares.
pub fn is_flag((mean, deviation): (f64, f64)) -> bool {
    (mean * mean + deviation * deviation - mean).abs() <= 0.02 * mean + 1e-9
}

/// The scale of a target, which is learned in standard units so that its size does not matter.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Standard(Scaler);

impl Default for Standard {
    fn default() -> Self {
        Self(Scaler { groups: vec![Group::EMPTY], rows: 0 })
    }
}

impl Standard {
    #[inline]
    pub fn mean_and_deviation(&self) -> (f64, f64) {
        self.0.mean_and_deviation(0)
    }

    #[inline]
    pub fn value_of(&self, standard: f32) -> f64 {
        let (mean, deviation) = self.mean_and_deviation();
        mean + deviation * f64::from(standard)
    }

    /// Counts a value, and returns it in the units of those before it, once they have differed.
    #[inline]
    pub fn observe(&mut self, value: f64) -> Option<f32> {
        let (mean, deviation) = self.mean_and_deviation();
        let mut row = [f64::NAN; GROUP];
        row[0] = value;
        self.0.scale_and_observe(&row, &mut [0.0; GROUP]);
        (deviation != 0.0).then(|| ((value - mean) / deviation).clamp(-1e6, 1e6) as f32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scaler_of(values: impl IntoIterator<Item = f64>) -> Scaler {
        let mut scaler = Scaler::default();
        scaler.grow_to(1);
        for value in values {
            scaler.scale_and_observe(&[value; GROUP], &mut [0.0; GROUP]);
        }
        scaler
    }

    #[test]
    fn one_wild_value_anywhere_leaves_the_scale_alone() {
        for wild in [2e19, -1e99] {
            for at in [0, 1, 2, 3, 700] {
                let values = (0..2048).map(|row| if row == at { wild } else { 9e8 + f64::from(row % 3) });
                let (mean, deviation) = scaler_of(values).mean_and_deviation(0);
                assert!((mean - 9e8 - 1.0).abs() < 0.01, "{wild} at {at}: mean {mean}");
                assert!((deviation - 0.816).abs() < 0.01, "{wild} at {at}: deviation {deviation}");
            }
        }
    }

    #[test]
    fn a_column_that_wakes_up_scales_to_a_bounded_value() {
        let mut scaled = [0.0; GROUP];
        scaler_of([0.0; 10_000]).scale(&[1.0, 0.0, f64::NAN, -1e99], &mut scaled);
        assert_eq!(scaled, [5.0, 0.0, 0.0, -5.0]);
    }

    #[test]
    fn a_lasting_change_of_scale_is_followed() {
        let values = (0..300_000).map(|row| f64::from(row % 3) * if row < 50_000 { 1.0 } else { 1000.0 });
        let (_, deviation) = scaler_of(values).mean_and_deviation(0);
        assert!((deviation - 816.0).abs() < 5.0, "{deviation}");
    }
}
