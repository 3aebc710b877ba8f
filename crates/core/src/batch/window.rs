//! The rows that wait for a fit. Views share all but the newest.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::features::{Features, Token};

const PAGE_ROWS: usize = 256;

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub raw: &'a [f64],
    pub tokens: &'a [Token],
    /// A value, or a class's slot.
    pub label: f64,
    pub weight: f64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Page {
    raw: Vec<f64>,
    tokens: Vec<Token>,
    /// How many numbers and tokens each row has, then its label and weight.
    rows: Vec<(usize, usize, f64, f64)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Window {
    size: usize,
    held: usize,
    pages: VecDeque<Arc<Page>>,
}

impl Window {
    pub fn new(size: usize) -> Self {
        Self { size, held: 0, pages: VecDeque::new() }
    }

    pub fn push(&mut self, features: &Features, label: f64, weight: f64) {
        if self.held.is_multiple_of(PAGE_ROWS) {
            self.pages.push_back(Arc::default());
        }
        let page = Arc::make_mut(self.pages.back_mut().expect("it has a page"));
        page.raw.extend(features.raw);
        page.tokens.extend(features.tokens);
        page.rows.push((features.raw.len(), features.tokens.len(), label, weight));
        self.held += 1;
        if self.held == self.size + PAGE_ROWS {
            self.pages.pop_front();
            self.held = self.size;
        }
    }

    /// Oldest first.
    pub fn rows(&self) -> Vec<Row<'_>> {
        let rows = self.pages.iter().flat_map(|page| {
            let (mut raw, mut tokens) = (&page.raw[..], &page.tokens[..]);
            page.rows.iter().map(move |&(numbers, words, label, weight)| {
                let row = Row { raw: &raw[..numbers], tokens: &tokens[..words], label, weight };
                (raw, tokens) = (&raw[numbers..], &tokens[words..]);
                row
            })
        });
        rows.skip(self.held.saturating_sub(self.size)).collect()
    }
}
