//! What applications call: predict, learn, and labels that come late.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;
use eddy_core::spec::DateOrder;
use eddy_core::{Kind, Spec, Task, learners};
use eddy_formats::value::{DecimalMark, is_missing};
use eddy_formats::write::shortened;
use eddy_formats::{Format, Input, ReadOptions, listed};
use eddy_stream::delivery::{Answer, Id, Joined};
use eddy_stream::orders::NumberOrText;
use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use utoipa::{IntoParams, ToSchema};

use super::App;
use super::request::{Name, Query, json, parse, read_bulk, read_small};
use super::schemas::{Prediction, Target};
use crate::model::{Counts, Event, Handle, Join};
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
        .map(|id| Id::of(&id))
        .ok_or_else(|| Problem::unusable("an `id` cannot be empty"))
}

/// A line of JSON Lines, so that an event is read just as a file's row is.
fn line_of(features: &str) -> Result<Vec<u8>, Problem> {
    if !features.starts_with('{') {
        return Err(Problem::unusable("`features` must be an object"));
    }
    // In valid JSON a raw line end is only ever space.
    Ok(features
        .bytes()
        .map(|byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte })
        .chain(*b"\n")
        .collect())
}

/// Many labels come as a list of those that apply, or as an object in which one that is left out is not known.
fn line_with_labels(spec: &Spec, features: &str, target: &RawValue) -> Result<Vec<u8>, Problem> {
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
    let given: Vec<_> =
        given.into_iter().filter_map(|(name, flag)| Some((name, to_raw_value(&flag).ok()?))).collect();
    let mut members: BTreeMap<String, &RawValue> =
        serde_json::from_str(features).map_err(|_| Problem::unusable("`features` must be an object"))?;
    members.extend(given.iter().map(|(name, flag)| (name.clone(), &**flag)));
    line_of(&serde_json::to_string(&members).unwrap_or_default())
}

/// `target` wins over a feature of that name, as when a whole row was sent with its label still empty.
fn labelled_line(handle: &Handle, features: &str, target: &RawValue) -> Result<Vec<u8>, Problem> {
    let spec = handle.view.spec();
    if spec.task == Task::Multilabel {
        return line_with_labels(&spec, features, target);
    }
    let word = serde_json::from_str::<String>(target.get());
    if target.get().starts_with(['{', '[']) || is_missing(word.as_deref().unwrap_or(target.get()).trim()) {
        return Err(Problem::unusable(
            "`target` must be a number, a boolean or a string, and not one that means missing",
        ));
    }
    let name = spec.target.clone();
    let key = Value::from(name.as_str()).to_string();
    if (features.contains(&key) || features.contains('\\'))
        && let Ok(mut members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(features)
        && members.insert(name, target).is_some()
    {
        return line_of(&serde_json::to_string(&members).unwrap_or_default());
    }
    let line = line_of(features)?;
    let comma: &[u8] = if line[1..].trim_ascii() == b"}" { b"" } else { b"," };
    Ok([b"{", key.as_bytes(), b":", target.get().as_bytes(), comma, &line[1..]].concat())
}

/// A request none of whose events could be used has failed.
pub fn counted(counts: Counts) -> Result<Response, Problem> {
    match counts.rejections.first() {
        Some(first) if counts.rejected == counts.events && counts.duplicates == 0 => {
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
    let (joins, Question { features, id }) = (handle.joins()?, parse(&body)?);
    let (answer, task, version) = handle.view.predict(&line_of(features.get())?)?;
    let response = match id.map(id_of).transpose()? {
        None => predicted(&answer, task, version),
        Some(id) => {
            let (asked, kept) = (Timestamp::now(), answer.clone().shortened());
            let join = joins
                .open(Join { id, asked, features: features.get().into(), answer: kept, version })
                .await?;
            predicted(if join.asked == asked { &answer } else { &join.answer }, task, join.version)
        }
    };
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
    let text = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    if text(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the body cannot be compressed"));
    }
    let format = bulk.format.or_else(|| {
        match text(header::CONTENT_TYPE)?.to_ascii_lowercase().split(';').next()?.trim() {
            "text/csv" => Some(Format::Csv),
            "text/tab-separated-values" => Some(Format::Tsv),
            "application/x-ndjson" | "application/jsonl" => Some(Format::JsonLines),
            _ => None,
        }
    });
    let key =
        bulk.id.clone().or_else(|| text(header::HeaderName::from_static("idempotency-key")).map(Into::into));
    let key = key.map(id_of).transpose()?;
    if format.is_some() {
        let options = ReadOptions {
            format,
            decimal: bulk.decimal,
            date_order: bulk.date_order,
            ..ReadOptions::default()
        };
        return learn_rows(&models, &handle, body, options, key).await;
    }
    counted(handle.learn(event_of(&handle, &read_small(&models, body).await?, key)?).await?)
}

fn event_of(handle: &Handle, example: &[u8], key: Option<Id>) -> Result<Event, Problem> {
    let Example { features, target, id } = parse(example)?;
    let line = match target {
        Some(target) => labelled_line(handle, features.get(), target)?,
        None if learners::learns_unlabelled(&handle.view.spec()) => line_of(features.get())?,
        None => {
            return Err(Problem::unusable("`target` is missing, and this model learns nothing without one"));
        }
    };
    Ok(Event { line, id: id.map(id_of).transpose()?.or(key), joined: None })
}

/// Lines that are each the body of a single event. If one is malformed, none is learned.
fn examples_in(handle: &Handle, body: &[u8], key: Option<Id>) -> Result<Vec<(u64, Event)>, Problem> {
    let key = key.map(|key| key.with(body));
    let example = |(number, line): (u64, &[u8])| {
        let event = event_of(handle, line, key.map(|key| key.with(&number.to_le_bytes())));
        event
            .map(|event| (number, event))
            .map_err(|problem| Problem::unusable(format!("line {number}: {problem}")))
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
    options: ReadOptions,
    id: Option<Id>,
) -> Result<Response, Problem> {
    let ((body, _room), spec) = (read_bulk(models, body).await?, handle.view.spec());
    let is_example =
        |(_, line)| parse(line).is_ok_and(|example: Example| example.features.get().starts_with('{'));
    if options.format == Some(Format::JsonLines) && lines(&body).next().is_some_and(is_example) {
        let (model, body) = (handle.clone(), body.clone());
        return counted(
            handle.learn_examples(blocking(move || examples_in(&model, &body, id)).await?).await?,
        );
    }
    let input = blocking(move || {
        // Apart from the ids of single events, which often count from 1 too.
        let ids = id.map(|id| [id.with(b""), id.with(&body)]);
        let input = Input::of(body, &options, &spec.column_names());
        Ok((input.map_err(|error| Problem::unusable(format!("the body cannot be used: {error}")))?, ids))
    });
    let (input, ids) = input.await?;
    counted(handle.learn_rows(input, ids).await?)
}

/// Give the label for an earlier prediction. It is scored as it was served, and learned now.
#[utoipa::path(post, path = "/v1/models/{name}/label", params(Name), request_body = LateLabel, responses((status = 200, body = Counts)))]
pub async fn label(State(models): App, Name(name): Name, body: Body) -> Result<Response, Problem> {
    let (handle, body) = (models.get(&name).await?, read_small(&models, body).await?);
    let LateLabel { id, target } = parse(&body)?;
    let id = id_of(id)?;
    // With no join, only the learner can tell a retry from an id that was never used.
    let (line, joined) = match handle.joins()?.find(id).await? {
        None => (Vec::new(), None),
        Some(join) => {
            let joined = Joined { answer: join.answer.clone(), asked: join.asked, quarantine: None };
            (labelled_line(&handle, &join.features, target)?, Some(joined))
        }
    };
    counted(handle.learn(Event { line, id: Some(id), joined }).await?)
}
