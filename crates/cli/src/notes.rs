//! What `predict` can add to each answer: its main reasons, and the numbers that its row lacked.

use std::collections::BTreeMap;

use eddy_core::findings::{Glossary, rounded};
use eddy_core::model::Reason;
use eddy_core::{Cursor, Kind, Model, Spec, Task, learners};
use eddy_formats::write::{Value, value};
use eddy_stream::Served;

use crate::args::Predict;
use crate::failure::Refusal;

pub struct Notes {
    /// How many reasons to give.
    most: usize,
    glossary: Glossary,
    /// The columns to fill in.
    columns: Vec<String>,
    /// Of the row last predicted.
    reasons: Vec<Reason>,
    filled: BTreeMap<String, f64>,
}

impl Notes {
    pub fn new(args: &Predict, spec: &Spec, model: &Model) -> Result<Option<Self>, Refusal> {
        if args.explain.is_some() && spec.task == Task::Decide {
            return Err(Refusal::new("a bandit's decisions cannot be explained"));
        } else if args.fill && !learners::restores(&spec.learner) {
            let refusal = Refusal::new(format!("`{}` cannot fill in values", spec.learner));
            return Err(refusal.hint("learn a model with --learner autoencoder"));
        }
        Ok((args.fill || args.explain.is_some()).then(|| Self {
            most: args.explain.map_or(0, usize::from),
            glossary: model.glossary(&spec.target, BTreeMap::new()),
            columns: spec.columns_of(Kind::Numeric).filter(|_| args.fill).map(String::from).collect(),
            reasons: Vec::new(),
            filled: BTreeMap::new(),
        }))
    }

    pub fn take(&mut self, model: &Model, cursor: &Cursor, row: usize) {
        self.filled = model.filled(cursor).map(|(name, value)| (name.into(), value)).collect();
        if self.most > 0 {
            self.reasons = model.explain(cursor, row, &self.glossary);
            self.reasons.truncate(self.most);
        }
    }

    pub fn titles(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(String::as_str).chain((self.most > 0).then_some("reasons"))
    }

    /// One for each title.
    pub fn cells(&self, &Served { block, row, prediction, .. }: &Served) -> Vec<String> {
        let number = |name: &String| {
            let given = block.layout.place(name).and_then(|place| value(block, row, place));
            given
                .or(self.filled.get(name).copied().map(Value::Number))
                .map_or(String::new(), |it| it.to_string())
        };
        let reason = |Reason { input, value, effect }: &Reason| {
            let value = value.map_or(String::new(), |value| format!("={}", rounded(value)));
            format!("{input}{value} ({}{})", if *effect > 0.0 { "+" } else { "" }, rounded(*effect))
        };
        let reasons = (self.most > 0).then(|| self.reasons.iter().map(reason).collect::<Vec<_>>().join("; "));
        let cells = self.columns.iter().map(number).chain(reasons);
        cells.map(|cell| if prediction.is_some() { cell } else { String::new() }).collect()
    }

    pub fn add_to(&self, object: &mut serde_json::Value) {
        if !self.columns.is_empty() {
            object["filled"] = serde_json::json!(self.filled);
        }
        if self.most > 0 {
            object["reasons"] = serde_json::json!(self.reasons);
        }
    }
}
