//! How labels find their events: the keys of a spec that say so, and inputs that hold only labels.

use std::sync::Arc;

use eddy_core::spec::{MAX_LABEL_WINDOW, MAX_MAGNITUDE, Options};
use eddy_core::{Kind, Spec, SpecError, Task};

use crate::value::Notation;
use crate::{InputError, resolve_column, write};

/// What an input of labels may call its columns, in place of the model's own names.
pub const ID: &str = "id";
const TARGET: &str = "target";

fn bad(key: &str, value: impl ToString, wanted: &str) -> SpecError {
    SpecError::BadValue { key: key.into(), value: value.to_string(), wanted: wanted.into() }
}

pub fn checked_threshold(spec: &Spec, threshold: f64) -> Result<f64, SpecError> {
    match threshold {
        _ if spec.task != Task::Classify => {
            Err(bad("threshold", threshold, "left out, unless the task is `classify`"))
        }
        _ if threshold > 0.0 && threshold < 1.0 => Ok(threshold),
        _ => Err(bad("threshold", threshold, "a chance between 0 and 1")),
    }
}

/// Takes on the keys that say what is journalled or answered, and not what it teaches, and so may change.
/// The columns that they name must be in `spec` already.
pub fn adopt_labelling(spec: &mut Spec, options: &Options) -> Result<(), InputError> {
    if let Some(id) = &options.id {
        let id = resolve_column(id, spec.columns.keys())?.clone();
        if let Some(other) = spec.id.replace(id.clone()).filter(|other| *other != id) {
            return Err(bad("id", id, &format!("`{other}`, by which earlier events are known")).into());
        }
    }
    spec.label_time = options
        .label_time
        .as_ref()
        .map(|name| resolve_column(name, spec.columns.keys()).cloned())
        .transpose()?;
    if let Some(positive) = &options.positive {
        spec.positive = Some(write::label(&positive.to_string(), spec.numeric_target));
    }
    spec.label_window = options.label_window.map(|window| window.0).or(spec.label_window);
    if let Some(default) = options.default_target.as_ref().map(ToString::to_string) {
        let label = write::label(&default, spec.numeric_target);
        let is_number =
            Notation::default().number(&label).is_some_and(|number| number.abs() <= MAX_MAGNITUDE);
        if label.is_empty() || spec.numeric_target && !is_number {
            return Err(bad(
                "default_target",
                default,
                if spec.numeric_target { "a number" } else { "a label" },
            )
            .into());
        }
        spec.default_target = Some(label);
    }
    if let Some(threshold) = options.threshold {
        spec.threshold = Some(checked_threshold(spec, threshold)?);
    }
    let is_supervised = matches!(spec.task, Task::Classify | Task::Regress);
    let needy = [("label_window", spec.label_window.is_some()), ("label_time", options.label_time.is_some())];
    Err(match (spec.label_window, &spec.default_target, needy.iter().find(|(_, is_given)| *is_given)) {
        (_, _, Some(&(key, _))) if !is_supervised => SpecError::NotForLabels { key, task: spec.task },
        _ if spec.id.is_some() && spec.task == Task::Decide => {
            SpecError::NotForLabels { key: "id", task: spec.task }
        }
        (None, Some(default), _) => {
            bad("default_target", default, "given with a `label_window`, after which it applies")
        }
        (Some(window), ..) if window > MAX_LABEL_WINDOW => {
            bad("label_window", format!("{window:#}"), "at most 366d")
        }
        _ => return Ok(()),
    }
    .into())
}

/// A spec under which only the targets of `spec` are read.
pub fn spec_of_labels(spec: &Spec) -> Arc<Spec> {
    let mut labels = Spec { id: None, time: None, sparse: false, ..spec.clone() };
    labels.columns.retain(|_, kind| *kind == Kind::Target);
    labels.rules.retain(|name, _| labels.columns.contains_key(name));
    Arc::new(labels)
}

/// The same for an input with these columns, of which one must hold ids. It may lack a target if `has_value`.
pub(crate) fn spec_of_label_input<'a>(
    spec: &Spec,
    columns: impl Iterator<Item = &'a String> + Clone,
    has_value: bool,
) -> Result<Spec, InputError> {
    let either = |own: &str, usual| {
        resolve_column(own, columns.clone())
            .or_else(|error| resolve_column(usual, columns.clone()).or(Err(error)))
    };
    let mut labels = Spec::clone(&spec_of_labels(spec));
    labels.id = Some(either(spec.id.as_deref().unwrap_or(ID), ID)?.clone());
    if spec.task != Task::Multilabel && !has_value {
        labels.target = either(&spec.target, TARGET)?.clone();
        labels.columns = [(labels.target.clone(), Kind::Target)].into();
        labels.rules = labels.rules.into_values().map(|rule| (labels.target.clone(), rule)).collect();
    } else if has_value {
        labels.rules.clear();
    }
    columns.for_each(|name| _ = labels.columns.entry(name.clone()).or_insert(Kind::Ignored));
    Ok(labels)
}
