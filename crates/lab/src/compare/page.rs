//! A comparison as a report.

use eddy_stream::text::job;
use maud::html;

use super::{Comparison, Regime};
use crate::report::{self, Axis, Ink, LineChart, Tone};

impl Comparison {
    fn chart(&self, curve: impl Fn(&Regime) -> &[(u64, f64)]) -> LineChart {
        let chart = LineChart::new(Axis::new("event"), Axis::new(self.error_name()).including(0.0));
        self.regimes.0.iter().rev().enumerate().fold(chart, |chart, (index, (_, regime))| {
            let points = curve(regime).iter().map(|&(event, error)| (event as f64, error));
            chart.line(&regime.update.to_string(), Ink::nth(index), points)
        })
    }

    pub fn page(&self, source: &str) -> String {
        let (first, last) = (self.burst.0 as f64, self.burst.1 as f64);
        let burst = self.chart(|regime| &regime.burst.curve).shade("flipped labels", Ink::RED, first, last);
        let tone = if self.verdict.settled { Tone::Good } else { Tone::Neutral };
        let body = html! {
            (report::note(&format!("{}. {}.", job(&self.spec), self.summary())))
            (report::verdict(tone, &format!("Verdict: {}", self.verdict.text)))
            @if let Some(note) = self.baseline_note() { (report::verdict(Tone::Bad, &note)) }
            (report::section("Over time", self.chart(|regime| &regime.curve)))
            (report::section("Scores and costs", report::figures(&self.table())))
            (report::section("After a burst of bad data", html! { (report::note(&self.burst_note())) (burst) }))
        };
        report::page(&format!("Batch against online: {source}"), body)
    }
}
