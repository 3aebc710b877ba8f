//! Tells the logs, the metrics and the webhook what has become of a model.
//!
//! It compares the ledger with what it last saw, so the guard's doings and an operator's come the same way.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use eddy_core::metrics::Fallback;
use eddy_stream::StoredModel;
use eddy_stream::guard::{Gauge, Outcome};
use eddy_stream::report::IncidentReport;
use jiff::Timestamp;

use super::Shared;

const GAUGES_EVERY: Duration = Duration::from_millis(200);

pub struct News {
    name: String,
    /// The incidents that were open, each with whether it needed an operator; and the last of any.
    open: BTreeMap<u64, bool>,
    last_incident: u64,
    actions: usize,
    has_fallen_back: bool,
    gauged: Option<Instant>,
    /// Another replica posts to the webhook.
    pub is_muted: bool,
}

fn fallback(stored: &StoredModel) -> Option<Fallback> {
    stored.ledger().tally.scorer.of_rewards()?.trial.fallback
}

impl News {
    pub fn new(stored: &StoredModel, shared: &Shared) -> Self {
        let (name, ledger) = (stored.name(), stored.ledger());
        // A counter that first appears at 1 shows no increase, so each starts at 0.
        for outcome in Outcome::ALL {
            shared.metrics.counter("eddy_incidents_total", &[name, outcome.name()]);
        }
        for by in ["guard", "operator"] {
            shared.metrics.counter("eddy_quarantines_total", &[name, by]);
        }
        shared.metrics.counter("eddy_rollbacks_total", &[name]);
        shared.metrics.repairs.with_label_values(&[name]);
        Self {
            name: name.into(),
            open: ledger
                .guard
                .open_incidents()
                .map(|incident| (incident.id, incident.needs_operator))
                .collect(),
            last_incident: ledger.guard.incidents().last().map_or(0, |last| last.id),
            actions: ledger.history.len(),
            has_fallen_back: fallback(stored).is_some(),
            gauged: None,
            is_muted: false,
        }
    }

    /// `stored` is missing while the model has failed.
    pub fn tell(&mut self, mut stored: Option<&mut StoredModel>, is_writable: bool, shared: &Shared) {
        let has_news = stored.as_deref_mut().is_some_and(|stored| {
            self.of_incidents(stored, shared) | self.of_actions(stored, shared) | self.of_fallback(stored)
        });
        if has_news || self.gauged.is_none_or(|then| then.elapsed() > GAUGES_EVERY) {
            shared.metrics.set("eddy_model_writable", &[&self.name], f64::from(u8::from(is_writable)));
            stored.inspect(|stored| self.set_gauges(stored, shared));
            self.gauged = Some(Instant::now());
        }
    }

    fn of_incidents(&mut self, stored: &StoredModel, shared: &Shared) -> bool {
        let (incidents, mut has_news) = (stored.ledger().guard.incidents(), false);
        let oldest = self.open.keys().next().copied().unwrap_or(self.last_incident + 1);
        for incident in &incidents[incidents.partition_point(|incident| incident.id < oldest)..] {
            let (is_new, now) = (
                incident.id > self.last_incident,
                (incident.outcome == Outcome::Open).then_some(incident.needs_operator),
            );
            let before = match now {
                Some(needs_operator) => self.open.insert(incident.id, needs_operator),
                None => self.open.remove(&incident.id),
            };
            if !is_new && before == now {
                continue;
            }
            let outcomes = [is_new.then_some(Outcome::Open), now.is_none().then_some(incident.outcome)];
            for outcome in outcomes.into_iter().flatten() {
                shared.metrics.counter("eddy_incidents_total", &[&self.name, outcome.name()]).inc();
            }
            let report = IncidentReport::of(&self.name, incident);
            let text = eddy_stream::text::incident(&report);
            tracing::warn!(model = self.name, "{}", eddy_formats::write::printable(&text));
            shared
                .webhook
                .iter()
                .filter(|_| !self.is_muted)
                .for_each(|webhook| webhook.post(&self.name, &text, &report));
            (self.last_incident, has_news) = (self.last_incident.max(incident.id), true);
        }
        has_news
    }

    fn of_fallback(&mut self, stored: &StoredModel) -> bool {
        let fallback = fallback(stored);
        match (std::mem::replace(&mut self.has_fallen_back, fallback.is_some()), fallback) {
            (false, Some(Fallback { comparison, .. })) => {
                tracing::warn!(
                    model = self.name,
                    "the rule takes over: {}",
                    eddy_stream::text::comparison(&comparison)
                );
            }
            (true, None) => tracing::info!(model = self.name, "the policy has its share back from the rule"),
            _ => return false,
        }
        true
    }

    fn of_actions(&mut self, stored: &mut StoredModel, shared: &Shared) -> bool {
        for took in stored.repair_times.drain(..) {
            shared.metrics.repairs.with_label_values(&[&self.name]).observe(took.as_secs_f64());
        }
        let history = &stored.ledger().history;
        let new = history.get(std::mem::replace(&mut self.actions, history.len())..).unwrap_or_default();
        for entry in new {
            tracing::info!(model = self.name, by = entry.by, reason = entry.reason, "{}", entry.action);
            let by = if entry.by == "guard" { "guard" } else { "operator" };
            match entry.action.as_str() {
                "quarantine" | "block" => {
                    shared.metrics.counter("eddy_quarantines_total", &[&self.name, by]).inc()
                }
                "rollback" => shared.metrics.counter("eddy_rollbacks_total", &[&self.name]).inc(),
                _ => {}
            }
        }
        !new.is_empty()
    }

    fn set_gauges(&self, stored: &StoredModel, shared: &Shared) {
        let (ledger, name) = (stored.ledger(), self.name.as_str());
        let (guard, newest) = (&ledger.guard, ledger.newest());
        let age = |time| Timestamp::now().duration_since(time).as_secs_f64().max(0.0);
        let is_behind = newest.point.place.events < ledger.tally.events;
        let unrepaired = guard
            .incidents()
            .iter()
            .filter(|incident| incident.outcome == Outcome::Burst && incident.quarantine.is_none());
        for (metric, value) in [
            ("eddy_version", newest.number as f64),
            ("eddy_snapshot_age_seconds", age(newest.point.place.time)),
            (
                "eddy_unsnapshotted_events",
                if is_behind { (ledger.tally.events - newest.point.place.events) as f64 } else { 0.0 },
            ),
            ("eddy_journal_bytes", stored.journal_bytes() as f64),
            ("eddy_repair_horizon_seconds", age(ledger.base.place.time)),
            ("eddy_paused", f64::from(u8::from(ledger.pause().is_some()))),
            ("eddy_blocks", ledger.in_force().filter(|one| one.block().is_some()).count() as f64),
            ("eddy_holding", f64::from(u8::from(guard.held_version().is_some()))),
        ] {
            shared.metrics.set(metric, &[name], value);
        }
        let waiting = guard.open_incidents().filter(|incident| incident.needs_operator).count();
        for (state, count) in [
            ("open", guard.open_incidents().count()),
            ("needs_operator", waiting),
            ("unrepaired", unrepaired.count()),
        ] {
            shared.metrics.set("eddy_pending_incidents", &[name, state], count as f64);
        }

        let recent = ledger.tally.scorer.recent();
        for (predictor, figures) in [("model", &recent.metrics)]
            .into_iter()
            .chain(recent.baselines.0.iter().map(|(name, figures)| (*name, figures)))
        {
            let loss = figures.get("accuracy").map(|accuracy| 1.0 - accuracy).or(figures.get("mae").copied());
            loss.inspect(|&loss| shared.metrics.set("eddy_recent_loss", &[name, predictor], loss));
            figures
                .get("reward")
                .inspect(|&&reward| shared.metrics.set("eddy_recent_reward", &[name, predictor], reward));
        }
        if ledger.spec.bandit.is_some() {
            shared.metrics.set("eddy_rollout", &[name], ledger.rollout());
            shared.metrics.set("eddy_fallback", &[name], f64::from(u8::from(self.has_fallen_back)));
        }
        let Some(watched) = guard.monitors() else { return };
        let rise = |gauge: &Gauge| gauge.recent - gauge.usual;
        let inputs = watched
            .columns
            .values()
            .flat_map(|column| column.gauges())
            .map(|(_, gauge)| rise(gauge))
            .fold(0.0, f64::max);
        let whole = watched.gauges().map(|(signal, gauge)| (signal, rise(gauge)));
        for (signal, score) in whole.into_iter().chain([("inputs", inputs)]) {
            shared.metrics.set("eddy_drift_score", &[name, signal], score);
        }
    }
}
