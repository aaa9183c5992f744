//! The one value type of every policy language.

use super::document::{Name, Span, is_same_text, start_of};
use super::{Res, Special, Stop, all, json};

/// A scalar, a place in a document, or a list or map in the request's arena.
///
/// Read lists and maps through [`Value::as_list`] and [`Value::as_map`], which hide where they live.
///
/// The tag takes a whole word. With a byte, values are copied in odd pieces, and each load waits for the stores.
#[derive(Clone, Copy)]
#[repr(u64)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(&'a str),
    DocList(Span<'a>),
    DocMap(Span<'a>),
    List(&'a [Value<'a>]),
    Map(&'a [Entry<'a>]),
    /// Only CEL makes it.
    UInt(u64),
    Special(&'a Special<'a>),
}

/// A member of a map in the arena. A stop for a value is a hole: not even the key is known to be there.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub key: Value<'a>,
    pub value: Res<'a, Value<'a>>,
}

#[derive(Clone, Copy)]
pub enum List<'a> {
    Doc(Span<'a>),
    Arena(&'a [Value<'a>]),
}

#[derive(Clone, Copy)]
pub enum Map<'a> {
    Doc(Span<'a>),
    Arena(&'a [Entry<'a>]),
}

impl<'a> Value<'a> {
    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self, Value::Null)
    }

    #[inline]
    pub fn as_bool(self) -> Option<bool> {
        if let Value::Bool(truth) = self { Some(truth) } else { None }
    }

    #[inline]
    pub fn as_int(self) -> Option<i64> {
        if let Value::Int(number) = self { Some(number) } else { None }
    }

    /// An integer or a float.
    #[inline]
    pub fn as_number(self) -> Option<f64> {
        match self {
            Value::Int(number) => Some(number as f64),
            Value::Float(number) => Some(number),
            _ => None,
        }
    }

    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        if let Value::Str(text) = self { Some(text) } else { None }
    }

    #[inline]
    pub fn as_list(self) -> Option<List<'a>> {
        match self {
            Value::DocList(span) => Some(List::Doc(span)),
            Value::List(items) => Some(List::Arena(items)),
            _ => None,
        }
    }

    #[inline]
    pub fn as_map(self) -> Option<Map<'a>> {
        match self {
            Value::DocMap(span) => Some(Map::Doc(span)),
            Value::Map(entries) => Some(Map::Arena(entries)),
            _ => None,
        }
    }

    /// A member of a map; `None` if it is not there, or this is no map.
    #[inline(always)]
    pub fn get(self, key: &str) -> Res<'a, Option<Value<'a>>> {
        let Some(map) = self.as_map() else { return Ok(None) };
        map.get(key)
    }

    /// The value at a path of keys; null if the path ends early. Inline, literal keys are interned by the compiler.
    #[inline(always)]
    pub fn at(mut self, path: &[&str]) -> Res<'a, Value<'a>> {
        for key in path {
            self.descend(start_of(key.as_bytes()), key)?;
        }
        Ok(self)
    }

    /// The usual step calls nothing, and so saves no registers.
    #[inline(never)]
    fn descend(&mut self, interned: Option<u32>, key: &str) -> Res<'a, ()> {
        match *self {
            Value::DocMap(span) if let Some(member) = interned.and_then(|start| span.usual_member(start)) => {
                *self = member
            }
            Value::Null => {}
            _ => return self.descend_in_any(key),
        }
        Ok(())
    }

    #[inline(never)]
    fn descend_in_any(&mut self, key: &str) -> Res<'a, ()> {
        *self = self.get(key)?.unwrap_or(Value::Null);
        Ok(())
    }

    /// The string at a path; empty if there is none.
    #[inline(always)]
    pub fn text_at(self, path: &[&str]) -> Res<'a, &'a str> {
        Ok(self.at(path)?.as_str().unwrap_or_default())
    }

    /// The string at a path, if it is known and not empty. For descriptions, never for verdicts.
    #[inline(always)]
    pub fn known_text(self, path: &[&str]) -> Option<&'a str> {
        self.text_at(path).ok().filter(|text| !text.is_empty())
    }

    /// The elements of a list; none for anything else.
    #[inline]
    pub fn items(self) -> impl Iterator<Item = Res<'a, Value<'a>>> {
        self.as_list().unwrap_or(List::Arena(&[])).iter()
    }

    /// The members of a map, as [`Map::iter`] gives them; none for anything else.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = Res<'a, (&'a str, Value<'a>)>> {
        self.as_map().unwrap_or(Map::Arena(&[])).iter()
    }

    /// Where in this value a map of the same document stands, such as `/spec/containers/0`.
    pub fn path_to(self, target: Value<'a>) -> Option<String> {
        let Value::DocMap(wanted) = target else { return None };
        if matches!(self, Value::DocMap(span) if span.is(wanted)) {
            return Some(String::new());
        }
        let in_map =
            self.members().flatten().find_map(|(key, child)| Some(format!("/{key}{}", child.path_to(target)?)));
        in_map.or_else(|| {
            self.items()
                .enumerate()
                .find_map(|(index, child)| Some(format!("/{index}{}", child.ok()?.path_to(target)?)))
        })
    }

    /// JSON's deep equality, in which 1 equals 1.0. A known difference outweighs a hole.
    pub fn equals(self, other: Value<'a>) -> Res<'a, bool> {
        if let (Some(left), Some(right)) = (self.as_list(), other.as_list()) {
            return Ok(left.len() == right.len() && all(left.iter().zip(right.iter()), |(a, b)| a?.equals(b?))?);
        }
        if let (Some(left), Some(right)) = (self.as_map(), other.as_map()) {
            return left.equals(right, Value::equals);
        }
        Ok(match (self, other) {
            (Value::Null, Value::Null) => true,
            (Value::Bool(left), Value::Bool(right)) => left == right,
            (Value::Str(left), Value::Str(right)) => left == right,
            (Value::Int(left), Value::Int(right)) => left == right,
            _ => self.as_number().is_some_and(|left| other.as_number() == Some(left)),
        })
    }
}

impl std::fmt::Debug for Value<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut text = Vec::new();
        json::write_known(&mut text, *self);
        out.write_str(&String::from_utf8_lossy(&text))
    }
}

impl<'a> List<'a> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            List::Doc(span) => span.len(),
            List::Arena(items) => items.len(),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn get(self, index: usize) -> Option<Res<'a, Value<'a>>> {
        match self {
            List::Doc(span) => span.value(index),
            List::Arena(items) => items.get(index).copied().map(Ok),
        }
    }

    #[inline]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = Res<'a, Value<'a>>> + ExactSizeIterator {
        (0..self.len()).map(
            #[inline(always)]
            move |index| self.get(index).unwrap_or(Ok(Value::Null)),
        )
    }
}

impl<'a> Map<'a> {
    #[inline(always)]
    pub fn get(self, key: &str) -> Res<'a, Option<Value<'a>>> {
        match self {
            Map::Doc(span) => span.get(key),
            Map::Arena(entries) => Self::among(entries, key).map(|entry| entry.value).transpose(),
        }
    }

    /// The same as [`Map::get`].
    #[inline(always)]
    pub fn named(self, name: &Name) -> Res<'a, Option<Value<'a>>> {
        match self {
            Map::Doc(span) => span.named(name.start, name),
            Map::Arena(_) => self.get(name),
        }
    }

    #[inline(never)]
    fn among(entries: &'a [Entry<'a>], key: &str) -> Option<&'a Entry<'a>> {
        entries.iter().find(|entry| entry.key.as_str().is_some_and(|own| is_same_text(own, key)))
    }

    /// The entries that it shows, holes included. It may have more: see [`Map::open`].
    #[inline]
    pub fn entries(self) -> impl ExactSizeIterator<Item = Entry<'a>> {
        let count = match self {
            Map::Doc(span) => span.len(),
            Map::Arena(entries) => entries.len(),
        };
        (0..count).map(
            #[inline(always)]
            move |index| match self {
                Map::Doc(span) => {
                    Entry { key: Value::Str(span.key(index)), value: span.value(index).unwrap_or(Ok(Value::Null)) }
                }
                Map::Arena(entries) => entries[index],
            },
        )
    }

    /// Why it may have keys besides its entries.
    #[inline]
    pub fn open(self) -> Option<Stop<'a>> {
        if let Map::Doc(span) = self { span.open() } else { None }
    }

    /// Its members in order. A hole gives an error in its place, and an open map one more at the end.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Res<'a, (&'a str, Value<'a>)>> {
        let known = self.entries().map(|entry| Ok((entry.key.as_str().unwrap_or_default(), entry.value?)));
        known.chain(self.open().map(Err))
    }

    pub fn len(self) -> Res<'a, usize> {
        self.iter().try_fold(0, |count, member| member.map(|_| count + 1))
    }

    /// One known member is enough to tell, whatever holes there are.
    pub fn is_empty(self) -> Res<'a, bool> {
        all(self.iter(), |member| member.map(|_| false))
    }

    /// Equality of maps with string keys. A known difference outweighs a hole.
    pub fn equals(self, other: Map<'a>, equal: impl Fn(Value<'a>, Value<'a>) -> Res<'a, bool>) -> Res<'a, bool> {
        // Two versions of an object keep their keys in one order, which spares the search.
        let aligned = self.entries().len() == other.entries().len()
            && self.entries().zip(other.entries()).all(|(left, right)| left.key.as_str() == right.key.as_str());
        if aligned {
            let same = all(self.entries().zip(other.entries()), |(left, right)| equal(left.value?, right.value?));
            return all([same, self.open().or(other.open()).map_or(Ok(true), Err)], |part| part);
        }
        let within = all(self.iter(), |member| {
            let (key, value) = member?;
            other.get(key)?.map_or(Ok(false), |found| equal(value, found))
        });
        let covers = || all(other.iter(), |member| Ok(self.get(member?.0)?.is_some()));
        if within == Ok(false) { within } else { all([within, covers()], |part| part) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::{Doc, tree};
    use super::*;

    #[test]
    fn a_hole_stops_only_those_who_read_it() {
        let doc = Doc::from_tree(&json!({"a": 1, "b": tree::hole("why"), "c": tree::open(json!({"d": 2}), "rest")}));
        assert_eq!(doc.root().at(&["a"]).unwrap().as_int(), Some(1));
        assert_eq!(doc.root().at(&["b", "x"]).unwrap_err(), Stop::Unknown("why"));
        assert_eq!(doc.root().at(&["c", "d"]).unwrap().as_int(), Some(2));
        assert_eq!(doc.root().at(&["c", "e"]).unwrap_err(), Stop::Unknown("rest"));
        assert!(doc.root().get("z").unwrap().is_none());
    }

    #[test]
    fn a_step_of_a_path_finds_what_a_lookup_does_whether_its_key_is_interned_or_not() {
        let values = [json!(null), json!(true), json!(1), json!("a"), json!([1]), json!({"a": 1}), tree::hole("why")];
        let keys = ["name", "managedFields", "rare"];
        let maps = values.iter().flat_map(|value| keys.map(|key| json!({key: value})));
        for map in maps.flat_map(|map| [tree::open(map.clone(), "more"), map]).chain(values.clone()) {
            let doc = Doc::object_from_tree(&json!({"metadata": map, "spec": map}));
            for place in doc.root().members().flatten().map(|(_, place)| place) {
                let looked_up = keys.map(|key| tree::from_result(place.get(key).map(|it| it.unwrap_or(Value::Null))));
                assert_eq!(keys.map(|key| tree::from_result(place.at(&[key]))), looked_up, "{map}");
            }
        }
    }

    #[test]
    fn a_known_difference_outweighs_a_hole() {
        let docs = [json!({"a": tree::hole("why"), "b": 1}), json!({"b": 2, "a": 0}), json!({"a": 0, "b": 1.0})];
        let [holed, other, alike] = docs.map(|tree| Doc::from_tree(&tree));
        assert_eq!(holed.root().equals(other.root()), Ok(false));
        assert_eq!(holed.root().equals(alike.root()), Err(Stop::Unknown("why")));
    }

    #[test]
    fn managed_fields_are_unknown_even_when_the_log_omits_them() {
        for metadata in [json!({}), json!({"managedFields": [{}]})] {
            let doc = Doc::object_from_tree(&json!({"metadata": metadata}));
            assert!(matches!(doc.root().at(&["metadata", "managedFields"]), Err(Stop::Unknown(_))));
        }
    }
}
