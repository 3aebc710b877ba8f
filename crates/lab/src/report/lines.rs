//! The line chart. The page's script, `chart.js`, draws it.

use eddy_formats::write::printable;
use maud::{Markup, Render, html};
use serde_json::{Value, json};

use super::figure::{Key, legend};
use super::{Ink, text};

/// The attribute that holds a chart. A page with none needs no script.
pub(super) const DRAWING: &str = " data-drawing=\"";

/// A titled axis, which spans the values that are drawn along it.
#[derive(Debug, Clone)]
pub struct Axis {
    title: String,
    included: Vec<f64>,
    labels: Option<Vec<String>>,
}

impl Axis {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), included: Vec::new(), labels: None }
    }

    /// An axis whose values 0, 1, 2 and so on stand for these labels.
    pub fn labelled(title: impl Into<String>, labels: impl IntoIterator<Item = impl ToString>) -> Self {
        let labels = labels.into_iter().map(|label| printable(&label.to_string()).into());
        Self { labels: Some(labels.collect()), ..Self::new(title) }
    }

    /// Makes the axis reach a value, such as 0.
    pub fn including(mut self, value: f64) -> Self {
        self.included.push(value);
        self
    }

    fn drawing(&self) -> Value {
        let reach = |further: fn(f64, f64) -> f64| self.included.iter().copied().reduce(further);
        let mut axis = json!({ "low": reach(f64::min), "high": reach(f64::max), "labels": self.labels });
        axis.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
        axis
    }
}

/// Named lines over two axes. The title of `y` is the chart's. What has an empty name is not in the legend.
#[derive(Debug, Clone)]
pub struct LineChart {
    x: Axis,
    y: Axis,
    /// Each as the script takes it.
    lines: Vec<(Key, Value)>,
    notes: Vec<(Key, Value)>,
}

impl LineChart {
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { x, y, lines: Vec::new(), notes: Vec::new() }
    }

    /// Earlier lines lie on top of later ones. A point that is not finite leaves a gap.
    pub fn line(mut self, name: &str, ink: Ink, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let mut points: Vec<_> = points.into_iter().filter(|(x, _)| x.is_finite()).collect();
        points.sort_by(|left, right| left.0.total_cmp(&right.0));
        let line = json!({ "name": printable(name), "ink": ink.class(), "points": points });
        self.lines.push((Key { name: name.into(), shape: "line", ink }, line));
        self
    }

    fn note(
        mut self,
        (name, shape, ink): (&str, &'static str, Ink),
        (from, to): (f64, f64),
        detail: &str,
    ) -> Self {
        let note = json!({ "shape": shape, "ink": ink.class(), "from": from, "to": to, "detail": printable(detail) });
        self.notes.push((Key { name: name.into(), shape, ink }, note));
        self
    }

    /// Shades a range of x.
    pub fn shade(self, name: &str, ink: Ink, from: f64, to: f64) -> Self {
        self.note((name, "shade", ink), (from, to), name)
    }

    /// Draws a bar below a range of x.
    pub fn underline(self, name: &str, ink: Ink, from: f64, to: f64) -> Self {
        self.note((name, "bar", ink), (from, to), name)
    }

    /// Draws a dashed upright at `x`, which shows `detail` under the pointer.
    pub fn mark(self, name: &str, ink: Ink, x: f64, detail: &str) -> Self {
        self.note((name, "mark", ink), (x, x), detail)
    }

    fn drawing(&self) -> Value {
        let drawn = |parts: &[(Key, Value)]| parts.iter().map(|(_, part)| part.clone()).collect::<Value>();
        json!({ "x": self.x.drawing(), "y": self.y.drawing(), "lines": drawn(&self.lines), "notes": drawn(&self.notes) })
    }
}

impl Render for LineChart {
    fn render(&self) -> Markup {
        html! {
            figure {
                figcaption { (text(&self.y.title)) }
                .chart data-drawing=(self.drawing()) role="img" aria-label=(text(&self.y.title)) {
                    noscript { "This chart needs the page's script." }
                }
                .across { (text(&self.x.title)) }
                (legend(self.lines.iter().chain(&self.notes).map(|(key, _)| key)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_point_that_is_not_finite_leaves_a_gap() {
        let points = [(1.0, f64::NAN), (0.0, 0.5), (f64::NAN, 1.0), (2.0, 1.0)];
        let chart = LineChart::new(Axis::new("x"), Axis::new("y")).line("a", Ink::BLUE, points);
        assert_eq!(chart.drawing()["lines"][0]["points"], json!([[0.0, 0.5], [1.0, null], [2.0, 1.0]]));
    }

    #[test]
    fn every_name_stays_text() {
        let name = "\"><b>\u{202e}";
        let chart = LineChart::new(Axis::labelled(name, [name]), Axis::new(name))
            .line(name, Ink::BLUE, [(0.0, 1.0)])
            .shade(name, Ink::RED, 0.0, 1.0)
            .mark(name, Ink::RED, 0.0, name);
        let markup = chart.render().0;
        assert!(markup.contains("&lt;b&gt;") && !markup.contains("<b>") && !markup.contains('\u{202e}'));
    }
}
