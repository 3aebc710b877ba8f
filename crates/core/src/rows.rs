//! Moves single rows between blocks.

use crate::block::{Block, Place, Rejection};

impl Block {
    /// Adds a row of `from`, whose columns must all be among this block's.
    pub fn push_row(&mut self, from: &Block, row: usize) {
        self.push_reworded(from, row, |_| None);
    }

    /// The same, with `default` if it has no label.
    pub fn push_completed(&mut self, from: &Block, row: usize, default: Option<&str>) {
        self.push_row(from, row);
        if let Some(label) = default.filter(|_| from.target(row).is_none() && from.rejection(row).is_none()) {
            self.set_target(self.rows() - 1, label);
        }
    }

    /// The same, with other words in the columns of this block for which `reword` has one.
    pub fn push_reworded<'a>(
        &mut self,
        from: &Block,
        row: usize,
        reword: impl Fn(usize) -> Option<&'a [u8]>,
    ) {
        if let Some(rejection) = from.rejection(row) {
            self.rejections.push(Rejection { row: self.rows(), ..rejection.clone() });
        }
        // Columns are only ever added, so layouts of one size are the same.
        if (self.layout.numbers.len(), self.layout.words.len())
            == (from.layout.numbers.len(), from.layout.words.len())
        {
            self.numbers.extend(from.numbers_of(row));
            (0..from.layout.words.len())
                .for_each(|at| self.words.push(reword(at).unwrap_or(from.word(row, at))));
        } else {
            for (column, place) in self.layout.columns() {
                match (place, from.layout.place(&column.name)) {
                    (Place::Number(_), Some(Place::Number(at))) => {
                        self.numbers.push(from.numbers_of(row)[at])
                    }
                    (Place::Number(_), _) => self.numbers.push(f64::NAN),
                    (Place::Word(own), Some(Place::Word(at))) => {
                        self.words.push(reword(own).unwrap_or(from.word(row, at)))
                    }
                    (Place::Word(own), _) => self.words.push(reword(own).unwrap_or_default()),
                }
            }
        }
        self.copy_uncolumned(from, row);
        self.close_row();
        if let Some(class) = from.target(row).filter(|_| from.layout.classes) {
            self.set_target(self.rows() - 1, &from.classes[class as usize]);
        }
    }

    /// `label` is in its one form.
    pub fn set_target(&mut self, row: usize, label: &str) {
        let target = match self.layout.classes {
            true => self.classes.iter().position(|class| class == label).unwrap_or_else(|| {
                self.classes.push(label.into());
                self.classes.len() - 1
            }) as f64,
            false => label.parse().unwrap_or(f64::NAN),
        };
        self.numbers[(row + 1) * self.layout.numbers.len() - 1] = target;
    }

    /// What [`target`](Self::target) gives for the rows that have `label`, if any could.
    pub fn target_of(&self, label: &str) -> Option<f64> {
        match self.layout.classes {
            true => self.classes.iter().position(|class| class == label).map(|class| class as f64),
            false => label.parse().ok(),
        }
    }
}
