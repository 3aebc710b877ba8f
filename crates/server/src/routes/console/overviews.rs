//! Looks at live models that are cheap enough to take every second.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use eddy_stream::EventSet;
use eddy_stream::glance::{Overview, Period, SampleOf};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::IntoParams;

use crate::demo::DemoFault;
use crate::drills::Progress;
use crate::models::{Models, blocking};
use crate::problem::Problem;
use crate::routes::App;
use crate::routes::request::{Name, Query, json};

#[derive(Serialize)]
struct Served {
    #[serde(flatten)]
    overview: Overview,
    /// The server's clock, which ages are measured by.
    now: Timestamp,
    /// Why this is an earlier look at the model, if it is.
    stale: Option<String>,
    drill: Option<Progress>,
    demo_faults: Vec<Arc<DemoFault>>,
}

/// Without a period, it is brief.
async fn look(models: Arc<Models>, name: String, period: Option<Period>) -> Result<Served, Problem> {
    let ((glance, stale), join) =
        (models.glance(&name).await?, models.get(&name).await?.window_counts().await);
    blocking(move || {
        let offered = models.demo_faults.get().into_iter().flatten().filter(|fault| fault.model == name);
        Ok(Served {
            overview: period.map_or_else(|| glance.brief(join), |period| glance.overview(period, join))?,
            now: Timestamp::now(),
            stale,
            drill: models.drills.progress(&name),
            demo_faults: offered.cloned().collect(),
        })
    })
    .await
}

/// Every model's state and throughput, with a short timeline.
#[utoipa::path(get, path = "/v1/overview", responses((status = 200, body = Object)))]
pub async fn of_all(State(models): App) -> Result<Response, Problem> {
    let start =
        |dir: eddy_store::ModelDir| (tokio::spawn(look(models.clone(), dir.name().into(), None)), dir);
    let looks: Vec<_> = models.store.models()?.into_iter().map(start).collect();
    let (mut found, mut unreadable) = (Vec::new(), Vec::new());
    for (look, dir) in looks {
        match look.await.unwrap_or_else(|_| Err(Problem::stopped())) {
            Ok(overview) => found.push(overview),
            Err(problem) => unreadable.push(json!({ "name": dir.name(), "detail": problem.detail })),
        }
    }
    Ok(json(&json!({ "models": found, "unreadable": unreadable })))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct Covering {
    /// The timeline covers so many of the last events. By default it covers all.
    latest: Option<u64>,
    /// Or these, such as `20001-21000`.
    events: Option<String>,
    /// Or those around this incident.
    incident: Option<u64>,
}

/// A model's state without its fingerprint, its timeline of scores, and its versions and latest actions.
#[utoipa::path(get, path = "/v1/models/{name}/overview", params(Name, Covering), responses((status = 200, body = Object)))]
pub async fn of_one(
    State(models): App,
    Name(name): Name,
    Query(Covering { latest, events, incident }): Query<Covering>,
) -> Result<Response, Problem> {
    let events = events.map(|text| text.parse::<EventSet>()).transpose().map_err(Problem::unusable)?;
    let period = match (latest, events.and_then(|events| events.span()), incident) {
        (latest, None, None) => Period::Latest(latest.unwrap_or(u64::MAX)),
        (None, Some((first, last)), None) => Period::Events(first, last),
        (None, None, Some(id)) => Period::AroundIncident(id),
        _ => return Err(Problem::unusable("give only one of latest, events and incident")),
    };
    Ok(json(&look(models, name, Some(period)).await?))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct Sampling {
    /// The latest rejected events.
    rejected: bool,
    /// Or some from the middle of this quarantine.
    quarantine: Option<u64>,
    /// Or of this incident.
    incident: Option<u64>,
}

/// Up to 20 events.
#[utoipa::path(get, path = "/v1/models/{name}/sample", params(Name, Sampling), responses((status = 200, body = Object)))]
pub async fn sample(
    State(models): App,
    Name(name): Name,
    Query(Sampling { rejected, quarantine, incident }): Query<Sampling>,
) -> Result<Response, Problem> {
    let of = match (rejected, quarantine, incident) {
        (true, None, None) => SampleOf::Rejected,
        (false, Some(id), None) => SampleOf::Quarantine(id),
        (false, None, Some(id)) => SampleOf::Incident(id),
        _ => return Err(Problem::unusable("give one of rejected, quarantine and incident")),
    };
    let (glance, _) = models.glance(&name).await?;
    Ok(json(&json!({ "events": blocking(move || Ok(glance.sample(of)?)).await? })))
}
