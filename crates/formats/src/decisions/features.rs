//! Nested JSON values as named features.

use super::offering::refuse;
use super::tree::Json;
use crate::jsonl::{MAX_DEPTH, NameBudget};
use crate::sink::Refusal;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dialect {
    /// As JSON Lines: every item of a list has its own name, such as `cart.0`.
    Columns,
    /// The same, but the strings in a list are tags, which share its name.
    Tags,
    /// As DSJSON and Personalizer: the objects in a list share its name too, and keys that start with `_`
    /// are notes.
    Loose,
}

/// The key under which DSJSON keeps text that is split at spaces.
pub const TEXT: &str = "_text";

type Visit<'a> = dyn FnMut(&str, Json, bool) -> Result<(), Refusal> + 'a;

/// Visits each plain value under `name`, with its name and whether it is a tag.
pub fn flatten(
    value: Json,
    dialect: Dialect,
    (name, budget): (&mut String, &mut NameBudget),
    visit: &mut Visit,
) -> Result<(), Refusal> {
    Descent { dialect, name, budget, visit }.through(value, 0)
}

struct Descent<'a, 'b> {
    dialect: Dialect,
    name: &'a mut String,
    budget: &'a mut NameBudget,
    visit: &'a mut Visit<'b>,
}

impl Descent<'_, '_> {
    fn under(&mut self, key: &str, part: Json, depth: usize) -> Result<(), Refusal> {
        let length = self.name.len();
        if length == 0 && !(part.is_object() || part.is_list() || part.is_null()) {
            return (self.visit)(key, part, false);
        }
        self.name.extend([if length > 0 { "." } else { "" }, key]);
        self.through(part, depth + 1).map(|()| self.name.truncate(length))
    }

    fn through(&mut self, value: Json, depth: usize) -> Result<(), Refusal> {
        if !value.is_object() && !value.is_list() {
            return if value.is_null() { Ok(()) } else { (self.visit)(self.name, value, false) };
        } else if depth == MAX_DEPTH {
            return refuse(format!("it nests deeper than the limit of {MAX_DEPTH}"));
        }
        for (key, member) in value.members() {
            self.budget.spend(self.name).map_err(Refusal::Other)?;
            if self.dialect != Dialect::Loose || !key.starts_with('_') || key == TEXT {
                self.under(key.trim(), member, depth)?;
            }
        }
        for (index, item) in value.items().enumerate() {
            self.budget.spend(self.name).map_err(Refusal::Other)?;
            match self.dialect {
                Dialect::Tags | Dialect::Loose if item.text().is_some() => {
                    (self.visit)(self.name, item, true)?
                }
                Dialect::Loose if item.is_object() => self.through(item, depth + 1)?,
                _ => self.under(itoa::Buffer::new().format(index), item, depth)?,
            }
        }
        Ok(())
    }
}
