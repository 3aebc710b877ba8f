//! Records with quoted cells, which may hold delimiters and line ends.
//!
//! A stray quote must not swallow the good rows after it. So a quote that does not close at the
//! end of a cell spoils only the line that its record starts on.

use memchr::{memchr, memchr2, memrchr};

#[derive(Debug, PartialEq)]
pub enum Record {
    /// It ends here, at a line end or at the end of the bytes.
    Whole(usize),
    Malformed,
    /// More bytes are needed to tell.
    Open,
}

/// Splits the record at the start of `bytes`. `cell` is told whether it needs [`unescape`].
#[inline]
pub fn split<'a>(bytes: &'a [u8], delimiter: u8, mut cell: impl FnMut(&'a [u8], bool)) -> Record {
    let past_padding =
        |at: usize| at + bytes[at..].iter().take_while(|byte| matches!(byte, b' ' | b'\r')).count();
    let mut start = 0;
    loop {
        let first = past_padding(start);
        let end = if bytes.get(first) == Some(&b'"') {
            let (mut close, mut escaped) = (first, false);
            loop {
                let Some(distance) = memchr2(b'"', b'\r', &bytes[close + 1..]) else { return Record::Open };
                close += 1 + distance;
                match bytes[close..] {
                    [b'"', b'"', ..] => close += 1,
                    [b'"', ..] => break,
                    _ => {}
                }
                escaped = true;
            }
            cell(&bytes[first + 1..close], escaped);
            past_padding(close + 1)
        } else {
            let length = bytes[start..].iter().position(|&byte| byte == delimiter || byte == b'\n');
            let end = length.map_or(bytes.len(), |length| start + length);
            cell(&bytes[start..end], false);
            end
        };
        match bytes.get(end) {
            None | Some(b'\n') => return Record::Whole(end),
            Some(&byte) if byte == delimiter => start = end + 1,
            Some(_) => return Record::Malformed,
        }
    }
}

/// Appends a quoted cell, with `""` as `"` and CRLF as LF.
pub fn unescape(mut cell: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = memchr2(b'"', b'\r', cell) {
        let doubled = matches!(cell[at..], [b'"', b'"', ..] | [b'\r', b'\n', ..]);
        out.extend_from_slice(&cell[..at]);
        out.push(cell[at + usize::from(doubled)]);
        cell = &cell[at + 1 + usize::from(doubled)..];
    }
    out.extend_from_slice(cell);
}

/// The end of the whole record nearest to `wanted`, which is a line end, or 0 if there is none.
pub fn record_boundary(bytes: &[u8], wanted: usize, delimiter: u8, no_more: bool) -> usize {
    let mut done = 0;
    while let Some(quote) = bytes.get(done..wanted).and_then(|rest| memchr(b'"', rest)) {
        let start = memrchr(b'\n', &bytes[done..done + quote]).map_or(done, |at| done + at + 1);
        let rest = &bytes[start..];
        let end = match split(rest, delimiter, |_, _| {}) {
            Record::Whole(end) if end < rest.len() => end,
            Record::Whole(_) => return start,
            Record::Open if !no_more || start > 0 => return start,
            Record::Open | Record::Malformed => memchr(b'\n', rest).expect("a line ends at `wanted`"),
        };
        done = start + end + 1;
    }
    done.max(wanted)
}
