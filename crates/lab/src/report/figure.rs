//! What charts share: colours, the frame and the legend.
//!
//! In a frame only the drawing is SVG, and it is stretched to fit. Words are HTML, so they keep their size on a phone.

use std::fmt::Write;

use eddy_formats::write::shortened;
use maud::{Markup, Render, html};

use super::axis::{SIDE, Scale, tenths};
use super::text;

/// A colour that shows in light and in dark. As markup, it is a dot of that colour.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ink(usize);

impl Ink {
    pub const BLUE: Ink = Ink(0);
    pub const ORANGE: Ink = Ink(1);
    pub const GREEN: Ink = Ink(2);
    pub const PURPLE: Ink = Ink(3);
    pub const RED: Ink = Ink(4);
    pub const GREY: Ink = Ink(Self::COLOURS);
    /// How many there are besides grey.
    pub const COLOURS: usize = 10;

    /// The colours in turn, starting again when they run out.
    pub fn nth(index: usize) -> Self {
        Ink(index % Self::COLOURS)
    }

    pub(super) fn class(self) -> String {
        format!("ink{}", self.0)
    }
}

impl Render for Ink {
    fn render(&self) -> Markup {
        html! { i.dot.(self.class()) {} }
    }
}

/// A line of the legend. `shape` is the class that draws its sample.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Key {
    pub name: String,
    pub shape: &'static str,
    pub ink: Ink,
}

impl Key {
    pub fn class(&self) -> String {
        format!("{} {}", self.shape, self.ink.class())
    }
}

/// Leaves out keys with no name, and repeats.
pub(super) fn legend<'a>(keys: impl IntoIterator<Item = &'a Key>) -> Markup {
    let mut shown = Vec::new();
    for key in keys {
        if !key.name.is_empty() && !shown.contains(&key) {
            shown.push(key);
        }
    }
    html! {
        @if !shown.is_empty() { ul.legend { @for key in shown { li { i class=(key.class()) {} (text(&key.name)) } } } }
    }
}

pub(super) struct Frame<'a> {
    pub title: &'a str,
    pub x: Scale,
    pub y: Scale,
    pub is_square: bool,
}

impl Frame<'_> {
    /// A path of strokes with no length, which stay round however the drawing is stretched.
    pub fn dots(&self, points: &[(f64, f64)]) -> String {
        let mut path = String::new();
        for &(x, y) in points.iter().filter(|(x, y)| x.is_finite() && y.is_finite()) {
            let _ = write!(path, "M{} {}h0", self.x.rightwards(x).round(), self.y.upwards(y).round());
        }
        path
    }

    pub fn around(&self, drawing: Markup, legend: Markup) -> Markup {
        let percent = |place: f64| tenths(place / SIDE * 100.0);
        let label = |words: &str| shortened(words, 12);
        let widest =
            self.y.ticks.iter().map(|(_, words)| label(words).chars().count() + 1).max().unwrap_or(0);
        html! {
            figure {
                figcaption { (text(self.title)) }
                .plot.square[self.is_square] style=(format!("margin-left:{widest}ch")) {
                    svg viewBox=(format!("0 0 {SIDE} {SIDE}")) preserveAspectRatio="none" role="img" aria-label=(text(self.title)) {
                        @for (level, _) in &self.y.ticks { path.grid d=(format!("M0 {}H{SIDE}", self.y.upwards(*level))) {} }
                        (drawing)
                    }
                    @for (value, words) in &self.y.ticks {
                        span.y style=(format!("top:{}%", percent(self.y.upwards(*value)))) { (text(&label(words))) }
                    }
                }
                (legend)
            }
        }
    }
}
