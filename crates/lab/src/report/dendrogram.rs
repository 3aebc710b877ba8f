//! The dendrogram.

use maud::{Markup, Render, html};

use super::axis::{SIDE, Scale};
use super::figure::Frame;
use super::{Ink, text};

#[derive(Debug, Clone)]
pub struct Leaf {
    /// Shown under the pointer.
    pub detail: String,
    pub ink: Ink,
}

/// Two nodes made one. The leaves are numbered first, and then the joins.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Join {
    pub parts: [usize; 2],
    pub height: f64,
}

/// A tree whose last join is its root. A branch has the colour of its leaves, or is grey if they differ.
#[derive(Debug, Clone)]
pub struct Dendrogram {
    pub title: String,
    pub leaves: Vec<Leaf>,
    /// Each comes after the joins that it takes in.
    pub joins: Vec<Join>,
    /// The height of a dashed line.
    pub cut: Option<f64>,
}

impl Dendrogram {
    /// Each node's place from the left, such that no branches cross.
    fn places(&self) -> Vec<f64> {
        let mut places = vec![0.0_f64; self.leaves.len() + self.joins.len()];
        let (mut waiting, mut next) = (Vec::from_iter(places.len().checked_sub(1)), 0.0);
        while let Some(node) = waiting.pop() {
            match node.checked_sub(self.leaves.len()) {
                Some(join) => waiting.extend(self.joins[join].parts.iter().rev()),
                None => (places[node], next) = (next, next + 1.0),
            }
        }
        for (node, join) in (self.leaves.len()..).zip(&self.joins) {
            places[node] = places[join.parts[0]].midpoint(places[join.parts[1]]);
        }
        places
    }
}

impl Render for Dendrogram {
    fn render(&self) -> Markup {
        let places = self.places();
        let x = Scale::bare(places.iter().copied());
        let y = Scale::rounded(self.joins.iter().map(|join| join.height).chain([0.0]));
        let mut nodes: Vec<_> = self.leaves.iter().map(|leaf| (0.0, leaf.ink)).collect();
        for join in &self.joins {
            let [left, right] = join.parts.map(|part| nodes[part].1);
            nodes.push((join.height, if left == right { left } else { Ink::GREY }));
        }
        let drawing = html! {
            @for (node, join) in (self.leaves.len()..).zip(&self.joins) {
                @for part in join.parts {
                    @let (height, ink) = nodes[part];
                    @let (from, to) = (x.rightwards(places[part]), x.rightwards(places[node]));
                    path.line.(ink.class()) d=(format!("M{from} {}V{}H{to}", y.upwards(height), y.upwards(join.height))) {
                        @if let Some(leaf) = self.leaves.get(part) { title { (text(&leaf.detail)) } }
                    }
                }
            }
            @if let Some(cut) = self.cut { path.mark.(Ink::GREY.class()) d=(format!("M0 {}H{SIDE}", y.upwards(cut))) {} }
        };
        Frame { title: &self.title, x, y, is_square: false }.around(drawing, html! {})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joined_leaves_are_neighbours() {
        let leaves = vec![Leaf { detail: String::new(), ink: Ink::BLUE }; 3];
        let joins = vec![Join { parts: [0, 2], height: 1.0 }, Join { parts: [3, 1], height: 2.0 }];
        let tree = Dendrogram { title: String::new(), leaves, joins, cut: None };
        assert_eq!(tree.places(), [0.0, 2.0, 1.0, 0.5, 1.25]);
    }
}
