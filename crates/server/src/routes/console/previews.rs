//! What an order would do.

use axum::response::Response;
use eddy_stream::orders::Order;
use eddy_stream::preview::Preview;
use eddy_stream::report::Report;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use crate::models::Models;
use crate::problem::Problem;
use crate::routes::models::reading;
use crate::routes::request::json;

#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct Previewing {
    /// Change nothing, and add `preview`: the events that would be affected, and the score before and after.
    pub preview: bool,
}

#[derive(Serialize)]
struct Previewed {
    #[serde(flatten)]
    state: Report,
    preview: Preview,
}

pub async fn preview(models: &Models, name: &str, order: Order) -> Result<Response, Problem> {
    let (preview, state) = reading(models, name, move |stored| stored.preview(&order)).await?;
    Ok(json(&Previewed { state, preview }))
}
