//! A row's context and actions, as tokens and scaled numbers.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::features::{Batch, Features, GROUP, Scaler, Token, hash_word, push_sorted};
use crate::offers::{Action, Offers};

/// So many of the actions' numeric features are standardised. Later ones are hashed and damped.
const MOST_COLUMNS: usize = 64;
/// Until so many decisions have been learned, every action counts towards the scale, and then one.
const WARM_UP: u64 = 256;
const ID_SEED: u64 = 0x6163_7469_6f6e;
/// In place of a name's column: not looked up yet, and known to have none.
const UNASKED: u8 = u8::MAX;
const NO_COLUMN: u8 = u8::MAX - 1;

/// The numeric features of actions, which get their columns when first learned.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ActionColumns {
    hashes: Vec<u32>,
    scaler: Scaler,
}

/// Reused from row to row of one batch.
#[derive(Debug, Clone, Default)]
pub struct Menu {
    /// A constant, then the context's numbers that are not at their mean, and its tokens.
    pub context: Vec<Token>,
    /// How many of those come before the tokens.
    pub numbers_end: usize,
    /// Action after action, `width` to each.
    raw: Vec<f64>,
    scaled: Vec<f32>,
    pub width: usize,
    pub columns: usize,
    tokens: Vec<Token>,
    spans: Vec<Range<u32>>,
    pub costs: Vec<f64>,
    /// What each action is expected to bring after its cost, in deviations of the reward.
    pub merits: Vec<f64>,
    column_of_name: Vec<u8>,
    /// Numeric features that have no column, though there is room.
    strangers: Vec<u32>,
    bag: Vec<Token>,
}

fn id_token(id: &[u8]) -> Token {
    Token::present(hash_word(ID_SEED, id, 0..id.len()))
}

impl Menu {
    pub fn len(&self) -> usize {
        self.costs.len()
    }

    #[inline(always)]
    pub fn numbers(&self, action: usize) -> &[f32] {
        &self.scaled[action * self.width..][..self.columns]
    }

    #[inline(always)]
    pub fn tokens(&self, action: usize) -> &[Token] {
        &self.tokens[self.spans[action].start as usize..self.spans[action].end as usize]
    }

    #[inline]
    pub fn set_context(&mut self, features: &Features) {
        self.context.clear();
        self.context.push(Token::present(0));
        let numbers = (1..).zip(features.scaled).filter(|(_, value)| **value != 0.0);
        self.context.extend(numbers.map(|(hash, &value)| Token { hash, value }));
        self.numbers_end = self.context.len();
        self.context.extend_from_slice(features.tokens);
    }

    fn clear(&mut self, columns: usize) {
        (self.columns, self.width) = (columns, columns.next_multiple_of(GROUP));
        self.raw.clear();
        self.tokens.clear();
        self.spans.clear();
        self.costs.clear();
        self.strangers.clear();
    }

    /// Offers actions that are nothing but their ids.
    pub fn set_ids(&mut self, ids: &[String]) {
        // The ids of a model only ever grow, and so are the same if they are as many.
        if self.len() == ids.len() && self.column_of_name.is_empty() {
            return;
        }
        self.clear(0);
        self.column_of_name.clear();
        self.tokens.extend(ids.iter().map(|id| id_token(id.as_bytes())));
        self.spans.extend((0..ids.len() as u32).map(|at| at..at + 1));
        self.costs.resize(ids.len(), 0.0);
    }

    /// Offers the actions that a row lists.
    #[inline]
    pub fn set_listed(&mut self, known: &ActionColumns, batch: &Batch, row: usize) {
        let offers = &batch.block.offers;
        if self.columns != known.hashes.len() {
            self.column_of_name.clear();
        }
        self.clear(known.hashes.len());
        self.column_of_name.resize(offers.names.count() + 1, UNASKED);
        // An action that lacks a number has none of it.
        self.raw.resize(offers.actions_of(row).len() * self.width, 0.0);
        for (place, action) in offers.actions_of(row).iter().enumerate() {
            let start = self.tokens.len() as u32;
            for (name, value) in offers.features_of(action) {
                match self.column_of_name[name] {
                    column @ ..NO_COLUMN if !value.is_nan() => {
                        self.raw[place * self.width + usize::from(column)] += value;
                    }
                    _ if value.is_nan() => self.bag.push(Token::present(batch.name_hash(name))),
                    _ => self.add_unusual(known, place, (name, batch.name_hash(name)), value),
                }
            }
            if action.id.is_some() || action.features.is_empty() || !self.bag.is_empty() {
                self.close_tokens(offers, row, place);
            }
            self.spans.push(start..self.tokens.len() as u32);
            self.costs.push(action.cost.unwrap_or(0.0));
        }
        self.scaled.resize(self.raw.len(), 0.0);
        known.scaler.scale(&self.raw, &mut self.scaled);
    }

    #[inline(never)]
    fn add_unusual(&mut self, known: &ActionColumns, place: usize, (name, hash): (usize, u32), value: f64) {
        let column = &mut self.column_of_name[name];
        if *column == UNASKED {
            *column = known.hashes.iter().position(|&other| other == hash).map_or(NO_COLUMN, |at| at as u8);
        }
        match *column {
            NO_COLUMN if known.hashes.len() < MOST_COLUMNS => self.strangers.push(hash),
            NO_COLUMN => self.bag.push(Token { hash, value: value as f32 }),
            column => self.raw[place * self.width + usize::from(column)] += value,
        }
    }

    /// An action with no id is told apart by its place only if it has nothing else.
    fn close_tokens(&mut self, offers: &Offers, row: usize, place: usize) {
        match &offers.actions_of(row)[place] {
            &Action { id: Some(id), .. } => self.tokens.push(id_token(offers.names.get(id as usize))),
            action if action.features.is_empty() => {
                self.tokens.push(id_token(offers.id(row, place).as_bytes()))
            }
            _ => {}
        }
        // Categories that all differ, which is what a bag mostly holds, need only be put in order.
        self.bag.sort_unstable_by_key(|token| token.hash);
        match self.bag.iter().all(|token| token.value == 1.0)
            && self.bag.is_sorted_by(|left, right| left.hash < right.hash)
        {
            true => self.tokens.append(&mut self.bag),
            false => push_sorted(&mut self.tokens, &mut self.bag),
        }
    }
}

impl ActionColumns {
    /// Gives columns to a listed row's new numbers, which `menu` then shows.
    #[inline]
    pub fn admit(&mut self, menu: &mut Menu, batch: &Batch, row: usize) {
        if !menu.strangers.is_empty() {
            menu.strangers.sort_unstable();
            menu.strangers.dedup();
            self.hashes.extend(menu.strangers.iter().take(MOST_COLUMNS - self.hashes.len()));
            self.scaler.grow_to(self.hashes.len());
            menu.set_listed(self, batch, row);
        }
    }

    /// The scale follows what is on offer and not what is shown, which narrows as the policy learns.
    #[inline]
    pub fn observe(&mut self, menu: &Menu, learned: u64) {
        if menu.width == 0 {
            return;
        }
        let turn = (learned % menu.len() as u64) as usize;
        let counted = if learned < WARM_UP { 0..menu.len() } else { turn..turn + 1 };
        let mut unused = [0.0; MOST_COLUMNS];
        for action in counted {
            self.scaler.scale_and_observe(&menu.raw[action * menu.width..][..menu.width], &mut unused);
        }
    }
}
