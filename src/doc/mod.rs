//! Documents and the values that every policy language reads from them.
//!
//! What the log does not tell is never a value. It is a hole, and touching it gives [`Stop::Unknown`].

mod arena;
mod document;
pub mod json;
pub mod redact;
pub mod scan;
mod special;
mod stop;
pub mod tree;
mod value;

pub use arena::Arena;
pub use document::{Doc, Draft, Parser, Unparsed};
pub use special::Special;
pub use stop::{Res, Stop, all, any};
pub use value::{Entry, List, Map, Value};
