//! The addresses and ports that the API server allocates to a Service.

use foreshadow_document::tree;
use foreshadow_document::tree::{at, fill, is_hole, peek, put};
use serde_json::Value as Json;

use super::fields::{doubt_change, items_mut, keep};

const ADDRESSES: [&str; 4] = ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"];

/// What a change of type may clear.
const BY_TYPE: [&str; 5] = [
    "healthCheckNodePort",
    "allocateLoadBalancerNodePorts",
    "loadBalancerClass",
    "externalTrafficPolicy",
    "internalTrafficPolicy",
];

pub fn create(service: &mut Json, cause: &str) {
    let spec = at(service, &["spec"]);
    if spec["type"] == "ExternalName" {
        return;
    }
    // A headless Service without a selector is dual-stack unless it says otherwise.
    let selectorless = at(&spec, &["selector"]).as_object().is_none() && spec["clusterIP"].is_string();
    if spec["type"].as_str().is_some() && !is_hole(&spec["type"]) && !selectorless {
        fill(service, &["spec", "ipFamilyPolicy"], "SingleStack".into());
    }
    let single = at(service, &["spec", "ipFamilyPolicy"]) == "SingleStack";
    if single && spec["clusterIP"].is_string() && !is_hole(&spec["clusterIP"]) {
        fill(service, &["spec", "clusterIPs"], vec![spec["clusterIP"].clone()].into());
    }
    ADDRESSES.iter().for_each(|key| fill(service, &["spec", key], tree::hole(cause)));
    if !single {
        ["clusterIPs", "ipFamilies"].iter().for_each(|key| put(service, &["spec", key], tree::hole(cause)));
    }
    allocate_ports(service, cause);
}

pub fn update(service: &mut Json, old: &Json, cause: &str) {
    let same = |key: &&str| {
        let value = at(service, &["spec", key]);
        value.is_null() || value == at(old, &["spec", key])
    };
    let (kept_type, kept_addresses) = (same(&"type"), ADDRESSES.iter().all(same));
    let kept_traffic = at(service, &["spec", "externalTrafficPolicy"]) == at(old, &["spec", "externalTrafficPolicy"]);
    for key in ADDRESSES {
        match kept_type && kept_addresses {
            true => keep(service, old, &["spec", key]),
            false => put(service, &["spec", key], tree::hole(cause)),
        }
    }
    if kept_type && kept_traffic {
        fill(service, &["spec", "healthCheckNodePort"], at(old, &["spec", "healthCheckNodePort"]));
    } else {
        let given: Vec<_> = BY_TYPE.into_iter().filter(|key| !peek(service, &["spec", key]).is_null()).collect();
        let cleared = given.iter().filter(|key| !kept_type || **key == "healthCheckNodePort");
        cleared.for_each(|key| put(service, &["spec", key], tree::hole(cause)));
    }
    if !kept_type {
        let ports = items_mut(service, &["spec", "ports"]).filter(|port| port.get("nodePort").is_some());
        ports.for_each(|port| put(port, &["nodePort"], tree::hole(cause)));
        let mut cleared = serde_json::json!({"status": {"loadBalancer": {}}});
        doubt_change(&mut cleared, old, &["status"], cause);
        keep(service, &cleared, &["status"]);
    }
    allocate_ports(service, cause);
}

fn allocate_ports(service: &mut Json, cause: &str) {
    let (kind, traffic) = (at(service, &["spec", "type"]), at(service, &["spec", "externalTrafficPolicy"]));
    let balanced = kind == "LoadBalancer" || is_hole(&kind);
    if balanced || kind == "NodePort" {
        items_mut(service, &["spec", "ports"]).for_each(|port| fill(port, &["nodePort"], tree::hole(cause)));
    }
    if balanced && traffic != "Cluster" {
        fill(service, &["spec", "healthCheckNodePort"], tree::hole(cause));
    }
}
