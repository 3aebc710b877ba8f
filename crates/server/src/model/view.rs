//! What predictions read: a frozen model, which the learner replaces and never waits for.

use std::sync::{Arc, Mutex, PoisonError, RwLock};

use eddy_core::view::Views;
use eddy_core::{Batch, Model, Spec, Task};
use eddy_formats::{Chunk, Parser, Purpose};
use eddy_stream::StoredModel;
use eddy_stream::delivery::Answer;

use crate::problem::Problem;

/// Parsers are costly to make, so they are kept for as long as their spec is.
struct Readers {
    spec: Arc<Spec>,
    idle: Mutex<Vec<(Parser, Batch)>>,
}

#[derive(Clone)]
struct Frozen {
    model: Arc<Model>,
    version: u64,
    readers: Arc<Readers>,
}

pub struct View(RwLock<Frozen>);

fn freeze(
    stored: &mut StoredModel,
    views: &mut Views,
    readers: Option<Arc<Readers>>,
) -> Result<Frozen, Problem> {
    let ledger = stored.ledger();
    let version = ledger.guard.held_version().unwrap_or(ledger.newest().number);
    let readers = readers.filter(|readers| *readers.spec == ledger.spec);
    let readers = readers
        .unwrap_or_else(|| Arc::new(Readers { spec: Arc::new(ledger.spec.clone()), idle: Mutex::default() }));
    Ok(Frozen { model: views.freeze(stored.serving_model()?), version, readers })
}

impl View {
    pub fn of(stored: &mut StoredModel) -> Result<Self, Problem> {
        Ok(Self(RwLock::new(freeze(stored, &mut Views::default(), None)?)))
    }

    fn now(&self) -> Frozen {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn spec(&self) -> Arc<Spec> {
        self.now().readers.spec.clone()
    }

    /// Returns the spec that it now has.
    pub fn refresh(&self, stored: &mut StoredModel, views: &mut Views) -> Result<Arc<Spec>, Problem> {
        let fresh = freeze(stored, views, Some(self.now().readers))?;
        let spec = fresh.readers.spec.clone();
        let old = std::mem::replace(&mut *self.0.write().unwrap_or_else(PoisonError::into_inner), fresh);
        // Freeing a model takes a while, so it is done with the lock given up.
        drop(old);
        Ok(spec)
    }

    /// The answer for one line of JSON, with its task and the version that gave it.
    pub fn predict(&self, line: &[u8]) -> Result<(Answer, Task, u64), Problem> {
        let Frozen { model, version, readers } = self.now();
        let idle = || readers.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let reader = idle().pop();
        let (mut parser, mut batch) = reader.unwrap_or_else(|| {
            (Parser::of_json_lines(readers.spec.clone(), Purpose::Predict), Batch::default())
        });
        parser.parse(&Chunk::of(line, 1), &mut batch.block);
        let outcome = match batch.block.rejections.first() {
            Some(rejection) => {
                Err(Problem::unusable(format!("the features cannot be used: {}", rejection.reason)))
            }
            None => {
                batch.tokenise();
                let mut cursor = model.cursor(&batch);
                model.predict(&mut cursor, 0);
                Ok((Answer::of(&cursor.prediction, model.classes()), model.task(), version))
            }
        };
        idle().push((parser, batch));
        outcome
    }
}
