//! The changes that turn one Pod into another, in a form that still applies when the first has changed.
//!
//! A change is `{"path", "was", "is", "index"}`, with null for what is absent. A step of a path is a key, or the
//! `[field, value]` that tells an item of a list.

use foldhash::HashSet;
use foreshadow_document::tree::is_hole;
use foreshadow_document::{Map, Res, Value, tree};
use serde_json::{Value as Json, json};

const REWRITTEN: &str = "a webhook changed this field in the last real Pod, and the template has changed it since";

/// The field by which Kubernetes merges a list's items.
fn merge_key(list: &str) -> Option<&'static str> {
    match list {
        "containers" | "initContainers" | "volumes" | "env" | "imagePullSecrets" => Some("name"),
        "volumeMounts" => Some("mountPath"),
        "ports" => Some("containerPort"),
        "tolerations" => Some("key"),
        _ => None,
    }
}

/// Those below a path of keys. What `after` does not tell is no change.
pub(super) fn changes(path: &[&str], before: &Json, after: Res<'_, Value<'_>>) -> Vec<Json> {
    let mut comparison = Comparison { path: path.iter().map(|key| Step::Key(key)).collect(), changes: Vec::new() };
    comparison.compare(before, after, 0);
    comparison.changes
}

enum Step<'a> {
    Key(&'a str),
    Item(&'static str, Json),
}

struct Comparison<'a> {
    path: Vec<Step<'a>>,
    changes: Vec<Json>,
}

impl<'a> Comparison<'a> {
    fn compare(&mut self, before: &'a Json, after: Res<'a, Value<'a>>, index: usize) {
        let Ok(after) = after else { return };
        if let Some((old, new)) = before.as_object().zip(after.as_map()) {
            self.members(before, old, new);
        } else if self.items(before, after).is_none() && !tree::is_same(before, Ok(after)) {
            let step = |step: &Step<'_>| match step {
                Step::Key(key) => Json::from(*key),
                Step::Item(field, value) => vec![Json::from(*field), value.clone()].into(),
            };
            let (path, is) = (self.path.iter().map(step).collect(), tree::from_value(after));
            let change = [("path", path), ("was", before.clone()), ("is", is), ("index", index.into())];
            self.changes.push(Json::from_iter(change));
        }
    }

    fn below(&mut self, step: Step<'a>, before: Option<&'a Json>, after: Res<'a, Value<'a>>, index: usize) {
        self.path.push(step);
        self.compare(before.unwrap_or(&Json::Null), after, index);
        self.path.pop();
    }

    fn members(&mut self, before: &'a Json, old: &'a serde_json::Map<String, Json>, new: Map<'a>) {
        let (entries, mut kept) = (|| new.entries().map(|it| (it.key.as_str().unwrap_or_default(), it.value)), 0);
        for (key, value) in entries() {
            let was = tree::get(before, key);
            kept += usize::from(was.is_some());
            self.below(Step::Key(key), was, value, 0);
        }
        if kept < old.len() && new.open().is_none() {
            let keys: HashSet<_> = entries().map(|(key, _)| key).collect();
            for (key, value) in old.iter().filter(|(key, _)| !keys.contains(key.as_str())) {
                self.below(Step::Key(key), Some(value), Ok(Value::Null), 0);
            }
        }
    }

    /// `None` unless they are lists whose items can be told apart.
    fn items(&mut self, before: &'a Json, after: Value<'a>) -> Option<()> {
        let (old, new, &Step::Key(list)) = (before.as_array()?, after.as_list()?, self.path.last()?) else {
            return None;
        };
        let field = merge_key(list)?;
        let old_keys = distinct(old.iter().map(|item| item.is_object().then(|| tree::at(item, &[field]))))?;
        let key_of = |item: Value<'_>| item.as_map().map(|_| tree::from_result(item.at(&[field])));
        let new_keys = distinct(new.iter().map(|item| key_of(item.ok()?)))?;
        for (key, item) in old_keys.iter().zip(old).filter(|(key, _)| !new_keys.contains(key)) {
            self.below(Step::Item(field, key.clone()), Some(item), Ok(Value::Null), 0);
        }
        for (index, (key, item)) in new_keys.into_iter().zip(new.iter()).enumerate() {
            let was = old_keys.iter().position(|other| *other == key).map(|at| &old[at]);
            self.below(Step::Item(field, key), was, item, index);
        }
        Some(())
    }
}

/// Longer lists are compared whole, as matching their items takes the square of their length.
fn distinct(keys: impl ExactSizeIterator<Item = Option<Json>>) -> Option<Vec<Json>> {
    let mut known = (keys.len() <= 256).then(|| Vec::with_capacity(keys.len()))?;
    for key in keys {
        known.push(key.filter(|key| !is_hole(key) && !known.contains(key))?);
    }
    Some(known)
}

/// What a change does at the end of its path.
struct Replacement {
    was: Json,
    is: Json,
    index: usize,
}

pub(super) fn apply(change: Value<'_>, object: &mut Json) {
    let [path, was, is, index] = ["path", "was", "is", "index"].map(|key| tree::from_result(change.at(&[key])));
    let index = index.as_u64().map_or(0, |index| index as usize);
    apply_at(object, tree::items(&path), "", Replacement { was, is, index });
}

/// `name` is the last key on the way to `place`, which is null where something is absent.
fn apply_at(place: &mut Json, path: &[Json], name: &str, change: Replacement) {
    let Some((step, rest)) = path.split_first() else { return settle(place, name, &change.was, change.is) };
    // What the template has dropped since stays dropped, unless something is added to it.
    let may_add = !change.is.is_null() && change.was.is_null();
    match (step, &mut *place) {
        (Json::String(_), Json::Null) if may_add && !rest.iter().rev().skip(1).any(Json::is_array) => {
            *place = json!({});
            apply_at(place, path, name, change);
        }
        (Json::Array(_), Json::Null) if may_add && rest.is_empty() => *place = vec![change.is].into(),
        (Json::String(key), Json::Object(members)) => {
            let member = members.entry(key).or_insert(Json::Null);
            apply_at(member, rest, key, change);
            if member.is_null() {
                members.shift_remove(key);
            }
        }
        (Json::Array(_), Json::Array(items)) => {
            let field = step[0].as_str().unwrap_or_default();
            match items.iter().position(|item| *tree::get(item, field).unwrap_or(&Json::Null) == step[1]) {
                Some(found) => apply_at(&mut items[found], rest, "", change),
                None if may_add && rest.is_empty() => items.insert(change.index.min(items.len()), change.is),
                None => {}
            }
            items.retain(|item| !item.is_null());
        }
        _ => {}
    }
}

/// Where the template now sets what was added before, the template wins: webhooks as a rule only fill gaps.
fn settle(value: &mut Json, name: &str, was: &Json, is: Json) {
    if value == was {
        *value = is;
    } else if was.is_null() {
        fill_gaps(value, name, &is);
    } else if *value != is && !is_hole(was) && !is_hole(value) {
        *value = tree::hole(REWRITTEN);
    }
}

fn fill_gaps(value: &mut Json, name: &str, added: &Json) {
    match (value, merge_key(name)) {
        (value @ Json::Null, _) => *value = added.clone(),
        (Json::Object(members), _) => {
            for (key, member) in tree::members(added) {
                fill_gaps(members.entry(key).or_insert(Json::Null), key, member);
            }
        }
        (Json::Array(items), Some(field)) => {
            let is_new = |item: &&Json| items.iter().all(|other| other[field] != item[field]);
            let new: Vec<_> = tree::items(added).iter().filter(is_new).cloned().collect();
            items.extend(new);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use foreshadow_document::Doc;

    use super::*;

    fn carried(before: &Json, after: &Json, mut template: Json) -> Json {
        let changes = Doc::from_tree(&changes(&[], before, Ok(Doc::from_tree(after).root())).into());
        changes.root().items().for_each(|change| apply(change.unwrap(), &mut template));
        template
    }

    #[test]
    fn the_same_template_gives_the_real_pod() {
        let limits = tree::open(json!({"cpu": "1"}), "why");
        let before = json!({"containers": [{"name": "a", "limits": limits}, {"name": "gone"}], "priority": tree::hole("why"), "x": 1});
        let after = json!({"containers": [{"name": "proxy"}, {"name": "a", "limits": {"cpu": "1"}, "env": [{"name": "E"}]}], "priority": 0});
        assert_eq!(carried(&before, &after, before.clone()), after);
    }

    #[test]
    fn a_changed_template_keeps_its_changes_and_gains_what_was_added() {
        let before = json!({"containers": [{"name": "a", "image": "a:1"}, {"name": "b"}]});
        let after = json!({"containers": [{"name": "a", "image": "mirror/a:1"}, {"name": "b", "tty": true}, {"name": "proxy"}],
            "securityContext": {"runAsUser": 1, "fsGroup": 1}, "volumes": [{"name": "certs"}]});
        let template = json!({"containers": [{"name": "a", "image": "a:2"}], "securityContext": {"runAsUser": 0}, "volumes": [{"name": "logs"}]});
        let wanted = json!({"containers": [{"name": "a", "image": tree::hole(REWRITTEN)}, {"name": "proxy"}],
            "securityContext": {"runAsUser": 0, "fsGroup": 1}, "volumes": [{"name": "logs"}, {"name": "certs"}]});
        assert_eq!(carried(&before, &after, template), wanted);
    }
}
