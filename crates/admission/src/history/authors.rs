//! Who wrote each field of an object, as far as the log has shown.

use std::sync::Arc;

use foreshadow_document::Value;

/// With more, the oldest are forgotten.
const MOST_FIELDS: usize = 24;
/// They change with every rollout, and nobody means them.
const BOOKKEEPING: [&str; 3] = [
    "deployment.kubernetes.io/revision",
    "kubectl.kubernetes.io/last-applied-configuration",
    "kubectl.kubernetes.io/restartedAt",
];

/// A field, and the user who last changed it. A field is written like `spec/containers/web/image/`, with the name of a
/// list's item; the whole object is the empty text.
pub type FieldAuthor = (Box<str>, Box<str>);

/// Oldest first. An entry speaks for all below its field that no later one names.
#[derive(Clone, Debug, Default)]
pub struct Authors(Option<Arc<[FieldAuthor]>>);

impl Authors {
    pub fn new(fields: Vec<FieldAuthor>) -> Self {
        Self((!fields.is_empty()).then(|| fields.into()))
    }

    pub fn created_by(user: &str) -> Self {
        Self((!user.is_empty()).then(|| [("".into(), user.into())].into()))
    }

    pub fn fields(&self) -> &[FieldAuthor] {
        self.0.as_deref().unwrap_or_default()
    }

    /// After an update. `versions` are the object before and after, if both are known in full.
    pub fn updated_by(&self, user: &str, versions: Option<(Value<'_>, Value<'_>)>) -> Self {
        if matches!(self.fields(), [(field, author)] if field.is_empty() && **author == *user) {
            return self.clone();
        }
        let Some((old, new)) = versions.filter(|_| !user.is_empty()) else { return Self::default() };
        let mut changed = Vec::new();
        find_changes(old, new, &mut String::new(), &mut changed);
        if changed.is_empty() {
            return self.clone();
        }
        let mut fields = self.fields().to_vec();
        for field in changed {
            fields.retain(|(held, _)| !held.starts_with(&field));
            fields.push((field.into(), user.into()));
        }
        // What stands above a forgotten field is older, and so is forgotten first.
        fields.drain(..fields.len().saturating_sub(MOST_FIELDS));
        Self::new(fields)
    }

    /// All who have a hand in a field as it is now. Empty if one of them is not known.
    pub fn of(&self, field: &str) -> Vec<&str> {
        let above = self.fields().iter().rev().find(|(held, _)| field.starts_with(&**held));
        let below = self.fields().iter().filter(|(held, _)| above.is_some() && held.starts_with(field));
        let mut users: Vec<_> = above.into_iter().chain(below).map(|(_, user)| &**user).collect();
        users.sort_unstable();
        users.dedup();
        users
    }

    pub(super) fn size(&self) -> usize {
        self.fields().iter().map(|(field, user)| size_of::<FieldAuthor>() + field.len() + user.len()).sum()
    }
}

/// The field that a path such as `/spec/containers/0/image/` names in an object.
pub fn field_at(object: Value<'_>, path: &str) -> String {
    let (mut value, mut field) = (object, String::new());
    for mut step in path.split('/').filter(|step| !step.is_empty()) {
        value = match value.as_list() {
            None => value.at(&[step]).unwrap_or(Value::Null),
            Some(list) => {
                let item = step.parse().ok().and_then(|index| list.get(index)?.ok());
                let Some((item, name)) = item.and_then(|item| Some((item, name_of(item)?))) else { break };
                step = name;
                item
            }
        };
        field.extend([step, "/"]);
    }
    field
}

fn name_of(item: Value<'_>) -> Option<&str> {
    item.known_text(&["name"])
}

/// A map's members, or a list's items by their names. `None` for what counts as one value.
fn parts(value: Value<'_>) -> Option<Vec<(&str, Value<'_>)>> {
    let mut parts: Vec<_> = match value.as_list() {
        Some(list) => list.iter().map(|item| Some((name_of(item.ok()?)?, item.ok()?))).collect::<Option<_>>()?,
        None if value.is_null() => Vec::new(),
        None => value.as_map()?.iter().flatten().collect(),
    };
    parts.sort_by_key(|part| part.0);
    Some(parts)
}

fn find_changes<'a>(old: Value<'a>, new: Value<'a>, field: &mut String, changed: &mut Vec<String>) {
    if let (Value::DocMap(old), Value::DocMap(new)) | (Value::DocList(old), Value::DocList(new)) = (old, new)
        && old.is_copy_of(new)
    {
        return;
    }
    // A new part is its author's as a whole, with all that it leaves out.
    let is_new_part = old.is_null() && !field.ends_with("metadata/") && !field.ends_with("metadata/annotations/");
    let Some((old, new)) = parts(old).zip(parts(new)).filter(|_| !is_new_part && !new.is_null()) else {
        return changed.extend((old.equals(new) != Ok(true)).then(|| field.clone()));
    };
    let find = |parts: &[(&str, Value<'a>)], key: &str| {
        parts.binary_search_by_key(&key, |part| part.0).ok().map(|index| parts[index].1)
    };
    let removed = old.iter().filter(|(key, _)| find(&new, key).is_none());
    for &(key, _) in new.iter().chain(removed) {
        let is_authored = match field.as_str() {
            "" => key != "status",
            "metadata/" => ["labels", "annotations"].contains(&key),
            _ => !BOOKKEEPING.contains(&key),
        };
        if is_authored {
            let length = field.len();
            field.extend([key, "/"]);
            let [old, new] = [&old, &new].map(|parts| find(parts, key).unwrap_or(Value::Null));
            find_changes(old, new, field, changed);
            field.truncate(length);
        }
    }
}

#[cfg(test)]
mod tests {
    use foreshadow_document::Doc;
    use serde_json::{Value as Json, json};

    use super::*;

    fn after(authors: &Authors, user: &str, old: &Json, new: &Json) -> Authors {
        authors.updated_by(user, Some((Doc::from_tree(old).root(), Doc::from_tree(new).root())))
    }

    #[test]
    fn a_field_belongs_to_whoever_last_changed_it() {
        let pod = |containers| json!({"metadata": {"name": "a"}, "spec": {"containers": containers}});
        let web = json!({"name": "web", "image": "web:1"});
        let first = pod(json!([web]));
        let second = pod(json!([{"name": "log", "image": "log:1"}, web]));
        let third = pod(json!([{"name": "log", "image": "log:2"}, web]));
        let authors = after(&after(&Authors::created_by("ana"), "bo", &first, &second), "cy", &second, &third);
        let of = |path| authors.of(&field_at(Doc::from_tree(&third).root(), path));
        assert_eq!(of("/spec/containers/1/image/"), ["ana"]);
        assert_eq!(of("/spec/containers/0/image/"), ["cy"]);
        assert_eq!(of("/spec/containers/0/resources/limits/"), ["bo"]);
        assert_eq!(of("/spec/containers/0/"), ["bo", "cy"]);
        assert_eq!(of("/metadata/labels/app.kubernetes.io/name/"), ["ana"]);
        assert!(authors.updated_by("di", None).of("spec/").is_empty());
    }

    #[test]
    fn what_was_there_before_the_log_or_is_forgotten_has_no_author() {
        let labelled = |count: usize| {
            let labels: serde_json::Map<_, _> = (0..count).map(|it| (format!("k{it:02}"), "v".into())).collect();
            json!({"metadata": {"labels": labels}, "spec": {}})
        };
        let touched = after(&Authors::default(), "bo", &labelled(1), &labelled(2));
        assert_eq!(
            [touched.of("metadata/labels/k01/"), touched.of("metadata/"), touched.of("spec/")],
            [vec!["bo"], vec![], vec![]]
        );
        let crowded = after(&Authors::created_by("ana"), "bo", &labelled(1), &labelled(40));
        assert_eq!([crowded.of("metadata/labels/k01/"), crowded.of("metadata/labels/k39/")], [vec![], vec!["bo"]]);
    }
}
