//! The line chart.

use std::fmt::Write;

use maud::{Markup, Render, html};

use super::axis::{SIDE, tenths};
use super::figure::{Frame, Key, legend};
use super::{Axis, Ink, text};

/// A line with no more points than this shows each of them.
const MOST_DOTS: usize = 24;

/// Named lines over two axes. The title of `y` is the chart's. What has an empty name is not in the legend.
#[derive(Debug, Clone)]
pub struct LineChart {
    x: Axis,
    y: Axis,
    lines: Vec<(Key, Vec<(f64, f64)>)>,
    ranges: Vec<(Key, f64, f64)>,
    marks: Vec<(Key, f64, String)>,
}

impl LineChart {
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { x, y, lines: Vec::new(), ranges: Vec::new(), marks: Vec::new() }
    }

    /// Earlier lines lie on top of later ones. A point that is not finite leaves a gap.
    pub fn line(mut self, name: &str, ink: Ink, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.lines.push((Key { name: name.into(), shape: "line", ink }, Vec::from_iter(points)));
        self
    }

    /// Shades a range of x.
    pub fn shade(mut self, name: &str, ink: Ink, from: f64, to: f64) -> Self {
        self.ranges.push((Key { name: name.into(), shape: "shade", ink }, from, to));
        self
    }

    /// Draws a bar below a range of x.
    pub fn underline(mut self, name: &str, ink: Ink, from: f64, to: f64) -> Self {
        self.ranges.push((Key { name: name.into(), shape: "bar", ink }, from, to));
        self
    }

    /// Draws a dashed upright at `x`, which shows `detail` under the pointer.
    pub fn mark(mut self, name: &str, ink: Ink, x: f64, detail: &str) -> Self {
        self.marks.push((Key { name: name.into(), shape: "mark", ink }, x, detail.into()));
        self
    }
}

fn path(frame: &Frame, points: &[(f64, f64)]) -> String {
    let mut path = String::new();
    for run in points.split(|(x, y)| !x.is_finite() || !y.is_finite()) {
        for (index, &(x, y)) in run.iter().enumerate() {
            let step = if index == 0 { 'M' } else { 'L' };
            let _ = write!(path, "{step}{} {}", frame.x.rightwards(x), frame.y.upwards(y));
        }
    }
    path
}

impl Render for LineChart {
    fn render(&self) -> Markup {
        let points = || self.lines.iter().flat_map(|(_, points)| points);
        let frame = Frame {
            title: &self.y.title,
            x_title: &self.x.title,
            x: self.x.tight(points().map(|point| point.0)),
            y: self.y.rounded(points().map(|point| point.1)),
            is_square: false,
        };
        let drawing = html! {
            @for (key, from, to) in &self.ranges {
                @let (left, right) = (frame.x.rightwards(*from), frame.x.rightwards(*to));
                @let (top, height) = if key.shape == "bar" { (SIDE * 1.01, SIDE * 0.025) } else { (0.0, SIDE) };
                rect class=(key.class()) x=(left) y=(top) width=(tenths(right - left).max(2.0)) height=(height) {}
            }
            @for (key, x, detail) in &self.marks {
                path class=(key.class()) d=(format!("M{} 0V{SIDE}", frame.x.rightwards(*x))) { title { (text(detail)) } }
            }
            @for (key, points) in self.lines.iter().rev() {
                path class=(key.class()) d=(path(&frame, points)) {}
                @if points.len() <= MOST_DOTS { path.dot.(key.ink.class()) d=(frame.dots(points)) {} }
            }
        };
        let keys = (self.lines.iter().map(|line| &line.0))
            .chain(self.ranges.iter().map(|range| &range.0))
            .chain(self.marks.iter().map(|mark| &mark.0));
        frame.around(drawing, legend(keys))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_point_that_is_not_finite_leaves_a_gap() {
        let points = [(0.0, 0.0), (1.0, 1.0), (2.0, f64::NAN), (3.0, 1.0), (4.0, 0.0)];
        let chart = LineChart::new(Axis::new("x"), Axis::new("y")).line("a", Ink::BLUE, points);
        assert!(chart.render().0.contains(r#"d="M0 1000L250 0M750 0L1000 1000""#));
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
