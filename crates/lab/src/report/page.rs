//! The page, its sections and its remarks.

use eddy_formats::write::printable;
use maud::{DOCTYPE, Markup, PreEscaped, Render, html};

use super::lines::DRAWING;

const UPLOT_LICENCE: &str = include_str!("vendor/uPlot.LICENSE");
const UPLOT_STYLE: &str = include_str!("vendor/uPlot.min.css");
const UPLOT_SCRIPT: &str = include_str!("vendor/uPlot.iife.min.js");
const CHART_STYLE: &str = include_str!("chart.css");
const CHART_SCRIPT: &str = include_str!("chart.js");
/// What draws a line chart, by name. A report holds these, and the console loads them.
pub const CHART_FILES: &[(&str, &str)] = &[
    ("vendor/uPlot.LICENSE", UPLOT_LICENCE),
    ("vendor/uPlot.min.css", UPLOT_STYLE),
    ("vendor/uPlot.iife.min.js", UPLOT_SCRIPT),
    ("chart.css", CHART_STYLE),
    ("chart.js", CHART_SCRIPT),
];
/// The page can load nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tone {
    Good,
    Neutral,
    Bad,
}

impl Tone {
    fn class(self) -> &'static str {
        match self {
            Tone::Good => "good",
            Tone::Neutral => "neutral",
            Tone::Bad => "bad",
        }
    }
}

/// A user's words, with markup and control characters made harmless.
pub fn text(words: &str) -> Markup {
    html! { (printable(words)) }
}

/// The whole document.
pub fn page(title: &str, body: impl Render) -> String {
    let body = body.render();
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="content-security-policy" content=(POLICY);
                title { (text(title)) }
                style { @for sheet in [UPLOT_STYLE, CHART_STYLE, include_str!("page.css")] { (PreEscaped(sheet)) } }
            }
            body {
                main { h1 { (text(title)) } (body) }
                @if body.0.contains(DRAWING) {
                    script { (PreEscaped(format!("/*\n{UPLOT_LICENCE}*/\n{UPLOT_SCRIPT}"))) }
                    script type="module" { (PreEscaped(CHART_SCRIPT)) }
                }
            }
        }
    };
    document.into_string()
}

pub fn section(title: &str, body: impl Render) -> Markup {
    html! { section { h2 { (text(title)) } (body) } }
}

/// The conclusion, set apart.
pub fn verdict(tone: Tone, words: &str) -> Markup {
    html! { p.verdict.(tone.class()) { (text(words)) } }
}

/// A word or two on a coloured ground.
pub fn badge(tone: Tone, words: &str) -> Markup {
    html! { span.badge.(tone.class()) { (text(words)) } }
}

/// A remark in fainter type.
pub fn note(words: &str) -> Markup {
    html! { p.note { (text(words)) } }
}

/// Names, each with its value.
pub fn facts(facts: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Markup {
    html! { dl { @for (name, value) in facts { dt { (text(name.as_ref())) } dd { (text(value.as_ref())) } } } }
}

/// Side by side where there is room, and otherwise one below another.
pub fn beside(parts: impl IntoIterator<Item = impl Render>) -> Markup {
    html! { .beside { @for part in parts { div { (part) } } } }
}
