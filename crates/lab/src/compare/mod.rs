//! Frozen against refitted against online, on the same events.
//!
//! | Module | Job |
//! | --- | --- |
//! | `runner` | One model on its way through the stream, scored and timed |
//! | `verdict` | Whether online learning is worth it |
//! | `wording`, `page` | The result as text and as a report |

mod page;
mod runner;
mod verdict;
mod wording;

use eddy_core::batch::{self, Update};
use eddy_core::learner::Job;
use eddy_core::metrics::Named;
use eddy_core::{Batch, Spec, Task};
use eddy_stream::delay::Delay;
use serde::Serialize;
pub use verdict::{Gain, Verdict};

use crate::Error;
use crate::faults::{Fault, Injector, Piece};
use crate::source::{Census, Source, is_labelled};
use runner::{Grid, Runner};

const REGIMES: [&str; 3] = ["frozen", "refit", "online"];
const FEWEST_SCORED: usize = 40;
/// By default a refit comes this often in a stream, and the frozen model is the one after this many.
const PERIODS: (usize, usize) = (20, 4);
/// The burst starts after this share of the scored events, and is this share of them long.
const BURST: (f64, f64) = (0.5, 0.025);

/// How many labelled events the frozen model is fitted on, and how many lie between refits.
#[derive(Debug, Clone, Copy, Default)]
pub struct Schedule {
    pub frozen: Option<usize>,
    pub refit: Option<usize>,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub events: u64,
    pub rejected: u64,
    /// Scores start after this event, when every regime has a model.
    pub scored_after: u64,
    pub scored: u64,
    /// `error_rate` or `mae`: the unit of the curves, the bursts and the verdict.
    pub error: &'static str,
    pub regimes: Named<Regime>,
    pub baselines: Named<Named<f64>>,
    /// The baselines that no regime beats.
    pub unbeaten: Vec<&'static str>,
    /// The first and last events whose labels were flipped, in a second run.
    pub burst: (u64, u64),
    pub verdict: Verdict,
    pub spec: Spec,
}

#[derive(Debug, Serialize)]
pub struct Regime {
    pub update: Update,
    pub metrics: Named<f64>,
    pub error: f64,
    pub cpu_seconds: f64,
    /// Of the model and the rows that it keeps, at the end.
    pub memory_bytes: usize,
    pub prediction_microseconds: f64,
    pub burst: Harm,
    /// The last event of each stretch, and the error there.
    pub curve: Vec<(u64, f64)>,
}

/// What the burst did to a model that nothing guards.
#[derive(Debug, Serialize)]
pub struct Harm {
    /// Summed over events: more mistakes, or more absolute error.
    pub extra_error: f64,
    /// From the burst's start until nine tenths of the harm had been done.
    pub events: u64,
    pub curve: Vec<(u64, f64)>,
}

/// The spec under each regime, which takes the settings that it has.
fn specs(spec: &Spec, updates: [Update; 3]) -> Result<Vec<Spec>, Error> {
    let under = |update| Spec { update, ..spec.clone() }.with_own_settings();
    let specs = updates.into_iter().map(under).collect::<Result<Vec<_>, _>>()?;
    match spec.settings.keys().find(|key| specs.iter().all(|spec| !spec.settings.contains_key(*key))) {
        Some(key) => {
            Err(Error::Unusable(format!("`{}` has no setting `{key}`, batch or online", spec.learner)))
        }
        None => Ok(specs),
    }
}

impl Schedule {
    /// The frozen model's rows and the refits' period, from the flags, the spec or the stream's length.
    fn settle(self, spec: &Spec, labelled: usize) -> Result<(usize, usize), Error> {
        let of_spec = |is_it: bool| spec.update.rows().filter(|_| is_it);
        let frozen = self.frozen.or(of_spec(matches!(spec.update, Update::Frozen(_))));
        let refit = self.refit.or(of_spec(matches!(spec.update, Update::Refit(_))));
        let usual = (labelled / PERIODS.0).clamp(1, batch::find(&spec.learner)?.most_rows / PERIODS.1);
        let frozen = frozen.unwrap_or(refit.unwrap_or(0).max(usual * PERIODS.1));
        let refit = refit.unwrap_or(usual.min(frozen));
        if labelled < frozen.max(refit) + FEWEST_SCORED {
            return Err(Error::Unusable(format!(
                "there are {labelled} labelled events, and a comparison needs {} to fit on and {FEWEST_SCORED} more to score",
                frozen.max(refit)
            )));
        }
        Ok((frozen, refit))
    }
}

/// The event that is the labelled one at each of `places`, counted from 0.
fn labelled_events<const N: usize>(source: &Source, places: [usize; N]) -> Result<[u64; N], Error> {
    let (mut events, mut seen) = ([0; N], 0);
    source.each_row(|event, block, row| {
        if is_labelled(block, row) {
            (0..N).filter(|&at| places[at] == seen).for_each(|at| events[at] = event);
            seen += 1;
        }
        Ok(())
    })?;
    Ok(events)
}

/// How many labelled events beyond the first `fitted` are predicted before that many have been learned.
fn awaited(source: &Source, fitted: usize) -> Result<usize, Error> {
    let Some(mut delay) = Delay::of(&source.spec)? else { return Ok(0) };
    let (mut predicted, mut learned) = (0usize, 0);
    Injector::new(source, &[], 0)?.run(&[], |Piece { clean, .. }| {
        if learned < fitted {
            for (row, due) in delay.schedule(&clean.block).labels_before_each().enumerate() {
                learned += due;
                predicted += usize::from(learned < fitted && is_labelled(&clean.block, row));
            }
        }
        Ok(())
    })?;
    Ok(predicted.saturating_sub(fitted))
}

pub fn run(
    source: &Source,
    census: &Census,
    schedule: Schedule,
    threads: usize,
) -> Result<Comparison, Error> {
    let spec = &source.spec;
    if !matches!(spec.task, Task::Classify | Task::Regress) {
        return Err(Error::Unusable(format!(
            "a comparison is for classify and regress, and the task is `{}`",
            spec.task
        )));
    }
    let (frozen, refit) = schedule.settle(spec, census.labelled)?;
    let specs = specs(spec, [Update::Frozen(frozen), Update::Refit(refit), Update::Online])?;
    let awaited = awaited(source, frozen.max(refit))?;
    if census.labelled < frozen.max(refit) + awaited + FEWEST_SCORED {
        let cause =
            format!("the stream ends before the labels of the first {} events have come", frozen.max(refit));
        return Err(Error::Unusable(cause));
    }
    let grid = Grid::new(frozen.max(refit), awaited, census.labelled);
    let [start, length] = [BURST.0, BURST.1].map(|share| (share * grid.scored as f64) as usize);
    let [scored_after, first, last] = labelled_events(
        source,
        [0, start + 1, start + length].map(|place| grid.unscored + awaited - 1 + place),
    )?;
    let fault: Fault = format!("flipped:{first}-{last}").parse().map_err(Error::Unusable)?;

    let mut runners = specs.iter().map(|spec| Runner::new(spec, grid)).collect::<Result<Vec<_>, _>>()?;
    // The control: it shows how much of a gain comes from learning on, and not from a better fit.
    runners.push(runners[2].that_stops());
    let (mut spoiled, mut latest) = (Vec::new(), Batch::default());
    Injector::new(source, &[fault], spec.seed)?.run(
        &[first - 1],
        |Piece { clean, faulty, through, .. }| {
            if *through >= first && spoiled.is_empty() {
                spoiled = runners[..REGIMES.len()].to_vec();
            }
            let runs = runners.iter_mut().map(|runner| (runner, clean));
            let runs = runs.chain(spoiled.iter_mut().map(|runner| (runner, faulty)));
            let jobs =
                runs.map(|(runner, given)| -> Job { Box::new(move || runner.take(given, &clean.block)) });
            eddy_stream::crew::run(threads, jobs.collect());
            if clean.block.rows() >= latest.block.rows() {
                latest.clone_from(clean);
            }
            Ok(())
        },
    )?;

    let scores: Vec<_> =
        runners[..REGIMES.len()].iter().map(|runner| runner.tally.scorer.overall()).collect();
    let regimes = (0..REGIMES.len()).map(|at| {
        let runner = &runners[at];
        let regime = Regime {
            update: specs[at].update,
            metrics: scores[at].metrics.clone(),
            error: runner.error(),
            cpu_seconds: runner.cpu.as_secs_f64(),
            memory_bytes: runner.model.to_bytes().len(),
            prediction_microseconds: 1e6 * runner.latency(&latest).as_secs_f64(),
            burst: runner.harm(&spoiled[at], first),
            curve: runner.curve(),
        };
        (REGIMES[at], regime)
    });
    let mut unbeaten = scores[0].unbeaten();
    unbeaten.retain(|name| scores.iter().all(|scores| scores.unbeaten().contains(name)));
    Ok(Comparison {
        events: census.events,
        rejected: census.rejected,
        scored_after,
        scored: scores[0].scored,
        error: if spec.task == Task::Classify { "error_rate" } else { "mae" },
        regimes: Named(regimes.collect()),
        baselines: scores[0].baselines.clone(),
        unbeaten,
        burst: (first, last),
        verdict: Verdict::of(
            [0, 1, 2, 3].map(|at| &runners[at].tally.stretches[..]),
            spec.task,
            (frozen, refit),
        ),
        spec: spec.clone(),
    })
}
