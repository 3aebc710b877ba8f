//! What applications ask of a bandit: a decision, its reward, and a preference.

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use eddy_bandit::{Ask, Decision, Preference, Question, Receipt, Reward};
use jiff::Timestamp;
use serde_json::value::RawValue;

use super::events::{counted, id_of};
use super::request::{Name, json, parse, read_small};
use super::{App, schemas};
use crate::model::{Counts, Event, Handle};
use crate::problem::Problem;

/// Returns once the decision is on disk.
pub async fn answer<J>(handle: &Handle, question: Question, ask: &Ask<J>) -> Result<Decision, Problem> {
    handle.check_task(true)?;
    let decision = handle.view.serve(|server| server.answer(question, ask, Timestamp::now()))?;
    let decision = handle.decide(decision).await?;
    handle.predictions.inc();
    Ok(decision)
}

pub fn no_such_decision() -> Problem {
    Problem::new(
        StatusCode::NOT_FOUND,
        "the id is unknown: no decision has it, or its window closed long ago",
    )
}

/// Choose an action. The answer comes once it is on disk, and the same id gets the same answer.
#[utoipa::path(post, path = "/v1/models/{name}/decide", params(Name), request_body = schemas::Ask, responses((status = 200, body = schemas::Decision)))]
pub async fn decide(State(models): App, Name(name): Name, body: Body) -> Result<Response, Problem> {
    let (handle, body) = (models.get(&name).await?, read_small(&models, body).await?);
    let ask: Ask<&RawValue> = parse(&body)?;
    let question = Question::of(ask.context.as_ref(), &ask.actions)?;
    Ok(json(&answer(&handle, question, &ask).await?.answer()))
}

/// Report what a decision brought. It is learned when the decision's window closes.
#[utoipa::path(post, path = "/v1/models/{name}/reward", params(Name), request_body = schemas::Reward, responses((status = 200, body = schemas::Receipt)))]
pub async fn reward(State(models): App, Name(name): Name, body: Body) -> Result<Response, Problem> {
    let (handle, body) = (models.get(&name).await?, read_small(&models, body).await?);
    handle.check_task(true)?;
    let reward = parse::<Reward<&RawValue>>(&body)?;
    match handle.reward(handle.view.serve(|server| server.credit(&reward))?).await? {
        Receipt::Unknown => Err(no_such_decision()),
        Receipt::Late => Err(Problem::new(
            StatusCode::GONE,
            "the reward is late: its window has closed, so it is counted and not learned",
        )),
        status => Ok(json(&schemas::Receipt { id: &reward.id.0, status: status.name() })),
    }
}

/// Say that one action was better than another. It is learned now.
#[utoipa::path(post, path = "/v1/models/{name}/prefer", params(Name), request_body = schemas::Preference, responses((status = 200, body = Counts)))]
pub async fn prefer(State(models): App, Name(name): Name, body: Body) -> Result<Response, Problem> {
    let (handle, body) = (models.get(&name).await?, read_small(&models, body).await?);
    let preference: Preference<&RawValue> = parse(&body)?;
    let line = handle.view.serve(|server| server.line_of(&preference))?;
    let id = preference.id.map(|id| id_of(id.0)).transpose()?;
    counted(handle.learn(Event { line, id }).await?)
}
