//! Reading and changing a tree by path. Null stands for an absent member.
//!
//! [`set`] defines what a change means where there are holes. [`Draft::set`](crate::Draft::set) does the same to a
//! document without making a tree of it, and the test here holds the two together.

use std::borrow::Cow;

use serde_json::{Value as Json, json};

use super::{at_mut, get, hole, hole_reason, open, open_reason};

/// Sets a member, making the maps that lead to it. Below a hole, the rest stays unknown.
pub fn set(object: &mut Json, path: &[&str], value: Json) {
    let Some((key, rest)) = path.split_first() else { return *object = value };
    if !object.is_object() {
        *object = hole_reason(object).map_or_else(|| json!({}), |reason| open(json!({}), reason));
    }
    if let Some(member) = at_mut(object, &[key]) {
        return set(member, rest, value);
    }
    let absent = open_reason(object).map_or(Json::Null, hole);
    if let Some(members) = object.as_object_mut() {
        set(members.entry(*key).or_insert(absent), rest, value);
    }
}

#[inline]
pub fn is_hole(value: &Json) -> bool {
    hole_reason(value).is_some()
}

pub fn has_holes(value: &Json) -> bool {
    match value {
        Json::Array(items) => items.iter().any(has_holes),
        Json::Object(members) => open_reason(value).is_some() || members.values().any(has_holes),
        _ => is_hole(value),
    }
}

/// The value at a path: null if it is absent, a hole if that is not known.
pub fn peek<'a>(object: &'a Json, path: &[&str]) -> Cow<'a, Json> {
    let Some((key, rest)) = path.split_first().filter(|_| !is_hole(object)) else { return Cow::Borrowed(object) };
    match get(object, key) {
        Some(member) => peek(member, rest),
        None => Cow::Owned(open_reason(object).map_or(Json::Null, hole)),
    }
}

/// A copy of what [`peek`] shows.
pub fn at(object: &Json, path: &[&str]) -> Json {
    peek(object, path).into_owned()
}

/// The same without the copy. It leaves null in its place.
pub fn take(object: &mut Json, path: &[&str]) -> Json {
    at_mut(object, path).map(Json::take).unwrap_or_else(|| at(object, path))
}

/// Sets a member, or removes it for null. A map that is made only to hold a hole may be absent, so it is a hole.
pub fn put(object: &mut Json, path: &[&str], value: Json) {
    let Some((key, parents)) = path.split_last() else { return };
    if value.is_null() {
        if let Some(Json::Object(members)) = at_mut(object, parents).filter(|map| get(map, key).is_some()) {
            members.shift_remove(*key);
        }
        return;
    }
    let vacant = |depth: &usize| !peek(object, &path[..*depth]).is_object();
    let depth = if is_hole(&value) { (1..path.len()).find(vacant) } else { None };
    set(object, &path[..depth.unwrap_or(path.len())], value);
}

/// Sets a member that is absent.
pub fn fill(object: &mut Json, path: &[&str], value: Json) {
    if peek(object, path).is_null() {
        put(object, path, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::from_value;
    use crate::{Doc, Draft};

    #[test]
    fn what_is_taken_is_what_would_be_copied() {
        let tree = json!({"a": {"b": [1]}, "c": hole("why"), "d": open(json!({"e": 1}), "more")});
        for path in [&["a", "b"][..], &["a", "absent"], &["c"], &["c", "below"], &["d", "e"], &["d", "absent"]] {
            assert_eq!(take(&mut tree.clone(), path), at(&tree, path), "{path:?}");
        }
    }

    #[test]
    fn a_tree_and_a_draft_replace_add_and_keep_what_is_unknown_unknown() {
        let mut tree = json!({"a": {"b": 1}, "c": hole("why"), "d": open(json!({"e": 1}), "more"), "f": "text"});
        let doc = Doc::object_from_tree(&tree);
        let mut drafts = [Draft::of(&doc), Draft::of_value(doc.root())];
        for path in [&["a", "b"][..], &["a", "new"], &["c", "x"], &["d", "y", "z"], &["f", "g"], &["metadata", "name"]]
        {
            set(&mut tree, path, json!([2]));
            drafts.iter_mut().for_each(|draft| draft.set(path, &json!([2])));
        }
        let wanted = json!({
            "a": {"b": [2], "new": [2]}, "c": open(json!({"x": [2]}), "why"), "f": {"g": [2]}, "metadata": {"name": [2]},
            "d": open(json!({"e": 1, "y": open(json!({"z": [2]}), "more")}), "more"),
        });
        assert_eq!(tree, wanted);
        for doc in drafts.map(Draft::finish) {
            assert_eq!(from_value(doc.root()), wanted);
            assert!(doc.root().at(&["metadata", "managedFields"]).is_err());
        }
    }
}
