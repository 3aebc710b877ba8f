//! The signs that each event leaves during an inquiry, and the edges of the trouble among them.
//!
//! Each sign is scored by how much likelier it is inside the trouble than outside, and the edges are
//! those of the stretch with the highest sum. What the inside is like is then estimated afresh.

use std::collections::VecDeque;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::baseline::{divergence, slopes};
use super::labels::{DISCORDANCE, LOSS, SIGNALS, Sums, Usual};

/// Older signs are only counted, which fixes the first edge.
const KEPT: usize = 4096;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Sign {
    pub event: u64,
    pub sums: Sums,
    /// The live model's wrongly ordered pairs.
    pub live_discordance: f64,
}

/// The stretch of `scores` with the highest sum, and that sum. It starts no later than
/// `latest_start`, and is empty only if no score comes after `earliest_end`.
pub fn strongest_stretch(
    scores: impl Iterator<Item = f64>,
    latest_start: usize,
    earliest_end: usize,
) -> (Range<usize>, f64) {
    let (mut start, mut sum, mut best) = (0, 0.0, (0..0, f64::NEG_INFINITY));
    for (index, score) in scores.enumerate() {
        if sum <= 0.0 && index <= latest_start {
            (start, sum) = (index, 0.0);
        }
        sum += score;
        if sum > best.1 && index >= earliest_end {
            best = (start..index + 1, sum);
        }
    }
    best
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Trail {
    pub usual: Usual,
    /// The watch's guess at the first event, and the one that raised the alarm.
    pub onset: u64,
    alarm: u64,
    signs: VecDeque<Sign>,
    /// The first event, and the sums, of the trouble's signs that are no longer kept.
    earlier: Option<(u64, Sums)>,
    /// Where the trouble lies among the signs, and all that it has shown.
    inside: Range<usize>,
    pub found: Sums,
    /// The live model cannot learn the trouble, so its own loss shows the edges.
    pub is_noise: bool,
    /// How many signs had come since the trouble's last, when it was last located.
    pub tail: usize,
    /// In nats: for the trouble being trouble, and for what follows it being more of the same.
    pub evidence: f64,
    pub tail_evidence: f64,
}

impl Trail {
    pub fn new(usual: Usual, onset: u64, alarm: u64) -> Self {
        let (signs, found) = Default::default();
        Self {
            usual,
            onset,
            alarm,
            signs,
            earlier: None,
            inside: 0..0,
            found,
            is_noise: false,
            tail: 0,
            evidence: 0.0,
            tail_evidence: 0.0,
        }
    }

    pub fn push(&mut self, sign: Sign) {
        self.signs.push_back(sign);
        if self.signs.len() > KEPT
            && let Some(oldest) = self.signs.pop_front()
        {
            if self.inside.start == 0 {
                self.earlier.get_or_insert((oldest.event, Sums::default())).1 += oldest.sums;
            }
            self.inside = self.inside.start.saturating_sub(1)..self.inside.end.saturating_sub(1);
        }
    }

    fn add_up(&mut self) {
        self.found = self.earlier.map_or(Sums::default(), |(_, sums)| sums);
        self.signs.range(self.inside.clone()).for_each(|sign| self.found += sign.sums);
    }

    /// Finds the edges anew.
    pub fn locate(&mut self) {
        let before = |event: u64| self.signs.partition_point(|sign| sign.event < event);
        let (onset, alarm) = (before(self.onset), before(self.alarm));
        if self.inside.is_empty() {
            self.inside = onset..self.signs.len();
            self.add_up();
        }
        let slopes: [_; SIGNALS] = std::array::from_fn(|signal| {
            let usual = self.usual.means[signal];
            let (rise, fall) = slopes(self.found.mean(signal).unwrap_or(usual).max(usual), usual);
            // A frozen model stays wrong after the trouble if the stream has moved on meanwhile.
            let is_stale = self.usual.restless && self.is_noise && matches!(signal, LOSS | DISCORDANCE);
            let dispersion = self.usual.dispersions[signal] * if is_stale { 3.0 } else { 1.0 };
            (rise / dispersion, fall / dispersion)
        });
        let score = |Sign { sums, .. }: &Sign| -> f64 {
            let terms = (0..SIGNALS).zip(slopes).zip(sums.signals);
            terms
                .map(|((signal, (rise, fall)), value)| rise * value + fall * (sums.trials(signal) - value))
                .sum()
        };
        let latest_start = if self.earlier.is_some() { 0 } else { alarm };
        (self.inside, self.evidence) = strongest_stretch(self.signs.iter().map(score), latest_start, onset);
        self.tail = self.signs.len() - self.inside.end;
        self.tail_evidence = self.signs.range(self.inside.end..).map(score).sum();
        self.add_up();
    }

    /// In nats, from one signal alone.
    pub fn evidence_of(&self, signal: usize) -> f64 {
        let usual = self.usual.means[signal];
        let found = self.found.mean(signal).unwrap_or(usual).max(usual);
        self.found.trials(signal) * divergence(found, usual) / self.usual.dispersions[signal]
    }

    /// The trouble's first and last events.
    pub fn span(&self) -> (u64, u64) {
        let mut inside = self.signs.range(self.inside.clone()).map(|sign| sign.event);
        let first = inside.clone().next().unwrap_or(self.alarm);
        (self.earlier.map_or(first, |(first, _)| first), inside.next_back().unwrap_or(first))
    }

    /// For an inquiry into cells: whether most of the very last rows were odd.
    pub fn is_still_odd(&self) -> bool {
        self.signs.iter().rev().take(8).map(|sign| sign.sums.signals[LOSS]).sum::<f64>() > 4.0
    }

    /// What the trouble's last `signs` showed, and the live model's discordance over them.
    pub fn lately(&self, signs: usize) -> (Sums, f64) {
        let (mut sums, mut live) = (Sums::default(), 0.0);
        for sign in self.signs.range(self.inside.clone()).rev().take(signs) {
            sums += sign.sums;
            live += sign.live_discordance;
        }
        (sums, live / sums.pairs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_edges_of_a_burst_longer_than_the_trail_are_exact() {
        let usual = Usual { means: [0.1; SIGNALS], dispersions: [1.0; SIGNALS], restless: false };
        let mut trail = Trail::new(usual, 290, 330);
        for event in 1..=10_200 {
            let value = if (301..=10_000).contains(&event) { 0.7 } else { 0.1 };
            let sums = Sums { events: 1.0, pairs: 1.0, signals: [value; SIGNALS] };
            trail.push(Sign { event, sums, live_discordance: 0.0 });
            if event >= 330 && event % 100 == 0 {
                trail.locate();
            }
        }
        assert_eq!((trail.span(), trail.found.events, trail.tail), ((301, 10_000), 9700.0, 200));
    }
}
