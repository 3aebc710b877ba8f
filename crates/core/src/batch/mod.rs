//! Fits that see all of their rows at once.

pub mod eigen;
pub mod lloyd;
