//! The one binary encoding, and the only module that names bincode.
//!
//! [`seal`] adds a format version and a checksum to what stands alone as a file. The journal and
//! the snapshot store have their own checksums, and use [`write`] and [`read`].

use bincode::Options;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// Raised whenever stored bytes change their meaning.
pub const FORMAT: u16 = 1;

const MAGIC: &[u8; 4] = b"EDDY";

#[derive(Debug, thiserror::Error)]
pub enum CodecError {
    #[error("it was not written by Eddy")]
    Foreign,
    #[error("it has storage format {found}, and this release reads formats up to {FORMAT}")]
    Newer { found: u16 },
    #[error("its checksum does not match")]
    Checksum,
    #[error("it cannot be decoded: {0}")]
    Malformed(String),
}

/// Appends `value` to `sink`.
pub fn write<T: Serialize + ?Sized>(sink: &mut Vec<u8>, value: &T) {
    bincode::options().serialize_into(sink, value).expect("Eddy's types encode, and memory accepts them");
}

pub fn to_vec<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(&mut bytes, value);
    bytes
}

/// Decodes the value at the start of `bytes`, and returns what follows it too.
pub fn read_prefix<'a, T: Deserialize<'a> + Serialize>(bytes: &'a [u8]) -> Result<(T, &'a [u8]), CodecError> {
    let options = bincode::options().allow_trailing_bytes();
    let value = options.deserialize(bytes).map_err(malformed)?;
    let size = options.serialized_size(&value).map_err(malformed)?;
    Ok((value, bytes.get(size as usize..).ok_or_else(|| malformed("it ends early"))?))
}

pub fn read<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, CodecError> {
    bincode::options().deserialize(bytes).map_err(malformed)
}

pub fn malformed(cause: impl ToString) -> CodecError {
    CodecError::Malformed(cause.to_string())
}

pub fn seal<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut bytes = [MAGIC.as_slice(), &FORMAT.to_le_bytes()].concat();
    write(&mut bytes, value);
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    bytes
}

pub fn unseal<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, CodecError> {
    let (body, checksum) = bytes.split_last_chunk().ok_or(CodecError::Foreign)?;
    let versioned = body.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk);
    let (format, payload) = versioned.ok_or(CodecError::Foreign)?;
    if xxh3_64(body) != u64::from_le_bytes(*checksum) {
        return Err(CodecError::Checksum);
    }
    match u16::from_le_bytes(*format) {
        found if found > FORMAT => Err(CodecError::Newer { found }),
        _ => read(payload),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_flipped_byte_is_noticed() {
        let sealed = seal(&("eddy", 7u64));
        assert_eq!(unseal::<(&str, u64)>(&sealed).unwrap(), ("eddy", 7));
        for at in 0..sealed.len() {
            let mut damaged = sealed.clone();
            damaged[at] ^= 0x10;
            assert!(unseal::<(&str, u64)>(&damaged).is_err(), "byte {at}");
        }
    }

    #[test]
    fn a_newer_format_is_refused_with_both_versions() {
        let mut bytes = [MAGIC.as_slice(), &9u16.to_le_bytes(), &[0]].concat();
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        let message = unseal::<u8>(&bytes).unwrap_err().to_string();
        assert_eq!(message, "it has storage format 9, and this release reads formats up to 1");
    }
}
