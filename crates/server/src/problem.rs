//! Errors as RFC 9457 problem objects.

use std::io::ErrorKind;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use eddy_store::StoreError;
use eddy_stream::Error;
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, ToSchema, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    pub status: u16,
    pub detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { kind: "about:blank", title, status: status.as_u16(), detail: detail.into() }
    }

    pub fn unusable(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    pub fn busy(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, detail)
    }

    pub fn stopped() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the model stopped before it could answer")
    }

    /// Whether it is the server's fault, after which a model is opened afresh.
    pub fn is_failure(&self) -> bool {
        self.status >= 500
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Error::from(error).into()
    }
}

impl From<eddy_formats::InputError> for Problem {
    fn from(error: eddy_formats::InputError) -> Self {
        Error::from(error).into()
    }
}

impl From<eddy_bandit::Error> for Problem {
    fn from(error: eddy_bandit::Error) -> Self {
        match error {
            eddy_bandit::Error::Stream(error) => error.into(),
            eddy_bandit::Error::Unusable(reason) => Self::unusable(reason),
            eddy_bandit::Error::Full(_) => Self::busy(error.to_string()),
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::NoModel(_)
            | Error::NoVersion { .. }
            | Error::NoQuarantine { .. }
            | Error::NoIncident { .. } => StatusCode::NOT_FOUND,
            Error::ModelExists(_)
            | Error::IdInUse
            | Error::SpecDiffers { .. }
            | Error::BeyondHorizon { .. } => StatusCode::CONFLICT,
            Error::TooManyWaiting(_) => StatusCode::TOO_MANY_REQUESTS,
            Error::Store(StoreError::Busy(_)) => StatusCode::SERVICE_UNAVAILABLE,
            Error::Spec(_)
            | Error::Input(_)
            | Error::NoSuchEvent { .. }
            | Error::NothingMatches(_)
            | Error::NoEventTime(_)
            | Error::BadCondition { .. }
            | Error::BadOrder(_)
            | Error::Unconfirmed { .. }
            | Error::Store(StoreError::BadName(_)) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Store(StoreError::Io { cause, .. })
                if matches!(
                    cause.kind(),
                    ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge
                ) =>
            {
                return Self::new(StatusCode::INSUFFICIENT_STORAGE, format!("the store is full: {cause}"));
            }
            Error::Store(_)
            | Error::Output(_)
            | Error::LostSnapshot(_)
            | Error::Mismatch { .. }
            | Error::Codec(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let (status, body) =
            (StatusCode::from_u16(self.status).unwrap_or_default(), serde_json::to_vec(&self));
        let mut response =
            (status, [(header::CONTENT_TYPE, "application/problem+json")], body.unwrap_or_default())
                .into_response();
        // For the routes that word their errors in another way.
        response.extensions_mut().insert(self);
        let (name, value) = match status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
