//! The watch on columns, for what looks like a broken pipe: missing, far out, shrunk or stuck.
//!
//! Real streams move their means all the time, so those raise no alarm. A column counts only from
//! its first value on, which keeps the watch blind to where blocks begin and end.

use std::sync::Arc;

use eddy_core::block::{Column, Place};
use eddy_core::features::hash_word;
use eddy_core::features::is_flag;
use eddy_core::{Block, Kind, Layout, Model};
use fearless_simd::dispatch;
use serde::{Deserialize, Serialize};

use super::baseline::{Baseline, divergence};

/// In rows.
pub const WINDOWS: [u64; 2] = [32, 256];
/// In deviations.
const FAR: f64 = 6.0;
/// Values this far out are no heavy tail, and ruin a column's scale in a few rows.
pub const GROSS: f64 = 30.0;
const GROSS_FLAG: u32 = 48;
/// A value is tiny if it is this many times smaller than the column's usual size.
const SHRUNK: f64 = 30.0;
/// Categories are looked up in one row of this many.
const CATEGORY_STRIDE: u64 = 8;

/// What can be odd about a cell. A row's flags are packed, 12 bits to each, so that one sum counts them all.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Oddity {
    Missing,
    Far,
    Tiny,
    Stuck,
}

const ODDITIES: [Oddity; 4] = [Oddity::Missing, Oddity::Far, Oddity::Tiny, Oddity::Stuck];

impl Oddity {
    /// It is cells with a value that are counted, since a column not yet met has none.
    #[inline(always)]
    fn count(self, flags: u64, rows: u64) -> u64 {
        let count = (flags >> (12 * self as u32)) & 0xfff;
        if self == Oddity::Missing { rows - count } else { count }
    }
}

#[inline(always)]
fn flags(value: f64, previous: f64, (mean, reach, tiny): (f64, f64, f64)) -> u64 {
    // A rare 1 among zeros is far out by any measure, and quite ordinary.
    let is_far = ((value - mean).abs() > reach) & (value != 1.0);
    u64::from(!value.is_nan())
        | u64::from(is_far) << 12
        | u64::from(value.abs() < tiny) << 24
        | u64::from(value == previous) << 36
        | u64::from((value - mean).abs() > reach * (GROSS / FAR)) << GROSS_FLAG
}

/// A column's mean, how far from it is far, and the size below which a value is tiny.
fn limits((mean, deviation): (f64, f64)) -> (f64, f64, f64) {
    let reach = if deviation > 0.0 { FAR * deviation } else { f64::INFINITY };
    (mean, reach, libm::hypot(mean, deviation) / SHRUNK)
}

/// A column and what is odd about it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Suspect {
    pub column: Column,
    pub oddity: Oddity,
    /// The window that raised the alarm, its baseline before that, and how far it stood out.
    window: usize,
    baseline: Baseline,
    evidence: f64,
    /// The column's mean and deviation before the trouble.
    pub scale: (f64, f64),
    previous: f64,
}

impl Suspect {
    /// The share of cells that are usually odd in this way.
    pub fn usual(&self) -> f64 {
        self.baseline.mean
    }

    pub fn window(&self) -> u64 {
        WINDOWS[self.window]
    }

    pub fn forget_last_row(&mut self) {
        self.previous = f64::NAN;
    }

    pub fn is_of_repeats(&self) -> bool {
        self.oddity == Oddity::Stuck
    }

    /// The clearest oddity of each column, less those that would flag many good rows for little.
    pub fn clearest(mut suspects: Vec<Self>) -> Vec<Self> {
        suspects.sort_by(|left, right| right.evidence.total_cmp(&left.evidence));
        let (mut named, mut usual) = (std::collections::BTreeSet::new(), 0.0);
        suspects.retain(|suspect| {
            let is_kept = (named.is_empty() || usual + suspect.usual() < 0.05)
                && named.insert(suspect.column.name.clone());
            usual += if is_kept { suspect.usual() } else { 0.0 };
            is_kept
        });
        suspects
    }

    /// Call it for each row in turn.
    pub fn any_odd(suspects: &mut [Self], places: &[Option<Place>], block: &Block, row: usize) -> bool {
        suspects
            .iter_mut()
            .zip(places)
            .fold(false, |any, (suspect, &place)| suspect.is_odd(block, row, place) | any)
    }

    pub fn place(&self, block: &Block) -> Option<Place> {
        block.layout.place(&self.column.name)
    }

    fn is_odd(&mut self, block: &Block, row: usize, place: Option<Place>) -> bool {
        let value = match place {
            Some(Place::Number(column)) => block.numbers_of(row)[column],
            Some(Place::Word(column)) if !block.word(row, column).is_empty() => 0.0,
            _ => f64::NAN,
        };
        let previous = std::mem::replace(&mut self.previous, value);
        self.oddity.count(flags(value, previous, limits(self.scale)), 1) == 1
    }
}

/// A column's history.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Habits {
    pub scale: (f64, f64),
    has_begun: bool,
    /// The flags so far in the long window.
    flags: u64,
    pub baselines: [[Baseline; 4]; 2],
    /// The share of odd cells in the last long window.
    pub recent: [f64; 4],
    pub categories: Categories,
}

/// The categories met so far, as one bit for each hash. A column with very many soon has no new ones.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Categories {
    known: [u64; 32],
    /// Those first met in this window, which stay new until it ends.
    fresh: Vec<u16>,
    pub baseline: Baseline,
    pub recent: f64,
}

impl Categories {
    /// Ends a window, and says whether it had far more new categories than usual.
    fn close(&mut self) -> bool {
        let samples = (WINDOWS[1] / CATEGORY_STRIDE) as f64;
        self.recent = self.fresh.len() as f64 / samples;
        let is_first = self.known == [0; 32];
        self.fresh.drain(..).for_each(|bit| self.known[usize::from(bit / 64)] |= 1 << (bit % 64));
        let is_odd =
            self.baseline.events >= 1024.0 && self.baseline.is_exceeded_by(self.recent, samples, 1.0);
        if !is_first {
            self.baseline.add(self.recent, WINDOWS[1] as f64);
        }
        is_odd
    }
}

/// What a window's end brought to light.
#[derive(Default)]
pub struct Sighting {
    pub suspects: Vec<Suspect>,

    pub new_categories: Vec<String>,
}

/// Each list is in the layout's order: the numbers, and then the words.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ColumnWatch {
    layout: Arc<Layout>,
    habits: Vec<Habits>,
    flags: Vec<u64>,
    previous: Vec<f64>,
    /// The three parts of each column's [`limits`], apart so that they load as vectors.
    limits: [Vec<f64>; 3],
    /// Trouble up to this event has been dismissed, so no alarm reaches back to it.
    pub excused: u64,
    rows: u64,
}

impl ColumnWatch {
    pub fn habits(&self) -> impl Iterator<Item = (&Column, &Habits)> {
        self.layout
            .columns()
            .map(|(column, _)| column)
            .zip(&self.habits)
            .filter(|(_, habits)| habits.has_begun)
    }

    /// Follows the columns to their places in another layout.
    pub fn bind(&mut self, layout: &Arc<Layout>) {
        if self.layout == *layout {
            return;
        }
        let old = std::mem::replace(
            self,
            Self { layout: layout.clone(), rows: self.rows, excused: self.excused, ..Self::default() },
        );
        let indices: std::collections::BTreeMap<_, _> =
            old.layout.columns().map(|(column, _)| &column.name).zip(0usize..).collect();
        for (column, _) in layout.columns() {
            let index = indices.get(&column.name).copied();
            self.habits.push(index.map_or_else(Habits::default, |index| old.habits[index].clone()));
            self.flags.push(index.map_or(0, |index| old.flags[index]));
            self.previous.push(index.map_or(f64::NAN, |index| old.previous[index]));
        }
        self.set_limits();
    }

    fn set_limits(&mut self) {
        let limits = self.habits[..self.layout.numbers.len()].iter().map(|habits| limits(habits.scale));
        self.limits = <(_, _, _)>::into(limits.collect());
    }

    /// Counts a row that was not rejected. Returns whether a window has ended, and must be [closed](Self::close).
    #[inline(always)]
    pub fn see(&mut self, block: &Block, row: usize) -> bool {
        let (numbers, words) = (block.numbers_of(row), block.layout.words.len());
        let bounds = &block.words.bounds[row * words..][..=words];
        let (number_flags, word_flags) = self.flags.split_at_mut(numbers.len());
        let [means, reaches, tinies] = self.limits.each_ref().map(|limits| &limits[..numbers.len()]);
        let previous = &mut self.previous[..numbers.len()];
        dispatch!(eddy_core::simd::level(), _ => count(numbers, previous, (means, reaches, tinies), number_flags, bounds, word_flags));
        self.rows += 1;
        if words > 0 && self.rows.is_multiple_of(CATEGORY_STRIDE) {
            self.look_up_categories(block, row);
        }
        self.rows.is_multiple_of(WINDOWS[0])
    }

    fn look_up_categories(&mut self, block: &Block, row: usize) {
        let (layout, words) = (&block.layout, &block.words);
        let habits = &mut self.habits[layout.numbers.len()..];
        for (column, Habits { categories, .. }) in layout.span(Kind::Categorical).zip(habits) {
            let span = words.span(row * layout.words.len() + column);
            let bit = (hash_word(0, &words.bytes, span.clone()) % 2048) as u16;
            if categories.known[usize::from(bit / 64)] >> (bit % 64) & 1 == 0 && !span.is_empty() {
                categories.fresh.push(bit);
            }
        }
    }

    /// Ends a window. `target_scale` is the mean and deviation of a numeric target.
    pub fn close(&mut self, model: &Model, target_scale: (f64, f64), restless: bool) -> Sighting {
        let (mut sighting, is_long) = (Sighting::default(), self.rows.is_multiple_of(WINDOWS[1]));
        let columns = self.layout.numbers.iter().chain(&self.layout.words);
        for (column, (habits, flags)) in columns.zip(self.habits.iter_mut().zip(&mut self.flags)) {
            let flags = std::mem::take(flags);
            let oddities = match column.kind {
                Kind::Numeric => &ODDITIES[..],
                Kind::Target if !self.layout.classes => &ODDITIES[1..3],
                Kind::Time | Kind::Categorical | Kind::Text => &ODDITIES[..1],
                _ => continue,
            };
            habits.flags += flags;
            if habits.has_begun {
                habits.close((0, restless), flags, column, oddities, &mut sighting);
            }
            if !is_long {
                continue;
            }
            let flags = std::mem::take(&mut habits.flags);
            if habits.has_begun {
                habits.close((1, restless), flags, column, oddities, &mut sighting);
                habits.recent =
                    ODDITIES.map(|oddity| oddity.count(flags, WINDOWS[1]) as f64 / WINDOWS[1] as f64);
            }
            habits.has_begun |= flags != 0;
            match column.kind {
                Kind::Numeric => habits.scale = model.scale_of(&column.name).unwrap_or_default(),
                Kind::Target => habits.scale = target_scale,
                Kind::Categorical if habits.has_begun && habits.categories.close() => {
                    sighting.new_categories.push(column.name.clone());
                }
                _ => {}
            }
        }
        if is_long {
            self.set_limits();
        }
        sighting
    }

    /// Takes the windows that raised an alarm back out of their baselines.
    pub fn forget(&mut self, suspects: &[Suspect]) {
        for ((column, _), habits) in self.layout.columns().zip(&mut self.habits) {
            for suspect in suspects.iter().filter(|suspect| suspect.column == *column) {
                habits.baselines[suspect.window][suspect.oddity as usize] = suspect.baseline;
                habits.scale = suspect.scale;
            }
        }
        self.set_limits();
    }

    pub fn forget_last_row(&mut self) {
        self.previous.fill(f64::NAN);
    }

    /// Keeps the habits, and starts every window afresh.
    pub fn restart(&mut self) {
        self.rows = 0;
        self.flags.fill(0);
        self.habits
            .iter_mut()
            .for_each(|habits| (habits.flags, habits.categories.fresh) = Default::default());
    }
}

#[inline(always)]
fn count(
    numbers: &[f64],
    previous: &mut [f64],
    (means, reaches, tinies): (&[f64], &[f64], &[f64]),
    number_flags: &mut [u64],
    bounds: &[u32],
    word_flags: &mut [u64],
) {
    for (column, &value) in numbers.iter().enumerate() {
        number_flags[column] +=
            flags(value, previous[column], (means[column], reaches[column], tinies[column]));
        previous[column] = value;
    }
    for (flags, (start, end)) in word_flags.iter_mut().zip(bounds.iter().zip(&bounds[1..])) {
        *flags += u64::from(start != end);
    }
}

impl Habits {
    #[inline(always)]
    fn close(
        &mut self,
        (window, restless): (usize, bool),
        flags: u64,
        column: &Column,
        oddities: &[Oddity],
        sighting: &mut Sighting,
    ) {
        let width = WINDOWS[window] as f64;
        for &oddity in oddities {
            let (share, baseline) = (
                oddity.count(flags, WINDOWS[window]) as f64 / width,
                self.baselines[window][oddity as usize],
            );
            // A restless stream has spikes and dips of its own, which are short and not gross.
            let is_spike = || {
                let is_of_size = oddity == Oddity::Tiny || oddity == Oddity::Far && flags >> GROSS_FLAG < 4;
                restless && is_of_size && share < [0.9, 0.15][window]
            };
            if baseline.is_exceeded_by(share, width, 1.0)
                && !is_spike()
                && self.is_armed(window, oddity, share)
            {
                let (column, scale, evidence) =
                    (column.clone(), self.scale, divergence(share, baseline.mean.max(1e-3)));
                sighting.suspects.push(Suspect {
                    column,
                    oddity,
                    window,
                    baseline,
                    evidence,
                    scale,
                    previous: f64::NAN,
                });
            }
            self.baselines[window][oddity as usize].add(share, width);
        }
    }

    #[cold]
    fn is_armed(&self, window: usize, oddity: Oddity, share: f64) -> bool {
        let (baseline, repeats) =
            (&self.baselines[window][oddity as usize], self.baselines[0][Oddity::Stuck as usize]);

        // A column that seldom changes is a setting or a season, and its next value may be anything.
        let is_lively = match oddity {
            Oddity::Missing => true,
            Oddity::Far => repeats.mean < 0.98,
            // A flag is not broken for being off.
            Oddity::Tiny => {
                !is_flag(self.scale) && repeats.mean < if baseline.mean < 0.01 { 0.98 } else { 0.47 }
            }
            // Values that repeat now and then have calm spells, and only one that never moves is stuck.
            Oddity::Stuck => repeats.mean < 0.01 || repeats.mean < 0.47 && share == 1.0,
        };
        is_lively && baseline.events >= (3 * WINDOWS[window]).max(512) as f64
    }
}
