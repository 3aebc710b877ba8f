//! One tree on all the rows, or a random forest (Breiman, 2001) on resamples of them.

use serde::{Deserialize, Serialize};

use super::cart::{self, Limits, Node, Tree};
use super::design::{Design, Frame};
use crate::features::Input;
use crate::findings::{Finding, Glossary, rounded};
use crate::learner::Work;
use crate::learners::matrix;
use crate::random::Random;

/// How deep the rules go that are shown.
const SHOWN_DEPTH: usize = 4;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Forest {
    trees: Vec<Tree>,
    gains: Vec<f64>,
}

impl Forest {
    pub fn fit(design: &Design, trees: usize, limits: Limits, random: &mut Random) -> Self {
        let (columns, mut gains) = (cart::columns(design), vec![0.0; design.frame.width()]);
        let grown = (0..trees).map(|_| {
            let mut copies = vec![u32::from(trees == 1); design.rows()];
            (0..design.rows()).filter(|_| trees > 1).for_each(|_| copies[random.below(design.rows())] += 1);
            cart::grow((design, &columns), &copies, limits, random, &mut gains)
        });
        Self { trees: grown.collect(), gains }
    }

    pub fn answer(&self, work: &mut Work, answer: &mut [f64]) {
        let row = matrix::flat(matrix::spread(&work.entries, self.gains.len(), &mut work.lines));
        for &(output, part) in self.trees.iter().flat_map(|tree| tree.answers_for(row)) {
            answer[output as usize] += f64::from(part);
        }
        answer.iter_mut().for_each(|sum| *sum /= self.trees.len() as f64);
    }

    pub fn inspect(&self, frame: &Frame, glossary: &Glossary) -> Vec<Finding> {
        let total: f64 = self.gains.iter().sum();
        let used = frame.inputs().zip(&self.gains).filter(|(_, gain)| **gain > 0.0);
        let shares = used.map(|(input, gain)| (input, *gain, vec![gain / total]));
        let about = ("splits", "Each input's share of the error that splits have removed");
        let mut found = vec![Finding::by_input(about, ["share".into()], glossary, shares)];
        if let [tree] = &self.trees[..] {
            found.push(rules(tree, frame, glossary));
        }
        found
    }
}

fn rules(tree: &Tree, frame: &Frame, glossary: &Glossary) -> Finding {
    let inputs: Vec<Input> = frame.inputs().collect();
    let (mut rows, mut waiting) = (Vec::new(), vec![(0, Vec::<String>::new())]);
    while let Some((node, tests)) = waiting.pop() {
        let outcome = match tree.nodes[node] {
            Node::Split { .. } if tests.len() == SHOWN_DEPTH => "more tests follow".into(),
            Node::Split { input, threshold, low } => {
                let (input, low) = (inputs[input as usize], low as usize);
                let (name, bar) = (glossary.name(input), rounded(glossary.unscaled(input, threshold)));
                let sides = match input {
                    Input::Token(_) if threshold == 0.5 => [format!("not {name}"), name],
                    _ => [format!("{name} <= {bar}"), format!("{name} > {bar}")],
                };
                let children = [low, low + 1].into_iter().zip(sides).rev();
                waiting.extend(children.map(|(child, test)| (child, [&tests[..], &[test]].concat())));
                continue;
            }
            Node::Leaf { start, end } => {
                let largest =
                    tree.answers(start, end).iter().max_by(|left, right| left.1.total_cmp(&right.1));
                let &(output, part) = largest.unwrap_or(&(0, 0.0));
                match glossary.classes.get(output as usize) {
                    Some(class) => format!("{class} ({})", rounded(part.into())),
                    None => rounded(frame.target.mean + frame.target.deviation * f64::from(part)),
                }
            }
        };
        rows.push([
            if tests.is_empty() { "always".into() } else { tests.join(" and ") }.into(),
            outcome.into(),
        ]);
    }
    Finding::new("rules", "The top of the tree", ["if", "then"], rows)
}
