//! An operator's orders. Each takes its command's flags as keys.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use eddy_stream::erase::Erase;
use eddy_stream::orders::{
    Accept, Block, Order, Pause, Quarantine, Release, Resume, Rollback, Rollout, Snapshot, Threshold, Unblock,
};
use eddy_stream::text;

use super::App;
use super::console::{Previewing, preview};
use super::models::reading;
use super::request::{Form, Name, Query, parse, read_small};
use super::schemas::ModelState;
use crate::models::Models;
use crate::problem::Problem;

async fn carry_out(models: &Arc<Models>, name: &str, order: Order, form: &Form) -> Result<Response, Problem> {
    let (message, report) = match order.is_dry_run() {
        true => reading(models, name, move |stored| order.carry_out(stored)).await?,
        false => models.get(name).await?.order(order).await?,
    };
    Ok(form.show(&report, text::state, Some(message)))
}

macro_rules! route {
    ($summary:literal, $handler:ident, $path:literal, $order:ident) => {
        #[utoipa::path(post, path = $path, summary = $summary, params(Name, Form, Previewing), request_body = $order, responses((status = 200, body = ModelState)))]
        pub async fn $handler(State(models): App, Name(name): Name, Query(form): Query<Form>, Query(asked): Query<Previewing>, body: Body) -> Result<Response, Problem> {
            let order = Order::$order(parse(&read_small(&models, body).await?)?);
            if asked.preview { preview(&models, &name, order).await } else { carry_out(&models, &name, order, &form).await }
        }
    };
}

/// Remove the matching events for good. Writes wait meanwhile. The answer is a receipt that holds no values.
#[utoipa::path(post, path = "/v1/models/{name}/erase", params(Name, Form), request_body = Erase, responses((status = 200, body = Object)))]
pub async fn erase(
    State(models): App,
    Name(name): Name,
    Query(form): Query<Form>,
    body: Body,
) -> Result<Response, Problem> {
    let order: Erase = parse(&read_small(&models, body).await?)?;
    let asked = order.clone();
    reading(&models, &name, move |stored| asked.check(stored)).await?;
    let receipt = models.get(&name).await?.erase(order).await?;
    models.remove_copies_of(&name).await?;
    Ok(form.show(&receipt, |receipt| receipt.text(), None))
}

/// Close the model for a moment, so that a command on the same machine can take its lock. Predictions
/// go on, and writes are refused until that command ends.
#[utoipa::path(post, path = "/v1/models/{name}/lend", params(Name), responses((status = 204)))]
pub async fn lend(State(models): App, Name(name): Name) -> Result<StatusCode, Problem> {
    models.get(&name).await?.lend().await.map(|()| StatusCode::NO_CONTENT)
}

route!("Take past events out.", quarantine, "/v1/models/{name}/quarantine", Quarantine);
route!("Go back to a version or a time.", rollback, "/v1/models/{name}/rollback", Rollback);
route!("Lift a quarantine or undo a rollback.", release, "/v1/models/{name}/release", Release);
route!("Settle the open incidents as drift.", accept, "/v1/models/{name}/accept", Accept);
route!(
    "Set the share that a bandit's policy gets beside the rule.",
    rollout,
    "/v1/models/{name}/rollout",
    Rollout
);
route!(
    "Set the chance from which the positive class is the answer.",
    threshold,
    "/v1/models/{name}/threshold",
    Threshold
);
route!("Quarantine matching events as they arrive.", block, "/v1/models/{name}/block", Block);
route!("Let new events past a block.", unblock, "/v1/models/{name}/unblock", Unblock);
route!("Stop learning, while serving and journalling go on.", pause, "/v1/models/{name}/pause", Pause);
route!("Learn what came during a pause, and go on.", resume, "/v1/models/{name}/resume", Resume);
route!("Take a version now.", snapshot, "/v1/models/{name}/snapshot", Snapshot);
