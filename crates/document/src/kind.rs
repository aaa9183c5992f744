//! The two names of a type of object.

mod builtin;

use std::sync::LazyLock;

use crate::is_same_text;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub group: String,
    /// `Deployment`; empty when neither the log nor the context has told it.
    pub name: String,
    /// `deployments`.
    pub resource: String,
    pub namespaced: bool,
}

impl Kind {
    /// Not with `==`: the core group is empty, and on AVX-512 `memcmp` is slowest on text that has no address.
    #[inline(always)]
    pub fn is(&self, group: &str, name: &str) -> bool {
        is_same_text(&self.name, name) && is_same_text(&self.group, group)
    }

    /// A kind whose resource is named by convention.
    pub fn conventional(group: &str, name: &str, namespaced: bool) -> Kind {
        Kind { group: group.into(), name: name.into(), resource: plural(name), namespaced }
    }

    /// Its group is none that the API server itself serves, in any release.
    pub fn is_custom(&self) -> bool {
        const OWN: &str = "admissionregistration apiextensions apiregistration authentication authorization \
            certificates coordination discovery events flowcontrol.apiserver internal.apiserver networking node \
            rbac.authorization resource scheduling storage storagemigration";
        static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| OWN.split(' ').collect());
        let is_own = |name| NAMES.contains(&name);
        self.group.contains('.') && !self.group.strip_suffix(".k8s.io").is_some_and(is_own)
    }

    /// Its group is among those whose kinds are known without a context.
    pub fn is_built_in(&self) -> bool {
        builtin::GROUPS.iter().any(|(group, ..)| is_same_text(group, &self.group))
    }

    /// The built-in kinds, and those of `learned` that are not among them.
    pub fn built_in_and(learned: &[Kind]) -> Vec<Kind> {
        let mut kinds: Vec<_> = builtin::kinds().collect();
        kinds.retain(|kind| learned.iter().all(|other| !other.is(&kind.group, &kind.name)));
        kinds.extend_from_slice(learned);
        kinds
    }

    /// A kind of this name is only ever the body of a subresource.
    pub fn is_body(name: &str) -> bool {
        builtin::BODIES.contains(&name)
    }

    /// As kubectl spells its resource: `deployments.apps`.
    pub fn full_resource(&self) -> String {
        if self.group.is_empty() { self.resource.clone() } else { format!("{}.{}", self.resource, self.group) }
    }

    /// An Event, in either of the two groups that serve it.
    pub fn is_event(&self) -> bool {
        self.is("", "Event") || self.is("events.k8s.io", "Event")
    }

    /// False for a kind that is answered and never kept, such as a TokenReview.
    pub fn is_stored(&self) -> bool {
        !matches!(&*self.group, "authentication.k8s.io" | "authorization.k8s.io") && !self.is("", "Binding")
    }
}

/// `apps` for `apps/v1`; empty for `v1`.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The resource that a kind has by convention.
fn plural(kind: &str) -> String {
    let lower = kind.to_ascii_lowercase();
    match lower.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ if lower == "endpoints" => lower,
        _ if lower.ends_with(['s', 'x', 'z']) || lower.ends_with("ch") || lower.ends_with("sh") => lower + "es",
        _ => lower + "s",
    }
}
