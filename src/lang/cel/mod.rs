//! CEL as Kubernetes and Kyverno configure it: the `cel` crate's parser, compiled to a tree of nodes over [`Value`].

mod arithmetic;
mod compile;
mod comprehension;
mod function;
mod library;
mod literal;
mod node;
mod operators;
mod optional;
mod path;
mod remote;
mod standard;
mod syntax;
#[cfg(test)]
pub(super) mod testing;
#[cfg(test)]
mod tests;
mod time;

use super::shared::Shared;
use crate::audit::Time;
use crate::doc::{Arena, Res, Stop, Value};

/// Whose libraries an expression may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Kubernetes,
    Kyverno,
}

/// The variables that a policy's engine provides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Global {
    Object,
    OldObject,
    Request,
    Params,
    NamespaceObject,
    Exceptions,
}

/// What an expression may name.
pub struct Declarations<'d> {
    pub dialect: Dialect,
    pub globals: &'d [Global],
    /// The names under `variables`, in the order of [`Activation::variable`].
    pub variables: &'d [String],
}

/// What the expressions of every rule have found in one request.
#[derive(Default)]
pub struct Results<'a>(Shared<'a, optional::Found<'a>>);

/// The values of those names, for one request.
pub trait Activation<'a> {
    fn arena(&self) -> &'a Arena;
    fn results(&self) -> &Results<'a>;
    /// The event's time.
    fn now(&self) -> Time;
    fn global(&self, name: Global) -> Res<'a, Value<'a>>;
    fn variable(&self, index: usize) -> Res<'a, Value<'a>>;
    /// An object, or without a name a List, as the API server would have answered at the event.
    fn lookup(&self, api_version: &str, resource: &str, namespace: &str, name: Option<&str>) -> Res<'a, Value<'a>>;
}

#[derive(Debug)]
pub struct CompileError {
    /// In bytes, from the start of the expression.
    pub offset: usize,
    pub message: String,
}

#[derive(Debug)]
pub struct Program {
    text: Box<str>,
    root: node::Node,
}

impl Program {
    /// Deep expressions need the large stack on which policies are loaded.
    pub fn compile(text: &str, declarations: &Declarations<'_>) -> Result<Program, CompileError> {
        Ok(Program { text: text.into(), root: compile::compile(text, declarations)? })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn eval<'a>(&'a self, activation: &dyn Activation<'a>) -> Res<'a, Value<'a>> {
        let scope = node::Scope::new(activation);
        self.root.eval(&scope).map_err(|stop| match stop {
            Stop::NoSuchKey(key) => Stop::Error(scope.arena.concat(&["no such key: ", key])),
            other => other,
        })
    }
}
