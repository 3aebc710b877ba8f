//! Eddy's laboratory: streams whose truth is known.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`scenarios`] | Seeded streams from a small online shop |
//! | [`table`] | Their rows, written as CSV or JSON Lines |
//! | `random` | Draws that are the same on every machine |

mod random;
pub mod scenarios;
pub mod table;
