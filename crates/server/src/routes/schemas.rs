//! For the OpenAPI document: the shapes of bodies whose types belong to other crates.

#![expect(dead_code, reason = "only their shapes are used")]

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;
use utoipa::openapi::OpenApi;

#[derive(Deserialize, serde::Serialize, ToSchema)]
#[serde(untagged)]
pub enum Label {
    Number(f64),
    Word(String),
    Flag(bool),
}

#[derive(Deserialize, serde::Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    min: Option<f64>,
    max: Option<f64>,
    #[serde(default)]
    allowed: Vec<Label>,
    #[serde(default)]
    required: bool,
}

/// The keys are those of the flags. A new model needs `task` and `target`.
#[derive(Default, Deserialize, serde::Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    #[schema(pattern = "^(classify|regress)$", example = "classify")]
    task: Option<String>,
    #[schema(example = "returned")]
    target: Option<String>,
    learner: Option<String>,
    set: BTreeMap<String, Label>,
    seed: Option<u64>,
    lag: Option<u32>,
    time: Option<String>,
    positive: Option<Label>,
    weight: Option<String>,
    baseline: Option<String>,
    #[schema(pattern = "^(dmy|mdy)$")]
    date_order: Option<String>,
    numeric: Vec<String>,
    categorical: Vec<String>,
    text: Vec<String>,
    ignore: Vec<String>,
    rules: BTreeMap<String, Rule>,
    #[schema(pattern = "^(off|alert|repair)$")]
    guard: Option<String>,
    hold: Option<u64>,
}

/// The object that `eddy status NAME --json` prints. These are its main keys.
#[derive(ToSchema)]
pub struct ModelState {
    events: u64,
    learned: u64,
    rejected: u64,
    fingerprint: String,
    metrics: BTreeMap<String, Option<f64>>,
    #[schema(value_type = Object)]
    baselines: (),
    version: u64,
    serving: u64,
    #[schema(value_type = Vec<Object>)]
    quarantines: (),
    #[schema(value_type = Vec<Object>)]
    incidents: (),
    /// What an order did.
    message: Option<String>,
}

/// Any route may answer with a problem.
pub fn with_problems(document: &OpenApi) -> Value {
    let mut document = serde_json::to_value(document).unwrap_or_default();
    let problem = json!({
        "description": "What is wrong",
        "content": { "application/problem+json": { "schema": { "$ref": "#/components/schemas/Problem" } } },
    });
    let paths = document["paths"].as_object_mut().into_iter().flat_map(|paths| paths.values_mut());
    for operation in paths.filter_map(Value::as_object_mut).flat_map(|methods| methods.values_mut()) {
        operation["responses"]["default"] = problem.clone();
    }
    document
}
