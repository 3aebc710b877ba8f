//! What the watch knows, as `status` shows it.

use std::collections::BTreeMap;

use eddy_core::Kind;
use eddy_core::spec::GuardMode;
use serde::Serialize;

use super::Guard;
use super::columns::Oddity;
use super::labels::{DISCORDANCE, LIVE_LOSS};
use super::levels::Level;
use super::shares::Share;

/// A figure between 0 and 1, over the long run and over the last few hundred events.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Gauge {
    pub usual: f64,
    pub recent: f64,
}

#[derive(Debug, Clone, Serialize)]
pub struct LevelMonitor {
    pub level: f64,
    pub shifted_at: Option<u64>,
    pub level_before: Option<f64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct ColumnMonitor {
    pub missing: Gauge,
    #[serde(flatten)]
    pub scale: Option<ScaleMonitor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_categories: Option<Gauge>,
}

#[derive(Debug, Clone, Serialize)]
pub struct ScaleMonitor {
    pub mean: f64,
    pub deviation: f64,
    pub far: Gauge,
    pub tiny: Gauge,
    pub repeated: Gauge,
}

#[derive(Debug, Clone, Serialize)]
pub struct Monitors {
    pub loss: Gauge,
    pub discordance: Gauge,
    pub rejected: Gauge,
    pub unlabelled: Gauge,
    pub labels: LevelMonitor,
    pub predictions: LevelMonitor,
    pub columns: BTreeMap<String, ColumnMonitor>,
}

impl Guard {
    /// During an incident, what is usual is what was so before it.
    pub fn monitors(&self) -> Option<Monitors> {
        let (now, before) =
            (&self.watch, self.inquiry.as_ref().map_or(&self.watch, |inquiry| &inquiry.before));
        let signal = |signal: usize| {
            let usual = before.labels.usual().means[signal];
            Gauge { usual, recent: now.labels.recent().mean(signal).unwrap_or(usual) }
        };
        let share = |share: &Share| Gauge { usual: share.baseline.mean, recent: share.recent };
        let level = |level: &Level| {
            let (shifted_at, level_before) = level.shift.unzip();
            LevelMonitor { level: level.detector.mean(), shifted_at, level_before }
        };
        let earlier: BTreeMap<_, _> =
            before.columns.habits().map(|(column, habits)| (&column.name, habits)).collect();
        let features = now.columns.habits().filter(|(column, _)| column.kind != Kind::Target);
        let columns = features.map(|(column, habits)| {
            let usual = earlier.get(&column.name).unwrap_or(&habits);
            let odd = |oddity: Oddity| Gauge {
                usual: usual.baselines[0][oddity as usize].mean,
                recent: habits.recent[oddity as usize],
            };
            let ((mean, deviation), far, tiny, repeated) =
                (usual.scale, odd(Oddity::Far), odd(Oddity::Tiny), odd(Oddity::Stuck));
            let categories =
                Gauge { usual: usual.categories.baseline.mean, recent: habits.categories.recent };
            let monitor = ColumnMonitor {
                missing: odd(Oddity::Missing),
                scale: (column.kind == Kind::Numeric).then_some(ScaleMonitor {
                    mean,
                    deviation,
                    far,
                    tiny,
                    repeated,
                }),
                new_categories: (column.kind == Kind::Categorical).then_some(categories),
            };
            (column.name.clone(), monitor)
        });
        (self.mode != GuardMode::Off).then(|| Monitors {
            loss: signal(LIVE_LOSS),
            discordance: signal(DISCORDANCE),
            rejected: share(&self.shares.rejected),
            unlabelled: share(&self.shares.unlabelled),
            labels: level(&self.levels.labels),
            predictions: level(&self.levels.predictions),
            columns: columns.collect(),
        })
    }
}

impl Monitors {
    pub fn gauges(&self) -> [(&'static str, &Gauge); 4] {
        [
            ("loss", &self.loss),
            ("discordance", &self.discordance),
            ("rejected", &self.rejected),
            ("unlabelled", &self.unlabelled),
        ]
    }
}

impl ColumnMonitor {
    pub fn gauges(&self) -> impl Iterator<Item = (&'static str, &Gauge)> {
        let scale = self.scale.iter().flat_map(|scale| {
            [("far out", &scale.far), ("tiny", &scale.tiny), ("repeated", &scale.repeated)]
        });
        scale
            .chain([("missing", &self.missing)])
            .chain(self.new_categories.iter().map(|gauge| ("new", gauge)))
    }
}
