//! One function for each command.

mod demo;
mod inspect;
mod lab;
mod learn;
mod operate;

use std::num::NonZeroUsize;

use anyhow::Result;
use eddy_store::Store;
use eddy_stream::{Access, StoredModel};
use serde::Serialize;

use crate::args::{Arguments, Command, Global};
use crate::config::Config;
use crate::console;
use crate::failure::Refusal;

/// More threads than this only wait for the learner.
const MOST_THREADS: usize = 8;

/// The settings that every command shares.
struct Context {
    store: Store,
    config: Config,
    json: bool,
    threads: usize,
}

impl Context {
    fn new(global: Global) -> Result<Self, Refusal> {
        if let Some(level) = &global.simd {
            eddy_core::simd::force(level).map_err(|error| Refusal::new(error.to_string()))?;
        }
        let config = global.config.as_deref().map_or(Ok(Config::default()), Config::read)?;
        let store = Store::new(global.store.or(config.store.clone()).unwrap_or_else(|| "eddy-data".into()));
        let cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get).min(MOST_THREADS);
        Ok(Self {
            store,
            config,
            json: global.json,
            threads: global.threads.map_or_else(cores, |threads| threads.get().min(256)),
        })
    }

    fn open(&self, name: &str, access: Access) -> Result<StoredModel> {
        Ok(StoredModel::open(&self.store.model(name)?, access)?)
    }

    /// Prints a result, as JSON or as text.
    fn show<T: Serialize>(&self, result: &T, text: impl FnOnce(&T) -> Vec<String>) -> Result<()> {
        Ok(if self.json { console::print_json(result) } else { console::print_lines(&text(result)) }?)
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    let context = &Context::new(arguments.global)?;
    match arguments.command {
        Command::Demo => demo::run(context),
        Command::Eval { input, run } => learn::eval(context, &input, &run),
        Command::Learn(args) => learn::learn(context, &args),
        Command::Predict { name, input, version } => learn::predict(context, &name, &input, version),
        Command::Status { name: Some(name) } => inspect::status(context, &name),
        Command::Status { name: None } => inspect::list(context),
        Command::History { name } => inspect::history(context, &name),
        Command::Events(args) => inspect::events(context, args),
        Command::Verify { name } => inspect::verify(context, &name),
        Command::Learners => inspect::learners(context),
        Command::Snapshot { name, pin, unpin, action } => {
            operate::snapshot(context, &name, pin, unpin, &action)
        }
        Command::Rollback { name, to, event_time, action } => {
            operate::rollback(context, &name, &to, event_time, &action)
        }
        Command::Quarantine { name, incident: Some(id), action, .. } => {
            operate::quarantine_incident(context, &name, id, &action)
        }
        Command::Accept { name, action } => operate::accept(context, &name, &action),
        Command::Quarantine { name, filter, action, .. } => {
            operate::quarantine(context, &name, &filter.into(), &action)
        }
        Command::Release { name, id, action } => operate::release(context, &name, id, &action),
        Command::Export { name, file, version } => operate::export(context, &name, &file, version),
        Command::Import { name, file } => operate::import(context, &name, &file),
        Command::Drill(args) => lab::drill(context, &args),
        Command::Simulate(args) => lab::simulate(context, &args),
    }
}
