//! Scores on the rows that taught a model, beside those on rows that it has not seen.

mod split;
mod wording;

use eddy_core::batch::{self, Update};
use eddy_core::block::Place;
use eddy_core::learner::Job;
use eddy_core::metrics::{Named, Scorer, Scoring};
use eddy_core::{Batch, Block, Model, Spec, SpecError, Task};
use serde::Serialize;
pub use split::Split;

use crate::Error;

use crate::random::Random;
use crate::source::Source;
use split::Fold;

const BLOCK_ROWS: usize = 2048;

pub struct Plan {
    /// By default, by time if the rows have an order, and otherwise a holdout.
    pub split: Option<Split>,
    /// A setting, and the values to try.
    pub sweep: Option<(String, Vec<String>)>,
    /// Whether the spec's `update` was asked for. If not, a learner that can is fitted on all its rows at once.
    pub keeps_update: bool,
    pub threads: usize,
}

#[derive(Debug, Clone, Serialize)]
pub struct Side {
    /// Summed over the folds.
    pub rows: usize,
    /// Their means over the folds.
    pub metrics: Named<f64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Outcome {
    pub train: Side,
    pub test: Side,
    /// Each metric in training, less that in testing.
    pub gap: Named<f64>,
    /// Each fold's test metrics.
    pub folds: Vec<Named<f64>>,
}

#[derive(Debug, Serialize)]
pub struct Point {
    pub value: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Debug, Serialize)]
pub struct Sweep {
    pub key: String,
    /// The value with the best test score, and the first of equals.
    pub best: String,
    pub points: Vec<Point>,
}

#[derive(Debug, Serialize)]
pub struct Validation {
    pub split: String,
    /// `batch` for one fit on all of a fold's training rows, or the spec's `update`.
    pub fit: String,
    /// For a sweep, that of its best value.
    #[serde(flatten)]
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sweep: Option<Sweep>,
    pub spec: Spec,
}

/// Copies rows into blocks of their own.
#[derive(Default)]
struct Gathering(Vec<Block>);

impl Gathering {
    fn push(&mut self, from: &Block, row: usize) {
        if self.0.last().is_none_or(|last| last.rows() == BLOCK_ROWS || last.layout != from.layout) {
            self.0.push(Block { layout: from.layout.clone(), ..Block::default() });
        }
        self.0.last_mut().into_iter().for_each(|block| block.push_row(from, row));
    }
}

fn score(model: &mut Model, spec: &Spec, batches: &[Batch]) -> Named<f64> {
    let mut scorer = Scorer::new(spec);
    for batch in batches {
        let (mut cursor, mut scoring) = (model.cursor(batch), Scoring::new(&batch.block));
        for row in 0..batch.block.rows() {
            model.follow(&mut cursor, row);
            scorer.score(&mut scoring, row, model, &cursor);
        }
    }
    scorer.overall().metrics
}

fn run_fold(spec: &Spec, rows: &[(&Block, usize)], fold: &Fold) -> Result<[Side; 2], SpecError> {
    let sides = [&fold.train[..], std::slice::from_ref(&fold.test)];
    let sizes = sides.map(|ranges| ranges.iter().map(|range| range.len()).sum::<usize>());
    let [train, test] = sides.map(|ranges| {
        let mut gathering = Gathering::default();
        ranges
            .iter()
            .flat_map(|range| &rows[range.clone()])
            .for_each(|&(block, row)| gathering.push(block, row));
        gathering.0.into_iter().map(Batch::from).collect::<Vec<_>>()
    });
    let update = match spec.update {
        Update::Frozen(rows) => Update::Frozen(rows.min(sizes[0])),
        Update::Refit(rows) => Update::Refit(rows.min(sizes[0])),
        Update::Online => Update::Online,
    };
    let mut model = Model::new(&Spec { update, ..spec.clone() })?;
    for batch in &train {
        let mut cursor = model.cursor(batch);
        (0..batch.block.rows()).for_each(|row| _ = model.learn(&mut cursor, row));
    }
    model.set_earlier_targets(&Default::default());
    Ok([(sizes[0], train), (sizes[1], test)]
        .map(|(rows, batches)| Side { rows, metrics: score(&mut model, spec, &batches) }))
}

impl Outcome {
    /// Keeps the metrics that both sides of every fold have.
    fn of(folds: &[[Side; 2]]) -> Self {
        let mut names: Vec<_> = folds[0][0].metrics.0.iter().map(|(name, _)| *name).collect();
        names.retain(|name| folds.as_flattened().iter().all(|side| side.metrics.get(name).is_some()));
        let [train, test] = [0, 1].map(|side| {
            let mean = |name| {
                folds.iter().filter_map(|fold| fold[side].metrics.get(name)).sum::<f64>() / folds.len() as f64
            };
            let metrics = Named(names.iter().map(|&name| (name, mean(name))).collect());
            Side { rows: folds.iter().map(|fold| fold[side].rows).sum(), metrics }
        });
        let pairs = train.metrics.0.iter().zip(&test.metrics.0);
        let gap = Named(pairs.map(|(&(name, train), (_, test))| (name, train - test)).collect());
        Self { train, test, gap, folds: folds.iter().map(|[_, test]| test.metrics.clone()).collect() }
    }

    /// The first metric: its name, and its value in training and in testing.
    fn headline(&self) -> (&'static str, f64, f64) {
        let ((name, train), (_, test)) = (self.train.metrics.0[0], self.test.metrics.0[0]);
        (name, train, test)
    }

    /// The higher, the better it tested.
    fn merit(&self) -> f64 {
        match self.headline() {
            ("mae" | "inertia" | "hamming_loss", _, loss) => -loss,
            (_, _, gain) => gain,
        }
    }
}

fn settle_split(asked: Option<Split>, spec: &Spec) -> Result<Split, Error> {
    let order = [("--time", spec.time.is_some()), ("--lag", spec.lag > 0)]
        .into_iter()
        .find(|(_, is_given)| *is_given);
    match (asked, order) {
        _ if spec.task == Task::Decide => {
            Err(Error::Unusable("a bandit is judged by `eddy ope`, and not by a split".into()))
        }
        (Some(split), Some((flag, _))) if split.shuffles() => Err(Error::Unusable(format!(
            "{split} shuffles the rows, which leaks the future into training when there is a {flag}; use --split time:5"
        ))),
        (Some(split), _) => Ok(split),
        (None, order) => Ok(if order.is_some() { Split::Time(5) } else { Split::Holdout(0.3) }),
    }
}

/// The rows that can teach, shuffled or in the order of time.
fn ordered<'a>(blocks: &'a [Block], spec: &Spec, split: Split) -> Vec<(&'a Block, usize)> {
    let mut rows: Vec<_> =
        blocks.iter().flat_map(|block| (0..block.rows()).map(move |row| (block, row))).collect();
    let time = |&(block, row): &(&Block, usize)| match block.layout.place(spec.time.as_ref()?)? {
        Place::Number(column) => {
            Some(block.numbers_of(row)[column]).filter(|it| !it.is_nan()).map(|it| it as i64)
        }
        Place::Word(_) => None,
    };
    if split.shuffles() {
        Random::new(spec.seed).shuffle(&mut rows)
    } else {
        rows.sort_by_cached_key(time)
    }
    rows
}

pub fn run(source: &Source, plan: &Plan) -> Result<Validation, Error> {
    let (spec, split) = (&source.spec, settle_split(plan.split, &source.spec)?);
    let is_whole_fit = !plan.keeps_update && batch::find(&spec.learner).is_ok();
    let under = |update, value: Option<(&String, &String)>| {
        let mut spec =
            Spec { update: if is_whole_fit { Update::Frozen(update) } else { spec.update }, ..spec.clone() };
        spec.settings.extend(value.map(|(key, value)| (key.clone(), value.clone())));
        spec
    };
    let values: Vec<_> = match &plan.sweep {
        Some((key, values)) => values.iter().map(|value| Some((key, value))).collect(),
        None => vec![None],
    };
    // Settings are checked before any row is read.
    let checked = values.iter().map(|&value| Model::new(&under(1, value))).collect::<Result<Vec<_>, _>>()?;
    let mut gathering = Gathering::default();
    source.each_row(|_, block, row| {
        checked[0].teaches(block, row).then(|| gathering.push(block, row));
        Ok(())
    })?;
    let rows = ordered(&gathering.0, spec, split);
    let too_few = || Error::Unusable(format!("{} usable rows are too few for {split}", rows.len()));
    let folds = split.folds(rows.len()).ok_or_else(too_few)?;

    let specs: Vec<_> = values.iter().map(|&value| under(rows.len(), value)).collect();
    let mut results: Vec<_> = (0..specs.len() * folds.len()).map(|_| None).collect();
    let jobs = results.iter_mut().enumerate().map(|(at, result)| -> Job {
        let (spec, rows, fold) = (&specs[at / folds.len()], &rows, &folds[at % folds.len()]);
        Box::new(move || *result = Some(run_fold(spec, rows, fold)))
    });
    eddy_stream::crew::run(plan.threads, jobs.collect());
    let results = results.into_iter().flatten().collect::<Result<Vec<_>, _>>()?;
    let outcomes: Vec<_> = results.chunks(folds.len()).map(Outcome::of).collect();
    if outcomes.iter().any(|outcome| outcome.gap.0.is_empty()) {
        return Err(Error::Unusable(format!(
            "some fold of {split} has nothing to score; an anomaly score needs a --target with both kinds of row"
        )));
    }
    let best = (0..outcomes.len())
        .rev()
        .max_by(|&left, &right| outcomes[left].merit().total_cmp(&outcomes[right].merit()));
    let (best, fit) =
        (best.unwrap_or(0), if is_whole_fit { "batch".into() } else { spec.update.to_string() });
    let outcome = outcomes[best].clone();
    let sweep = plan.sweep.clone().map(|(key, values)| {
        let (best, points) = (values[best].clone(), values.into_iter().zip(outcomes));
        Sweep { key, best, points: points.map(|(value, outcome)| Point { value, outcome }).collect() }
    });
    Ok(Validation { split: split.to_string(), fit, outcome, sweep, spec: spec.clone() })
}
