//! The operators of Kyverno's conditions.
//!
//! The key's type picks the comparison, and a pair of types that does not fit is false, often under the opposite
//! operator too. A whole float and an integer are alike.

mod compare;
mod membership;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

use foreshadow_document::{Arena, Res, Value};

use super::glob;
use super::release::{Change, Release};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equals,
    NotEquals,
    In,
    NotIn,
    AnyIn,
    AllIn,
    AnyNotIn,
    AllNotIn,
    GreaterThan,
    GreaterThanOrEquals,
    LessThan,
    LessThanOrEquals,
    DurationGreaterThan,
    DurationGreaterThanOrEquals,
    DurationLessThan,
    DurationLessThanOrEquals,
}

impl Operator {
    pub const NAMES: &'static [(&'static str, Operator)] = &[
        ("Equals", Operator::Equals),
        ("NotEquals", Operator::NotEquals),
        ("AnyIn", Operator::AnyIn),
        ("AllIn", Operator::AllIn),
        ("AnyNotIn", Operator::AnyNotIn),
        ("AllNotIn", Operator::AllNotIn),
        ("GreaterThan", Operator::GreaterThan),
        ("GreaterThanOrEquals", Operator::GreaterThanOrEquals),
        ("LessThan", Operator::LessThan),
        ("LessThanOrEquals", Operator::LessThanOrEquals),
        ("Equal", Operator::Equals),
        ("NotEqual", Operator::NotEquals),
        ("In", Operator::In),
        ("NotIn", Operator::NotIn),
        ("DurationGreaterThan", Operator::DurationGreaterThan),
        ("DurationGreaterThanOrEquals", Operator::DurationGreaterThanOrEquals),
        ("DurationLessThan", Operator::DurationLessThan),
        ("DurationLessThanOrEquals", Operator::DurationLessThanOrEquals),
    ];

    /// [`Operator::holds`], with what later releases changed.
    #[inline]
    pub fn holds_in<'a>(self, release: Release, key: Value<'a>, value: Value<'a>, arena: &'a Arena) -> Res<'a, bool> {
        if self == Operator::NotEquals && !key.is_null() && release.has(Change::NotEqualsAcrossTypes) {
            return Ok(compare::equal(key, value, arena)? != Some(true));
        }
        self.holds(key, value, arena)
    }

    fn holds<'a>(self, key: Value<'a>, value: Value<'a>, arena: &'a Arena) -> Res<'a, bool> {
        use Operator::*;
        let order = |test: fn(Ordering) -> bool| Ok(compare::order(key, value).is_some_and(test));
        let duration = |test: fn(Ordering) -> bool| Ok(compare::duration_order(key, value).is_some_and(test));
        match self {
            Equals => Ok(compare::equal(key, value, arena)? == Some(true)),
            NotEquals => Ok(compare::equal(key, value, arena)? == Some(false)),
            In | NotIn | AnyIn | AllIn | AnyNotIn | AllNotIn => membership::holds(self, key, value, arena),
            GreaterThan => order(Ordering::is_gt),
            GreaterThanOrEquals => order(Ordering::is_ge),
            LessThan => order(Ordering::is_lt),
            LessThanOrEquals => order(Ordering::is_le),
            DurationGreaterThan => duration(Ordering::is_gt),
            DurationGreaterThanOrEquals => duration(Ordering::is_ge),
            DurationLessThan => duration(Ordering::is_lt),
            DurationLessThanOrEquals => duration(Ordering::is_le),
        }
    }
}

/// Matches a glob, and pays for the backtracking that a `*` may cause.
#[inline(always)]
fn matches<'a>(pattern: &str, text: &str, arena: &'a Arena) -> Res<'a, bool> {
    let cost = pattern.len().saturating_mul(text.len()) / 1024;
    if cost > 0 && pattern.contains('*') {
        arena.step(cost)?;
    }
    Ok(glob::matches(pattern, text))
}
