//! Nested JSON values as named features.

use super::offering::refuse;
use super::tree::Json;
use crate::jsonl::MAX_DEPTH;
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
pub fn flatten(value: Json, dialect: Dialect, name: &mut String, visit: &mut Visit) -> Result<(), Refusal> {
    descend(value, (dialect, 0), name, visit)
}

fn descend(
    value: Json,
    (dialect, depth): (Dialect, usize),
    name: &mut String,
    visit: &mut Visit,
) -> Result<(), Refusal> {
    if !value.is_object() && !value.is_list() {
        return if value.is_null() { Ok(()) } else { visit(name, value, false) };
    } else if depth == MAX_DEPTH {
        return refuse(format!("it nests deeper than the limit of {MAX_DEPTH}"));
    }
    let (length, deeper) = (name.len(), (dialect, depth + 1));
    let under = |key: &str, part: Json, name: &mut String, visit: &mut Visit| {
        name.push_str(if length > 0 { "." } else { "" });
        name.push_str(key.trim());
        descend(part, deeper, name, visit).map(|()| name.truncate(length))
    };
    for (key, member) in value.members() {
        if dialect == Dialect::Loose && key.starts_with('_') && key != TEXT || member.is_null() {
            continue;
        } else if length == 0 && !member.is_object() && !member.is_list() {
            visit(key.trim(), member, false)?;
        } else {
            under(key, member, name, visit)?;
        }
    }
    for (index, item) in value.items().enumerate() {
        match dialect {
            Dialect::Tags | Dialect::Loose if item.text().is_some() => visit(name, item, true)?,
            Dialect::Loose if item.is_object() => descend(item, deeper, name, visit)?,
            _ => under(itoa::Buffer::new().format(index), item, name, visit)?,
        }
    }
    Ok(())
}
