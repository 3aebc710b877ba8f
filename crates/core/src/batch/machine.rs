//! A support vector machine with a Gaussian kernel, solved by SMO with the second-order choice of pairs
//! (Fan, Chen and Lin, 2005). Many classes are told apart two at a time.

use fearless_simd::{dispatch, f32x16, prelude::*};
use serde::{Deserialize, Serialize};

use super::design::Design;
use crate::features::Token;
use crate::learner::Work;
use crate::learners::matrix::{self, LANES, Line};
use crate::learners::points::{Points, squared_length};
use crate::learners::softmax;
use crate::simd;

/// The time of a fit grows with the square of its rows.
pub const MOST_ROWS: usize = 100_000;
/// An error in a value costs nothing up to this many deviations.
const TUBE: f32 = 0.1;
const TOLERANCE: f32 = 2e-3;
const CACHE_BYTES: usize = 128 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Machine {
    gamma: f32,
    vectors: Points,
    boundaries: Vec<Boundary>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Boundary {
    /// The classes on its positive and its negative side; none for values.
    classes: Option<[usize; 2]>,
    bias: f32,
    /// Each hash is a vector's number.
    terms: Vec<Token>,
}

fn kernel(points: &Points, entries: &[Token], gamma: f32, lines: &mut Vec<Line>) {
    points.distances(entries, lines);
    dispatch!(simd::level(), simd => {
        for line in lines.iter_mut() {
            // A short series for a 64th of the exponent, and then six squarings.
            let x = (line.load(simd) * gamma).min(40.0) * (-1.0 / 64.0);
            let mut power = (((x * (1.0 / 24.0) + 1.0 / 6.0) * x + 0.5) * x + 1.0) * x + 1.0;
            for _ in 0..6 {
                power *= power;
            }
            *line = Line::of(power);
        }
    });
}

/// The dual problem on some rows, each with a coefficient between its two bounds. Those sum to zero.
struct Dual {
    tube: f32,
    bounds: Vec<(f32, f32)>,
    coefficients: Vec<f32>,
    /// Each target, less the kernel's sum there.
    residuals: Vec<Line>,
    /// With the residual, what a rise in a coefficient gains and what a fall loses. Infinite at a bound.
    rising: Vec<Line>,
    falling: Vec<Line>,
}

/// The greatest of `count` lines of values, and its place.
#[inline(always)]
fn greatest<S: Simd>(simd: S, count: usize, mut values: impl FnMut(usize) -> f32x16<S>) -> (f32, usize) {
    let (mut best, mut lines) = (f32x16::splat(simd, f32::NEG_INFINITY), f32x16::splat(simd, 0.0));
    for line in 0..count {
        let values = values(line);
        let is_better = values.simd_gt(best);
        (best, lines) =
            (is_better.select(values, best), is_better.select(f32x16::splat(simd, line as f32), lines));
    }
    let (best, lines) = (best.to_array(), lines.to_array());
    let lane = (1..LANES).fold(0, |lane, next| if best[next] > best[lane] { next } else { lane });
    (best[lane], lines[lane] as usize * LANES + lane)
}

impl Dual {
    fn new(rows: impl ExactSizeIterator<Item = (f32, (f32, f32))>, tube: f32) -> Self {
        let filled = |value| vec![Line([value; LANES]); rows.len().div_ceil(LANES)];
        let (residuals, rising, falling) = (filled(0.0), filled(f32::NEG_INFINITY), filled(f32::INFINITY));
        let coefficients = vec![0.0; rows.len()];
        let mut dual = Self { tube, bounds: Vec::new(), coefficients, residuals, rising, falling };
        for (row, (target, bounds)) in rows.enumerate() {
            matrix::flat_mut(&mut dual.residuals)[row] = target;
            dual.bounds.push(bounds);
            dual.set(row, 0.0);
        }
        dual
    }

    fn set(&mut self, row: usize, coefficient: f32) {
        let ((low, high), tube) =
            (self.bounds[row], |is_above| if is_above { -self.tube } else { self.tube });
        self.coefficients[row] = coefficient;
        let rising = if coefficient < high { tube(coefficient >= 0.0) } else { f32::NEG_INFINITY };
        let falling = if coefficient > low { tube(coefficient > 0.0) } else { f32::INFINITY };
        (matrix::flat_mut(&mut self.rising)[row], matrix::flat_mut(&mut self.falling)[row]) =
            (rising, falling);
    }

    /// Returns the bias. `kernel_of` gives a row's kernel with every row.
    fn solve(&mut self, kernel_of: impl Fn(usize) -> Vec<Line>) -> f32 {
        let (rows, count) = (self.bounds.len(), self.residuals.len());
        let (mut cache, mut cached) = (vec![Vec::new(); rows], 0);
        let mut fetch = |cache: &mut [Vec<Line>], row: usize, may_clear: bool| {
            if may_clear && cached * count * size_of::<Line>() > CACHE_BYTES {
                cache.fill_with(Vec::new);
                cached = 0;
            }
            if cache[row].is_empty() {
                (cache[row], cached) = (kernel_of(row), cached + 1);
            }
        };
        let mut bias = 0.0;
        for _ in 0..100 * rows {
            let Self { residuals, rising, falling, .. } = &*self;
            let (top, riser) = dispatch!(simd::level(), simd => {
                greatest(simd, count, #[inline(always)] |at| residuals[at].load(simd) + rising[at].load(simd))
            });
            fetch(&mut cache, riser, true);
            let (widest, (_, faller)) = dispatch!(simd::level(), simd => {
                let (zero, near) = (f32x16::splat(simd, 0.0), &cache[riser]);
                let mut widest = zero + f32::NEG_INFINITY;
                let best = greatest(simd, count, #[inline(always)] |at| {
                    let gap = zero + top - (residuals[at].load(simd) + falling[at].load(simd));
                    widest = widest.max(gap);
                    gap.max(zero) * gap.max(zero) / (zero + 1.0 - near[at].load(simd)).max(1e-6)
                });
                (widest.reduce_max(), best)
            });
            bias = Some(top - widest / 2.0).filter(|middle| middle.is_finite()).unwrap_or(bias);
            if widest < TOLERANCE {
                break;
            }
            fetch(&mut cache, faller, false);
            let gap = top - (matrix::flat(residuals)[faller] + matrix::flat(falling)[faller]);
            let (up, down) = (self.coefficients[riser], self.coefficients[faller]);
            // The loss has a corner at zero, so no step goes past it.
            let ceiling = if up < 0.0 { 0.0 } else { self.bounds[riser].1 };
            let floor = if down > 0.0 { 0.0 } else { self.bounds[faller].0 };
            let ideal = gap / (2.0 * (1.0 - matrix::flat(&cache[riser])[faller]).max(1e-6));
            let step = ideal.min(ceiling - up).min(down - floor);
            self.set(riser, if step == ceiling - up { ceiling } else { up + step });
            self.set(faller, if step == down - floor { floor } else { down - step });
            dispatch!(simd::level(), simd => {
                for ((residual, up), down) in self.residuals.iter_mut().zip(&cache[riser]).zip(&cache[faller]) {
                    *residual = Line::of(residual.load(simd) - (up.load(simd) - down.load(simd)) * step);
                }
            });
        }
        bias
    }
}

fn total_variance(design: &Design) -> f64 {
    let (mut means, mut squares, rows) = (vec![0.0; design.frame.width()], 0.0, design.rows() as f64);
    for entries in (0..design.rows()).map(|row| design.row(row)) {
        entries.iter().for_each(|entry| means[entry.hash as usize] += f64::from(entry.value) / rows);
        squares += f64::from(squared_length(entries)) / rows;
    }
    squares - means.iter().map(|mean| mean * mean).sum::<f64>()
}

impl Machine {
    /// `gamma` is relative to the rows' total variance.
    pub fn fit(design: &Design, cost: f64, gamma: f64) -> Self {
        let gamma = (gamma / total_variance(design).max(1e-6)) as f32;
        let mut members = vec![Vec::new(); design.classes()];
        for row in (0..design.rows()).filter(|_| design.classes() > 0) {
            members[design.labels[row] as usize].push(row);
        }
        let pairs = (0..members.len()).flat_map(|second| (0..second).map(move |first| Some([first, second])));
        let (mut vectors, mut numbers) = (Vec::new(), vec![None; design.rows()]);
        let boundaries = pairs.chain(members.is_empty().then_some(None)).map(|classes| {
            let all = || Vec::from_iter(0..design.rows());
            let rows = classes.map_or_else(all, |classes| classes.map(|class| &members[class][..]).concat());
            let problem = rows.iter().map(|&row| {
                let (label, cost) = (design.labels[row], (cost * design.weights[row]) as f32);
                match classes {
                    Some([first, _]) if label == first as f64 => (1.0, (0.0, cost)),
                    Some(_) => (-1.0, (-cost, 0.0)),
                    None => (label as f32, (-cost, cost)),
                }
            });
            let mut dual = Dual::new(problem, if classes.is_some() { 0.0 } else { TUBE });
            let points = design.points(rows.iter().copied());
            let bias = dual.solve(|row| {
                let mut lines = Vec::new();
                kernel(&points, design.row(rows[row]), gamma, &mut lines);
                lines
            });
            let used = rows.iter().zip(dual.coefficients).filter(|(_, value)| *value != 0.0);
            let terms = used.map(|(&row, value)| {
                let hash = *numbers[row].get_or_insert_with(|| {
                    vectors.push(row);
                    vectors.len() as u32 - 1
                });
                Token { hash, value }
            });
            Boundary { classes, bias, terms: terms.collect() }
        });
        let boundaries = boundaries.collect();
        Self { gamma, boundaries, vectors: design.points(vectors.into_iter()) }
    }

    /// A class scores its least margin over any other. The probabilities are not calibrated.
    pub fn answer(&self, Work { entries, lines, .. }: &mut Work, answer: &mut [f64]) {
        kernel(&self.vectors, entries, self.gamma, lines);
        let near = matrix::flat(lines);
        answer.fill(f64::from(f32::MAX));
        for Boundary { classes, bias, terms } in &self.boundaries {
            let margin =
                f64::from(bias + terms.iter().map(|it| it.value * near[it.hash as usize]).sum::<f32>());
            let Some([first, second]) = *classes else { return answer[0] = margin };
            (answer[first], answer[second]) = (answer[first].min(margin), answer[second].min(-margin));
        }
        softmax(answer);
    }

    pub fn vectors(&self) -> usize {
        self.vectors.count()
    }
}
