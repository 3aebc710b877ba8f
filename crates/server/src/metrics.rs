//! The metrics. Their labels are model names and fixed words, so their number is bounded.

use std::collections::BTreeMap;

use prometheus::core::{Collector, MetricVec, MetricVecBuilder};
use prometheus::{
    Counter, CounterVec, Gauge, GaugeVec, HistogramOpts, HistogramVec, Opts, Registry, TextEncoder,
};

type Described = (&'static str, &'static [&'static str], &'static str);

const COUNTERS: &[Described] = &[
    ("eddy_requests_total", &["route", "code"], "Requests answered."),
    ("eddy_events_total", &["model", "outcome"], "Events received, by what became of them."),
    ("eddy_predictions_total", &["model"], "Predictions and decisions served."),
    (
        "eddy_labels_total",
        &["model", "outcome"],
        "Late labels that were accepted, repeated, late or unknown.",
    ),
    ("eddy_rewards_total", &["model", "outcome"], "Rewards that were accepted, repeated, late or unknown."),
    ("eddy_expired_joins_total", &["model"], "Predictions and decisions whose label or reward never came."),
    ("eddy_incidents_total", &["model", "outcome"], "Incidents opened, and closed with each outcome."),
    ("eddy_quarantines_total", &["model", "by"], "Quarantines made."),
    ("eddy_rollbacks_total", &["model"], "Rollbacks made."),
    ("eddy_kafka_records_total", &["model", "topic", "outcome"], "Records read from Kafka or written to it."),
];

const GAUGES: &[Described] = &[
    ("eddy_model_writable", &["model"], "0 while writes are refused, after a failure or on a full disk."),
    ("eddy_version", &["model"], "The newest version."),
    (
        "eddy_recent_loss",
        &["model", "predictor"],
        "Error rate or mean absolute error over the last 1,000 labels.",
    ),
    (
        "eddy_drift_score",
        &["model", "signal"],
        "How far a watched figure is above its usual value, from -1 to 1.",
    ),
    (
        "eddy_pending_incidents",
        &["model", "state"],
        "Incidents that are open, need an operator, or are bursts not repaired.",
    ),
    ("eddy_holding", &["model"], "1 while a version from before an incident answers."),
    ("eddy_replica_connected", &["model"], "0 while this replica is cut off from the shared journal."),
    (
        "eddy_replica_lag_messages",
        &["model"],
        "Messages in the shared journal that this replica has not applied.",
    ),
    (
        "eddy_replicas_agreeing",
        &["model"],
        "Other replicas whose fingerprint was this one's, when they last said.",
    ),
    ("eddy_replicas_differing", &["model"], "Other replicas whose fingerprint was not."),
    ("eddy_paused", &["model"], "1 while learning is paused."),
    ("eddy_blocks", &["model"], "Blocks that take events as they arrive."),
    ("eddy_open_joins", &["model"], "Predictions and decisions that wait for a label or a reward."),
    ("eddy_recent_reward", &["model", "policy"], "A bandit's mean reward over its last 1,000 decisions."),
    ("eddy_rollout", &["model"], "The share that a bandit's policy gets beside the rule."),
    ("eddy_fallback", &["model"], "1 while the rule has taken over from a policy that did worse."),
    ("eddy_snapshot_age_seconds", &["model"], "The age of the newest version."),
    ("eddy_unsnapshotted_events", &["model"], "Events since the newest version."),
    ("eddy_journal_bytes", &["model"], "The size of the journal."),
    ("eddy_repair_horizon_seconds", &["model"], "How far back repair reaches."),
    ("eddy_kafka_lag", &["model", "topic"], "Records in a topic that have not been journalled yet."),
    (
        "eddy_kafka_up",
        &["model"],
        "0 while a model's topics cannot be read, or their records cannot be taken.",
    ),
];

pub struct Metrics {
    registry: Registry,
    counters: BTreeMap<&'static str, CounterVec>,
    gauges: BTreeMap<&'static str, GaugeVec>,
    pub latency: HistogramVec,
    pub repairs: HistogramVec,
}

fn registered<C: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<C>) -> C {
    let metric = metric.and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric));
    metric.expect("the names are valid, and each is used once")
}

fn forget<B: MetricVecBuilder>(metrics: &MetricVec<B>, model: &str) {
    for metric in metrics.collect().iter().flat_map(|family| family.get_metric()) {
        let labels: std::collections::HashMap<_, _> =
            metric.get_label().iter().map(|label| (label.name(), label.value())).collect();
        if labels.get("model") == Some(&model) {
            let _ = metrics.remove(&labels);
        }
    }
}

impl Metrics {
    pub fn new() -> Self {
        let registry = Registry::new();
        let histogram = |name, help, label, least| {
            let buckets = prometheus::exponential_buckets(least, 3.0, 11).expect("they rise");
            registered(
                &registry,
                HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets), &[label]),
            )
        };
        let counter = |&(name, labels, help): &Described| {
            (name, registered(&registry, CounterVec::new(Opts::new(name, help), labels)))
        };
        let gauge = |&(name, labels, help): &Described| {
            (name, registered(&registry, GaugeVec::new(Opts::new(name, help), labels)))
        };
        Self {
            counters: COUNTERS.iter().map(counter).collect(),
            gauges: GAUGES.iter().map(gauge).collect(),
            latency: histogram(
                "eddy_request_duration_seconds",
                "Time from a request's head to its answer.",
                "route",
                1e-4,
            ),
            repairs: histogram(
                "eddy_repair_duration_seconds",
                "Time to replay a model for a repair.",
                "model",
                1e-2,
            ),
            registry,
        }
    }

    pub fn counter(&self, name: &str, labels: &[&str]) -> Counter {
        self.counters[name].with_label_values(labels)
    }

    pub fn gauge(&self, name: &str, labels: &[&str]) -> Gauge {
        self.gauges[name].with_label_values(labels)
    }

    pub fn set(&self, name: &str, labels: &[&str], value: f64) {
        self.gauge(name, labels).set(value);
    }

    pub fn forget(&self, model: &str) {
        self.counters.values().for_each(|metrics| forget(metrics, model));
        self.gauges.values().for_each(|metrics| forget(metrics, model));
        forget(&self.repairs, model);
    }

    pub fn text(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}
