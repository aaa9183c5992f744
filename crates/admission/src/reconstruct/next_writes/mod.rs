//! The writes that a cluster's ordinary life will send for an object that exists.
//!
//! [`Existing`] makes them up as requests, for the same evaluator as those of the log. What a controller makes comes
//! from its template (`controllers`), with what the newest real Pod shows was injected (`injection`).

mod breaks_on;
mod controllers;
mod injection;
mod patching;
mod senders;

use std::sync::Arc;

pub use breaks_on::BreaksOn;
use controllers::Made;
use foreshadow_document::pod::{CONTAINER_LISTS, PodController, template_path};
use foreshadow_document::{Doc, Draft, Kind, Time, Value, tree};
pub use injection::top_maker;
pub(super) use injection::{learn_from_all, learn_from_create};
use senders::Sender;

pub use super::rebuild::pod::{NO_ACCOUNT, NO_LIMITS};
use super::{Evidence, Operation, Request, Side, edit};
use crate::audit::Event;
use crate::history::{Authors, Lookup, OwnerRef, Record, View, WriteContext};

const SCHEDULED: &str = "a stored Pod does not show whether its author or the scheduler chose its node";

pub struct NextWrite {
    pub sort: BreaksOn,
    pub request: Request,
    /// Where a Pod's ServiceAccount is not known and may forbid its token: the Pod with holes for all that this
    /// changes. A rule that passes it need not be asked about [`Existing::pod_without_token`] too.
    pub token_hidden: Option<Request>,
    /// A Pod's containers that its template lacks.
    pub injected: Vec<String>,
}

/// Who will write an object next.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// People, or an operator, edit it.
    Edited,
    /// A Pod that nobody owns.
    BarePod,
    /// A Pod or Job that we cannot make up from a template: the next one will be like it.
    Remade,
    /// A ReplicaSet that its owner scales.
    Scaled,
    /// A CronJob's Job that has not finished.
    Running,
    /// The writes of its controller speak for it.
    Managed,
}

pub struct Existing<'c> {
    view: View<'c>,
    /// The object as if it were being created by nobody.
    stored: Request,
    trail: WriteContext,
    controller: Option<Arc<OwnerRef>>,
}

impl<'c> Existing<'c> {
    /// Its writes will see `view`, whose number that is. `record` need not hold the object any more.
    pub fn new(view: View<'c>, stored: Request, record: Option<&Record>) -> Self {
        let owner_ref = OwnerRef::of(stored.subject()).or_else(|| record?.owner_ref.clone());
        let trail = record.map(|record| record.trail.clone()).unwrap_or_default();
        Self { view, stored, trail, controller: owner_ref.filter(|owner_ref| !owner_ref.kind.is_empty()) }
    }

    pub fn stored(&self) -> &Request {
        &self.stored
    }

    /// Whoever last changed it, if the log has shown that.
    pub fn writer(&self) -> Option<&str> {
        self.trail.writer.as_ref()?.root().known_text(&["username"])
    }

    pub fn authors(&self) -> &Authors {
        &self.trail.authors
    }

    /// `None` if it has no writes of its own to come. Of what controllers make, only the `wanted` kinds are made up.
    pub fn writes(&self, wanted: &dyn Fn(&str) -> bool) -> Option<Vec<NextWrite>> {
        let own = match self.role() {
            Role::Managed => return None,
            Role::Edited => vec![self.edit()],
            Role::BarePod => vec![self.edit(), self.create(BreaksOn::RECREATE)],
            Role::Remade => vec![self.create(BreaksOn::NEXT_POD)],
            Role::Scaled => vec![self.scale()],
            Role::Running => Vec::new(),
        };
        let is_over = is_finished(&self.stored) && self.role() != Role::Remade;
        Some(own.into_iter().chain(if is_over { Vec::new() } else { self.children(wanted, true) }).collect())
    }

    /// Its create, for one that fails as it stands. `None` if [`Existing::writes`] holds that, or nobody will send it.
    pub fn recreate(&self) -> Option<NextWrite> {
        (self.role() == Role::Edited).then(|| self.create(BreaksOn::RECREATE))
    }

    /// For one that has been deleted: the writes that would bring it back. `None` if a controller's writes tell those.
    pub fn comeback(&self, wanted: &dyn Fn(&str) -> bool) -> Option<Vec<NextWrite>> {
        let sort = match self.role() {
            Role::Edited | Role::BarePod => BreaksOn::RECREATE,
            Role::Remade => BreaksOn::NEXT_POD,
            Role::Scaled | Role::Running | Role::Managed => return None,
        };
        Some([self.create(sort)].into_iter().chain(self.children(wanted, true)).collect())
    }

    /// Its next Pod, if a ServiceAccount that is not known forbids the token.
    pub fn pod_without_token(&self) -> Option<Request> {
        Some(self.children(&|kind| kind == "Pod", false).pop()?.request)
    }

    fn role(&self) -> Role {
        let (kind, object) = (&self.stored.kind, self.stored.subject());
        let Some(controller) = &self.controller else {
            return if kind.is("", "Pod") { Role::BarePod } else { Role::Edited };
        };
        // The children of a controller that is gone are about to go too.
        let is_foreseen = || {
            let found = self.view.get(&controller.group, &controller.kind, self.stored.home(), &controller.name);
            PodController::of(&controller.group, &controller.kind).is_some() && !matches!(found, Lookup::Unknown(_))
        };
        let is_learned_from =
            || top_maker(self.view, self.stored.home(), controller).is_none_or(|(_, it)| it.trail.injection.is_some());
        match PodController::of(&kind.group, &kind.name) {
            Some(PodController::ReplicaSet | PodController::ReplicationController) => {
                if matches!(object.at(&["spec", "replicas"]), Ok(Value::Int(0))) { Role::Managed } else { Role::Scaled }
            }
            Some(PodController::Job) if is_foreseen() => {
                if is_finished(&self.stored) {
                    Role::Managed
                } else {
                    Role::Running
                }
            }
            None if kind.is("", "Pod") && is_foreseen() && is_learned_from() => Role::Managed,
            Some(PodController::Job) => Role::Remade,
            None if kind.is("", "Pod") => Role::Remade,
            _ => Role::Edited,
        }
    }

    /// A restart for the kinds that have one; else an update that changes nothing that we could name.
    fn edit(&self) -> NextWrite {
        const RESTARTED_AT: [&str; 5] =
            ["spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"];
        let kind = &self.stored.kind;
        let restarts = matches!(
            PodController::of(&kind.group, &kind.name),
            Some(PodController::Deployment | PodController::StatefulSet | PodController::DaemonSet)
        );
        let change = restarts.then(|| (&RESTARTED_AT[..], format!("{}Z", &self.stored.time.to_string()[..19]).into()));
        self.update(BreaksOn::EDIT, change, self.last_writer())
    }

    fn scale(&self) -> NextWrite {
        let replicas = self.stored.subject().at(&["spec", "replicas"]).ok().and_then(Value::as_int);
        let change = replicas.map(|replicas| (&["spec", "replicas"][..], replicas.saturating_sub(1).into()));
        let is_deployments = self
            .controller
            .as_ref()
            .is_some_and(|it| PodController::of(&it.group, &it.kind) == Some(PodController::Deployment));
        let sender = if is_deployments { Sender::Controller("deployment-controller") } else { self.last_writer() };
        self.update(BreaksOn::SCALE, change, sender)
    }

    fn update(&self, sort: BreaksOn, change: Option<(&[&str], serde_json::Value)>, sender: Sender<'_>) -> NextWrite {
        let mut request =
            Request { operation: Operation::Update, old: self.stored.object.clone(), ..self.stored.clone() };
        if let Some(((path, value), old)) = change.zip(request.old.doc.as_ref()) {
            let mut draft = Draft::of(old);
            draft.set(path, &value);
            request.object.doc = Some(Arc::new(draft.finish()));
        }
        NextWrite::of(sort, self.sent(request, sender))
    }

    /// Without what only a stored object has.
    fn create(&self, sort: BreaksOn) -> NextWrite {
        const LATER: [[&str; 2]; 3] = [
            ["metadata", "deletionTimestamp"],
            ["metadata", "deletionGracePeriodSeconds"],
            ["spec", "ephemeralContainers"],
        ];
        const NODE: [&str; 2] = ["spec", "nodeName"];
        let (mut request, object) = (self.stored.clone(), self.stored.subject());
        let may_have =
            |[map, key]: &[&str; 2]| object.at(&[map]).is_ok_and(|map| !map.at(&[key]).is_ok_and(Value::is_null));
        let is_scheduled = request.kind.is("", "Pod") && may_have(&NODE);
        if let Some(doc) = request.object.doc.as_mut().filter(|_| is_scheduled || LATER.iter().any(may_have)) {
            let mut draft = Draft::of(doc);
            LATER.iter().filter(|path| may_have(path)).for_each(|path| draft.remove(path));
            if is_scheduled {
                draft.set(&NODE, &tree::hole(SCHEDULED));
            }
            *doc = Arc::new(draft.finish());
        }
        request.object = request.object.unversioned();
        NextWrite::of(sort, self.sent(request, self.last_writer()))
    }

    fn children(&self, wanted: &dyn Fn(&str) -> bool, assumes_token: bool) -> Vec<NextWrite> {
        let Request { kind, time, .. } = &self.stored;
        let Some(maker) =
            PodController::of(&kind.group, &kind.name).filter(|maker| maker.makes().iter().any(|kind| wanted(kind)))
        else {
            return Vec::new();
        };
        let above = self.controller.as_ref().and_then(|it| top_maker(self.view, self.stored.home(), it));
        let injection = above.as_ref().map_or(&self.trail, |(_, record)| &record.trail).injection.as_deref();
        let made = controllers::children(
            self.view,
            maker,
            self.stored.home(),
            self.stored.subject(),
            injection,
            *time,
            assumes_token,
        );
        made.into_iter().filter(|made| wanted(&made.kind.name)).map(|made| self.child(made, injection)).collect()
    }

    fn child(
        &self,
        Made { kind, mut object, token_is_unsure, controller, injected }: Made,
        injection: Option<&Doc>,
    ) -> NextWrite {
        let seen = injection.filter(|_| kind.is("", "Pod")).and_then(injection::sender);
        let request = |object: &serde_json::Value| {
            let request = Request::of_stored(kind.clone(), edit::freeze(object), self.stored.number, self.stored.time);
            self.sent(request, seen.as_ref().map_or(Sender::Controller(controller), Sender::Seen))
        };
        NextWrite {
            sort: BreaksOn::NEXT_POD,
            request: request(&object),
            token_hidden: token_is_unsure.then(|| {
                controllers::hide_token(&mut object);
                request(&object)
            }),
            injected,
        }
    }

    fn last_writer(&self) -> Sender<'_> {
        match (&self.trail.writer, &self.controller) {
            (Some(writer), _) => Sender::Seen(writer),
            (None, Some(node)) if (&*node.group, &*node.kind) == ("", "Node") => Sender::Kubelet(&node.name),
            (None, _) => Sender::Anyone,
        }
    }

    fn sent(&self, request: Request, sender: Sender<'_>) -> Request {
        let event = Event { is_made_up: true, ..Event::bare(request.time, sender.user_info()) };
        Request { event: Some(Arc::new(event)), ..request }
    }
}

impl NextWrite {
    fn of(sort: BreaksOn, request: Request) -> Self {
        Self { sort, request, token_hidden: None, injected: Vec::new() }
    }
}

impl Request {
    /// A made-up Pod as it is if its namespace has no LimitRange. `None` if history holds one, or it makes no
    /// difference.
    pub fn without_limit_ranges(&self, view: View<'_>) -> Option<Request> {
        if !self.kind.is("", "Pod") || view.holds_any("", "LimitRange", self.home()) {
            return None;
        }
        let mut pod = tree::from_value(self.subject());
        let object = tree::close(&mut pod, NO_LIMITS).then(|| Side::of(edit::freeze(&pod), self.object.evidence))?;
        Some(Request { object, ..self.clone() })
    }

    /// The same request, with some containers taken out of its Pod or template, old and new.
    pub fn without_containers(&self, names: &[String]) -> Request {
        let reduced = |side: &Side| {
            let (Some(doc), Some(template)) = (&side.doc, template_path(self.gvk().kind)) else { return side.clone() };
            let is_named =
                |container: Value<'_>| names.iter().any(|name| container.known_text(&["name"]) == Some(name));
            let spec = [template, &["spec"]].concat();
            Side::of(Arc::new(doc.without_items(&spec, &CONTAINER_LISTS, is_named)), side.evidence)
        };
        Request { object: reduced(&self.object), old: reduced(&self.old), ..self.clone() }
    }

    /// The same user's update that changes nothing, and create, of the object that this request brings.
    pub fn repeats(&self) -> [Request; 2] {
        let stored = self.object.clone().versioned_as(&self.object, None);
        let old = Side { evidence: Evidence::History, ..stored.clone() };
        let new = self.object.clone().unversioned();
        [
            Request { object: stored, old, ..self.clone() },
            Request { operation: Operation::Create, object: new, old: Side::NONE, ..self.clone() },
        ]
    }
}

/// The kinds that built-in controllers make out of objects of this kind.
pub fn kinds_made_by(kind: &Kind) -> &'static [&'static str] {
    PodController::of(&kind.group, &kind.name).map_or(&[], PodController::makes)
}

/// A Job that will make no more Pods.
pub fn is_finished(job: &Request) -> bool {
    let ends = |condition: Value<'_>| {
        matches!(condition.known_text(&["type"]), Some("Complete" | "Failed"))
            && condition.known_text(&["status"]) == Some("True")
    };
    job.kind.is("batch", "Job")
        && job.subject().at(&["status", "conditions"]).is_ok_and(|list| list.items().flatten().any(ends))
}

/// The time in the names of a CronJob's Jobs.
fn minutes(time: Time) -> i64 {
    time.0.div_euclid(60 * Time::SECOND)
}
