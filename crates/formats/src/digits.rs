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

/// Reads the eight bytes that end `back` bytes before each cell's end. `lengths` has each cell's in all its lane's bytes.
#[inline(always)]
fn eight<S: Simd>(source: &[u8], ends: [usize; 4], back: u8, lengths: i8x32<S>, mark: u8) -> Eight<S> {
    let simd = lengths.simd;
    let window = |end: usize| {
        let window = source.get(..end.wrapping_sub(back.into())).and_then(<[u8]>::last_chunk);
        // Zero bytes are strays, so a cell too near the start is left unread.
        window.map_or(0, |window| u64::from_le_bytes(*window))
    };
    let bytes: u8x32<S> =
        u64x4::load_array(simd, [window(ends[0]), window(ends[1]), window(ends[2]), window(ends[3])])
            .bitcast();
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
    (quotient, quotient.simd_eq(rough + (correction - margin)) & high.simd_lt(TWO_52) & divisor.simd_le(1e22))
}

/// The numbers in four cells; NaN for an empty one.
#[inline(always)]
pub fn read_four<S: Simd>(simd: S, source: &[u8], cells: [Range<usize>; 4], mark: u8) -> f64x4<S> {
    let ends = [cells[0].end, cells[1].end, cells[2].end, cells[3].end];
    let length = |cell: usize| (cells[cell].end - cells[cell].start) as u64;
    let lengths = u64x4::load_array(simd, [length(0), length(1), length(2), length(3)]);
    let lowest_byte: u8x32<S> = u64x4::load_array(simd, [0, 8 * ONES, 0, 8 * ONES]).bitcast();
    let spread: i8x32<S> = lengths.bitcast::<u8x32<S>>().swizzle_dyn_within_blocks(lowest_byte).bitcast();
    let longer_than = |limit: i64| lengths.cast_signed().simd_gt(limit);

    let low = eight(source, ends, 0, spread, mark);
    let (whole, size, sure) = if !longer_than(8).any_true() {
        (low, low.digits / low.divisor(), mask64x4::splat(simd, true))
    } else if !longer_than(16).any_true() {
        // Both operands are exact, so the quotient is correctly rounded.
        let whole = low.after(eight(source, ends, 8, spread, mark), low.room());
        (whole, whole.digits / whole.divisor(), mask64x4::splat(simd, true))
    } else {
        let middle = eight(source, ends, 8, spread, mark);
        let high = middle.after(eight(source, ends, 16, spread, mark), middle.room());
        let whole = low.after(high, low.room());
        let (size, sure) = long_quotient(high.digits, low.room(), low.digits, whole.divisor());
        (whole, size, sure & !longer_than(24))
    };
    let signed = whole.minus.simd_eq(0).select(size, f64x4::splat(simd, 0.0) - size);
    let plain = sure & whole.stray.simd_eq(0) & !whole.digit.simd_eq(0);
    let otherwise = longer_than(0).select(f64x4::splat(simd, UNREAD), f64x4::splat(simd, f64::NAN));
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
        let texts = ["-0.1234", "12", "-1234.567891", "-0.05644299999999999"].map(String::from);
        assert_eq!(
            read(&texts, eddy_core::simd::level()),
            [-0.1234, 12.0, -1234.567891, -0.05644299999999999]
        );
    }
}
