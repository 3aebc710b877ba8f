//! `serve` and `config check`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::{Context as _, Result};
use eddy_core::Task;
use eddy_core::spec::Options;
use eddy_server::{JournalSettings, Server, Settings, Token};

use super::Context;
use crate::args::Serve;
use crate::config::{Config, read_text};
use crate::console::{self, tell};
use crate::failure::Refusal;

/// Secrets are never flags, which every user of the machine can read.
fn secret(variable: &str, file: Option<&Path>) -> Result<Option<String>, Refusal> {
    let set = std::env::var(variable).ok().filter(|text| !text.is_empty());
    set.map(Ok).or_else(|| file.map(read_text)).transpose()
}

fn token(variable: &str, file: Option<&Path>) -> Result<Option<Token>, Refusal> {
    let token = secret(variable, file)?.as_deref().map(Token::new).transpose();
    token.map_err(|cause| Refusal::new(format!("{variable}, or its file, cannot be used: {cause}")))
}

pub fn settings(config: &Config, args: &Serve, threads: usize) -> Result<Settings> {
    let server = &config.server;
    let tls = match (
        args.tls_cert.as_ref().or(server.tls_cert.as_ref()),
        args.tls_key.as_ref().or(server.tls_key.as_ref()),
    ) {
        (Some(chain), Some(key)) => Some((chain.clone(), key.clone())),
        (None, None) => None,
        _ => return Err(Refusal::new("TLS needs both a certificate and its key").into()),
    };
    let settings = Settings {
        listen: args.listen.or(server.listen).unwrap_or(SocketAddr::from((Ipv4Addr::LOCALHOST, 7070))),
        app_token: token("EDDY_APP_TOKEN", server.app_token_file.as_deref())?,
        admin_token: token("EDDY_ADMIN_TOKEN", server.admin_token_file.as_deref())?,
        webhook: secret("EDDY_WEBHOOK", None)?.or(server.webhook.clone()),
        public_url: server.public_url.clone(),
        limits: server.limits.clone(),
        keep_for: config.retention.keep_for,
        keep_size: config.retention.keep_size,
        kafka: config.kafka.clone(),
        journal: Some(JournalSettings {
            url: args.journal.clone().or(server.journal.url.clone()),
            group: args.group.clone().or(server.journal.group.clone()),
            ..server.journal.clone()
        })
        .filter(|journal| journal.url.is_some() || journal.group.is_some()),
        models: config.models.clone(),
        tls,
        threads,
    };
    settings.check()?;
    Ok(settings)
}

pub fn serve(context: &Context, args: &Serve) -> Result<()> {
    console::start_service_logging(
        args.log.or(context.config.server.log).unwrap_or(console::LogFormat::Text),
    );
    let settings = settings(&context.config, args, context.threads)?;
    let (scheme, is_exposed) =
        (if settings.tls.is_some() { "https" } else { "http" }, !settings.listen.ip().is_loopback());
    // A limit on the size of files is then an error like a full disk's, and does not end the process.
    signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Default::default())?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let (stop, server) =
            (eddy_server::stop_signal()?, Server::bind(context.store.clone(), settings).await?);
        tracing::info!("listening on {scheme}://{}", server.address()?);
        if is_exposed && scheme == "http" {
            tracing::warn!(
                "there is no TLS, so tokens cross the network in the clear unless a proxy adds it"
            );
        }
        Ok(server.run(stop).await?)
    })
}

pub fn check_config(context: &Context, file: Option<&Path>) -> Result<()> {
    let file = file
        .or(context.config_file.as_deref())
        .ok_or_else(|| Refusal::new("no file was named").hint("eddy config check FILE"))?;
    let config = Config::read(file)?;
    settings(&config, &Serve::default(), 1)?;
    for (name, options) in &config.models {
        let check = || -> Result<()> {
            context.store.model(name)?;
            // A rule may name a column that only the rows will show, and they may show the task too.
            let bare = Options {
                rules: Default::default(),
                task: options
                    .implied_task()
                    .or(options.bandit_key().map(|_| Task::Decide))
                    .or(Some(Task::Classify)),
                ..options.clone()
            };
            eddy_core::Model::new(&eddy_formats::spec_without_rows(&bare)?)?;
            Ok(())
        };
        check().with_context(|| format!("[models.{name}] cannot be used"))?;
        if options.implied_task().is_none() {
            tell(format_args!(
                "note: [models.{name}] has no `task`, so only `eddy learn` can make it, from a file"
            ));
        }
    }
    let names: Vec<_> = config.models.keys().collect();
    context.show(&serde_json::json!({ "valid": true, "models": names }), |_| {
        vec![format!("{} is valid.", file.display())]
    })
}
