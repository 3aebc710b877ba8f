//! A set of event numbers, as ranges that include both ends.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The ranges are in order, and neither overlap nor touch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Gaps", into = "Gaps")]
pub struct EventSet(Vec<(u64, u64)>);

/// Distances are small numbers, so a producer's scattered events take two bytes each.
#[derive(Serialize, Deserialize)]
struct Gaps(Vec<(u64, u64)>);

impl From<EventSet> for Gaps {
    fn from(set: EventSet) -> Self {
        let mut end = 0;
        Self(
            set.0
                .into_iter()
                .map(|(first, last)| (first - std::mem::replace(&mut end, last), last - first))
                .collect(),
        )
    }
}

impl From<Gaps> for EventSet {
    fn from(gaps: Gaps) -> Self {
        let mut end = 0u64;
        let ranges = gaps.0.into_iter().map(|(gap, more)| {
            let first = end.saturating_add(gap);
            end = first.saturating_add(more);
            (first, end)
        });
        ranges.collect()
    }
}

impl FromIterator<(u64, u64)> for EventSet {
    fn from_iter<I: IntoIterator<Item = (u64, u64)>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|(first, last)| first <= last).collect();
        ranges.sort();
        let mut set = Self::default();
        ranges.into_iter().for_each(|(first, last)| set.push(first, last));
        set
    }
}

impl EventSet {
    /// Empty if `first` is after `last`.
    pub fn range(first: u64, last: u64) -> Self {
        Self::from_iter([(first, last)])
    }

    /// Adds a range that starts no earlier than the last one.
    pub fn push(&mut self, first: u64, last: u64) {
        match self.0.last_mut() {
            Some((_, end)) if first <= end.saturating_add(1) => *end = last.max(*end),
            _ => self.0.push((first, last)),
        }
    }

    pub fn ranges(&self) -> &[(u64, u64)] {
        &self.0
    }

    pub fn first(&self) -> Option<u64> {
        self.0.first().map(|&(first, _)| first)
    }

    pub fn last(&self) -> Option<u64> {
        self.0.last().map(|&(_, last)| last)
    }

    /// The first event and the last.
    pub fn span(&self) -> Option<(u64, u64)> {
        self.first().zip(self.last())
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|(first, last)| last - first + 1).sum()
    }

    /// The ranges that end at `event` or later.
    fn from(&self, event: u64) -> &[(u64, u64)] {
        &self.0[self.0.partition_point(|&(_, last)| last < event)..]
    }

    pub fn contains(&self, event: u64) -> bool {
        self.from(event).first().is_some_and(|&(first, _)| first <= event)
    }

    pub fn without(&self, others: &Self) -> Self {
        let kept = self.0.iter().flat_map(|&(first, last)| others.outside(first..last + 1));
        kept.map(|stretch| (stretch.start, stretch.end - 1)).collect()
    }

    /// How many of its events are also in `other`.
    pub fn count_within(&self, other: &Self) -> u64 {
        self.count() - self.without(other).count()
    }

    /// The stretches of `events` that are not in the set.
    pub(crate) fn outside(&self, events: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let mut next = events.start;
        let blockers =
            self.from(events.start).iter().copied().take_while(move |&(first, _)| first < events.end);
        let stretches = blockers
            .chain([(events.end, events.end)])
            .map(move |(first, last)| std::mem::replace(&mut next, last.saturating_add(1))..first);
        stretches.filter(|stretch| !stretch.is_empty())
    }
}

impl fmt::Display for EventSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 3;
        let spelled = |&(first, last): &(u64, u64)| match last {
            u64::MAX => format!("{first}-"),
            _ if first == last => first.to_string(),
            _ => format!("{first}-{last}"),
        };
        f.write_str(&self.0.iter().take(SHOWN).map(spelled).collect::<Vec<_>>().join(", "))?;
        match (self.0.len().saturating_sub(SHOWN), self.last()) {
            (more @ 1.., Some(last)) => write!(f, " and {more} more ranges up to {last}"),
            _ => Ok(()),
        }
    }
}

/// Reads `7`, `20-30` and `20-` (to the end), parted by commas.
impl FromStr for EventSet {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str| match text.trim().parse() {
            Ok(number @ 1..) if !text.starts_with('0') => Ok(number),
            _ => Err(format!("`{text}` is not an event number; they count from 1, as in 20001-21000")),
        };
        let range = |part: &str| match part.split_once('-').unwrap_or((part, part)) {
            (first, "") => Ok((number(first)?, u64::MAX)),
            (first, last) if number(first)? > number(last)? => Err(format!("`{part}` ends before it starts")),
            (first, last) => Ok((number(first)?, number(last)?)),
        };
        // `20,001` is one number to a person, and would be two here.
        let parts: Vec<_> = text.split(',').map(range).collect::<Result<_, _>>()?;
        match parts.is_sorted_by(|earlier, later| earlier.1 < later.0) {
            true => Ok(parts.into_iter().collect()),
            false => Err("the ranges must be in rising order, with no commas inside a number".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outside_is_the_complement() {
        let set: EventSet = "3-4,5,9,12-".parse().unwrap();
        for start in 1..15 {
            for end in start..15 {
                let expected: Vec<_> =
                    (start..end).filter(|event| [1, 2, 6, 7, 8, 10, 11].contains(event)).collect();
                assert_eq!(set.outside(start..end).flatten().collect::<Vec<_>>(), expected, "{start}..{end}");
            }
        }
    }

    #[test]
    fn a_range_that_may_not_mean_what_was_typed_is_refused() {
        for text in ["", "0", "5-3", "a", "-4", "20,001-21,000", "20,500-21,500", "1-2-3"] {
            assert!(text.parse::<EventSet>().is_err(), "{text}");
        }
    }
}
