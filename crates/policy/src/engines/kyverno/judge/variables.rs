//! What a Kyverno expression can name: the request, loop elements and context entries.

use std::cell::OnceCell;

use bumpalo::collections::Vec as BumpVec;
use foreshadow_admission::reconstruct::Operation;
use foreshadow_document::{Entry as Member, List, Res, Stop, Value};
use foreshadow_lang::jmespath::{Env, Expression};
use foreshadow_lang::search;
use foreshadow_lang::template::Variables;

use super::{context, request};
use crate::engines::kyverno::rule::Entry;
use crate::evaluator::EvalContext;
use crate::set::Policy;

const NO_INDEX: &str = "the rule reads an element's index in a list that is known only in part";

#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub eval: &'a EvalContext<'a>,
    pub policy: &'a Policy,
    /// The old object of an update stands as the object of a create.
    pub replaying_old: bool,
    innermost: Option<&'a Frame<'a>>,
}

struct Frame<'a> {
    outer: Option<&'a Frame<'a>>,
    binding: Binding<'a>,
}

enum Binding<'a> {
    /// Loaded at its first use, and then kept, for the old object too.
    Entry(&'a Entry, OnceCell<Res<'a, Value<'a>>>),
    Value(&'a str, Value<'a>),
    /// Each member of a map, as of an attestation's predicate.
    Members(Value<'a>),
    Element {
        value: Value<'a>,
        /// `None` in a list of which only some elements are known.
        index: Option<usize>,
        depth: usize,
    },
}

impl<'a> Scope<'a> {
    pub fn new(eval: &'a EvalContext<'a>, policy: &'a Policy) -> Self {
        Self { eval, policy, replaying_old: false, innermost: None }
    }

    /// Null on DELETE.
    pub fn object(&self) -> Value<'a> {
        if self.replaying_old { self.eval.request.old.value() } else { self.eval.request.object.value() }
    }

    #[inline]
    pub fn with_entries(self, entries: &'a [Entry]) -> Self {
        entries.iter().fold(self, |scope, entry| scope.with(Binding::Entry(entry, OnceCell::new())))
    }

    pub fn with_element(self, value: Value<'a>, index: Option<usize>, depth: usize) -> Self {
        self.with(Binding::Element { value, index, depth })
    }

    pub fn with_value(self, name: &'a str, value: Value<'a>) -> Self {
        self.with(Binding::Value(name, value))
    }

    pub fn with_members(self, map: Value<'a>) -> Self {
        self.with(Binding::Members(map))
    }

    /// The same names, on another request.
    pub fn on(self, eval: &'a EvalContext<'a>) -> Self {
        Self { eval, ..self }
    }

    fn with(self, binding: Binding<'a>) -> Self {
        Self { innermost: Some(self.eval.arena.bump().alloc(Frame { outer: self.innermost, binding })), ..self }
    }

    fn frames(&self) -> impl Iterator<Item = &'a Frame<'a>> + use<'a> {
        std::iter::successors(self.innermost, |frame| frame.outer)
    }

    /// An entry sees only those before it.
    fn load(&self, frame: &'a Frame<'a>, entry: &'a Entry, cell: &OnceCell<Res<'a, Value<'a>>>) -> Res<'a, Value<'a>> {
        cell.get().copied().unwrap_or_else(|| {
            let loaded = context::load(entry, &Self { innermost: frame.outer, ..*self });
            // A message's own budget may have run out; the rule's has not.
            if matches!(loaded, Err(Stop::Limit)) { loaded } else { *cell.get_or_init(|| loaded) }
        })
    }

    /// For an expression that is unknown because a lookup's list is: the elements that it has in any case.
    pub fn known_elements(&self, expression: &'a Expression) -> Option<List<'a>> {
        let [name] = expression.roots()? else { return None };
        let (frame, entry) = self.frames().find_map(|frame| match frame.binding {
            Binding::Entry(entry, _) if entry.name == **name => Some((frame, entry)),
            _ => None,
        })?;
        let (known, list_path) = context::load_known_items(entry, &Self { innermost: frame.outer, ..*self })?;
        expression.follow_list(&[&[&**name], list_path].concat()).filter(|rest| rest.is_empty())?;
        expression.search(self.eval.arena.map([(&**name, Ok(known))]), self.env()).ok()?.as_list()
    }

    fn lookup(&self, name: &str) -> Option<Res<'a, Value<'a>>> {
        for frame in self.frames() {
            match &frame.binding {
                Binding::Entry(entry, cell) if entry.name == name => return Some(self.load(frame, entry, cell)),
                Binding::Value(own, value) if *own == name => return Some(Ok(*value)),
                Binding::Members(map) if let Some(found) = map.get(name).transpose() => return Some(found),
                Binding::Entry(..) | Binding::Value(..) | Binding::Members(_) => {}
                Binding::Element { value, index, depth } => {
                    let Some(rest) = name.strip_prefix("element") else { continue };
                    let index = index.map(|index| Value::Int(index as i64)).ok_or(Stop::Unknown(NO_INDEX));
                    let (found, level) = rest.strip_prefix("Index").map_or((Ok(*value), rest), |level| (index, level));
                    if level.is_empty() || level == itoa::Buffer::new().format(*depth) {
                        return Some(found);
                    }
                }
            }
        }
        request::built_in(self.eval, name, self.replaying_old)
    }

    /// Then every rule gets the same result from it.
    fn reads_only_the_request(&self, expression: &Expression) -> bool {
        let hides = |frame: &Frame<'_>| match frame.binding {
            Binding::Entry(entry, _) => entry.name == "request",
            Binding::Value(..) | Binding::Members(_) => true,
            Binding::Element { .. } => false,
        };
        matches!(expression.roots(), Some([only]) if &**only == "request")
            && !self.replaying_old
            && !self.frames().any(hides)
    }

    fn search(&self, expression: &'a Expression) -> Res<'a, Value<'a>> {
        let Some(names) = expression.roots() else { return expression.search(self.everything(), self.env()) };
        let mut root = BumpVec::with_capacity_in(names.len(), self.eval.arena.bump());
        for name in names {
            match self.lookup(name) {
                Some(Err(stop)) if stop.is_error() => return Err(stop),
                found => root.extend(found.map(|value| Member { key: Value::Str(name), value })),
            }
        }
        expression.search(Value::Map(root.into_bump_slice()), self.env())
    }

    /// Every name, for an expression that reads the whole context.
    fn everything(&self) -> Value<'a> {
        let entries = self
            .frames()
            .filter_map(|frame| if let Binding::Entry(entry, _) = frame.binding { Some(&*entry.name) } else { None });
        let mut names: Vec<&str> = entries
            .chain(["request", "serviceAccountName", "serviceAccountNamespace", "element", "elementIndex"])
            .collect();
        names.sort_unstable();
        names.dedup();
        self.eval.arena.map(names.into_iter().filter_map(|name| Some((name, self.lookup(name)?))))
    }
}

impl<'a> Variables<'a> for Scope<'a> {
    fn env(&self) -> Env<'a> {
        Env { arena: self.eval.arena, now: self.eval.request.time, default_registry: self.eval.default_registry.get() }
    }

    fn is_delete(&self) -> bool {
        self.eval.request.operation == Operation::Delete
    }

    fn query(&self, expression: &'a Expression) -> Res<'a, Value<'a>> {
        // Kyverno loads every entry that the text mentions, so a broken one is an error even where it is not read.
        for frame in self.frames() {
            if let Binding::Entry(entry, cell) = &frame.binding
                && mentions(expression.text(), &entry.name)
                && let Err(stop @ (Stop::Error(_) | Stop::NoSuchKey(_) | Stop::Limit)) = self.load(frame, entry, cell)
            {
                return Err(stop);
            }
        }
        if !self.reads_only_the_request(expression) {
            return self.search(expression);
        }
        let (state, arena) = (&self.eval.engines.kyverno, self.eval.arena);
        state.results.get(expression.key(), arena, || {
            if !expression.reads_only_objects() {
                return self.search(expression);
            }
            let root = || arena.map([("request", Ok(arena.map(request::objects(self.eval, false))))]);
            expression.search(*state.objects.get_or_init(root), self.env())
        })
    }
}

/// The name stands in the text as a word, and not after a dot.
fn mentions(text: &str, name: &str) -> bool {
    let ends = search::split(text, name)
        .scan(0, |start, part| Some(std::mem::replace(start, *start + part.len() + name.len())));
    ends.skip(1).any(|end| {
        !text[..end - name.len()].ends_with(|before: char| before == '.' || before.is_ascii_alphanumeric())
            && !text[end..].starts_with(|after: char| after == '_' || after.is_ascii_alphanumeric())
    })
}
