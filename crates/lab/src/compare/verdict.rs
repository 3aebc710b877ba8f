//! Whether online learning is worth it.
//!
//! Errors come in runs, so the unit of evidence is a block of consecutive events, and not an event.

use eddy_core::Task;
use eddy_stream::text::{count, figure};
use serde::Serialize;

use super::runner::{BLOCKS, Stretch, mean_error};

/// Student's t for 95% on both sides, with one degree of freedom fewer than there are blocks.
const T: f64 = 2.093;
/// A gain is worth having from this share of the batch model's error, and for classes from half a point.
const WORTHWHILE: (f64, f64) = (0.05, 0.005);
const MOST_CORRELATION: f64 = 0.8;

/// How much less error the online model has than a batch one, with a 95% interval.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Gain {
    pub value: f64,
    pub low: f64,
    pub high: f64,
    pub worthwhile: f64,
}

impl Gain {
    fn of(batch: &[Stretch], online: &[Stretch], task: Task) -> Self {
        let (value, length) = (mean_error(batch) - mean_error(online), batch.len() / BLOCKS);
        let blocks = batch.chunks(length).zip(online.chunks(length));
        let gaps: Vec<f64> =
            blocks.map(|(batch, online)| mean_error(batch) - mean_error(online) - value).collect();
        let squares: f64 = gaps.iter().map(|gap| gap * gap).sum();
        // Neighbouring blocks that still agree are worth fewer than they number.
        let products: f64 = gaps.windows(2).map(|pair| pair[0] * pair[1]).sum();
        // So few blocks understate it, by about (1 + 4 * correlation) / blocks (Marriott and Pope, 1954).
        let (seen, blocks) = (products / squares.max(f64::MIN_POSITIVE), BLOCKS as f64);
        let correlation = ((blocks * seen + 1.0) / (blocks - 4.0)).clamp(0.0, MOST_CORRELATION);
        let variance = squares / (blocks * (blocks - 1.0)) * (1.0 + correlation) / (1.0 - correlation);
        let least = if task == Task::Classify { WORTHWHILE.1 } else { 0.0 };
        let (reach, worthwhile) = (T * variance.sqrt(), (WORTHWHILE.0 * mean_error(batch)).max(least));
        Self { value, low: value - reach, high: value + reach, worthwhile }
    }

    fn favours_online(&self) -> bool {
        self.low > 0.0 && self.value > self.worthwhile
    }

    fn in_words(&self, unit: &str) -> String {
        let side = if self.value < 0.0 { -1.0 } else { 1.0 };
        let (ends, way) =
            if side < 0.0 { ([self.high, self.low], "higher") } else { ([self.low, self.high], "lower") };
        let ([low, high], value) = (ends.map(|end| figure(side * end + 0.0)), figure(self.value.abs()));
        format!("{unit} is {way} by {value} (95%: {low} to {high})")
    }
}

#[derive(Debug, Serialize)]
pub struct Verdict {
    /// The simplest regime that is not clearly worse than online: `frozen`, `refit` or `online`.
    pub choice: &'static str,
    pub batch_is_enough: bool,
    /// False if the interval still allows a worthwhile gain over the batch model that was chosen.
    pub settled: bool,
    pub over_frozen: Gain,
    pub over_refit: Gain,
    /// Over the online model itself, had it stopped learning where the frozen one did.
    pub over_stopped: Gain,
    pub text: String,
}

impl Verdict {
    pub(super) fn of(
        [frozen, refit, online, stopped]: [&[Stretch]; 4],
        task: Task,
        (rows, period): (usize, usize),
    ) -> Self {
        let [over_frozen, over_refit, over_stopped] =
            [frozen, refit, stopped].map(|batch| Gain::of(batch, online, task));
        let unit = if task == Task::Classify { "error rate" } else { "mean absolute error" };
        let [first, every] = [rows, period].map(|events| count(events as u64));
        let fitted_once = format!(
            "Beside one fit on the first {first} events, the online model's {}.",
            over_frozen.in_words(unit)
        );
        let refitted =
            format!("Beside a refit every {every} events, the online model's {}.", over_refit.in_words(unit));
        let is_ruled_out = |gain: Gain| gain.high <= gain.worthwhile;
        // A frozen model whose errors are merely too erratic to tell does not go before a better refit.
        let once_will_do = over_frozen.value <= over_frozen.worthwhile
            || !over_frozen.favours_online() && over_frozen.value <= over_refit.value;
        let control = format!(
            "Beside itself, stopped after those events, its {}. So most of the lead is from a better fit, and not a fresher one: try `eddy eval --sweep`.",
            over_stopped.in_words(unit)
        );
        // With the gain that a batch choice rests on.
        let (choice, gain, mut text) = if once_will_do {
            ("frozen", Some(over_frozen), format!("batch is enough. {fitted_once}"))
        } else if !over_refit.favours_online() {
            (
                "refit",
                Some(over_refit),
                format!("batch is enough, if it is refitted. {refitted} {fitted_once}"),
            )
        } else if !over_stopped.favours_online() {
            (
                "frozen",
                Some(over_stopped),
                format!("batch is enough, if it is tuned. {fitted_once} {control}"),
            )
        } else if over_stopped.value < over_frozen.value / 2.0 {
            (
                "online",
                None,
                format!("go online, or first tune the batch fit. {refitted} {fitted_once} {control}"),
            )
        } else {
            ("online", None, format!("go online. {refitted} {fitted_once}"))
        };
        let doubtful = gain.filter(|&gain| !is_ruled_out(gain));
        text.extend(doubtful.map(|gain| {
            format!(
                " More events could change this: a gain of {} would be worth having.",
                figure(gain.worthwhile)
            )
        }));
        let settled = doubtful.is_none();
        Self {
            choice,
            batch_is_enough: choice != "online",
            settled,
            over_frozen,
            over_refit,
            over_stopped,
            text,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    fn stretches(mut error: impl FnMut(usize) -> f64) -> Vec<Stretch> {
        (0..80).map(|at| Stretch { last_event: 0, loss: error(at), weight: 1.0 }).collect()
    }

    #[test]
    fn the_interval_covers_zero_though_errors_come_in_runs() {
        let (mut random, level) = (Random::new(1), stretches(|_| 5.0));
        let covered = (0..1000).filter(|_| {
            let mut drift = random.normal();
            let wandering = stretches(|_| {
                drift = 0.7 * drift + 0.7 * random.normal();
                5.0 + drift
            });
            let gain = Gain::of(&wandering, &level, Task::Regress);
            gain.low <= 0.0 && 0.0 <= gain.high
        });
        let covered = covered.count();
        assert!((920..=985).contains(&covered), "{covered}");
    }

    #[test]
    fn the_simplest_regime_that_is_not_clearly_worse_is_chosen() {
        let choice = |errors: [f64; 4]| {
            let [frozen, refit, online, stopped] = errors.map(|error| stretches(|_| error));
            Verdict::of([&frozen, &refit, &online, &stopped], Task::Classify, (4, 1)).choice
        };
        assert_eq!(choice([0.204, 0.2, 0.2, 0.3]), "frozen");
        assert_eq!(choice([0.2, 0.4, 0.3, 0.4]), "frozen");
        assert_eq!(choice([0.3, 0.204, 0.2, 0.3]), "refit");
        assert_eq!(choice([0.3, 0.25, 0.2, 0.3]), "online");
        assert_eq!(choice([0.3, 0.3, 0.2, 0.205]), "frozen");
    }
}
