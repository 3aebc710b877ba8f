//! The console's files, and the routes that were made for it.

mod previews;

use std::sync::Arc;

use axum::routing::get;
use utoipa_axum::router::OpenApiRouter;

pub use previews::{Previewing, preview};

use crate::models::Models;

pub fn routes() -> OpenApiRouter<Arc<Models>> {
    OpenApiRouter::new().route("/", get(async || "Eddy is serving. Its routes are in /openapi.json.\n"))
}
