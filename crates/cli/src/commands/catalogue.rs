//! `learners`: the catalogue as text, as JSON, and as the manual's reference.

use anyhow::Result;
use eddy_core::bandit::Explorer;
use eddy_core::batch;
use eddy_core::learners::{Entry, REGISTRY};
use eddy_core::settings::SettingInfo;
use eddy_stream::text;
use serde_json::{Value, json};

use super::Context;
use crate::console;

fn tasks(entry: &Entry) -> String {
    entry.tasks.iter().map(|task| task.name()).collect::<Vec<_>>().join(", ")
}

fn as_json() -> Value {
    let described = |settings: &[SettingInfo]| -> Vec<_> {
        settings
            .iter()
            .map(|SettingInfo { key, default, help }| json!({ "key": key, "default": default, "help": help }))
            .collect()
    };
    let learners = REGISTRY.iter().map(|entry @ Entry { name, summary, tasks, supervision, basis, settings, .. }| {
let fit = batch::find(name).ok().map(|fit| json!({ "summary": fit.summary, "settings": described(&fit.settings()) }));
        json!({
            "name": name, "summary": summary, "tasks": tasks, "supervision": supervision, "schedule": entry.schedule(),
            "basis": basis, "settings": described(settings), "batch": fit,
        })
    });
    let explorers = Explorer::ALL.iter().map(
        |one| json!({ "name": one.name(), "summary": one.summary(), "settings": described(&one.settings()) }),
    );
    json!({ "learners": learners.collect::<Vec<_>>(), "explorers": explorers.collect::<Vec<_>>() })
}

fn as_text() -> Vec<String> {
    let set = |setting: &SettingInfo| {
        vec![format!("  --set {}={}", setting.key, setting.default), setting.help.into()]
    };
    let mut rows = Vec::new();
    for entry @ Entry { name, summary, supervision, basis, settings, .. } in REGISTRY {
        let schedule = entry.schedule();
        rows.push(vec![name.to_string(), summary.to_string()]);
        rows.push(vec![String::new(), format!("{supervision}, {schedule}, {basis}; for {}", tasks(entry))]);
        rows.extend(settings.iter().map(set));
        if let Ok(fit) = batch::find(name) {
            rows.push(vec!["  frozen:N or refit:N".into(), fit.summary.into()]);
            rows.extend(fit.settings().iter().map(set));
        }
        rows.push(Vec::new());
    }
    rows.extend([vec!["Explorers".into(), "For --task decide, with --explorer".into()], Vec::new()]);
    for explorer in Explorer::ALL {
        rows.push(vec![explorer.name().into(), explorer.summary().into()]);
        rows.extend(explorer.settings().iter().map(set));
    }
    text::table(&rows, |_| false)
}

fn as_markdown() -> Vec<String> {
    let row = |cells: &[&str]| format!("| {} |", cells.join(" | "));
    let head = |titles: &[&str]| [row(titles), row(&vec!["---"; titles.len()])];
    let mut lines =
        Vec::from(head(&["Learner", "What it is", "Tasks", "Supervision", "Batch or online", "Basis"]));
    lines.extend(REGISTRY.iter().map(|entry @ Entry { name, summary, supervision, basis, .. }| {
        row(&[
            &format!("`{name}`"),
            summary,
            &tasks(entry),
            supervision.name(),
            entry.schedule().name(),
            basis.name(),
        ])
    }));
    lines.push(String::new());
    lines.extend(head(&["`--set`", "Of", "Meaning"]));
    let mut settings: Vec<(&SettingInfo, Vec<String>)> = Vec::new();
    for (name, setting) in
        REGISTRY.iter().flat_map(|entry| entry.settings.iter().map(|setting| (entry.name, setting)))
    {
        match settings.iter_mut().find(|(known, _)| *known == setting) {
            Some((_, names)) => names.push(format!("`{name}`")),
            None => settings.push((setting, vec![format!("`{name}`")])),
        }
    }
    let described = settings.iter().map(|(SettingInfo { key, default, help }, names)| {
        row(&[&format!("`{key}={default}`"), &names.join(", "), help])
    });
    lines.extend(described.chain([String::new()]));
    lines.extend(head(&["With [`--update`](batch.md)", "The batch fit", "`--set`"]));
    lines.extend(batch::FITS.iter().map(|fit| {
        let settings: Vec<_> =
            fit.settings().iter().map(|setting| format!("`{}={}`", setting.key, setting.default)).collect();
        row(&[&format!("`{}`", fit.learner), fit.summary, &settings.join(", ")])
    }));
    lines
}

pub fn learners(context: &Context, markdown: bool) -> Result<()> {
    if markdown { Ok(console::print_lines(&as_markdown())?) } else { context.show(&as_json(), |_| as_text()) }
}
