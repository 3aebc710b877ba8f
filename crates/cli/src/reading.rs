//! Opens an input and settles its spec.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use eddy_core::spec::Options;
use eddy_core::{Kind, Spec};
use eddy_formats::write::label;
use eddy_formats::{Input, InputError, Origin, ReadOptions, resolve_column};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::args::InputArgs;
use crate::console::tell;
use crate::failure::Refusal;
use crate::render;

pub struct Reading {
    pub origin: Origin,
    pub options: ReadOptions,
}

impl Reading {
    pub fn new(args: &InputArgs) -> Result<Self> {
        let (origin, encoding) = (Origin::from(args.file.as_path()), args.encoding.clone());
        let &InputArgs { format, follow, decimal, date_order, .. } = args;
        let options = ReadOptions { format, encoding, decimal, date_order, follow, stop: Default::default() };
        // The first signal ends the input at a whole row, and a second ends the process.
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_default(signal, options.stop.clone())?;
            signal_hook::flag::register(signal, options.stop.clone())?;
        }
        Ok(Self { origin, options })
    }

    pub fn open(&self, expected: &[&str]) -> Result<Input> {
        self.named(Input::open(&self.origin, &self.options, expected))
    }

    /// Puts the input's name to an error about it.
    pub fn named<T>(&self, result: Result<T, impl Into<eddy_stream::Error>>) -> Result<T> {
        match result.map_err(Into::into) {
            Err(eddy_stream::Error::Input(error)) => {
                Err::<T, InputError>(error).with_context(|| format!("cannot use {}", self.origin))
            }
            result => Ok(result?),
        }
    }

    /// Opens the input, under `known` or else under a spec guessed from its first rows.
    pub fn open_with_spec(&self, known: Option<Spec>, options: &Options) -> Result<(Input, Spec)> {
        if let Some(spec) = known {
            let input = self.open(&spec.column_names())?;
            self.warn_of_absent(&input, &spec);
            return Ok((input, spec));
        }
        let input = self.open(&options.roles().map(|(name, _)| name).collect::<Vec<_>>())?;
        let spec = self.named(input.guess(options))?;
        self.named(eddy_core::Model::new(&spec))?;
        render::guessed(&spec).iter().for_each(tell);
        Ok((input, spec))
    }

    pub fn warn_of_absent(&self, input: &Input, spec: &Spec) {
        if let absent @ [_, ..] = &input.absent_features(spec)[..] {
            tell(format_args!(
                "warning: {} has no {}; the model takes that as missing",
                self.origin,
                render::some_of(absent)
            ));
        }
    }

    /// An interrupted file has not been read in full, which a script must be able to tell.
    pub fn check_finished(&self) -> Result<()> {
        let interrupted =
            self.options.stop.load(std::sync::atomic::Ordering::Relaxed) && !self.options.follow;
        anyhow::ensure!(!interrupted, "interrupted before the end of {}", self.origin);
        Ok(())
    }
}

/// Checks that `options` ask for nothing but what `spec` says, and returns the columns that are new to it.
pub fn check_agreement(
    name: &str,
    spec: &Spec,
    options: &Options,
) -> Result<BTreeMap<String, Kind>, Refusal> {
    let refusal = |what: &str, has: String| {
        Refusal::new(format!("`{name}` has {what} {has}, and a model's spec cannot change"))
            .hint("leave the spec out, or learn under a new name")
    };
    let same = |what, has: String, asked: Option<String>| match asked {
        Some(asked) if asked != has => Err(refusal(what, format!("`{has}`, not `{asked}`"))),
        _ => Ok(()),
    };
    same("task", spec.task.to_string(), options.task.map(|task| task.to_string()))?;
    same("learner", spec.learner.clone(), options.learner.clone())?;
    same("seed", spec.seed.to_string(), options.seed.map(|seed| seed.to_string()))?;
    same("lag", spec.lag.to_string(), options.lag.map(|lag| lag.to_string()))?;
    let positive = options.positive.as_ref().map(|asked| label(&asked.to_string(), spec.numeric_target));
    same("the positive class", spec.positive.clone().unwrap_or_default(), positive)?;
    for (key, value) in &options.set {
        same(
            key,
            spec.settings.get(key).cloned().unwrap_or_else(|| "its default".into()),
            Some(value.to_string()),
        )?;
    }

    let mut new_columns = BTreeMap::new();
    for (column, asked) in options.roles() {
        match (resolve_column(column, spec.columns.keys()).map(|found| spec.columns[found]), asked) {
            (Ok(Kind::Target), Kind::Categorical) if !spec.numeric_target => {}
            (Ok(kind), _) if kind == asked => {}
            (Ok(kind), _) => return Err(refusal(&format!("`{column}` as"), format!("{kind}, not {asked}"))),
            (Err(_), Kind::Target) => {
                return Err(refusal("the target", format!("`{}`, not `{column}`", spec.target)));
            }
            (Err(_), Kind::Weight | Kind::Baseline | Kind::Time) => {
                return Err(refusal("no", format!("{asked} column `{column}`")));
            }
            (Err(_), _) => drop(new_columns.insert(column.to_owned(), asked)),
        }
    }
    Ok(new_columns)
}
