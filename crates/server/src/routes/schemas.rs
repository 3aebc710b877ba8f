//! For the OpenAPI document: the shapes of bodies whose types belong to other crates.

#![expect(dead_code, reason = "only their shapes are used")]

use std::collections::BTreeMap;

use eddy_stream::orders::NumberOrText;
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

/// For many labels, a list of those that apply or an object with 0 or 1 for each.
#[derive(Deserialize, serde::Serialize, ToSchema)]
#[serde(untagged)]
pub enum Target {
    One(Label),
    Listed(Vec<String>),
    Each(BTreeMap<String, Label>),
}

#[derive(Deserialize, serde::Serialize, ToSchema)]
#[serde(untagged)]
pub enum Prediction {
    One(Label),
    Many(Vec<Label>),
}

#[derive(Deserialize, serde::Serialize, ToSchema)]
#[serde(untagged)]
pub enum Columns {
    One(String),
    Many(Vec<String>),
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

/// The keys are those of the flags. A new model needs `task`, and `target` if it is to learn one.
#[derive(Default, Deserialize, serde::Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    #[schema(
        pattern = "^(classify|regress|multilabel|cluster|anomaly|reduce|decide)$",
        example = "classify"
    )]
    task: Option<String>,
    #[schema(example = "returned")]
    target: Option<Columns>,
    learner: Option<String>,
    set: BTreeMap<String, Label>,
    #[schema(pattern = "^(online|(frozen|refit):[1-9][0-9]{0,6})$")]
    update: Option<String>,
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
    /// The column by which an event is known again, and found by its label.
    id: Option<String>,
    /// How long every event waits before it is learned, with its label or else `default_target`.
    #[schema(example = "7d")]
    label_window: Option<String>,
    default_target: Option<Label>,
    /// A column that is journalled and not learned from. `eval` and `compare` wait for the time in it.
    label_time: Option<String>,
    #[schema(exclusive_minimum = 0, exclusive_maximum = 1)]
    threshold: Option<f64>,
    action: Option<String>,
    reward: Option<String>,
    probability: Option<String>,
    #[schema(pattern = "^(squarecb|epsilon|softmax|ucb|thompson|gradient)$")]
    explorer: Option<String>,
    #[schema(example = "10m")]
    reward_window: Option<String>,
    /// A number, or `none` to learn nothing from a decision that gets no reward.
    default_reward: Option<Label>,
    #[schema(pattern = "^(first|sum)$")]
    rewards: Option<String>,
    #[schema(minimum = 0, maximum = 1)]
    rollout: Option<f64>,
}

#[derive(ToSchema)]
pub struct Action {
    id: NumberOrText,
    #[schema(value_type = Option<Object>)]
    features: (),
    /// It is taken off the action's reward.
    cost: Option<f64>,
}

#[derive(ToSchema)]
pub struct Ask {
    #[schema(value_type = Option<Object>)]
    context: (),
    #[schema(min_items = 1)]
    actions: Vec<Action>,
    id: Option<NumberOrText>,
    /// What your own rule would choose.
    baseline_action: Option<NumberOrText>,
    /// How many actions to rank.
    #[schema(minimum = 1, maximum = 32)]
    top: Option<u32>,
}

#[derive(ToSchema)]
pub struct Ranked {
    action: String,
    probability: f64,
}

#[derive(ToSchema)]
pub struct Decision {
    id: String,
    action: String,
    probability: f64,
    probabilities: BTreeMap<String, f64>,
    /// With `top`: each slot's action, and its probability given those above it.
    ranking: Option<Vec<Ranked>>,
    version: u64,
}

#[derive(ToSchema)]
pub struct Next {
    #[schema(value_type = Object)]
    context: (),
    actions: Option<Vec<Action>>,
}

#[derive(ToSchema)]
pub struct Reward {
    id: NumberOrText,
    reward: f64,
    /// Which of a ranked list's actions it is for: by its place from 0, or by its id.
    slot: Option<u32>,
    action: Option<NumberOrText>,
    /// In an episode that goes on, what the action led to.
    next: Option<Next>,
    /// Where rewards are summed, a retry with the same one is added once.
    reward_id: Option<NumberOrText>,
}

#[derive(serde::Serialize, ToSchema)]
pub struct Receipt<'a> {
    pub id: &'a str,
    /// `accepted`, or `repeated` if an earlier reward stands.
    pub status: &'a str,
}

#[derive(ToSchema)]
pub struct Preference {
    #[schema(value_type = Option<Object>)]
    context: (),
    better: Action,
    worse: Action,
    /// A retry with the same id is learned once.
    id: Option<NumberOrText>,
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
    let foreign = json!({ "description": "Personalizer's error object", "content": { "application/json": { "schema": { "type": "object" } } } });
    for (path, methods) in document["paths"].as_object_mut().into_iter().flatten() {
        for operation in methods.as_object_mut().into_iter().flat_map(|methods| methods.values_mut()) {
            operation["responses"]["default"] =
                if path.starts_with(super::PERSONALIZER) { &foreign } else { &problem }.clone();
        }
    }
    document
}
