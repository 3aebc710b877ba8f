//! Draws that are the same on every machine.

pub use eddy_core::random::Random;

pub fn logistic(score: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-score))
}
