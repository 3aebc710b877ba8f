//! What a stored model has learned. It keeps only hashes of categories and words, so the journal names them.

use std::collections::BTreeMap;

use eddy_core::Task;
use eddy_core::features::token_names;
use eddy_core::findings::{Fact, Finding, rounded};
use eddy_formats::write::{printable, shortened};
use serde::Serialize;

use crate::fold::Walk;
use crate::{Error, StoredModel, text};

/// How many of the last events name tokens, and the most that are explained.
const NAMING: u64 = 20_000;
const EXPLAINED: u64 = 200;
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
        let (spec, last) = (self.ledger.spec.clone(), self.ledger.tally.events);
        if spec.task == Task::Decide {
            return Err(Error::BadOrder(
                "a bandit cannot be inspected; `status` and `ope` say how it does".into(),
            ));
        }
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
        let findings =
            model.inspect(&glossary).into_iter().chain(influence.filter(|found| !found.rows.is_empty()));
        let findings = findings.map(|mut finding| {
            let more = finding.rows.len().saturating_sub(rows);
            finding.rows.truncate(rows);
            Table { finding, more }
        });
        let (name, task, learner) = (self.name().into(), spec.task, spec.learner);
        Ok(Inspection { name, task, learner, learned: model.learned(), findings: findings.collect() })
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
