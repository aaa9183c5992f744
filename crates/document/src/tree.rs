//! Editable JSON with holes, for the paths that build or store an object.
//!
//! A hole is a string with a reserved prefix; a map that may have more keys has a reserved member. Both start with
//! NUL. Text of a user's that imitates them can only turn itself into `unknown`.

mod edit;

pub use edit::{at, fill, has_holes, is_hole, peek, put, set, take};
use serde_json::{Map as Members, Value as Json};

use super::{Entry, Res, Stop, Value, is_same_text};

pub(super) const HOLE: &str = "\0unknown: ";
pub(super) const OPEN: &str = "\0more";
/// Up to this many members, comparing each key costs less than hashing one.
const SCANNED: usize = 32;

/// A member that may have any value, or be absent.
pub fn hole(reason: &str) -> Json {
    Json::String([HOLE, reason].concat())
}

pub fn hole_reason(tree: &Json) -> Option<&str> {
    tree.as_str()?.strip_prefix(HOLE)
}

/// Marks a map as having keys that are not known.
pub fn open(mut map: Json, reason: &str) -> Json {
    if let Some(members) = map.as_object_mut() {
        members.insert(OPEN.into(), reason.into());
    }
    map
}

pub fn open_reason(tree: &Json) -> Option<&str> {
    Some(get(tree, OPEN)?.as_str().unwrap_or_default())
}

/// A member of a map.
#[inline]
pub fn get<'a>(tree: &'a Json, key: &str) -> Option<&'a Json> {
    match tree.as_object()? {
        members if members.len() > SCANNED => members.get(key),
        members => members.iter().find(|(own, _)| is_same_text(own, key)).map(|(_, member)| member),
    }
}

/// The value at a path of keys, if it is there.
pub fn at_mut<'a>(tree: &'a mut Json, path: &[&str]) -> Option<&'a mut Json> {
    path.iter().try_fold(tree, |tree, key| match tree.as_object_mut()? {
        members if members.len() > SCANNED => members.get_mut(*key),
        members => members.iter_mut().find(|(own, _)| is_same_text(own, key)).map(|(_, member)| member),
    })
}

/// Takes all that is unknown for this reason to be absent. Says whether there was any.
pub fn close(tree: &mut Json, reason: &str) -> bool {
    match tree {
        Json::Array(items) => items.iter_mut().fold(false, |found, item| close(item, reason) | found),
        Json::Object(members) => {
            let before = members.len();
            members.retain(|key, value| if key == OPEN { value != reason } else { hole_reason(value) != Some(reason) });
            let found = members.len() < before;
            members.values_mut().fold(found, |found, member| close(member, reason) | found)
        }
        _ => false,
    }
}

/// The members of a map, holes included.
pub fn members(tree: &Json) -> impl Iterator<Item = (&String, &Json)> {
    tree.as_object().into_iter().flatten().filter(|(key, _)| *key != OPEN)
}

/// The elements of a list; none for anything else.
pub fn items(tree: &Json) -> &[Json] {
    tree.as_array().map_or(&[], Vec::as_slice)
}

pub fn from_value(value: Value<'_>) -> Json {
    if let Some(list) = value.as_list() {
        return Json::Array(list.iter().map(from_result).collect());
    }
    if let Some(map) = value.as_map() {
        let entries =
            map.entries().map(|entry| (entry.key.as_str().unwrap_or_default().into(), from_result(entry.value)));
        let tree = Json::Object(entries.collect::<Members<_, _>>());
        return match map.open() {
            Some(stop) => open(tree, &stop.to_string()),
            None => tree,
        };
    }
    match value {
        Value::Bool(truth) => truth.into(),
        Value::Int(number) => number.into(),
        Value::Float(number) => number.into(),
        Value::Str(text) => text.into(),
        _ => Json::Null,
    }
}

pub fn from_result(value: Res<'_, Value<'_>>) -> Json {
    match value {
        Ok(value) => from_value(value),
        Err(Stop::Unknown(reason)) => hole(reason),
        Err(stop) => hole(&stop.to_string()),
    }
}

/// Whether [`from_result`] would give this tree, found without making it.
pub fn is_same(tree: &Json, value: Res<'_, Value<'_>>) -> bool {
    match (tree, value) {
        (Json::String(own), Ok(Value::Str(text))) => is_same_text(own, text),
        (Json::Array(items), Ok(value)) if let Some(list) = value.as_list() => {
            items.len() == list.len() && items.iter().zip(list.iter()).all(|(own, item)| is_same(own, item))
        }
        (Json::Object(members), Ok(value)) if let Some(map) = value.as_map() => {
            let has = |entry: Entry<'_>| {
                get(tree, entry.key.as_str().unwrap_or_default()).is_some_and(|own| is_same(own, entry.value))
            };
            members.len() == map.entries().len() + usize::from(map.open().is_some())
                && map.open().is_none_or(|stop| open_reason(tree) == Some(&stop.to_string()))
                && map.entries().all(has)
        }
        (_, Ok(value)) if value.as_list().is_some() || value.as_map().is_some() => false,
        (_, scalar) => *tree == from_result(scalar),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Doc;

    #[test]
    fn a_tree_is_the_same_as_its_own_document_and_no_other() {
        let wide =
            |last: u8| Json::from_iter((0..=SCANNED).map(|key| (key.to_string(), last * u8::from(key == SCANNED))));
        let scalars =
            [json!(null), json!(false), json!(1), json!(1.0), json!(""), json!("why"), hole("why"), hole("else")];
        let maps =
            [json!({}), json!({"a": null}), json!({"a": 1, "b": 2}), json!({"b": 2, "a": 1}), json!({"a": 1, "c": 2})];
        let opened = [open(json!({}), "why"), open(json!({}), "else"), open(json!({"a": 1}), "why"), wide(1), wide(2)];
        let values = scalars.into_iter().chain(maps).chain(opened).chain([json!([]), json!([1, 2]), json!([2, 1])]);
        let trees: Vec<_> = values.flat_map(|value| [json!({"a": value}), json!([value])]).collect();
        for (tree, other) in trees.iter().flat_map(|tree| trees.iter().map(move |other| (tree, other))) {
            assert_eq!(is_same(tree, Ok(Doc::from_tree(other).root())), tree == other, "{tree} and {other}");
        }
    }
}
