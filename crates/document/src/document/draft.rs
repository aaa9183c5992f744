//! A changed copy of an object, far cheaper than one that is made as a tree. What a change replaces stays in its two
//! arrays, unread.

use serde_json::Value as Json;

use super::{Builder, Doc, LENGTH, OPEN, Place, Tag, defaults};
use crate::Value;

pub struct Draft(Builder);

impl Draft {
    /// It copies the arrays whole, so it is not for a change that an object can undergo again and again.
    pub fn of(object: &Doc) -> Draft {
        let mut builder =
            Builder { slots: object.slots.to_vec(), text: String::with_capacity(object.text.len() + 256) };
        builder.text.push_str(&object.text);
        Draft(builder)
    }

    /// It copies only what can be read.
    pub fn of_value(object: Value<'_>) -> Draft {
        let mut builder = Builder::new();
        builder.copy_value(Ok(object), 0, Place::Object);
        Draft(builder)
    }

    /// Sets a member, as [`tree::set`](crate::tree::set) does.
    pub fn set(&mut self, path: &[&str], value: &Json) {
        let (mut at, mut place) = (0, Place::Object);
        for key in path {
            (at, place) = (self.member(at, place, key), place.below(key.as_bytes()));
        }
        self.0.copy_tree(value, at, place);
    }

    /// Removes a member, whose map is made if it is not there.
    pub fn remove(&mut self, path: &[&str]) {
        let (mut map, mut at, mut place) = (0, 0, Place::Object);
        for key in path {
            (map, at, place) = (at, self.member(at, place, key), place.below(key.as_bytes()));
        }
        let [first, length] = self.0.slots[map].payload;
        let end = (first + (length & LENGTH)) as usize + usize::from(length & OPEN != 0);
        self.0.slots.copy_within(at + 1..end, at);
        self.0.set(map, Tag::Map, [first, length - 1]);
    }

    /// Puts one string in place of each that starts with the prefix.
    pub fn replace_strings(&mut self, prefix: &str, with: &str) {
        for at in 0..self.0.slots.len() {
            let slot = self.0.slots[at];
            let [start, length] = slot.payload.map(|number| number as usize);
            if slot.tag() == Tag::Str && self.0.text[start..start + length].starts_with(prefix) {
                self.0.set_text(at, Tag::Str, with);
            }
        }
    }

    pub fn finish(self) -> Doc {
        self.0.finish()
    }

    /// The slot of a member. To gain one, a map's slots move to the end.
    fn member(&mut self, at: usize, place: Place, key: &str) -> usize {
        if self.0.slots[at].tag() == Tag::Default {
            self.0.copy_value(Ok(defaults::value(self.0.slots[at].payload[0]).unwrap_or(Value::Null)), at, place);
        }
        let Builder { slots, text } = &mut self.0;
        let parent = slots[at];
        let (first, length) = if parent.tag() == Tag::Map { parent.payload.into() } else { (0, 0) };
        let members = first as usize..(first + (length & LENGTH)) as usize;
        if let Some(found) = members.clone().find(|&index| slots[index].key_in(text) == key) {
            return found;
        }
        let open =
            if length & OPEN != 0 { Some(slots[members.end]) } else { Some(parent).filter(|it| it.tag() == Tag::Hole) };
        let moved = slots.len();
        slots.extend_from_within(members.clone());
        let added = self.0.reserve(1);
        self.0.name(added, key);
        if let Some(hole) = open {
            self.0.set(added, Tag::Hole, hole.payload);
            self.0.slots.push(hole);
        }
        let length = (members.len() as u32 + 1) | place.flag() | open.map_or(0, |_| OPEN);
        self.0.set(at, Tag::Map, [moved as u32, length]);
        added
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tree;

    #[test]
    fn only_strings_that_start_with_the_prefix_are_replaced() {
        let object =
            |name: &str| json!({"token-a": [name, {"name": name}, "a token-b", "token", tree::hole("token-c")]});
        let mut draft = Draft::of(&Doc::from_tree(&object("token-12345")));
        draft.replace_strings("token-", "token-x");
        assert_eq!(tree::from_value(draft.finish().root()), object("token-x"));
    }
}
