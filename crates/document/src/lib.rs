//! Documents, and the values that every policy language reads from them.
//!
//! A [`Doc`] is one immutable JSON document, made by the [`Parser`] or from a [`tree`], and changed through a
//! [`Draft`].
//! A [`Value`] points into a `Doc`, or into the [`Arena`] that holds what one request's evaluation computes.
//!
//! What the log does not tell is never a value. It is a hole, and reading it gives [`Stop::Unknown`]. [`all`] and
//! [`any`] let a known answer outweigh that.
//!
//! Beside them are the words that every other crate shares: [`Time`], [`Kind`], and the shape of Pods in [`pod`].

mod arena;
mod document;
pub mod json;
mod kind;
pub mod pod;
pub mod redact;
pub mod scan;
mod special;
mod stop;
mod text;
mod time;
pub mod tree;
mod unquote;
mod value;

pub use arena::Arena;
pub use document::{Doc, Draft, Name, Parser, Unparsed, is_same_text};
pub use kind::{Kind, group_of};
pub use special::Special;
pub use stop::{Res, Stop, all, any};
pub use text::shortened;
pub use time::{Time, span};
pub use value::{Entry, List, Map, Value};
