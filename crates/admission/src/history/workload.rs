//! The workload that an object belongs to, and who owns it.

use foreshadow_document::{Arena, Kind, Value};

use super::{OwnerRef, View};

/// Longer than any real chain of controllers; it ends a cycle.
const MAX_DEPTH: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Workload<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    /// The name is a `generateName` prefix.
    pub generated: bool,
    /// The workload's own object, where the request or history has it.
    pub object: Option<Value<'a>>,
}

/// The top controller, or else the object itself. Where that has a generated name, the prefix names the workload.
pub fn workload<'a>(
    view: View<'_>,
    arena: &'a Arena,
    kind: &'a Kind,
    namespace: &str,
    name: &'a str,
    object: Value<'a>,
) -> Workload<'a> {
    let namespace = if kind.namespaced { namespace } else { "" };
    // The body of a subresource, such as a Scale, is not the object.
    let own = object.as_map().is_some() && object.known_text(&["kind"]).is_none_or(|body| body == kind.name);
    let object = own.then_some(object);
    let mut top = Workload { group: &kind.group, kind: &kind.name, name, generated: false, object };
    let mut owner_ref = object.and_then(OwnerRef::read).or_else(|| recall(view, arena, namespace, &mut top));
    for _ in 0..MAX_DEPTH {
        let Some(child) = owner_ref.filter(|child| !child.kind.is_empty() && !child.name.is_empty()) else { break };
        top = Workload { group: child.group, kind: child.kind, name: child.name, generated: false, object: None };
        owner_ref = recall(view, arena, namespace, &mut top).or_else(|| deployment_above(child));
    }
    let stub_prefix = || top.object?.known_text(&["metadata", "generateName"]);
    match owner_ref.map(|owner_ref| owner_ref.generate_name).or_else(stub_prefix) {
        // The API server cuts a long prefix to make room for its five characters.
        Some(prefix)
            if !prefix.is_empty()
                && (top.name.is_empty() || top.name.starts_with(prefix.get(..58).unwrap_or(prefix))) =>
        {
            Workload { name: prefix, generated: true, ..top }
        }
        _ => top,
    }
}

/// Fills in the stored object, and gives its owner reference even if it has been deleted.
fn recall<'a>(view: View<'_>, arena: &'a Arena, namespace: &str, at: &mut Workload<'a>) -> Option<OwnerRef<&'a str>> {
    let find = |namespace| view.record(at.group, at.kind, namespace, at.name);
    let record = find(namespace).or_else(|| find(""))?;
    let stored = record.doc().map(|doc| arena.hold(doc.clone()).root());
    at.object = stored.or(at.object);
    stored.and_then(OwnerRef::read).or_else(|| Some(record.owner_ref?.copy_to(arena)))
}

/// The owner reference of a Pod's ReplicaSet, which a Deployment names after itself and the Pod's template hash.
fn deployment_above(pod: OwnerRef<&str>) -> Option<OwnerRef<&str>> {
    let name = pod.name.strip_suffix(pod.template_hash)?.strip_suffix('-')?;
    let fits = (pod.group, pod.kind) == ("apps", "ReplicaSet") && !pod.template_hash.is_empty();
    fits.then_some(OwnerRef { group: "apps", kind: "Deployment", name, ..OwnerRef::default() })
}

/// The first of `keys` among the labels or annotations of the object, its workload, then its namespace.
pub fn owner<'a>(
    view: View<'_>,
    arena: &'a Arena,
    keys: &[String],
    namespace: &str,
    object: Value<'a>,
    workload: &Workload<'a>,
) -> Option<&'a str> {
    let named = |object: Value<'a>| {
        let metadata = object.at(&["metadata"]).ok()?;
        let maps = [metadata.at(&["labels"]), metadata.at(&["annotations"])].map(|map| map.unwrap_or(Value::Null));
        let marked = |key| maps.iter().find_map(|map| map.known_text(&[key]));
        keys.iter().map(String::as_str).find_map(marked)
    };
    let of_namespace = || named(arena.hold(view.last_known("", "Namespace", "", namespace)?).root());
    named(object).or_else(|| named(workload.object?)).or_else(of_namespace)
}
