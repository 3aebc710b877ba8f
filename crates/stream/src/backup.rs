//! Copies a model while it may be learning.

use eddy_store::ModelDir;

use crate::{Access, Error, StoredModel, Verification};

const TRIES: usize = 3;

/// A copy is what a crash would have left, unless retention deleted a file meanwhile. So it is
/// recovered and verified, and taken again if need be.
pub fn back_up(from: &ModelDir, to: &ModelDir) -> Result<Verification, Error> {
    if to.exists() {
        return Err(Error::ModelExists(to.name().into()));
    }
    let attempt = || {
        from.copy_to(to)?;
        StoredModel::open(to, Access::Write)?.verify()
    };
    let mut outcome = attempt();
    for left in (0..TRIES).rev() {
        if outcome.is_err() {
            to.remove()?;
            outcome = if left > 0 { attempt() } else { outcome };
        }
    }
    outcome
}
