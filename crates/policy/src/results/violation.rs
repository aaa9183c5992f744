//! What is wrong with an object, as the ledger keeps it.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::fast::FixedState;
use foreshadow_admission::reconstruct::Request;
use foreshadow_document::Value;
use serde::Serialize;

use crate::evaluator::Verdict;

/// The longest text that the ledger keeps.
const TEXT_BYTES: usize = 1024;
/// In [`Violations`].
const PLACES: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// With its autogen prefix.
    pub rule: String,
    pub message: String,
    pub path: Option<String>,
    pub container: Option<(String, Origin)>,
    /// The containers that fail besides.
    pub others: Vec<FailingContainer>,
    /// The users who wrote what fails; empty if that is not known.
    pub written_by: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct FailingContainer {
    pub name: String,
    pub origin: Origin,
    pub path: Option<String>,
}

/// What a verdict tells of a violation: its rule, message, path and container.
type Parts<'a> = (&'a str, &'a str, Option<&'a str>, Option<(&'a str, Origin)>);

impl Violation {
    fn parts(&self) -> Parts<'_> {
        (&self.rule, &self.message, self.path.as_deref(), self.container.as_ref().map(|it| (&*it.0, it.1)))
    }

    /// Every container that fails.
    pub fn containers(&self) -> Vec<FailingContainer> {
        let first =
            self.container.clone().map(|(name, origin)| FailingContainer { name, origin, path: self.path.clone() });
        first.into_iter().chain(self.others.iter().cloned()).collect()
    }
}

impl FailingContainer {
    /// The one that a verdict names.
    pub fn of(verdict: &Verdict<'_>, request: &Request, injected: &[String]) -> Option<Self> {
        let (name, origin) = Containers::of(request, injected).violating_container(verdict)?;
        Some(Self { name: name.into(), origin, path: verdict.path.map(|path| short(path).into()) })
    }
}

/// How a container came to be in a Pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Declared,
    /// The controller's template lacks it.
    Injected,
    Debug,
}

/// One thread's latest violations. A workload's Pods and versions share theirs, and so need no copy each.
pub struct Violations {
    told: Box<[Option<Arc<Violation>>]>,
    completed: Box<[Option<Completed>]>,
}

#[derive(Clone)]
struct Completed {
    /// Held, so that its address stays its own.
    base: Arc<Violation>,
    whole: Arc<Violation>,
}

impl Default for Violations {
    fn default() -> Self {
        Self { told: vec![None; PLACES].into(), completed: vec![None; PLACES].into() }
    }
}

impl Violations {
    pub(super) fn of(&mut self, rule: &str, verdict: &Verdict<'_>, pod: Containers<'_>) -> Arc<Violation> {
        let message = short(if verdict.cause.is_empty() { verdict.message } else { verdict.cause });
        self.shared(rule, message, verdict.path.map(short), pod.violating_container(verdict))
    }

    pub fn shared(
        &mut self,
        rule: &str,
        message: &str,
        path: Option<&str>,
        container: Option<(&str, Origin)>,
    ) -> Arc<Violation> {
        let parts = (rule, message, path, container);
        // Messages are long, so only their lengths count here.
        let held = &mut self.told[place((rule, message.len(), path, container))];
        held.take_if(|it| it.parts() != parts);
        let new = || {
            let (path, container) = (path.map(String::from), container.map(|(name, origin)| (name.into(), origin)));
            let (others, written_by) = Default::default();
            Arc::new(Violation { rule: rule.into(), message: message.into(), path, container, others, written_by })
        };
        held.get_or_insert_with(new).clone()
    }

    /// The same violation, with what its verdict did not tell.
    pub fn completed(
        &mut self,
        base: &Arc<Violation>,
        others: Vec<FailingContainer>,
        written_by: &[&str],
    ) -> Arc<Violation> {
        let held = &mut self.completed[place((Arc::as_ptr(base), &others, written_by))];
        held.take_if(|it| {
            !Arc::ptr_eq(&it.base, base) || it.whole.others != others || it.whole.written_by != written_by
        });
        let new = || {
            let written_by = written_by.iter().map(|&user| user.into()).collect();
            Completed { base: base.clone(), whole: Arc::new(Violation { others, written_by, ..(**base).clone() }) }
        };
        held.get_or_insert_with(new).whole.clone()
    }
}

fn place(key: impl Hash) -> usize {
    FixedState::default().hash_one(key) as usize % PLACES
}

pub(super) fn short(text: &str) -> &str {
    &text[..text.floor_char_boundary(TEXT_BYTES)]
}

/// The containers of a request's Pod or template.
#[derive(Clone, Copy)]
pub(super) struct Containers<'a> {
    /// `None` if it is not known.
    spec: Option<Value<'a>>,
    injected: &'a [String],
}

impl<'a> Containers<'a> {
    pub fn of(request: &'a Request, injected: &'a [String]) -> Self {
        Self { spec: foreshadow_document::pod::pod_spec(request.gvk().kind, request.subject()).ok(), injected }
    }

    fn violating_container(self, verdict: &Verdict<'a>) -> Option<(&'a str, Origin)> {
        let spec = self.spec?;
        let by_path = || {
            let mut steps =
                verdict.path?.split(['/']).skip_while(|step| !foreshadow_document::pod::CONTAINER_LISTS.contains(step));
            spec.at(&[steps.next()?]).ok()?.as_list()?.get(steps.next()?.parse().ok()?)?.ok()?.known_text(&["name"])
        };
        let name = verdict.container.or_else(by_path)?;
        let origin = match () {
            () if is_debug(spec, name) => Origin::Debug,
            () if self.injected.iter().any(|other| other == name) => Origin::Injected,
            () => Origin::Declared,
        };
        Some((name, origin))
    }
}

pub(super) fn is_debug(pod_spec: Value<'_>, name: &str) -> bool {
    let list = pod_spec.at(&["ephemeralContainers"]).unwrap_or(Value::Null);
    list.items().flatten().any(|container| container.known_text(&["name"]) == Some(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn violations_that_share_a_place_stay_apart() {
        let mut violations = Violations::default();
        for number in (0..4 * PLACES).chain(0..4 * PLACES) {
            let (message, user) = (format!("{:04}", number / 2), ["ci", "admin"][number % 2]);
            let base = violations.shared("rule", &message, None, None);
            let whole = violations.completed(&base, Vec::new(), &[user]);
            assert_eq!((&base.message, base.written_by.len()), (&message, 0));
            assert_eq!((&whole.message, &whole.written_by[..]), (&message, &[user.to_string()][..]));
            assert!(Arc::ptr_eq(&whole, &violations.completed(&base, Vec::new(), &[user])));
        }
    }
}
