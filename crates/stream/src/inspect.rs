//! What a stored model has learned. It keeps only hashes of categories and words, so the journal names them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use eddy_core::features::token_names;
use eddy_core::findings::{Fact, Finding, rounded};
use eddy_core::{Spec, Task};
use eddy_formats::write::{printable, shortened};
use serde::Serialize;

use crate::fold::Walk;
use crate::{Error, StoredModel, text, timeline};

/// How many of the last events name tokens, and the most that are explained.
const NAMING: u64 = 20_000;
const EXPLAINED: u64 = 200;
/// How many of a bandit's last decisions are counted.
const DECISIONS: u64 = 2000;
/// A table has no more rows than this, unless more are asked for.
pub const USUAL_ROWS: usize = 20;

#[derive(Debug, Serialize)]
pub struct Inspection {
    pub name: String,
    pub task: Task,
    pub learner: String,
    pub learned: u64,
    pub findings: Vec<Table>,
}

#[derive(Debug, Serialize)]
pub struct Table {
    #[serde(flatten)]
    pub finding: Finding,
    /// How many less important rows are not shown.
    pub more: usize,
}

impl StoredModel {
    /// Each table is cut to its first `rows`.
    pub fn inspect(&mut self, rows: usize) -> Result<Inspection, Error> {
        let Spec { task, learner, .. } = self.ledger.spec.clone();
        let findings = if task == Task::Decide { vec![self.shown_actions()?] } else { self.findings()? };
        let findings = findings.into_iter().map(|mut finding| {
            let more = finding.rows.len().saturating_sub(rows);
            finding.rows.truncate(rows);
            Table { finding, more }
        });
        let (name, learned) = (self.name().into(), self.model()?.learned());
        Ok(Inspection { name, task, learner, learned, findings: findings.collect() })
    }

    /// What a bandit has lately shown, the commonest first, and what that earned.
    fn shown_actions(&self) -> Result<Finding, Error> {
        let (ledger, mut shown) = (&self.ledger, BTreeMap::<String, (usize, (f64, f64))>::new());
        let latest = ledger.latest_outside(&ledger.left_out(ledger.actions), DECISIONS);
        let (first, last) = latest.span().unwrap_or((1, 0));
        Walk::after(&self.dir, ledger, &[], first - 1)?.run_to(last, |batch, rows| {
            let block = &batch.block;
            for (_, row) in rows.filter(|&(_, row)| block.rejection(row).is_none()) {
                let listed =
                    block.offers.decision(row).shown.map(|place| block.offers.id(row, place as usize));
                let Some(id) = listed.or(block.action(row).map(String::from_utf8_lossy)) else { continue };
                let (count, (sum, rewarded)) = shown.entry(id.into()).or_default();
                *count += 1;
                if let Some(reward) = block.net_reward(row) {
                    (*sum, *rewarded) = (*sum + reward, *rewarded + 1.0);
                }
            }
        })?;
        let mut shown: Vec<_> = shown.into_iter().collect();
        shown.sort_by_key(|&(_, (count, _))| Reverse(count));
        let all: usize = shown.iter().map(|(_, (count, _))| count).sum();
        let rows = shown.into_iter().map(|(id, (count, rewards))| {
            let reward = timeline::mean(rewards).map_or("".into(), Fact::from);
            [id.into(), count.into(), (count as f64 / all as f64).into(), reward]
        });
        let about = format!(
            "What was shown in the last {}, and its mean reward after costs",
            text::counted(all as u64, "decision")
        );
        Ok(Finding::new("actions", &about, ["action", "decisions", "share", "reward"], rows))
    }

    fn findings(&mut self) -> Result<Vec<Finding>, Error> {
        let (spec, last) = (self.ledger.spec.clone(), self.ledger.tally.events);
        let (model, mut names) = (self.model()?.clone(), BTreeMap::new());
        let walk = |events: u64| Walk::after(&self.dir, &self.ledger, &[], last.saturating_sub(events));
        walk(NAMING)?.run_to(last, |batch, rows| {
            names.extend(rows.flat_map(|(_, row)| token_names(&batch.block, row)));
        })?;
        let glossary = model.glossary(&spec.target, names);
        let (mut effects, mut explained) = (BTreeMap::<String, f64>::new(), 0.0);
        // Explaining a row takes a few predictions for each column.
        walk((20 * EXPLAINED / spec.columns.len() as u64).clamp(10, EXPLAINED))?.run_to(
            last,
            |batch, rows| {
                let mut cursor = model.cursor(batch);
                for (_, row) in rows.filter(|&(_, row)| batch.block.rejection(row).is_none()) {
                    model.predict(&mut cursor, row);
                    for reason in model.explain(&cursor, row, &glossary) {
                        *effects.entry(reason.input).or_default() += reason.effect.abs();
                    }
                    explained += 1.0;
                }
            },
        )?;
        let mut effects: Vec<_> = effects.into_iter().collect();
        effects.sort_by(|left, right| right.1.total_cmp(&left.1));
        let about =
            format!("How far each input moves {}, on average over the last events", spec.task.effect());
        let effects = effects.into_iter().map(|(input, sum)| [input.into(), (sum / explained).into()]);
        let influence = Some(Finding::new("influence", &about, ["input", "effect"], effects));
        Ok(model
            .inspect(&glossary)
            .into_iter()
            .chain(influence.filter(|found| !found.rows.is_empty()))
            .collect())
    }
}

impl Inspection {
    pub fn lines(&self) -> Vec<String> {
        let Self { name, task, learner, learned, findings } = self;
        let mut lines =
            vec![format!("{name}: {task} with {learner}, after {}", text::counted(*learned, "event"))];
        for Table { finding: Finding { name, about, columns, rows }, more } in findings {
            let cell = |fact: &Fact| match fact {
                Fact::Text(text) => printable(&shortened(text, 200)).into(),
                Fact::Count(count) => text::count(*count),
                Fact::Number(number) => rounded(*number),
            };
            let head = columns.iter().map(|title| cell(&title.as_str().into())).collect();
            let cells: Vec<Vec<_>> =
                [head].into_iter().chain(rows.iter().map(|row| row.iter().map(cell).collect())).collect();
            let is_numeric =
                |column: usize| rows.first().is_some_and(|row| !matches!(row[column], Fact::Text(_)));
            lines.extend([String::new(), printable(&format!("{name}. {about}:")).into()]);
            lines.extend(text::table(&cells, is_numeric).into_iter().map(|line| format!("  {line}")));
            lines.extend((*more > 0).then(|| format!("  and {} more; see --top", text::count(*more as u64))));
        }
        lines
    }
}
