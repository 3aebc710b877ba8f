//! The one form of each number and word, whatever its spelling.

use std::borrow::Cow;
use std::ops::Range;

use eddy_core::spec::{DateOrder, MAX_MAGNITUDE};
use fearless_simd::{prelude::*, u8x16};
use unicode_normalization::{UnicodeNormalization, is_nfc};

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

    /// The one form of a category: trimmed, `1.0` as `1`, `TRUE` as `true`, accents composed, and empty if missing.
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
            _ if text.is_ascii() || is_nfc(text) => Cow::Borrowed(text),
            _ => Cow::Owned(text.nfc().collect()),
        }
    }
}

/// No character whose first byte is below this is changed by composing.
const FIRST_COMBINING: u8 = 0xcc;

/// Whether [`Notation::word`] would leave the first `length` (1 to 16) bytes of `window` as they are. It may err towards no.
#[inline(always)]
pub(crate) fn is_plain_word<S: Simd>(simd: S, window: &[u8; 16], length: usize, mark: u8) -> bool {
    /// By its first byte, the length that a word must pass: `NA`, `null` and `false` do not, nor padding.
    static SHORTEST: [u8; 256] = {
        let mut lengths = [u8::MAX; 256];
        let mut byte = b'!';
        while byte <= b'~' {
            lengths[byte as usize] =
                if matches!(byte | 0x20, b'n' | b't' | b'f' | b'?' | b'#') { 5 } else { 0 };
            byte += 1;
        }
        lengths
    };
    let (first, last) = (window[0], window[length.wrapping_sub(1) % 16]);
    let bytes = u8x16::load_array_ref(simd, window);
    let has_mark = (bytes.simd_eq(mark).to_bitmask() as u32).trailing_zeros() < length as u32;
    let may_combine = (bytes.simd_ge(FIRST_COMBINING).to_bitmask() as u32).trailing_zeros() < length as u32;
    let respelled = has_mark && (last == b'0' || mark == b',') || may_combine;
    length > usize::from(SHORTEST[usize::from(first)]) && last.is_ascii_graphic() && !respelled
}

/// The same for a longer word, which only padding, an accent or being a decimal number could change.
#[inline(always)]
pub(crate) fn is_long_plain_word(word: &[u8]) -> bool {
    let is_decimal = || word.iter().all(|byte| (b','..=b'9').contains(byte));
    matches!(word, [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() && !is_decimal() && word.is_ascii())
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

/// Reads `source[span]` if it needs no respelling, as [`Notation::number`] would.
#[inline]
pub(crate) fn plain_number(source: &[u8], span: Range<usize>, mark: u8) -> Option<f64> {
    let number: f64 = fast_float2::parse(source[span].trim_ascii()).ok().filter(|_| mark == b'.')?;
    (number.abs() <= MAX_MAGNITUDE).then_some(number + 0.0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const NOTATIONS: [Option<DecimalMark>; 3] = [None, Some(DecimalMark::Point), Some(DecimalMark::Comma)];

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_plain_word_needs_no_change(text in "-?[0-9]{1,9}[.,][0-9]{0,3}0{0,9}|(?i:true|false|null|nan|#?n/?a)|[ ?a0.\u{a0}]{0,4}") {
            prop_assume!((1..=16).contains(&text.len()));
            let source = format!("{text}0.00000000000000");
            let window = source.as_bytes().first_chunk().unwrap();
            for decimal in NOTATIONS {
                let notation = Notation { decimal, date_order: None };
                let plain = fearless_simd::dispatch!(eddy_core::simd::level(), simd => is_plain_word(simd, window, text.len(), notation.mark()));
                prop_assert!(!plain || notation.word(&text) == text);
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
