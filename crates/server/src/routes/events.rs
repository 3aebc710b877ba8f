//! What applications call: predict, learn, and labels that come late.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;
use eddy_core::spec::DateOrder;
use eddy_core::{Kind, Spec, Task, learners};
use eddy_formats::value::{DecimalMark, Notation, is_missing};
use eddy_formats::write::shortened;
use eddy_formats::{Format, listed};
use eddy_stream::delivery::{Answer, Id};
use eddy_stream::late::Labelled;
use eddy_stream::orders::NumberOrText;
use eddy_stream::waitlist::{Wait, write_with_members};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::App;
use super::request::{Name, Query, json, parse, read_bulk, read_small};
use super::schemas::{Prediction, Target};
use crate::model::{Counts, Event, Handle, Rows, Said};
use crate::models::{Models, blocking};
use crate::problem::Problem;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Question<'a> {
    #[serde(borrow)]
    #[schema(value_type = Object)]
    features: &'a RawValue,
    /// Keeps the prediction, for a label to be joined to it.
    id: Option<NumberOrText>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Example<'a> {
    #[serde(borrow)]
    #[schema(value_type = Object)]
    features: &'a RawValue,
    /// A learner that learns unlabelled rows needs none.
    #[schema(value_type = Option<Target>)]
    target: Option<&'a RawValue>,
    /// A retry with the same id is learned once.
    id: Option<NumberOrText>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct LateLabel<'a> {
    id: NumberOrText,
    #[serde(borrow)]
    #[schema(value_type = Target)]
    target: &'a RawValue,
}

/// For many rows.
#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct Bulk {
    /// A retry with the same id and body is learned once. `Idempotency-Key` does the same.
    id: Option<String>,
    /// csv, tsv, jsonl, vw, libsvm or dsjson, in place of the content type.
    #[param(value_type = Option<String>)]
    format: Option<Format>,
    /// point or comma.
    #[param(value_type = Option<String>)]
    decimal: Option<DecimalMark>,
    /// dmy or mdy.
    #[param(value_type = Option<String>)]
    date_order: Option<DateOrder>,
    /// With a label window: the moment up to which the rows' labels are known, if that is not now.
    #[param(value_type = Option<String>)]
    as_of: Option<Timestamp>,
    /// For labels: the one that every id gets.
    value: Option<String>,
}

impl Bulk {
    /// That of the body, if it is many rows.
    fn format(&self, headers: &HeaderMap) -> Result<Option<Format>, Problem> {
        if header_text(headers, header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the body cannot be compressed"));
        }
        Ok(self.format.or_else(|| {
            match header_text(headers, header::CONTENT_TYPE)?.to_ascii_lowercase().split(';').next()?.trim() {
                "text/csv" => Some(Format::Csv),
                "text/tab-separated-values" => Some(Format::Tsv),
                "application/x-ndjson" | "application/jsonl" => Some(Format::JsonLines),
                _ => None,
            }
        }))
    }
}

fn header_text(headers: &HeaderMap, name: header::HeaderName) -> Option<String> {
    headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into())
}

#[derive(Serialize, ToSchema)]
struct Predicted<'a> {
    /// A class, or null while the model knows none; a number; a cluster; a list of labels or of coordinates.
    #[schema(value_type = Option<Prediction>)]
    prediction: Value,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_map")]
    #[schema(value_type = Option<BTreeMap<String, f64>>)]
    probabilities: Option<&'a [(String, f64)]>,
    /// From an autoencoder: values for the numeric columns that were missing.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_map")]
    #[schema(value_type = Option<BTreeMap<String, f64>>)]
    filled: Option<&'a [(String, f64)]>,
    /// The newest version, or during an incident the one that answered.
    version: u64,
}

fn as_map<S: Serializer>(pairs: &Option<&[(String, f64)]>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.unwrap_or_default().iter().map(|(class, chance)| (class, chance)))
}

fn predicted(answer: &Answer, task: Task, version: u64) -> Response {
    let probabilities =
        matches!(task, Task::Classify | Task::Multilabel).then_some(&answer.probabilities[..]);
    let filled = Some(&answer.filled[..]).filter(|filled| !filled.is_empty());
    json(&Predicted { prediction: answer.prediction(task), probabilities, filled, version })
}

pub fn id_of(id: impl ToString) -> Result<Id, Problem> {
    // A caller whose ids are all empty by mistake would have one event learned, and no error.
    Some(id.to_string())
        .filter(|id| !id.is_empty())
        .map(Id::of)
        .ok_or_else(|| Problem::unusable("an `id` cannot be empty"))
}

/// Each a name and its JSON.
type Members = Vec<(String, String)>;

/// A line of JSON Lines, so that an event is read just as a file's row is. `members` win over features
/// of their names, as when a whole row was sent with its label still empty.
fn line_of(features: &str, members: &[(String, String)]) -> Result<Vec<u8>, Problem> {
    if !features.starts_with('{') {
        return Err(Problem::unusable("`features` must be an object"));
    }
    let (mut line, members): (_, Vec<_>) = (
        Vec::with_capacity(features.len() + 64),
        members.iter().map(|(name, json)| (&**name, &**json)).collect(),
    );
    write_with_members(&mut line, features, &members);
    // In valid JSON a raw line end is only ever space.
    line.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
    line.push(b'\n');
    Ok(line)
}

/// The id as the model knows it. With a column of ids, it is also a cell of that column.
fn id_for(spec: &Spec, id: Option<NumberOrText>) -> Result<(Option<Id>, Members), Problem> {
    let (Some(column), Some(id)) = (&spec.id, &id) else {
        return Ok((id.map(id_of).transpose()?, Vec::new()));
    };
    let text = id.to_string();
    Ok((Some(id_of(Notation::default().word(&text))?), vec![(column.clone(), Value::from(text).to_string())]))
}

/// Many labels come as a list of those that apply, or as an object in which one that is left out is not known.
fn many_targets(spec: &Spec, target: &RawValue) -> Result<Members, Problem> {
    let labels = || spec.columns_of(Kind::Target);
    let given: BTreeMap<String, Value> = match serde_json::from_str::<Vec<String>>(target.get()) {
        Ok(names) => {
            let absent = labels().map(|label| (label.into(), 0.into()));
            absent.chain(names.into_iter().map(|name| (name, 1.into()))).collect()
        }
        Err(_) => serde_json::from_str(target.get()).map_err(|_| {
            Problem::unusable(
                "`target` must be a list of the labels that apply, or an object with 0 or 1 for each",
            )
        })?,
    };
    if let Some(stranger) = given.keys().find(|name| labels().all(|label| label != *name)) {
        return Err(Problem::unusable(format!(
            "`{}` is not a label; they are {}",
            shortened(stranger, 60),
            listed(labels())
        )));
    }
    Ok(given.into_iter().map(|(name, flag)| (name, flag.to_string())).collect())
}

/// The cells that `target` stands for.
fn targets(spec: &Spec, target: &RawValue) -> Result<Members, Problem> {
    if spec.task == Task::Multilabel {
        return many_targets(spec, target);
    }
    let word = serde_json::from_str::<String>(target.get());
    if target.get().starts_with(['{', '[']) || is_missing(word.as_deref().unwrap_or(target.get()).trim()) {
        return Err(Problem::unusable(
            "`target` must be a number, a boolean or a string, and not one that means missing",
        ));
    }
    Ok(vec![(spec.target.clone(), target.get().into())])
}

/// A request none of whose events could be used has failed.
pub fn counted(counts: Counts) -> Result<Response, Problem> {
    match counts.rejections.first() {
        Some(first) if counts.rejected == counts.events && counts.duplicates + counts.waiting == 0 => {
            Err(Problem::unusable(match counts.events {
                1 => format!("event {} is rejected: {}", first.event, first.reason),
                rows => format!("all {rows} rows are rejected, the first because {}", first.reason),
            }))
        }
        _ => Ok(json(&counts)),
    }
}

/// Predict one event.
#[utoipa::path(post, path = "/v1/models/{name}/predict", params(Name), request_body = Question, responses((status = 200, body = Predicted)))]
pub async fn predict(State(models): App, Name(name): Name, body: Body) -> Result<Response, Problem> {
    let (handle, body) = (models.get(&name).await?, read_small(&models, body).await?);
    handle.check_task(false)?;
    let (Question { features, id }, spec) = (parse(&body)?, handle.view.spec());
    let (id, cell) = id_for(&spec, id)?;
    let line = line_of(features.get(), &cell)?;
    let Said { mut answer, mut version, id: in_column, has_learned } = handle.view.predict(&line)?;
    if let Some(id) = id.or(in_column) {
        // For a whole window nothing may have been learned, and there is no model to judge by such answers.
        let kept = (has_learned || spec.label_window.is_none()).then(|| answer.clone().shortened());
        let features = String::from_utf8_lossy(line.trim_ascii_end()).into();
        let wait = Wait { asked: Timestamp::now(), happened: None, features, answer: kept, version };
        if let Some(earlier) = handle.wait(id, wait.clone()).await? {
            let is_corrected = earlier.features != wait.features
                && handle.view.covers_waiting()
                && handle.correct(id, wait).await?;
            if let Some(told) = earlier.answer.filter(|_| !is_corrected) {
                (answer, version) = (told, earlier.version);
            }
        }
    }
    let response = predicted(&answer, spec.task, version);
    handle.predictions.inc();
    Ok(response)
}

/// Learn one event, or many rows. The answer comes once they are on disk.
#[utoipa::path(
    post,
    path = "/v1/models/{name}/learn",
    params(Name, Bulk),
    request_body(content((Example = "application/json"), (String = "text/csv"), (String = "application/x-ndjson"))),
    responses((status = 200, body = Counts))
)]
pub async fn learn(
    State(models): App,
    Name(name): Name,
    Query(bulk): Query<Bulk>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    let handle = models.get(&name).await?;
    let key =
        bulk.id.clone().or_else(|| header_text(&headers, header::HeaderName::from_static("idempotency-key")));
    match bulk.format(&headers)? {
        Some(format) => {
            learn_rows(&models, &handle, body, (format, &bulk), key.map(id_of).transpose()?).await
        }
        None => {
            let body = read_small(&models, body).await?;
            counted(handle.learn(event_of(&handle.view.spec(), &body, key.map(NumberOrText::Text))?).await?)
        }
    }
}

fn event_of(spec: &Spec, example: &[u8], key: Option<NumberOrText>) -> Result<Event, Problem> {
    let Example { features, target, id } = parse(example)?;
    // A request's key must not take the place of the id in a row.
    let (id, mut members) = match (id, key) {
        (None, Some(key)) if spec.id.is_some() => (Some(id_of(key)?), Vec::new()),
        (id, key) => id_for(spec, id.or(key))?,
    };
    match target {
        Some(target) => members.extend(targets(spec, target)?),
        None if learners::learns_unlabelled(spec)
            || spec.id.is_some()
            || id.and(spec.label_window).is_some() => {}
        None => {
            return Err(Problem::unusable("`target` is missing, and this model learns nothing without one"));
        }
    }
    Ok(Event { line: line_of(features.get(), &members)?, id })
}

/// Lines that are each the body of a single event. If one is malformed, none is learned.
fn examples_in(spec: &Spec, body: &[u8], key: Option<Id>) -> Result<(Vec<u64>, Vec<Event>), Problem> {
    let key = key.map(|key| key.with(body));
    let example = |(number, line): (u64, &[u8])| {
        let event = event_of(spec, line, None)
            .map_err(|problem| Problem::unusable(format!("line {number}: {problem}")))?;
        Ok((number, Event { id: event.id.or(key.map(|key| key.with(&number.to_le_bytes()))), ..event }))
    };
    lines(body).map(example).collect()
}

fn lines(body: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    (1..).zip(body.split(|&byte| byte == b'\n')).filter(|(_, line)| !line.trim_ascii().is_empty())
}

async fn learn_rows(
    models: &Models,
    handle: &Arc<Handle>,
    body: Body,
    (format, bulk): (Format, &Bulk),
    id: Option<Id>,
) -> Result<Response, Problem> {
    let ((body, _room), spec) = (read_bulk(models, body).await?, handle.view.spec());
    let is_example =
        |(_, line)| parse(line).is_ok_and(|example: Example| example.features.get().starts_with('{'));
    if format == Format::JsonLines && lines(&body).next().is_some_and(is_example) {
        return counted(handle.learn_examples(blocking(move || examples_in(&spec, &body, id)).await?).await?);
    }
    let rows = Rows { body, format, decimal: bulk.decimal, date_order: bulk.date_order };
    // Apart from the ids of single events, which often count from 1 too.
    let (ids, rows) = blocking(move || Ok((id.map(|id| [id.with(b""), id.with(&rows.body)]), rows))).await?;
    counted(handle.learn_rows(rows, ids, bulk.as_of).await?)
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum LabelAnswer {
    One(Counts),
    Many(Labelled),
}

/// Give the label for an earlier prediction, or many as rows of ids and targets. Each is scored as it was served.
#[utoipa::path(
    post,
    path = "/v1/models/{name}/label",
    params(Name, Bulk),
    request_body(content((LateLabel = "application/json"), (String = "text/csv"), (String = "application/x-ndjson"))),
    responses((status = 200, body = LabelAnswer))
)]
pub async fn label(
    State(models): App,
    Name(name): Name,
    Query(bulk): Query<Bulk>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    let handle = models.get(&name).await?;
    let spec = handle.check_task(false).map(|()| handle.view.spec())?;
    if let Some(format) = bulk.format(&headers)? {
        let (body, _room) = read_bulk(&models, body).await?;
        let rows = Rows { body, format, decimal: bulk.decimal, date_order: bulk.date_order };
        return Ok(json(&LabelAnswer::Many(handle.label_rows(rows, bulk.value).await?)));
    }
    let body = read_small(&models, body).await?;
    let LateLabel { id, target } = parse(&body)?;
    let label = Event { line: line_of("{}", &targets(&spec, target)?)?, id: id_for(&spec, Some(id))?.0 };
    let counts = handle.label(label).await?;
    if counts.rejected > 0 { counted(counts) } else { Ok(json(&LabelAnswer::One(counts))) }
}
