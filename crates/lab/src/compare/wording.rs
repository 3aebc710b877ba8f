//! A comparison in words and figures, for the terminal and the report alike.

use eddy_core::findings::rounded;
use eddy_stream::text::{self, count, counted, figure};

use super::{Comparison, Regime};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const BAR_COUNT: usize = 20;

impl Comparison {
    pub(super) fn error_name(&self) -> &'static str {
        if self.error == "mae" { "mean absolute error" } else { "error rate" }
    }

    pub(super) fn summary(&self) -> String {
        format!(
            "{}, {} rejected; {} scored, after event {}",
            counted(self.events, "event"),
            count(self.rejected),
            count(self.scored),
            count(self.scored_after)
        )
    }

    pub(super) fn burst_note(&self) -> String {
        let (first, last) = (count(self.burst.0), count(self.burst.1));
        format!("The burst flips the labels of events {first}-{last} in a second run, with no guard.")
    }

    pub(super) fn baseline_note(&self) -> Option<String> {
        let names = self.unbeaten.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" or ");
        (!names.is_empty()).then(|| format!("No regime beats the baseline {names}."))
    }

    /// The first row is the headings.
    pub(super) fn table(&self) -> Vec<Vec<String>> {
        let row = |title: &str, cell: &dyn Fn(&Regime) -> String| -> Vec<String> {
            [title.into()].into_iter().chain(self.regimes.0.iter().map(|(_, regime)| cell(regime))).collect()
        };
        let mut rows = vec![row("", &|regime| regime.update.to_string())];
        rows[0].extend(self.baselines.0.iter().map(|(name, _)| name.to_string()));
        for &(name, _) in &self.regimes.0[0].1.metrics.0 {
            let shown = |value: Option<&f64>| value.copied().map_or(String::new(), figure);
            let mut cells = row(name, &|regime| shown(regime.metrics.get(name)));
            cells.extend(self.baselines.0.iter().map(|(_, figures)| shown(figures.get(name))));
            rows.push(cells);
        }
        let harm = if self.error == "mae" { "burst: more error" } else { "burst: more mistakes" };
        rows.extend([
            row("CPU", &|regime| format!("{:.3} s", regime.cpu_seconds)),
            row("memory", &|regime| bytesize::ByteSize(regime.memory_bytes as u64).to_string()),
            row("a prediction", &|regime| format!("{:.2} µs", regime.prediction_microseconds)),
            row(harm, &|regime| rounded(regime.burst.extra_error)),
            row("burst: events hurt", &|regime| count(regime.burst.events)),
        ]);
        rows
    }

    fn sparklines(&self) -> Vec<String> {
        let means = |regime: &Regime| -> Vec<f64> {
            let blocks = regime.curve.chunks(regime.curve.len() / BAR_COUNT);
            blocks.map(|block| block.iter().map(|point| point.1).sum::<f64>() / block.len() as f64).collect()
        };
        let worst = self.regimes.0.iter().flat_map(|(_, regime)| means(regime)).fold(0.0, f64::max);
        let bar = |error: f64| BARS[(error / worst * 7.0).round() as usize];
        let lines = self.regimes.0.iter().map(|(name, regime)| {
            format!("{name:<8}{}", means(regime).into_iter().map(bar).collect::<String>())
        });
        let title = format!("The {} over time, from 0 to {}:", self.error_name(), figure(worst));
        [title].into_iter().chain(lines).collect()
    }

    pub fn text(&self) -> Vec<String> {
        let mut lines = vec![self.summary(), String::new()];
        lines.extend(text::table(&self.table(), |column| column > 0));
        lines.extend([String::new(), self.burst_note(), String::new()]);
        lines.extend(self.sparklines());
        lines.push(String::new());
        lines.extend(self.baseline_note());
        lines.push(format!("Verdict: {}", self.verdict.text));
        lines
    }
}
