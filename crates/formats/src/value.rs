//! The one form of each number and word, whatever its spelling.

use std::borrow::Cow;
use std::ops::Range;

use eddy_core::spec::{DateOrder, MAX_MAGNITUDE};

eddy_core::named_enum! {
    pub enum DecimalMark {
        Point = "point",
        Comma = "comma",
    }
}

/// How one input spells its values. What is unknown is never guessed at.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Notation {
    /// Once known, the other mark may group thousands. Until then a point marks decimals.
    pub decimal: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
}

impl Notation {
    #[inline(always)]
    pub(crate) fn mark(self) -> u8 {
        if self.decimal == Some(DecimalMark::Comma) { b',' } else { b'.' }
    }

    /// Reads a trimmed cell as a number within the limit.
    pub fn number(self, text: &str) -> Option<f64> {
        self.any_number(text).filter(|number| number.abs() <= MAX_MAGNITUDE)
    }

    pub(crate) fn any_number(self, text: &str) -> Option<f64> {
        let plain = match self.decimal {
            Some(DecimalMark::Comma) => Cow::Owned(ungroup(text, '.', ',')?.replace(',', ".")),
            Some(DecimalMark::Point) => ungroup(text, ',', '.')?,
            None => Cow::Borrowed(text),
        };
        // Adding zero turns -0 into 0.
        fast_float2::parse(&*plain).ok().filter(|number: &f64| !number.is_nan()).map(|number| number + 0.0)
    }

    /// The one form of a category: trimmed, `1.0` as `1`, `TRUE` as `true`, and empty if missing.
    pub fn word(self, text: &str) -> Cow<'_, str> {
        let text = text.trim();
        if is_missing(text) {
            return Cow::Borrowed("");
        }
        if let Some(boolean) =
            ["true", "false"].into_iter().find(|boolean| boolean.eq_ignore_ascii_case(text))
        {
            return Cow::Borrowed(boolean);
        }
        match text.split_once(char::from(self.mark())) {
            Some((whole, fraction))
                if all_digits(whole.strip_prefix('-').unwrap_or(whole)) && all_digits(fraction) =>
            {
                match fraction.trim_end_matches('0') {
                    "" => Cow::Borrowed(whole),
                    fraction => Cow::Owned(format!("{whole}.{fraction}")),
                }
            }
            _ => Cow::Borrowed(text),
        }
    }

    /// Whether [`word`](Self::word) would leave `source[span]` as it is. It may err towards no.
    #[inline(always)]
    pub(crate) fn is_plain_word(self, source: &[u8], span: Range<usize>) -> bool {
        const EDGE: u8 = 1;
        const SHORT_START: u8 = 2;
        const CLASSES: [u8; 256] = {
            let mut classes = [EDGE; 256];
            let mut byte = b'!';
            while byte <= b'~' {
                let starts_special = matches!(byte | 0x20, b'n' | b't' | b'f' | b'?' | b'#');
                classes[byte as usize] = if starts_special { SHORT_START } else { 0 };
                byte += 1;
            }
            classes
        };
        let length = span.end - span.start;
        let (Some(tail), 1..) = (source[..span.end].last_chunk::<8>(), length) else { return false };
        let (first, last) = (CLASSES[usize::from(source[span.start])], tail[7]);
        let marks =
            (u64::from_le_bytes(*tail) ^ (ONES * u64::from(self.mark()))) | !(!0 << (64 - 8 * length.min(8)));
        let has_mark = marks.wrapping_sub(ONES) & !marks & (ONES << 7) != 0;
        let long_decimal =
            length > 8 && source[span.start] <= b'9' && source[span.clone()].contains(&self.mark());
        let respelled = (has_mark | long_decimal) & ((last == b'0') | (self.mark() == b','));
        let padded = (first | CLASSES[usize::from(last)]) & EDGE != 0;
        !(respelled | padded | ((first == SHORT_START) & (length <= 5)))
    }
}

fn all_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Takes out `group` where it parts thousands; `None` if it stands anywhere else.
pub(crate) fn ungroup(text: &str, group: char, decimal: char) -> Option<Cow<'_, str>> {
    if !text.contains(group) {
        return Some(Cow::Borrowed(text));
    }
    let (whole, fraction) = text.split_once(decimal).unwrap_or((text, "0"));
    let mut groups = whole.trim_start_matches(['-', '+']).split(group);
    let leads =
        groups.next().is_some_and(|first| first.len() <= 3 && all_digits(first) && !first.starts_with('0'));
    let grouped =
        leads && groups.all(|digits| digits.len() == 3 && all_digits(digits)) && all_digits(fraction);
    grouped.then(|| Cow::Owned(text.replace(group, "")))
}

/// Whether a trimmed cell is one of the usual spellings of no value.
pub fn is_missing(text: &str) -> bool {
    ["", "?", "NA", "N/A", "n/a", "#N/A"].contains(&text)
        || ["null", "nan"].iter().any(|spelling| spelling.eq_ignore_ascii_case(text))
}

const ONES: u64 = 0x0101_0101_0101_0101;
const POWERS_OF_TEN: [f64; 16] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// The number that eight digit values spell, the most significant in the lowest byte.
#[inline(always)]
fn eight_digits(digits: u64) -> u64 {
    let pairs = (digits.wrapping_mul(1 + (10 << 8)) >> 8) & 0x00ff_00ff_00ff_00ff;
    let quads = (pairs.wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_ffff_0000_ffff;
    quads.wrapping_mul(1 + (10_000 << 32)) >> 32
}

/// Reads the first `length` (1 to 8) bytes as digits with at most one decimal mark. Gives them as
/// a whole number, and how many follow the mark if there is one.
#[inline(always)]
fn short_decimal(window: &[u8; 8], length: usize, mark: u8) -> Option<(u64, Option<usize>)> {
    let digits = (u64::from_le_bytes(*window) ^ (ONES * 0x30)) << (64 - 8 * length);
    let strays = (digits.wrapping_add(ONES * 0x76) | digits) & (ONES << 7);
    if strays == 0 {
        return Some((eight_digits(digits), None));
    }
    let stray = strays >> 7;
    let cleared = digits ^ stray.wrapping_mul(u64::from(mark ^ 0x30));
    if cleared & stray.wrapping_mul(0xff) != 0 || strays & (strays - 1) != 0 {
        return None;
    }
    // Moves the digits before the mark up into its place.
    let joined = cleared.wrapping_add((cleared & (stray - 1)).wrapping_mul(255));
    Some((eight_digits(joined), Some(strays.leading_zeros() as usize / 8)))
}

/// Reads `source[span]` if it is a plain number, exactly as [`Notation::number`] would.
#[inline(always)]
pub(crate) fn plain_number(source: &[u8], span: Range<usize>, mark: u8) -> Option<f64> {
    if let Some(window) = source.get(span.start..).and_then(<[u8]>::first_chunk::<17>) {
        let negative = usize::from(window[0] == b'-');
        let eight_at = |at: usize| window[negative + at..].first_chunk::<8>();
        let decimal = match (span.end - span.start).wrapping_sub(negative) {
            length @ 1..=8 => {
                short_decimal(eight_at(0)?, length, mark).filter(|&(_, after)| length > 1 || after.is_none())
            }
            length @ 9..=16 => join(
                short_decimal(eight_at(0)?, length - 8, mark),
                short_decimal(eight_at(length - 8)?, 8, mark),
            ),
            _ => None,
        };
        // Both operands are exact, so the quotient is correctly rounded.
        if let Some((digits, after)) = decimal {
            let signed = (digits as i64 ^ -(negative as i64)) + negative as i64;
            return Some(signed as f64 / POWERS_OF_TEN[after.unwrap_or(0) % 16]);
        }
    }
    long_number(&source[span], mark)
}

#[inline(always)]
fn join(
    high: Option<(u64, Option<usize>)>,
    low: Option<(u64, Option<usize>)>,
) -> Option<(u64, Option<usize>)> {
    match (high?, low?) {
        ((high, None), (low, Some(after))) => Some((high * 10_000_000 + low, Some(after))),
        ((high, after), (low, None)) => Some((high * 100_000_000 + low, after.map(|after| after + 8))),
        _ => None,
    }
}

#[inline(never)]
fn long_number(text: &[u8], mark: u8) -> Option<f64> {
    let number: f64 = fast_float2::parse(text.trim_ascii()).ok().filter(|_| mark == b'.')?;
    (number.abs() <= MAX_MAGNITUDE).then_some(number + 0.0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const NOTATIONS: [Option<DecimalMark>; 3] = [None, Some(DecimalMark::Point), Some(DecimalMark::Comma)];

    fn embedded(text: &str) -> (Vec<u8>, Range<usize>) {
        (format!("99999.990{text}0.99999999999999999").into_bytes(), 9..9 + text.len())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_quick_number_is_the_library_number(text in "-?[0-9]{0,17}[.,]?[0-9]{0,9}|[-+0-9.,e /:é]{0,10}") {
            let (source, span) = embedded(&text);
            for decimal in NOTATIONS {
                let notation = Notation { decimal, date_order: None };
                let quick = plain_number(&source, span.clone(), notation.mark());
                if quick.is_some() || decimal.is_none() {
                    prop_assert_eq!(quick.map(f64::to_bits), notation.number(text.trim()).map(f64::to_bits));
                }
            }
        }

        #[test]
        fn a_plain_word_needs_no_change(text in "-?[0-9]{1,9}[.,][0-9]{0,3}0{0,9}|(?i:true|false|null|nan|#?n/?a)|[ ?a0.\u{a0}]{0,4}") {
            let (source, span) = embedded(&text);
            for decimal in NOTATIONS {
                let notation = Notation { decimal, date_order: None };
                prop_assert!(!notation.is_plain_word(&source, span.clone()) || notation.word(&text) == text);
            }
        }
    }

    #[test]
    fn each_word_has_one_form() {
        let cases = [
            (" a b ", "a b"),
            ("1.0", "1"),
            ("-2.50", "-2.5"),
            ("TRUE", "true"),
            ("NULL", ""),
            ("007", "007"),
        ];
        for (spelling, form) in cases {
            assert_eq!(Notation::default().word(spelling), form);
        }
    }

    #[test]
    fn thousands_are_read_only_when_the_decimal_mark_is_known() {
        let read = |decimal, text| Notation { decimal, date_order: None }.number(text);
        assert_eq!(read(None, "1,234"), None);
        assert_eq!(read(Some(DecimalMark::Point), "1,234.5"), Some(1234.5));
        assert_eq!(read(Some(DecimalMark::Point), "1,23"), None);
        assert_eq!(read(Some(DecimalMark::Comma), "1.234,5"), Some(1234.5));
        assert_eq!(read(Some(DecimalMark::Comma), "1.5"), None);
    }
}
