//! Holds each row to the rules in its spec.

use std::collections::BTreeMap;

use eddy_core::block::Place;
use eddy_core::rules::Rule;
use eddy_core::spec::Setting;
use eddy_core::{Block, Kind, Layout, Spec};

use crate::value::Notation;
use crate::write::{self, Value, shortened};
use crate::{InputError, Purpose, resolve_column};

/// The spec's rules, with those that were asked for in place of the same columns'. Each value is in its one form.
pub fn resolve_rules(
    spec: &Spec,
    asked: &BTreeMap<String, Rule<Setting>>,
) -> Result<BTreeMap<String, Rule>, InputError> {
    let resolve = |(name, rule): (&String, &Rule<Setting>)| {
        let column = resolve_column(name, spec.columns.keys())?;
        let kind = spec.columns[column];
        let numeric =
            matches!(kind, Kind::Numeric | Kind::Weight) || (kind == Kind::Target && spec.numeric_target);
        let refusal = |cause: &str| Err(InputError::BadRule { column: column.clone(), cause: cause.into() });
        let allowed: Vec<_> =
            rule.allowed.iter().map(|value| write::label(&value.to_string(), numeric)).collect();
        let (low, high) = (rule.min.unwrap_or(f64::MIN), rule.max.unwrap_or(f64::MAX));
        if !numeric && rule.min.or(rule.max).is_some() {
            refusal(&format!("it has a range, and the column is {kind}, not numeric"))
        } else if low > high || !low.is_finite() || !high.is_finite() {
            refusal("no number lies in its range")
        } else if kind == Kind::Time && !allowed.is_empty() {
            refusal("a time can only be required")
        } else if numeric && allowed.iter().any(|value| Notation::default().number(value).is_none()) {
            refusal("it allows words, and the column is numeric")
        } else {
            Ok((column.clone(), Rule { min: rule.min, max: rule.max, allowed, required: rule.required }))
        }
    };
    let mut rules = spec.rules.clone();
    rules.extend(asked.iter().map(resolve).collect::<Result<Vec<_>, _>>()?);
    rules.retain(|_, rule| *rule != Rule::default());
    Ok(rules)
}

#[derive(Debug, Clone)]
pub(crate) struct Check {
    place: Place,
    rule: Rule,
    allowed_numbers: Vec<f64>,
}

impl Check {
    pub fn all(spec: &Spec, layout: &Layout, purpose: Purpose) -> Vec<Self> {
        let check = |(name, rule): (&String, &Rule)| {
            let (column, place) = layout.find(name)?;
            let allowed_numbers = rule.allowed.iter().filter_map(|value| value.parse().ok()).collect();
            let is_read = purpose == Purpose::Learn || spec.features().any(|name| name == column.name);
            is_read.then(|| Self { place, rule: rule.clone(), allowed_numbers })
        };
        spec.rules.iter().filter_map(check).collect()
    }

    /// How the block's open row breaks the rule, if it does.
    pub fn broken_by(&self, block: &Block) -> Option<String> {
        let (rule, value) = (&self.rule, write::value(block, block.rows(), self.place));
        let is_kept = match &value {
            None => !rule.required,
            Some(Value::Word(word)) => {
                rule.allowed.is_empty() || rule.allowed.iter().any(|allowed| allowed == word)
            }
            Some(Value::Number(number)) => {
                (rule.min.unwrap_or(f64::MIN)..=rule.max.unwrap_or(f64::MAX)).contains(number)
                    && (rule.allowed.is_empty() || self.allowed_numbers.contains(number))
            }
        };
        (!is_kept).then(|| {
            let found =
                value.map_or("missing".into(), |value| format!("`{}`", shortened(&value.to_string(), 60)));
            let name = &block.layout.column(self.place).name;
            format!("`{name}` is {found}, and must be {}", shortened(&rule.to_string(), 120))
        })
    }
}
