//! One parsed line of JSON, in buffers that are reused. A decision's parts are read in an order of our own.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

#[derive(Debug, Clone)]
enum Node {
    Null,
    Flag(bool),
    /// A whole number keeps all its digits, since it may be an id.
    Whole(u64),
    Negative(i64),
    Number(f64),
    Text(u32, u32),
    /// With the index after their last part. An object's parts are its keys and values in turn.
    List(u32),
    /// Also with the [`shape`] of each key, so that looking for one that it lacks is quick.
    Object(u32, u64),
}

#[inline(always)]
fn shape(key: &[u8]) -> u64 {
    1 << ((11 * key.len() + usize::from(key.last().copied().unwrap_or(0))) % 64)
}

#[derive(Debug, Clone, Default)]
pub struct Tree {
    nodes: Vec<Node>,
    text: String,
}

#[derive(Clone, Copy)]
pub struct Json<'a> {
    tree: &'a Tree,
    at: usize,
}

impl Tree {
    pub fn parse(&mut self, line: &str) -> Result<Json<'_>, String> {
        self.nodes.clear();
        self.text.clear();
        let mut reader = serde_json::Deserializer::from_str(line);
        reader
            .deserialize_map(&mut *self)
            .and_then(|()| reader.end())
            .map_err(crate::jsonl::not_an_object)?;
        Ok(Json { tree: self, at: 0 })
    }

    #[inline]
    fn push<E>(&mut self, node: Node) -> Result<(), E> {
        self.nodes.push(node);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Tree {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Tree {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.push(Node::Null)
    }

    fn visit_bool<E: Error>(self, flag: bool) -> Result<(), E> {
        self.push(Node::Flag(flag))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<(), E> {
        self.push(Node::Whole(number))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<(), E> {
        self.push(Node::Negative(number))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        self.push(Node::Number(number))
    }

    #[inline]
    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.text.push_str(text);
        self.push(Node::Text((self.text.len() - text.len()) as u32, self.text.len() as u32))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let at = self.nodes.len();
        self.nodes.push(Node::Null);
        while items.next_element_seed(&mut *self)?.is_some() {}
        self.nodes[at] = Node::List(self.nodes.len() as u32);
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let (at, mut shapes, mut start) = (self.nodes.len(), 0, self.text.len());
        self.nodes.push(Node::Null);
        while members.next_key_seed(&mut *self)?.is_some() {
            shapes |= shape(&self.text.as_bytes()[start..]);
            members.next_value_seed(&mut *self)?;
            start = self.text.len();
        }
        self.nodes[at] = Node::Object(self.nodes.len() as u32, shapes);
        Ok(())
    }
}

// As closures these are not inlined, which costs a tenth of the time that a line takes.
struct Parts<'a> {
    next: Json<'a>,
    end: usize,
}

struct Members<'a>(Parts<'a>);

impl<'a> Iterator for Parts<'a> {
    type Item = Json<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Json<'a>> {
        let part = (self.next.at < self.end).then_some(self.next)?;
        self.next.at = part.end();
        Some(part)
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = (&'a str, Json<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?.text()?, self.0.next()?))
    }
}

impl<'a> Json<'a> {
    #[inline(always)]
    fn node(self) -> &'a Node {
        &self.tree.nodes[self.at]
    }

    #[inline(always)]
    fn end(self) -> usize {
        if let Node::List(end) | Node::Object(end, _) = *self.node() { end as usize } else { self.at + 1 }
    }

    #[inline(always)]
    fn parts(self, wanted: bool) -> Parts<'a> {
        Parts { next: Self { at: self.at + 1, ..self }, end: if wanted { self.end() } else { 0 } }
    }

    pub fn is_list(self) -> bool {
        matches!(self.node(), Node::List(_))
    }

    pub fn is_object(self) -> bool {
        matches!(self.node(), Node::Object(..))
    }

    pub fn is_null(self) -> bool {
        matches!(self.node(), Node::Null)
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        self.parts(self.is_list())
    }

    pub fn members(self) -> impl Iterator<Item = (&'a str, Self)> {
        Members(self.parts(self.is_object()))
    }

    /// Null is the same as absent.
    #[inline(always)]
    pub fn get(self, key: &str) -> Option<Self> {
        matches!(self.node(), Node::Object(_, shapes) if shapes & shape(key.as_bytes()) != 0).then_some(())?;
        let mut parts = self.parts(true);
        loop {
            let (name, value) = (parts.next()?, parts.next()?);
            if let &Node::Text(start, end) = name.node()
                && (end - start) as usize == key.len()
                && self.tree.text.as_bytes()[start as usize..].starts_with(key.as_bytes())
            {
                return Some(value).filter(|value| !value.is_null());
            }
        }
    }

    #[inline(always)]
    pub fn text(self) -> Option<&'a str> {
        if let &Node::Text(start, end) = self.node() {
            Some(&self.tree.text[start as usize..end as usize])
        } else {
            None
        }
    }

    pub fn flag(self) -> Option<bool> {
        if let &Node::Flag(flag) = self.node() { Some(flag) } else { None }
    }

    #[inline(always)]
    pub fn number(self) -> Option<f64> {
        match *self.node() {
            Node::Whole(number) => Some(number as f64),
            Node::Negative(number) => Some(number as f64),
            Node::Number(number) => Some(number),
            _ => None,
        }
    }

    /// A plain value as a cell would spell it.
    pub fn spelled(self) -> Cow<'a, str> {
        let mut text = String::new();
        self.text().map_or_else(
            || {
                self.spell(&mut text);
                text.into()
            },
            Cow::Borrowed,
        )
    }

    /// Appends a plain value as a cell would spell it.
    pub fn spell(self, out: &mut String) {
        match self.node() {
            Node::Flag(flag) => out.push_str(if *flag { "true" } else { "false" }),
            &Node::Whole(number) => out.push_str(itoa::Buffer::new().format(number)),
            &Node::Negative(number) => out.push_str(itoa::Buffer::new().format(number)),
            &Node::Number(number) => out.push_str(zmij::Buffer::new().format(number)),
            _ => out.push_str(self.text().unwrap_or_default()),
        }
    }
}
