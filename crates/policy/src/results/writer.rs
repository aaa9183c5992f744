//! Records as JSON lines. The text of a rule and of a request is each made once, then spliced.

use foreshadow_admission::history as cluster;
use foreshadow_admission::history::{View, Workload};
use foreshadow_admission::reconstruct::Request;
use foreshadow_document::Arena;
use foreshadow_document::json::{write_bool, write_escaped, write_joined, write_optional, write_str};
use foreshadow_lang::image::{self, DEFAULT_REGISTRY, Image};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::record::limited;
use crate::evaluator::Verdict;
use crate::set::{PolicySet, RuleVariant};

/// Which results become records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Results {
    /// fail, warn, error and unknown
    #[default]
    Violations,
    /// pass and skip too
    All,
}

impl Results {
    pub fn keeps(self, verdict: &Verdict<'_>) -> bool {
        self == Results::All || verdict.outcome.is_violation()
    }
}

/// A request, with its workload and owner.
pub struct Subject<'a> {
    pub request: &'a Request,
    pub workload: Workload<'a>,
    pub owner: Option<&'a str>,
}

impl<'a> Subject<'a> {
    pub fn new(request: &'a Request, view: View<'_>, arena: &'a Arena, owner_keys: &[String]) -> Self {
        let (namespace, object) = (request.home(), request.subject());
        let workload = cluster::workload(view, arena, &request.kind, namespace, request.subject_name(), object);
        let owner = cluster::owner(view, arena, owner_keys, namespace, object, &workload);
        Self { request, workload, owner }
    }
}

/// One worker's writer for one policy set.
pub struct Writer {
    cluster: String,
    message_bytes: usize,
    /// Per rule, its part of a record's id and of its text.
    rules: Vec<(u128, Vec<u8>)>,
    exceptions: Vec<String>,
    head: Vec<u8>,
    tail: Vec<u8>,
}

#[inline(always)]
pub(super) fn raw(out: &mut Vec<u8>, text: &str) {
    out.extend_from_slice(text.as_bytes());
}

#[inline(always)]
pub(super) fn field(out: &mut Vec<u8>, opening: &str, value: Option<&str>) {
    raw(out, opening);
    write_optional(out, value);
}

impl Writer {
    pub fn new(policies: &PolicySet, cluster: &str, message_bytes: usize) -> Self {
        let rules = policies.variants.iter().map(|variant| rule_part(variant, cluster)).collect();
        Self {
            cluster: cluster.into(),
            message_bytes,
            rules,
            exceptions: policies.exceptions.iter().map(|exception| exception.key.clone()).collect(),
            head: Vec::new(),
            tail: Vec::new(),
        }
    }

    /// `place` tells a manifest from others of the same name.
    pub fn write<'v>(
        &mut self,
        out: &mut Vec<u8>,
        subject: &Subject<'_>,
        place: Option<&str>,
        verdicts: impl Iterator<Item = &'v Verdict<'v>>,
    ) {
        self.request_parts(subject);
        let identity = identity(subject.request) ^ place.map_or(0, |place| xxh3_128(place.as_bytes()));
        for verdict in verdicts {
            let (rule_identity, rule_text) = &self.rules[verdict.variant];
            let id = xxh3_128([identity.to_le_bytes(), rule_identity.to_le_bytes()].as_flattened());
            raw(out, "{\"id\":\"");
            out.extend_from_slice(&hex(id));
            out.extend_from_slice(&self.head);
            out.extend_from_slice(rule_text);
            raw(out, verdict.outcome.name());
            raw(out, "\",\"reason\":");
            match verdict.reason {
                Some(reason) => write_str(out, &limited(reason, self.message_bytes)),
                None => raw(out, "null"),
            }
            raw(out, ",\"mode\":\"");
            raw(out, verdict.mode.name());
            raw(out, "\",\"wouldBlock\":");
            write_bool(out, verdict.would_block);
            raw(out, ",\"message\":");
            write_str(out, &limited(verdict.message, self.message_bytes));
            field(out, ",\"path\":", verdict.path.filter(|_| verdict.outcome.is_violation()));
            field(out, ",\"exception\":", verdict.exception.map(|index| self.exceptions[index].as_str()));
            raw(out, verdict.extra);
            if place.is_some() {
                field(out, ",\"file\":", place);
            }
            out.extend_from_slice(&self.tail);
        }
    }

    fn request_parts(&mut self, Subject { request, workload, owner }: &Subject<'_>) {
        let (event, gvk) = (request.event.as_deref(), request.gvk());
        let out = &mut self.head;
        out.clear();
        raw(out, "\",\"time\":\"");
        out.extend_from_slice(&event.map_or(request.time, |event| event.time).text());
        field(out, "\",\"cluster\":", Some(&self.cluster));
        let logged = event.filter(|event| !event.is_from_watch());
        raw(
            out,
            match (logged, event) {
                (Some(_), _) => ",\"origin\":\"admission\"",
                (None, Some(_)) => ",\"origin\":\"watch\"",
                (None, None) => ",\"origin\":\"background\"",
            },
        );
        field(out, ",\"auditID\":", logged.map(|event| event.audit_id.as_str()));

        let out = &mut self.tail;
        out.clear();
        field(out, ",\"operation\":", event.map(|_| request.operation.name()));
        raw(out, ",\"dryRun\":");
        write_bool(out, request.dry_run);
        raw(out, ",\"admitted\":");
        write_bool(out, Some(request.admitted()));
        raw(out, ",\"resource\":{\"apiVersion\":\"");
        if !request.kind.group.is_empty() {
            write_escaped(out, &request.kind.group);
            out.push(b'/');
        }
        write_escaped(out, &request.version);
        field(out, "\",\"kind\":", Some(&request.kind.name));
        field(out, ",\"namespace\":", Some(request.home()));
        field(out, ",\"name\":", Some(request.subject_name()));
        field(out, ",\"subResource\":", Some(request.subresource()));
        field(out, "},\"workload\":{\"kind\":", Some(workload.kind));
        field(out, ",\"name\":", Some(workload.name));
        field(out, "},\"owner\":", *owner);
        raw(out, ",\"user\":");
        if let Some(event) = logged {
            field(out, "{\"username\":", Some(event.username()));
            let account = event.service_account().map(|(namespace, name)| [namespace, "/", name].concat());
            field(out, ",\"serviceAccount\":", account.as_deref());
            out.push(b'}');
        } else {
            raw(out, "null");
        }
        raw(out, ",\"images\":");
        let references =
            image::containers(gvk.kind, request.subject()).filter_map(|container| container.known_text(&["image"]));
        write_joined(out, b"[]", references, |out, reference| write_image(out, Image::split(reference)));
        raw(out, "}\n");
    }
}

/// Without a table, so that it is vectorised.
#[inline]
fn hex(number: u128) -> [u8; 32] {
    let mut digits = [0; 32];
    for (pair, byte) in digits.as_chunks_mut().0.iter_mut().zip(number.to_be_bytes()) {
        *pair = [byte >> 4, byte & 15];
    }
    digits.iter_mut().for_each(|digit| *digit += if *digit < 10 { b'0' } else { b'a' - 10 });
    digits
}

fn write_image(out: &mut Vec<u8>, image: Image<'_>) {
    let registry = image.registry.unwrap_or(DEFAULT_REGISTRY);
    field(out, "{\"registry\":", Some(registry));
    raw(
        out,
        if registry == DEFAULT_REGISTRY && !image.path.contains('/') { ",\"name\":\"library/" } else { ",\"name\":\"" },
    );
    write_escaped(out, image.path);
    field(out, "\",\"tag\":", image.effective_tag());
    field(out, ",\"digest\":", image.digest);
    out.push(b'}');
}

fn rule_part(variant: &RuleVariant, cluster: &str) -> (u128, Vec<u8>) {
    let (policy, mut text) = (&variant.policy, Vec::new());
    field(&mut text, ",\"set\":", Some(policy.set.name()));
    field(&mut text, ",\"policy\":", Some(&policy.name));
    field(&mut text, ",\"policyKind\":", Some(&policy.kind));
    field(&mut text, ",\"policyVersion\":", Some(&policy.version));
    field(&mut text, ",\"rule\":", Some(&variant.name));
    field(&mut text, ",\"binding\":", variant.binding.as_deref());
    field(&mut text, ",\"severity\":", policy.severity.as_deref());
    raw(&mut text, ",\"result\":\"");
    let binding = variant.binding.as_deref().unwrap_or_default();
    let parts = [cluster, policy.set.name(), &policy.name, &policy.version, &variant.name, binding];
    (xxh3_128(parts.join("\0").as_bytes()), text)
}

/// The event, and which of its objects if it has several; for a sweep, the version of the object.
fn identity(request: &Request) -> u128 {
    let known = |key| request.subject().known_text(&["metadata", key]).unwrap_or_default();
    match &request.event {
        Some(event) if request.name.as_deref() != Some("") => event.identity,
        Some(event) => event.identity ^ xxh3_128([known("namespace"), known("name")].join("\0").as_bytes()),
        None => {
            let parts = [
                &request.kind.group,
                &request.kind.name,
                request.home(),
                known("name"),
                known("uid"),
                known("resourceVersion"),
            ];
            xxh3_128(parts.join("\0").as_bytes())
        }
    }
}
