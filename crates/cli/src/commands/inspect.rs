//! The commands that look at a store: `status`, `history`, `events`, `verify` and `learners`.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use eddy_core::learners::REGISTRY;
use eddy_formats::write::{self, Value};
use eddy_stream::guard::Outcome;
use eddy_stream::report::History;
use eddy_stream::{Access, Filter};
use serde_json::json;

use super::Context;
use crate::args::Events;
use crate::console::tell;
use crate::render::{self, count, counted};

pub fn status(context: &Context, name: &str) -> Result<()> {
    context.show(&context.open(name, Access::Read)?.report()?, render::status)
}

pub fn list(context: &Context) -> Result<()> {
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
    let mut rows = vec![
        ["model", "version", "events", "learned", "quarantines", "open incidents", "score"]
            .map(String::from)
            .to_vec(),
    ];
    for (report, stored) in reports.iter().filter_map(|report| Some((report, report.stored.as_ref()?))) {
        let open = stored.incidents.iter().filter(|incident| incident.outcome == Outcome::Open).count();
        let counts =
            [stored.version, report.events, report.learned, stored.quarantines.len() as u64, open as u64]
                .map(count);
        rows.push(
            [std::slice::from_ref(&stored.name), &counts[..], &[render::headline(&report.overall, "")]]
                .concat(),
        );
    }
    context.show(&json!({ "models": reports }), |_| match rows.len() {
        1 => vec![format!("There is no model in {}.", context.store.root().display())],
        _ => render::table(&rows, |column| (1..6).contains(&column)),
    })?;
    anyhow::ensure!(unreadable == 0, "{} could not be read", counted(unreadable, "model"));
    Ok(())
}

pub fn history(context: &Context, name: &str) -> Result<()> {
    context.show(&History::of(context.open(name, Access::Read)?.ledger()), render::history)
}

pub fn events(context: &Context, args: Events) -> Result<()> {
    let (stored, filter) = (context.open(&args.name, Access::Read)?, Filter::from(args.filter));
    let ledger = stored.ledger();
    if ledger.base.place.events > 0 {
        tell(format_args!("note: the journal starts at event {}", ledger.base.place.events + 1));
    }
    let (left_out, mut out) =
        (ledger.left_out(ledger.actions), BufWriter::with_capacity(1 << 16, io::stdout().lock()));
    let numbered = args.numbered || args.quarantined || args.rejected;
    stored.each_event::<anyhow::Error>(&filter, |found, row| {
        let event = found.first_event + row as u64;
        let is_quarantined = left_out.contains(event);
        if (is_quarantined && !args.quarantined) || (found.block.rejection(row).is_some() && !args.rejected) {
            return Ok(());
        }
        let mut notes = Vec::new();
        if numbered {
            notes.extend([
                (write::EVENT, Value::Number(event as f64)),
                (write::ARRIVED, Value::Word(found.arrived.to_string().into())),
            ]);
        }
        let quarantine =
            ledger.in_force().find(|quarantine| is_quarantined && quarantine.events.contains(event));
        notes.extend(quarantine.map(|quarantine| (write::QUARANTINE, Value::Number(quarantine.id as f64))));
        Ok(write::json_line(&mut out, found.block, row, &notes)?)
    })?;
    Ok(out.flush()?)
}

pub fn verify(context: &Context, name: &str) -> Result<()> {
    // A model that is learning can still be checked, though nothing of it can then be rebuilt.
    let dir = context.store.model(name)?;
    let access = if dir.exists() && dir.is_locked() { Access::Read } else { Access::Write };
    context.show(&context.open(name, access)?.verify()?, |found| {
        let mut lines = vec![
            format!("{name} is whole: {} pass their checksums, and {} were replayed", counted(found.frames, "frame"), counted(found.replayed_events, "event")),
            format!("fingerprint {}, with {} matched on the way", found.fingerprint, counted(found.versions_matched, "version")),
        ];
        if found.snapshots_rebuilt > 0 {
            lines.push(format!("rebuilt {} that had been missing or damaged", counted(found.snapshots_rebuilt, "snapshot")));
        }
        if let Some(version) = found.other_arithmetic.first() {
            lines.push(format!("the learner's arithmetic has changed since version {version}, so replay is not held to its fingerprints"));
        }
        lines
    })
}

pub fn learners(context: &Context) -> Result<()> {
    let describe = |entry: &eddy_core::learners::Entry| {
        let settings = entry
            .settings
            .iter()
            .map(|setting| json!({ "key": setting.key, "default": setting.default, "help": setting.help }));
        json!({ "name": entry.name, "summary": entry.summary, "tasks": entry.tasks, "settings": settings.collect::<Vec<_>>() })
    };
    context.show(&json!({ "learners": REGISTRY.iter().map(describe).collect::<Vec<_>>() }), |_| {
        let rows = REGISTRY.iter().flat_map(|entry| {
            let settings = entry.settings.iter().map(|setting| {
                vec![format!("  --set {}={}", setting.key, setting.default), setting.help.into()]
            });
            [vec![entry.name.into(), entry.summary.into()]].into_iter().chain(settings)
        });
        render::table(&rows.collect::<Vec<_>>(), |_| false)
    })
}
