//! A validation as text and as a report.

use eddy_stream::text::{self, count, figure};
use maud::html;

use super::{Outcome, Point, Sweep, Validation};
use crate::report::{self, Axis, Ink, LineChart, Tone};

/// The width of the drawing of a gap, in characters.
const WIDTH: usize = 40;

impl Outcome {
    fn table(&self) -> Vec<Vec<String>> {
        let rows =
            self.train.metrics.0.iter().zip(&self.test.metrics.0).map(|(&(name, train), &(_, test))| {
                let mut cells = vec![name.to_string(), figure(train), figure(test), figure(train - test)];
                let folds = || self.folds.iter().filter_map(|fold| fold.get(name).copied());
                let (low, high) = (folds().fold(f64::MAX, f64::min), folds().fold(f64::MIN, f64::max));
                cells.extend((self.folds.len() > 1).then(|| format!("{} to {}", figure(low), figure(high))));
                cells
            });
        let titles = ["", "train", "test", "gap", "test, by fold"]
            .into_iter()
            .take(4 + usize::from(self.folds.len() > 1));
        [titles.map(String::from).collect()].into_iter().chain(rows).collect()
    }
}

impl Sweep {
    fn metric(&self) -> &'static str {
        self.points[0].outcome.headline().0
    }

    fn table(&self) -> Vec<Vec<String>> {
        let rows = self.points.iter().map(|Point { value, outcome }| {
            let (_, train, test) = outcome.headline();
            vec![value.clone(), figure(train), figure(test), figure(train - test)]
        });
        [[&self.key, "train", "test", "gap"].map(String::from).into()].into_iter().chain(rows).collect()
    }

    /// For each value, a line from its test score to its training score.
    fn drawings(&self) -> impl Iterator<Item = String> {
        let pairs =
            || self.points.iter().map(|point| point.outcome.headline()).map(|(_, train, test)| [train, test]);
        let (low, high) =
            (pairs().flatten().fold(f64::MAX, f64::min), pairs().flatten().fold(f64::MIN, f64::max));
        pairs().map(move |pair| {
            let [train, test] =
                pair.map(|score| ((score - low) / (high - low) * WIDTH as f64).round() as usize);
            let mark = |at| match at {
                _ if at == test => '●',
                _ if at == train => '○',
                _ if at > train.min(test) => '─',
                _ => ' ',
            };
            (0..=train.max(test)).map(mark).collect()
        })
    }

    fn conclusion(&self) -> String {
        format!(
            "{}={} has the best test {}. Since it was chosen by that score, expect a little less on new rows.",
            self.key,
            self.best,
            self.metric()
        )
    }

    fn chart(&self) -> LineChart {
        let points = |pick: fn((&str, f64, f64)) -> f64| {
            (0..).zip(&self.points).map(move |(at, point)| (f64::from(at), pick(point.outcome.headline())))
        };
        let values = Axis::labelled(&self.key, self.points.iter().map(|point| &point.value));
        LineChart::new(values, Axis::new(self.metric()))
            .line("test", Ink::BLUE, points(|scores| scores.2))
            .line("train", Ink::ORANGE, points(|scores| scores.1))
    }
}

impl Validation {
    fn summary(&self) -> String {
        let Outcome { train, test, folds, .. } = &self.outcome;
        let [train, test] = [train, test].map(|side| count((side.rows / folds.len()) as u64));
        let fit = if self.fit == "batch" { "one batch fit" } else { &self.fit };
        let each = if folds.len() > 1 { " in an average fold" } else { "" };
        format!(
            "{}: {train} rows to train and {test} to test{each}; {}, {fit}",
            self.split, self.spec.learner
        )
    }

    pub fn text(&self) -> Vec<String> {
        let mut lines = vec![self.summary(), String::new()];
        if let Some(sweep) = &self.sweep {
            let drawings =
                [format!("{}: ● test, ○ train", sweep.metric())].into_iter().chain(sweep.drawings());
            let rows = text::table(&sweep.table(), |_| true).into_iter().zip(drawings);
            lines.extend(rows.map(|(row, drawing)| format!("{row}  {drawing}")));
            lines.extend([String::new(), sweep.conclusion(), String::new()]);
        }
        lines.extend(text::table(&self.outcome.table(), |column| column > 0));
        lines
    }

    pub fn page(&self, source: &str) -> String {
        let body = html! {
            (report::note(&self.summary()))
            @if let Some(sweep) = &self.sweep {
                (report::verdict(Tone::Neutral, &sweep.conclusion()))
                (report::section("The gap", html! { (sweep.chart()) (report::figures(&sweep.table())) }))
            }
            (report::section("Scores", report::figures(&self.outcome.table())))
        };
        report::page(&format!("Training against testing: {source}"), body)
    }
}
