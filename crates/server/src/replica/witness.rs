//! Compares this replica's model with the others', at the places in the log where all are asked to.

use std::collections::{BTreeMap, VecDeque};

use eddy_core::Fingerprint;

/// A replica that has not vouched for any of so many checks is taken to be gone.
const CHECKS_KEPT: usize = 16;

type Model = (u64, Fingerprint);

#[derive(Default)]
pub struct Witness {
    /// By the message that asked.
    own: VecDeque<(u64, Model)>,
    /// For each other replica: its latest check, and whether it agreed.
    others: BTreeMap<u64, (u64, bool)>,
}

impl Witness {
    pub fn note_own(&mut self, check: u64, model: Model) {
        self.own.truncate(CHECKS_KEPT - 1);
        self.own.push_front((check, model));
        let oldest = self.own.back().map_or(0, |&(check, _)| check);
        self.others.retain(|_, (check, _)| *check >= oldest);
    }

    /// Returns this replica's own model, if the other has just begun to differ from it.
    pub fn note_other(&mut self, replica: u64, check: u64, model: Model) -> Option<Model> {
        let &(_, own) = self.own.iter().find(|&&(asked, _)| asked == check)?;
        let earlier = self.others.insert(replica, (check, own == model));
        (own != model && earlier.is_none_or(|(_, agreed)| agreed)).then_some(own)
    }

    /// How many others agreed, and how many did not, when they last said.
    pub fn counts(&self) -> [usize; 2] {
        [true, false].map(|wanted| self.others.values().filter(|&&(_, agreed)| agreed == wanted).count())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_that_differs_is_counted_until_it_agrees_or_is_gone() {
        let (mut witness, [right, wrong]) =
            (Witness::default(), [b"a", b"b"].map(|bytes| (9, Fingerprint::of(bytes))));
        witness.note_own(1, right);
        assert_eq!(
            [(7, right), (8, wrong), (9, wrong)].map(|(who, model)| witness.note_other(who, 1, model)),
            [None, Some(right), Some(right)]
        );
        witness.note_own(2, right);
        assert_eq!(
            [(8, right), (9, wrong)].map(|(who, model)| witness.note_other(who, 2, model)),
            [None, None]
        );
        assert_eq!(witness.counts(), [2, 1]);
        (3..19).for_each(|check| witness.note_own(check, right));
        assert_eq!(witness.counts(), [0, 0]);
    }
}
