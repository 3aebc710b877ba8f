//! Faults on purpose: in a drill, or in a demo's traffic.

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use serde_json::json;
use utoipa::ToSchema;

use crate::drills::{self, DrillPlan};
use crate::problem::Problem;
use crate::routes::App;
use crate::routes::request::{Name, json, parse, read_small};

/// Start a drill: the scratch model `drill-NAME` learns this one's latest events, with a fault among them.
/// Its overview says how that goes.
#[utoipa::path(post, path = "/v1/models/{name}/drill", params(Name), request_body = DrillPlan, responses((status = 200, body = Object)))]
pub async fn drill(State(models): App, Name(name): Name, body: Body) -> Result<Response, Problem> {
    let plan = parse(&read_small(&models, body).await?)?;
    Ok(json(&json!({ "model": drills::start(&models, &name, plan).await? })))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Injection {
    /// The name of one of the overview's `demo_faults`.
    fault: String,
}

/// Spoil the simulated traffic of `eddy demo --serve` for a while. No other server has faults to offer.
#[utoipa::path(post, path = "/v1/models/{name}/inject", params(Name), request_body = Injection, responses((status = 204)))]
pub async fn inject(State(models): App, Name(name): Name, body: Body) -> Result<StatusCode, Problem> {
    let Injection { fault } = parse(&read_small(&models, body).await?)?;
    let mut offered = models.demo_faults.get().into_iter().flatten();
    let found = offered.find(|offered| offered.model == name && offered.name == fault);
    found
        .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "no demo offers that fault for this model"))?
        .start();
    Ok(StatusCode::NO_CONTENT)
}
