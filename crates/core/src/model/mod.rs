//! A model: all that events teach, and nothing else.
//!
//! Columns and classes get their slots when first learned, and lagged targets are kept here, so an
//! event that is not learned leaves no trace. The fingerprint is the hash of the model's bytes.

mod ahead;
mod deciding;
mod reasons;

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;

pub use reasons::Reason;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::bandit::Policy;
use crate::batch::Update;
use crate::block::Block;
use crate::codec::{self, CodecError};
use crate::features::{Batch, Features, Scaler, Token, hash_word};
use crate::learner::{Boxed, Prediction, Target};
use crate::learners;
use crate::spec::{Kind, MAX_CLASSES, MAX_LAG, Spec, SpecError, Task};

/// A hash of all that decides a model's future predictions.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Fingerprint(pub [u8; 16]);

impl Fingerprint {
    /// The fingerprint of the model whose [`Model::to_bytes`] these are.
    pub fn of(bytes: &[u8]) -> Self {
        Self(xxh3_128(bytes).to_be_bytes())
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Fingerprint {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

#[derive(Debug)]
pub struct Model {
    state: State,
    mind: Mind,
    /// Shared only with views, which tells them whether they can catch up or must copy afresh.
    lineage: Arc<()>,
}

#[derive(Debug)]
enum Mind {
    Learner(Box<dyn Boxed>),
    Policy(Box<Policy>),
}

impl Mind {
    fn learns_unlabelled(&self) -> bool {
        matches!(self, Mind::Learner(learner) if learner.learns_unlabelled())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct State {
    learner: String,
    task: Task,
    /// It follows from the learner.
    #[serde(skip)]
    learns_unlabelled: bool,
    learned: u64,
    /// Shared with views until a column or class is added.
    names: Arc<Names>,
    scaler: Scaler,
    lag: usize,
    /// Newest first; for classes, their slots.
    earlier_targets: VecDeque<f64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Names {
    columns: BTreeMap<String, usize>,
    /// For a bandit, the actions of the rows that listed none. For many labels, their columns.
    classes: Vec<String>,
}

impl State {
    /// The first numeric slots hold the earlier targets of a regressor.
    fn lag_slots(&self) -> usize {
        if self.task == Task::Regress { self.lag } else { 0 }
    }
}

/// What became of an event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Learned,
    /// It has a weight of zero, or no target for a learner that needs one.
    Predicted,
    /// Its class would be one more than [`MAX_CLASSES`].
    TooManyClasses,
}

impl Clone for Model {
    fn clone(&self) -> Self {
        let mind = match &self.mind {
            Mind::Learner(learner) => Mind::Learner(learner.clone_boxed()),
            Mind::Policy(policy) => Mind::Policy(policy.clone()),
        };
        Self { state: self.state.clone(), mind, lineage: Arc::default() }
    }
}

impl Model {
    pub fn new(spec: &Spec) -> Result<Self, SpecError> {
        if spec.lag > MAX_LAG {
            let wanted = format!("at most {MAX_LAG}");
            return Err(SpecError::BadValue { key: "lag".into(), value: spec.lag.to_string(), wanted });
        }
        let needy = [("lag", spec.lag > 0), ("baseline", spec.columns_of(Kind::Baseline).next().is_some())];
        if let Some((key, _)) =
            needy.into_iter().find(|&(_, is_given)| is_given && !spec.task.has_one_target())
        {
            return Err(SpecError::NeedsOneTarget { key, task: spec.task });
        }
        let labels = spec.columns_of(Kind::Target).filter(|_| spec.task == Task::Multilabel);
        let mind = match spec.task {
            Task::Decide if spec.update != Update::Online => {
                let (value, wanted) = (spec.update.to_string(), "`online` for a bandit".into());
                return Err(SpecError::BadValue { key: "update".into(), value, wanted });
            }
            Task::Decide => Mind::Policy(Box::new(Policy::new(spec)?)),
            _ => Mind::Learner(learners::build(spec)?),
        };
        let mut state = State {
            learner: learners::stored_name(spec).into(),
            task: spec.task,
            learns_unlabelled: mind.learns_unlabelled(),
            learned: 0,
            names: Arc::new(Names { columns: BTreeMap::new(), classes: labels.map(String::from).collect() }),
            scaler: Scaler::default(),
            lag: spec.lag as usize,
            earlier_targets: VecDeque::new(),
        };
        state.scaler.grow_to(state.lag_slots());
        Ok(Self { state, mind, lineage: Arc::default() })
    }

    pub fn task(&self) -> Task {
        self.state.task
    }

    /// How many events the model has learned.
    pub fn learned(&self) -> u64 {
        self.state.learned
    }

    /// The labels, in the order of [`Prediction::probabilities`].
    pub fn classes(&self) -> &[String] {
        &self.state.names.classes
    }

    /// How many columns and classes have slots. When it grows, cursors that did not see it must be made anew.
    pub fn slots(&self) -> usize {
        self.state.names.columns.len() + self.classes().len()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = codec::to_vec(&self.state);
        match &self.mind {
            Mind::Learner(learner) => learner.write(&mut bytes),
            Mind::Policy(policy) => codec::write(&mut bytes, policy),
        }
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, CodecError> {
        let (mut state, rest) = codec::read_prefix::<State>(bytes)?;
        let mind = match state.task {
            Task::Decide => Mind::Policy(codec::read(rest)?),
            _ => Mind::Learner(learners::restore_whole(&state.learner, state.task, rest)?),
        };
        state.learns_unlabelled = mind.learns_unlabelled();
        Ok(Self { state, mind, lineage: Arc::default() })
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(&self.to_bytes())
    }

    /// The mean and deviation of a numeric column. The deviation is 0 until its values have differed.
    pub fn scale_of(&self, column: &str) -> Option<(f64, f64)> {
        Some(self.state.scaler.mean_and_deviation(*self.state.names.columns.get(column)?))
    }

    /// The targets that serve as features, newest first; for classes, their slots.
    pub fn earlier_targets(&self) -> &VecDeque<f64> {
        &self.state.earlier_targets
    }

    /// For a model that has stopped learning, so that its lags can still move on.
    pub fn set_earlier_targets(&mut self, targets: &VecDeque<f64>) {
        self.state.earlier_targets.clone_from(targets);
    }

    /// For a model that has stopped learning: takes a numeric column as missing.
    pub fn ignore(&mut self, column: &str) {
        Arc::make_mut(&mut self.state.names).columns.remove(column);
    }

    /// For a model that has stopped learning: answers with the part that goes stale most slowly.
    pub fn settle(&mut self) {
        if let Mind::Learner(learner) = &mut self.mind {
            learner.settle();
        }
    }

    /// A copy that may later [`catch_up`](Self::catch_up), and must never learn.
    pub(crate) fn frozen_copy(&self) -> Self {
        Self { lineage: self.lineage.clone(), ..self.clone() }
    }

    pub(crate) fn catch_up(&mut self, live: &Model) {
        match (Arc::ptr_eq(&self.lineage, &live.lineage), &mut self.mind, &live.mind) {
            (true, Mind::Learner(own), Mind::Learner(live)) => own.catch_up_boxed(&**live),
            (true, Mind::Policy(own), Mind::Policy(live)) => own.catch_up(live),
            _ => return *self = live.frozen_copy(),
        }
        self.state.clone_from(&live.state);
    }

    /// Prepares to work through `batch`. The cursor belongs to this model, and to no other.
    pub fn cursor<'a>(&self, batch: &'a Batch) -> Cursor<'a> {
        let slot_of = |label| self.classes().iter().position(|class| class == label);
        let mut cursor = Cursor {
            batch,
            class_slots: batch.block.classes.iter().map(slot_of).collect(),
            row: Row::default(),
            task: self.state.task,
            deciding: Default::default(),
            ahead: Default::default(),
            prediction: Prediction::default(),
        };
        cursor.row.bind(&self.state, batch);
        cursor
    }

    /// Leaves the prediction for a row in the cursor.
    pub fn predict(&self, cursor: &mut Cursor, row: usize) {
        self.prefetch(cursor.batch, row);
        cursor.row.load(&self.state, cursor.batch, row);
        self.state.scaler.scale(&cursor.row.raw, &mut cursor.row.scaled);
        match &self.mind {
            Mind::Learner(learner) => {
                learner.predict(&cursor.row.features(cursor.batch, row), &mut cursor.prediction)
            }
            Mind::Policy(policy) => deciding::predict(&self.state, policy, cursor, row),
        }
    }

    /// For a model that has stopped learning: predicts a row, and then takes its target as the latest lag.
    pub fn follow(&mut self, cursor: &mut Cursor, row: usize) {
        self.predict(cursor, row);
        cursor.label(row).into_iter().for_each(|label| self.state.count(Target::Value(label)));
    }

    /// Leaves the prediction for a row in the cursor, and then learns the row.
    #[inline]
    pub fn learn(&mut self, cursor: &mut Cursor, row: usize) -> Outcome {
        if self.state.task == Task::Decide {
            return self.learn_decision(cursor, row);
        }
        let (target, weight) = match self.state.admit(cursor, row) {
            Ok(example) => example,
            Err(outcome) => {
                self.predict(cursor, row);
                return outcome;
            }
        };
        self.prefetch(cursor.batch, row);
        if let Some(answer) = cursor.ahead.next() {
            std::mem::swap(&mut cursor.prediction, answer);
        } else if let Mind::Learner(learner) = &mut self.mind {
            learner.learn(&cursor.row.features(cursor.batch, row), target, weight, &mut cursor.prediction);
        }
        self.state.count(target);
        Outcome::Learned
    }

    /// Whether a row needs no target to be learned.
    pub fn learns_unlabelled(&self) -> bool {
        self.state.learns_unlabelled
    }

    /// Whether a row has all that it takes to be learned.
    pub fn teaches(&self, block: &Block, row: usize) -> bool {
        let has_feedback = self.state.has_target(block, row) || block.offers.decision(row).worse.is_some();
        block.weight(row) > 0.0
            && (has_feedback || self.learns_unlabelled() && block.rejection(row).is_none())
    }

    #[inline(always)]
    fn prefetch(&self, batch: &Batch, row: usize) {
        let coming = batch.tokens(row + 1);
        if let (false, Mind::Learner(learner)) = (coming.is_empty(), &self.mind) {
            learner.prefetch(coming);
        }
    }
}

impl State {
    #[inline(always)]
    fn has_target(&self, block: &Block, row: usize) -> bool {
        match self.task {
            Task::Multilabel => block.labels(row).iter().any(|label| !label.is_nan()),
            task => task.has_labels() && block.target(row).is_some(),
        }
    }

    /// Lays a row out in the cursor to be learned, and returns its target and weight; or why it is not learned.
    #[inline(always)]
    fn admit<'a>(&mut self, cursor: &mut Cursor<'a>, row: usize) -> Result<(Target<'a>, f64), Outcome> {
        let (batch, block) = (cursor.batch, &cursor.batch.block);
        let weight = block.weight(row);
        let target = match (self.task, block.target(row)) {
            _ if weight == 0.0 => return Err(Outcome::Predicted),
            (Task::Classify, Some(label)) => {
                let known = cursor.class_slots[label as usize];
                Target::Class(
                    known
                        .or_else(|| self.add_class(cursor, label as usize))
                        .ok_or(Outcome::TooManyClasses)?,
                )
            }
            (Task::Regress, Some(value)) => Target::Value(value),
            _ if self.has_target(block, row) => Target::Labels(block.labels(row)),
            _ if self.learns_unlabelled && block.rejection(row).is_none() => Target::Unknown,
            _ => return Err(Outcome::Predicted),
        };
        self.admit_columns(cursor, row);
        cursor.row.load(self, batch, row);
        self.scaler.scale_and_observe(&cursor.row.raw, &mut cursor.row.scaled);
        Ok((target, weight))
    }

    /// Ends a row that has been learned.
    #[inline(always)]
    fn count(&mut self, target: Target) {
        self.learned += 1;
        let label = match target {
            Target::Class(slot) if self.lag > 0 => slot as f64,
            Target::Value(value) if self.lag > 0 => value,
            _ => return,
        };
        self.earlier_targets.truncate(self.lag - 1);
        self.earlier_targets.push_front(label);
    }

    /// Gives slots to the columns that first have a value in this row.
    #[inline(always)]
    fn admit_columns(&mut self, cursor: &mut Cursor, row: usize) {
        if cursor.row.unslotted.iter().any(|&column| !cursor.batch.block.numbers_of(row)[column].is_nan()) {
            self.add_columns(cursor, row);
        }
    }

    #[cold]
    fn add_class(&mut self, cursor: &mut Cursor, label: usize) -> Option<usize> {
        let slot = Some(self.names.classes.len()).filter(|&slot| slot < MAX_CLASSES)?;
        Arc::make_mut(&mut self.names).classes.push(cursor.batch.block.classes[label].clone());
        cursor.class_slots[label] = Some(slot);
        Some(slot)
    }

    #[cold]
    fn add_columns(&mut self, cursor: &mut Cursor, row: usize) {
        let (block, first) = (&cursor.batch.block, self.lag_slots());
        let columns = &mut Arc::make_mut(&mut self.names).columns;
        // A layout is in name order, which settles ties.
        for &column in &cursor.row.unslotted {
            if !block.numbers_of(row)[column].is_nan() {
                columns.insert(block.layout.numbers[column].name.clone(), first + columns.len());
            }
        }
        self.scaler.grow_to(first + columns.len());
        cursor.row.bind(self, cursor.batch);
    }
}

/// Joins one batch to one model, so that no name is looked up per event.
pub struct Cursor<'a> {
    batch: &'a Batch,
    /// The model's slot for each of the block's labels.
    class_slots: Vec<Option<usize>>,
    row: Row,
    task: Task,
    deciding: deciding::Deciding,
    ahead: ahead::Ahead,
    /// The answer for the row last predicted or learned.
    pub prediction: Prediction,
}

impl Cursor<'_> {
    /// The one label that its model learns from a row: its value, or its class's slot.
    #[inline(always)]
    pub fn label(&self, row: usize) -> Option<f64> {
        let block = &self.batch.block;
        let target = block.target(row).filter(|_| block.weight(row) > 0.0 && self.task.has_one_target())?;
        Some(if block.layout.classes {
            self.class_slot(target as usize).unwrap_or(usize::MAX) as f64
        } else {
            target
        })
    }

    /// The model's slot for one of the block's labels, if it has learned that class.
    #[inline]
    pub fn class_slot(&self, label: usize) -> Option<usize> {
        self.class_slots[label]
    }
}

fn lag_token(distance: u64, class: &str) -> Token {
    Token::present(hash_word(u64::MAX / distance, class.as_bytes(), 0..class.len()))
}

/// Lays a block's rows out in a model's slots.
#[derive(Default)]
struct Row {
    /// Stretches of the block's columns that lie in consecutive slots. Usually there is one.
    runs: Vec<Run>,
    unslotted: Vec<usize>,
    raw: Vec<f64>,
    scaled: Vec<f32>,
    /// The row's tokens and those of earlier classes; empty when there are no such.
    tokens_with_lags: Vec<Token>,
}

struct Run {
    column: usize,
    slot: usize,
    length: usize,
}

impl Row {
    fn bind(&mut self, state: &State, batch: &Batch) {
        let layout = &batch.block.layout;
        let width = state.scaler.width();
        *self = Self { raw: vec![f64::NAN; width], scaled: vec![0.0; width], ..Self::default() };
        for column in layout.span(Kind::Numeric) {
            match (state.names.columns.get(&layout.numbers[column].name), self.runs.last_mut()) {
                (None, _) => self.unslotted.push(column),
                (Some(&slot), Some(run))
                    if (run.column + run.length, run.slot + run.length) == (column, slot) =>
                {
                    run.length += 1;
                }
                (Some(&slot), _) => self.runs.push(Run { column, slot, length: 1 }),
            }
        }
    }

    #[inline(always)]
    fn load(&mut self, state: &State, batch: &Batch, row: usize) {
        let numbers = batch.block.numbers_of(row);
        for run in &self.runs {
            self.raw[run.slot..][..run.length].copy_from_slice(&numbers[run.column..][..run.length]);
        }
        if state.lag > 0 {
            self.load_lags(state, batch.tokens(row));
        }
    }

    fn load_lags(&mut self, state: &State, tokens: &[Token]) {
        if state.task == Task::Regress {
            return self
                .raw
                .iter_mut()
                .zip(&state.earlier_targets)
                .for_each(|(slot, &target)| *slot = target);
        }
        self.tokens_with_lags.clear();
        self.tokens_with_lags.extend_from_slice(tokens);
        self.tokens_with_lags.extend((1..).zip(&state.earlier_targets).map(|(distance, &class)| {
            lag_token(distance, state.names.classes.get(class as usize).map_or("", String::as_str))
        }));
    }

    #[inline(always)]
    fn features<'a>(&'a self, batch: &'a Batch, row: usize) -> Features<'a> {
        let tokens =
            if self.tokens_with_lags.is_empty() { batch.tokens(row) } else { &self.tokens_with_lags };
        Features { raw: &self.raw, scaled: &self.scaled, tokens }
    }
}
