//! What predictions read: a frozen model, which the learner replaces and never waits for.

use std::sync::{Arc, Mutex, PoisonError, RwLock};

use eddy_bandit::Server;
use eddy_core::cutoff::Cutoff;
use eddy_core::view::Views;
use eddy_core::{Batch, Model, Spec};
use eddy_formats::{Chunk, Parser, Purpose};
use eddy_stream::StoredModel;
use eddy_stream::delivery::{Answer, Id};

use crate::locked;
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
    /// Some quarantine may take predictions that wait for their labels.
    covers_waiting: bool,
    readers: Arc<Readers>,
}

/// The answer for one line of JSON.
pub struct Said {
    pub answer: Answer,
    pub version: u64,
    /// That in the model's column of ids.
    pub id: Option<Id>,
    pub has_learned: bool,
}

pub struct View(RwLock<Frozen>);

fn freeze(
    stored: &mut StoredModel,
    views: &mut Views,
    readers: Option<Arc<Readers>>,
) -> Result<Frozen, Problem> {
    let ledger = stored.ledger();
    let (version, rollout) = (ledger.serving_version(), ledger.rollout());
    let covers_waiting = ledger.in_force().any(|one| one.filter.is_some());
    let readers = readers.filter(|readers| *readers.spec == ledger.spec);
    let readers = readers
        .unwrap_or_else(|| Arc::new(Readers { spec: Arc::new(ledger.spec.clone()), idle: Mutex::default() }));
    Ok(Frozen { model: views.freeze(stored.serving_model()?), version, rollout, covers_waiting, readers })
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

    pub fn covers_waiting(&self) -> bool {
        self.now().covers_waiting
    }

    pub fn refresh(&self, stored: &mut StoredModel, views: &mut Views) -> Result<(), Problem> {
        let fresh = freeze(stored, views, Some(self.now().readers))?;

        let old = std::mem::replace(&mut *self.0.write().unwrap_or_else(PoisonError::into_inner), fresh);
        // Freeing a model takes a while, so it is done with the lock given up.
        drop(old);
        Ok(())
    }

    /// Lends the model as it answers now, with the means of reading a request.
    pub fn serve<T>(&self, work: impl FnOnce(&mut Server) -> T) -> T {
        let Frozen { model, version, rollout, readers, .. } = self.now();
        let idle = || locked(&readers.idle);
        let reader = idle().pop();
        let (mut parser, mut batch) = reader.unwrap_or_else(|| {
            (Parser::of_json_lines(readers.spec.clone(), Purpose::Predict), Batch::default())
        });
        let outcome =
            work(&mut Server { model: &model, version, rollout, parser: &mut parser, batch: &mut batch });
        idle().push((parser, batch));
        outcome
    }

    pub fn predict(&self, line: &[u8]) -> Result<Said, Problem> {
        self.serve(|Server { model, version, parser, batch, .. }| {
            parser.parse(&Chunk::of(line, 1), &mut batch.block);
            if let Some(rejection) = batch.block.rejections.first() {
                return Err(Problem::unusable(format!("the features cannot be used: {}", rejection.reason)));
            }
            batch.tokenise();
            let mut cursor = model.cursor(batch);
            model.predict(&mut cursor, 0);
            let filled = model.filled(&cursor).map(|(name, value)| (name.into(), value)).collect();
            let answer = Answer {
                filled,
                ..Answer::of(&cursor.prediction, model.classes(), &Cutoff::of(parser.spec()))
            };
            let id = eddy_stream::ids_in(parser.spec(), &batch.block).and_then(|ids| ids[0]);
            Ok(Said { answer, version: *version, id, has_learned: model.learned() > 0 })
        })
    }
}
