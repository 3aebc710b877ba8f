//! Ranges and round ticks.

/// The side of a chart's drawing, in SVG's units. The browser stretches it to fit.
pub(super) const SIDE: f64 = 1000.0;
const MOST_STEPS: f64 = 6.0;

pub(super) struct Scale {
    pub low: f64,
    pub high: f64,
    pub ticks: Vec<(f64, String)>,
}

impl Scale {
    /// From a tick at or below the least value to one at or above the greatest.
    pub fn rounded(values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = range(values);
        let ticks = ticks(low, high);
        Self { low: ticks[0].0, high: ticks[ticks.len() - 1].0, ticks }
    }

    /// With a margin, and no ticks: for values whose units mean nothing.
    pub fn bare(values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = extremes(values).unwrap_or_default();
        let margin = ((high - low) * 0.04).max(high.abs() * 1e-12).max(f64::MIN_POSITIVE);
        Self { low: low - margin, high: high + margin, ticks: Vec::new() }
    }

    /// The two, with the shorter as long as the other.
    pub fn alike(x: Self, y: Self) -> (Self, Self) {
        let half = (x.high - x.low).max(y.high - y.low) / 2.0;
        let widened = |scale: Self| {
            let middle = scale.low.midpoint(scale.high);
            Self { low: middle - half, high: middle + half, ..scale }
        };
        (widened(x), widened(y))
    }

    pub fn rightwards(&self, value: f64) -> f64 {
        tenths(SIDE * self.share(value))
    }

    pub fn upwards(&self, value: f64) -> f64 {
        tenths(SIDE * (1.0 - self.share(value)))
    }

    fn share(&self, value: f64) -> f64 {
        ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }
}

pub(super) fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

/// The least and greatest finite values.
fn extremes(values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    let finite = values.filter(|value| value.is_finite()).map(|value| value.clamp(-1e300, 1e300));
    finite.map(|value| (value, value)).reduce(|(low, high), (value, _)| (low.min(value), high.max(value)))
}

/// The same, parted if they are all but equal.
fn range(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let (low, high) = extremes(values).unwrap_or_default();
    let size = low.abs().max(high.abs());
    if size < 1e-290 {
        (0.0, 1.0)
    } else if high - low <= size * 1e-9 {
        (low - size * 0.1, high + size * 0.1)
    } else {
        (low, high)
    }
}

/// Round numbers that cover a range, each with its text.
fn ticks(low: f64, high: f64) -> Vec<(f64, String)> {
    let power = libm::exp10(libm::log10((high - low) / MOST_STEPS).floor());
    let steps = [1.0, 2.0, 5.0].map(|digit| digit * power);
    let step = steps.into_iter().find(|step| (high - low) / step <= MOST_STEPS).unwrap_or(10.0 * power);
    let exponent = libm::log10(step * 1.001).floor();
    let text = |value: f64| match exponent {
        -5.0..=7.0 => format!("{value:.*}", (-exponent).max(0.0) as usize),
        _ if value == 0.0 => "0".into(),
        _ => format!("{value:.*e}", (libm::log10(value.abs() * 1.001).floor() - exponent).max(0.0) as usize),
    };
    // The slack keeps a rounding error from adding a step.
    ((low / step + 1e-6).floor() as i64..=(high / step - 1e-6).ceil() as i64)
        .map(|index| index as f64 * step)
        .map(|value| (value, text(value)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(values: &[f64]) -> String {
        let ticks = Scale::rounded(values.iter().copied()).ticks;
        ticks.into_iter().map(|(_, label)| label).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        assert_eq!(labels(&[0.81, 0.99]), "0.80 0.85 0.90 0.95 1.00");
        assert_eq!(labels(&[0.0, 0.81, 0.99]), "0.0 0.2 0.4 0.6 0.8 1.0");
        assert_eq!(labels(&[-3.0, f64::NAN, 4.0]), "-4 -2 0 2 4");
        assert_eq!(labels(&[0.0, 3e9]), "0 5e8 1.0e9 1.5e9 2.0e9 2.5e9 3.0e9");
    }

    #[test]
    fn any_values_have_a_place() {
        for values in [&[][..], &[0.0], &[7.0, 7.0], &[f64::MIN, f64::MAX], &[5e-324], &[f64::INFINITY]] {
            let scale = Scale::rounded(values.iter().copied());
            assert!((2..=9).contains(&scale.ticks.len()), "{values:?}");
            assert!(values.iter().all(|&value| (0.0..=SIDE).contains(&scale.upwards(value))), "{values:?}");
        }
    }
}
