//! Categories, words and the items of baskets, as numbered terms.

use std::borrow::Cow;
use std::collections::HashMap;

const MOST_CATEGORIES: usize = 200;
const MOST_WORDS: usize = 1000;
const SEPARATORS: [char; 3] = ['|', ';', ','];
/// English words that say nothing of a topic.
const STOP_WORDS: &str = "about after all also am an and any are as at be because been before but by can could \
    did do does don for from had has have he her here him his how if in into is it its just ll me more my no not \
    of on only or our out re she should so some than that the their them then there these they this to too up us \
    ve very was we were what when where which who why will with would you your";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sort {
    Categories,
    Words,
    Items,
}

#[derive(Debug, Clone)]
pub struct Terms {
    pub sort: Sort,
    /// The commonest first. Rare ones are left out.
    pub names: Vec<String>,
    /// How many rows have each.
    pub counts: Vec<usize>,
    /// Each row's terms, rising.
    pub rows: Vec<Vec<u32>>,
}

impl Terms {
    pub fn categories<'a>(cells: impl Iterator<Item = Option<Cow<'a, str>>>) -> Self {
        Self::of(Sort::Categories, cells, 2, MOST_CATEGORIES)
    }

    /// Every value, however rare.
    pub fn classes<'a>(cells: impl Iterator<Item = Option<Cow<'a, str>>>) -> Self {
        Self::of(Sort::Categories, cells, 1, usize::MAX)
    }

    pub fn words<'a>(cells: impl Iterator<Item = Cow<'a, str>>) -> Self {
        let mut stop_words: Vec<&str> = STOP_WORDS.split_whitespace().collect();
        stop_words.sort_unstable();
        let is_telling = |word: &&str| {
            word.len() > 1 && word.contains(char::is_alphabetic) && stop_words.binary_search(word).is_err()
        };
        let cells: Vec<String> = cells.map(|cell| cell.to_lowercase()).collect();
        let words = cells.iter().map(|cell| cell.split(|c: char| !c.is_alphanumeric()).filter(is_telling));
        Self::of(Sort::Words, words.map(|words| words.map(Cow::from)), 2, MOST_WORDS)
    }

    /// Each row's cells are parted at the separator, if there is one.
    pub fn items(rows: &[Vec<Cow<str>>], separator: Option<char>) -> Self {
        let items = rows.iter().map(|cells| {
            let parts = cells.iter().flat_map(|cell| cell.split(move |c| Some(c) == separator));
            parts.map(str::trim).filter(|item| !item.is_empty()).map(Cow::from)
        });
        Self::of(Sort::Items, items, 2, MOST_WORDS)
    }

    fn of<'a>(
        sort: Sort,
        rows: impl Iterator<Item = impl IntoIterator<Item = Cow<'a, str>>>,
        fewest_rows: usize,
        most_terms: usize,
    ) -> Self {
        let mut indices: HashMap<Cow<str>, u32> = HashMap::new();
        let mut index_of = |term| {
            let next = indices.len() as u32;
            *indices.entry(term).or_insert(next)
        };
        let mut rows: Vec<Vec<u32>> = rows.map(|row| row.into_iter().map(&mut index_of).collect()).collect();
        let mut counts = vec![0; indices.len()];
        for row in &mut rows {
            row.sort_unstable();
            row.dedup();
            row.iter().for_each(|&index| counts[index as usize] += 1);
        }
        let counted = indices.into_iter().map(|(name, index)| (counts[index as usize], name, index));
        let mut kept: Vec<_> = counted.filter(|(count, ..)| *count >= fewest_rows).collect();
        kept.sort_unstable_by(|left, right| right.0.cmp(&left.0).then_with(|| left.1.cmp(&right.1)));
        kept.truncate(most_terms);
        let mut ranks = vec![None; counts.len()];
        (0..).zip(&kept).for_each(|(rank, (.., index))| ranks[*index as usize] = Some(rank));
        for row in &mut rows {
            *row = row.iter().filter_map(|&index| ranks[index as usize]).collect();
            row.sort_unstable();
        }
        let (counts, names) = kept.into_iter().map(|(count, name, _)| (count, name.into_owned())).unzip();
        Self { sort, names, counts, rows }
    }

    /// How many of these rows have each term.
    pub fn counts_among(&self, rows: &[usize]) -> Vec<usize> {
        let mut counts = vec![0; self.names.len()];
        rows.iter().flat_map(|&row| &self.rows[row]).for_each(|&term| counts[term as usize] += 1);
        counts
    }
}

/// What parts the items. A comma comes last, since an item's name may well hold one.
pub fn separator<'a>(cells: impl Iterator<Item = &'a str> + Clone) -> Option<char> {
    let counts = SEPARATORS.map(|separator| cells.clone().filter(|cell| cell.contains(separator)).count());
    let most = counts.into_iter().max().filter(|&most| most > 0)?;
    SEPARATORS.into_iter().zip(counts).find(|(_, count)| count * 2 >= most).map(|(separator, _)| separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comma_in_an_items_name_does_not_part_it() {
        assert_eq!(separator(["salt, fine|tea", "salt, fine", "tea|jam"].into_iter()), Some('|'));
        assert_eq!(separator(["a,b", "b,c", "c,a;x"].into_iter()), Some(','));
        assert_eq!(separator(["a", "b"].into_iter()), None);
    }

    #[test]
    fn words_are_counted_once_a_row_whatever_their_case() {
        let terms =
            Terms::words(["The TEA, the tea", "tea or jam", "Jam 12 tea", "rare"].map(Cow::from).into_iter());
        assert_eq!((terms.names, terms.counts), (vec!["tea".into(), "jam".into()], vec![3, 2]));
    }
}
