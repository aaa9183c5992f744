//! What a state holds on disk, in types of its own.
//!
//! No working type is ever serialized, so renaming or reordering one cannot change what a state means. A released
//! format's file never changes: the next format reuses the types that it keeps, and [`migrate`] rewrites the rest.
//! The other files convert between the current format and the working types.

pub mod access;
pub mod counts;
#[cfg(test)]
mod golden;
pub mod identity;
pub mod manifest;
pub mod messages;
pub mod migrate;
pub mod notes;
pub mod object;
pub mod request;
pub mod sources;
mod v1;
pub mod v2;
pub mod workload;

use foreshadow_policy::results::Part;
pub use v2::{TABLES, VERSION};

/// Of the request that is kept for one part of a workload.
pub fn request_id(workload_id: i64, part: Part) -> i64 {
    4 * workload_id + part as i64
}

/// The key of an object or, with `generated`, of a family of them. No group, kind or namespace holds a slash.
pub fn key(group: &str, kind: &str, namespace: &str, name: &str, generated: bool) -> String {
    [namespace, kind, group, if generated { "*" } else { "" }, name].join("/")
}

/// Namespace, kind, group, `*` or nothing, and name.
pub fn key_parts(key: &str) -> [&str; 5] {
    let mut parts = key.splitn(5, '/');
    [(); 5].map(|()| parts.next().unwrap_or_default())
}
