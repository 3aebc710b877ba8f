//! What sets a cluster apart, in the columns' own units.

use eddy_formats::write::shortened;
use eddy_stream::text::count;
use serde::Serialize;
use serde_json::{Map, Value};

use super::columns::{Column, Columns, Values, are_flags, moments, present};
use super::terms::{Sort, Terms};

const MOST_TRAITS: usize = 4;
const LEADING_TERMS: usize = 6;
/// A smaller difference from all the rows, in standard deviations, is not worth a mention.
const LEAST_EFFECT: f64 = 0.25;
const LONGEST_NAME: usize = 40;

#[derive(Debug, Serialize)]
pub struct Segment {
    pub rows: usize,
    pub share: f64,
    pub quarantined: usize,
    /// The most marked first.
    pub traits: Vec<String>,
    /// Its commonest class with its share, or its mean.
    pub target: Option<String>,
    /// By numeric column.
    pub means: Map<String, Value>,
    /// By column of text or baskets: its leading words or items.
    pub words: Map<String, Value>,
}

pub fn short(name: &str) -> String {
    shortened(name, LONGEST_NAME)
}

pub fn share(part: f64) -> String {
    match 100.0 * part {
        percent if percent > 0.0 && percent < 1.0 => format!("{percent:.1}%"),
        percent => format!("{percent:.0}%"),
    }
}

/// With decimals enough to show a tenth of `spread`.
pub fn amount(value: f64, spread: f64) -> String {
    let decimals = (1.0 - libm::log10(spread).floor()).max(0.0);
    match value.abs() {
        size if size.is_nan() => "none".into(),
        size if size >= 1e15 || decimals > 9.0 => format!("{value:.2e}"),
        size if size >= 1e3 && decimals == 0.0 => {
            format!("{}{}", if value < 0.0 { "-" } else { "" }, count(size.round() as u64))
        }
        // What rounds to zero has no sign.
        size if size * libm::exp10(decimals) < 0.5 => format!("{:.*}", decimals as usize, 0.0),
        _ => format!("{value:.*}", decimals as usize),
    }
}

fn mean_among(numbers: &[f64], rows: &[usize]) -> f64 {
    moments(rows.iter().map(|&row| numbers[row]).filter(|number| !number.is_nan())).0
}

/// Cohen's h: a difference between shares, on the scale of one between standardised means.
fn share_effect(own: f64, usual: f64) -> f64 {
    2.0 * (libm::asin(own.sqrt()) - libm::asin(usual.sqrt()))
}

/// The terms that these rows have more often than all do, most telling first, each with the two shares.
fn leading<'a>(terms: &'a Terms, rows: &[usize]) -> Vec<(&'a str, f64, f64)> {
    let counts = terms.counts_among(rows).into_iter().zip(&terms.counts);
    let shares = terms.names.iter().zip(counts).map(|(name, (own, &all))| {
        (name.as_str(), own as f64 / rows.len() as f64, all as f64 / terms.rows.len() as f64)
    });
    let mut leading: Vec<_> = shares.filter(|(_, own, usual)| own > usual).collect();
    let weight = |&(_, own, usual): &(&str, f64, f64)| own * libm::log(own / usual);
    leading.sort_by(|left, right| weight(right).total_cmp(&weight(left)));
    leading.truncate(LEADING_TERMS);
    leading
}

fn of_target(target: &Column, rows: &[usize]) -> Option<String> {
    match &target.values {
        Values::Numbers(numbers) => Some(amount(mean_among(numbers, rows), moments(present(numbers)).1)),
        Values::Terms(classes) => {
            let counts = classes.counts_among(rows);
            let (name, &most) = classes.names.iter().zip(&counts).rev().max_by_key(|(_, count)| **count)?;
            (most > 0).then(|| {
                format!("{} ({})", short(name), share(most as f64 / counts.iter().sum::<usize>() as f64))
            })
        }
    }
}

impl Segment {
    pub fn of(columns: &Columns, rows: &[usize], quarantined: &[bool]) -> Self {
        let (mut traits, mut means, mut words) = (Vec::new(), Map::new(), Map::new());
        for column in &columns.features {
            let name = short(&column.name);
            let of_shares = |value: &str, own: f64, usual: f64| {
                (
                    share_effect(own, usual).abs(),
                    format!("{name}={} in {} against {}", short(value), share(own), share(usual)),
                )
            };
            match &column.values {
                Values::Numbers(numbers) => {
                    let (own, (usual, spread)) = (mean_among(numbers, rows), moments(present(numbers)));
                    means.insert(column.name.clone(), own.into());
                    traits.push(match are_flags(numbers) {
                        true => of_shares("1", own, usual),
                        false => {
                            let [shown, against] = [own, usual].map(|mean| amount(mean, spread));
                            ((own - usual).abs() / spread, format!("{name} {shown} against {against}"))
                        }
                    });
                }
                Values::Terms(terms) if terms.sort == Sort::Categories => {
                    traits.extend(
                        leading(terms, rows).first().map(|&(value, own, usual)| of_shares(value, own, usual)),
                    );
                }
                Values::Terms(terms) => {
                    let leading = leading(terms, rows);
                    let effects = leading.iter().map(|&(_, own, usual)| share_effect(own, usual));
                    let listed: Vec<_> = leading.iter().map(|(term, ..)| short(term)).collect();
                    let effect = effects.map(|effect| effect * effect).sum::<f64>().sqrt();
                    traits.push((effect, format!("{name}: {}", listed.join(", "))));
                    words.insert(column.name.clone(), leading.iter().map(|&(term, ..)| term).collect());
                }
            }
        }
        traits.retain(|(effect, _)| *effect >= LEAST_EFFECT);
        traits.sort_by(|left, right| right.0.total_cmp(&left.0));
        Self {
            rows: rows.len(),
            share: rows.len() as f64 / columns.rows as f64,
            quarantined: rows.iter().filter(|&&row| quarantined[row]).count(),
            traits: traits.into_iter().take(MOST_TRAITS).map(|(_, words)| words).collect(),
            target: columns.target.as_ref().and_then(|target| of_target(target, rows)),
            means,
            words,
        }
    }

    /// At most `limit` of its traits.
    pub fn description(&self, limit: usize) -> String {
        match self.traits.is_empty() {
            true => "near the average".into(),
            false => self.traits[..limit.min(self.traits.len())].join("; "),
        }
    }
}
