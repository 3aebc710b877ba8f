//! One function for each command.

mod batch;
mod catalogue;
mod demo;
pub mod explore;
mod inspect;
mod kafka;
mod lab;
mod late;
mod learn;
mod ope;
mod operate;
mod play;
mod remote;
mod reports;
mod serve;

use std::num::NonZeroUsize;

use anyhow::Result;
use eddy_server::Token;
use eddy_server::client::Client;
use eddy_store::Store;
use eddy_stream::erase::Erase;
use eddy_stream::orders::{self, Conditions, Listing, NumberOrText, Order};
use eddy_stream::{Access, StoredModel};
use serde::Serialize;

use crate::args::{Arguments, Command, ConfigCommand, Global};
use crate::config::Config;
use crate::console;
use crate::failure::Refusal;

/// More threads than this only wait for the learner.
const MOST_THREADS: usize = 8;

/// The settings that every command shares.
struct Context {
    store: Store,
    config: Config,
    config_file: Option<std::path::PathBuf>,
    /// The server that was named, and what another would be reached with.
    remote: Option<Client>,
    token: Option<Token>,
    authority: Option<std::path::PathBuf>,
    json: bool,
    threads: usize,
}

impl Context {
    fn new(global: Global) -> Result<Self> {
        if let Some(level) = &global.simd {
            eddy_core::simd::force(level).map_err(|error| Refusal::new(error.to_string()))?;
        }
        let config = global.config.as_deref().map_or(Ok(Config::default()), Config::read)?;
        let store = Store::new(global.store.or(config.store.clone()).unwrap_or_else(|| "eddy-data".into()));
        let cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get).min(MOST_THREADS);
        let token = global
            .token
            .as_deref()
            .filter(|text| !text.is_empty())
            .map(Token::new)
            .transpose()
            .map_err(Refusal::new)?;
        let remote = global
            .server
            .filter(|url| !url.is_empty())
            .map(|url| Client::new(&url, token.clone(), global.ca.as_deref()))
            .transpose()?;
        Ok(Self {
            store,
            config,
            config_file: global.config,
            remote,
            token,
            authority: global.ca,
            json: global.json,
            threads: global.threads.map_or_else(cores, |threads| threads.get().min(256)),
        })
    }

    /// A replica throws away whatever has not come through its journal.
    fn check_own_store(&self) -> Result<(), Refusal> {
        let refusal = || {
            Refusal::new("this store is a replica's, so only its server may change it")
                .hint("start the server, and use --server")
        };
        if eddy_server::is_replica(&self.store) { Err(refusal()) } else { Ok(()) }
    }

    fn open(&self, name: &str, access: Access) -> Result<StoredModel> {
        (access == Access::Write).then(|| self.check_own_store()).transpose()?;
        Ok(StoredModel::open(&self.store.model(name)?, access)?)
    }

    /// Whether what was given as a file is a stored model's name. A file of that name wins.
    fn names_a_model(&self, given: &std::path::Path) -> bool {
        let dir = self.store.model(&given.to_string_lossy());
        !given.is_file() && dir.is_ok_and(|dir| self.remote.is_some() || dir.exists())
    }

    /// Prints a result, as JSON or as text.
    fn show<T: Serialize>(&self, result: &T, text: impl FnOnce(&T) -> Vec<String>) -> Result<()> {
        Ok(if self.json { console::print_json(result) } else { console::print_lines(&text(result)) }?)
    }
}

/// Carries out an order that has these fields, and the flags that every action has.
macro_rules! order {
    ($context:ident, $name:ident, $action:ident, $order:ident { $($field:ident $(: $value:expr)?),* }) => {{
        let (dry_run, reason, by) = $action.record();
        operate::order($context, &$name, &Order::$order(orders::$order { $($field $(: $value)?,)* dry_run, reason, by }))
    }};
}

pub fn run(arguments: Arguments) -> Result<()> {
    let context = &Context::new(arguments.global)?;
    match arguments.command {
        Command::Demo(args) => demo::run(context, &args),
        Command::Eval { input, run, split } if split.split.is_some() || split.sweep.is_some() => {
            batch::validate(context, &input, &run.spec, &split)
        }
        Command::Eval { input, run, .. } => learn::eval(context, &input, &run),
        Command::Compare(args) => batch::compare(context, &args),
        Command::Fork { name, new, spec } => batch::fork(context, &name, &new, &spec),
        Command::Learn(args) => learn::learn(context, &args),
        Command::Predict(args) => learn::predict(context, &args),
        Command::Inspect { name, top } => inspect::inspect(context, &name, top),
        Command::Status { name: Some(name) } => inspect::status(context, &name),
        Command::Status { name: None } => inspect::list(context),
        Command::History { name } => inspect::history(context, &name),
        Command::Events(args) => inspect::events(context, args),
        Command::Verify { name } => inspect::verify(context, &name),
        Command::Learners { markdown } => catalogue::learners(context, markdown),
        Command::Label(args) => late::label(context, &args),
        Command::Snapshot { name, pin, unpin, action } => {
            order!(context, name, action, Snapshot { pin, unpin })
        }
        Command::Rollback { name, to, event_time, action } => {
            order!(context, name, action, Rollback { to: Some(NumberOrText::Text(to)), event_time })
        }
        Command::Quarantine { name, incident, filter, action } => {
            let Listing { events, conditions, since, until, event_time, .. } = filter.into();
            let (events, conditions) = (events.map(NumberOrText::Text), Some(Conditions::All(conditions)));
            order!(
                context,
                name,
                action,
                Quarantine { events, conditions, since, until, event_time, incident }
            )
        }
        Command::Block { name, conditions, since, action } => {
            let (conditions, since) = (Some(Conditions::All(conditions)), since.map(|time| time.to_string()));
            order!(context, name, action, Block { conditions, since })
        }
        Command::Unblock { name, id, action } => order!(context, name, action, Unblock { id: Some(id) }),
        Command::Release { name, id, action } => order!(context, name, action, Release { id: Some(id) }),
        Command::Pause { name, action } => order!(context, name, action, Pause {}),
        Command::Resume { name, action } => order!(context, name, action, Resume {}),
        Command::Accept { name, action } => order!(context, name, action, Accept {}),
        Command::Rollout { name, share, action } => {
            order!(context, name, action, Rollout { share: Some(share) })
        }
        Command::Threshold { name, threshold, action } => {
            order!(context, name, action, Threshold { threshold: Some(threshold) })
        }
        Command::Erase { name, conditions, yes, action } => {
            let ((dry_run, reason, by), conditions) = (action.record(), Some(Conditions::All(conditions)));
            operate::erase(context, &name, &Erase { conditions, yes: yes && !dry_run, reason, by }, dry_run)
        }
        Command::Ope(args) => {
            args.spec.check_one_learner()?;
            ope::ope(context, &args)
        }
        Command::Backup { folder, names } => operate::backup(context, &folder, &names),
        Command::Serve(args) => serve::serve(context, &args),
        Command::Config(ConfigCommand::Check { file }) => serve::check_config(context, file.as_deref()),
        Command::Export { name, file, version } => operate::export(context, &name, &file, version),
        Command::Import { name, file } => operate::import(context, &name, &file),
        Command::Explore(args) => explore::explore(context, &args),
        Command::Drill(args) => lab::drill(context, &args),
        Command::Simulate(args) => lab::simulate(context, &args),
    }
}
