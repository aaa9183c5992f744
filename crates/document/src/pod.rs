//! Pods, and the built-in kinds whose controllers make them.

pub use crate::document::token_projection;
use crate::{Res, Value};

pub const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

/// The reason of a hole that can only repeat what the Pod says in the other form.
pub const APP_ARMOR_COPY: &str =
    "the API server may copy an AppArmor profile between its annotation and its field, which only a response shows";

/// A built-in kind whose controller makes Pods, or makes what makes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodController {
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    DaemonSet,
    Job,
    CronJob,
}

impl PodController {
    pub const ALL: [Self; 7] = [
        Self::Deployment,
        Self::ReplicaSet,
        Self::ReplicationController,
        Self::StatefulSet,
        Self::DaemonSet,
        Self::Job,
        Self::CronJob,
    ];

    pub fn of(group: &str, kind: &str) -> Option<Self> {
        Self::named(kind).filter(|controller| controller.group() == group)
    }

    /// By its kind alone, as Kyverno finds it.
    #[inline]
    pub fn named(kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|controller| controller.kind() == kind)
    }

    #[inline]
    pub fn kind(self) -> &'static str {
        match self {
            Self::Deployment => "Deployment",
            Self::ReplicaSet => "ReplicaSet",
            Self::ReplicationController => "ReplicationController",
            Self::StatefulSet => "StatefulSet",
            Self::DaemonSet => "DaemonSet",
            Self::Job => "Job",
            Self::CronJob => "CronJob",
        }
    }

    pub fn group(self) -> &'static str {
        match self {
            Self::ReplicationController => "",
            Self::Job | Self::CronJob => "batch",
            Self::Deployment | Self::ReplicaSet | Self::StatefulSet | Self::DaemonSet => "apps",
        }
    }

    /// The kinds that come of one of these. Any Pod may have an ephemeral volume, which is a claim.
    pub fn makes(self) -> &'static [&'static str] {
        match self {
            Self::Deployment => &["ReplicaSet", "Pod", "PersistentVolumeClaim"],
            Self::CronJob => &["Job", "Pod", "PersistentVolumeClaim"],
            _ => &["Pod", "PersistentVolumeClaim"],
        }
    }

    /// The name of the controller's ServiceAccount in kube-system.
    pub fn service_account(self) -> &'static str {
        match self {
            Self::Deployment => "deployment-controller",
            Self::ReplicaSet => "replicaset-controller",
            Self::ReplicationController => "replication-controller",
            Self::StatefulSet => "statefulset-controller",
            Self::DaemonSet => "daemon-set-controller",
            Self::Job => "job-controller",
            Self::CronJob => "cronjob-controller",
        }
    }
}

/// Where an object of this kind has its Pod template. A Pod is its own.
#[inline]
pub fn template_path(kind: &str) -> Option<&'static [&'static str]> {
    if kind == "Pod" {
        return Some(&[]);
    }
    Some(match PodController::named(kind)? {
        PodController::CronJob => &["spec", "jobTemplate", "spec", "template"],
        _ => &["spec", "template"],
    })
}

/// The Pod spec in an object of this kind; null if it has none.
pub fn pod_spec<'a>(kind: &str, object: Value<'a>) -> Res<'a, Value<'a>> {
    template_path(kind).map_or(Ok(Value::Null), |path| object.at(path)?.at(&["spec"]))
}
