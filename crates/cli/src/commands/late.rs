//! `label`, and `learn` for a served model whose events have ids. Both can send their input on in pieces.

use anyhow::{Context as _, Result};
use eddy_core::Spec;
use eddy_core::spec::Options;
use eddy_formats::{Chunk, Input, Parser, Purpose, labelling};
use eddy_server::client::{self, Client, JSON};
use eddy_stream::joins::Receipt;
use eddy_stream::late::Labelled;
use eddy_stream::text::{count, counted};
use eddy_stream::{Access, Traffic, check_agreement};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Context;
use crate::args::{Label, Learn};
use crate::console::tell;
use crate::failure::Refusal;
use crate::reading::Reading;
use crate::watch::{Watch, mostly_rejected};

/// Well within what a server takes at once.
const PIECE_BYTES: usize = 2 << 20;

/// The time of a file's newest row, if the model has a label window. A history is as of then, however old it is now.
pub fn as_of(context: &Context, reading: &Reading, spec: &Spec) -> Result<Option<Timestamp>> {
    if spec.label_window.and(spec.time_column()).and(reading.origin.file()).is_none()
        || reading.options.follow
    {
        return Ok(None);
    }
    reading.named(eddy_stream::admission::newest_time(
        reading.open(&spec.column_names())?,
        spec,
        context.threads,
    ))
}

pub fn tell_of(&Traffic { waiting, duplicates, labels, .. }: &Traffic) {
    let parts = [
        (waiting, "now wait for their labels or windows"),
        (labels[Receipt::Accepted as usize], "gave their labels to those that were waiting"),
        (duplicates, "had come before under their ids"),
    ];
    parts
        .iter()
        .filter(|(rows, _)| *rows > 0)
        .for_each(|&(rows, what)| tell(format_args!("{} {what}", counted(rows, "row"))));
}

/// Posts an input to a route, and hands on each answer with the number to add to its lines.
fn send(
    (server, route, mut query): (&Client, String, Value),
    (input, parser): (Input, Parser),
    mut take: impl FnMut(Value, u64) -> Result<()>,
) -> Result<()> {
    let (preamble, notation) = (input.preamble().to_vec(), parser.notation());
    (query["format"], query["decimal"], query["date_order"]) =
        (json!(input.format()), json!(notation.decimal), json!(notation.date_order));
    query.as_object_mut().into_iter().for_each(|query| query.retain(|_, value| !value.is_null()));
    let (route, mut chunks) =
        (format!("{route}?{}", client::query(&query)), input.into_chunks(&parser).without_hash());
    let (mut chunk, mut body, header, mut sent) = (Chunk::default(), preamble.clone(), chunks.lines(), 0);
    loop {
        let goes_on = chunks.next(&mut chunk, usize::MAX)?;
        body.extend(if goes_on { chunk.bytes() } else { &[] });
        let is_due = !goes_on || chunk.caught_up || body.len() >= PIECE_BYTES;
        if is_due && !body[preamble.len()..].trim_ascii().is_empty() {
            let answer = server.json("POST", &route, ("text/plain", &body));
            take(
                answer
                    .with_context(|| format!("the rows from line {} on were refused", header + sent + 1))?,
                sent,
            )?;
            body.truncate(preamble.len());
            sent = chunks.lines() - header;
        }
        if !goes_on {
            return Ok(());
        }
    }
}

fn spec_of(context: &Context, server: &Client, name: &str) -> Result<Spec> {
    Ok(eddy_stream::read_export(&super::remote::export(context, server, name, None, false)?)?.0)
}

/// Sends the file to a server that has the model, if ids make that safe to do twice. Returns whether it did.
pub fn learn_through(
    context: &Context,
    server: &Client,
    args: &Learn,
    reading: &Reading,
    options: &Options,
) -> Result<bool> {
    let (route, mut spec) = (context.route(&args.name)?, spec_of(context, server, &args.name)?);
    let Options { id, label_window, default_target, threshold, positive, .. } = options;
    if spec.id.is_none() && id.is_none() && spec.label_window.is_none() && label_window.is_none() {
        return Ok(false);
    }
    let new_columns = check_agreement(&args.name, &spec, options)?;
    let is_other = |name: &String| ![id, &options.label_time].contains(&&Some(name.clone()));
    if args.run.predictions.is_some()
        || args.keep_for.is_some()
        || args.keep_size.is_some()
        || new_columns.keys().any(is_other)
    {
        let refusal = Refusal::new(
            "the rows go through the server, which writes no predictions and keeps its own settings",
        );
        return Err(refusal
            .hint("leave out --predictions, --keep-for and --keep-size, and name new columns with PUT")
            .into());
    }
    let text = |value: &Option<eddy_core::spec::Setting>| value.as_ref().map(ToString::to_string);
    let changes = json!({
        "id": id, "ignore": options.label_time.as_slice(), "label_window": label_window.map(|window| format!("{:#}", window.0)),
        "default_target": text(default_target), "positive": text(positive), "threshold": threshold,
        "guard": args.guard.or(options.guard), "hold": args.hold.or(options.hold),
    });
    spec.columns.extend(new_columns);
    reading.named(labelling::adopt_labelling(&mut spec, options))?;
    if spec.id.is_none() {
        let refusal =
            Refusal::new("a served model with a label window needs to know the file's column of ids");
        return Err(refusal.hint("name it with --id").into());
    }
    server.json("PUT", &route, (JSON, changes.to_string().as_bytes()))?;
    let (input, _) = reading.open_with_spec(Some(spec.clone()), options)?;
    let parser = reading.named(input.parser(&spec, Purpose::Learn))?;
    let (mut watch, mut traffic) = (Watch::new(reading.origin.to_string(), None), Traffic::default());
    let query = json!({ "as_of": as_of(context, reading, &spec)? });
    send((server, format!("{route}/learn"), query), (input, parser), |counts, lines| {
        let Traffic { events, waiting, duplicates, labels: [labels, ..], .. } = &mut traffic;
        for (key, total) in
            [("events", events), ("waiting", waiting), ("duplicates", duplicates), ("labels", labels)]
        {
            *total += counts[key].as_u64().unwrap_or_default();
        }
        for one in counts["rejections"].as_array().into_iter().flatten() {
            let (event, reason) =
                (one["event"].as_u64().unwrap_or_default(), one["reason"].as_str().unwrap_or_default());
            eddy_stream::Observer::rejected(
                &mut watch,
                event,
                one["line"].as_u64().map(|line| line + lines),
                reason,
            );
        }
        Ok(())
    })?;
    watch.finish(traffic.rows(), reading.options.follow)?;
    tell_of(&traffic);
    context.relay(server, "GET", &route, (JSON, &[]))?;
    reading.check_finished().map(|()| true)
}

pub fn label(context: &Context, Label { name, value, input }: &Label) -> Result<()> {
    let (reading, mut all) = (Reading::new(input)?, Labelled::default());
    let open = |spec: &Spec| reading.open(&[spec.id.as_deref().unwrap_or(labelling::ID), &spec.target]);
    if let Some(server) = context.server_for(name)? {
        let spec = spec_of(context, &server, name)?;
        let input = open(&spec)?;
        let parser = reading.named(input.parser_of_labels(&spec, value.is_some()))?;
        let route = format!("{}/label", context.route(name)?);
        send((&server, route, json!({ "value": value })), (input, parser), |some, lines| {
            serde_json::from_value(some).map(|some| all.extend(some, lines)).map_err(Into::into)
        })?;
    } else {
        let (mut stored, mut watch) = (context.open(name, Access::Write)?, Watch::new(name.clone(), None));
        all = reading.named(stored.label(open(&stored.ledger().spec)?, value.as_deref(), &mut watch))?;
        // The rest of an interrupted file may hold labels for those that are due.
        stored.tend(reading.check_finished().is_ok(), std::time::Duration::MAX, &mut watch)?;
        stored.commit()?;
        eddy_stream::Observer::progress(&mut watch, 0, None, true)?;
    }
    let Labelled { accepted, repeated, late, unknown, rejected, .. } = all;
    for one in all.rejections.iter().take(10) {
        tell(format_args!(
            "rejected a row{}: {}",
            one.line.map_or(String::new(), |line| format!(", line {line}")),
            one.reason
        ));
    }
    context.show(&all, |_| {
        let [accepted, repeated, late, unknown, rejected] = [accepted, repeated, late, unknown, rejected].map(count);
        vec![format!("labels: {accepted} accepted, {repeated} repeated, {late} late, {unknown} unknown, {rejected} rejected")]
    })?;
    let rows = accepted + repeated + late + unknown + rejected;
    match all.rejections.first() {
        Some(first) if 2 * rejected > rows => {
            Err(mostly_rejected(&reading.origin.to_string(), rejected, rows, &first.reason).into())
        }
        _ if unknown == rows && rows > 0 => anyhow::bail!("`{name}` knows none of these ids"),
        _ => reading.check_finished(),
    }
}
