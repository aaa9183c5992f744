//! Memory and the step budget of one request's evaluation.

use std::any::Any;
use std::cell::Cell;
use std::fmt::{self, Write};
use std::sync::Arc;

use bumpalo::Bump;
use bumpalo::collections::{String as BumpString, Vec as BumpVec};
use elsa::FrozenVec;

use super::{Doc, Entry, Res, Special, Stop, Value};

/// Everything allocated here lives until [`Arena::reset`]. No destructor runs, except for what is held or kept.
pub struct Arena {
    bump: Bump,
    held: FrozenVec<Arc<Doc>>,
    kept: FrozenVec<Box<dyn Any>>,
    exhausted: Cell<bool>,
    limit: u64,
    left: Cell<u64>,
}

impl Default for Arena {
    fn default() -> Self {
        Self::new(Self::DEFAULT_STEPS)
    }
}

impl Arena {
    pub const DEFAULT_STEPS: u64 = 1_000_000;
    const KEPT_BYTES: usize = 4 << 20;

    pub fn new(steps: u64) -> Self {
        Self {
            bump: Bump::new(),
            held: FrozenVec::new(),
            kept: FrozenVec::new(),
            exhausted: Cell::new(false),
            limit: steps,
            left: Cell::new(steps),
        }
    }

    pub fn reset(&mut self) {
        if self.bump.allocated_bytes() > Self::KEPT_BYTES {
            self.bump = Bump::new();
        }
        self.bump.reset();
        self.held.as_mut().clear();
        self.kept.as_mut().clear();
    }

    /// Gives the next evaluation the whole budget.
    #[inline]
    pub fn refill(&self) {
        self.left.set(self.limit);
        self.exhausted.set(false);
    }

    /// Pays for work or memory: about one step per element visited or made, or per 16 bytes of text made.
    #[inline]
    pub fn step(&self, steps: usize) -> Res<'_, ()> {
        let left = self.left.get().checked_sub(steps as u64);
        self.left.set(left.unwrap_or(0));
        if left.is_none() {
            self.exhausted.set(true);
            return Err(Stop::Limit);
        }
        Ok(())
    }

    #[inline]
    pub fn steps_left(&self) -> usize {
        self.left.get() as usize
    }

    /// An error if any step of this evaluation was refused, whoever caught that.
    #[inline]
    pub fn check_limit(&self) -> Res<'_, ()> {
        if self.exhausted.get() { Err(Stop::Limit) } else { Ok(()) }
    }

    /// Runs some work on a budget of its own.
    pub fn aside<T>(&self, work: impl FnOnce() -> T) -> T {
        let (left, exhausted) = (self.left.get(), self.exhausted.get());
        self.refill();
        let result = work();
        self.left.set(left);
        self.exhausted.set(exhausted);
        result
    }

    /// Keeps something that needs its destructor, such as an expression compiled for this request.
    pub fn keep<T: Any>(&self, value: T) -> &T {
        self.kept.push_get(Box::new(value)).downcast_ref().expect("it has the type that it was put in with")
    }

    pub fn bump(&self) -> &Bump {
        &self.bump
    }

    pub fn hold(&self, doc: Arc<Doc>) -> &Doc {
        self.held.push_get(doc)
    }

    pub fn text(&self, text: &str) -> &str {
        self.bump.alloc_str(text)
    }

    pub fn format(&self, arguments: fmt::Arguments<'_>) -> &str {
        let mut text = self.string();
        // Writing to memory cannot fail.
        let _ = text.write_fmt(arguments);
        text.into_bump_str()
    }

    pub fn concat(&self, parts: &[&str]) -> &str {
        let mut text = self.string_with_capacity(parts.iter().map(|part| part.len()).sum());
        parts.iter().filter(|part| !part.is_empty()).for_each(|part| text.push_str(part));
        text.into_bump_str()
    }

    pub fn error(&self, arguments: fmt::Arguments<'_>) -> Stop<'_> {
        Stop::Error(self.format(arguments))
    }

    pub fn unknown(&self, arguments: fmt::Arguments<'_>) -> Stop<'_> {
        Stop::Unknown(self.format(arguments))
    }

    pub fn string(&self) -> BumpString<'_> {
        BumpString::new_in(&self.bump)
    }

    #[inline]
    pub fn string_with_capacity(&self, bytes: usize) -> BumpString<'_> {
        BumpString::with_capacity_in(bytes, &self.bump)
    }

    pub fn vec<T>(&self) -> BumpVec<'_, T> {
        BumpVec::new_in(&self.bump)
    }

    pub fn list<'a>(&'a self, items: impl IntoIterator<Item = Value<'a>>) -> Value<'a> {
        Value::List(BumpVec::from_iter_in(items, &self.bump).into_bump_slice())
    }

    pub fn special<'a>(&'a self, value: Special<'a>) -> Value<'a> {
        Value::Special(self.bump.alloc(value))
    }

    /// A map with distinct keys. An entry whose value is a stop is a hole.
    pub fn map<'a>(&'a self, entries: impl IntoIterator<Item = (&'a str, Res<'a, Value<'a>>)>) -> Value<'a> {
        let entries = entries.into_iter().map(|(key, value)| Entry { key: Value::Str(key), value });
        Value::Map(BumpVec::from_iter_in(entries, &self.bump).into_bump_slice())
    }
}
