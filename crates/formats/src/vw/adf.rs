//! VW's `cb_adf`: a decision is a block of lines, with its context and then one action on each.

use std::ops::Range;

use eddy_core::Block;
use eddy_core::block::Place;
use eddy_core::features::{hash_word, short_word};
use eddy_core::offers::{Decision, Offers};
use fearless_simd::{Fallback, Simd};
use memchr::memchr_iter;

use super::{Name, Namespace, Parts, Row, Vw, Words, is_blank, split_features};
use crate::chunks::Chunk;
use crate::decisions::{Offering, Outcome};
use crate::digits::{self, UNREAD};
use crate::names::Recent;
use crate::parser::Cells;
use crate::scan::{Line, after};
use crate::sink::{Refusal, Sink};
use crate::value::{is_missing, plain_number};
use crate::write::shortened;

const SHARED: &[u8] = b"shared";
const CATEGORY_BITS: u32 = 10;

#[derive(Debug, Clone, Default)]
pub struct Adf {
    vw: Vw,
    actions: Actions,
}

/// Takes the features of a decision's actions. Their numbers are all read at its end.
#[derive(Debug, Clone, Default)]
struct Actions {
    offering: Offering,
    /// The block's, for as long as it is being parsed.
    offers: Offers,
    /// Where each feature's number is. A category's place is empty.
    numbers: Vec<(u32, u32)>,
    /// The features in namespaces that have a scale.
    scaled: Vec<(usize, f64)>,
    /// The numeric feature that each place in a line held last time, with its name's index as its place.
    recent: Vec<Recent>,
    position: usize,
    /// Short categories met lately, each in the slot of its hash, with its namespace and its name's index.
    categories: Vec<(u128, u128, u32)>,
    joined: Vec<u8>,
}

/// What stands before a line's first bar.
#[derive(Default)]
struct Head {
    label: Option<Range<usize>>,
    tag: Option<Range<usize>>,
    has_bar: bool,
}

#[inline(always)]
fn split_head<'a>(bytes: &[u8], line: Line<'a>) -> (Head, Words<'a>) {
    let (mut head, mut words) = (Head::default(), Words(line.0));
    for word in words.by_ref() {
        head.has_bar = bytes.get(word.end) == Some(&b'|');
        match bytes[word.clone()] {
            [] => {}
            [b'\'', ..] => head.tag = Some(word.start + 1..word.end),
            // As in VW, a word that touches the bar is a tag. It would be no use to lose a label that way.
            _ if head.label.is_some() || head.has_bar && !is_label(&bytes[word.clone()]) => {
                head.tag = Some(word)
            }
            _ => head.label = Some(word),
        }
        if head.has_bar {
            break;
        }
    }
    (head, words)
}

/// Whether a word is `shared`, or `action:cost:probability`.
pub fn is_label(word: &[u8]) -> bool {
    word == SHARED || memchr_iter(b':', word).count() == 2 && word.first().is_some_and(u8::is_ascii_digit)
}

/// The end of the last whole decision by `wanted`, or else of the first; 0 if there is none.
pub fn record_boundary(bytes: &[u8], wanted: usize) -> usize {
    let ends_blank_line = |&end: &usize| {
        let line = bytes[..end].iter().rev().take_while(|&&byte| byte != b'\n');
        line.into_iter().all(u8::is_ascii_whitespace)
    };
    let earlier = memchr_iter(b'\n', &bytes[..wanted]).rev().find(ends_blank_line);
    let later = || memchr_iter(b'\n', &bytes[wanted..]).map(|at| wanted + at).find(ends_blank_line);
    earlier.or_else(later).map_or(0, |end| end + 1)
}

#[inline]
fn outcome_of(bytes: &[u8], label: Range<usize>) -> Result<Outcome, Refusal> {
    let refusal = || {
        let label = shortened(&String::from_utf8_lossy(&bytes[label.clone()]), 60);
        Refusal::Other(format!("its label `{label}` is not ACTION:COST:PROBABILITY"))
    };
    let mut parts = bytes[label.clone()].splitn(3, |&byte| byte == b':').skip(1);
    let mut number =
        || parts.next().map(|part| plain_number(part, 0..part.len(), b'.').ok_or_else(refusal)).transpose();
    let (cost, probability) = (number()?, number()?);
    Ok(Outcome { reward: cost.map(|cost| -cost), probability })
}

impl Adf {
    /// The numbers in each decision's context, for guessing which are columns.
    pub fn cells(&mut self, bytes: &[u8]) -> Vec<Cells> {
        self.vw.index(bytes);
        let (mut all, mut is_first) = (Vec::new(), true);
        for line in self.vw.separators.lines() {
            let is_blank = is_blank(&bytes[line.span()], false);
            if std::mem::replace(&mut is_first, is_blank) && !is_blank {
                let ((head, words), mut cells) = (split_head(bytes, line), Cells::default());
                if head.label.is_some_and(|label| bytes[label] == *SHARED) {
                    let _ = split_features(
                        Fallback::new(),
                        bytes,
                        words,
                        false,
                        &mut self.vw.namespace,
                        &mut cells,
                    );
                }
                all.push(cells);
            }
        }
        all
    }

    pub fn parse(&mut self, chunk: &Chunk, sink: &mut Sink, block: &mut Block) {
        self.vw.index(chunk.bytes());
        self.actions.offering.start();
        self.actions.recent.clear();
        self.actions.categories.clear();
        self.actions.categories.resize(1 << CATEGORY_BITS, (0, 0, 0));
        fearless_simd::dispatch!(eddy_core::simd::level(), simd => self.parse_blocks(simd, chunk, sink, block));
    }

    #[inline(always)]
    fn parse_blocks(&mut self, simd: impl Simd, chunk: &Chunk, sink: &mut Sink, block: &mut Block) {
        let (bytes, separators) = (chunk.bytes(), std::mem::take(&mut self.vw.separators));
        let all_utf8 = separators.all_ascii || str::from_utf8(bytes).is_ok();
        let (mut lines, mut record) = (separators.lines().zip(chunk.first_line..), Vec::new());
        while let Some((first, number)) = lines.find(|(line, _)| !is_blank(&bytes[line.span()], false)) {
            record.clear();
            record.push(first);
            record.extend(
                lines.by_ref().map(|(line, _)| line).take_while(|line| !is_blank(&bytes[line.span()], false)),
            );
            let text = &bytes[first.span().start..record[record.len() - 1].span().end];
            let outcome = match all_utf8 || str::from_utf8(text).is_ok() {
                true => self.decision(simd, bytes, &record, sink, block),
                false => Err(Refusal::NotUtf8),
            };
            if !sink.settle(block, outcome, number, text) {
                break;
            }
        }
        drop(lines);
        self.vw.separators = separators;
    }

    #[inline(always)]
    fn decision(
        &mut self,
        simd: impl Simd,
        bytes: &[u8],
        mut lines: &[Line],
        sink: &mut Sink,
        block: &mut Block,
    ) -> Result<(), Refusal> {
        let (Vw { cells, additions, namespace, .. }, (head, words)) =
            (&mut self.vw, split_head(bytes, lines[0]));
        cells.open(sink);
        additions.clear();
        let mut context = Row { sink, cells, additions, block, libsvm: false, position: 0 };
        if head.label.is_some_and(|label| bytes[label] == *SHARED) {
            split_features(simd, bytes, words, false, namespace, &mut context)?;
            lines = &lines[1..];
        }
        context.read(simd, bytes)?;
        std::mem::swap(&mut self.actions.offers, &mut block.offers);
        let read = self.actions.read(simd, bytes, lines, namespace, sink);
        std::mem::swap(&mut self.actions.offers, &mut block.offers);
        let (shown, outcome) = read?;
        self.actions.offering.close(sink, block, Decision { shown, ..Decision::default() }, outcome)
    }
}

impl Actions {
    #[inline(always)]
    fn read(
        &mut self,
        simd: impl Simd,
        bytes: &[u8],
        lines: &[Line],
        namespace: &mut Namespace,
        sink: &Sink,
    ) -> Result<(Option<u32>, Outcome), Refusal> {
        let refuse = |reason: &str| Err(Refusal::Other(reason.into()));
        let (mut shown, mut outcome) = (None, Outcome::default());
        self.offering.open(&self.offers);
        self.numbers.clear();
        self.scaled.clear();
        for (place, &line) in (0..).zip(lines) {
            let (head, words) = split_head(bytes, line);
            match head.label {
                _ if !head.has_bar => return refuse("a line of it has no `|`"),
                Some(label) if bytes[label.clone()] == *SHARED => {
                    return refuse("`shared` is not its first line; a blank line must end each decision");
                }
                Some(label) => match (outcome_of(bytes, label)?, shown) {
                    (Outcome { reward: None, .. }, _) => {}
                    (_, Some(_)) => {
                        return refuse("two of its actions have labels; a blank line must end each decision");
                    }
                    (found, None) => (shown, outcome) = (Some(place), found),
                },
                None => {}
            }
            self.position = 0;
            split_features(simd, bytes, words, false, namespace, self)?;
            let tag = head.tag.map(|tag| &bytes[tag]).filter(|tag| !tag.is_empty());
            self.offering.close_action(&mut self.offers, tag, None)?;
        }
        if lines.is_empty() {
            return refuse("it has no actions");
        }
        self.offering.drop_unfit_ids(&mut self.offers);
        self.read_numbers(simd, bytes, sink).map(|()| (shown, outcome))
    }

    #[inline(always)]
    fn read_numbers(&mut self, simd: impl Simd, bytes: &[u8], sink: &Sink) -> Result<(), Refusal> {
        let (first, count, values) = (self.offers.values.len(), self.numbers.len(), &mut self.offers.values);
        self.numbers.resize(count.next_multiple_of(4), (0, 0));
        let span = |(start, end): (u32, u32)| start as usize..end as usize;
        for &[a, b, c, d] in self.numbers.as_chunks().0 {
            let four = digits::read_four(simd, bytes, [span(a), span(b), span(c), span(d)], b'.');
            values.extend_from_slice(&*four);
        }
        values.truncate(first + count);
        if values[first..].iter().fold(false, |any, &value| any | (value == UNREAD))
            || !self.scaled.is_empty()
        {
            return self.read_unusual(bytes, first, sink);
        }
        Ok(())
    }

    #[inline(never)]
    fn read_unusual(&mut self, bytes: &[u8], first: usize, sink: &Sink) -> Result<(), Refusal> {
        for (at, &(start, end)) in (first..self.offers.values.len()).zip(&self.numbers) {
            if self.offers.values[at] != UNREAD {
                continue;
            }
            let text = String::from_utf8_lossy(&bytes[start as usize..end as usize]);
            self.offers.values[at] = match sink.notation.any_number(&text) {
                Some(number) => number,
                None if is_missing(&text) => 0.0,
                None => {
                    let category = format!("{}={text}", self.offers.name(self.offers.features[at] as usize));
                    self.offers.features[at] = self.offering.name(&mut self.offers, category.as_bytes());
                    f64::NAN
                }
            };
        }
        let values = &mut self.offers.values[first..];
        for &(at, scale) in &self.scaled {
            values[at] = scale * if values[at].is_nan() { 1.0 } else { values[at] };
        }
        match values.iter().any(|value| value.abs() > eddy_core::spec::MAX_MAGNITUDE) {
            true => Err(Refusal::Other("a feature of an action is not within ±1e100".into())),
            false => Ok(()),
        }
    }
}

impl Parts for Actions {
    /// Takes a run of numbers whose names stand where they did in the last line.
    #[inline(always)]
    fn usual_features<'a>(
        &mut self,
        simd: impl Simd,
        namespace: &Namespace,
        source: &[u8],
        words: Words<'a>,
    ) -> Words<'a> {
        let (first, recent) =
            (self.position, self.recent.get(self.position..).filter(|_| namespace.scale == 1.0));
        for (recent, word) in recent.unwrap_or_default().iter().zip(words.0.windows(2)) {
            let (start, end) = (after(word[0]), word[1]);
            let value = start as u32 + u32::from(recent.length) + 1;
            let Some(window) = source.get(start..start + 16).and_then(<[u8]>::first_chunk) else { break };
            let Place::Number(name) = recent.place else { break };
            if !recent.starts(simd, window, &namespace.prefix)
                || value >= end
                || source.get(end as usize) == Some(&b'|')
            {
                break;
            }
            self.offers.features.push(name as u32);
            self.numbers.push((value, end));
            self.position += 1;
        }
        Words(&words.0[self.position - first..])
    }

    fn head(&mut self, _: &'static str, _: &[u8], _: Range<usize>) -> Result<(), Refusal> {
        Ok(())
    }

    #[inline(always)]
    fn feature(
        &mut self,
        _: impl Simd,
        namespace: &Namespace,
        (names, name): Name,
        source: &[u8],
        value: Option<Range<usize>>,
    ) -> Result<(), Refusal> {
        let word = short_word(names, name.clone())
            .filter(|&word| word != 0 && value.is_none() && namespace.scale == 1.0);
        let Some((word, prefix)) = word.zip(short_word(&namespace.prefix.bytes, 0..namespace.prefix.length))
        else {
            self.add(namespace, (names, name), source, value);
            return Ok(());
        };
        let slot = (hash_word(prefix as u64, names, name.clone()) >> (32 - CATEGORY_BITS)) as usize;
        match self.categories[slot] {
            (known, under, index) if (known, under) == (word, prefix) => {
                self.offers.features.push(index);
                self.numbers.push((0, 0));
                self.position += 1;
            }
            _ => {
                self.add(namespace, (names, name), source, None);
                self.categories[slot] = (word, prefix, self.offers.features[self.offers.features.len() - 1]);
            }
        }
        Ok(())
    }
}

impl Actions {
    #[inline(never)]
    fn add(
        &mut self,
        namespace: &Namespace,
        (names, name): Name,
        source: &[u8],
        value: Option<Range<usize>>,
    ) {
        if value.as_ref().is_some_and(Range::is_empty) {
            return;
        }
        self.joined.clear();
        self.joined.extend_from_slice(&namespace.prefix.bytes[..namespace.prefix.length]);
        self.joined.extend_from_slice(&names[name.clone()]);
        let index = self.offering.name(&mut self.offers, &self.joined);
        self.offers.features.push(index);
        self.scaled.extend((namespace.scale != 1.0).then_some((self.numbers.len(), namespace.scale)));
        self.numbers.push(value.clone().map_or((0, 0), |value| (value.start as u32, value.end as u32)));
        let is_spelled_out = value.is_some() && std::ptr::eq(names, source);
        let window = names[name.start..].first_chunk().filter(|_| is_spelled_out);
        let recent = Recent::of(window, name.len(), &namespace.prefix, Place::Number(index as usize));
        recent.inspect(|recent| recent.remember(&mut self.recent, self.position));
        self.position += 1;
    }
}
