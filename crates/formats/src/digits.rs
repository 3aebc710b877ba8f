//! Reads plain decimal numbers four at a time, exactly as the library reads them one at a time.
//!
//! Each cell's last eight bytes fill one vector lane, and longer cells take a second and a third
//! round. Whatever is not plain is marked [`UNREAD`] and left to the caller.

use std::ops::Range;

use fearless_simd::{f64x4, i8x32, i16x16, mask64x4, prelude::*, u8x32, u16x16, u64x4};

/// No cell can hold this, since it is past the limit on numbers.
pub const UNREAD: f64 = f64::INFINITY;

const ONES: u64 = 0x0101_0101_0101_0101;
/// Whole numbers below this are exact, and adding one to it leaves that number in the low bits.
const TWO_52: f64 = 4_503_599_627_370_496.0;

/// What eight bytes of each of four cells hold.
#[derive(Clone, Copy)]
struct Eight<S: Simd> {
    /// The digits as a whole number, the mark left out.
    digits: f64x4<S>,
    /// Ten to the number of digits after the mark, or 0 if there is no mark.
    power: f64x4<S>,
    /// In each, a lane is not zero if the cell has such a byte.
    minus: u64x4<S>,
    digit: u64x4<S>,
    stray: u64x4<S>,
}

/// The number that eight digit values spell, the most significant in the lowest byte.
#[inline(always)]
fn spelled<S: Simd>(digits: u64x4<S>) -> f64x4<S> {
    let simd = digits.simd;
    let pairs = (digits.bitcast::<u16x16<S>>() * (1 + (10 << 8))) >> 8;
    let hundreds: i16x16<S> = u64x4::splat(simd, 0x0001_0064_0001_0064).bitcast();
    let quads: u64x4<S> = pairs.bitcast::<i16x16<S>>().pairwise_dot_product(hundreds).bitcast();
    let pairs_of_quads: i16x16<S> = (quads | (quads >> 16)).bitcast();
    let whole: u64x4<S> =
        pairs_of_quads.pairwise_dot_product(u64x4::splat(simd, 0x0001_2710).bitcast::<i16x16<S>>()).bitcast();
    f64x4::from_bits(whole | TWO_52.to_bits()) - TWO_52
}

/// The eight bytes that end `back` bytes before each cell's end.
#[inline(always)]
fn windows<S: Simd>(simd: S, source: &[u8], ends: [usize; 4], back: u8) -> u64x4<S> {
    let window = |end: usize| {
        let window = source.get(..end.wrapping_sub(back.into())).and_then(<[u8]>::last_chunk);
        // Zero bytes are strays, so a cell too near the start is left unread.
        window.map_or(0, |window| u64::from_le_bytes(*window))
    };
    u64x4::load_array(simd, [window(ends[0]), window(ends[1]), window(ends[2]), window(ends[3])])
}

/// Reads those eight bytes. `lengths` has each cell's in all of its lane's bytes.
#[inline(always)]
fn eight<S: Simd>(source: &[u8], ends: [usize; 4], back: u8, lengths: i8x32<S>, mark: u8) -> Eight<S> {
    let simd = lengths.simd;
    let bytes: u8x32<S> = windows(simd, source, ends, back).bitcast();
    let from_end: i8x32<S> = u64x4::splat(simd, 0x0001_0203_0405_0607 + ONES * u64::from(back)).bitcast();
    let lanes = |mask: <u8x32<S> as SimdBase<S>>::Mask| mask.to_vector().bitcast::<u64x4<S>>();

    let values = bytes ^ b'0';
    let inside = lanes(lengths.simd_gt(from_end));
    let digit = lanes(values.simd_le(9)) & inside;
    let marks = lanes(bytes.simd_eq(mark)) & inside;
    let minus = lanes(bytes.simd_eq(b'-') & lengths.simd_eq(from_end + 1));
    let (mark_bit, values) = (marks & ONES, values.bitcast::<u64x4<S>>() & digit);
    // The digits before the mark move up into its place.
    let before = (mark_bit - 1) & !mark_bit.simd_eq(0).to_vector().bitcast::<u64x4<S>>();
    Eight {
        digits: spelled(((values & before) << 8) | (values & !before)),
        power: spelled(mark_bit),
        minus,
        digit,
        stray: (inside ^ (digit | marks | minus)) | (mark_bit & before),
    }
}

impl<S: Simd> Eight<S> {
    /// What this part's digits are multiplied by, to make room for it.
    #[inline(always)]
    fn room(self) -> f64x4<S> {
        let simd = self.power.simd;
        self.power.simd_eq(0.0).select(f64x4::splat(simd, 1e8), f64x4::splat(simd, 1e7))
    }

    /// Puts `high`, the bytes just before these, in front. `room` is ten to the number of digits here.
    #[inline(always)]
    fn after(self, high: Self, room: f64x4<S>) -> Self {
        let two_marks = (high.power * self.power).to_bits();
        Self {
            digits: high.digits * room + self.digits,
            power: high.power * room + self.power,
            minus: high.minus | self.minus,
            digit: high.digit | self.digit,
            stray: high.stray | self.stray | two_marks,
        }
    }

    #[inline(always)]
    fn divisor(self) -> f64x4<S> {
        self.power.max(1.0)
    }
}

/// A number as two halves whose products with other such halves are exact (Dekker, 1971).
#[inline(always)]
fn halves<S: Simd>(value: f64x4<S>) -> (f64x4<S>, f64x4<S>) {
    let scaled = value * 134_217_729.0;
    let high = scaled - (scaled - value);
    (high, value - high)
}

/// The rounded product, and exactly what rounding took from it.
#[inline(always)]
fn exact_product<S: Simd>(left: f64x4<S>, right: f64x4<S>) -> (f64x4<S>, f64x4<S>) {
    let ((left_high, left_low), (right_high, right_low), product) =
        (halves(left), halves(right), left * right);
    (
        product,
        ((left_high * right_high - product) + left_high * right_low + left_low * right_high)
            + left_low * right_low,
    )
}

/// `(high * room + low) / divisor`, whose top is too long to be exact, and where it is surely rounded right.
#[inline(always)]
fn long_quotient<S: Simd>(
    high: f64x4<S>,
    room: f64x4<S>,
    low: f64x4<S>,
    divisor: f64x4<S>,
) -> (f64x4<S>, mask64x4<S>) {
    let (top, top_error) = exact_product(high, room);
    let total = top + low;
    let lost = (low - (total - top)) + top_error;
    let rough = total / divisor;
    let (back, back_error) = exact_product(rough, divisor);
    let correction = (((total - back) - back_error) + lost) / divisor;
    // The correction is good to far better than this margin, so only a near tie is in doubt.
    let margin = rough * 1e-28;
    let quotient = rough + (correction + margin);
    (quotient, quotient.simd_eq(rough + (correction - margin)) & high.simd_lt(TWO_52))
}

/// Takes an exponent such as `e-05` off a cell, and returns ten to it as a factor and a divisor.
#[inline(always)]
fn split_exponent(source: &[u8], cell: &mut Range<usize>) -> (f64, f64) {
    const POWERS: [f64; 23] = [
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17,
        1e18, 1e19, 1e20, 1e21, 1e22,
    ];
    let [_, .., b'e' | b'E', sign @ (b'+' | b'-'), tens @ b'0'..=b'9', ones @ b'0'..=b'9'] =
        source[cell.clone()]
    else {
        return (1.0, 1.0);
    };
    let Some(&power) = POWERS.get(usize::from((tens - b'0') * 10 + (ones - b'0'))) else { return (1.0, 1.0) };
    cell.end -= 4;
    std::hint::select_unpredictable(sign == b'+', (power, 1.0), (1.0, power))
}

/// The numbers in four cells; NaN for an empty one.
#[inline(always)]
pub fn read_four<S: Simd>(simd: S, source: &[u8], mut cells: [Range<usize>; 4], mark: u8) -> f64x4<S> {
    let fourth_from_end = (windows(simd, source, ends_of(&cells), 0) >> 32) & 0xdf;
    if !fourth_from_end.simd_eq(u64::from(b'E')).any_true() {
        return read_scaled(simd, source, cells, mark, None);
    }
    let (mut factors, mut divisors) = ([1.0; 4], [1.0; 4]);
    for (lane, cell) in cells.iter_mut().enumerate() {
        (factors[lane], divisors[lane]) = split_exponent(source, cell);
    }
    read_scaled(
        simd,
        source,
        cells,
        mark,
        Some((f64x4::load_array(simd, factors), f64x4::load_array(simd, divisors))),
    )
}

#[inline(always)]
fn ends_of(cells: &[Range<usize>; 4]) -> [usize; 4] {
    [cells[0].end, cells[1].end, cells[2].end, cells[3].end]
}

#[inline(always)]
fn read_scaled<S: Simd>(
    simd: S,
    source: &[u8],
    cells: [Range<usize>; 4],
    mark: u8,
    exponents: Option<(f64x4<S>, f64x4<S>)>,
) -> f64x4<S> {
    let (ends, length) = (ends_of(&cells), |cell: usize| (cells[cell].end - cells[cell].start) as u64);
    let lengths = u64x4::load_array(simd, [length(0), length(1), length(2), length(3)]);
    let lowest_byte: u8x32<S> = u64x4::load_array(simd, [0, 8 * ONES, 0, 8 * ONES]).bitcast();
    let spread: i8x32<S> = lengths.bitcast::<u8x32<S>>().swizzle_dyn_within_blocks(lowest_byte).bitcast();
    let lengths = lengths.cast_signed();

    let low = eight(source, ends, 0, spread, mark);
    let (mut whole, mut high) = (low, None);
    if lengths.simd_gt(8).any_true() {
        let mut above = eight(source, ends, 8, spread, mark);
        if lengths.simd_gt(16).any_true() {
            above = above.after(eight(source, ends, 16, spread, mark), above.room());
            high = Some(above.digits);
        }
        whole = low.after(above, low.room());
    }

    // Powers of ten are exact up to 1e22, and one operation on exact operands is correctly rounded.
    let (mut digits, mut divisor, mut sure) = (whole.digits, whole.divisor(), mask64x4::splat(simd, true));
    if let Some((factor, more_divisor)) = exponents {
        let (net, is_whole) = (divisor * more_divisor, factor.simd_gt(divisor * more_divisor));
        sure = net.simd_le(1e22) & (digits.simd_lt(TWO_52) | (!is_whole & lengths.simd_gt(16)));
        digits *= (factor / net).max(1.0);
        divisor = (net / factor).max(1.0);
    }
    let mut size = digits / divisor;
    if let Some(high) = high {
        let (long_size, long_sure) = long_quotient(high, low.room(), low.digits, divisor);
        let is_long = whole.digits.simd_ge(TWO_52);
        size = is_long.select(long_size, size);
        sure &= (long_sure | !is_long) & divisor.simd_le(1e22) & !lengths.simd_gt(24);
    }

    let signed = whole.minus.simd_eq(0).select(size, f64x4::splat(simd, 0.0) - size);
    let plain = sure & whole.stray.simd_eq(0) & !whole.digit.simd_eq(0);
    let otherwise = lengths.simd_gt(0).select(f64x4::splat(simd, UNREAD), f64x4::splat(simd, f64::NAN));
    plain.select(signed, otherwise)
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(texts: &[String; 4], level: fearless_simd::Level) -> [f64; 4] {
        let mut source = "9".repeat(24);
        let cells = texts.each_ref().map(|text| {
            source += "-.";
            source += text;
            source.len() - text.len()..source.len()
        });
        dispatch!(level, simd => read_four(simd, source.as_bytes(), cells, b'.').to_array())
    }

    fn text() -> impl Strategy<Value = String> {
        prop_oneof![
            "-?[0-9]{0,3}\\.?[0-9]{0,4}",
            "-?[0-9]{0,17}\\.?[0-9]{0,12}",
            "-?0\\.0{0,6}[0-9]{15,18}",
            "[-+0-9.,e /:é]{0,20}",
            "-?[0-9]{0,9}\\.?[0-9]{0,16}[eE][-+][0-2][0-9]",
            (-1e3..1e3f64).prop_map(|number| number.to_string()),
            // Halfway between two numbers, and just beside that.
            (1u64 << 53..1 << 54, "\\.0{0,4}1?")
                .prop_map(|(whole, fraction)| format!("{}{fraction}", whole | 1)),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_number_read_is_the_one_that_the_library_reads(texts in [text(), text(), text(), text()]) {
            for (name, level) in eddy_core::simd::available() {
                for (text, found) in texts.iter().zip(read(&texts, level)) {
                    let expected = if text.is_empty() { f64::NAN } else { text.parse().unwrap_or(UNREAD) + 0.0 };
                    prop_assert!(found.to_bits() == expected.to_bits() || found == UNREAD, "{name}: {text} as {found}");
                }
            }
        }
    }

    #[test]
    fn usual_numbers_are_not_left_unread() {
        let texts = ["-0.1234", "1.2e+01", "-1234.567891", "-0.05644299999999999"].map(String::from);
        assert_eq!(
            read(&texts, eddy_core::simd::level()),
            [-0.1234, 12.0, -1234.567891, -0.05644299999999999]
        );
    }
}
