//! The routes, from which the OpenAPI document is made.

mod console;
mod decisions;
mod events;
mod models;
mod orders;
mod personalizer;
mod request;
mod schemas;

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use personalizer::PREFIX as PERSONALIZER;

use crate::access::Gate;
use crate::models::Models;
use crate::problem::Problem;

type App = State<Arc<Models>>;

#[derive(OpenApi)]
#[openapi(
    info(title = "Eddy", description = "Online learning you can undo. Every error is an RFC 9457 problem object."),
    components(schemas(Problem)),
    security((), ("token" = []))
)]
struct Document;

/// The process is up.
#[utoipa::path(get, path = "/healthz", responses((status = 200, body = String)))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// Every model has been opened, or has been tried. A replica has caught up, and says if it has been cut off since.
#[utoipa::path(get, path = "/readyz", responses((status = 200, body = String)))]
async fn readyz(State(models): App) -> Result<String, Problem> {
    let state = match &models.cut_off()[..] {
        [] => "ok\n".into(),
        names => format!("cut off from the journal, so only predicting: {}\n", names.join(", ")),
    };
    models
        .is_ready()
        .then_some(state)
        .ok_or_else(|| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the models are being opened"))
}

/// Prometheus metrics.
#[utoipa::path(get, path = "/metrics", responses((status = 200, body = String)))]
async fn metrics(State(models): App) -> Response {
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], models.shared.metrics.text()).into_response()
}

async fn admit(State(door): State<Arc<(Arc<Models>, Gate)>>, request: Request, next: Next) -> Response {
    let ((models, gate), start, matched) =
        (&*door, Instant::now(), request.extensions().get::<MatchedPath>().cloned());
    let route = matched.as_ref().map_or("none", MatchedPath::as_str);
    let mut response = match gate.admit(request.method(), route, request.headers()) {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    if let Some(problem) = response.extensions().get().filter(|_| route.starts_with(PERSONALIZER)) {
        let (parts, body) = personalizer::error(problem, route).into_parts();
        (*response.status_mut(), *response.body_mut()) = (parts.status, body);
        response.headers_mut().remove(header::CONTENT_LENGTH);
        response.headers_mut().extend(parts.headers);
    }
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    let metrics = &models.shared.metrics;
    metrics.counter("eddy_requests_total", &[route, response.status().as_str()]).inc();
    metrics.latency.with_label_values(&[route]).observe(start.elapsed().as_secs_f64());
    response
}

pub fn router(models: Arc<Models>, gate: Gate) -> Router {
    let (router, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(events::predict))
        .routes(routes!(events::learn))
        .routes(routes!(events::label))
        .routes(routes!(decisions::decide))
        .routes(routes!(decisions::reward))
        .routes(routes!(decisions::prefer))
        .routes(routes!(personalizer::rank))
        .routes(routes!(personalizer::reward))
        .routes(routes!(personalizer::activate))
        .routes(routes!(models::list))
        .routes(routes!(models::status, models::put, models::delete))
        .routes(routes!(models::history))
        .routes(routes!(models::inspect))
        .routes(routes!(models::events))
        .routes(routes!(models::verify))
        .routes(routes!(models::export))
        .routes(routes!(models::import))
        .routes(routes!(orders::quarantine))
        .routes(routes!(orders::rollback))
        .routes(routes!(orders::release))
        .routes(routes!(orders::accept))
        .routes(routes!(orders::snapshot))
        .routes(routes!(orders::rollout))
        .routes(routes!(orders::threshold))
        .routes(routes!(orders::block))
        .routes(routes!(orders::unblock))
        .routes(routes!(orders::pause))
        .routes(routes!(orders::resume))
        .routes(routes!(orders::erase))
        .routes(routes!(orders::lend))
        .routes(routes!(healthz))
        .routes(routes!(readyz))
        .routes(routes!(metrics))
        .merge(console::routes())
        .split_for_parts();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let document = schemas::with_problems(&document);
    router
        .route("/openapi.json", get(async move || request::json(&document)))
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "the route does not take this method")
        })
        .layer(from_fn_with_state(Arc::new((models.clone(), gate)), admit))
        .with_state(models)
}
