//! Dense arithmetic on ndarray's arrays, sixteen numbers at a time.
//!
//! ndarray's own products fuse multiplications where the CPU can, which changes bits. These kernels
//! sum in one order everywhere. A sparse vector is a list of [`Token`]s whose hashes are rows.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{dispatch, f32x16, prelude::*};
use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};

use super::lanes::Step;
use crate::features::Token;
use crate::simd;

pub const LANES: usize = 16;

/// One cache line of a vector. Vectors are padded with zeros to whole lines.
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C, align(64))]
pub struct Line(pub [f32; LANES]);

impl Line {
    /// The input of a bias.
    pub const UNIT: Self = {
        let mut lanes = [0.0; LANES];
        lanes[0] = 1.0;
        Self(lanes)
    };

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn of<S: Simd>(lanes: f32x16<S>) -> Self {
        Self(lanes.to_array())
    }
}

/// The sparse vector that picks the first row.
pub const FIRST: &[Token] = &[Token { hash: 0, value: 1.0 }];

#[inline(always)]
pub fn flat(lines: &[Line]) -> &[f32] {
    bytemuck::cast_slice(lines)
}

#[inline(always)]
pub fn flat_mut(lines: &mut [Line]) -> &mut [f32] {
    bytemuck::cast_slice_mut(lines)
}

/// Makes `lines` a vector of `length` zeros.
#[inline(always)]
pub fn zeros(lines: &mut Vec<Line>, length: usize) -> &mut [Line] {
    lines.clear();
    lines.resize(length.div_ceil(LANES), Line::default());
    lines
}

/// Writes a sparse vector out in full.
#[inline(always)]
pub fn spread<'a>(entries: &[Token], length: usize, lines: &'a mut Vec<Line>) -> &'a mut [Line] {
    let values = flat_mut(zeros(lines, length));
    entries.iter().for_each(|entry| values[entry.hash as usize] += entry.value);
    lines
}

#[inline(always)]
pub fn dot<S: Simd>(simd: S, left: &[Line], right: &[Line]) -> f32 {
    let mut sum = f32x16::splat(simd, 0.0);
    for (left, right) in left.iter().zip(right) {
        sum += left.load(simd) * right.load(simd);
    }
    sum.reduce_sum()
}

/// `sum = keep * sum + factor * term`.
#[inline(always)]
pub fn blend<S: Simd>(simd: S, sum: &mut [Line], keep: f32, term: &[Line], factor: f32) {
    for (sum, term) in sum.iter_mut().zip(term) {
        *sum = Line::of(sum.load(simd) * keep + term.load(simd) * factor);
    }
}

/// Zero in place of a number on its way to being subnormal, which would be very slow.
#[inline(always)]
pub fn flush<S: Simd>(simd: S, lines: &mut [Line]) {
    for line in lines {
        let lanes = line.load(simd);
        *line = Line::of(lanes.abs().simd_lt(1e-12).select(f32x16::splat(simd, 0.0), lanes));
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Matrix(Array2<Line>);

impl Matrix {
    pub fn new(rows: usize, width: usize) -> Self {
        Self(Array2::default((rows, width.div_ceil(LANES))))
    }

    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.0.nrows()
    }

    /// With its padding.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.0.ncols() * LANES
    }

    /// Adds rows and columns of zeros, up to this size.
    #[inline]
    pub fn grow(&mut self, rows: usize, width: usize) {
        if width > self.width() {
            let mut wider = Self::new(self.rows(), width);
            wider.0.slice_mut(s![.., ..self.0.ncols()]).assign(&self.0);
            *self = wider;
        }
        if rows > self.rows() {
            let more = Self::new(rows - self.rows(), self.width());
            self.0.append(ndarray::Axis(0), more.0.view()).expect("they are as wide");
        }
    }

    /// Adds rows, each with `width` numbers from `draw`.
    pub fn grow_with(&mut self, rows: usize, width: usize, mut draw: impl FnMut() -> f64) {
        let first = self.rows();
        self.grow(rows, width);
        for row in first..rows {
            flat_mut(self.row_mut(row))[..width].fill_with(|| draw() as f32);
        }
    }

    #[inline(always)]
    fn lines(&self) -> (&[Line], usize) {
        (self.0.as_slice().expect("rows lie one after another"), self.0.ncols())
    }

    #[inline(always)]
    fn lines_mut(&mut self) -> (&mut [Line], usize) {
        let width = self.0.ncols();
        (self.0.as_slice_mut().expect("rows lie one after another"), width)
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[Line] {
        let (lines, width) = self.lines();
        &lines[row * width..][..width]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [Line] {
        let (lines, width) = self.lines_mut();
        &mut lines[row * width..][..width]
    }

    #[inline(always)]
    pub fn column(&self, column: usize) -> impl Iterator<Item = f32> {
        let (lines, width) = self.lines();
        lines.chunks_exact(width).map(move |row| row[column / LANES].0[column % LANES])
    }

    #[inline(always)]
    pub fn column_mut(&mut self, column: usize) -> impl Iterator<Item = &mut f32> {
        let (lines, width) = self.lines_mut();
        lines.chunks_exact_mut(width).map(move |row| &mut row[column / LANES].0[column % LANES])
    }

    /// Adds each entry's row, times its value, to `sum`, which may be narrower.
    pub fn mix(&self, entries: &[Token], sum: &mut [Line]) {
        let ((lines, width), length) = (self.lines(), sum.len());
        let row = |entry: &Token| &lines[entry.hash as usize * width..][..length];
        dispatch!(simd::level(), simd => {
            let (fours, rest) = entries.as_chunks();
            for [a, b, c, d] in fours {
                let rows = (row(a), row(b), row(c), row(d));
                for (at, sum) in sum.iter_mut().enumerate() {
                    let first = rows.0[at].load(simd) * a.value + rows.1[at].load(simd) * b.value;
                    let second = rows.2[at].load(simd) * c.value + rows.3[at].load(simd) * d.value;
                    *sum = Line::of(sum.load(simd) + (first + second));
                }
            }
            for entry in rest {
                blend(simd, sum, 1.0, row(entry), entry.value);
            }
        });
    }

    /// Gives each row's product with `vector`.
    #[inline]
    pub fn dots(&self, vector: &[Line], mut take: impl FnMut(f32)) {
        let (lines, width) = self.lines();
        dispatch!(simd::level(), simd => {
            for row in lines.chunks_exact(width) {
                take(dot(simd, row, vector));
            }
        });
    }
}

/// The size of a step, how much of its squared gradients a weight keeps, and what is added to them.
pub type Pace = [f32; 3];

/// A matrix that learns by AdaGrad.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Weights {
    pub values: Matrix,
    squares: Matrix,
}

impl Weights {
    pub fn new(rows: usize, width: usize) -> Self {
        Self { values: Matrix::new(rows, width), squares: Matrix::new(rows, width) }
    }

    /// Steps against the gradient that is the outer product of `entries` and `vector`.
    pub fn descend(&mut self, entries: &[Token], vector: &[Line], pace: Pace) {
        self.squares.grow(self.values.rows(), self.values.width());
        let ((values, width), (squares, _)) = (self.values.lines_mut(), self.squares.lines_mut());
        dispatch!(simd::level(), simd => {
            for entry in entries {
                let (step, start) = (Step::uniform(simd, f32x16::splat(simd, entry.value), pace), entry.hash as usize * width);
                for ((values, squares), line) in values[start..][..width].iter_mut().zip(&mut squares[start..]).zip(vector) {
                    step.apply(simd, line.load(simd), &mut values.0, &mut squares.0);
                }
            }
        });
    }
}
