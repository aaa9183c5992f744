//! What Kubernetes' own controllers make out of a template, as validating admission will see it.
//!
//! A part of a name that is picked at random is all `x`, which the API server's alphabet holds.

use std::sync::Arc;

use foreshadow_document::pod::{CONTAINER_LISTS, PodController};
use foreshadow_document::tree::{at, fill, is_hole, peek, put, take};
use foreshadow_document::{Doc, Kind, Time, Value, tree};
use serde_json::{Value as Json, json};

use super::{injection, minutes};
use crate::history::{Lookup, View};
use crate::reconstruct::patch;
use crate::reconstruct::rebuild::fields::{ensure, ensure_text, items_mut};
use crate::reconstruct::rebuild::plugins::{self, WriteScope};
use crate::reconstruct::rebuild::pod;

const SET_LATER: &str = "the API server sets this field on each new object, and no real Pod of the workload shows it";
const HASH: &str = "xxxxxxxxxx";
const UID: &str = "00000000-0000-4000-8000-000000000000";
/// The API server cuts a longer `generateName`.
const PREFIX_BYTES: usize = 58;
const LABELS: [&str; 2] = ["metadata", "labels"];
pub(super) const TEMPLATE: [&str; 2] = ["spec", "template"];

pub(super) struct Made {
    pub kind: Arc<Kind>,
    pub object: Json,
    /// A Pod has its token, but its ServiceAccount may turn out to forbid that.
    pub token_is_unsure: bool,
    pub controller: &'static str,
    pub injected: Vec<String>,
}

/// Everything that comes of one object, in the order in which it is made. `assumes_token` holds where neither the
/// Pod's ServiceAccount nor a real Pod tells.
pub(super) fn children(
    view: View<'_>,
    maker: PodController,
    namespace: &str,
    object: Value<'_>,
    injection: Option<&Doc>,
    now: Time,
    assumes_token: bool,
) -> Vec<Made> {
    let (site, owner) = (site(view, namespace, true), tree::from_value(object));
    let made = |group, kind, object, controller| {
        let kind = built_in(view, group, kind);
        Made { kind, object, token_is_unsure: false, controller, injected: Vec::new() }
    };
    let top = maker.service_account();
    let (maker, mut owner, between) = match maker {
        PodController::Deployment => {
            (PodController::ReplicaSet, replica_set(site, owner), Some(("apps", "ReplicaSet")))
        }
        PodController::CronJob => (PodController::Job, job(site, owner, now), Some(("batch", "Job"))),
        _ => (maker, owner, None),
    };
    let template = if between.is_some() { at(&owner, &TEMPLATE) } else { take(&mut owner, &TEMPLATE) };
    let declared: Vec<_> = container_names(&template).collect();
    let mut children = Vec::new();
    if maker == PodController::StatefulSet {
        let claims = stateful_claims(site, &owner).into_iter();
        children.extend(claims.map(|claim| made("", "PersistentVolumeClaim", claim, maker.service_account())));
    }
    let shown_token = injection.and_then(injection::has_token);
    let assumes_token = Some(shown_token.unwrap_or(assumes_token));
    let mut pod = pod(WriteScope { assumes_token, ..site }, maker, &owner, template);
    children.extend(between.map(|(group, kind)| made(group, kind, owner, top)));
    if let Some(injection) = injection {
        injection::apply(injection, &mut pod);
    }
    let token_is_unsure = shown_token.is_none() && token_is_unsure(site, &pod);
    let injected = container_names(&pod).filter(|name| !declared.contains(name)).collect();
    let claims = ephemeral_claims(site, &pod);
    children.push(Made { token_is_unsure, injected, ..made("", "Pod", pod, maker.service_account()) });
    children.extend(
        claims.into_iter().map(|claim| made("", "PersistentVolumeClaim", claim, "ephemeral-volume-controller")),
    );
    children
}

pub(super) fn site<'a>(view: View<'a>, namespace: &'a str, has_token: bool) -> WriteScope<'a> {
    WriteScope { view, namespace, cause: SET_LATER, assumes_token: Some(has_token) }
}

fn built_in(view: View<'_>, group: &str, kind: &str) -> Arc<Kind> {
    view.kind_named(group, kind).unwrap_or_else(|| Arc::new(Kind::conventional(group, kind, true)))
}

fn container_names(pod: &Json) -> impl Iterator<Item = String> {
    let containers = CONTAINER_LISTS.into_iter().flat_map(|list| tree::items(&pod["spec"][list]));
    containers.filter_map(|container| container["name"].as_str().map(String::from))
}

fn token_is_unsure(site: WriteScope<'_>, pod: &Json) -> bool {
    let account = || site.view.get("", "ServiceAccount", site.namespace, &text(pod, &["spec", "serviceAccountName"]));
    let tells = |account: Arc<Doc>| account.root().at(&["automountServiceAccountToken"]).is_ok();
    peek(pod, &["spec", "automountServiceAccountToken"]).is_null()
        && !matches!(account(), Lookup::Found(doc) if tells(doc.clone()))
}

/// Makes holes of all that the token's volume changes in a Pod.
pub(super) fn hide_token(pod: &mut Json) {
    put(pod, &["spec", "volumes"], tree::hole(pod::NO_ACCOUNT));
    for list in pod::CONTAINERS {
        for container in items_mut(pod, list) {
            put(container, &["volumeMounts"], tree::hole(pod::NO_ACCOUNT));
        }
    }
}

/// Empty if it is absent or not known.
fn text(object: &Json, path: &[&str]) -> String {
    peek(object, path).as_str().filter(|text| !text.starts_with('\0')).unwrap_or_default().into()
}

fn name_of(object: &Json) -> String {
    text(object, &["metadata", "name"])
}

/// A new object with a template's spec, labels and annotations.
fn from_template(site: WriteScope<'_>, [api_version, kind]: [&str; 2], name: String, mut template: Json) -> Json {
    let later = || tree::hole(SET_LATER);
    let mut object = json!({"apiVersion": api_version, "kind": kind,
        "metadata": {"name": name, "namespace": site.namespace, "uid": UID, "creationTimestamp": later(), "generation": later()},
        "status": {}});
    for path in [&LABELS[..], &["metadata", "annotations"], &["metadata", "finalizers"], &["spec"]] {
        put(&mut object, path, take(&mut template, path));
    }
    object
}

fn set_owner(child: &mut Json, owner: &Json) {
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name_of(owner),
        "uid": Some(text(owner, &["metadata", "uid"])).filter(|uid| !uid.is_empty()).unwrap_or(UID.into()),
        "controller": true, "blockOwnerDeletion": true});
    put(child, &["metadata", "ownerReferences"], vec![reference].into());
}

fn set_label(object: &mut Json, key: &str, value: impl Into<Json>) {
    put(object, &["metadata", "labels", key], value.into());
}

fn replica_set(site: WriteScope<'_>, mut deployment: Json) -> Json {
    let [mut template, annotations] = [TEMPLATE, ["metadata", "annotations"]].map(|path| take(&mut deployment, &path));
    let deployment = &deployment;
    set_label(&mut template, "pod-template-hash", HASH);
    let mut set = from_template(site, ["apps/v1", "ReplicaSet"], format!("{}-{HASH}", name_of(deployment)), Json::Null);
    put(&mut set, &LABELS, at(&template, &LABELS));
    put(&mut set, &["metadata", "annotations"], annotations);
    put(&mut set, &["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"], Json::Null);
    let replicas = peek(deployment, &["spec", "replicas"]).as_i64().unwrap_or(1).to_string();
    for (key, value) in [("revision", "1"), ("desired-replicas", &replicas), ("max-replicas", &replicas)] {
        put(&mut set, &["metadata", "annotations", &format!("deployment.kubernetes.io/{key}")], value.into());
    }
    for key in ["replicas", "minReadySeconds", "selector"] {
        put(&mut set, &["spec", key], at(deployment, &["spec", key]));
    }
    put(&mut set, &["spec", "selector", "matchLabels", "pod-template-hash"], HASH.into());
    put(&mut set, &["spec", "template"], template);
    put(&mut set, &["status", "replicas"], 0.into());
    set_owner(&mut set, deployment);
    set
}

fn job(site: WriteScope<'_>, mut cron_job: Json, now: Time) -> Json {
    let name = format!("{}-{}", name_of(&cron_job), minutes(now));
    let mut job = from_template(site, ["batch/v1", "Job"], name.clone(), take(&mut cron_job, &["spec", "jobTemplate"]));
    let scheduled = format!("{}:00Z", &now.to_string()[..16]);
    put(&mut job, &["metadata", "annotations", "batch.kubernetes.io/cronjob-scheduled-timestamp"], scheduled.into());
    if at(&job, &["spec", "manualSelector"]) != true {
        for (key, value) in [("job-name", name.as_str()), ("controller-uid", UID)] {
            for key in [key, &format!("batch.kubernetes.io/{key}")] {
                fill(&mut job, &["spec", "template", "metadata", "labels", key], value.into());
            }
        }
        fill(&mut job, &["spec", "selector", "matchLabels", "batch.kubernetes.io/controller-uid"], UID.into());
    }
    patch::add_defaults(&built_in(site.view, "batch", "Job"), &mut job, SET_LATER);
    set_owner(&mut job, &cron_job);
    job
}

/// The next Pod of a kind that makes Pods itself, without what is injected. `owner` need not hold its template.
pub(super) fn pod(site: WriteScope<'_>, maker: PodController, owner: &Json, template: Json) -> Json {
    let prefix = format!("{}-", name_of(owner));
    let name = format!("{}xxxxx", &prefix[..prefix.floor_char_boundary(PREFIX_BYTES)]);
    let mut pod = from_template(site, ["v1", "Pod"], name, template);
    put(&mut pod, &["metadata", "generateName"], prefix.into());
    put(&mut pod, &["status"], json!({"phase": "Pending", "qosClass": tree::hole(SET_LATER)}));
    set_owner(&mut pod, owner);
    match maker {
        PodController::StatefulSet => stateful_pod(&mut pod, owner),
        PodController::DaemonSet => daemon_pod(&mut pod, owner),
        PodController::Job => job_pod(&mut pod, owner),
        _ => {}
    }
    // The plugins would turn a spec that is not known into a map of holes with their own reasons.
    if !is_hole(&peek(&pod, &["spec"])) {
        let kind = built_in(site.view, "", "Pod");
        patch::add_defaults(&kind, &mut pod, SET_LATER);
        plugins::admit(site, &kind, &mut pod, None);
        pod::prepare(&mut pod, SET_LATER);
    }
    pod
}

fn first_ordinal(stateful_set: &Json) -> i64 {
    peek(stateful_set, &["spec", "ordinals", "start"]).as_i64().unwrap_or(0)
}

fn stateful_pod(pod: &mut Json, set: &Json) {
    let (ordinal, name) = (first_ordinal(set), format!("{}-{}", name_of(set), first_ordinal(set)));
    put(pod, &["metadata", "name"], name.as_str().into());
    set_label(pod, "controller-revision-hash", format!("{}-{HASH}", name_of(set)));
    set_label(pod, "statefulset.kubernetes.io/pod-name", name.as_str());
    set_label(pod, "apps.kubernetes.io/pod-index", ordinal.to_string());
    put(pod, &["spec", "hostname"], name.as_str().into());
    put(pod, &["spec", "subdomain"], Some(at(set, &["spec", "serviceName"])).filter(|name| name != "").into());
    let (claims, own) = (at(set, &["spec", "volumeClaimTemplates"]), at(pod, &["spec", "volumes"]));
    if is_hole(&claims) {
        put(pod, &["spec", "volumes"], claims);
    } else if !tree::items(&claims).is_empty() && !is_hole(&own) {
        let names: Vec<_> = tree::items(&claims).iter().map(name_of).collect();
        let claimed =
            names.iter().map(|it| json!({"name": it, "persistentVolumeClaim": {"claimName": format!("{it}-{name}")}}));
        let others = tree::items(&own).iter().filter(|volume| !names.contains(&text(volume, &["name"])));
        put(pod, &["spec", "volumes"], claimed.chain(others.cloned()).collect());
    }
}

fn daemon_pod(pod: &mut Json, set: &Json) {
    let generation = text(set, &["metadata", "annotations", "deprecated.daemonset.template.generation"]);
    set_label(pod, "controller-revision-hash", HASH);
    set_label(pod, "pod-template-generation", if generation.is_empty() { "1" } else { &generation });
    let mut taints =
        vec!["not-ready", "unreachable", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"];
    taints.extend((at(pod, &["spec", "hostNetwork"]) == true).then_some("network-unavailable"));
    for taint in taints {
        let effect = if matches!(taint, "not-ready" | "unreachable") { "NoExecute" } else { "NoSchedule" };
        let added = json!({"key": format!("node.kubernetes.io/{taint}"), "operator": "Exists", "effect": effect});
        let same = |other: &Json| Some(["key", "operator", "effect"].iter().all(|key| other[key] == added[key]));
        ensure(pod, &["spec", "tolerations"], added.clone(), SET_LATER, same);
    }
    let node = json!({"key": "metadata.name", "operator": "In", "values": [tree::hole(SET_LATER)]});
    let path = ["spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"];
    put(pod, &path, json!({"nodeSelectorTerms": [{"matchFields": [node]}]}));
}

fn job_pod(pod: &mut Json, job: &Json) {
    const INDEX: &str = "batch.kubernetes.io/job-completion-index";
    ensure_text(pod, &["metadata", "finalizers"], "batch.kubernetes.io/job-tracking", SET_LATER);
    if at(job, &["spec", "completionMode"]) != "Indexed" {
        return;
    }
    set_label(pod, INDEX, "0");
    put(pod, &["metadata", "annotations", INDEX], "0".into());
    put(pod, &["spec", "hostname"], format!("{}-0", name_of(job)).into());
    let source = json!({"fieldRef": {"apiVersion": "v1", "fieldPath": format!("metadata.labels['{INDEX}']")}});
    let variable = json!({"name": "JOB_COMPLETION_INDEX", "valueFrom": source});
    for list in pod::CONTAINERS {
        for container in items_mut(pod, list) {
            ensure(container, &["env"], variable.clone(), SET_LATER, |other| Some(other["name"] == variable["name"]));
        }
    }
}

/// Those of the Pod that a scale-up adds.
fn stateful_claims(site: WriteScope<'_>, set: &Json) -> Vec<Json> {
    let ordinal = first_ordinal(set).saturating_add(peek(set, &["spec", "replicas"]).as_i64().unwrap_or(0));
    let (templates, selector) =
        (at(set, &["spec", "volumeClaimTemplates"]), at(set, &["spec", "selector", "matchLabels"]));
    // Templates that are not known give one claim that is not known.
    let templates = if is_hole(&templates) { std::slice::from_ref(&templates) } else { tree::items(&templates) };
    let claim = |template: &Json| {
        let mut claim = claim(site, format!("{}-{}-{ordinal}", name_of(template), name_of(set)), template);
        tree::members(&selector).for_each(|(key, value)| set_label(&mut claim, key, value.clone()));
        claim
    };
    templates.iter().map(claim).collect()
}

fn ephemeral_claims(site: WriteScope<'_>, pod: &Json) -> Vec<Json> {
    let claim = |volume: &Json| {
        let template = volume.pointer("/ephemeral/volumeClaimTemplate")?;
        let mut claim = claim(site, format!("{}-{}", name_of(pod), text(volume, &["name"])), template);
        set_owner(&mut claim, pod);
        Some(claim)
    };
    tree::items(&pod["spec"]["volumes"]).iter().filter_map(claim).collect()
}

fn claim(site: WriteScope<'_>, name: String, template: &Json) -> Json {
    let mut claim = from_template(site, ["v1", "PersistentVolumeClaim"], name, template.clone());
    if peek(&claim, &["spec", "volumeMode"]).is_null() {
        tree::set(&mut claim, &["spec", "volumeMode"], "Filesystem".into());
    }
    plugins::admit(site, &built_in(site.view, "", "PersistentVolumeClaim"), &mut claim, None);
    claim
}
