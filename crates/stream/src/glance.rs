//! A cheap look at a live model: a copy of its ledger, from which all else is worked out elsewhere.

use eddy_store::ModelDir;

use crate::StoredModel;
use crate::ledger::Ledger;

pub struct Glance {
    pub dir: ModelDir,
    pub ledger: Ledger,
}

impl StoredModel {
    pub fn glance(&self) -> Glance {
        Glance { dir: self.dir.clone(), ledger: self.ledger.clone() }
    }
}
