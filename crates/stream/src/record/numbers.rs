//! Packs a column of numbers into few bytes without changing a bit.
//!
//! Most numbers in a stream were written with a few decimals. A column of them is stored as whole
//! multiples of one power of ten, above its smallest, in as many bytes as its range needs. The disk
//! is what limits learning, and this makes the journal about a third of the size.

use fearless_simd::{dispatch, f64x4, prelude::*};

/// Adding this to a number below 2^51 rounds it, and leaves it in the low bits.
const ROUND: f64 = 6_755_399_441_055_744.0;
const LARGEST_WHOLE: f64 = 1e15;
const POWERS_OF_TEN: [f64; 13] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12];
/// In place of the number of decimals: the column is stored as it is.
const UNPACKED: u8 = u8::MAX;

#[inline(always)]
fn fits(value: f64, power: f64) -> bool {
    value.is_nan() || (value * power + ROUND - ROUND) / power == value
}

/// The smallest and largest multiples, or the first value that is not one.
#[inline(always)]
fn extent<S: Simd>(simd: S, values: &[f64], power: f64) -> Result<(f64, f64), f64> {
    let (mut lowest, mut highest) = (f64x4::splat(simd, f64::MAX), f64x4::splat(simd, f64::MIN));
    for lanes in values.as_chunks::<4>().0 {
        let value = f64x4::load_array_ref(simd, lanes);
        let (whole, present) = (value * power + ROUND - ROUND, value.simd_eq(value));
        if (present & (whole / power).simd_ne(value)).any_true() {
            return Err(lanes.iter().copied().find(|&value| !fits(value, power)).unwrap_or(f64::MAX));
        }
        lowest = present.select(whole, lowest).min(lowest);
        highest = present.select(whole, highest).max(highest);
    }
    let (lowest, highest) = (lowest.reduce_min(), highest.reduce_max());
    Ok(if lowest <= highest { (lowest, highest) } else { (0.0, 0.0) })
}

#[inline(always)]
fn scale_of<S: Simd>(simd: S, values: &[f64]) -> Option<(usize, f64, f64)> {
    let mut decimals = 0;
    loop {
        match extent(simd, values, POWERS_OF_TEN[decimals]) {
            Ok((lowest, highest)) => {
                return (highest.max(-lowest) < LARGEST_WHOLE).then_some((decimals, lowest, highest));
            }
            Err(misfit) => {
                decimals =
                    (decimals + 1..POWERS_OF_TEN.len()).find(|&more| fits(misfit, POWERS_OF_TEN[more]))?
            }
        }
    }
}

/// Appends `column`, which is used up as working space. Code 0 is a missing value.
pub fn pack(column: &mut Vec<f64>, out: &mut Vec<u8>) {
    let count = column.len();
    column.resize(count.next_multiple_of(4), f64::NAN);
    dispatch!(eddy_core::simd::level(), simd => {
        let Some((decimals, lowest, highest)) = scale_of(simd, column) else {
            out.push(UNPACKED);
            return out.extend_from_slice(bytemuck::cast_slice(&column[..count]));
        };
        let width = ((highest - lowest) as u64 + 1).ilog2() as usize / 8 + 1;
        out.extend([decimals as u8, width as u8]);
        out.extend(lowest.to_le_bytes());

        let (power, below_lowest) = (POWERS_OF_TEN[decimals], (lowest + ROUND).to_bits() - 1);
        let codes: &mut [u64] = bytemuck::cast_slice_mut(column);
        for code in codes.iter_mut() {
            let value = f64::from_bits(*code);
            *code = if value.is_nan() { 0 } else { (value * power + ROUND).to_bits().wrapping_sub(below_lowest) };
        }
        // Each code is written whole, and the next overwrites its unused bytes.
        let start = out.len();
        out.resize(start + count * width + 8, 0);
        let packed = &mut out[start..];
        for (index, code) in codes[..count].iter().enumerate() {
            packed[index * width..][..8].copy_from_slice(&code.to_le_bytes());
        }
        out.truncate(start + count * width);
    });
}

/// Takes a column of `count` values off the front of `bytes`, which must go on for eight bytes more.
pub fn unpack<'a>(bytes: &mut &[u8], count: usize, column: impl Iterator<Item = &'a mut f64>) -> Option<()> {
    let decimals = *bytes.split_off_first()?;
    if decimals == UNPACKED {
        let values = bytes.split_off(..count * 8)?.as_chunks().0;
        column.zip(values).for_each(|(cell, value)| *cell = f64::from_le_bytes(*value));
        return Some(());
    }
    let power = *POWERS_OF_TEN.get(usize::from(decimals))?;
    let width = Some(usize::from(*bytes.split_off_first()?)).filter(|width| (1..8).contains(width))?;
    let below_lowest = f64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?) - 1.0;
    let (packed, mask) = (bytes.get(..count * width + 8)?, (1 << (8 * width)) - 1);
    for (cell, window) in column.zip(packed.windows(8).step_by(width)) {
        let code = i64::from_le_bytes(*window.first_chunk()?) & mask;
        *cell = if code == 0 { f64::NAN } else { (code as f64 + below_lowest) / power };
    }
    bytes.split_off(..count * width).map(|_| ())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn packed(values: &[f64]) -> Vec<u8> {
        let mut bytes = Vec::new();
        pack(&mut values.to_vec(), &mut bytes);
        bytes
    }

    fn value() -> impl Strategy<Value = f64> {
        let decimal = |(whole, decimals): (i64, usize)| whole as f64 / POWERS_OF_TEN[decimals];
        prop_oneof![
            20 => (-300..300i64, 0..3usize).prop_map(decimal),
            2 => (-(1 << 53)..1i64 << 53, 0..13usize).prop_map(decimal),
            4 => Just(f64::NAN),
            1 => -1e100..1e100,
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(2), ..Default::default() })]

        #[test]
        fn every_bit_comes_back(values in prop::collection::vec(value(), 0..12)) {
            let bytes = [packed(&values), vec![7; 8]].concat();
            let (mut rest, mut back) = (&bytes[..], vec![0.0; values.len()]);
            prop_assert!(unpack(&mut rest, values.len(), back.iter_mut()).is_some());
            prop_assert_eq!(bytemuck::cast_slice::<_, u64>(&back), bytemuck::cast_slice::<_, u64>(&values));
            prop_assert_eq!(rest, [7; 8]);
        }
    }

    #[test]
    fn prices_take_two_bytes_each() {
        let prices: Vec<_> = (0..1000).map(|index| f64::from(index * 37) / 100.0).collect();
        assert_eq!(packed(&prices).len(), 10 + 2 * 1000);
    }
}
