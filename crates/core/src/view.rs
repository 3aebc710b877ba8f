//! Frozen copies of a model that is still learning.
//!
//! A view is an ordinary [`Model`] behind an `Arc`, so any thread can predict with it or save it.
//! Once its readers let go, it is reused: it catches up by copying only what has changed.

use std::sync::Arc;

use crate::model::Model;

#[derive(Debug, Default)]
pub struct Views {
    copies: Vec<Arc<Model>>,
}

impl Views {
    /// A view of `live` as it is now. Views handed out earlier stay as they were.
    pub fn freeze(&mut self, live: &Model) -> Arc<Model> {
        for copy in &mut self.copies {
            if let Some(unread) = Arc::get_mut(copy) {
                unread.catch_up(live);
                return copy.clone();
            }
        }
        let copy = Arc::new(live.frozen_copy());
        self.copies.push(copy.clone());
        copy
    }
}
