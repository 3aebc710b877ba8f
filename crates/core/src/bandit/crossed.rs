//! A linear model over every pair of a context's and an action's features, at four step sizes.
//!
//! Each feature of an action owns a row of weights over the context. Rows of the constant and of the
//! numeric columns are summed once for a decision, and not once for each action.

use fearless_simd::{dispatch, f32x4, prelude::*};
use serde::{Deserialize, Serialize};

use super::Menu;
use crate::features::Token;
use crate::learners::lanes::{Cell, Step};
use crate::learners::table::Table;
use crate::simd;

/// The constant's row moves every action alike, so it leaves most of an error to the rows that tell them apart.
const SHARED_PACE: f32 = 0.3;

pub type Lanes = [f32; 4];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Crossed(Table<Cell>);

/// Where the row of the constant, and then of each numeric column, starts.
#[inline(always)]
pub fn row_of(column: usize) -> u32 {
    (column as u32).wrapping_mul(0x9e37_79b1)
}

/// The rows that an action draws on, each with the size of its feature.
#[inline(always)]
pub fn rows(menu: &Menu, action: usize) -> impl Iterator<Item = Token> + Clone {
    let numbers = [1.0].iter().chain(menu.numbers(action)).enumerate();
    let numbers = numbers.map(|(column, &value)| Token { hash: row_of(column), value });
    numbers.filter(|row| row.value != 0.0).chain(menu.tokens(action).iter().copied())
}

impl Crossed {
    pub fn new(bits: u8) -> Self {
        Self(Table::new(bits))
    }

    #[inline(always)]
    fn row<S: Simd>(&self, simd: S, context: &[Token], start: u32) -> f32x4<S> {
        let mut sum = f32x4::splat(simd, 0.0);
        self.0.read(
            context,
            start as usize,
            #[inline(always)]
            |cell, value| sum += cell.weights(simd) * value,
        );
        sum
    }

    /// Leaves each action's score in each lane in `scores`.
    pub fn score(&self, menu: &Menu, scores: &mut Vec<Lanes>) {
        scores.clear();
        dispatch!(simd::level(), simd => {
            for column in 0..=menu.columns {
                scores.push(self.row(simd, &menu.context, row_of(column)).to_array());
            }
            for action in 0..menu.len() {
                let mut score = f32x4::load_array(simd, scores[0]);
                for (row, &value) in scores[1..].iter().zip(menu.numbers(action)) {
                    score += f32x4::load_array_ref(simd, row) * value;
                }
                for token in menu.tokens(action) {
                    score += self.row(simd, &menu.context, token.hash) * token.value;
                }
                scores.push(score.to_array());
            }
        });
        scores.drain(..=menu.columns);
    }

    /// Moves one action's score against `gradient`.
    pub fn update(&mut self, menu: &Menu, action: usize, gradient: Lanes, rate: f32) {
        // Each of the many crosses would otherwise take the whole error upon itself.
        let crosses = menu.context.len() * (1 + menu.columns + menu.tokens(action).len());
        let pace = rate / (crosses as f32).sqrt().sqrt();
        dispatch!(simd::level(), simd => {
            for (index, row) in rows(menu, action).enumerate() {
                let step = Step::new(f32x4::load_array(simd, gradient) * row.value);
                let step = step.paced(if index == 0 { pace * SHARED_PACE } else { pace });
                self.0.write(
                    &menu.context,
                    row.hash as usize,
                    #[inline(always)]
                    |cell, value| cell.update(&step, value),
                );
            }
        });
    }

    pub fn catch_up(&mut self, live: &Self) {
        self.0.catch_up(&live.0);
    }
}
