//! A block as bytes: its names and rejections, and then its cells in bulk.

use std::borrow::Cow;
use std::sync::Arc;

use eddy_core::block::{Rejection, Strings};
use eddy_core::codec::{self, CodecError};
use eddy_core::offers::{Action, Decision};
use eddy_core::{Block, Kind, Layout};
use serde::{Deserialize, Serialize};

use super::numbers;

/// Lets the last column be read eight bytes at a time.
const MARGIN: [u8; 8] = [0; 8];

#[derive(Serialize, Deserialize)]
struct Head<'a> {
    rows: u32,
    layout: Cow<'a, Layout>,
    classes: Cow<'a, [String]>,
    rejections: Cow<'a, [Rejection]>,
    /// Whether it has offers, and a block of next contexts.
    decides: bool,
}

/// Before the names of the features and their numbers.
#[derive(Serialize, Deserialize)]
struct OfferHead<'a> {
    decisions: Cow<'a, [Decision]>,
    actions: Cow<'a, [Action]>,
    names: u32,
    features: u32,
    #[serde(with = "serde_bytes")]
    next: &'a [u8],
}

pub fn encode_block(block: &Block, out: &mut Vec<u8>) {
    out.clear();
    let head = Head {
        rows: block.rows() as u32,
        layout: Cow::Borrowed(&block.layout),
        classes: Cow::Borrowed(&block.classes),
        rejections: Cow::Borrowed(&block.rejections),
        decides: !block.offers.decisions.is_empty() || block.next.is_some(),
    };
    codec::write(out, &head);
    if head.decides {
        write_offers(block, out);
    }
    write_lengths(&block.sparse.ends, out);
    write_strings(&block.sparse.names, out);
    write_strings(&block.words, out);

    let mut column = block.sparse.values.clone();
    numbers::pack(&mut column, out);
    let width = block.layout.numbers.len();
    for index in 0..width {
        column.clear();
        column.extend(block.numbers.chunks_exact(width).map(|row| row[index]));
        numbers::pack(&mut column, out);
    }
    out.extend(MARGIN);
}

fn write_offers(block: &Block, out: &mut Vec<u8>) {
    let (offers, mut next) = (&block.offers, Vec::new());
    block.next.iter().for_each(|batch| encode_block(&batch.block, &mut next));
    let (decisions, actions) = (Cow::Borrowed(&offers.decisions[..]), Cow::Borrowed(&offers.actions[..]));
    let (names, features) = (offers.names.count() as u32, offers.features.len() as u32);
    codec::write(out, &OfferHead { decisions, actions, names, features, next: &next });
    write_strings(&offers.names, out);
    numbers::pack(&mut offers.features.iter().map(|&name| f64::from(name)).collect(), out);
    numbers::pack(&mut offers.values.clone(), out);
}

fn read_offers(bytes: &mut &[u8], block: &mut Block, may_have_next: bool) -> Option<()> {
    let (head, rest) = codec::read_prefix::<OfferHead>(bytes).ok()?;
    let (features, mut next_rows) = (Some(head.features as usize).filter(|&count| count <= rest.len())?, 0);
    if !head.next.is_empty() {
        let next = block.next_mut();
        may_have_next.then(|| decode(head.next, next, false).ok())??;
        next_rows = next.rows();
    }
    let offers = &mut block.offers;
    (offers.decisions, offers.actions, *bytes) =
        (head.decisions.into_owned(), head.actions.into_owned(), rest);
    read_strings(bytes, head.names as usize, &mut offers.names)?;
    offers.values.resize(features, 0.0);
    numbers::unpack(bytes, features, offers.values.iter_mut())?;
    offers.features.extend(offers.values.iter().map(|&name| name as u32));
    numbers::unpack(bytes, features, offers.values.iter_mut())?;
    offers.is_sound(next_rows).then_some(())
}

/// Writes rising `ends` as the distances between them, in one byte each if all are small.
fn write_lengths(ends: &[u32], out: &mut Vec<u8>) {
    let lengths = || ends.iter().zip(ends.get(1..).unwrap_or_default()).map(|(start, end)| end - start);
    let first = ends.first().copied();
    let narrow = lengths().fold(first.unwrap_or(0), |any, length| any | length) < 256;
    out.push(u8::from(narrow));
    if narrow {
        out.extend(first.map(|length| length as u8));
        out.extend(lengths().map(|length| length as u8));
    } else {
        out.extend(first.into_iter().chain(lengths()).flat_map(u32::to_le_bytes));
    }
}

/// Appends `count` ends to `ends`, and returns the last.
fn read_lengths(bytes: &mut &[u8], count: usize, ends: &mut Vec<u32>) -> Option<usize> {
    let mut end = 0u64;
    let mut advance = |length: u32| {
        end += u64::from(length);
        end as u32
    };
    match bytes.split_off_first()? {
        1 => ends.extend(bytes.split_off(..count)?.iter().map(|&length| advance(length.into()))),
        _ => ends.extend(
            bytes
                .split_off(..count * 4)?
                .as_chunks()
                .0
                .iter()
                .map(|&length| advance(u32::from_le_bytes(length))),
        ),
    }
    u32::try_from(end).ok().map(|end| end as usize)
}

fn write_strings(strings: &Strings, out: &mut Vec<u8>) {
    write_lengths(&strings.bounds[1..], out);
    out.extend_from_slice(&strings.bytes);
}

fn read_strings(bytes: &mut &[u8], count: usize, strings: &mut Strings) -> Option<()> {
    let length = read_lengths(bytes, count, &mut strings.bounds)?;
    strings.bytes.extend_from_slice(bytes.split_off(..length)?);
    Some(())
}

pub fn count_rows(bytes: &[u8]) -> Result<u64, CodecError> {
    Ok(codec::read_prefix::<Head>(bytes)?.0.rows.into())
}

pub fn decode_block(bytes: &[u8], block: &mut Block) -> Result<(), CodecError> {
    decode(bytes, block, true)
}

fn decode(bytes: &[u8], block: &mut Block, may_have_next: bool) -> Result<(), CodecError> {
    let (head, mut cells) = codec::read_prefix::<Head>(bytes)?;
    block.reset(Arc::new(head.layout.into_owned()));
    (block.classes, block.rejections) = (head.classes.into_owned(), head.rejections.into_owned());
    let offers = if head.decides { read_offers(&mut cells, block, may_have_next) } else { Some(()) };
    offers
        .and_then(|()| read_cells(cells, head.rows as usize, block))
        .ok_or_else(|| codec::malformed("a block's cells do not fit its columns"))
}

fn read_cells(mut bytes: &[u8], rows: usize, block: &mut Block) -> Option<()> {
    let (bytes, width) = (&mut bytes, block.layout.numbers.len());
    let features = read_lengths(bytes, rows, &mut block.sparse.ends)?;
    read_strings(bytes, features, &mut block.sparse.names)?;
    read_strings(bytes, rows * block.layout.words.len(), &mut block.words)?;

    // Every number takes a byte at least, which bounds what is allocated.
    (block.layout.numbers.last()?.kind == Kind::Target && rows * width <= bytes.len()).then_some(())?;
    block.sparse.values.resize(features, 0.0);
    numbers::unpack(bytes, features, block.sparse.values.iter_mut())?;
    block.numbers.resize(rows * width, 0.0);
    for index in 0..width {
        numbers::unpack(bytes, rows, block.numbers.chunks_exact_mut(width).map(|row| &mut row[index]))?;
    }
    let is_class = |target: f64| (0.0..block.classes.len() as f64).contains(&target);
    let classes_fit = !block.layout.classes || (0..rows).filter_map(|row| block.target(row)).all(is_class);
    (classes_fit && *bytes == MARGIN).then_some(())
}
