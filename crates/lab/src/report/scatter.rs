//! The scatter.

use maud::{Markup, Render, html};

use super::Ink;
use super::axis::Scale;
use super::figure::{Frame, Key, legend};

/// Points in a square, with no ticks and one scale for both axes, as on a map. What has an empty name is not in the legend.
#[derive(Debug, Clone)]
pub struct Scatter {
    title: String,
    groups: Vec<(Key, Vec<(f64, f64)>)>,
}

impl Scatter {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), groups: Vec::new() }
    }

    /// Later groups lie on top of earlier ones.
    pub fn dots(mut self, name: &str, ink: Ink, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.groups.push((Key { name: name.into(), shape: "dot", ink }, Vec::from_iter(points)));
        self
    }

    /// Squares in the colour of the text, which stand out among dots of any colour.
    pub fn squares(mut self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.groups.push((Key { name: name.into(), shape: "flag", ink: Ink::GREY }, Vec::from_iter(points)));
        self
    }

    /// The legend alone, for charts that share one.
    pub fn legend(&self) -> Markup {
        legend(self.groups.iter().filter(|(_, points)| !points.is_empty()).map(|(key, _)| key))
    }

    pub fn without_legend(&self) -> Markup {
        self.above(html! {})
    }

    fn above(&self, legend: Markup) -> Markup {
        let points = || self.groups.iter().flat_map(|(_, points)| points);
        let (x, y) = Scale::alike(
            Scale::bare(points().map(|point| point.0)),
            Scale::bare(points().map(|point| point.1)),
        );
        let frame = Frame { title: &self.title, x, y, is_square: true };
        let drawing = html! {
            g.many[points().count() > 500] {
                @for (key, points) in &self.groups { path class=(key.class()) d=(frame.dots(points)) {} }
            }
        };
        frame.around(drawing, legend)
    }
}

impl Render for Scatter {
    fn render(&self) -> Markup {
        self.above(self.legend())
    }
}
