//! Keeps a model's counters up with its traffic.

use eddy_stream::Traffic;
use eddy_stream::joins::Receipt;
use prometheus::Counter;

use crate::metrics::Metrics;

pub struct Counters {
    events: [Counter; 4],
    labels: Vec<Counter>,
    expired: Counter,
    counted: Traffic,
}

impl Counters {
    pub fn new(metrics: &Metrics, model: &str, is_bandit: bool) -> Self {
        let of_label = |receipt: &Receipt| metrics.counter("eddy_labels_total", &[model, receipt.name()]);
        Self {
            events: ["learned", "unlearned", "rejected", "duplicate"]
                .map(|outcome| metrics.counter("eddy_events_total", &[model, outcome])),
            labels: Receipt::ALL.iter().filter(|_| !is_bandit).map(of_label).collect(),
            expired: metrics.counter("eddy_expired_joins_total", &[model]),
            counted: Traffic::default(),
        }
    }

    pub fn follow(&mut self, traffic: Traffic) {
        let Traffic { events, learned, rejected, duplicates, unlabelled, labels, .. } =
            traffic - std::mem::replace(&mut self.counted, traffic);
        let of_events = self.events.iter().zip([learned, events - learned - rejected, rejected, duplicates]);
        let all = of_events.chain(self.labels.iter().zip(labels)).chain([(&self.expired, unlabelled)]);
        all.for_each(|(counter, count)| counter.inc_by(count as f64));
    }
}
