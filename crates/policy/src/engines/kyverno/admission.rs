//! Kyverno's admission controller on one request: which rules it gets to, and in what order they count.

use std::sync::Arc;

use super::webhook::{Call, WebhookGate};
use super::{Body, Kyverno};
use crate::RuleVariant;
use crate::evaluator::{CheckResult, EvalContext, Judging, Outcome, PlannedRule, Verdict};

const AFTER_UNKNOWN: &str = "under `applyRules: One` it rests on an earlier rule, which is unknown";

/// A rule that ends its policy under `applyRules: One`.
#[derive(Clone, Copy)]
struct Ending<'a> {
    variant: &'a RuleVariant,
    is_sure: bool,
}

pub(super) fn judge<'a>(rules: &[PlannedRule], eval: &'a EvalContext<'a>, judging: &mut Judging<'a, '_>) {
    let filters = judging.worker.kyverno.filters(&eval.evaluator.settings, eval.view);
    if let Some(registry) = filters.ok().flatten().and_then(|filters| filters.default_registry.as_deref()) {
        eval.default_registry.set(eval.arena.text(registry));
    }
    let gate = WebhookGate::new(filters, eval);
    let mut ending: Option<Ending<'a>> = None;
    for planned in rules {
        let variant = &eval.evaluator.policies.variants[planned.variant];
        let super::Planned { route, is_ordered, ref shortcuts } = planned.state.kyverno;
        if eval.as_scan && !variant.is_in_scan {
            continue;
        }
        let earlier = ending.filter(|ending| Arc::ptr_eq(&ending.variant.policy, &variant.policy));
        let call = gate.call(route, variant);
        let is_filtered = matches!(call, Call::Filtered);
        judging.filtered |= is_filtered;
        let is_wanted = is_ordered || (judging.wanted)(variant.rule_index);
        if earlier.is_some_and(|ending| ending.is_sure) || is_filtered || !is_wanted {
            continue;
        }
        if matches!(call, Call::Made) && shortcuts.settles(planned.variant, &variant.name, eval, judging) {
            continue;
        }
        let verdict = match call {
            Call::Stopped(stop) => Some(gate.stopped(planned.variant, stop)),
            Call::Unmatched if matches!(variant.kyverno_body(), Body::Classic(_)) => None,
            _ => eval.verdict(&Kyverno, planned),
        };
        let Some(mut verdict) = verdict else { continue };
        if is_ordered && !matches!(verdict.outcome, Outcome::Error | Outcome::Skip) {
            ending = Some(Ending { variant, is_sure: verdict.outcome != Outcome::Unknown });
        }
        if matches!(call, Call::Unmatched) && verdict.outcome.is_violation() {
            let skip = CheckResult::new(Outcome::Skip, "the match conditions are not met");
            verdict = Verdict::new(planned.variant, skip, verdict.mode, false);
        }
        if verdict.would_block == Some(true) {
            gate.qualify(&mut verdict, route, call);
        }
        match call {
            Call::Unsure(reason) => verdict.become_unknown(reason),
            _ if earlier.is_some() => verdict.become_unknown(AFTER_UNKNOWN),
            _ => {}
        }
        judging.verdicts.push(verdict);
    }
}
