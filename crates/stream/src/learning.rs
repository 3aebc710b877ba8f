//! Test-then-train over a block, and the two runs that store nothing.

use std::borrow::Cow;
use std::io;
use std::time::{Duration, Instant};

use eddy_core::learner::{Job, Prediction};
use eddy_core::metrics::{Scorer, Scoring};
use eddy_core::model::Outcome;
use eddy_core::spec::MAX_CLASSES;
use eddy_core::{Batch, Block, Cursor, Model, Spec};
use eddy_formats::{Input, Parser};
use serde::{Deserialize, Serialize};

use crate::delay::{Completion, Delay, Schedule};
use crate::delivery::Joined;
use crate::guard::Incident;
use crate::pipeline::Pipeline;
use crate::report::Report;
use crate::timeline::{self, Timeline};
use crate::{Error, EventSet, crew};

/// What has become of the events so far. No repair rewrites it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Tally {
    pub events: u64,
    pub rejected: u64,
    /// Cells of feature columns that have a value.
    pub filled_cells: u64,
    pub scorer: Scorer,
    pub timeline: Timeline,
}

/// One event, with the answer that it was given.
#[derive(Clone, Copy)]
pub struct Served<'a> {
    pub event: u64,
    pub block: &'a Block,
    pub row: usize,
    /// `None` for a rejected row.
    pub prediction: Option<&'a Prediction>,
    pub classes: &'a [String],
}

impl Served<'_> {
    /// The place of a decision's action among the prediction's, unless the model has never learned it.
    pub fn shown(&self) -> Option<usize> {
        let decision = self.block.offers.decision(self.row);
        let known = || {
            self.classes
                .iter()
                .take(self.prediction?.rewards.len())
                .position(|id| Some(id.as_bytes()) == self.block.action(self.row))
        };
        if decision.actions.is_empty() { known() } else { decision.shown.map(|place| place as usize) }
    }

    /// The id of the action at one of the prediction's places.
    pub fn action(&self, place: usize) -> Cow<'_, str> {
        match self.block.offers.actions_of(self.row) {
            [] => self.classes[place].as_str().into(),
            _ => self.block.offers.id(self.row, place),
        }
    }
}

/// Watches a run. Every method is called in the order of the events.
pub trait Observer: Send {
    /// Whether [`served`](Self::served) should be called.
    fn wants_predictions(&self) -> bool {
        false
    }

    /// Called by [`predict`] before [`served`](Self::served), for whoever has more to ask about the answer.
    fn predicted(&mut self, _model: &Model, _cursor: &Cursor, _row: usize) {}

    fn served(&mut self, _served: Served) -> io::Result<()> {
        Ok(())
    }

    /// `line` is missing when the row was read, and then the model could not take it.
    fn rejected(&mut self, _event: u64, _line: Option<u64>, _reason: &str) {}

    /// Called when an incident opens, needs an operator or closes.
    fn incident(&mut self, _incident: &Incident) {}

    /// Called after each block. `caught_up` says that a live input has no more for now.
    fn progress(&mut self, _events: u64, _scorer: Option<&Scorer>, _caught_up: bool) -> io::Result<()> {
        Ok(())
    }
}

impl Observer for () {}

/// Sees each event before it is scored. Each method returns whether to pause after it.
pub(crate) trait Lookout {
    /// It may replace the prediction in `cursor` with the one to serve.
    #[inline(always)]
    fn learned(&mut self, _event: u64, _row: usize, _model: &Model, _cursor: &mut Cursor) -> bool {
        false
    }

    fn rejected(&mut self, _event: u64) -> bool {
        false
    }

    fn spared(&mut self, _event: u64) -> bool {
        false
    }
}

impl Lookout for () {}

/// The way through one block. If the observer fails, the block is still finished, so the model
/// never stands between two of the journal's frames.
pub(crate) struct Pass<'a> {
    batch: &'a Batch,
    joined: &'a [Joined],
    /// The events that a quarantine has taken as they came, which are scored and not learned.
    spared: &'a EventSet,
    next_row: usize,
    /// How many have been learned.
    pub learned: u64,
    pub observer: &'a mut dyn Observer,
    /// Whether the observer wants predictions, until it fails.
    watching: io::Result<bool>,
    /// How many threads a learner may use, by running ahead of its model.
    pub threads: usize,
    /// It had run past the last pause, so the model has to be made anew.
    pub has_overrun: bool,
}

impl<'a> Pass<'a> {
    pub fn new(
        batch: &'a Batch,
        (joined, spared): (&'a [Joined], &'a EventSet),
        observer: &'a mut dyn Observer,
    ) -> Self {
        Self {
            batch,
            joined,
            spared,
            next_row: 0,
            learned: 0,
            watching: Ok(observer.wants_predictions()),
            observer,
            threads: 1,
            has_overrun: false,
        }
    }

    pub fn is_done(&self) -> bool {
        self.next_row == self.batch.block.rows()
    }

    pub fn finish(self) -> io::Result<()> {
        self.watching.map(drop)
    }
}

impl Tally {
    pub fn new(spec: &Spec) -> Self {
        Self {
            events: 0,
            rejected: 0,
            filled_cells: 0,
            scorer: Scorer::new(spec),
            timeline: Timeline::default(),
        }
    }

    /// For a model whose first events are not its own.
    pub(crate) fn after(spec: &Spec, events: u64) -> Self {
        Self { events, filled_cells: events * spec.features().count() as u64, ..Self::new(spec) }
    }

    /// Predicts, scores and learns each row in turn.
    pub fn learn(&mut self, model: &mut Model, batch: &Batch, observer: &mut dyn Observer) -> io::Result<()> {
        self.learn_on(1, model, batch, observer)
    }

    fn learn_on(
        &mut self,
        threads: usize,
        model: &mut Model,
        batch: &Batch,
        observer: &mut dyn Observer,
    ) -> io::Result<()> {
        let none = EventSet::default();
        let mut pass = Pass { threads, ..Pass::new(batch, (&[], &none), observer) };
        self.go_on(model, &mut pass, &mut ());
        pass.finish()
    }

    /// The same for rows that were answered earlier, and have waited for their labels or rewards.
    pub fn learn_joined(&mut self, model: &mut Model, batch: &Batch, joined: &[Joined]) {
        self.go_on(model, &mut Pass::new(batch, (joined, &EventSet::default()), &mut ()), &mut ());
    }

    /// The share that a bandit's policy gets beside a rule, of the `rollout` that was asked for.
    pub fn share(&self, rollout: f64) -> f64 {
        self.scorer.of_rewards().map_or(rollout, |scorer| scorer.trial.share(rollout))
    }

    /// Does so until the block ends or the lookout asks for a pause.
    pub(crate) fn go_on(&mut self, model: &mut Model, pass: &mut Pass, lookout: &mut impl Lookout) {
        let Pass { batch, joined, spared, learned, next_row, observer, watching, threads, has_overrun } =
            pass;
        let block = &batch.block;
        let (mut cursor, mut scoring) = (model.cursor(batch), Scoring::new(block));
        scoring.is_served = !joined.is_empty();
        self.filled_cells += if *next_row == 0 { batch.filled_cells() } else { 0 };
        let (spares, learned_before) = (spared.first().is_some(), model.learned());
        let runs_ahead = *threads > 1 && joined.is_empty() && !spares && model.shares_work();
        let answer = |row: usize| joined.get(row).and_then(|joined| joined.answer.as_ref());
        *has_overrun = false;
        for row in std::mem::replace(next_row, block.rows())..block.rows() {
            if runs_ahead && !cursor.is_ahead() {
                model.run_ahead(&mut cursor, row, &|jobs| crew::run(*threads, jobs));
            }
            self.events += 1;
            let event = self.events;
            let pauses = if let Some(rejection) = block.rejection(row) {
                self.rejected += 1;
                observer.rejected(event, Some(rejection.line).filter(|&line| line > 0), &rejection.reason);
                lookout.rejected(event)
            } else if spares && spared.contains(event) {
                model.predict(&mut cursor, row);
                scoring.served = answer(row).and_then(|answer| answer.restore(model, &mut cursor.prediction));
                self.scorer.score(&mut scoring, row, model, &cursor);
                lookout.spared(event)
            } else if model.learn(&mut cursor, row) == Outcome::TooManyClasses {
                self.rejected += 1;
                let (one, many) =
                    if block.layout.classes { ("label", "classes") } else { ("action", "actions") };
                observer.rejected(
                    event,
                    None,
                    &format!("its {one} is one more than the limit of {MAX_CLASSES} {many}"),
                );
                lookout.rejected(event)
            } else {
                let pauses = lookout.learned(event, row, model, &mut cursor);
                scoring.served = answer(row).and_then(|answer| answer.restore(model, &mut cursor.prediction));
                self.scorer.score(&mut scoring, row, model, &cursor);
                pauses
            };
            if event.is_multiple_of(timeline::STRIDE) {
                self.tick();
            }
            if let Ok(true) = watching {
                let prediction = Some(&cursor.prediction).filter(|_| block.rejection(row).is_none());
                *watching = observer
                    .served(Served { event, block, row, prediction, classes: model.classes() })
                    .map(|()| true);
            }
            if pauses {
                (*next_row, *has_overrun) = (row + 1, cursor.is_ahead());
                break;
            }
        }
        *learned += model.learned() - learned_before;
    }

    /// The same when labels take time: each row is predicted and scored now, and learned when `schedule` says.
    fn learn_late(
        &mut self,
        model: &mut Model,
        batch: &Batch,
        schedule: &Schedule,
        observer: &mut dyn Observer,
    ) -> io::Result<()> {
        let (block, mut scoring, mut watching) =
            (&batch.block, Scoring::new(&batch.block), Ok(observer.wants_predictions()));
        self.filled_cells += batch.filled_cells();
        schedule.play(
            model,
            batch,
            |_| true,
            |model, cursor, row| {
                self.events += 1;
                let (event, rejection) = (self.events, block.rejection(row));
                if let Some(rejection) = rejection {
                    self.rejected += 1;
                    observer.rejected(
                        event,
                        Some(rejection.line).filter(|&line| line > 0),
                        &rejection.reason,
                    );
                } else {
                    model.predict(cursor, row);
                    // Until the first label has come there is no model to judge.
                    (model.learned() > 0).then(|| self.scorer.score(&mut scoring, row, model, cursor));
                }
                if let Ok(true) = watching {
                    let (prediction, classes) =
                        (rejection.is_none().then_some(&cursor.prediction), model.classes());
                    watching =
                        observer.served(Served { event, block, row, prediction, classes }).map(|()| true);
                }
            },
        );
        watching.map(drop)
    }
}

/// Test-then-train in memory.
pub fn evaluate(
    input: Input,
    parser: Parser,
    threads: usize,
    observer: &mut dyn Observer,
) -> Result<Report, Error> {
    let specs = [Spec::clone(parser.spec())];
    Ok(evaluate_all(input, parser, &specs, threads, observer)?.remove(0).0)
}

/// The same for specs that differ only in their learners, in one pass. The observer watches the first.
/// Each report comes with the time that its learner took.
pub fn evaluate_all(
    input: Input,
    parser: Parser,
    specs: &[Spec],
    threads: usize,
    observer: &mut dyn Observer,
) -> Result<Vec<(Report, Duration)>, Error> {
    let start = |spec| Ok((Model::new(spec)?, Tally::new(spec), Duration::ZERO));
    let mut runs = specs.iter().map(start).collect::<Result<Vec<_>, Error>>()?;
    let share = (threads / specs.len()).max(1);
    let (spec, mut completion, mut delay) =
        (parser.spec().clone(), Completion::of(parser.spec()), Delay::of(parser.spec())?);
    let read = Pipeline::reading(input, parser, threads).run(|piece| {
        let completed =
            completion.as_mut().map(|completion| Batch::from(completion.apply(&spec, &piece.batch.block)));
        let (mut outcome, batch) = (Ok(()), completed.as_ref().unwrap_or(&piece.batch));
        let schedule = delay.as_mut().map(|delay| delay.schedule(&batch.block));
        let schedule = schedule.as_ref();
        let mut watched = Some((&mut *observer, &mut outcome));
        let jobs = runs.iter_mut().map(|(model, tally, spent)| -> Job {
            let watched = watched.take();
            Box::new(move || {
                let start = Instant::now();
                let mut learn = |observer: &mut dyn Observer| match schedule {
                    Some(schedule) => tally.learn_late(model, batch, schedule, observer),
                    None => tally.learn_on(share, model, batch, observer),
                };
                match watched {
                    Some((observer, outcome)) => *outcome = learn(observer),
                    None => drop(learn(&mut ())),
                }
                *spent += start.elapsed();
            })
        });
        crew::run(threads, jobs.collect());
        let tally = &runs[0].1;
        let progress = |()| observer.progress(tally.events, Some(&tally.scorer), piece.chunk.caught_up);
        outcome.and_then(progress).map_err(Error::Output)
    })?;
    let rest = delay.map(|mut delay| delay.rest());
    let reports = specs.iter().zip(runs).map(|(spec, (mut model, tally, spent))| {
        if let Some(rest) = &rest {
            let mut cursor = model.cursor(rest);
            (0..rest.block.rows()).for_each(|row| _ = model.learn(&mut cursor, row));
        }
        let spec =
            Spec { learner: spec.learner.clone(), settings: spec.settings.clone(), ..Spec::clone(&read) };
        (Report::of(&spec, &tally, model.learned(), model.fingerprint()), spent)
    });
    Ok(reports.collect())
}

/// Predicts every row and learns nothing. Returns how many rows there were.
pub fn predict(
    model: &Model,
    input: Input,
    parser: Parser,
    threads: usize,
    observer: &mut dyn Observer,
) -> Result<u64, Error> {
    let mut event = 0;
    Pipeline::reading(input, parser, threads).run(|piece| {
        let (block, mut cursor) = (&piece.batch.block, model.cursor(&piece.batch));
        for row in 0..block.rows() {
            event += 1;
            let rejection = block.rejection(row);
            match rejection {
                Some(rejection) => observer.rejected(event, Some(rejection.line), &rejection.reason),
                None => {
                    model.predict(&mut cursor, row);
                    observer.predicted(model, &cursor, row);
                }
            }
            let prediction = rejection.is_none().then_some(&cursor.prediction);
            observer
                .served(Served { event, block, row, prediction, classes: model.classes() })
                .map_err(Error::Output)?;
        }
        observer.progress(event, None, piece.chunk.caught_up).map_err(Error::Output)
    })?;
    Ok(event)
}
