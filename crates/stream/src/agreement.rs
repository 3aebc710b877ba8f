//! What may be asked of a model that already has a spec.

use std::collections::BTreeMap;

use eddy_core::bandit::Terms;
use eddy_core::spec::Options;
use eddy_core::{Kind, Spec, SpecError};
use eddy_formats::write::label;
use eddy_formats::{labelling, resolve_column, resolve_rules};

use crate::{Error, Request, StoredModel};

/// Checks that `options` ask for nothing but what `spec` says, and returns the columns that are new to it.
pub fn check_agreement(name: &str, spec: &Spec, options: &Options) -> Result<BTreeMap<String, Kind>, Error> {
    let refusal =
        |what: &str, has: String| Error::SpecDiffers { model: name.into(), has: format!("{what} {has}") };
    let same = |what, has: String, asked: Option<String>| match asked {
        Some(asked) if asked != has => Err(refusal(what, format!("`{has}`, not `{asked}`"))),
        _ => Ok(()),
    };
    same("task", spec.task.to_string(), options.task.map(|task| task.to_string()))?;
    same("learner", spec.learner.clone(), options.learner.clone())?;
    same("update", spec.update.to_string(), options.update.map(|update| update.to_string()))?;
    same("seed", spec.seed.to_string(), options.seed.map(|seed| seed.to_string()))?;
    same("lag", spec.lag.to_string(), options.lag.map(|lag| lag.to_string()))?;
    match (spec.bandit, options.bandit_key()) {
        (Some(terms), _) => {
            same("explorer", terms.explorer.to_string(), options.explorer.map(|asked| asked.to_string()))?
        }
        (None, Some(key)) => return Err(SpecError::NotABandit { key, task: spec.task }.into()),
        (None, None) => {}
    }
    let positive = options.positive.as_ref().map(|asked| label(&asked.to_string(), spec.numeric_target));
    spec.positive.clone().map_or(Ok(()), |named| same("the positive class", named, positive))?;
    for (key, value) in &options.set {
        same(
            key,
            spec.settings.get(key).cloned().unwrap_or_else(|| "its default".into()),
            Some(value.to_string()),
        )?;
    }

    let (mut new_columns, options) = (BTreeMap::new(), Options { task: Some(spec.task), ..options.clone() });
    for (column, asked) in options.roles() {
        match (resolve_column(column, spec.columns.keys()).map(|found| spec.columns[found]), asked) {
            (Ok(Kind::Target), Kind::Categorical) if !spec.numeric_target => {}
            (Ok(kind), _) if kind == asked => {}
            (Ok(kind), _) => return Err(refusal(&format!("`{column}` as"), format!("{kind}, not {asked}"))),
            (Err(_), Kind::Target) => {
                return Err(refusal("the target", format!("`{}`, not `{column}`", spec.target)));
            }
            (Err(_), Kind::Weight | Kind::Baseline | Kind::Time | Kind::Action | Kind::Probability) => {
                return Err(refusal("no", format!("{asked} column `{column}`")));
            }
            (Err(_), _) => drop(new_columns.insert(column.to_owned(), asked)),
        }
    }
    Ok(new_columns)
}

impl StoredModel {
    /// Takes on the parts of a spec that can change: new columns, the rules, the guard, how labels are awaited, and a bandit's terms.
    pub fn amend(&mut self, options: &Options) -> Result<(), Error> {
        let mut spec = self.ledger.spec.clone();
        spec.columns.extend(check_agreement(self.name(), &spec, options)?);
        if spec.columns.len() > eddy_core::spec::MAX_COLUMNS {
            return Err(eddy_formats::InputError::TooManyColumns(spec.columns.len()).into());
        }
        spec.rules = resolve_rules(&spec, &options.rules)?;
        let threshold = spec.threshold;
        labelling::adopt_labelling(&mut spec, options)?;
        (spec.threshold, spec.label_time) = (threshold, None);
        let asked = spec.bandit.map(|terms| terms.with(options)).transpose()?;
        let rollout = spec.bandit.map(|terms| terms.rollout);
        spec.bandit = asked.zip(rollout).map(|(asked, rollout)| Terms { rollout, ..asked });
        if std::mem::replace(&mut self.ledger.spec, spec) != self.ledger.spec {
            self.ledger.tally.scorer.follow(&self.ledger.spec);
            self.journal_ledger()?;
        }
        let request = Request { by: "spec".into(), reason: None };
        options.threshold.map(|threshold| self.set_threshold(threshold, &request)).transpose()?;
        // Stating a spec again does not overrule a fallback.
        if let Some(share) = options.rollout.filter(|&share| Some(share) != rollout) {
            self.set_rollout(share, &request)?;
        }
        self.set_guard(options.guard, options.hold)
    }
}
