//! What a workload's newest real Pod has beyond its template: sidecars, and the defaults of webhooks and plugins.
//!
//! It is kept with the workload's record in history, so it outlasts the Pod. As a document it holds the `changes` from
//! the Pod that we would have made up, whether that had a `token`, its `sender`, and when such a Pod was first `born`.

use std::sync::Arc;

use foldhash::HashMap;
use foreshadow_document::pod::PodController;
use foreshadow_document::tree::{peek, put};
use foreshadow_document::{Doc, Draft, Time, Value, tree};
use serde_json::Value as Json;

use super::{controllers, patching};
use crate::history::{Change, Cluster, History, Key, OwnerRef, Record, View, WriteContext};
use crate::reconstruct::Request;
use crate::reconstruct::rebuild::pod::TOKEN_VOLUME;

const TOKEN_PREFIX: &str = "kube-api-access-";
/// The parts of a Pod that a webhook may change.
const INJECTED_INTO: [&[&str]; 3] = [&["metadata", "labels"], &["metadata", "annotations"], &["spec"]];
/// Each Pod gets its own, after it is created.
const OWN_FIELDS: [&[&str]; 2] = [&["spec", "nodeName"], &["spec", "ephemeralContainers"]];

/// The topmost of Kubernetes' own controllers above an object with this owner reference: a Deployment for its
/// ReplicaSet's Pod.
pub fn top_maker(view: View<'_>, namespace: &str, owner_ref: &OwnerRef) -> Option<(Key, Record)> {
    let find = |owner_ref: &OwnerRef| {
        PodController::of(&owner_ref.group, &owner_ref.kind)?;
        let record = view
            .record(&owner_ref.group, &owner_ref.kind, namespace, &owner_ref.name)
            .filter(|it| it.doc().is_some())?;
        let kind = view.kind_named(&owner_ref.group, &owner_ref.kind)?;
        Some((Key { kind, namespace: namespace.into(), name: (*owner_ref.name).into() }, record))
    };
    let nearest = find(owner_ref)?;
    nearest.1.legacy().and_then(|above| find(&above)).or(Some(nearest))
}

pub(in crate::reconstruct) fn learn_from_create(history: &mut History, request: &Request) {
    let user = request.event.as_ref().map(|event| event.user.root());
    if let Some(pod) = &request.object.doc
        && let Some((key, record)) = learn(history.latest(), request.home(), pod, user, request.time)
    {
        keep(history, &key, record);
    }
}

/// From the Pods that exist, for each workload that has a newer one than any that it has learned from.
pub(in crate::reconstruct) fn learn_from_all(history: &mut History, cluster: &Cluster) {
    let (view, mut newest) = (cluster.as_of(u64::MAX), HashMap::<Key, (Time, Arc<Doc>)>::default());
    for key in cluster.live_keys(|kind| kind.is("", "Pod")) {
        let Some(pod) = view.record("", "Pod", &key.namespace, &key.name).and_then(|it| it.doc().cloned()) else {
            continue;
        };
        let Some((maker, record)) = OwnerRef::of(pod.root()).and_then(|it| top_maker(view, &key.namespace, &it)) else {
            continue;
        };
        let created =
            pod.root().known_text(&["metadata", "creationTimestamp"]).and_then(|text| Time::parse(text.as_bytes()));
        let born = created.unwrap_or_default();
        let learned = record.trail.injection.and_then(|it| it.root().at(&["born"]).ok()?.as_int());
        if learned < Some(born.0) && newest.get(&maker).is_none_or(|other| other.0 < born) {
            newest.insert(maker, (born, pod));
        }
    }
    let mut newest: Vec<_> = newest.into_iter().collect();
    newest.sort_by_cached_key(|(key, _)| (key.namespace.clone(), key.kind.name.clone(), key.name.clone()));
    history.advance();
    for (maker, (born, pod)) in newest {
        // Nothing is evicted for it: where it does not fit, the Pods speak for themselves.
        let fits = |(_, record): &(Key, Record)| {
            let bytes = record.doc().into_iter().chain(&record.trail.injection).map(|doc| doc.size() as u64);
            bytes.sum::<u64>() <= history.room()
        };
        if let Some((key, record)) = learn(view, &maker.namespace, &pod, None, born).filter(fits) {
            keep(history, &key, record);
        }
    }
}

fn keep(history: &mut History, key: &Key, record: Record) {
    history.apply(Change::Put { kind: &key.kind, namespace: &key.namespace, name: &key.name, record: Some(record) });
}

/// The new record of the Pod's workload, if the Pod shows anything new.
fn learn(view: View<'_>, namespace: &str, pod: &Doc, sender: Option<Value<'_>>, born: Time) -> Option<(Key, Record)> {
    let owner_ref = OwnerRef::of(pod.root())?;
    let maker = PodController::of(&owner_ref.group, &owner_ref.kind)?;
    let owner = view.record(&owner_ref.group, &owner_ref.kind, namespace, &owner_ref.name)?.doc()?.clone();
    let (key, record) = top_maker(view, namespace, &owner_ref)?;
    if pod.root().at(&["spec", "containers"]).is_err() || owner.root().at(&["spec", "template", "spec"]).is_err() {
        return None;
    }
    let (real, mut owner) = (comparable(pod), tree::from_value(owner.root()));
    let (real, volumes) = (real.root(), real.root().at(&["spec", "volumes"]));
    let has_token =
        volumes.iter().flat_map(|it| it.items()).flatten().any(|it| it.known_text(&["name"]) == Some(TOKEN_VOLUME));
    let template = tree::take(&mut owner, &controllers::TEMPLATE);
    let mut made_up = controllers::pod(controllers::site(view, namespace, has_token), maker, &owner, template);
    OWN_FIELDS.iter().for_each(|path| put(&mut made_up, path, Json::Null));
    rename_token(&mut made_up);
    let is_current = is_of_current_template(&tree::from_result(real.at(&["metadata", "labels"])), &owner);
    let changes = INJECTED_INTO.iter().flat_map(|path| patching::changes(path, &peek(&made_up, path), real.at(path)));
    let changes = changes.filter(|change| is_current || adds_container(change)).collect();
    let held = |key| record.trail.injection.as_ref().map_or(Ok(Value::Null), |doc| doc.root().at(&[key]));
    let sender = sender.map_or_else(
        || tree::from_result(held("sender")),
        |user| ["username", "groups"].into_iter().map(|key| (key, tree::from_result(user.at(&[key])))).collect(),
    );
    let token = (is_current && volumes.is_ok()).then_some(has_token);
    let learned = [("changes", changes), ("token", token.into()), ("sender", sender)];
    if learned.iter().all(|(key, value)| tree::is_same(value, held(key))) {
        return None;
    }
    let injection = Doc::from_tree(&learned.into_iter().chain([("born", born.0.into())]).collect());
    let trail = WriteContext { injection: Some(Arc::new(injection)), ..record.trail.clone() };
    Some((key, Record { trail, ..record }))
}

/// Without what differs from one Pod of a workload to the next.
fn comparable(pod: &Doc) -> Doc {
    let mut draft = Draft::of(pod);
    OWN_FIELDS.iter().for_each(|path| draft.remove(path));
    draft.replace_strings(TOKEN_PREFIX, TOKEN_VOLUME);
    draft.finish()
}

fn rename_token(value: &mut Json) {
    match value {
        Json::String(text) if text.starts_with(TOKEN_PREFIX) => *text = TOKEN_VOLUME.into(),
        Json::Array(items) => items.iter_mut().for_each(rename_token),
        Json::Object(members) => members.values_mut().for_each(rename_token),
        _ => {}
    }
}

/// A DaemonSet or StatefulSet has Pods of earlier templates too. What else they differ in was not injected. A revision
/// that is a hole may be another one.
fn is_of_current_template(pod_labels: &Json, owner: &Json) -> bool {
    let differ = |label: &str, current: &Json| {
        let shown = &pod_labels[label];
        shown.is_string() && current.is_string() && shown != current
    };
    !differ("pod-template-generation", &owner["metadata"]["annotations"]["deprecated.daemonset.template.generation"])
        && !differ("controller-revision-hash", &owner["status"]["updateRevision"])
}

fn adds_container(change: &Json) -> bool {
    let path = tree::items(&change["path"]);
    change["was"].is_null()
        && path.len() <= 3
        && path.get(1).is_some_and(|list| list == "containers" || list == "initContainers")
}

pub(super) fn apply(injection: &Doc, pod: &mut Json) {
    let changes = injection.root().at(&["changes"]).unwrap_or(Value::Null);
    changes.items().flatten().for_each(|change| patching::apply(change, pod));
}

pub(super) fn has_token(injection: &Doc) -> Option<bool> {
    injection.root().at(&["token"]).ok()?.as_bool()
}

/// The UserInfo of the controller, if the log has shown it create a Pod.
pub(super) fn sender(injection: &Doc) -> Option<Arc<Doc>> {
    let user = injection.root().at(&["sender"]).ok().filter(|user| !user.is_null())?;
    Some(Arc::new(Doc::from_tree(&tree::from_value(user))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_is_not_taken_for_current_where_its_owners_revision_is_a_hole() {
        let labels = json!({"pod-template-generation": "2", "controller-revision-hash": "2"});
        for (revision, is_current) in [(json!("2"), true), (json!("3"), false), (tree::hole("why"), false)] {
            let daemon_set =
                json!({"metadata": {"annotations": {"deprecated.daemonset.template.generation": revision}}});
            let stateful_set = json!({"status": {"updateRevision": revision}});
            assert_eq!(
                [daemon_set, stateful_set].map(|owner| is_of_current_template(&labels, &owner)),
                [is_current; 2]
            );
        }
    }
}
