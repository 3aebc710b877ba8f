//! Any sequence of operations leaves the model that a plain fold of the remaining rows gives.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use eddy_core::{Batch, Block, Fingerprint, Kind, Model, Spec, Task};
use eddy_formats::{Input, Origin, Purpose, ReadOptions};
use eddy_store::{ModelDir, Store};
use eddy_stream::erase::Erase;
use eddy_stream::orders::Conditions;
use eddy_stream::{
    Access, Change, Error, EventSet, Filter, LearnOptions, Request, Retention, RollbackTo, StoredModel,
};
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

const HEADER: &str = "x,late,source,y\n";

#[derive(Debug, Clone)]
enum Operation {
    Learn(u64),
    QuarantineRange(Index, u64),
    QuarantineSource(u64),
    Rollback(Index),
    Release(Index),
    Pin,
    Block(u64),
    Unblock,
    PauseOrResume,
    /// The rows with this value of `x`.
    Erase(u64),
    /// Lets days pass, so that retention trims the journal.
    Wait(i64),
    Reopen,
    /// Reopens with nothing but the journal and the kept files.
    LoseCaches,
}

fn operation() -> impl Strategy<Value = Operation> {
    prop_oneof![
           6 => (1..120u64).prop_map(Operation::Learn),
           3 => (any::<Index>(), 0..60u64).prop_map(|(first, more)| Operation::QuarantineRange(first, more)),
           1 => (0..3u64).prop_map(Operation::QuarantineSource),
           2 => any::<Index>().prop_map(Operation::Rollback),
           3 => any::<Index>().prop_map(Operation::Release),
           1 => Just(Operation::Pin),
    1 => (0..3u64).prop_map(Operation::Block), 1 => Just(Operation::Unblock), 2 => Just(Operation::PauseOrResume), 2 => (0..17u64).prop_map(Operation::Erase),
           2 => (1..25i64).prop_map(Operation::Wait),
           2 => Just(Operation::Reopen),
           1 => Just(Operation::LoseCaches),
       ]
}

/// Rare classes and a rare column, so that quarantines change which comes first. Some rows are bad or unlabelled.
fn row(event: u64) -> String {
    let noise = event.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
    let x = if noise.is_multiple_of(29) { "oops".into() } else { format!("{}.5", noise % 17) };
    let late = if noise.is_multiple_of(23) { (noise % 5).to_string() } else { String::new() };
    let y = if noise.is_multiple_of(31) {
        String::new()
    } else {
        (noise % if noise.is_multiple_of(19) { 6 } else { 2 }).to_string()
    };
    format!("{x},{late},s{},{y}\n", event % 3)
}

struct World {
    folder: TempDir,
    dir: ModelDir,
    spec: Spec,
    stored: Option<StoredModel>,
    days: Arc<AtomicI64>,
    events: u64,
    in_force: BTreeMap<u64, BTreeSet<u64>>,
    /// The events that each had learned.
    versions: BTreeMap<u64, Vec<u64>>,
    /// Each with its source.
    blocks: BTreeMap<u64, u64>,
    paused_at: Option<u64>,
    erased: BTreeSet<u64>,
}

impl World {
    fn new(task: Task, learner: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let dir = Store::new(folder.path()).model("m").unwrap();
        let bits =
            eddy_core::learners::settings_of(learner).unwrap().into_iter().filter(|it| it.key == "bits");
        let mut spec = Spec {
            learner: learner.into(),
            lag: if task.has_one_target() { 2 } else { 0 },
            settings: bits.map(|setting| (setting.key.into(), "10".into())).collect(),
            ..Spec::new(task, "y")
        };
        spec.columns.extend(
            [("x", Kind::Numeric), ("late", Kind::Numeric), ("source", Kind::Categorical)]
                .map(|(name, kind)| (name.into(), kind)),
        );
        StoredModel::create(&dir, &spec).unwrap();
        let (in_force, versions, blocks, paused_at, erased) = Default::default();
        Self {
            folder,
            dir,
            spec,
            stored: None,
            days: Arc::default(),
            events: 0,
            in_force,
            versions,
            blocks,
            paused_at,
            erased,
        }
    }

    fn stored(&mut self) -> &mut StoredModel {
        self.stored.get_or_insert_with(|| {
            let (mut stored, days) =
                (StoredModel::open(&self.dir, Access::Write).unwrap(), self.days.clone());
            stored.set_clock(Arc::new(move || {
                Timestamp::now() + SignedDuration::from_hours(24 * days.load(Ordering::Relaxed))
            }));
            stored
        })
    }

    fn input(&self, name: &str, events: impl Iterator<Item = u64>) -> (Origin, Input) {
        let path = self.folder.path().join(name);
        std::fs::write(&path, HEADER.to_owned() + &events.map(row).collect::<String>()).unwrap();
        let origin = Origin::Path(path);
        let input = Input::open(&origin, &ReadOptions::default(), &["y"]).unwrap();
        (origin, input)
    }

    fn kept(&self) -> Vec<u64> {
        let learned = 1..=self.paused_at.unwrap_or(self.events);
        learned.filter(|event| !self.in_force.values().any(|events| events.contains(event))).collect()
    }

    fn plain_fold(&self) -> Fingerprint {
        self.fold_of(&self.kept())
    }

    /// Whether an event can be matched by its cells.
    fn has_cells(&self, event: u64) -> bool {
        !row(event).starts_with("oops") && !self.erased.contains(&event)
    }

    /// A fresh model, and one loop over these rows but for those that have been erased.
    fn fold_of(&self, events: &[u64]) -> Fingerprint {
        let kept = events.iter().copied().filter(|event| !self.erased.contains(event));
        let (_, input) = self.input("plain.csv", std::iter::empty());
        let mut block = Block::default();
        let chunk = eddy_formats::Chunk::of(kept.map(row).collect::<String>().as_bytes(), 2);
        input.parser(&self.spec, Purpose::Learn).unwrap().parse(&chunk, &mut block);
        let (batch, mut model) = (Batch::from(block), Model::new(&self.spec).unwrap());
        let mut cursor = model.cursor(&batch);
        (0..batch.block.rows()).for_each(|row| _ = model.learn(&mut cursor, row));
        model.fingerprint()
    }

    /// Notes that `events` are left out, or checks that they could not be.
    fn leave_out(&mut self, result: Result<Change, Error>, events: BTreeSet<u64>) {
        let horizon = self.stored().ledger().base.place.events;
        match result {
            Ok(change) => self.in_force.extend(change.quarantine.map(|id| (id, events))),
            Err(Error::NothingMatches(_)) => assert!(events.is_empty()),
            Err(Error::BeyondHorizon { .. }) => {
                assert!(events.first().is_some_and(|&first| first <= horizon))
            }
            Err(error) => panic!("{error}"),
        }
    }

    fn apply(&mut self, operation: &Operation) {
        let (request, events, horizon) =
            (&Request::default(), self.events, self.stored().ledger().base.place.events);
        match *operation {
            Operation::Learn(rows) => {
                let (origin, input) = self.input(&format!("{events}.csv"), events + 1..=events + rows);
                let retention = Some(Retention { max_bytes: 150_000, ..Retention::default() });
                let options = LearnOptions { threads: 2, retention, ..LearnOptions::default() };
                self.stored().learn((&origin, &ReadOptions::default()), input, &options, &mut ()).unwrap();
                self.events += rows;
                for (id, source) in self.blocks.clone() {
                    let taken: Vec<_> = (events + 1..=self.events)
                        .filter(|&event| event % 3 == source && self.has_cells(event))
                        .collect();
                    self.in_force.entry(id).or_default().extend(taken);
                }
            }
            Operation::QuarantineRange(first, more) if events > 0 => {
                let first = first.index(events as usize) as u64 + 1;
                let last = events.min(first + more);
                let result = self.stored().quarantine(
                    &Filter { events: Some(EventSet::range(first, last)), ..Filter::default() },
                    request,
                );
                self.leave_out(result, (first..=last).collect());
            }
            Operation::QuarantineSource(source) => {
                let filter = Filter {
                    conditions: vec![format!("source=s{source}").parse().unwrap()],
                    ..Filter::default()
                };
                let result = self.stored().quarantine(&filter, request);
                self.leave_out(
                    result,
                    (horizon + 1..=events)
                        .filter(|&event| event % 3 == source && self.has_cells(event))
                        .collect(),
                );
            }
            Operation::Rollback(which) => {
                let version = which.get(&self.stored().ledger().versions).clone();
                let result = self.stored().rollback(RollbackTo::Version(version.number), request);
                self.leave_out(result, (version.point.place.events + 1..=events).collect());
            }
            Operation::Release(which) if !self.in_force.is_empty() => {
                let id = *which.get(&self.in_force.keys().copied().collect::<Vec<_>>());
                match (
                    self.stored().release(id, request),
                    self.in_force[&id].first().is_some_and(|&first| first <= horizon),
                ) {
                    (Ok(_), false) => drop((self.in_force.remove(&id), self.blocks.remove(&id))),
                    (Err(Error::BeyondHorizon { .. }), true) => {}
                    (result, permanent) => panic!("{result:?}, where permanent is {permanent}"),
                }
            }
            Operation::Pin => drop(self.stored().snapshot(true, request).unwrap()),
            Operation::Block(source) => {
                let change =
                    self.stored().block(vec![format!("source=s{source}").parse().unwrap()], None, request);
                let id = change.unwrap().quarantine.unwrap();
                self.blocks.insert(id, source);
                self.in_force.entry(id).or_default();
            }
            Operation::Unblock => self
                .blocks
                .pop_first()
                .into_iter()
                .for_each(|(id, _)| assert!(self.stored().unblock(id, request).unwrap())),
            Operation::PauseOrResume => {
                self.paused_at = self.paused_at.xor(Some(events));
                let paused = self.paused_at.is_some();
                assert!(self.stored().set_paused(paused, request).unwrap());
            }
            Operation::Erase(x) => {
                let order = Erase {
                    conditions: Some(Conditions::One(format!("x={x}.5"))),
                    yes: true,
                    ..Erase::default()
                };
                let ledger = self.stored().ledger().clone();
                order.carry_out(self.stored.take().unwrap(), || (), |_, _, _| Ok(())).unwrap();
                self.erased.extend(
                    (horizon + 1..=events).filter(|&event| row(event).starts_with(&format!("{x}.5,"))),
                );
                // These could not be replayed as they were, so they have taken on the quarantines now in force.
                for version in self.stored().ledger().versions.clone() {
                    if ledger
                        .versions
                        .iter()
                        .any(|old| old.number == version.number && old.point.actions != version.point.actions)
                    {
                        self.versions.insert(
                            version.number,
                            self.kept()
                                .into_iter()
                                .filter(|&event| event <= version.point.place.events)
                                .collect(),
                        );
                    }
                }
            }
            Operation::Wait(days) => drop(self.days.fetch_add(days, Ordering::Relaxed)),
            Operation::Reopen => self.stored = None,
            Operation::LoseCaches => {
                self.stored = None;
                for cache in ["m/sled", "m/latest"].map(|cache| self.folder.path().join(cache)) {
                    let _ = std::fs::remove_dir_all(cache);
                }
            }
            Operation::QuarantineRange(..) | Operation::Release(_) => {}
        }
    }
}

/// Each learner with each of its tasks that one column of labels serves.
fn every_job() -> Vec<(Task, &'static str)> {
    let jobs = eddy_core::learners::REGISTRY
        .iter()
        .flat_map(|entry| entry.tasks.iter().map(|&task| (task, entry.name)));
    jobs.filter(|&(task, _)| task != Task::Multilabel).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(3), max_shrink_iters: 200, ..Default::default() })]

    #[test]
    fn any_sequence_of_operations_equals_a_plain_fold(
        (task, learner) in prop::sample::select(every_job()),
        operations in prop::collection::vec(operation(), 1..45),
    ) {
        let mut world = World::new(task, learner);
        for operation in &operations {
            world.apply(operation);
            let (expected, report) = (world.plain_fold(), world.stored().report().unwrap());
            prop_assert_eq!((report.events, report.fingerprint), (world.events, expected), "after {:?}", operation);
            prop_assert_eq!(world.stored().model().unwrap().fingerprint(), expected);
            world.versions.insert(report.stored.unwrap().version, world.kept());
        }
        for version in world.stored().ledger().versions.clone() {
            let model = world.stored().model_at(version.number).unwrap();
            prop_assert_eq!(model.fingerprint(), world.versions.get(&version.number).map_or(version.point.fingerprint, |kept| world.fold_of(kept)));
        }
        prop_assert_eq!(world.stored().verify().unwrap().fingerprint, world.plain_fold());
    }
}

#[test]
fn old_history_is_trimmed_and_pinned_versions_outlive_it() {
    let mut world = World::new(Task::Classify, "linear");
    for operation in [Operation::Learn(100), Operation::Pin] {
        world.apply(&operation);
    }
    let (pinned, fingerprint) = (world.stored().ledger().newest().number, world.plain_fold());
    for _ in 0..4 {
        world.apply(&Operation::Wait(20));
        world.apply(&Operation::Learn(10));
    }
    world.apply(&Operation::LoseCaches);
    assert_eq!(world.stored().ledger().base.place.events, 120);
    assert_eq!(world.stored().model_at(pinned).unwrap().fingerprint(), fingerprint);
    let refused = world.stored().rollback(RollbackTo::Version(pinned), &Request::default());
    assert!(matches!(refused, Err(Error::BeyondHorizon { horizon: 120, .. })), "{refused:?}");
}

#[test]
fn versions_thin_out_with_age() {
    let mut world = World::new(Task::Classify, "linear");
    for _ in 0..200 {
        world.stored().snapshot(false, &Request::default()).unwrap();
    }
    let kept: Vec<_> = world.stored().ledger().versions.iter().map(|version| version.number).collect();
    let expected = [(0, 72, 16), (80, 136, 8), (140, 168, 4), (170, 184, 2), (185, 200, 1)];
    assert_eq!(
        kept,
        expected.into_iter().flat_map(|(first, last, step)| (first..=last).step_by(step)).collect::<Vec<_>>()
    );
}
