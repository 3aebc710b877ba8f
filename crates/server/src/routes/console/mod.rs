//! The console's files, and the routes that were made for it.

mod files;
mod overviews;
mod practice;
mod previews;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use previews::{Previewing, preview};

use crate::models::Models;

pub fn routes() -> OpenApiRouter<Arc<Models>> {
    let api = OpenApiRouter::new()
        .routes(routes!(overviews::of_all))
        .routes(routes!(overviews::of_one))
        .routes(routes!(overviews::sample))
        .routes(routes!(practice::drill))
        .routes(routes!(practice::inject));
    files::all().fold(api, |router, (path, file)| router.route(&path, file))
}
