//! `pattern` and `anyPattern`, with Kyverno's messages.

use bumpalo::collections::Vec as BumpVec;
use foreshadow_document::Value;
use foreshadow_lang::pattern::{Outcome as Matched, Pattern};

use super::check::Run;
use super::{CheckResult, Outcome, conditions};
use crate::engines::kyverno::rule::Patterns;
use crate::evaluator::EvalContext;

#[inline]
pub(super) fn check<'a>(run: &Run<'a>, patterns: &'a Patterns, several: bool) -> Option<CheckResult<'a>> {
    let arena = run.scope.eval.arena;
    let patterns = match patterns {
        Patterns::Fixed(patterns) => patterns,
        Patterns::Varying(template) => {
            match template.render(&run.scope).and_then(|value| Pattern::compile_all(value, several)) {
                Ok(patterns) => arena.keep(patterns),
                Err(stop) => return Some(run.stopped("variable substitution failed", stop)),
            }
        }
    };
    let element = run.element.filter(|element| element.as_map().is_some_and(|map| map.is_empty() != Ok(true)));
    let resource = element.or_else(|| Some(run.scope.object()).filter(|object| !object.is_null()))?;
    let mut result = match patterns.first().filter(|_| !several) {
        Some(pattern) => one(run, pattern, resource),
        None => any(run, patterns, resource),
    };
    if let (Some(element), Some(path)) = (element, result.path) {
        result.path = run.scope.object().path_to(element).map(|start| arena.concat(&[&start, path]));
    }
    Some(result)
}

/// `index` is that of the one among an `anyPattern`.
#[inline(always)]
pub(super) fn passed<'a>(eval: &EvalContext<'a>, name: &str, index: Option<usize>) -> CheckResult<'a> {
    let message = match index {
        _ if !eval.describe_all => "",
        None => eval.arena.concat(&["validation rule '", name, "' passed."]),
        Some(index) => eval.arena.format(format_args!("validation rule '{name}' anyPattern[{index}] passed.")),
    };
    CheckResult::new(Outcome::Pass, message)
}

fn one<'a>(run: &Run<'a>, pattern: &Pattern, resource: Value<'a>) -> CheckResult<'a> {
    let (eval, name) = (run.scope.eval, run.name);
    let detail = || match pattern.check(resource, run.pins, true) {
        Ok(Matched::Skip { detail } | Matched::Fail { detail, .. } | Matched::Error { detail }) => detail,
        _ => "",
    };
    match pattern.check(resource, run.pins, false) {
        Ok(Matched::Pass) => passed(eval, name, None),
        Ok(Matched::Skip { .. }) => CheckResult::new(Outcome::Skip, if eval.describe_all { detail() } else { "" }),
        Ok(Matched::Fail { path, .. }) => CheckResult {
            path: Some(path),
            ..CheckResult::new(Outcome::Fail, worded(run, &["rule ", name, " failed at path ", path], detail))
        },
        Ok(Matched::Error { .. }) => {
            CheckResult::new(Outcome::Error, worded(run, &["rule ", name, " execution error: ", detail()], detail))
        }
        Err(stop) => run.stopped("failed to match the pattern", stop),
    }
}

fn any<'a>(run: &Run<'a>, patterns: &[Pattern], resource: Value<'a>) -> CheckResult<'a> {
    let (eval, name) = (run.scope.eval, run.name);
    let mut outcomes = BumpVec::with_capacity_in(patterns.len(), eval.arena.bump());
    for (index, pattern) in patterns.iter().enumerate() {
        match pattern.check(resource, run.pins, false) {
            Ok(Matched::Pass) => return passed(eval, name, Some(index)),
            Ok(Matched::Error { .. }) => outcomes.push(pattern.check(resource, run.pins, true)),
            Ok(Matched::Skip { .. }) if eval.describe_all => outcomes.push(pattern.check(resource, run.pins, true)),
            other => outcomes.push(other),
        }
    }
    if let Some(stop) = outcomes.iter().find_map(|outcome| outcome.err()) {
        return run.stopped("failed to match the pattern", stop);
    }
    let failed = outcomes.iter().any(|outcome| !matches!(outcome, Ok(Matched::Skip { .. })));
    let (mut text, mut first_path) = (eval.arena.string_with_capacity(512), None);
    for (index, outcome) in outcomes.iter().flatten().enumerate() {
        let (what, detail) = match *outcome {
            Matched::Fail { path, .. } => {
                first_path = first_path.or(Some(path));
                ("] failed at path ", path)
            }
            Matched::Error { detail } => ("] failed: ", detail),
            Matched::Skip { detail } if !failed => ("] skipped: ", detail),
            _ => continue,
        };
        let opening = if text.is_empty() { "rule " } else { " rule " };
        text.extend([opening, name, "[", itoa::Buffer::new().format(index), what, detail]);
    }
    let text = text.into_bump_str();
    match (failed, patterns.is_empty()) {
        (true, _) => CheckResult { path: first_path, ..CheckResult::new(Outcome::Fail, worded(run, &[text], || text)) },
        (false, false) => CheckResult::new(Outcome::Skip, text),
        (false, true) => CheckResult::new(Outcome::Pass, &run.rule.message.text),
    }
}

/// The rule's own message, then what failed.
fn worded<'a>(run: &Run<'a>, cause: &[&str], detail: impl Fn() -> &'a str) -> &'a str {
    let (arena, own) = (run.scope.eval.arena, &run.rule.message);
    let Some(message) = conditions::render(own, &run.scope).map(|value| conditions::as_text(value, &run.scope)) else {
        return arena.concat(&[
            "validation error: variables substitution error in rule ",
            run.name,
            " execution error: ",
            detail(),
        ]);
    };
    let stop = if own.text.is_empty() {
        ""
    } else if message.ends_with('.') {
        " "
    } else {
        ". "
    };
    let mut parts = ["validation error: ", message, stop, "", "", "", ""];
    parts[3..3 + cause.len()].copy_from_slice(cause);
    arena.concat(&parts)
}
