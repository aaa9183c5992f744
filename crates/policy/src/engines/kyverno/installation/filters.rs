//! The requests that a Kyverno installation never looks at: its `resourceFilters` and excluded users.

use std::sync::{Arc, LazyLock};

use foreshadow_admission::history::{Lookup, View};
use foreshadow_admission::reconstruct::{Operation, Request};
use foreshadow_document::{Doc, Res, Stop, Value, all, any};
use foreshadow_lang::glob::{Glob, matches_any};

use crate::engines::kyverno::rule::KindSelector;
use crate::engines::kyverno::webhook::WebhookSettings;
use crate::evaluator::{EvalContext, Settings, Target};

const NOT_LOGGED: &str =
    "the log does not show a change to Kyverno's ConfigMap, so its filters are not known; set kyverno.filters";

/// What the Helm chart filters, for a release named `kyverno` in the namespace `kyverno`.
const CHART: &str = "[*/*,kyverno,*] [*/*,kube-system,*] [*/*,kube-public,*] [*/*,kube-node-lease,*] [Event,*,*] [Node/*,*,*] \
    [APIService/*,*,*] [TokenReview,*,*] [SubjectAccessReview,*,*] [SelfSubjectAccessReview,*,*] [Binding,*,*] [Pod/binding,*,*] \
    [ReplicaSet/*,*,*] [EphemeralReport,*,*] [ClusterEphemeralReport,*,*] [ClusterRole,*,kyverno:*-controller*] \
    [ClusterRoleBinding,*,kyverno:*-controller]";

#[derive(Debug, Default)]
pub struct Filters {
    pub name: String,
    /// Kind, namespace and name.
    resources: Vec<(KindSelector, Glob, Glob)>,
    /// Excluded, then included again; each by username, group, role and cluster role.
    users: [[Vec<Glob>; 4]; 2],
    /// For images that name none.
    pub default_registry: Option<String>,
    pub(crate) webhook: WebhookSettings,
}

impl Filters {
    /// `chart-defaults`, `none`, or filters as Kyverno writes them.
    pub fn configured(text: &str) -> Result<Filters, String> {
        let mut filters = Filters { name: text.into(), ..Filters::default() };
        match text {
            "none" => {}
            "chart-defaults" => filters = Filters { name: filters.name, ..Filters::of_chart() },
            _ if resources(text).is_empty() => {
                return Err(format!(
                    "`{text}` is not `chart-defaults`, `none`, or a list such as `[Event,*,*] [*/*,kube-system,*]`"
                ));
            }
            _ => filters.resources = resources(text),
        }
        Ok(filters)
    }

    fn of_chart() -> Filters {
        let webhook = WebhookSettings::excluding(&["kube-system", "kyverno"]);
        let mut filters = Filters { resources: resources(CHART), webhook, ..Filters::default() };
        filters.users[0][1].push(Glob::new("system:nodes"));
        filters
    }

    pub(crate) fn chart() -> &'static Filters {
        static FILTERS: LazyLock<Filters> = LazyLock::new(Filters::of_chart);
        &FILTERS
    }

    fn of_config_map(object: Value<'_>) -> Res<'_, Filters> {
        let text = |key| object.text_at(&["data", key]);
        let default_registry = Some(text("defaultRegistry")?).filter(|name| !name.is_empty()).map(String::from);
        let webhook = WebhookSettings::read(text("webhooks")?, text("matchConditions")?);
        let mut filters =
            Filters { resources: resources(text("resourceFilters")?), default_registry, webhook, ..Filters::default() };
        for (sort, key) in
            ["excludeUsernames", "excludeGroups", "excludeRoles", "excludeClusterRoles"].into_iter().enumerate()
        {
            for entry in text(key)?.split(',').map(str::trim).filter(|entry| !matches!(*entry, "" | "!")) {
                let included = entry.strip_prefix('!');
                filters.users[usize::from(included.is_some())][sort].push(Glob::new(included.unwrap_or(entry).trim()));
            }
        }
        Ok(filters)
    }

    pub(crate) fn hides<'a>(&self, eval: &EvalContext<'a>) -> Res<'a, bool> {
        let (request, target) = (eval.request, Target::of(eval.request, None));
        let name = request.subject_name();
        let filtered = self.resources.iter().any(|(kind, namespace, names)| {
            let of_kind = kind.kind.matches(target.gvk.kind)
                && kind.group.matches(target.gvk.group)
                && kind.version.matches(target.gvk.version);
            let is_it =
                || namespace.matches(&request.namespace) && (names.matches(name) || request.kind.is("", "Namespace"));
            of_kind && kind.subresource.matches(target.subresource) && is_it()
        });
        if filtered || request.event.is_none() {
            return Ok(filtered);
        }
        let [excluded, included] = &self.users;
        match names_user(excluded, eval) {
            Ok(false) => Ok(false),
            is_excluded => all([is_excluded, names_user(included, eval).map(|included| !included)], |part| part),
        }
    }
}

fn names_user<'a>([usernames, groups, roles, cluster_roles]: &[Vec<Glob>; 4], eval: &EvalContext<'a>) -> Res<'a, bool> {
    let user = eval.user();
    let in_group =
        || any(user.at(&["groups"])?.items(), |group| Ok(matches_any(groups, group?.as_str().unwrap_or_default())));
    let has = |globs: &[Glob], cluster_wide| {
        Ok(!globs.is_empty() && any(eval.roles(cluster_wide), |role| Ok(matches_any(globs, (*role)?)))?)
    };
    let username = if usernames.is_empty() {
        Ok(false)
    } else {
        user.text_at(&["username"]).map(|name| matches_any(usernames, name))
    };
    // Only a node is in this group, so a log without groups still tells.
    let nodes_only = groups.iter().all(|group| group.text() == "system:nodes");
    let group = in_group().or_else(|stop| match eval.request.event.as_ref().filter(|_| nodes_only) {
        Some(_) if groups.is_empty() => Ok(false),
        Some(event) if !event.username().is_empty() => Ok(event.username().starts_with("system:node:")),
        Some(_) if !may_be_from_node(eval.request) => Ok(false),
        _ => Err(stop),
    });
    any([username, group, has(roles, false), has(cluster_roles, true)], |part| part)
}

/// What the Node authorizer and NodeRestriction let a kubelet write.
fn may_be_from_node(request: &Request) -> bool {
    let is_mirror = request.subject().known_text(&["metadata", "annotations", "kubernetes.io/config.mirror"]).is_some();
    match (request.kind.name.as_str(), request.subresource()) {
        ("Pod", "") => is_mirror || request.operation == Operation::Delete,
        ("Pod" | "PersistentVolumeClaim", subresource) => subresource == "status",
        (kind, _) => {
            matches!(kind, "Node" | "Lease" | "Event" | "CSINode" | "CertificateSigningRequest" | "ResourceSlice")
        }
    }
}

fn resources(text: &str) -> Vec<(KindSelector, Glob, Glob)> {
    let entries = text.split('[').skip(1).filter_map(|rest| Some(rest.split_once(']')?.0));
    let read = |entry: &str| {
        let mut parts = entry.split(',');
        let mut next = || parts.next().unwrap_or_default();
        (KindSelector::parse(next()), Glob::new(next()), Glob::new(next()))
    };
    entries.map(read).collect()
}

/// One worker's reading of Kyverno's ConfigMap, kept until that changes.
#[derive(Default)]
pub(crate) struct FiltersCache(Option<(Arc<Doc>, Option<Filters>)>);

impl FiltersCache {
    pub fn filters<'s>(
        &'s mut self,
        settings: &'s Settings,
        view: View<'_>,
    ) -> Result<Option<&'s Filters>, Stop<'static>> {
        let (None, Some((namespace, name))) = (&settings.filters, settings.kyverno_config.get()) else {
            return Ok(settings.filters.as_ref());
        };
        // It seldom changes, and to doubt it after a loss would make every result unknown.
        let known = view.last_known("", "ConfigMap", namespace, name);
        let doc = match known.map_or_else(|| view.get("", "ConfigMap", namespace, name), Lookup::Found) {
            Lookup::Found(doc) => doc,
            Lookup::Absent => return Ok(None),
            Lookup::Unknown(_) => return Err(Stop::Unknown(NOT_LOGGED)),
        };
        self.0.take_if(|(read, _)| !Arc::ptr_eq(read, &doc));
        let (_, filters) = self.0.get_or_insert_with(|| (doc.clone(), Filters::of_config_map(doc.root()).ok()));
        filters.as_ref().map(Some).ok_or(Stop::Unknown(NOT_LOGGED))
    }
}
