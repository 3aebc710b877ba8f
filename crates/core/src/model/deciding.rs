//! A model whose task is `decide`: lays a row out for its policy.

use std::sync::Arc;

use super::{Cursor, Mind, Model, Outcome, Row, State};
use crate::bandit::{Drawn, Feedback, Menu, Policy, draw};
use crate::learner::Prediction;
use crate::offers::LEAST_PROBABILITY;
use crate::spec::MAX_CLASSES;

/// While rewards are doubted, this share of decisions is spread evenly. Without it a policy that is held
/// could never find out that another action has become the best.
const PROBING: f64 = 0.1;

/// A cursor's share of deciding.
#[derive(Default)]
pub(super) struct Deciding {
    menu: Menu,
    shown: Option<usize>,
    /// The discounted value of the context that the row led to.
    ahead: f64,
    next_menu: Menu,
}

impl Cursor<'_> {
    /// The place of the action that the last row showed, unless the model has never learned it.
    pub fn shown(&self) -> Option<usize> {
        self.deciding.shown
    }
}

fn set_actions(state: &State, policy: &Policy, cursor: &mut Cursor, row: usize) {
    let (block, Deciding { menu, shown, .. }) = (&cursor.batch.block, &mut cursor.deciding);
    let decision = block.offers.decision(row);
    if decision.actions.is_empty() {
        let ids = &state.names.classes;
        menu.set_ids(ids);
        *shown = block.action(row).and_then(|action| ids.iter().position(|id| id.as_bytes() == action));
    } else {
        menu.set_listed(&policy.small.columns, cursor.batch, row);
        *shown = decision.shown.map(|place| place as usize);
    }
}

/// Q-learning's estimate of what follows a row: the best that could be done next.
#[inline(never)]
fn value_ahead(state: &State, policy: &Policy, cursor: &mut Cursor, next_row: usize) -> f64 {
    let Some(next) = cursor.batch.block.next.as_deref() else { return 0.0 };
    let (Deciding { menu, next_menu, .. }, mut laid_out) = (&mut cursor.deciding, Row::default());
    laid_out.bind(state, next);
    laid_out.load(state, next, next_row);
    state.scaler.scale(&laid_out.raw, &mut laid_out.scaled);
    if next.block.offers.actions_of(next_row).is_empty() {
        next_menu.clone_from(menu);
    } else {
        // It may have been laid out for the other block's names.
        *next_menu = Menu::default();
        next_menu.set_listed(&policy.small.columns, next, next_row);
    }
    next_menu.set_context(&laid_out.features(next, next_row));
    policy.estimate(next_menu, 0, &mut cursor.prediction);
    policy.value_ahead(next_menu, &cursor.prediction)
}

/// Leaves the answer for a row whose context and actions have been laid out.
#[inline]
fn answer(state: &State, policy: &Policy, cursor: &mut Cursor, row: usize) {
    let decision = cursor.batch.block.offers.decision(row);
    cursor.deciding.menu.set_context(&cursor.row.features(cursor.batch, row));
    cursor.deciding.ahead =
        decision.next.map_or(0.0, |next| value_ahead(state, policy, cursor, next as usize));
    let (Deciding { menu, shown, ahead, .. }, prediction) = (&mut cursor.deciding, &mut cursor.prediction);
    policy.estimate(menu, decision.slot as usize, prediction);
    policy.distribute(menu, 0..menu.len(), &mut prediction.probabilities);
    // What is expected of the step alone, which is what its reward can be held against.
    let [value, steady] = policy.expected(*shown, prediction).map(|value| value - *ahead);
    prediction.value = value;
    prediction.steady.clear();
    prediction.steady.push(steady);
}

pub(super) fn predict(state: &State, policy: &Policy, cursor: &mut Cursor, row: usize) {
    set_actions(state, policy, cursor, row);
    answer(state, policy, cursor, row);
}

impl Model {
    pub(super) fn learn_decision(&mut self, cursor: &mut Cursor, row: usize) -> Outcome {
        let (batch, block) = (cursor.batch, &cursor.batch.block);
        let (decision, weight) = (block.offers.decision(row), block.weight(row));
        let is_listed = !decision.actions.is_empty();
        let unlisted = if is_listed { None } else { block.action(row) };
        let has_feedback = block.target(row).is_some() || decision.worse.is_some();
        if !(has_feedback && weight > 0.0 && (decision.shown.is_some() || unlisted.is_some())) {
            self.predict(cursor, row);
            return Outcome::Predicted;
        }
        let Some(new) = unlisted.filter(|&action| !self.classes().iter().any(|id| id.as_bytes() == action))
        else {
            self.state.admit_columns(cursor, row);
            let (state, Mind::Policy(policy)) = (&mut self.state, &mut self.mind) else {
                unreachable!("only a bandit is given decisions")
            };
            cursor.row.load(state, batch, row);
            state.scaler.scale_and_observe(&cursor.row.raw, &mut cursor.row.scaled);
            set_actions(state, policy, cursor, row);
            if is_listed {
                policy.small.columns.admit(&mut cursor.deciding.menu, batch, row);
            }
            answer(state, policy, cursor, row);

            let Deciding { menu, shown, ahead, .. } = &cursor.deciding;
            let feedback = match (decision.worse, block.target(row)) {
                (Some(worse), _) => Feedback::BetterThan(worse as usize),
                (_, reward) => Feedback::Reward {
                    reward: reward.unwrap_or(0.0),
                    ahead: decision.next.map(|_| *ahead),
                    probability: block.probability(row).map(|logged| logged.max(LEAST_PROBABILITY)),
                },
            };
            let place = (shown.unwrap_or(0), decision.slot as usize);
            policy.learn((menu, &cursor.prediction), place, feedback, weight);
            policy.small.columns.observe(menu, state.learned);
            state.learned += 1;
            return Outcome::Learned;
        };
        self.learn_new_action(cursor, row, new)
    }

    /// The answer is the one from before the action was known, since the policy could not have chosen it.
    #[cold]
    fn learn_new_action(&mut self, cursor: &mut Cursor, row: usize, id: &[u8]) -> Outcome {
        self.predict(cursor, row);
        if self.classes().len() == MAX_CLASSES {
            return Outcome::TooManyClasses;
        }
        Arc::make_mut(&mut self.state.names).classes.push(String::from_utf8_lossy(id).into());
        let served = std::mem::take(&mut cursor.prediction);
        self.learn_decision(cursor, row);
        (cursor.prediction, cursor.deciding.shown) = (served, None);
        Outcome::Learned
    }

    /// Ranks up to `slots` of the actions of the row that has just been predicted. `baseline` is the
    /// rule's action, and the policy's share beside it. Only a bandit has anything to draw.
    pub fn draw(
        &self,
        cursor: &Cursor,
        seed_and_id: (u64, &str),
        slots: usize,
        baseline: Option<(usize, f64)>,
    ) -> Vec<Drawn> {
        let Mind::Policy(policy) = &self.mind else { return Vec::new() };
        let (menu, Prediction { probabilities, .. }) = (&cursor.deciding.menu, &cursor.prediction);
        draw(seed_and_id, (menu.len(), slots), baseline, |open| {
            let mut chances = probabilities.clone();
            if open.len() < menu.len() {
                policy.distribute(menu, open.iter().copied(), &mut chances);
            }
            chances
        })
    }

    /// For a bandit that has stopped learning because its rewards are doubted.
    pub fn keep_probing(&mut self) {
        if let Mind::Policy(policy) = &mut self.mind {
            policy.small.exploring.floor = policy.small.exploring.floor.max(PROBING);
        }
    }
}
