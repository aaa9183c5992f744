//! What the registry does to a new object before validating admission.

use foreshadow_document::tree;
use foreshadow_document::tree::{at, fill, has_holes, is_hole, peek, put};
use serde_json::{Value as Json, json};

use super::fields::{differs, ensure_text, items_mut};
use super::strategy::{Generation, NO_DEFINITION, Status, Strategy};
use super::{TEMPLATE_GENERATION, pod, service};
use crate::reconstruct::edit::NEW_VERSION;
use crate::reconstruct::event_scope::EventScope;

pub fn prepare(scope: &EventScope<'_>, strategy: &Strategy, object: &mut Json, name: &str) {
    let cause = scope.event.cause();
    let hole = || tree::hole(cause);
    put(object, &["metadata", "managedFields"], hole());
    if !scope.kind.is_stored() {
        return;
    }
    fill(object, &["metadata", "name"], if name.is_empty() { hole() } else { name.into() });
    for key in ["deletionTimestamp", "deletionGracePeriodSeconds", "selfLink"] {
        put(object, &["metadata", key], Json::Null);
    }
    ["uid", "creationTimestamp"].iter().for_each(|key| put(object, &["metadata", key], hole()));
    put(object, &["metadata", "resourceVersion"], tree::hole(NEW_VERSION));
    match strategy.generation {
        Generation::Unused => {}
        // Only recent versions count the generations of a Pod.
        Generation::Of(_) | Generation::Content if !scope.kind.is("", "Pod") => {
            put(object, &["metadata", "generation"], 1.into());
        }
        _ => put(object, &["metadata", "generation"], hole()),
    }
    match &strategy.status {
        Status::Guarded(fresh) if !scope.kind.is("", "Node") => put(object, &["status"], fresh.clone()),
        Status::Unknown if !peek(object, &["status"]).is_null() => put(object, &["status"], tree::hole(NO_DEFINITION)),
        _ => {}
    }
    match scope.kind.name.as_str() {
        _ if strategy.custom => {}
        "Pod" => pod::prepare(object, cause),
        "Service" => service::create(object, cause),
        "Job" => job_selector(object, cause),
        "ServiceAccount" => secret_names(object),
        "CustomResourceDefinition" => stored_version(object, cause),
        "Namespace" => {
            ensure_text(object, &["spec", "finalizers"], "kubernetes", cause);
            let name = at(object, &["metadata", "name"]);
            put(object, &["metadata", "labels", "kubernetes.io/metadata.name"], name);
        }
        "DaemonSet" => {
            let given = at(object, &TEMPLATE_GENERATION);
            if !is_hole(&given) {
                let count = given.as_str().and_then(|text| text.parse::<i64>().ok()).unwrap_or(0);
                put(object, &TEMPLATE_GENERATION, count.max(1).to_string().into());
            }
        }
        "PersistentVolumeClaim" => {
            let sources = [["spec", "dataSource"], ["spec", "dataSourceRef"]];
            if sources.iter().any(|path| !peek(object, path).is_null()) {
                sources.iter().for_each(|path| put(object, path, hole()));
            }
        }
        "CertificateSigningRequest" => {
            let user = tree::from_value(scope.event.user.root());
            ["username", "uid", "groups", "extra"]
                .iter()
                .for_each(|key| put(object, &["spec", key], at(&user, &[key])));
        }
        _ => {}
    }
}

/// A ServiceAccount keeps only the names of its Secrets.
pub fn secret_names(account: &mut Json) {
    for secret in items_mut(account, &["secrets"]) {
        let name = at(&std::mem::replace(secret, json!({})), &["name"]);
        put(secret, &["name"], name);
    }
}

/// A definition's status lists every version that has been the stored one.
pub fn stored_version(definition: &mut Json, cause: &str) {
    let versions = at(definition, &["spec", "versions"]);
    let stored = versions.as_array().into_iter().flatten().find(|version| version["storage"] == true);
    match stored.map(|version| &version["name"]).filter(|name| !has_holes(name)).and_then(Json::as_str) {
        Some(name) => ensure_text(definition, &["status", "storedVersions"], name, cause),
        None => put(definition, &["status", "storedVersions"], tree::hole(cause)),
    }
}

fn job_selector(job: &mut Json, cause: &str) {
    const TEMPLATE: [&str; 4] = ["spec", "template", "metadata", "labels"];
    let manual = at(job, &["spec", "manualSelector"]);
    if manual == true {
        return;
    }
    // Defaulting makes the template's map the Job's own if that has no labels, and the body does not show whether it
    // did.
    let (own, template) = (at(job, &["metadata", "labels"]), at(job, &TEMPLATE));
    let shared = !own.is_null() && differs(&own, &template) != Some(true);
    let name = if is_hole(&manual) { manual } else { at(job, &["metadata", "name"]) };
    let uid = tree::hole(cause);
    for (key, value) in [
        ("batch.kubernetes.io/job-name", &name),
        ("job-name", &name),
        ("batch.kubernetes.io/controller-uid", &uid),
        ("controller-uid", &uid),
    ] {
        fill(job, &[&TEMPLATE[..], &[key]].concat(), value.clone());
        if shared {
            fill(job, &["metadata", "labels", key], uid.clone());
        }
    }
    fill(job, &["spec", "selector", "matchLabels", "batch.kubernetes.io/controller-uid"], uid);
}
