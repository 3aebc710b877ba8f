//! Detectors of a change in the level of a series of numbers.
//!
//! Each takes one value at a time, in constant amortised time, and passes over values that are not finite.

mod adwin;
mod page_hinkley;

pub use adwin::Adwin;
pub use page_hinkley::PageHinkley;

/// The way that a level has moved.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shift {
    Up,
    Down,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Coin flips whose chance of 1 is `before` for 20,000 values and then `after`.
    fn flips(before: f64, after: f64) -> impl Iterator<Item = f64> {
        (0..22_000u64).map(move |index| {
            let uniform = xxhash_rust::xxh3::xxh3_64(&index.to_le_bytes()) as f64 / u64::MAX as f64;
            f64::from(u8::from(uniform < if index < 20_000 { before } else { after }))
        })
    }

    fn shifts(
        values: impl Iterator<Item = f64>,
        update: impl FnMut(f64) -> Option<Shift>,
    ) -> Vec<(usize, Shift)> {
        values.map(update).enumerate().filter_map(|(index, shift)| Some((index, shift?))).collect()
    }

    #[test]
    fn both_find_a_shift_soon_and_nothing_before_it() {
        for (before, after, way) in [(0.1, 0.6, Shift::Up), (0.9, 0.4, Shift::Down)] {
            let (mut adwin, mut page_hinkley) = (Adwin::default(), PageHinkley::default());
            for found in [
                shifts(flips(before, after), |value| adwin.update(value)),
                shifts(flips(before, after), |value| page_hinkley.update(value)),
            ] {
                assert!((20_000..20_150).contains(&found[0].0) && found[0].1 == way, "{found:?}");
            }
            assert!((adwin.mean() - after).abs() < 0.04, "{}", adwin.mean());
            assert!((1500..2300).contains(&adwin.width()), "{}", adwin.width());
        }
    }

    #[test]
    fn values_that_are_not_finite_are_passed_over() {
        let (mut adwin, mut page_hinkley) = (Adwin::default(), PageHinkley::default());
        for value in [f64::NAN, f64::INFINITY] {
            assert_eq!((adwin.update(value), page_hinkley.update(value)), (None, None));
        }
        assert_eq!((adwin, page_hinkley), Default::default());
    }
}
