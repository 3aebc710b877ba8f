//! Lets a learner whose parts share nothing run ahead of its model, on several threads.
//!
//! The rest of the model still takes one row at a time, so whoever watches it sees what they always would.

use std::ops::Range;

use super::{Cursor, Mind, Model};
use crate::features::{Features, Token};
use crate::learner::{Crew, Example, Prediction};

/// Fewer rows are not worth waking a thread for, and more would not stay in the cache.
const ROWS: Range<usize> = 128..2048;

/// The answers to rows that the learner has learned, and the model has not come to.
#[derive(Default)]
pub(super) struct Ahead {
    answers: Vec<Prediction>,
    waiting: Range<usize>,
}

impl Ahead {
    #[inline(always)]
    pub fn next(&mut self) -> Option<&mut Prediction> {
        self.waiting.next().map(|at| &mut self.answers[at])
    }
}

impl Cursor<'_> {
    /// Whether its model's learner has run ahead. Such a model is of no use but to go on with this cursor.
    #[inline]
    pub fn is_ahead(&self) -> bool {
        !self.ahead.waiting.is_empty()
    }
}

impl Model {
    pub fn shares_work(&self) -> bool {
        matches!(&self.mind, Mind::Learner(learner) if learner.shares_work())
    }

    /// Has the learner learn some rows from `first` on. Each must then be given to [`learn`](Self::learn) in turn.
    pub fn run_ahead(&mut self, cursor: &mut Cursor, first: usize, crew: Crew) {
        let batch = cursor.batch;
        let rows =
            (first..batch.block.rows()).take(ROWS.end).take_while(|&row| self.teaches(&batch.block, row));
        let rows = first..first + rows.count();
        if rows.len() < ROWS.start {
            return;
        }
        let (mut state, mut scout) = (self.state.clone(), self.cursor(batch));
        let (mut raw, mut scaled, mut tokens, mut taken) =
            (Vec::new(), Vec::new(), Vec::<Token>::new(), Vec::new());
        for row in rows {
            let Ok((target, weight)) = state.admit(&mut scout, row) else { break };
            let (features, starts) = (scout.row.features(batch, row), (raw.len(), tokens.len()));
            raw.extend_from_slice(features.raw);
            scaled.extend_from_slice(features.scaled);
            tokens.extend_from_slice(features.tokens);
            taken.push((starts.0..raw.len(), starts.1..tokens.len(), target, weight));
            state.count(target);
        }
        let examples = taken.into_iter().map(|(numbers, words, target, weight)| {
            let features =
                Features { raw: &raw[numbers.clone()], scaled: &scaled[numbers], tokens: &tokens[words] };
            Example { features, target, weight }
        });
        let (examples, Ahead { answers, waiting }) = (examples.collect::<Vec<_>>(), &mut cursor.ahead);
        if let Mind::Learner(learner) = &mut self.mind {
            answers.resize_with(examples.len(), Prediction::default);
            learner.learn_all(&examples, crew, answers);
            *waiting = 0..examples.len();
        }
    }
}
