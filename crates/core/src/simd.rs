//! The choice of vector instructions, made once at run time.
//!
//! Every kernel works on vectors of a fixed logical width, sums in a fixed order and uses neither
//! fused nor approximate instructions, so the choice changes speed and never a bit of the result.

use std::sync::OnceLock;

use fearless_simd::Level;

static CHOSEN: OnceLock<Level> = OnceLock::new();

/// The instructions that this process uses: the widest available, unless [`force`] came first.
#[inline]
pub fn level() -> Level {
    *CHOSEN.get_or_init(Level::new)
}

/// Every level that this CPU can run, narrowest first.
pub fn available() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    let candidates = [
        ("scalar", Some(Level::fallback())),
        #[cfg(target_arch = "x86_64")]
        ("sse2", best.as_sse2().map(Level::Sse2)),
        #[cfg(target_arch = "x86_64")]
        ("sse4.2", best.as_sse4_2().map(Level::Sse4_2)),
        #[cfg(target_arch = "x86_64")]
        ("avx2", best.as_avx2().map(Level::Avx2)),
        #[cfg(target_arch = "x86_64")]
        ("avx512", best.as_avx512().map(Level::Avx512)),
        #[cfg(target_arch = "aarch64")]
        ("neon", best.as_neon().map(Level::Neon)),
    ];
    candidates.into_iter().filter_map(|(name, level)| Some((name, level?))).collect()
}

#[derive(Debug, thiserror::Error)]
pub enum ForceError {
    #[error("this CPU has no vector level `{wanted}`; it has {available}")]
    Unavailable { wanted: String, available: String },
    #[error("the vector level was already chosen")]
    TooLate,
}

/// Pins the process to one of the [`available`] levels.
pub fn force(wanted: &str) -> Result<(), ForceError> {
    let levels = available();
    let Some((_, level)) = levels.iter().find(|(name, _)| *name == wanted) else {
        let names: Vec<_> = levels.iter().map(|(name, _)| *name).collect();
        return Err(ForceError::Unavailable { wanted: wanted.into(), available: names.join(", ") });
    };
    CHOSEN.set(*level).map_err(|_| ForceError::TooLate)
}

/// Starts loading `value` into the cache.
#[inline(always)]
pub(crate) fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: SSE is part of x86-64, and a prefetch neither reads nor writes.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}
