//! What an order would do, worked out on a copy of the model.
//!
//! The scores that were served are never rewritten, so they cannot tell. Instead each model, frozen,
//! answers the latest events that the fold keeps both before and after the order. A bandit is scored on how
//! well it foretells their rewards, since so few decisions cannot tell what another policy would have earned.

use eddy_core::metrics::{Scorer, Scoring, WINDOW};
use eddy_core::{Model, Spec, Task};
use serde::Serialize;

use crate::fold::Walk;
use crate::orders::Order;
use crate::report::Report;
use crate::{Error, EventSet, StoredModel, timeline};

#[derive(Debug, Clone, Serialize)]
pub struct Preview {
    /// How many events it would take out of the model, and put back; and the first and last of either.
    pub taken_out: u64,
    pub put_back: u64,
    pub span: Option<(u64, u64)>,
    /// It would also take the matching events that still wait for their labels or rewards.
    pub reaches_waiting: bool,
    /// The incidents that it would close.
    pub closes: Vec<u64>,
    pub measure: &'static str,
    /// How many events the scores are of.
    pub scored: u64,
    pub before: Option<f64>,
    pub after: Option<f64>,
    /// That of the version that answers in the model's place, during an incident.
    pub held: Option<f64>,
}

impl StoredModel {
    /// The model must have been opened only for reading. Gives its state after the order too.
    pub fn preview(&mut self, order: &Order) -> Result<(Preview, Report), Error> {
        assert!(self.journal.is_none(), "a preview would change a model that is open for writing");
        let open_incidents = |stored: &Self| -> Vec<_> {
            stored.ledger.guard.open_incidents().map(|incident| incident.id).collect()
        };
        let (out_before, mut closes) = (self.ledger.left_out(self.ledger.actions), open_incidents(self));
        let (made_before, has_joins) = (self.ledger.quarantines_made, self.join_counts()?.is_some());
        let before = self.model()?.clone();
        let held = self.ledger.guard.held_version().map(|_| self.serving_model().cloned()).transpose()?;

        let (_, report) = order.carry_out(self)?;
        let (out_after, still_open) = (self.ledger.left_out(self.ledger.actions), open_incidents(self));
        closes.retain(|id| !still_open.contains(id));
        let (taken_out, put_back) = (out_after.without(&out_before), out_before.without(&out_after));
        let union = |sets: [&EventSet; 2]| sets.iter().flat_map(|set| set.ranges()).copied().collect();
        let (changed, unfair): (EventSet, _) =
            (union([&taken_out, &put_back]), union([&out_before, &out_after]));

        let after = self.model()?.clone();
        let (scored, [before, after, held]) = self.score([Some(before), Some(after), held], &unfair)?;
        let preview = Preview {
            taken_out: taken_out.count(),
            put_back: put_back.count(),
            span: changed.span(),
            reaches_waiting: has_joins
                && self
                    .ledger
                    .in_force()
                    .any(|one| one.id > made_before && one.filter.is_some() && one.block().is_none()),
            closes,
            measure: match self.ledger.spec.task {
                Task::Decide => "reward_rmse",
                task => timeline::measure(task).0,
            },
            scored,
            before,
            after,
            held,
        };
        Ok((preview, Report { dry_run: true, ..report }))
    }

    /// Scores each model on the latest events that are not `unfair`, and says how many those were.
    fn score<const N: usize>(
        &self,
        mut models: [Option<Model>; N],
        unfair: &EventSet,
    ) -> Result<(u64, [Option<f64>; N]), Error> {
        let (ledger, fair) = (&self.ledger, self.ledger.latest_outside(unfair, WINDOW as u64));
        let Some((first, last)) = fair.span() else { return Ok((0, [None; N])) };
        // A bandit's estimate of the reward of what was shown is scored as a regression's is.
        let is_bandit = ledger.spec.task == Task::Decide;
        let spec =
            Spec { task: if is_bandit { Task::Regress } else { ledger.spec.task }, ..ledger.spec.clone() };
        let mut scorers = [(); N].map(|()| Scorer::new(&spec));
        Walk::after(&self.dir, ledger, &[], first - 1)?.run_to(last, |batch, rows| {
            let block = &batch.block;
            let rows: Vec<_> =
                rows.filter(|&(event, row)| fair.contains(event) && block.rejection(row).is_none()).collect();
            for (model, scorer) in models.iter_mut().zip(&mut scorers) {
                let Some(model) = model else { continue };
                let (mut cursor, mut scoring) = (model.cursor(batch), Scoring::new(block));
                for &(_, row) in &rows {
                    model.follow(&mut cursor, row);
                    scorer.score(&mut scoring, row, model, &cursor);
                }
            }
        })?;
        let figure = |scorer: Scorer| match is_bandit {
            true => scorer.overall().metrics.get("rmse").copied(),
            false => timeline::mean(scorer.totals()[0]),
        };
        Ok((scorers[0].scored(), scorers.map(figure)))
    }
}
