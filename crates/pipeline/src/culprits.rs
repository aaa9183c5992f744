//! Fills in what a verdict does not say of a refused write: its other failing containers, and who wrote the fault.

use std::sync::Arc;

use foreshadow_admission::history::{Authors, View, field_at};
use foreshadow_admission::reconstruct::Request;
use foreshadow_document::pod::{CONTAINER_LISTS, pod_spec, template_path};
use foreshadow_document::{Arena, Value};
use foreshadow_policy::results::{Compliance, ContainerOrigin, FailingContainer, RuleState, Violation, Violations};
use foreshadow_policy::{EvalCache, EvalInput, Evaluator, Verdict};

/// Each takes one more evaluation.
const MOST_CONTAINERS: usize = 16;

/// A write that rules would refuse.
pub(super) struct Refused<'a> {
    pub evaluator: &'a Evaluator,
    pub view: View<'a>,
    pub request: &'a Request,
    pub injected: &'a [String],
}

/// The object that a write comes of, and its authors.
#[derive(Clone, Copy)]
pub(super) struct Origin<'a> {
    pub object: &'a Request,
    pub authors: &'a Authors,
}

/// One rule's refusal, and the other containers that it has been found to refuse.
struct Search<'s> {
    rule_index: usize,
    violation: &'s mut Arc<Violation>,
    others: Vec<FailingContainer>,
}

impl Search<'_> {
    fn named(&self) -> impl Iterator<Item = &str> {
        let first = self.violation.container.iter().map(|(name, _)| name.as_str());
        first.chain(self.others.iter().map(|other| other.name.as_str()))
    }
}

impl Refused<'_> {
    /// `states` are those that the write gave.
    pub fn complete(
        &self,
        states: &mut [RuleState],
        origin: Option<Origin<'_>>,
        cache: &mut EvalCache,
        violations: &mut Violations,
    ) {
        let mut searches: Vec<_> = (states.iter_mut().filter(|state| !state.breaks_on.is_empty()))
            .filter_map(|RuleState { rule_index, state, .. }| match state {
                Compliance::Fail(violation) => Some(Search { rule_index: *rule_index, violation, others: Vec::new() }),
                _ => None,
            })
            .collect();
        let mut open = searches.iter_mut().filter(|search| search.violation.container.is_some()).peekable();
        if let Some(most @ 2..) = open.peek().map(|_| self.containers().take(MOST_CONTAINERS).count()) {
            self.find_other_containers(open.collect(), most, cache);
        }
        for Search { violation, others, .. } in searches {
            let written_by = origin.map(|origin| self.authors(violation, &others, origin)).unwrap_or_default();
            if !others.is_empty() || !written_by.is_empty() {
                *violation = violations.completed(violation, others, &written_by);
            }
        }
    }

    fn containers(&self) -> impl Iterator<Item = (&'static str, usize, &str)> {
        let spec = pod_spec(self.request.gvk().kind, self.request.subject()).unwrap_or(Value::Null);
        CONTAINER_LISTS.into_iter().flat_map(move |list| {
            let items = spec.at(&[list]).unwrap_or(Value::Null).items().enumerate();
            items.filter_map(move |(index, item)| Some((list, index, item.ok()?.known_text(&["name"])?)))
        })
    }

    /// An engine stops at the first container that fails. So each rule is asked again without those that it has named,
    /// together with the rules that have named the same.
    fn find_other_containers(&self, mut open: Vec<&mut Search<'_>>, most: usize, cache: &mut EvalCache) {
        let mut arena = Arena::default();
        while let Some(first) = open.first() {
            let named: Vec<String> = first.named().map(String::from).collect();
            let mut asked: Vec<_> = open.extract_if(.., |search| search.named().eq(&named)).collect();
            let request = self.request.without_containers(&named);
            arena.reset();
            let is_asked = |rule_index| asked.iter().any(|search| search.rule_index == rule_index);
            let verdicts = self.evaluator.judge(EvalInput::new(&request, self.view, &arena), cache, is_asked).verdicts;
            asked.retain_mut(|search| {
                let is_refusal = |verdict: &&Verdict<'_>| {
                    let is_its = self.evaluator.policies.variants[verdict.variant].rule_index == search.rule_index;
                    is_its && verdict.failing && verdict.would_block == Some(true)
                };
                let next =
                    verdicts.iter().filter(is_refusal).find_map(|it| FailingContainer::of(it, &request, self.injected));
                let Some(mut next) = next.filter(|next| !named.contains(&next.name)) else { return false };
                next.path = next.path.map(|path| self.renumbered(&path, &next.name));
                search.others.push(next);
                named.len() + 1 < most
            });
            open.append(&mut asked);
        }
    }

    /// With the place that the container has in the whole request.
    fn renumbered(&self, path: &str, name: &str) -> String {
        let Some((list, index, _)) = self.containers().find(|(.., other)| *other == name) else { return path.into() };
        let mut start = 0;
        for step in path.split_inclusive('/') {
            start += step.len();
            if step.strip_suffix('/') == Some(list) {
                let rest = path[start..].trim_start_matches(|letter| letter != '/');
                return [&path[..start], &index.to_string(), rest].concat();
            }
        }
        path.into()
    }

    /// Of the failing fields; or, where the rule names none, of all that it may have read.
    fn authors<'o>(&self, violation: &Violation, others: &[FailingContainer], origin: Origin<'o>) -> Vec<&'o str> {
        let first = violation.container.as_ref().map(|(name, origin)| (name.as_str(), *origin));
        let places = others.iter().map(|it| (it.path.as_deref(), Some((it.name.as_str(), it.origin))));
        let mut users = Vec::new();
        for (path, container) in places.chain([(violation.path.as_deref(), first)]) {
            if container.is_some_and(|(_, origin)| origin != ContainerOrigin::Declared) {
                continue;
            }
            // Most objects have one author or none, whatever the field.
            let has_parts = origin.authors.fields().iter().any(|(field, _)| !field.is_empty());
            let field = has_parts.then(|| self.field(path, container.map(|it| it.0), origin.object));
            let mut authors = origin.authors.of(&field.unwrap_or_default());
            if authors.is_empty() {
                return authors;
            }
            users.append(&mut authors);
        }
        users.sort_unstable();
        users.dedup();
        users
    }

    /// The field of `object` that a place in the request comes from.
    fn field(&self, path: Option<&str>, container: Option<&str>, object: &Request) -> String {
        let template =
            |kind| template_path(kind).map(|steps| steps.iter().flat_map(|step| [*step, "/"]).collect::<String>());
        let (kind, own_kind) = (self.request.gvk().kind, object.gvk().kind);
        let in_container = || {
            let (list, _, name) = self.containers().find(|(.., name)| Some(*name) == container)?;
            Some(format!("{}spec/{list}/{name}/", template(kind)?))
        };
        let field = path.map(|path| field_at(self.request.subject(), path)).filter(|field| !field.is_empty());
        let field = field.or_else(in_container).unwrap_or_default();
        if kind == own_kind {
            return field;
        }
        let within = template(kind).and_then(|prefix| field.strip_prefix(&prefix).map(String::from));
        within.and_then(|within| Some(template(own_kind)? + &within)).unwrap_or("spec/".into())
    }
}
