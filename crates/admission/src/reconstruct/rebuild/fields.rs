//! The steps by which the API server changes and compares objects, on trees that have holes. Null stands for an absent
//! member.

use foreshadow_document::tree::{self, at, has_holes, is_hole, peek, put};
use serde_json::Value as Json;

/// Takes a member from the old object.
pub fn keep(object: &mut Json, old: &Json, path: &[&str]) {
    put(object, path, at(old, path));
}

/// Makes a hole of a member, unless the old object has the same there.
pub fn doubt_change(object: &mut Json, old: &Json, path: &[&str], reason: &str) {
    if peek(object, path) != peek(old, path) {
        put(object, path, tree::hole(reason));
    }
}

/// Appends an item to a list unless one `matches`, which answers `None` where it cannot tell.
pub fn ensure(object: &mut Json, path: &[&str], item: Json, reason: &str, matches: impl Fn(&Json) -> Option<bool>) {
    let list = peek(object, path);
    let items = tree::items(&list);
    if !list.is_array() && !list.is_null() || items.iter().any(|item| matches(item) == Some(true)) {
        return;
    }
    if items.iter().any(|item| matches(item).is_none()) {
        return put(object, path, tree::hole(reason));
    }
    match tree::at_mut(object, path) {
        Some(Json::Array(items)) => items.push(item),
        _ => put(object, path, Json::Array(vec![item])),
    }
}

pub fn ensure_text(object: &mut Json, path: &[&str], text: &str, reason: &str) {
    ensure(object, path, text.into(), reason, |item| (!is_hole(item)).then(|| item == text));
}

pub fn items_mut<'a>(object: &'a mut Json, path: &[&str]) -> impl Iterator<Item = &'a mut Json> + use<'a> {
    tree::at_mut(object, path).and_then(Json::as_array_mut).into_iter().flatten().filter(|item| item.is_object())
}

/// Some map in the tree has this key.
pub fn mentions(value: &Json, key: &str) -> bool {
    match value {
        Json::Array(items) => items.iter().any(|item| mentions(item, key)),
        Json::Object(members) => members.iter().any(|(own, member)| own == key || mentions(member, key)),
        _ => false,
    }
}

/// Whether the API server takes two values for different. Two spellings may be one quantity, or one empty value.
pub fn differs(new: &Json, old: &Json) -> Option<bool> {
    let quantity = |text: &str| {
        text.starts_with(|first: char| first.is_ascii_digit())
            && text.chars().all(|letter| letter.is_ascii_digit() || ".+-eEinumkKMGTP".contains(letter))
    };
    let empty = |value: &Json| {
        value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(|map| map.is_empty())
    };
    match (new, old) {
        _ if is_hole(new) || is_hole(old) => None,
        (Json::Object(_), Json::Object(_)) => {
            let shared = tree::members(new).map(|(key, value)| match old.get(key) {
                Some(other) => differs(value, other),
                None => differs(value, &at(old, &[key])),
            });
            let dropped = tree::members(old).filter(|(key, _)| new.get(key).is_none());
            let open = tree::open_reason(new).or(tree::open_reason(old)).map(|_| None);
            any(shared.chain(dropped.map(|(key, value)| differs(&at(new, &[key]), value))).chain(open))
        }
        (Json::Array(new), Json::Array(old)) if new.len() == old.len() => {
            any(new.iter().zip(old).map(|(new, old)| differs(new, old)))
        }
        _ if new == old => Some(false),
        (Json::String(new), Json::String(old)) if quantity(new) && quantity(old) => None,
        (Json::Number(new), Json::Number(old)) if new.as_f64() == old.as_f64() => None,
        (Json::Null, other) | (other, Json::Null) if empty(other) || has_holes(other) => None,
        _ => Some(true),
    }
}

/// Three-valued "or".
pub fn any(answers: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let mut result = Some(false);
    for answer in answers {
        match answer {
            Some(true) => return answer,
            Some(false) => {}
            None => result = None,
        }
    }
    result
}
