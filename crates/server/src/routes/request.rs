//! Reading requests, so that whatever is wrong with one is a problem object.

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytesize::ByteSize;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use crate::models::Models;
use crate::problem::Problem;

#[derive(IntoParams)]
#[into_params(names("name"), parameter_in = Path)]
pub struct Name(#[param(pattern = "^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$", example = "returns")] pub String);

impl<S: Send + Sync> FromRequestParts<S> for Name {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let name = Path::from_request_parts(parts, state).await;
        name.map(|Path(name)| Self(name))
            .map_err(|_| Problem::unusable("a model's name is letters, digits, `-`, `_` and `.`"))
    }
}

pub struct Query<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let parsed = serde_html_form::from_str(parts.uri.query().unwrap_or_default());
        parsed.map(Self).map_err(|error| Problem::unusable(format!("the query cannot be used: {error}")))
    }
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct Form {
    /// Add `text`: the lines that the command would print.
    text: bool,
}

pub fn json(value: &impl Serialize) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], serde_json::to_vec(value).unwrap_or_default())
        .into_response()
}

impl Form {
    /// `message` says what an order did.
    pub fn show<T: Serialize>(
        &self,
        value: &T,
        text: impl FnOnce(&T) -> Vec<String>,
        message: Option<String>,
    ) -> Response {
        let mut object = serde_json::to_value(value).unwrap_or_default();
        if let Some(object) = object.as_object_mut() {
            object.extend(message.map(|message| ("message".into(), message.into())));
            object.extend(self.text.then(|| ("text".into(), text(value).into())));
        }
        json(&object)
    }
}

pub async fn read(models: &Models, body: Body, limit: ByteSize) -> Result<Bytes, Problem> {
    let too_large = || {
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is larger than the limit of {limit}"))
    };
    if body.size_hint().lower() > limit.0 {
        return Err(too_large());
    }
    let timeout = models.shared.settings.limits.read_timeout.0;
    match tokio::time::timeout(timeout.unsigned_abs(), Limited::new(body, limit.0 as usize).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => {
            Err(Problem::new(StatusCode::BAD_REQUEST, format!("the body cannot be read: {error}")))
        }
        Err(_) => Err(Problem::new(
            StatusCode::REQUEST_TIMEOUT,
            format!("the body did not come within the limit of {timeout:#}"),
        )),
    }
}

pub async fn read_small(models: &Models, body: Body) -> Result<Bytes, Problem> {
    read(models, body, models.shared.settings.limits.body_size).await
}

/// A large body, with its share of the memory that is set aside for them.
pub async fn read_bulk(
    models: &Models,
    body: Body,
) -> Result<(Bytes, tokio::sync::SemaphorePermit<'_>), Problem> {
    let limit = models.shared.settings.limits.bulk_size;
    let size = body.size_hint().upper().unwrap_or(u64::MAX).min(limit.0).min(1 << 32);
    let room = models.bulk_room.try_acquire_many(size.div_ceil(1024) as u32);
    let room = room.map_err(|_| {
        Problem::busy(format!("the bodies that are being learned are at the limit of four times {limit}"))
    })?;
    Ok((read(models, body, limit).await?, room))
}

/// No body is the same as an empty object.
pub fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Problem> {
    let body = match body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii() {
        [] => b"{}",
        object @ [b'{', ..] => object,
        _ => return Err(Problem::unusable("the body must be a JSON object")),
    };
    serde_json::from_slice(body)
        .map_err(|error| Problem::unusable(format!("the body cannot be used: {error}")))
}
