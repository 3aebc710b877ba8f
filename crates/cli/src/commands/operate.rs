//! The commands that change a model's past, and those that move it between stores.

use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context as _, Result};
use eddy_core::Fingerprint;
use eddy_formats::Origin;
use eddy_server::client::JSON;
use eddy_store::Store;
use eddy_store::files::{self, Survives};
use eddy_stream::erase::Erase;
use eddy_stream::orders::Order;
use eddy_stream::text::{self, counted};
use eddy_stream::{Access, Error, StoredModel};

use super::Context;
use crate::console::tell;
use crate::failure::Refusal;

pub fn order(context: &Context, name: &str, order: &Order) -> Result<()> {
    let server = if order.is_dry_run() { context.remote.clone() } else { context.server_for(name)? };
    if let Some(server) = server {
        let route = format!("{}/{}", context.route(name)?, order.verb());
        return context.relay(
            &server,
            "POST",
            &route,
            (JSON, order.clone().with_fixed_times().body().as_bytes()),
        );
    }
    let (done, report) = order
        .carry_out(&mut context.open(name, if order.is_dry_run() { Access::Read } else { Access::Write })?)?;
    tell(done);
    context.show(&report, text::state)
}

pub fn erase(context: &Context, name: &str, order: &Erase, dry_run: bool) -> Result<()> {
    let server = if order.yes { context.server_for(name)? } else { context.remote.clone() };
    if let Some(server) = server {
        return context.relay(
            &server,
            "POST",
            &format!("{}/erase", context.route(name)?),
            (JSON, &serde_json::to_vec(order)?),
        );
    }
    let stored = context.open(name, if order.yes { Access::Write } else { Access::Read })?;
    match order.carry_out(stored, || (), eddy_bandit::lines_of_join) {
        Err(Error::Unconfirmed { events, .. }) if dry_run => {
            let text = format!(
                "Dry run, so nothing has changed. It would erase {}, and any that wait.",
                counted(events, "event")
            );
            context.show(&serde_json::json!({ "erased": events, "dry_run": true }), |_| vec![text])
        }
        receipt => context.show(&receipt?, |receipt| receipt.text()),
    }
}

pub fn export(context: &Context, name: &str, file: &Path, version: Option<u64>) -> Result<()> {
    let bytes = match &context.remote {
        Some(server) => super::remote::export(context, server, name, version, false)?,
        None => {
            let mut stored = context.open(name, Access::Read)?;
            if let (None, Some(held)) = (version, stored.ledger().guard.held_version()) {
                tell(format_args!(
                    "warning: an incident is open, and this has learned its events; --version {held} is from before it"
                ));
            }
            stored.export(version, false)?.1
        }
    };
    if Origin::from(file) == Origin::StandardInput {
        return Ok(io::stdout().write_all(&bytes)?);
    } else if file.exists()
        && !std::fs::read(file).is_ok_and(|old| old.is_empty() || old.starts_with(&bytes[..4]))
    {
        return Err(Refusal::new(format!("{} exists, and is not an exported model", file.display())).into());
    }
    let fingerprint: Fingerprint = eddy_stream::read_export(&bytes)?.1.fingerprint();
    files::replace(file, &bytes, Survives::PowerLoss)?;
    let written = serde_json::json!({ "file": file.to_string_lossy(), "fingerprint": fingerprint, "bytes": bytes.len() });
    context.show(&written, |_| vec![format!("{} holds {name}, fingerprint {fingerprint}", file.display())])
}

pub fn import(context: &Context, name: &str, file: &Path) -> Result<()> {
    let (origin, mut bytes) = (Origin::from(file), Vec::new());
    let refusal = |cause: String| Refusal::new(format!("cannot import {origin}: {cause}"));
    let read = match &origin {
        Origin::StandardInput => io::stdin().read_to_end(&mut bytes),
        Origin::Path(path) => std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
    };
    read.map_err(|error| refusal(error.to_string()))?;
    if let Some(server) = &context.remote {
        return context.relay(
            server,
            "POST",
            &format!("{}/import", context.route(name)?),
            ("application/octet-stream", &bytes),
        );
    }
    context.check_own_store()?;
    let mut stored = match StoredModel::import(&context.store.model(name)?, &bytes) {
        Err(Error::Codec(cause)) => return Err(refusal(cause.to_string()).into()),
        stored => stored?,
    };
    context.show(&stored.report()?, text::state)
}

pub fn backup(context: &Context, folder: &Path, names: &[String]) -> Result<()> {
    context.refuse_remote(
        "a backup is taken where the store is",
        "from elsewhere, `eddy export` and `eddy events` fetch a model and its events",
    )?;
    let models = match names {
        [] => context.store.models()?,
        names => names
            .iter()
            .map(|name| context.open(name, Access::Read).and(Ok(context.store.model(name)?)))
            .collect::<Result<_>>()?,
    };
    if models.is_empty() {
        return Err(Refusal::new(format!("there is no model in {}", context.store.root().display())).into());
    } else if std::fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Refusal::new(format!("{} is not empty", folder.display()))
            .hint("each backup takes a new folder")
            .into());
    }
    let mut copied = serde_json::Map::new();
    let mut lines = Vec::new();
    for dir in models {
        let name = dir.name();
        let found = eddy_stream::back_up(&dir, &Store::new(folder).model(name)?)
            .with_context(|| format!("cannot back `{name}` up"))?;
        lines.push(format!(
            "{name}: {}, fingerprint {}, verified",
            counted(found.events, "event"),
            found.fingerprint
        ));
        copied.insert(name.into(), serde_json::to_value(found)?);
    }
    lines.push(format!(
        "{} is a store: name it with --store, or copy a model's folder back.",
        folder.display()
    ));
    context.show(&serde_json::json!({ "models": copied }), |_| lines)
}
