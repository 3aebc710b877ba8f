//! One model on its way through the stream, scored and timed.

use std::time::Duration;

use eddy_core::metrics::{Scorer, Scoring};
use eddy_core::{Batch, Block, Cursor, Model, Spec, SpecError};
use rustix::time::{ClockId, clock_gettime};

use super::Harm;
use crate::source::is_labelled;

const MOST_STRETCHES: usize = 80;
/// The fewest events in a stretch, so that its error is not mere noise.
const SHORTEST_STRETCH: usize = 50;
pub const BLOCKS: usize = 20;

/// How the labelled events are divided: some that only teach, and then stretches of equal length.
#[derive(Clone, Copy)]
pub struct Grid {
    pub unscored: usize,
    pub scored: usize,
    stretches: usize,
}

impl Grid {
    pub fn new(unscored: usize, labelled: usize) -> Self {
        let scored = labelled - unscored;
        Self {
            unscored,
            scored,
            stretches: (scored / SHORTEST_STRETCH / BLOCKS * BLOCKS).clamp(BLOCKS, MOST_STRETCHES),
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Stretch {
    pub last_event: u64,
    pub loss: f64,
    pub weight: f64,
}

pub fn mean_error(stretches: &[Stretch]) -> f64 {
    stretches.iter().map(|it| it.loss).sum::<f64>() / stretches.iter().map(|it| it.weight).sum::<f64>()
}

#[derive(Clone)]
pub struct Runner {
    pub model: Model,
    pub scorer: Scorer,
    pub stretches: Vec<Stretch>,
    pub cpu: Duration,
    /// It learns only the events that are not scored.
    stops: bool,
    grid: Grid,
    events: u64,
    labelled: usize,
}

/// Regimes run side by side, so each is timed on its own thread's clock.
fn cpu_time(work: impl FnOnce()) -> Duration {
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let start = now();
    work();
    now() - start
}

impl Runner {
    pub fn new(spec: &Spec, grid: Grid) -> Result<Self, SpecError> {
        let (model, scorer, stretches) =
            (Model::new(spec)?, Scorer::new(spec), vec![Stretch::default(); grid.stretches]);
        Ok(Self { model, scorer, stretches, cpu: Duration::ZERO, stops: false, grid, events: 0, labelled: 0 })
    }

    pub fn that_stops(&self) -> Self {
        Self { stops: true, ..self.clone() }
    }

    fn loss(&self, cursor: &Cursor, truth: &Block, target: f64) -> f64 {
        if !truth.layout.classes {
            return (cursor.prediction.value - target).abs();
        }
        let guess = cursor.prediction.class().map(|class| &self.model.classes()[class]);
        f64::from(guess != Some(&truth.classes[target as usize]))
    }

    /// Learns `given`, whose true labels are those of `truth`.
    pub fn take(&mut self, given: &Batch, truth: &Block) {
        let (mut cursor, mut scoring) = (self.model.cursor(given), Scoring::new(&given.block));
        let spent = cpu_time(|| {
            for row in 0..truth.rows() {
                self.events += 1;
                let Some(target) = truth.target(row).filter(|_| is_labelled(truth, row)) else { continue };
                if self.stops && self.labelled >= self.grid.unscored {
                    self.model.settle();
                    self.model.follow(&mut cursor, row);
                } else {
                    self.model.learn(&mut cursor, row);
                }
                self.labelled += 1;
                let Some(place) = self.labelled.checked_sub(self.grid.unscored + 1) else { continue };
                self.scorer.score(&mut scoring, row, &self.model, &cursor);
                let (loss, weight) = (self.loss(&cursor, truth, target), truth.weight(row));
                let Grid { scored, stretches, .. } = self.grid;
                let stretch = &mut self.stretches[(place * stretches / scored).min(stretches - 1)];
                *stretch = Stretch {
                    last_event: self.events,
                    loss: stretch.loss + weight * loss,
                    weight: stretch.weight + weight,
                };
            }
        });
        self.cpu += spent;
    }

    pub fn error(&self) -> f64 {
        mean_error(&self.stretches)
    }

    pub fn curve(&self) -> Vec<(u64, f64)> {
        self.stretches.iter().map(|stretch| (stretch.last_event, stretch.loss / stretch.weight)).collect()
    }

    /// The mean time of a prediction for one of these rows.
    pub fn latency(&self, batch: &Batch) -> Duration {
        let (mut cursor, rows) = (self.model.cursor(batch), batch.block.rows());
        cpu_time(|| (0..rows).for_each(|row| self.model.predict(&mut cursor, row))) / rows as u32
    }

    /// `spoiled` is the same model, but for a burst that started at the event `first`.
    pub fn harm(&self, spoiled: &Runner, first: u64) -> Harm {
        let sums = self.stretches.iter().zip(&spoiled.stretches).scan(0.0, |sum, (clean, spoiled)| {
            *sum += spoiled.loss - clean.loss;
            Some((clean.last_event, *sum))
        });
        let sums: Vec<(u64, f64)> = sums.collect();
        let extra_error = sums[sums.len() - 1].1;
        let done = sums.iter().find(|(_, sum)| extra_error > 0.0 && *sum >= 0.9 * extra_error);
        Harm { extra_error, events: done.map_or(0, |(event, _)| event + 1 - first), curve: spoiled.curve() }
    }
}
