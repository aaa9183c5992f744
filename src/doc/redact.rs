//! Takes Secret values and tokens out of objects before anything is shown or stored.

use serde_json::Value as Json;

use super::{Doc, Value, tree};

pub const REDACTED: &str = "[redacted]";

struct Holder {
    /// The group and `resource[/subresource]` whose bodies are of this kind.
    resource: (&'static str, &'static str),
    kind: (&'static str, &'static str),
    /// To its secret values; `*` is every member of a map.
    paths: &'static [&'static [&'static str]],
}

const AUTHENTICATION: &str = "authentication.k8s.io";
const HOLDERS: [Holder; 5] = [
    Holder { resource: ("", "secrets"), kind: ("", "Secret"), paths: &[&["data", "*"], &["stringData", "*"]] },
    Holder {
        resource: ("", "serviceaccounts/token"),
        kind: (AUTHENTICATION, "TokenRequest"),
        paths: &[&["status", "token"]],
    },
    Holder {
        resource: (AUTHENTICATION, "tokenreviews"),
        kind: (AUTHENTICATION, "TokenReview"),
        paths: &[&["spec", "token"]],
    },
    Holder {
        resource: ("route.openshift.io", "routes"),
        kind: ("route.openshift.io", "Route"),
        paths: &[&["spec", "tls", "key"]],
    },
    Holder {
        resource: ("oauth.openshift.io", "oauthclients"),
        kind: ("oauth.openshift.io", "OAuthClient"),
        paths: &[&["secret"], &["additionalSecrets"]],
    },
];

/// Annotations in which tools keep a copy of the whole object, or of a token.
const COPIES: [&str; 5] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "kapp.k14s.io/original",
    "objectset.rio.cattle.io/applied",
    "banzaicloud.com/last-applied",
    "openshift.io/token-secret.value",
];

fn paths(group: &str, kind: &str) -> Option<&'static [&'static [&'static str]]> {
    HOLDERS.iter().find(|holder| holder.kind.1 == kind && holder.kind.0 == group).map(|holder| holder.paths)
}

/// The group and kind of the bodies of a `resource[/subresource]`, where they hold secret values.
pub fn sensitive_kind(group: &str, resource: &str) -> Option<(&'static str, &'static str)> {
    let parent = resource.split('/').next().unwrap_or_default();
    HOLDERS
        .iter()
        .find(|holder| [(group, resource), (group, parent)].contains(&holder.resource))
        .map(|holder| holder.kind)
}

pub fn is_sensitive(group: &str, kind: &str) -> bool {
    paths(group, kind).is_some()
}

/// A copy to show: keys stay, values become [`REDACTED`]. `None` if objects of this kind hold no secret.
pub fn shown(group: &str, kind: &str, object: Value<'_>) -> Option<Doc> {
    paths(group, kind)
        .map(|_| Doc::object_from_tree(&replaced(group, kind, tree::from_value(object), &REDACTED.into())))
}

/// The object with `stand_in` for each of its secret values.
pub fn replaced(group: &str, kind: &str, mut object: Json, stand_in: &Json) -> Json {
    let Some(paths) = paths(group, kind) else { return object };
    let mut values = Vec::new();
    for path in paths {
        replace(&mut object, path, stand_in, &mut values);
    }
    let annotations = object.pointer_mut("/metadata/annotations").and_then(Json::as_object_mut);
    for (key, value) in annotations.into_iter().flatten() {
        let copies = |text: &str| values.iter().any(|secret| secret.len() >= 8 && text.contains(secret));
        if COPIES.contains(&key.as_str()) || value.as_str().is_some_and(copies) {
            *value = stand_in.clone();
        }
    }
    object
}

fn replace(at: &mut Json, path: &[&str], stand_in: &Json, values: &mut Vec<String>) {
    match (path.split_first(), at) {
        (_, at) if at.is_null() || tree::hole_reason(at).is_some() => {}
        (Some((&step, rest)), Json::Object(members)) => {
            for (_, value) in
                members.iter_mut().filter(|(key, _)| *key == step || step == "*" && !key.starts_with('\0'))
            {
                replace(value, rest, stand_in, values);
            }
        }
        // A value where a map belongs is a client's mistake, and as secret as the rest.
        (_, at) => values.extend(std::mem::replace(at, stand_in.clone()).as_str().map(String::from)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_and_their_copies_go_and_keys_stay() {
        let secret = json!({"data": {"password": "aHVudGVyMg=="}, "stringData": {"pin": "1"}, "metadata": {"annotations": {
            "kubectl.kubernetes.io/last-applied-configuration": "{}", "backup": "was aHVudGVyMg==", "owner": "db"}}});
        let wanted = json!({"data": {"password": "x"}, "stringData": {"pin": "x"}, "metadata": {"annotations": {
            "kubectl.kubernetes.io/last-applied-configuration": "x", "backup": "x", "owner": "db"}}});
        assert_eq!(replaced("", "Secret", secret.clone(), &json!("x")), wanted);
        assert_eq!(replaced("", "ConfigMap", secret.clone(), &json!("x")), secret);
    }
}
