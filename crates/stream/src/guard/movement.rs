//! Whether the inputs moved when a run of one label began. A dead label feed does not move them.

use std::collections::BTreeMap;

use eddy_core::{Block, Kind, Model};

/// In events.
const WINDOW: i64 = 64;
/// How many of the run's events are looked at.
pub const REACH: u64 = 512;
/// In deviations. Chance moves a window's mean by a fifth of this.
const LEAST_JUMP: f64 = 0.9;
/// In standard errors.
const LEAST_SHIFT: f64 = 5.5;
/// A run is real if the model's answers go this far from those for any row towards those for its class.
pub const LEAN: f64 = 0.7;

/// A count, a sum and a sum of squares.
type Moments = [f64; 3];

fn variance([count, sum, squares]: Moments) -> f64 {
    squares / count - (sum / count) * (sum / count)
}

fn total(all: impl Iterator<Item = Moments>) -> Moments {
    all.fold([0.0; 3], |sum, more| std::array::from_fn(|power| sum[power] + more[power]))
}

/// The model's log odds against a run's class. Unlike its loss, they still tell rows apart when an
/// earlier run has left it sure of another class.
#[derive(Default)]
pub struct Leaning {
    earlier: Moments,
    earlier_of_class: Moments,
    run: Moments,
}

impl Leaning {
    pub fn add(&mut self, odds: f64, is_in_run: bool, is_of_class: bool) {
        let groups = [
            (&mut self.run, is_in_run),
            (&mut self.earlier, !is_in_run),
            (&mut self.earlier_of_class, !is_in_run && is_of_class),
        ];
        for (sums, _) in groups.into_iter().filter(|(_, belongs)| *belongs) {
            *sums = total([*sums, [1.0, odds, odds * odds]].into_iter());
        }
    }

    pub fn is_towards_the_class(&self) -> bool {
        let [earlier, of_class, run] =
            [self.earlier, self.earlier_of_class, self.run].map(|sums| sums[1] / sums[0]);
        let deviation = variance(self.earlier).sqrt();
        earlier - of_class > 0.2 * deviation
            && earlier - run > LEAN * (earlier - of_class)
            && earlier - run > LEAST_SHIFT * deviation / self.run[0].sqrt()
    }
}

pub struct Movement {
    start: u64,
    /// The mean and deviation of the current block's numeric columns, each with its index in a window.
    scales: Vec<(usize, (f64, f64))>,
    indices: BTreeMap<String, usize>,
    /// The model's doubt of the run's label, which stands for the inputs that are not numbers, and
    /// then each column's standardised values. The run begins window 0.
    windows: BTreeMap<i64, Vec<Moments>>,
}

impl Movement {
    pub fn new(start: u64) -> Self {
        Self { start, scales: Vec::new(), indices: BTreeMap::new(), windows: BTreeMap::new() }
    }

    pub fn bind(&mut self, block: &Block, model: &Model) {
        let columns = block.layout.numbers[block.layout.span(Kind::Numeric)].iter().map(|column| {
            let next = self.indices.len() + 1;
            (
                *self.indices.entry(column.name.clone()).or_insert(next),
                model.scale_of(&column.name).unwrap_or_default(),
            )
        });
        self.scales = columns.collect();
    }

    pub fn add(&mut self, block: &Block, row: usize, event: u64, doubt: f64) {
        let sums = self.windows.entry((event as i64 - self.start as i64).div_euclid(WINDOW)).or_default();
        sums.resize(self.indices.len() + 1, [0.0; 3]);
        let scaled =
            block.numbers_of(row).iter().zip(&self.scales).map(|(value, &(index, (mean, deviation)))| {
                (index, ((value - mean) / (deviation + 1e-300)).clamp(-5.0, 5.0))
            });
        for (index, value) in scaled.chain([(0, doubt)]).filter(|(_, value)| !value.is_nan()) {
            sums[index] = total([sums[index], [1.0, value, value * value]].into_iter());
        }
    }

    pub fn has_moved(&self) -> bool {
        self.has_jumped() || (0..=self.indices.len()).any(|index| self.has_shifted(index))
    }

    /// For inputs that wander: a step at the run's start, larger than nearly all earlier ones.
    fn has_jumped(&self) -> bool {
        let jump = |(earlier, later): (&Vec<Moments>, &Vec<Moments>)| {
            let gaps = earlier.iter().zip(later).enumerate().map(|(index, (&earlier, &later))| {
                let gap = (later[1] / later[0] - earlier[1] / earlier[0]).abs();
                // The columns have been standardised, and the doubt has not.
                let scale = if index == 0 {
                    variance(total([earlier, later].into_iter())).sqrt() + 1e-9
                } else {
                    1.0
                };
                if earlier[0].min(later[0]) >= 16.0 { gap / scale } else { 0.0 }
            });
            gaps.fold(0.0, f64::max)
        };
        let windows = || self.windows.range(..=0).map(|(_, sums)| sums);
        let mut jumps: Vec<_> = windows().zip(windows().skip(1)).map(jump).collect();
        let last = jumps.pop().unwrap_or(0.0);
        last > LEAST_JUMP && 20 * jumps.iter().filter(|&&other| other >= last).count() <= jumps.len()
    }

    /// For an input that does not wander: any shift beyond chance.
    fn has_shifted(&self, index: usize) -> bool {
        let filled = |(_, sums): (&i64, &Vec<Moments>)| sums.get(index).copied().filter(|sums| sums[0] > 0.0);
        let earlier: Vec<_> = self.windows.range(..0).filter_map(filled).collect();
        let ([rows, sum, squares], [run_rows, run_sum, _]) =
            (total(earlier.iter().copied()), total(self.windows.range(0..).filter_map(filled)));
        let (mean, variance) = (sum / rows, variance([rows, sum, squares]));
        let between =
            earlier.iter().map(|[rows, sum, _]| (sum - rows * mean) * (sum / rows - mean)).sum::<f64>();
        let dispersion = between / (earlier.len() as f64 - 1.0) / variance;
        // What is rare has a long tail, which takes many events to average out.
        let shift = (run_sum / run_rows - mean).abs() - if index == 0 { 3.0 } else { 10.0 } / run_rows;
        earlier.len() >= 12
            && variance > 1e-9
            && dispersion < 2.0
            && shift > LEAST_SHIFT * (variance * dispersion.max(1.0) * (1.0 / run_rows + 1.0 / rows)).sqrt()
    }
}
