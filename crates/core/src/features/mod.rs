//! Events as learners see them: scaled numbers and hashed tokens.
//!
//! Hashing needs no state, so it happens once per [`Batch`] on whichever thread read it. Scaling
//! is learned, so it lives in the model.

mod inputs;
mod scaler;
mod tokens;

pub use inputs::{Input, Inputs};
pub use scaler::{Scaler, Standard, is_flag};
pub(crate) use tokens::push_sorted;
pub use tokens::{Batch, Token, hash_word, short_word, token_names};

/// Numbers are padded with missing values to a multiple of this, so that kernels have no tail loop.
pub const GROUP: usize = 4;

/// One event's inputs.
#[derive(Debug, Clone, Copy)]
pub struct Features<'a> {
    /// Numeric columns by slot, as they came; NaN is missing. Slots are only ever added.
    pub raw: &'a [f64],
    /// The same, standardised and clipped; a missing value is 0.
    pub scaled: &'a [f32],
    /// Categories, words, calendar parts and sparse features, in an order that the input's does not affect.
    pub tokens: &'a [Token],
}
