//! What the admission plugins and the registry add to a Pod.

use std::sync::LazyLock;

use foreshadow_document::pod::{APP_ARMOR_COPY, token_projection};
use foreshadow_document::tree;
use foreshadow_document::tree::{at, fill, has_holes, is_hole, peek, put};
use serde_json::{Value as Json, json};

use super::fields::{ensure, items_mut, mentions};
use super::plugins::{self, WriteScope};
use crate::history::Lookup;

pub const NO_ACCOUNT: &str = "the pod's ServiceAccount is not known; pass the ServiceAccounts with --context";
pub const NO_LIMITS: &str = "a LimitRange may have set defaults; pass the LimitRanges with --context";
const NO_PRIORITY: &str = "the pod's PriorityClass is not known; pass the PriorityClasses with --context";
const OPTIONAL_PLUGIN: &str =
    "an admission plugin such as AlwaysPullImages may have set this field, which only a response shows";
/// The name of the token's volume in a Pod that is made up; the API server picks the last five characters.
pub const TOKEN_VOLUME: &str = "kube-api-access-xxxxx";
const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// Those that a Pod is created with.
pub const CONTAINERS: [&[&str]; 2] = [&["spec", "initContainers"], &["spec", "containers"]];

static TOKEN_PROJECTION: LazyLock<Json> = LazyLock::new(|| tree::from_value(token_projection()));

pub fn admit_new(site: WriteScope<'_>, pod: &mut Json) {
    limit_ranges(site, pod);
    service_account(site, pod);
    priority(site, pod);
    tolerations(site, pod);
    if site.assumes_token.is_none() {
        optional_plugins(pod);
    }
    if !peek(pod, &["spec", "runtimeClassName"]).is_null() {
        for key in ["overhead", "nodeSelector", "tolerations"] {
            put(pod, &["spec", key], tree::hole(site.cause));
        }
    }
}

pub fn admit_changed(site: WriteScope<'_>, pod: &mut Json, old: &Json) {
    for key in ["priority", "preemptionPolicy"] {
        fill(pod, &["spec", key], at(old, &["spec", key]));
    }
    tolerations(site, pod);
    let images = |pod: &Json| {
        CONTAINERS.map(|list| tree::items(&peek(pod, list)).iter().map(|it| at(it, &["image"])).collect::<Vec<_>>())
    };
    if images(pod) != images(old) {
        doubt_pull_policies(pod);
    }
}

/// What AlwaysPullImages, PodNodeSelector, PodTolerationRestriction and ExtendedResourceToleration change if they are
/// on.
fn optional_plugins(pod: &mut Json) {
    doubt_pull_policies(pod);
    let selector = match at(pod, &["spec", "nodeSelector"]) {
        given @ Json::Object(_) => tree::open(given, OPTIONAL_PLUGIN),
        _ => tree::hole(OPTIONAL_PLUGIN),
    };
    put(pod, &["spec", "nodeSelector"], selector);
    put(pod, &["spec", "tolerations"], tree::hole(OPTIONAL_PLUGIN));
}

fn doubt_pull_policies(pod: &mut Json) {
    for list in CONTAINERS {
        for container in items_mut(pod, list).filter(|container| container["imagePullPolicy"] != "Always") {
            put(container, &["imagePullPolicy"], tree::hole(OPTIONAL_PLUGIN));
        }
    }
}

/// The registry's part, which follows the webhooks.
pub fn prepare(pod: &mut Json, cause: &str) {
    const APP_ARMOR: &str = "container.apparmor.security.beta.kubernetes.io/";
    if !peek(pod, &["spec", "schedulingGates"]).is_null() {
        put(pod, &["status", "conditions"], tree::hole(cause));
    }
    for key in ["affinity", "topologySpreadConstraints"] {
        let value = peek(pod, &["spec", key]);
        if mentions(&value, "matchLabelKeys") || mentions(&value, "mismatchLabelKeys") {
            put(pod, &["spec", key], tree::hole(cause));
        }
    }
    // AppArmor annotations are copied to fields and, by some versions, fields to annotations.
    let (annotations, has_field) = (at(pod, &["metadata", "annotations"]), mentions(pod, "appArmorProfile"));
    let mut unannotated = Vec::new();
    for list in CONTAINERS {
        for container in items_mut(pod, list) {
            let key = format!("{APP_ARMOR}{}", container["name"].as_str().unwrap_or_default());
            if annotations.get(&key).is_some() {
                fill(container, &["securityContext", "appArmorProfile"], tree::hole(APP_ARMOR_COPY));
            } else if has_field {
                unannotated.push(key);
            }
        }
    }
    unannotated.iter().for_each(|key| put(pod, &["metadata", "annotations", key], tree::hole(APP_ARMOR_COPY)));
}

fn limit_ranges(site: WriteScope<'_>, pod: &mut Json) {
    let defaults = limit_defaults(site);
    // In a made-up Pod, a note that may not be there would hide all of its annotations behind a hole.
    let is_noted = defaults.is_some() || site.assumes_token.is_none();
    let mut touched = false;
    for list in CONTAINERS {
        for container in items_mut(pod, list) {
            let before = is_noted.then(|| at(container, &["resources"]));
            for side in ["limits", "requests"] {
                let path = ["resources", side];
                match (&defaults, at(container, &path)) {
                    (Some(defaults), _) => tree::members(&defaults[side])
                        .for_each(|(name, amount)| fill(container, &["resources", side, name], amount.clone())),
                    (None, given @ Json::Object(_)) => put(container, &path, tree::open(given, NO_LIMITS)),
                    (None, _) => put(container, &path, tree::hole(NO_LIMITS)),
                }
            }
            touched |= before.is_some_and(|before| {
                has_holes(&before) && defaults != Some(json!({})) || before != *peek(container, &["resources"])
            });
        }
    }
    if touched {
        let note = tree::hole(if defaults.is_some() { site.cause } else { NO_LIMITS });
        put(pod, &["metadata", "annotations", "kubernetes.io/limit-ranger"], note);
    }
}

/// The `limits` and `requests` that the namespace gives a container. LimitRanges that disagree apply in any order.
fn limit_defaults(site: WriteScope<'_>) -> Option<Json> {
    let mut defaults = json!({});
    for range in site.view.list("", "LimitRange", Some(site.namespace)).ok()? {
        let limits =
            Some(tree::from_value(range.root().at(&["spec", "limits"]).ok()?)).filter(|all| !has_holes(all))?;
        for limit in limits.as_array().into_iter().flatten().filter(|limit| limit["type"] == "Container") {
            for (side, source) in [("limits", "default"), ("requests", "defaultRequest")] {
                for (name, amount) in tree::members(&limit[source]) {
                    let rival = at(&defaults, &[side, name]);
                    let agreed = rival.is_null() || rival == *amount;
                    put(&mut defaults, &[side, name], if agreed { amount.clone() } else { tree::hole(site.cause) });
                }
            }
        }
    }
    Some(defaults)
}

fn service_account(site: WriteScope<'_>, pod: &mut Json) {
    if tree::get(&peek(pod, &["metadata", "annotations"]), "kubernetes.io/config.mirror").is_some() {
        return;
    }
    fill(pod, &["spec", "serviceAccountName"], "default".into());
    let name = at(pod, &["spec", "serviceAccountName"]);
    let account = site.view.get("", "ServiceAccount", site.namespace, name.as_str().unwrap_or_default());
    let of_account = |key| match &account {
        Lookup::Found(doc) => tree::from_result(doc.root().at(&[key])),
        _ => tree::hole(NO_ACCOUNT),
    };
    put(pod, &["spec", "serviceAccount"], name);
    fill(pod, &["spec", "imagePullSecrets"], of_account("imagePullSecrets"));
    let automount = match at(pod, &["spec", "automountServiceAccountToken"]) {
        Json::Null => of_account("automountServiceAccountToken"),
        given => given,
    };
    let automount = site.assumes_token.filter(|_| is_hole(&automount)).map_or(automount, Json::from);
    if automount != false {
        mount_token(site, pod, tree::hole_reason(&automount));
    }
}

/// `doubt` is why the token may not be mounted after all.
fn mount_token(site: WriteScope<'_>, pod: &mut Json, doubt: Option<&str>) {
    let cause = site.cause;
    let volumes = peek(pod, &["spec", "volumes"]);
    let mut names = tree::items(&volumes).iter().map(|volume| at(volume, &["name"]));
    let named =
        names.find(|name| is_hole(name) || name.as_str().is_some_and(|name| name.starts_with("kube-api-access-")));
    let name =
        named.clone().unwrap_or_else(|| site.assumes_token.map_or_else(|| tree::hole(cause), |_| TOKEN_VOLUME.into()));
    let mut needed = if has_holes(&peek(pod, &["spec", "containers"])) { None } else { Some(false) };
    for list in CONTAINERS {
        for container in items_mut(pod, list) {
            let before = at(container, &["volumeMounts"]);
            let mount = json!({"name": name, "readOnly": true, "mountPath": TOKEN_PATH});
            let taken = |other: &Json| {
                Some(at(other, &["mountPath"])).filter(|path| !is_hole(path)).map(|path| path == TOKEN_PATH)
            };
            ensure(container, &["volumeMounts"], mount, cause, taken);
            let after = peek(container, &["volumeMounts"]);
            if *after != before {
                needed = if doubt.is_none() && !is_hole(&after) { Some(true) } else { needed.filter(|&needed| needed) };
                doubt.into_iter().for_each(|reason| put(container, &["volumeMounts"], tree::hole(reason)));
            }
        }
    }
    if named.is_none() && needed != Some(false) {
        let volume = Json::from_iter([("name", name), ("projected", TOKEN_PROJECTION.clone())]);
        match needed {
            Some(_) => ensure(pod, &["spec", "volumes"], volume, cause, |_| Some(false)),
            None => put(pod, &["spec", "volumes"], tree::hole(doubt.unwrap_or(cause))),
        }
    }
}

fn priority(site: WriteScope<'_>, pod: &mut Json) {
    const GROUP: &str = "scheduling.k8s.io";
    let class = match at(pod, &["spec", "priorityClassName"]).as_str() {
        Some(name) => match site.view.get(GROUP, "PriorityClass", "", name) {
            Lookup::Found(doc) => Some(tree::from_value(doc.root())),
            _ => None,
        },
        None => plugins::sole(site, GROUP, "PriorityClass", |class| {
            Some(class.at(&["globalDefault"]).ok()?.as_bool() == Some(true))
        }),
    };
    let class = class.unwrap_or_else(|| tree::hole(NO_PRIORITY));
    for (key, source, otherwise) in [
        ("priorityClassName", &["metadata", "name"][..], Json::Null),
        ("priority", &["value"], 0.into()),
        ("preemptionPolicy", &["preemptionPolicy"], "PreemptLowerPriority".into()),
    ] {
        fill(pod, &["spec", key], at(&class, source));
        fill(pod, &["spec", key], otherwise);
    }
}

/// The seconds are a flag of the API server.
fn tolerations(site: WriteScope<'_>, pod: &mut Json) {
    let cause = site.cause;
    for key in ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"] {
        let added =
            json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": tree::hole(cause)});
        ensure(pod, &["spec", "tolerations"], added, cause, |other| {
            let (tolerated, effect) = (at(other, &["key"]), at(other, &["effect"]));
            let covers = (tolerated.is_null() || tolerated == key) && (effect.is_null() || effect == "NoExecute");
            (!is_hole(&tolerated) && !is_hole(&effect)).then_some(covers)
        });
    }
}
