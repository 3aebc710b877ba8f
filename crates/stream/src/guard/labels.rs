//! The watch on labels: do they still fit what the model has learned?
//!
//! It reads predictions that were made anyway, and copies no model. Each baseline is fed windows that
//! have already passed, so a burst cannot raise its own threshold.

use std::collections::VecDeque;
use std::ops::{AddAssign, Sub};

use eddy_core::Task;
use eddy_core::features::{GROUP, Scaler};
use eddy_core::learner::Prediction;
use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use super::pairs::Pairs;
use super::runs::Runs;

/// Checks are made once in this many labelled events.
pub const TICK: u64 = 16;
/// In ticks.
const WIDTHS: [usize; 6] = [2, 4, 8, 16, 32, 64];
/// The first ticks say more about a model that knows nothing than about the stream.
const WARM_UP: u64 = 16;
/// In labelled events.
const YOUNG: f64 = 3000.0;
/// How many times more than by chance a restless stream's loss varies.
const RESTLESS: f64 = 2.0;

/// The signals, each a mean between 0 and 1 that bad labels raise.
pub const LOSS: usize = 0;
pub const DISCORDANCE: usize = 1;
pub const LIVE_LOSS: usize = 2;
/// The loss of repeating the last label. It raises no alarm, but it marks an edge sharply.
pub const JUMP: usize = 3;
pub const SIGNALS: usize = 4;

/// What some labelled events showed, added up.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Sums {
    pub events: f64,
    pub pairs: f64,

    pub signals: [f64; SIGNALS],
}

impl AddAssign for Sums {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        let signals = std::array::from_fn(|signal| self.signals[signal] + other.signals[signal]);
        *self = Self { events: self.events + other.events, pairs: self.pairs + other.pairs, signals };
    }
}

impl Sub for Sums {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let signals = std::array::from_fn(|signal| self.signals[signal] - other.signals[signal]);
        Self { events: self.events - other.events, pairs: self.pairs - other.pairs, signals }
    }
}

impl Sums {
    /// How many chances a signal had to be high.
    #[inline(always)]
    pub fn trials(&self, signal: usize) -> f64 {
        if signal == DISCORDANCE { self.pairs } else { self.events }
    }

    pub fn mean(&self, signal: usize) -> Option<f64> {
        (self.trials(signal) > 1e-3).then(|| self.signals[signal] / self.trials(signal))
    }
}

/// Puts every task's loss between 0 and 1.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Yardstick {
    pub task: Task,
    /// A numeric target's mean and deviation.
    pub scale: (f64, f64),
}

impl Yardstick {
    #[inline(always)]
    pub fn loss(&self, answer: &[f64], label: f64) -> f64 {
        match self.task {
            Task::Classify => 1.0 - answer.get(label as usize).copied().unwrap_or(0.0).min(1.0),
            _ => ((answer[0] - label).abs() / (2.0 * self.scale.1 + 1e-300)).min(1.0),
        }
    }

    #[inline(always)]
    pub fn jump(&self, last: f64, label: f64) -> f64 {
        if self.task == Task::Classify {
            f64::from(u8::from(last != label))
        } else {
            self.loss(&[last], label)
        }
    }

    /// The chance that was given to other labels, which a regressor does not say.
    #[inline(always)]
    pub fn doubt(&self, loss: f64) -> f64 {
        if self.task == Task::Classify { loss } else { 0.0 }
    }
}

/// The stream's habits, as an inquiry needs them.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Usual {
    pub means: [f64; SIGNALS],
    pub dispersions: [f64; SIGNALS],
    /// The loss wanders by far more than chance, as on most real streams, so a frozen model goes stale.
    /// A young stream is taken to be so.
    pub restless: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LabelWatch {
    pub yardstick: Yardstick,
    pub runs: Runs,
    targets: Scaler,
    pairs: Pairs,
    seen: u64,
    /// Trouble up to this event has been dismissed, so no alarm reaches back to it.
    pub excused: u64,
    /// Runs that began by this event have been looked into.
    pub excused_runs: u64,
    total: Sums,
    /// Each signal's sum of squares in this tick.
    squares: [f64; SIGNALS],
    /// Each signal's mean square, from which comes the dispersion of single events.
    mean_squares: [Baseline; SIGNALS],
    /// The total at each recent tick, with the event that ended it. Newest first.
    ticks: VecDeque<(u64, Sums)>,
    baselines: [[Baseline; SIGNALS]; WIDTHS.len()],
}

impl LabelWatch {
    pub fn new(task: Task) -> Self {
        let mut targets = Scaler::default();
        targets.grow_to(1);
        Self {
            yardstick: Yardstick { task, scale: (0.0, 0.0) },
            runs: Runs::default(),
            targets,
            pairs: Pairs::default(),
            seen: 0,
            excused: 0,
            excused_runs: 0,
            total: Sums::default(),
            squares: [0.0; SIGNALS],
            mean_squares: Default::default(),
            ticks: VecDeque::new(),
            baselines: Default::default(),
        }
    }

    /// Returns the event at which trouble seems to have begun, if this one raises the alarm.
    #[inline(always)]
    pub fn see(&mut self, event: u64, label: f64, prediction: &Prediction) -> Option<u64> {
        let Yardstick { task, .. } = self.yardstick;
        let steady = prediction.steady_answer(task);
        let (loss, live_loss) =
            (self.yardstick.loss(steady, label), self.yardstick.loss(prediction.answer(task), label));
        let (wrong, pairs) = self.pairs.push(label, steady);
        let signals = [loss, wrong, live_loss, self.yardstick.jump(self.runs.label, label)];
        self.total += Sums { events: 1.0, pairs, signals };
        self.squares = std::array::from_fn(|signal| self.squares[signal] + signals[signal] * signals[signal]);
        self.runs.push(event, label, self.yardstick.doubt(loss));
        if task == Task::Decide {
            self.runs.sort(self.yardstick.scale.0);
        }
        self.seen += 1;
        // A sample is enough for the scale, and a prime stride does not keep step with a daily cycle.
        if task != Task::Classify && (self.seen < 1024 || self.seen.is_multiple_of(7)) {
            self.targets.scale_and_observe(&[label; GROUP], &mut [0.0; GROUP]);
            self.yardstick.scale = self.targets.mean_and_deviation(0);
        }
        if self.seen.is_multiple_of(TICK) { self.tick(event) } else { None }
    }

    /// A signal's mean over the ticks from `newer` back to `older`. Pairs that were not there count as usual.
    #[inline(always)]
    fn window(&self, newer: usize, older: usize, signal: usize) -> f64 {
        let (sums, usual) = (self.ticks[newer].1 - self.ticks[older].1, self.baselines[0][signal].mean);
        (sums.signals[signal] + usual * (sums.events - sums.trials(signal))) / sums.events
    }

    #[inline(never)]
    fn tick(&mut self, event: u64) -> Option<u64> {
        let squares = std::mem::take(&mut self.squares);
        if self.seen < WARM_UP * TICK {
            return None;
        }
        self.ticks.truncate(2 * WIDTHS[WIDTHS.len() - 1]);
        self.ticks.push_front((event, self.total));
        if self.ticks.len() == WARM_UP as usize && self.baselines[0][DISCORDANCE].events < 512.0 {
            // Until it is known, the usual share that stands in for absent pairs would hold the mean down.
            let first = self.total - self.ticks[self.ticks.len() - 1].1;
            self.baselines[0][DISCORDANCE].mean = first.mean(DISCORDANCE).unwrap_or(0.5);
        }
        let mut start = Some(self.runs.start)
            .filter(|&start| start > self.excused_runs && self.runs.is_beyond(&self.runs));
        for (index, width) in WIDTHS.into_iter().enumerate() {
            // A wide window changes little from tick to tick.
            let stride = (width as u64 / 4).max(1);
            if !(self.seen / TICK).is_multiple_of(stride) || self.ticks.len() <= width {
                continue;
            }
            let events = (width as u64 * TICK) as f64;
            for signal in 0..if index == 0 { SIGNALS } else { JUMP } {
                let (baseline, window) = (self.baselines[index][signal], self.window(0, width, signal));
                let is_armed =
                    baseline.events >= (2.0 * events).max(512.0) && self.ticks[width].0 >= self.excused;
                if is_armed
                    && signal != JUMP
                    && start.is_none()
                    && baseline.is_far_above(window, events)
                    && baseline.is_beyond_chance(
                        window,
                        events,
                        self.noise(signal),
                        self.cover(width, signal),
                    )
                    && !(signal == LOSS && self.is_change_of_level(width))
                {
                    start = Some(self.onset(signal, (baseline.mean + window) / 2.0));
                }
                if self.ticks.len() > 2 * width {
                    let passed = self.window(width, 2 * width, signal);
                    self.baselines[index][signal].add(passed, (stride * TICK) as f64);
                }
            }
        }
        for (baseline, squares) in self.mean_squares.iter_mut().zip(squares) {
            baseline.add(squares / TICK as f64, TICK as f64);
        }
        start
    }

    /// The share of events on which a signal says anything.
    fn usual_cover(&self, signal: usize) -> f64 {
        (self.total.trials(signal) / self.total.events).max(1e-6)
    }

    fn cover(&self, width: usize, signal: usize) -> [f64; 2] {
        let sums = self.ticks[0].1 - self.ticks[width].1;
        [sums.trials(signal) / sums.events, self.usual_cover(signal)]
    }

    /// The dispersion that a signal would have if events were independent.
    #[inline(always)]
    fn noise(&self, signal: usize) -> f64 {
        if signal == DISCORDANCE {
            // One misranked rarity spoils the pairs of those after it too, and a sharp model's misses are all or nothing.
            let (sharpness, rarity) =
                ((1.0 - 10.0 * self.baselines[0][signal].mean).max(0.0), 1.0 - self.usual_cover(signal));
            return 1.4 + 2.0 * sharpness * rarity.sqrt();
        }
        let mean = self.baselines[0][signal].mean;
        ((self.mean_squares[signal].mean - mean * mean) / (mean * (1.0 - mean) + 1e-9)).clamp(0.02, 1.0)
    }

    /// The first event of the recent stretch in which a signal is furthest above `level`.
    fn onset(&self, signal: usize, level: f64) -> u64 {
        let excess = |&back: &usize| (self.window(0, back, signal) - level) * back as f64;
        let back = (1..self.ticks.len())
            .take_while(|&back| self.ticks[back].0 >= self.excused)
            .max_by(|left, right| excess(left).total_cmp(&excess(right)));
        self.ticks[back.unwrap_or(0)].0 + 1
    }

    fn dispersion(&self, index: usize, signal: usize) -> f64 {
        self.baselines[index][signal].dispersion((WIDTHS[index] as u64 * TICK) as f64).max(self.noise(signal))
    }

    pub fn is_young(&self) -> bool {
        self.total.events < YOUNG
    }

    pub fn is_restless(&self) -> bool {
        self.is_young() || self.dispersion(1, LOSS) > RESTLESS * self.noise(LOSS)
    }

    pub fn usual(&self) -> Usual {
        Usual {
            means: self.baselines[0].map(|baseline| baseline.mean),
            dispersions: std::array::from_fn(|signal| self.dispersion(0, signal)),
            restless: self.is_restless(),
        }
    }

    /// Whether a high loss is only a restless stream's level moving, with the ranking as good as ever.
    #[cold]
    fn is_change_of_level(&self, width: usize) -> bool {
        let discordance = (self.ticks[0].1 - self.ticks[width].1).mean(DISCORDANCE);
        self.is_restless()
            && discordance.is_some_and(|found| found < self.baselines[0][DISCORDANCE].mean + 0.06)
    }

    /// What the last thousand or so labelled events showed.
    pub fn recent(&self) -> Sums {
        let oldest = self.ticks.get(WIDTHS[WIDTHS.len() - 1]).or(self.ticks.back());
        oldest.map_or(Sums::default(), |&(_, then)| self.total - then)
    }

    /// Keeps the habits, and starts every window afresh.
    pub fn restart(&mut self, event: u64) {
        self.seen -= self.seen % TICK;
        (self.pairs, self.squares) = Default::default();
        self.ticks = VecDeque::from([(event, self.total)]);
        self.runs.forget_current();
    }
}
