//! Whether a Kyverno rule matches a request, in three values.

use foreshadow_admission::reconstruct::{Gvk, Operation};
use foreshadow_document::{Kind, Res, Stop, Value, all, any};
use foreshadow_lang::glob::{Glob, matches_any};

use crate::cel::matching::{CONVERTED, may_serve};
use crate::engines::kyverno::rule::{Block, ClassicRule, Filter, KindSelector, Subject};
use crate::evaluator::{EvalContext, KIND_UNKNOWN, Target};
use crate::set::Policy;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Match,
    Exclude,
    Exception,
}

/// The clauses of a filter, each with the fields that make it.
pub const CLAUSES: [&[&str]; 7] = [
    &["kinds"],
    &["namespaces"],
    &["names", "name"],
    &["annotations"],
    &["selector"],
    &["namespaceSelector"],
    &["subjects", "roles", "clusterRoles"],
];

/// Who sends the object that is matched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    User,
    /// A sweep: a filter's users are ignored in `match`, and never hold in `exclude`.
    Nobody,
    /// The old object of an update, replayed as a create by a user whom no filter names.
    Stranger,
}

#[derive(Clone, Copy)]
pub struct Matcher<'a> {
    pub eval: &'a EvalContext<'a>,
    pub target: Target<'a>,
    pub object: Value<'a>,
    pub sender: Sender,
}

/// `None` if the rule cannot match such a request; else whether it is sure to.
pub fn reach(policy: &Policy, rule: &ClassicRule, target: Target<'_>) -> Option<bool> {
    let enabled = if target.background { rule.background || rule.foreseeable } else { rule.spec.admission };
    let of_type = |filter: &Filter| type_matches(filter, target);
    let possible = enabled
        && rule.scope.has(target.gvk.kind)
        && holds(&rule.matching, |filter| type_reaches(filter, target)) != Ok(false);
    possible.then(|| {
        let matched = holds(&rule.matching, |filter| Ok(!filter.has_details() && of_type(filter) == Ok(true)));
        let never_excluded = holds(&rule.excluding, of_type) == Ok(false);
        matched == Ok(true) && never_excluded && policy.namespace.is_none()
    })
}

/// Its `exclude` holds for every such request.
pub fn always_excludes(rule: &ClassicRule, target: Target<'_>) -> bool {
    holds(&rule.excluding, |filter| Ok(!filter.has_details() && type_matches(filter, target) == Ok(true))) == Ok(true)
}

/// The rule's webhook has the kinds and operations of its `match`, and no more of it.
pub fn is_registered_for<'a>(rule: &ClassicRule, target: Target<'_>) -> Res<'a, bool> {
    let with_kinds = rule.matching.filters.iter().filter(|filter| !filter.kinds.is_empty());
    Ok(!always_excludes(rule, target) && any(with_kinds, |filter| type_reaches(filter, target))?)
}

/// Kyverno's webhook has `matchPolicy: Equivalent`, so a request in another version gets to it converted.
#[inline]
fn type_reaches<'a>(filter: &Filter, target: Target<'_>) -> Res<'a, bool> {
    let converts = |selector: &KindSelector| {
        let (version, Gvk { group, kind, .. }) = (selector.version.text(), target.gvk);
        selector.version.is_exact()
            && version != target.gvk.version
            && selector.kind.matches(kind)
            && selector.fits(Gvk { version, ..target.gvk }, target.subresource)
            && may_serve(&Kind::conventional(group, kind, true), target.view, |other| other == version)
    };
    match type_matches(filter, target) {
        Ok(false) if !target.background && has_operation(filter, target) && filter.kinds.iter().any(converts) => {
            Err(Stop::Unknown(CONVERTED))
        }
        other => other,
    }
}

fn has_operation(filter: &Filter, target: Target<'_>) -> bool {
    filter.operations.is_empty() || filter.operations.contains(&target.operation)
}

fn holds<'a>(block: &Block, test: impl Fn(&Filter) -> Res<'a, bool>) -> Res<'a, bool> {
    let test = |filter: &Filter| Ok(!filter.is_empty() && test(filter)?);
    if block.all { all(&block.filters, test) } else { any(&block.filters, test) }
}

fn type_matches<'a>(filter: &Filter, target: Target<'_>) -> Res<'a, bool> {
    Ok(has_operation(filter, target) && kinds_match(filter, target)?)
}

fn kinds_match<'a>(filter: &Filter, target: Target<'_>) -> Res<'a, bool> {
    Ok(filter.kinds.is_empty() || any(&filter.kinds, |selector| kind_matches(selector, target))?)
}

fn kind_matches<'a>(selector: &KindSelector, target: Target<'_>) -> Res<'a, bool> {
    let wanted = selector.kind.text();
    match target.gvk.kind {
        _ if !selector.fits(target.gvk, target.subresource) => Ok(false),
        "" if wanted != "*" => {
            let stem = wanted.trim_end_matches('y').to_lowercase();
            let is_another =
                target.view.is_some_and(|view| view.knows_kind(wanted)) && !target.resource.starts_with(&stem);
            if is_another { Ok(false) } else { Err(Stop::Unknown(KIND_UNKNOWN)) }
        }
        kind => Ok(selector.kind.matches(kind)),
    }
}

impl<'a> Matcher<'a> {
    pub fn of_request(eval: &'a EvalContext<'a>) -> Self {
        let request = eval.request;
        let sender = if request.event.is_some() { Sender::User } else { Sender::Nobody };
        Self { eval, target: Target::of(request, Some(eval.view)), object: request.subject(), sender }
    }

    pub fn of_old_object(eval: &'a EvalContext<'a>) -> Self {
        let now = Self::of_request(eval);
        let target = Target { gvk: eval.request.gvk(), subresource: "", operation: Operation::Create, ..now.target };
        Self { eval, target, object: eval.request.old.value(), sender: Sender::Stranger }
    }

    pub fn rule(&self, policy: &Policy, rule: &ClassicRule) -> Res<'a, bool> {
        if policy.namespace.as_deref().is_some_and(|own| own != self.eval.request.home()) {
            return Ok(false);
        }
        let matched = holds(&rule.matching, |filter| self.filter(filter, Role::Match));
        if matched == Ok(false) {
            return matched;
        }
        let excluded = holds(&rule.excluding, |filter| self.filter(filter, Role::Exclude));
        all([matched, excluded.map(|excluded| !excluded)], |part| part)
    }

    /// Kyverno does not read an exception's `operations`.
    pub fn exception(&self, block: &Block) -> Res<'a, bool> {
        holds(block, |filter| self.filter(filter, Role::Exception))
    }

    /// In the order of [`CLAUSES`].
    pub fn exception_clauses(&self, filter: &Filter) -> [Res<'a, bool>; 7] {
        self.with_clauses(filter, Role::Exception, |clauses| clauses.map(|clause| clause()))
    }

    fn filter(&self, filter: &Filter, role: Role) -> Res<'a, bool> {
        self.with_clauses(filter, role, |clauses| all(clauses, |clause| clause()))
    }

    #[inline]
    fn with_clauses<T>(
        &self,
        filter: &Filter,
        role: Role,
        read: impl FnOnce([&dyn Fn() -> Res<'a, bool>; 7]) -> T,
    ) -> T {
        let clauses: [&dyn Fn() -> Res<'a, bool>; 7] = [
            &|| match role {
                Role::Match => type_reaches(filter, self.target),
                Role::Exclude => type_matches(filter, self.target),
                Role::Exception => kinds_match(filter, self.target),
            },
            &|| Ok(filter.namespaces.is_empty() || matches_any(&filter.namespaces, &self.eval.request.namespace)),
            &|| all([filter.name.as_slice(), &filter.names], |globs| self.named(globs)),
            &|| filter.annotations.matches(self.object.at(&["metadata", "annotations"])),
            &|| all(&filter.selector, |selector| selector.matches(self.object.at(&["metadata", "labels"]))),
            &|| {
                all(&filter.namespace_selector, |selector| {
                    if self.eval.request.gvk().kind == "Namespace" {
                        Ok(role == Role::Exception)
                    } else {
                        selector.matches(self.eval.namespace_labels())
                    }
                })
            },
            &|| match self.sender {
                _ if !filter.reads_user() => Ok(true),
                Sender::User => self.user(filter),
                Sender::Nobody => Ok(role == Role::Match),
                Sender::Stranger => Ok(stranger_matches(filter)),
            },
        ];
        read(clauses)
    }

    fn named(&self, globs: &[Glob]) -> Res<'a, bool> {
        if globs.is_empty() {
            return Ok(true);
        }
        let prefix = || self.object.text_at(&["metadata", "generateName"]);
        match self.object.text_at(&["metadata", "name"]) {
            Ok("") => Ok(matches_any(globs, prefix()?)),
            Ok(name) => Ok(matches_any(globs, name)),
            // The server appends to the prefix, so a glob may be decided by the prefix alone.
            Err(unknown) => any(globs, |glob| {
                let (prefix, text) = (prefix().map_err(|_| unknown)?, glob.text());
                let fixed = &text[..text.find(['*', '?']).unwrap_or(text.len())];
                match prefix.floor_char_boundary(58) {
                    length if text.ends_with('*') && glob.matches(&prefix[..length]) => Ok(true),
                    length if !fixed.starts_with(&prefix[..length]) && !prefix.starts_with(fixed) => Ok(false),
                    _ => Err(unknown),
                }
            }),
        }
    }

    fn user(&self, filter: &Filter) -> Res<'a, bool> {
        let user = self.eval.user();
        let subject = |subject: &Subject| match subject {
            Subject::User(glob) => Ok(glob.matches(user.text_at(&["username"])?)),
            Subject::Group(glob) => {
                any(user.at(&["groups"])?.items(), |group| Ok(glob.matches(group?.as_str().unwrap_or_default())))
            }
        };
        let clauses: [&dyn Fn() -> Res<'a, bool>; 3] = [
            &|| Ok(filter.subjects.is_empty() || any(&filter.subjects, subject)?),
            &|| Ok(filter.roles.is_empty() || self.eval.has_role(false, &filter.roles)?),
            &|| Ok(filter.cluster_roles.is_empty() || self.eval.has_role(true, &filter.cluster_roles)?),
        ];
        all(clauses, |clause| clause())
    }
}

/// Only a wildcard catches the made-up user under which Kyverno replays an old object.
fn stranger_matches(filter: &Filter) -> bool {
    let caught = filter.subjects.iter().any(|subject| match subject {
        Subject::User(glob) => glob.matches("kyverno:kyverno-invalid-controller"),
        Subject::Group(glob) => glob.matches("kyverno:invalidgroup"),
    });
    caught && filter.roles.is_empty() && filter.cluster_roles.is_empty()
}
