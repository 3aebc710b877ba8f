//! Grows one tree by the best exact split at each node (Breiman and others, 1984).
//!
//! Gini impurity is the squared error of a class's indicator, so one search serves classes and values alike.

use serde::{Deserialize, Serialize};

use super::design::Design;
use crate::random::Random;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub depth: usize,
    /// The fewest rows in a leaf.
    pub leaf: usize,
    /// How many of the inputs that vary a node tries.
    pub inputs: usize,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Node {
    /// A row at or below the threshold goes to `low`, and any other to the node after it.
    Split { input: u32, threshold: f32, low: u32 },
    /// Where its answers lie.
    Leaf { start: u32, end: u32 },
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Tree {
    pub nodes: Vec<Node>,
    /// A class and its share, or 0 and the mean.
    answers: Vec<(u32, f32)>,
}

impl Tree {
    pub fn answers(&self, start: u32, end: u32) -> &[(u32, f32)] {
        &self.answers[start as usize..end as usize]
    }

    #[inline]
    pub fn answers_for(&self, row: &[f32]) -> &[(u32, f32)] {
        let mut node = 0;
        loop {
            match self.nodes[node] {
                Node::Leaf { start, end } => return self.answers(start, end),
                Node::Split { input, threshold, low } => {
                    node = low as usize + usize::from(row[input as usize] > threshold);
                }
            }
        }
    }
}

/// One input's distinct values in order, and each row's place among them.
pub struct Column {
    values: Vec<f32>,
    ranks: Vec<u32>,
}

pub fn columns(design: &Design) -> Vec<Column> {
    let mut filled = vec![Vec::new(); design.frame.width()];
    for row in 0..design.rows() {
        let entries = design.row(row).iter().filter(|entry| entry.value != 0.0);
        entries.for_each(|entry| filled[entry.hash as usize].push((entry.value, row)));
    }
    let ranked = filled.into_iter().map(|mut cells| {
        cells.extend((cells.len() < design.rows()).then_some((0.0, usize::MAX)));
        cells.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));
        let runs = || cells.chunk_by(|left, right| left.0 == right.0);
        let values: Vec<f32> = runs().map(|run| run[0].0).collect();
        let mut ranks = vec![values.partition_point(|&value| value < 0.0) as u32; design.rows()];
        for (rank, run) in (0..).zip(runs().map(|run| run.iter().filter(|cell| cell.1 != usize::MAX))) {
            run.for_each(|&(_, row)| ranks[row] = rank);
        }
        Column { values, ranks }
    });
    ranked.collect()
}

#[derive(Clone, Copy)]
struct Member {
    row: u32,
    output: u32,
    weight: f64,
    /// Its weight, times its value if it has one.
    mass: f64,
}

/// The rows on one side of a split.
#[derive(Clone, Default)]
struct Side {
    masses: Vec<f64>,
    squares: f64,
    weight: f64,
}

impl Side {
    #[inline(always)]
    fn add(&mut self, output: usize, mass: f64, weight: f64) {
        self.squares += mass * (2.0 * self.masses[output] + mass);
        self.masses[output] += mass;
        self.weight += weight;
    }

    /// The higher, the less squared error is left.
    #[inline(always)]
    fn merit(&self) -> f64 {
        self.squares / self.weight.max(1e-12)
    }

    fn set(&mut self, other: &Side, share: f64) {
        self.masses.clear();
        self.masses.extend(other.masses.iter().map(|mass| share * mass));
        (self.squares, self.weight) = (share * other.squares, share * other.weight);
    }
}

#[derive(Clone, Copy)]
struct Cut {
    merit: f64,
    input: usize,
    /// The ranks on either side of it.
    between: (u32, u32),
}

/// The search for one node's split, with buffers that last from node to node.
#[derive(Default)]
struct Search {
    whole: Side,
    sides: [Side; 2],
    ranks: Vec<u32>,
    /// Each member's rank above its place.
    sorted: Vec<u64>,
    counts: Vec<u32>,
    best: Option<Cut>,
}

impl Search {
    /// Returns false, and sorts nothing, if the column is the same for all.
    fn sort(&mut self, column: &Column, members: &[Member]) -> bool {
        let Self { ranks, sorted, counts, .. } = self;
        ranks.clear();
        ranks.extend(members.iter().map(|member| column.ranks[member.row as usize]));
        let (low, high) = ranks.iter().fold((u32::MAX, 0), |(low, high), &it| (low.min(it), high.max(it)));
        if low == high {
            return false;
        }
        let keys = (0..).zip(&*ranks).map(|(place, &rank)| u64::from(rank) << 32 | place);
        sorted.clear();
        if (high - low) as usize > 12 * members.len() {
            sorted.extend(keys);
            sorted.sort_unstable();
            return true;
        }
        counts.clear();
        counts.resize((high - low) as usize + 1, 0);
        ranks.iter().for_each(|rank| counts[(rank - low) as usize] += 1);
        counts.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
        sorted.resize(members.len(), 0);
        for key in keys {
            let next = &mut counts[((key >> 32) as u32 - low) as usize];
            (sorted[*next as usize], *next) = (key, *next + 1);
        }
        true
    }

    fn sweep(&mut self, input: usize, members: &[Member], leaf: usize) {
        let [low, high] = &mut self.sides;
        low.set(&self.whole, 0.0);
        high.set(&self.whole, 1.0);
        let mut bar = self.best.map_or(f64::MIN, |best| best.merit);
        for (below, pair) in (1..=members.len() - leaf).zip(self.sorted.windows(2)) {
            let Member { output, weight, mass, .. } = members[pair[0] as u32 as usize];
            low.add(output as usize, mass, weight);
            high.add(output as usize, -mass, -weight);
            let between = ((pair[0] >> 32) as u32, (pair[1] >> 32) as u32);
            if between.0 < between.1 && below >= leaf && low.merit() + high.merit() > bar {
                bar = low.merit() + high.merit();
                self.best = Some(Cut { merit: bar, input, between });
            }
        }
    }
}

/// `copies` says how often each row counts. What each input takes off the squared error is added to `gains`.
pub fn grow(
    (design, columns): (&Design, &[Column]),
    copies: &[u32],
    limits: Limits,
    random: &mut Random,
    gains: &mut [f64],
) -> Tree {
    let members = (0..).zip(copies).filter(|(_, copies)| **copies > 0).map(|(row, &copies)| {
        let (label, weight) = (design.labels[row as usize], design.weights[row as usize] * f64::from(copies));
        let (output, mass) = if design.classes() > 0 { (label as u32, weight) } else { (0, weight * label) };
        Member { row, output, weight, mass }
    });
    let (mut members, mut search): (Vec<_>, _) = (members.collect(), Search::default());
    let mut tree = Tree { nodes: vec![Node::Leaf { start: 0, end: 0 }], answers: Vec::new() };
    // The first `settled` inputs of the order are known to be the same for all of a node's rows.
    let (mut order, mut waiting) = (Vec::from_iter(0..columns.len()), vec![(0, 0..members.len(), 0, 0)]);
    let nothing = Side { masses: vec![0.0; design.classes().max(1)], ..Side::default() };
    while let Some((node, span, depth, mut settled)) = waiting.pop() {
        let members = &mut members[span.clone()];
        search.whole.set(&nothing, 0.0);
        members
            .iter()
            .for_each(|member| search.whole.add(member.output as usize, member.mass, member.weight));
        let label = |member: &Member| design.labels[member.row as usize];
        let is_mixed = members.iter().any(|member| label(member) != label(&members[0]));
        let may_split = is_mixed && depth < limits.depth && members.len() >= 2 * limits.leaf;
        let mut next = settled;
        while may_split && next < order.len() && next - settled < limits.inputs {
            let drawn = next + random.below(order.len() - next);
            order.swap(next, drawn);
            if search.sort(&columns[order[next]], members) {
                search.sweep(order[next], members, limits.leaf);
            } else {
                order.swap(settled, next);
                settled += 1;
            }
            next += 1;
        }
        let Some(Cut { merit, input, between }) = search.best.take() else {
            let (start, Side { masses, weight, .. }) = (tree.answers.len() as u32, &search.whole);
            let present = (0..).zip(masses).filter(|(_, mass)| **mass != 0.0);
            tree.answers.extend(present.map(|(output, mass)| (output, (mass / weight) as f32)));
            tree.nodes[node] = Node::Leaf { start, end: tree.answers.len() as u32 };
            continue;
        };
        gains[input] += (merit - search.whole.merit()).max(0.0);
        let (Column { values, ranks }, mut lows) = (&columns[input], 0);
        for place in 0..members.len() {
            members.swap(lows, place);
            lows += usize::from(ranks[members[lows].row as usize] <= between.0);
        }
        let (below, above, low) = (values[between.0 as usize], values[between.1 as usize], tree.nodes.len());
        let threshold = Some(below.midpoint(above)).filter(|&middle| middle < above).unwrap_or(below);
        tree.nodes[node] = Node::Split { input: input as u32, threshold, low: low as u32 };
        tree.nodes.resize(low + 2, Node::Leaf { start: 0, end: 0 });
        waiting.push((low + 1, span.start + lows..span.end, depth + 1, settled));
        waiting.push((low, span.start..span.start + lows, depth + 1, settled));
    }
    tree
}
