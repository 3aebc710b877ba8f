//! The model from before the trouble.

use std::collections::VecDeque;

use eddy_core::block::Place;
use eddy_core::{Batch, Block, Cursor, Model};
use serde::{Deserialize, Serialize};

use super::inquiry::Inquiry;

/// The frozen model, twice.
pub struct Held {
    /// As it was, to be compared with what was usual.
    pub(super) judge: Model,
    /// As it answers in place of the live one.
    pub(super) server: Model,
}

/// Joins one batch to a [`Held`].
pub struct Hearing<'a> {
    pub held: &'a mut Held,
    pub block: &'a Block,
    pub judge: Cursor<'a>,
    pub server: Cursor<'a>,
    pub places: Vec<Option<Place>>,
}

impl<'a> Hearing<'a> {
    pub fn new(held: &'a mut Held, batch: &'a Batch, inquiry: &Inquiry) -> Self {
        let (judge, server) = (held.judge.cursor(batch), held.server.cursor(batch));
        let places = inquiry.suspects.iter().map(|suspect| suspect.place(&batch.block)).collect();
        Self { held, block: &batch.block, judge, server, places }
    }
}

/// The targets that serve a frozen model as features, which must move on though it learns nothing.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lags(pub VecDeque<f64>);

impl Lags {
    pub fn of(model: &Model) -> Self {
        Self(model.earlier_targets().clone())
    }

    pub fn predict(&self, model: &mut Model, cursor: &mut Cursor, row: usize) {
        model.set_earlier_targets(&self.0);
        model.predict(cursor, row);
    }

    pub fn push(&mut self, target: f64) {
        if self.0.pop_back().is_some() {
            self.0.push_front(target);
        }
    }
}
