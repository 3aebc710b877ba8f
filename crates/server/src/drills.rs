//! Drills that the server runs itself: a scratch model learns another's latest events, with a fault among them.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, BufWriter};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use eddy_core::spec::{GuardMode, Options};
use eddy_core::{Block, Spec};
use eddy_lab::drill::{Drill, Outcome, Stage};
use eddy_lab::source::Source;
use eddy_store::ModelDir;
use eddy_stream::orders::Listing;
use eddy_stream::report::SCRATCH_PREFIX;
use eddy_stream::text::count;
use eddy_stream::{Access, StoredModel};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::runtime;
use tokio::sync::oneshot;
use utoipa::ToSchema;

use crate::locked;
use crate::model::{Event, Handle, Seed};
use crate::models::Models;
use crate::problem::Problem;

/// The guard needs some thousands of events to know what is usual.
const COPIED_EVENTS: u64 = 12_000;
const FEWEST_EVENTS: u64 = 5000;
const BAD_EVENTS: u64 = 1000;
const EVENTS_AFTER: u64 = 1500;
/// While the fault lasts, so that there is time to watch.
const EVENTS_PER_SECOND: f64 = 80.0;
const TEAM_PATIENCE: Duration = Duration::from_mins(30);
const MOST_AT_ONCE: usize = 4;
const LONGEST_NAME: usize = 64;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DrillPlan {
    /// A kind of fault, as in a drill's file.
    #[schema(pattern = "^(flipped|shuffled|stuck|unit|zeroed|missing|wild|duplicates)$")]
    fault: String,
    column: Option<String>,
    /// `COLUMN=VALUE`, to spoil only one producer's rows.
    #[serde(rename = "where")]
    condition: Option<String>,
    /// The guard only alerts, and the fault goes on until you have stopped it and repaired the model.
    #[serde(default)]
    manual: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct Progress {
    /// The model that was copied.
    of: String,
    #[serde(flatten)]
    plan: DrillPlan,
    /// One of these two says that it has ended.
    outcome: Option<Outcome>,
    failure: Option<String>,
}

impl Progress {
    fn is_running(&self) -> bool {
        self.outcome.is_none() && self.failure.is_none()
    }
}

/// By the name of the scratch model.
#[derive(Default)]
pub struct Drills(Mutex<BTreeMap<String, Arc<Mutex<Progress>>>>);

impl Drills {
    pub fn progress(&self, scratch: &str) -> Option<Progress> {
        locked(&self.0).get(scratch).map(|progress| locked(progress).clone())
    }

    pub fn forget(&self, scratch: &str) {
        locked(&self.0).remove(scratch);
    }

    fn enter(&self, scratch: &str, progress: Progress) -> Result<Arc<Mutex<Progress>>, Problem> {
        let mut all = locked(&self.0);
        let running: Vec<_> = all.iter().filter(|(_, other)| locked(other).is_running()).collect();
        if running.iter().any(|(name, _)| *name == scratch) {
            return Err(Problem::new(StatusCode::CONFLICT, format!("a drill is running on `{scratch}`")));
        } else if running.len() >= MOST_AT_ONCE {
            return Err(Problem::busy(format!("the running drills are at the limit of {MOST_AT_ONCE}")));
        }
        let progress = Arc::new(Mutex::new(progress));
        all.insert(scratch.into(), progress.clone());
        Ok(progress)
    }
}

/// The scratch model, as a drill's thread drives it.
struct Scratch {
    models: Arc<Models>,
    dir: ModelDir,
    runtime: runtime::Handle,
    handle: Option<Arc<Handle>>,
    /// Told when the model has been made, or that it will not be.
    started: Option<oneshot::Sender<Result<(), Problem>>>,
}

fn for_lab(problem: Problem) -> eddy_lab::Error {
    eddy_lab::Error::Unusable(problem.detail)
}

impl Scratch {
    fn handle(&self) -> Result<&Handle, eddy_lab::Error> {
        self.handle.as_deref().ok_or_else(|| for_lab(Problem::stopped()))
    }
}

impl Stage for Scratch {
    fn create(&mut self, spec: &Spec, guard: GuardMode, hold: Option<u64>) -> Result<(), eddy_lab::Error> {
        if self.dir.exists() {
            self.runtime.block_on(self.models.remove(self.dir.name())).map_err(for_lab)?;
        }
        let made = async {
            let handle =
                self.models.get_or_make(self.dir.name(), Ok(Seed::Spec(Box::new(spec.clone())))).await?;
            handle.amend(Options { guard: Some(guard), hold, ..Options::default() }).await.map(|()| handle)
        };
        self.handle = Some(self.runtime.block_on(made).map_err(for_lab)?);
        self.started.take().map(|started| started.send(Ok(())));
        Ok(())
    }

    fn send(&mut self, block: &Block, slowly: bool) -> Result<(), eddy_lab::Error> {
        let event = |row: usize| -> io::Result<_> {
            let mut line = Vec::new();
            eddy_formats::write::json_line(&mut line, block, row, &[])?;
            Ok((row as u64 + 1, Event { line, id: None }))
        };
        if slowly {
            std::thread::sleep(Duration::from_secs_f64(block.rows() as f64 / EVENTS_PER_SECOND));
        }
        let events = (0..block.rows()).map(event).collect::<Result<_, _>>()?;
        self.runtime.block_on(self.handle()?.learn_examples(events)).map(drop).map_err(for_lab)
    }

    fn state(&mut self) -> Result<Value, eddy_lab::Error> {
        let asked = self.handle()?.ask(|stored| Ok(json!(stored.report()?)));
        self.runtime.block_on(asked).map_err(for_lab)
    }
}

fn latest_events(dir: &ModelDir) -> Result<Source, eddy_lab::Error> {
    let (stored, file) =
        (StoredModel::open(dir, Access::Read)?, tempfile::Builder::new().suffix(".jsonl").tempfile()?);
    let ledger = stored.ledger();
    // Real trouble must not be taken for the drill's.
    let troubled = ledger.guard.open_incidents().filter(|incident| incident.subject.can_be_repaired());
    let troubled = troubled.map(|incident| (incident.span().0, ledger.tally.events));
    let left_out = troubled.chain(ledger.left_out(ledger.actions).ranges().iter().copied()).collect();
    let latest = ledger.latest_outside(&left_out, COPIED_EVENTS);
    let events = latest.span().map(|(first, last)| format!("{first}-{last}"));
    Listing { events, ..Listing::default() }.write(&stored, BufWriter::new(&file))?;
    // Rejected and erased rows have numbers too, so the events are counted as they were written.
    let found = latest.count().min(BufReader::new(file.reopen()?).lines().count() as u64);
    if found < FEWEST_EVENTS {
        let (fewest, name, found) = (count(FEWEST_EVENTS), dir.name(), count(found));
        return Err(eddy_lab::Error::Unusable(format!(
            "a drill needs {fewest} events, and `{name}` has {found}"
        )));
    }
    // These events have had their labels, and must not wait for them again.
    Ok(Source::written(file, Spec { label_window: None, default_target: None, ..ledger.spec.clone() }))
}

fn run(original: &ModelDir, plan: &DrillPlan, scratch: &mut Scratch) -> Result<Outcome, eddy_lab::Error> {
    let source = latest_events(original)?;
    let last = source.census(|_, _| ())?.events.saturating_sub(EVENTS_AFTER).max(BAD_EVENTS);
    let events = format!("{}-{last}", last - BAD_EVENTS + 1);
    let mut fault = json!({ "kind": plan.fault, "events": events, "column": plan.column });
    plan.condition.iter().for_each(|condition| fault["where"] = json!(condition));
    let drill: Drill = serde_json::from_value(json!({ "name": plan.fault, "stream": {}, "faults": [fault] }))
        .map_err(|error| eddy_lab::Error::Unusable(error.to_string()))?;
    drill.rehearse((source, GuardMode::Repair), scratch, plan.manual.then_some(TEAM_PATIENCE))
}

pub fn scratch_name(model: &str) -> String {
    format!("{SCRATCH_PREFIX}{model}").chars().take(LONGEST_NAME).collect()
}

/// Gives the scratch model's name, once it is there. It stays afterwards, until it is deleted or drilled on again.
pub async fn start(models: &Arc<Models>, name: &str, plan: DrillPlan) -> Result<String, Problem> {
    let original = models.existing(name)?;
    if name.starts_with(SCRATCH_PREFIX) {
        return Err(Problem::unusable(format!("`{name}` is itself a drill's scratch model")));
    }
    let scratch_name = scratch_name(name);
    let (dir, (started, has_started)) = (models.store.model(&scratch_name)?, oneshot::channel());
    let progress = Progress { of: name.into(), plan: plan.clone(), outcome: None, failure: None };
    let progress = models.drills.enter(&scratch_name, progress)?;
    let (models, runtime) = (models.clone(), runtime::Handle::current());
    // The runtime would wait for a blocking task of its own at the end, and a manual drill is a long one.
    std::thread::spawn(move || {
        let mut scratch = Scratch { models, dir, runtime, handle: None, started: Some(started) };
        match (run(&original, &plan, &mut scratch), scratch.started.take()) {
            (Ok(outcome), _) => locked(&progress).outcome = Some(outcome),
            (Err(error), None) => locked(&progress).failure = Some(error.to_string()),
            (Err(error), Some(started)) => {
                scratch.models.drills.forget(scratch.dir.name());
                let _ = started.send(Err(Problem::unusable(error.to_string())));
            }
        }
    });
    has_started.await.map_err(|_| Problem::stopped())?.map(|()| scratch_name)
}
