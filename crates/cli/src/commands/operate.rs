//! The commands that change a model's past, and those that move it between stores.

use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::Result;
use eddy_formats::Origin;
use eddy_store::files::{self, Survives};
use eddy_stream::{Access, Change, Error, Filter, RollbackTo, StoredModel};

use super::Context;
use crate::args::ActionArgs;
use crate::console::tell;
use crate::failure::Refusal;
use crate::render::{self, counted};
use crate::when;

/// Runs `operation`, which says what it did, and shows the model's state after it.
fn operate(
    context: &Context,
    name: &str,
    action: &ActionArgs,
    operation: impl FnOnce(&mut StoredModel) -> Result<String>,
) -> Result<()> {
    let mut stored = context.open(name, if action.dry_run { Access::Read } else { Access::Write })?;
    let done = operation(&mut stored)?;
    let mut report = stored.report()?;
    report.dry_run = action.dry_run;
    tell(if action.dry_run { format!("Dry run, so nothing has changed. Otherwise: {done}") } else { done });
    context.show(&report, render::state)
}

fn left_out(name: &str, change: &Change, what: &str) -> String {
    match (change.quarantine, change.redundant) {
        (None, _) => "No event came after that, so there is nothing to undo.".into(),
        (Some(id), true) => format!("Quarantine {id} already holds exactly those events."),
        (Some(id), false) => {
            format!(
                "Quarantine {id} takes out {} ({what}). `eddy release {name} {id}` undoes it.",
                counted(change.events.count(), "event")
            )
        }
    }
}

pub fn quarantine(context: &Context, name: &str, filter: &Filter, action: &ActionArgs) -> Result<()> {
    if *filter == Filter::default() {
        return Err(Refusal::new("no events were named")
            .hint("give --events, --where, --since, --until or --incident")
            .into());
    }
    operate(context, name, action, |stored| {
        let change = stored.quarantine(filter, &action.request())?;
        if let (trimmed @ 1.., None) = (stored.ledger().base.place.events, &filter.events) {
            tell(format_args!(
                "note: only events after {trimmed} are still journalled, and could be matched"
            ));
        }
        Ok(left_out(name, &change, &filter.to_string()))
    })
}

pub fn quarantine_incident(context: &Context, name: &str, id: u64, action: &ActionArgs) -> Result<()> {
    operate(context, name, action, |stored| {
        let change = stored.quarantine_incident(id, &action.request())?;
        Ok(left_out(name, &change, &format!("incident {id}")))
    })
}

pub fn accept(context: &Context, name: &str, action: &ActionArgs) -> Result<()> {
    operate(context, name, action, |stored| {
        let accepted = stored.accept(&action.request())?;
        let said = accepted.iter().map(|id| {
            format!("Incident {id} is settled as drift. `eddy quarantine {name} --incident {id}` still takes its events out.")
        });
        Ok(if accepted.is_empty() {
            "No incident is open.".into()
        } else {
            said.collect::<Vec<_>>().join(" ")
        })
    })
}

pub fn rollback(
    context: &Context,
    name: &str,
    to: &str,
    event_time: bool,
    action: &ActionArgs,
) -> Result<()> {
    let (to, what) = match (to.trim_start_matches('v').parse(), when::instant(to)) {
        (Ok(number), _) => (RollbackTo::Version(number), format!("all since version {number}")),
        (_, Ok(time)) if event_time => {
            (RollbackTo::EventTime(time), format!("all that happened after {}", when::local(time)))
        }
        (_, Ok(time)) => (RollbackTo::Arrival(time), format!("all that arrived after {}", when::local(time))),
        (_, Err(cause)) => return Err(Refusal::new(format!("{cause}, nor a version number")).into()),
    };
    operate(context, name, action, |stored| {
        let wanted =
            if let RollbackTo::Version(number) = to { stored.version(number).ok().cloned() } else { None };
        let mut done = left_out(name, &stored.rollback(to, &action.request())?, &what);
        if let Some(version) = wanted
            .filter(|version| stored.report().is_ok_and(|now| now.fingerprint != version.point.fingerprint))
        {
            let ledger = stored.ledger();
            let since =
                ledger.changed_since(&version.point, ledger.actions).map(|quarantine| {
                    match quarantine.released {
                        None => format!("quarantine {} stays in force", quarantine.id),
                        Some(_) => format!("quarantine {} has been released", quarantine.id),
                    }
                });
            done += &format!(
                " The result differs from version {}, because {}.",
                version.number,
                since.collect::<Vec<_>>().join(" and ")
            );
        }
        Ok(done)
    })
}

pub fn release(context: &Context, name: &str, id: u64, action: &ActionArgs) -> Result<()> {
    operate(context, name, action, |stored| {
        Ok(match stored.release(id, &action.request())? {
            Change { redundant: true, .. } => format!("Quarantine {id} had already been released."),
            Change { events, .. } => {
                format!("Quarantine {id}, of {}, is released.", counted(events.count(), "event"))
            }
        })
    })
}

pub fn snapshot(
    context: &Context,
    name: &str,
    pin: bool,
    unpin: Option<u64>,
    action: &ActionArgs,
) -> Result<()> {
    operate(context, name, action, |stored| {
        if let Some(number) = unpin {
            stored.unpin(number, &action.request())?;
            return Ok(format!("Version {number} is no longer pinned."));
        }
        let number = stored.snapshot(pin, &action.request())?;
        Ok(format!("Version {number} is taken{}.", if pin { " and pinned" } else { "" }))
    })
}

pub fn export(context: &Context, name: &str, file: &Path, version: Option<u64>) -> Result<()> {
    let mut stored = context.open(name, Access::Read)?;
    let (fingerprint, bytes) = stored.export(version)?;
    if Origin::from(file) == Origin::StandardInput {
        return Ok(io::stdout().write_all(&bytes)?);
    } else if file.exists()
        && !std::fs::read(file).is_ok_and(|old| old.is_empty() || old.starts_with(&bytes[..4]))
    {
        return Err(Refusal::new(format!("{} exists, and is not an exported model", file.display())).into());
    }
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
    let mut stored = match StoredModel::import(&context.store.model(name)?, &bytes) {
        Err(Error::Codec(cause)) => return Err(refusal(cause.to_string()).into()),
        stored => stored?,
    };
    context.show(&stored.report()?, render::state)
}
