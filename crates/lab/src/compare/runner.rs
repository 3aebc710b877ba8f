//! One model on its way through the stream, scored and timed.

use std::time::Duration;

use eddy_core::cutoff::Cutoff;
use eddy_core::metrics::{Scorer, Scoring};
use eddy_core::{Batch, Block, Cursor, Model, Spec};
use eddy_stream::delay::Delay;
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
    /// How many more are predicted before the labels of those have come.
    pub awaited: usize,
    pub scored: usize,
    stretches: usize,
}

impl Grid {
    pub fn new(unscored: usize, awaited: usize, labelled: usize) -> Self {
        let scored = labelled - unscored - awaited;
        Self {
            unscored,
            awaited,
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

/// How a model has done.
#[derive(Clone)]
pub struct Tally {
    pub scorer: Scorer,
    pub stretches: Vec<Stretch>,
    cutoff: Cutoff,
    grid: Grid,
    events: u64,
    labelled: usize,
}

#[derive(Clone)]
pub struct Runner {
    pub model: Model,
    pub tally: Tally,
    pub cpu: Duration,
    /// It learns only as many events as the frozen model is fitted on.
    stops: bool,
    delay: Option<Delay>,
}

impl Tally {
    fn add(&mut self, (scoring, truth, row): (&mut Scoring, &Block, usize), model: &Model, cursor: &Cursor) {
        self.events += 1;
        let Some(target) = truth.target(row).filter(|_| is_labelled(truth, row)) else { return };
        self.labelled += 1;
        let Some(place) = self.labelled.checked_sub(self.grid.unscored + self.grid.awaited + 1) else {
            return;
        };
        self.scorer.score(scoring, row, model, cursor);
        let guess =
            || self.cutoff.class(&cursor.prediction, model.classes()).map(|class| &model.classes()[class]);
        let loss = match truth.layout.classes {
            true => f64::from(guess() != Some(&truth.classes[target as usize])),
            false => (cursor.prediction.value - target).abs(),
        };
        let (Grid { scored, stretches, .. }, weight) = (self.grid, truth.weight(row));
        let stretch = &mut self.stretches[(place * stretches / scored).min(stretches - 1)];
        *stretch = Stretch {
            last_event: self.events,
            loss: stretch.loss + weight * loss,
            weight: stretch.weight + weight,
        };
    }
}

/// Regimes run side by side, so each is timed on its own thread's clock.
fn cpu_time(work: impl FnOnce()) -> Duration {
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let start = now();
    work();
    now() - start
}

impl Runner {
    pub fn new(spec: &Spec, grid: Grid) -> Result<Self, eddy_stream::Error> {
        let (scorer, cutoff, stretches) =
            (Scorer::new(spec), Cutoff::of(spec), vec![Stretch::default(); grid.stretches]);
        let tally = Tally { scorer, cutoff, stretches, grid, events: 0, labelled: 0 };
        Ok(Self {
            model: Model::new(spec)?,
            tally,
            cpu: Duration::ZERO,
            stops: false,
            delay: Delay::of(spec)?,
        })
    }

    pub fn that_stops(&self) -> Self {
        Self { stops: true, ..self.clone() }
    }

    /// Learns `given`, whose true labels are those of `truth`.
    pub fn take(&mut self, given: &Batch, truth: &Block) {
        let Self { model, delay, stops, tally, .. } = self;
        let (mut scoring, unscored) = (Scoring::new(&given.block), tally.grid.unscored);
        let learns = |model: &Model| !*stops || model.learned() < unscored as u64;
        let spent = cpu_time(|| {
            let Some(schedule) = delay.as_mut().map(|delay| delay.schedule(&given.block)) else {
                let mut cursor = model.cursor(given);
                for row in 0..truth.rows() {
                    if is_labelled(truth, row) && learns(model) {
                        model.learn(&mut cursor, row);
                    } else if is_labelled(truth, row) {
                        model.settle();
                        model.follow(&mut cursor, row);
                    }
                    tally.add((&mut scoring, truth, row), model, &cursor);
                }
                return;
            };
            schedule.play(model, given, learns, |model, cursor, row| {
                (!learns(model)).then(|| model.settle());
                model.predict(cursor, row);
                tally.add((&mut scoring, truth, row), model, cursor);
            });
        });
        self.cpu += spent;
    }

    pub fn error(&self) -> f64 {
        mean_error(&self.tally.stretches)
    }

    pub fn curve(&self) -> Vec<(u64, f64)> {
        self.tally
            .stretches
            .iter()
            .map(|stretch| (stretch.last_event, stretch.loss / stretch.weight))
            .collect()
    }

    /// The mean time of a prediction for one of these rows.
    pub fn latency(&self, batch: &Batch) -> Duration {
        let (mut cursor, rows) = (self.model.cursor(batch), batch.block.rows());
        cpu_time(|| (0..rows).for_each(|row| self.model.predict(&mut cursor, row))) / rows as u32
    }

    /// `spoiled` is the same model, but for a burst that started at the event `first`.
    pub fn harm(&self, spoiled: &Runner, first: u64) -> Harm {
        let sums =
            self.tally.stretches.iter().zip(&spoiled.tally.stretches).scan(0.0, |sum, (clean, spoiled)| {
                *sum += spoiled.loss - clean.loss;
                Some((clean.last_event, *sum))
            });
        let sums: Vec<(u64, f64)> = sums.collect();
        let extra_error = sums[sums.len() - 1].1;
        let done = sums.iter().find(|(_, sum)| extra_error > 0.0 && *sum >= 0.9 * extra_error);
        Harm { extra_error, events: done.map_or(0, |(event, _)| event + 1 - first), curve: spoiled.curve() }
    }
}
