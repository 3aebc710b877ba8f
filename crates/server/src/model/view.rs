//! What predictions read: a frozen model, which the learner replaces and never waits for.

use std::sync::{Arc, Mutex, PoisonError, RwLock};

use eddy_bandit::Server;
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
    /// A bandit's share beside the rule.
    rollout: f64,
    readers: Arc<Readers>,
}

pub struct View(RwLock<Frozen>);

fn freeze(
    stored: &mut StoredModel,
    views: &mut Views,
    readers: Option<Arc<Readers>>,
) -> Result<Frozen, Problem> {
    let ledger = stored.ledger();
    let (version, rollout) = (ledger.serving_version(), ledger.rollout());
    let readers = readers.filter(|readers| *readers.spec == ledger.spec);
    let readers = readers
        .unwrap_or_else(|| Arc::new(Readers { spec: Arc::new(ledger.spec.clone()), idle: Mutex::default() }));
    Ok(Frozen { model: views.freeze(stored.serving_model()?), version, rollout, readers })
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

    /// Lends the model as it answers now, with the means of reading a request.
    pub fn serve<T>(&self, work: impl FnOnce(&mut Server) -> T) -> T {
        let Frozen { model, version, rollout, readers } = self.now();
        let idle = || readers.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let reader = idle().pop();
        let (mut parser, mut batch) = reader.unwrap_or_else(|| {
            (Parser::of_json_lines(readers.spec.clone(), Purpose::Predict), Batch::default())
        });
        let outcome =
            work(&mut Server { model: &model, version, rollout, parser: &mut parser, batch: &mut batch });
        idle().push((parser, batch));
        outcome
    }

    /// The answer for one line of JSON, with its task and the version that gave it.
    pub fn predict(&self, line: &[u8]) -> Result<(Answer, Task, u64), Problem> {
        self.serve(|Server { model, version, parser, batch, .. }| {
            parser.parse(&Chunk::of(line, 1), &mut batch.block);
            if let Some(rejection) = batch.block.rejections.first() {
                return Err(Problem::unusable(format!("the features cannot be used: {}", rejection.reason)));
            }
            batch.tokenise();
            let mut cursor = model.cursor(batch);
            model.predict(&mut cursor, 0);
            let filled = model.filled(&cursor).map(|(name, value)| (name.into(), value)).collect();
            Ok((Answer { filled, ..Answer::of(&cursor.prediction, model.classes()) }, model.task(), *version))
        })
    }
}
