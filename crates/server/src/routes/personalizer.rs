//! Azure Personalizer's rank, reward and activate calls, of its version 1.0, on any bandit.
//!
//! Its clients add `/personalizer/v1.0` to their endpoint, which is the model's URL.

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use eddy_bandit::{Ask, Question, Receipt, Reward};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::App;
use super::decisions::{answer, no_such_decision};
use super::request::{Name, json, parse, read_small};
use crate::problem::Problem;

pub const PREFIX: &str = "/v1/models/{name}/personalizer/v1.0";

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct RankRequest<'a> {
    #[serde(borrow)]
    #[schema(value_type = Option<Vec<Object>>)]
    context_features: Option<&'a RawValue>,
    actions: Vec<RankableAction<'a>>,
    excluded_actions: Option<Vec<String>>,
    event_id: Option<String>,
    defer_activation: Option<bool>,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct RankableAction<'a> {
    id: String,
    #[serde(borrow)]
    #[schema(value_type = Option<Vec<Object>>)]
    features: Option<&'a RawValue>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct RankResponse<'a> {
    ranking: Vec<RankedAction<'a>>,
    event_id: &'a str,
    reward_action_id: &'a str,
}

#[derive(Serialize, ToSchema)]
struct RankedAction<'a> {
    id: &'a str,
    probability: f64,
}

#[derive(Deserialize, ToSchema)]
struct RewardRequest {
    value: f64,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Event {
    name: String,
    event: String,
}

type EventPath = Result<Path<Event>, axum::extract::rejection::PathRejection>;

fn event_in(path: EventPath) -> Result<Event, Problem> {
    path.map(|Path(event)| event).map_err(|error| Problem::unusable(error.body_text()))
}

/// A problem as Personalizer's clients expect it.
pub fn error(problem: &Problem, route: &str) -> Response {
    let (status, code) = match problem.status {
        400 | 422 if route.ends_with("/rank") => (400, "InvalidRankRequest"),
        400 | 422 => (400, "BadRequest"),
        404 => (404, "ResourceNotFound"),
        status @ 500.. => (status, "InternalServerError"),
        status => (status, "BadRequest"),
    };
    let body = json(&serde_json::json!({ "error": { "code": code, "message": problem.detail } }));
    (StatusCode::from_u16(status).unwrap_or_default(), body).into_response()
}

/// Personalizer's rank call.
#[utoipa::path(post, path = "/v1/models/{name}/personalizer/v1.0/rank", params(Name), request_body = RankRequest, responses((status = 201, body = RankResponse)))]
pub async fn rank(State(models): App, Name(name): Name, body: Body) -> Result<Response, Problem> {
    let (handle, body) = (models.get(&name).await?, read_small(&models, body).await?);
    let request: RankRequest = parse(&body)?;
    let barred: std::collections::HashSet<_> = request.excluded_actions.iter().flatten().collect();
    let (excluded, offered): (Vec<_>, Vec<_>) =
        request.actions.iter().partition(|action| barred.contains(&action.id));
    let Some(first) = offered.first() else { return Err(Problem::unusable("no action is left to rank")) };
    let mut question = Question::of(request.context_features.as_ref(), &offered)?;
    (question.is_loose, question.is_deferred) = (true, request.defer_activation == Some(true));
    question.excluded = excluded.into_iter().map(|action| action.id.clone()).collect();
    // As in Personalizer's apprentice mode, the application's own choice is the first.
    let is_apprentice = handle.view.spec().bandit.is_some_and(|terms| terms.rollout < 1.0);
    let ask = Ask::<()> {
        id: request.event_id.filter(|id| !id.is_empty()).map(Into::into),
        baseline_action: is_apprentice.then(|| first.id.as_str().into()),
        ..Ask::default()
    };
    let decision = answer(&handle, question, &ask).await?;
    let excluded = decision.question.excluded.iter().map(|id| (id.as_str(), 0.0));
    let mut ranking: Vec<_> = decision
        .probabilities()
        .chain(excluded)
        .map(|(id, probability)| RankedAction { id, probability })
        .collect();
    let merit = |ranked: &RankedAction| if ranked.id == decision.action() { 2.0 } else { ranked.probability };
    ranking.sort_by(|left, right| merit(right).total_cmp(&merit(left)));
    let ranked = RankResponse { ranking, event_id: &decision.id, reward_action_id: decision.action() };
    Ok((StatusCode::CREATED, json(&ranked)).into_response())
}

/// The clients take any other status for an error, which a late or repeated call is not there.
fn acknowledge(receipt: Receipt) -> Result<StatusCode, Problem> {
    if receipt == Receipt::Unknown { Err(no_such_decision()) } else { Ok(StatusCode::NO_CONTENT) }
}

/// Personalizer's reward call.
#[utoipa::path(post, path = "/v1/models/{name}/personalizer/v1.0/events/{event}/reward", operation_id = "reward_event", params(Event), request_body = RewardRequest, responses((status = 204)))]
pub async fn reward(State(models): App, path: EventPath, body: Body) -> Result<StatusCode, Problem> {
    let Event { name, event } = event_in(path)?;
    let (handle, RewardRequest { value }) =
        (models.get(&name).await?, parse(&read_small(&models, body).await?)?);
    let credit = handle.view.serve(|server| server.credit(&Reward::new(&event, value)))?;
    acknowledge(handle.reward(credit).await?)
}

/// Personalizer's activate call, for a rank whose activation was deferred.
#[utoipa::path(post, path = "/v1/models/{name}/personalizer/v1.0/events/{event}/activate", params(Event), responses((status = 204)))]
pub async fn activate(State(models): App, path: EventPath) -> Result<StatusCode, Problem> {
    let Event { name, event } = event_in(path)?;
    let handle = models.get(&name).await?;
    handle.check_task(true)?;
    acknowledge(handle.activate(event).await?)
}
