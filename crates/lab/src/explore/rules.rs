//! Association rules: rows that have one or two things tend to have another.

use std::cmp::Reverse;

use serde::Serialize;

use super::Settings;
use super::columns::{Column, Columns, Values, are_flags};
use super::terms::Sort;

const MOST_ITEMS: usize = 300;
const MOST_KEPT: usize = 500;
/// The chance that any rule is called beyond chance, in data that has none.
const FALSE_ALARM: f64 = 0.05;

#[derive(Debug, Clone, Serialize)]
pub struct Rule {
    pub antecedent: Vec<String>,
    pub consequent: [String; 1],
    /// The share of rows that have it all.
    pub support: f64,
    /// The share of those with the antecedent that have the consequent.
    pub confidence: f64,
    /// The confidence over the consequent's own share.
    pub lift: f64,
    pub rows: usize,
    /// Whether the lift is more than luck would give one of all the rules that were tried.
    pub better_than_chance: bool,
}

#[derive(Debug, Serialize)]
pub struct Rules {
    /// The strongest.
    pub rules: Vec<Rule>,
    pub rules_found: usize,
    /// How many rows they are from, which is 0 if there was nothing to look in.
    pub rule_rows: usize,
    /// Items that are common enough, and were left out for commoner ones.
    pub items_left_out: usize,
}

/// A set of rows, as bits.
struct Rows {
    bits: Vec<u64>,
    count: usize,
}

impl Rows {
    fn new(rows: usize, has: impl Fn(usize) -> bool) -> Self {
        let mut bits = vec![0_u64; rows.div_ceil(64)];
        (0..rows).filter(|&row| has(row)).for_each(|row| bits[row / 64] |= 1 << (row % 64));
        Self { count: bits.iter().map(|word| word.count_ones() as usize).sum(), bits }
    }

    fn count_with(&self, other: &Self) -> usize {
        let both = self.bits.iter().zip(&other.bits);
        fearless_simd::dispatch!(eddy_core::simd::level(), _ => both.map(|(own, other)| (own & other).count_ones() as usize).sum())
    }

    fn and(&self, other: &Self) -> Self {
        let bits = self.bits.iter().zip(&other.bits).map(|(own, other)| own & other).collect();
        Self { bits, count: self.count_with(other) }
    }
}

/// Something that a row may have: a basket's item, a category or a raised flag.
struct Item<'a> {
    column: &'a Column,
    term: usize,
    count: usize,
}

impl<'a> Item<'a> {
    fn all_of(column: &'a Column, wanted: Sort) -> Vec<Self> {
        let counts = match &column.values {
            Values::Terms(terms) if terms.sort == wanted => terms.counts.clone(),
            Values::Numbers(numbers) if wanted == Sort::Categories && are_flags(numbers) => {
                vec![numbers.iter().filter(|&&flag| flag == 1.0).count()]
            }
            _ => Vec::new(),
        };
        counts.into_iter().enumerate().map(|(term, count)| Self { column, term, count }).collect()
    }

    fn is_in(&self, row: usize) -> bool {
        match &self.column.values {
            Values::Terms(terms) => terms.rows[row].binary_search(&(self.term as u32)).is_ok(),
            Values::Numbers(flags) => flags[row] == 1.0,
        }
    }

    fn name(&self) -> String {
        match &self.column.values {
            Values::Terms(terms) if terms.sort == Sort::Items => terms.names[self.term].clone(),
            Values::Terms(terms) => format!("{}={}", self.column.name, terms.names[self.term]),
            Values::Numbers(_) => format!("{}=1", self.column.name),
        }
    }
}

/// A rule among the items' indices.
struct Found {
    given: (usize, Option<usize>),
    then: usize,
    rows: usize,
    confidence: f64,
    lift: f64,
    is_sure: bool,
}

/// Chernoff's bound on the logarithm of the chance that `trials` draws at the usual `share` reach `confidence`.
fn log_chance(trials: usize, confidence: f64, share: f64) -> f64 {
    let part = |found: f64, usual: f64| if found > 0.0 { found * libm::log(found / usual) } else { 0.0 };
    -(trials as f64) * (part(confidence, share) + part(1.0 - confidence, 1.0 - share))
}

fn keep_strongest(found: &mut Vec<Found>) {
    found.sort_by(|left, right| {
        right
            .is_sure
            .cmp(&left.is_sure)
            .then(right.lift.total_cmp(&left.lift))
            .then(right.rows.cmp(&left.rows))
    });
    found.truncate(MOST_KEPT);
}

/// The strongest rules, and how many there are. A second condition has to raise the confidence by a standard error.
fn mine(sets: &[Rows], rows: usize, fewest: usize, least_confidence: f64) -> (Vec<Found>, usize) {
    let pairs: Vec<Vec<usize>> =
        sets.iter().map(|set| sets.iter().map(|other| set.count_with(other)).collect()).collect();
    let later = |item: usize| {
        (item + 1..sets.len()).filter(|&other| pairs[item][other] >= fewest).collect::<Vec<_>>()
    };
    let antecedents = sets.len() + (0..sets.len()).map(|item| later(item).len()).sum::<usize>();
    let bar = libm::log(FALSE_ALARM / (antecedents * sets.len()) as f64);
    let (mut found, mut total) = (Vec::new(), 0);
    let mut consider = |given: (usize, Option<usize>), then: usize, both: usize| {
        let (trials, share) =
            (pairs[given.0][given.1.unwrap_or(given.0)], sets[then].count as f64 / rows as f64);
        let confidence = both as f64 / trials as f64;
        let beats = |item: usize| {
            let alone = pairs[item][then] as f64 / sets[item].count as f64;
            confidence > alone + (alone * (1.0 - alone) / trials as f64).sqrt()
        };
        let is_needed = given.1.is_none_or(|second| beats(given.0) && beats(second));
        if both >= fewest && confidence >= least_confidence && confidence > share && is_needed {
            let is_sure = log_chance(trials, confidence, share) < bar;
            found.push(Found { given, then, rows: both, confidence, lift: confidence / share, is_sure });
            total += 1;
            if found.len() == 8 * MOST_KEPT {
                keep_strongest(&mut found);
            }
        }
    };
    for first in 0..sets.len() {
        let partners = later(first);
        for (at, &second) in partners.iter().enumerate() {
            let both = sets[first].and(&sets[second]);
            consider((first, None), second, both.count);
            consider((second, None), first, both.count);
            for &third in partners[at + 1..].iter().filter(|&&third| pairs[second][third] >= fewest) {
                let all = both.count_with(&sets[third]);
                consider((first, Some(second)), third, all);
                consider((first, Some(third)), second, all);
                consider((second, Some(third)), first, all);
            }
        }
    }
    keep_strongest(&mut found);
    (found, total)
}

/// Over the baskets, or else over the categories, the flags and the target's classes.
pub fn rules(columns: &Columns, settings: &Settings) -> Rules {
    let wanted = if settings.baskets.is_some() { Sort::Items } else { Sort::Categories };
    let by_column = columns.features.iter().chain(&columns.target).map(|column| Item::all_of(column, wanted));
    let by_column: Vec<_> = by_column.filter(|items| !items.is_empty()).collect();
    let is_searchable = wanted == Sort::Items || by_column.len() > 1;
    let fewest = ((settings.min_support * columns.rows as f64 - 1e-9).ceil() as usize).max(2);
    let mut items: Vec<_> = by_column.into_iter().flatten().filter(|item| item.count >= fewest).collect();
    items.sort_by_key(|item| Reverse(item.count));
    let items_left_out = items.drain(MOST_ITEMS.min(items.len())..).count();
    let sets: Vec<_> = items.iter().map(|item| Rows::new(columns.rows, |row| item.is_in(row))).collect();
    let (found, rules_found) = mine(&sets, columns.rows, fewest, settings.min_confidence);
    let rule = |Found { given, then, rows, confidence, lift, is_sure }| {
        let mut antecedent: Vec<_> =
            [given.0].into_iter().chain(given.1).map(|at| items[at].name()).collect();
        antecedent.sort();
        let (consequent, support) = ([items[then].name()], rows as f64 / columns.rows as f64);
        Rule { antecedent, consequent, support, confidence, lift, rows, better_than_chance: is_sure }
    };
    let rule_rows = if is_searchable { columns.rows } else { 0 };
    Rules { rules: found.into_iter().map(rule).collect(), rules_found, rule_rows, items_left_out }
}
