//! The commands that look at a store: `status`, `history`, `events`, `verify` and `inspect`.

use std::io::{self, BufWriter};

use anyhow::Result;
use eddy_server::client::{self, JSON};
use eddy_stream::inspect::Inspection;
use eddy_stream::orders::Listing;
use eddy_stream::report::History;
use eddy_stream::{Access, text};
use serde_json::json;

use super::Context;
use crate::args::Events;
use crate::console::tell;

pub fn status(context: &Context, name: &str) -> Result<()> {
    match &context.remote {
        Some(server) => context.relay(server, "GET", &context.route(name)?, (JSON, &[])),
        None => context.show(&context.open(name, Access::Read)?.report()?, text::status),
    }
}

pub fn list(context: &Context) -> Result<()> {
    if let Some(server) = &context.remote {
        return context.relay(server, "GET", "", (JSON, &[]));
    }
    let (mut reports, mut unreadable) = (Vec::new(), 0);
    for dir in context.store.models()? {
        match context.open(dir.name(), Access::Read).and_then(|mut stored| Ok(stored.report()?)) {
            Ok(report) => reports.push(report),
            Err(error) => {
                tell(format_args!("error: `{}`: {error:#}", dir.name()));
                unreadable += 1;
            }
        }
    }
    context.show(&json!({ "models": reports }), |_| text::models(&reports))?;
    anyhow::ensure!(unreadable == 0, "{} could not be read", text::counted(unreadable, "model"));
    Ok(())
}

pub fn history(context: &Context, name: &str) -> Result<()> {
    match &context.remote {
        Some(server) => {
            context.relay(server, "GET", &format!("{}/history", context.route(name)?), (JSON, &[]))
        }
        None => context.show(&History::of(context.open(name, Access::Read)?.ledger()), text::history),
    }
}

pub fn events(
    context: &Context,
    Events { name, quarantined, rejected, numbered, format, filter }: Events,
) -> Result<()> {
    let listing = Listing { quarantined, rejected, numbered, format, ..filter.into() };
    if let Some(server) = &context.remote {
        let route = format!("{}/events?{}", context.route(&name)?, client::query(&listing));
        return Ok(io::copy(&mut server.send("GET", &route, (JSON, &[]))?, &mut io::stdout()).map(drop)?);
    }
    let stored = context.open(&name, Access::Read)?;
    if let trimmed @ 1.. = stored.ledger().base.place.events {
        tell(format_args!("note: the journal starts at event {}", trimmed + 1));
    }
    Ok(listing.write(&stored, BufWriter::with_capacity(1 << 16, io::stdout().lock()))?)
}

pub fn verify(context: &Context, name: &str) -> Result<()> {
    if let Some(server) = &context.remote {
        return context.relay(server, "POST", &format!("{}/verify", context.route(name)?), (JSON, &[]));
    }
    // A model that is learning can still be checked, though nothing of it can then be rebuilt.
    let dir = context.store.model(name)?;
    let access = if dir.exists() && dir.is_locked() { Access::Read } else { Access::Write };
    context.show(&context.open(name, access)?.verify()?, |found| text::verification(name, found))
}

pub fn inspect(context: &Context, name: &str, top: usize) -> Result<()> {
    match &context.remote {
        Some(server) => {
            context.relay(server, "GET", &format!("{}/inspect?top={top}", context.route(name)?), (JSON, &[]))
        }
        None => context.show(&context.open(name, Access::Read)?.inspect(top)?, Inspection::lines),
    }
}
