//! Making models, and looking at them.

use std::io::{self, BufWriter, Write};

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use eddy_stream::inspect::{Inspection, USUAL_ROWS};
use eddy_stream::orders::Listing;
use eddy_stream::report::SCRATCH_PREFIX;
use eddy_stream::report::{History, Report};
use eddy_stream::{Access, Error, StoredModel, text};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use utoipa::IntoParams;

use super::App;
use super::request::{Form, Name, Query, parse, read_bulk, read_small};
use super::schemas::{ModelState, Spec};
use crate::model::Seed;
use crate::models::{Models, blocking};
use crate::problem::Problem;

/// Runs `work` on a copy that is read from the disk, so the model does not wait for it.
pub async fn reading<T: Send + 'static>(
    models: &Models,
    name: &str,
    work: impl FnOnce(&mut StoredModel) -> Result<T, Error> + Send + 'static,
) -> Result<T, Problem> {
    let dir = models.existing(name)?;
    blocking(move || Ok(work(&mut StoredModel::open(&dir, Access::Read)?)?)).await
}

#[derive(Serialize)]
struct Listed {
    models: Vec<Report>,
    /// Why each of the others cannot be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<String>,
}

/// Every model's state.
#[utoipa::path(get, path = "/v1/models", params(Form), responses((status = 200, body = Object)))]
pub async fn list(State(models): App, Query(form): Query<Form>) -> Result<Response, Problem> {
    let mut listed = Listed { models: Vec::new(), errors: Vec::new() };
    for dir in models.store.models()? {
        match reading(&models, dir.name(), StoredModel::report).await {
            Ok(report) => listed.models.push(report),
            Err(problem) => listed.errors.push(format!("`{}`: {problem}", dir.name())),
        }
    }
    Ok(form.show(&listed, |listed| [text::models(&listed.models), listed.errors.clone()].concat(), None))
}

/// A model's state and scores.
#[utoipa::path(get, path = "/v1/models/{name}", params(Name, Form), responses((status = 200, body = ModelState)))]
pub async fn status(
    State(models): App,
    Name(name): Name,
    Query(form): Query<Form>,
) -> Result<Response, Problem> {
    let report = match models.get(&name).await?.report().await {
        Err(problem) if problem.is_failure() => reading(&models, &name, StoredModel::report).await,
        report => report,
    };
    Ok(form.show(&report?, text::status, None))
}

/// Make a model. For one that is there, only the guard, the rules, new columns and a bandit's terms can be changed.
#[utoipa::path(put, path = "/v1/models/{name}", params(Name), request_body = Spec, responses((status = 200, body = ModelState)))]
pub async fn put(State(models): App, Name(name): Name, body: Body) -> Result<Response, Problem> {
    let handle = models.put(&name, parse(&read_small(&models, body).await?)?).await?;
    Ok(Form::default().show(&handle.report().await?, text::status, None))
}

/// Delete a drill's scratch model, whose name starts with `drill-`.
#[utoipa::path(delete, path = "/v1/models/{name}", params(Name), responses((status = 204)))]
pub async fn delete(State(models): App, Name(name): Name) -> Result<StatusCode, Problem> {
    if !name.starts_with(SCRATCH_PREFIX) {
        let detail = format!(
            "that could not be undone, so only a model whose name starts with `{SCRATCH_PREFIX}` can be deleted"
        );
        return Err(Problem::new(StatusCode::FORBIDDEN, detail));
    }
    models.drills.forget(&name);
    models.remove(&name).await.map(|()| StatusCode::NO_CONTENT)
}

/// Versions, incidents and actions.
#[utoipa::path(get, path = "/v1/models/{name}/history", params(Name, Form), responses((status = 200, body = Object)))]
pub async fn history(
    State(models): App,
    Name(name): Name,
    Query(form): Query<Form>,
) -> Result<Response, Problem> {
    let history = reading(&models, &name, |stored| Ok(History::of(stored.ledger()))).await?;
    Ok(form.show(&history, text::history, None))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct Top {
    /// The most rows of each table; by default 20.
    top: Option<u32>,
}

/// What the model has learned: weights, rules or centres, and the influence of each input; or what a bandit has shown.
#[utoipa::path(get, path = "/v1/models/{name}/inspect", params(Name, Top, Form), responses((status = 200, body = Object)))]
pub async fn inspect(
    State(models): App,
    Name(name): Name,
    Query(Top { top }): Query<Top>,
    Query(form): Query<Form>,
) -> Result<Response, Problem> {
    let rows = top.map_or(USUAL_ROWS, |top| top as usize);
    Ok(form.show(
        &reading(&models, &name, move |stored| stored.inspect(rows)).await?,
        Inspection::lines,
        None,
    ))
}

/// Check every checksum, and replay the journal.
#[utoipa::path(post, path = "/v1/models/{name}/verify", params(Name, Form), responses((status = 200, body = Object)))]
pub async fn verify(
    State(models): App,
    Name(name): Name,
    Query(form): Query<Form>,
) -> Result<Response, Problem> {
    let found = reading(&models, &name, StoredModel::verify).await?;
    Ok(form.show(&found, |found| text::verification(&name, found), None))
}

struct Chunks(mpsc::Sender<Result<Bytes, Problem>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes)));
        sent.map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Journalled events, as JSON Lines.
#[utoipa::path(
    get,
    path = "/v1/models/{name}/events",
    params(Name, Listing),
    responses((status = 200, body = String, content_type = "application/x-ndjson"))
)]
pub async fn events(
    State(models): App,
    Name(name): Name,
    Query(listing): Query<Listing>,
) -> Result<Response, Problem> {
    let (dir, (sender, mut chunks)) = (models.existing(&name)?, mpsc::channel(4));
    tokio::task::spawn_blocking(move || {
        let out = BufWriter::with_capacity(1 << 16, Chunks(sender.clone()));
        let written = StoredModel::open(&dir, Access::Read).and_then(|stored| listing.write(&stored, out));
        written.map_err(|error| sender.blocking_send(Err(error.into())).is_ok())
    });
    // A later failure can only break the connection, which the client sees as a body cut short.
    let first = chunks.recv().await.transpose()?.unwrap_or_default();
    let body = Body::from_stream(tokio_stream::once(Ok(first)).chain(ReceiverStream::new(chunks)));
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], body).into_response())
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct Which {
    version: Option<u64>,
    /// The model that answers, which during an incident is only fit to predict.
    serving: bool,
}

/// A version and its spec, as one file.
#[utoipa::path(get, path = "/v1/models/{name}/export", params(Name, Which), responses((status = 200, content_type = "application/octet-stream")))]
pub async fn export(
    State(models): App,
    Name(name): Name,
    Query(which): Query<Which>,
) -> Result<Vec<u8>, Problem> {
    reading(&models, &name, move |stored| Ok(stored.export(which.version, which.serving)?.1)).await
}

/// Start a new model from an exported file.
#[utoipa::path(
    post,
    path = "/v1/models/{name}/import",
    params(Name, Form),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 200, body = ModelState))
)]
pub async fn import(
    State(models): App,
    Name(name): Name,
    Query(form): Query<Form>,
    body: Body,
) -> Result<Response, Problem> {
    let (file, _room) = read_bulk(&models, body).await?;
    if models.existing(&name).is_ok() || models.get(&name).await.is_ok() {
        return Err(Error::ModelExists(name).into());
    }
    let handle = models.get_or_make(&name, Ok(Seed::Export(file))).await?;
    Ok(form.show(&handle.report().await?, text::state, None))
}
