//! Opens an input and settles its spec.

use anyhow::{Context as _, Result};
use eddy_core::Spec;
use eddy_core::spec::Options;
use eddy_formats::{Input, InputError, Origin, ReadOptions};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::args::InputArgs;
use crate::console::tell;

use crate::render;

pub struct Reading {
    pub origin: Origin,
    pub options: ReadOptions,
}

impl Reading {
    /// A signal ends the process, as it should when half an input would give a wrong answer.
    pub fn uninterrupted(args: &InputArgs) -> Self {
        let (origin, encoding) = (Origin::from(args.file.as_path()), args.encoding.clone());
        let &InputArgs { format, follow, decimal, date_order, .. } = args;
        let options = ReadOptions { format, encoding, decimal, date_order, follow, stop: Default::default() };
        Self { origin, options }
    }

    pub fn new(args: &InputArgs) -> Result<Self> {
        let Self { origin, options } = Self::uninterrupted(args);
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
