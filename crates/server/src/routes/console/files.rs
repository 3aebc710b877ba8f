//! The console's page, styles and scripts, which are compiled into the binary.

use std::sync::Arc;

use axum::http::header;
use axum::routing::{MethodRouter, get};

use crate::models::Models;

/// Nothing inline, nothing from elsewhere, and no string may become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal),+ $(,)?) => { &[$(($name, include_str!(concat!("../../../console/", $name)))),+] };
}

const PAGE: &str = include_str!("../../../console/index.html");
const OWN: &[(&str, &str)] = files![
    "advice.js",
    "api.js",
    "bandit.js",
    "banners.js",
    "dialog.js",
    "drawing.js",
    "findings.js",
    "format.js",
    "health.js",
    "incident-page.js",
    "join.js",
    "loaded.js",
    "main.js",
    "model-page.js",
    "monitors.js",
    "orders.js",
    "overview-page.js",
    "plot.js",
    "practice.js",
    "preview.js",
    "records.js",
    "route.js",
    "samples.js",
    "sign-in.js",
    "summary.js",
    "timeline.js",
    "widgets.js",
    "console.css",
    "icon.svg",
    "vendor/preact.LICENSE",
    "vendor/preact.mjs",
];

fn served(name: &str, text: &'static str) -> MethodRouter<Arc<Models>> {
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js" | "mjs") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    get(async move || (headers, text))
}

/// Each with its path.
pub fn all() -> impl Iterator<Item = (String, MethodRouter<Arc<Models>>)> {
    let files = OWN.iter().chain(eddy_lab::report::CHART_FILES);
    let files = files.map(|(name, text)| (format!("/console/{name}"), served(name, text)));
    files.chain([("/".into(), served("index.html", PAGE))])
}
