//! `demo`: a drill that needs no set-up, told as a story.

mod live;

use std::io::Write;
use std::path::Path;

use anyhow::{Context as _, Result};
use eddy_lab::drill::{self, Drill};

use super::Context;
use crate::args::Demo;
use eddy_stream::text::count;

const DRILL: &str = r#"
name = "A broken feed flips the labels of 1,000 orders"
stream = { scenario = "orders", events = 30000, seed = 1 }
faults = [{ kind = "flipped", events = "20001-21000" }]
"#;

pub fn run(context: &Context, args: &Demo) -> Result<()> {
    if args.serve { live::serve(context, args) } else { tell_story(context) }
}

fn tell_story(context: &Context) -> Result<()> {
    let outcome = toml::from_str::<Drill>(DRILL)?.run(Path::new(""), &context.store)?;
    let (mut file, report) =
        tempfile::Builder::new().prefix("eddy-demo-").suffix(".html").tempfile()?.keep()?;
    file.write_all(drill::page(std::slice::from_ref(&outcome), &[]).as_bytes())?;

    let fault = &outcome.faults[0];
    let incident =
        fault.incident.as_ref().filter(|_| outcome.passed).context("the guard did not repair the model")?;
    let step = |event: u64, what: String| format!("{:>8}  {what}", count(event));
    let lines = vec![
        format!("A model learns which of {} simulated orders will be returned.", count(outcome.events)),
        String::new(),
        format!("{:>8}", "event"),
        step(fault.first_event, "A broken feed starts to flip the labels.".into()),
        step(incident.opened_at, "Alarm. A version from before the trouble takes over the answers.".into()),
        step(fault.last_event, "The last bad event.".into()),
        step(incident.closed_at.unwrap_or_default(), format!("Verdict: {}.", incident.summary)),
        format!(
            "{:10}They are quarantined, and the model is repaired in {:.0} ms.",
            "",
            fault.repair_ms.unwrap_or_default()
        ),
        String::new(),
        format!(
            "Extra wrong answers: {:.0} without the guard, {:.0} with it.",
            fault.damage_unguarded, fault.damage_guarded
        ),
        String::new(),
        format!("  unguarded               {}", outcome.unguarded_fingerprint),
        format!("  repaired                {}", outcome.fingerprint),
        format!("  never saw those events  {}", outcome.expected_fingerprint),
        String::new(),
        format!("The report, with the curves: {}", report.display()),
    ];
    let mut result = serde_json::to_value(&outcome)?;
    result["report"] = report.to_string_lossy().into();
    context.show(&result, |_| lines)
}
