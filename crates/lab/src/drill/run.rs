//! Takes a stream through a guarded model, an unguarded one and one that sees no fault, side by side.

use std::collections::BTreeMap;
use std::io;
use std::time::Instant;

use eddy_core::offers::LEAST_PROBABILITY;
use eddy_core::spec::GuardMode;
use eddy_core::{Block, Fingerprint, Model, Spec, Task};
use eddy_store::Store;
use eddy_stream::guard::Incident;
use eddy_stream::report::{Report, Stored};
use eddy_stream::{Access, EventSet, Observer, Served, StoredModel, Tally};
use tempfile::TempDir;

use super::Drill;
use super::measure::{Meter, Outcome, Run};
use crate::Error;
use crate::faults::{Injector, Piece};
use crate::source::Source;

const NAME: &str = "drill";

/// Marks what is served against the true labels.
struct Marker<'a> {
    task: Task,
    truth: &'a Block,
    /// `None` when the rows are the true ones.
    origins: Option<&'a [Option<usize>]>,
    /// For each true row.
    errors: Vec<Option<f64>>,
    /// When the last event of an incident was served, and how long each incident then took to close.
    last_served: Option<Instant>,
    milliseconds: BTreeMap<u64, f64>,
}

impl<'a> Marker<'a> {
    fn new(task: Task, piece: &'a Piece, origins: Option<&'a [Option<usize>]>) -> Self {
        let (truth, errors) = (&piece.clean.block, vec![None; piece.clean.block.rows()]);
        Self { task, truth, origins, errors, last_served: None, milliseconds: BTreeMap::new() }
    }
}

impl Observer for Marker<'_> {
    fn wants_predictions(&self) -> bool {
        true
    }

    fn served(&mut self, served: Served) -> io::Result<()> {
        let Served { row, prediction, classes, .. } = served;
        self.last_served = self.last_served.map(|_| Instant::now());
        let Some(row) = self.origins.map_or(Some(row), |origins| origins[row]) else { return Ok(()) };
        if !self.task.has_one_target() {
            self.errors[row] = prediction.map(|prediction| match self.task {
                Task::Multilabel => {
                    let labels = self.truth.labels(row).iter().zip(&prediction.probabilities);
                    labels.filter(|&(truth, chance)| (truth - chance).abs() > 0.5).count() as f64
                }
                Task::Anomaly => prediction.value,
                _ => prediction.distances[0],
            });
            return Ok(());
        }
        self.errors[row] = self.truth.target(row).zip(prediction).map(|(target, prediction)| {
            let is_right = || {
                prediction.class().is_some_and(|class| classes[class] == self.truth.classes[target as usize])
            };
            if self.truth.layout.classes {
                f64::from(u8::from(!is_right()))
            } else if let (Some(reward), Some(logged)) =
                (self.truth.net_reward(row), self.truth.probability(row))
            {
                let chance = served.shown().map_or(0.0, |shown| prediction.probabilities[shown]);
                -reward * chance / logged.max(LEAST_PROBABILITY)
            } else {
                (prediction.value - target).abs()
            }
        });
        Ok(())
    }

    fn incident(&mut self, incident: &Incident) {
        let last_served = self.last_served.get_or_insert_with(Instant::now);
        self.milliseconds.insert(incident.id, 1000.0 * last_served.elapsed().as_secs_f64());
    }
}

struct InMemory(Model, Tally);

impl InMemory {
    fn new(spec: &Spec) -> Result<Self, Error> {
        Ok(Self(Model::new(spec)?, Tally::new(spec)))
    }
}

/// A model in a store of its own.
struct Guarded {
    stored: StoredModel,
    folder: TempDir,
}

impl Guarded {
    fn new(spec: &Spec, mode: GuardMode, hold: Option<u64>) -> Result<Self, Error> {
        let folder = tempfile::tempdir()?;
        let mut stored = StoredModel::create(&Store::new(folder.path()).model(NAME)?, spec)?;
        stored.set_guard(Some(mode), hold)?;
        Ok(Self { stored, folder })
    }

    /// Goes on from the store's files as they stand, with all that was only in memory lost.
    fn killed(&self) -> Result<Self, Error> {
        let folder = tempfile::tempdir()?;
        eddy_store::files::copy(self.folder.path(), folder.path())?;
        Ok(Self {
            stored: StoredModel::open(&Store::new(folder.path()).model(NAME)?, Access::Write)?,
            folder,
        })
    }
}

/// All that a kill must leave as it would have been.
fn verdicts(report: &Report) -> impl PartialEq {
    let incidents = report.stored.iter().flat_map(|stored: &Stored| &stored.incidents);
    let incidents: Vec<_> = incidents
        .map(|found| (found.opened_at, found.closed_at, found.outcome, found.summary.clone()))
        .collect();
    (report.fingerprint, report.overall.clone(), incidents)
}

/// The fingerprint of a model that is never shown `left_out`.
fn never_having_seen(left_out: &EventSet, injector: &Injector, spec: &Spec) -> Result<Fingerprint, Error> {
    let (mut model, mut events) = (Model::new(spec)?, 1..);
    injector.run(&[], |piece| {
        let mut cursor = model.cursor(&piece.faulty);
        for (row, _) in
            (0..piece.origins.len()).zip(&mut events).filter(|&(_, event)| !left_out.contains(event))
        {
            model.learn(&mut cursor, row);
        }
        Ok(())
    })?;
    Ok(model.fingerprint())
}

pub fn run(drill: &Drill, source: &Source, mode: GuardMode) -> Result<Outcome, Error> {
    let (start, spec) = (Instant::now(), &source.spec);
    let injector = Injector::new(source, &drill.faults, drill.stream.seed)?;
    if let Some(kill) = drill.kills.iter().find(|kill| !(1..=injector.events()).contains(kill)) {
        return Err(Error::Unusable(format!(
            "a kill comes after event {kill}, and the stream has {}",
            injector.events()
        )));
    }
    let (mut clean, mut unguarded) = (InMemory::new(spec)?, InMemory::new(spec)?);
    let mut guarded = Guarded::new(spec, mode, drill.model.hold)?;
    let mut killed =
        (!drill.kills.is_empty()).then(|| Guarded::new(spec, mode, drill.model.hold)).transpose()?;
    let (mut meter, mut milliseconds) = (Meter::new(injector.events(), &drill.faults), BTreeMap::new());

    let spoiled = injector.run(&drill.kills, |piece| {
        let mut markers = [None, Some(&piece.origins[..]), Some(&piece.origins)]
            .map(|origins| Marker::new(spec.task, piece, origins));
        clean.1.learn(&mut clean.0, &piece.clean, &mut markers[0])?;
        unguarded.1.learn(&mut unguarded.0, &piece.faulty, &mut markers[1])?;
        markers[2].last_served =
            guarded.stored.ledger().guard.open_incidents().next().map(|_| Instant::now());
        guarded.stored.deliver(&piece.faulty, Default::default(), &mut markers[2])?;
        milliseconds.append(&mut markers[2].milliseconds);
        meter.add(piece, markers.map(|marker| marker.errors));
        if let Some(killed) = &mut killed {
            killed.stored.deliver(&piece.faulty, Default::default(), &mut ())?;
            if drill.kills.contains(&piece.through) {
                *killed = killed.killed()?;
            }
        }
        Ok(())
    })?;

    let report = guarded.stored.report()?;
    let left_out = guarded.stored.ledger().left_out(guarded.stored.ledger().actions);
    let expected_fingerprint = match left_out.count() {
        0 => unguarded.0.fingerprint(),
        _ => never_having_seen(&left_out, &injector, spec)?,
    };
    let survived_kills = killed
        .map(|mut killed| killed.stored.report().map(|other| verdicts(&other) == verdicts(&report)))
        .transpose()?;
    let (unguarded_fingerprint, seconds) = (unguarded.0.fingerprint(), start.elapsed().as_secs_f64());
    let run = Run {
        report,
        left_out,
        spoiled,
        milliseconds,
        expected_fingerprint,
        unguarded_fingerprint,
        survived_kills,
        seconds,
    };
    Ok(meter.outcome(drill, run))
}
