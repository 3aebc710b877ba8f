//! The faults that a demo offers. The console asks for one, and whoever makes the traffic obliges.

use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct DemoFault {
    #[serde(skip)]
    pub(crate) model: &'static str,
    pub(crate) name: &'static str,
    about: &'static str,
    events: u64,
    /// How many of its events are still to be sent.
    remaining: AtomicU64,
}

impl DemoFault {
    pub fn new(model: &'static str, name: &'static str, about: &'static str, events: u64) -> Self {
        Self { model, name, about, events, remaining: AtomicU64::new(0) }
    }

    pub(crate) fn start(&self) {
        self.remaining.store(self.events, Ordering::Relaxed);
    }

    /// Whether the next `events` events are to be spoiled. If so, they are counted.
    pub fn spoils(&self, events: u64) -> bool {
        let counted = |remaining: u64| (remaining > 0).then(|| remaining.saturating_sub(events));
        self.remaining.fetch_update(Ordering::Relaxed, Ordering::Relaxed, counted).is_ok()
    }
}
