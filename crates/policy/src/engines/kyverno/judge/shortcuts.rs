//! What a plan settles about a rule beforehand, so that most requests are spared most of its work.

use std::sync::Arc;

use foreshadow_document::{Arena, Value};
use foreshadow_lang::pattern::{Bits, Screen};

use super::patterns;
use crate::engines::kyverno::Body;
use crate::engines::kyverno::rule::{Check, ClassicRule, Condition};
use crate::evaluator::{CheckResult, EvalContext, Evaluator, Judging, PlannedRule, Target, Verdict};
use crate::set::{Mode, RuleVariant};

#[derive(Default)]
pub(crate) struct Shortcuts {
    /// Known if it has none, or they ask only about the operation.
    pub preconditions_hold: Option<bool>,
    screening: Option<Screening>,
    /// Set if nothing but its patterns bears on its verdict.
    plain_mode: Option<Mode>,
}

struct Screening {
    /// Shared with the rule's neighbours.
    screen: Arc<Screen>,
    /// Of its own patterns.
    bits: Bits,
    is_any: bool,
}

/// The last screen that a request has been through, by its address, and the patterns that it passed.
pub(crate) type Screened = std::cell::Cell<(usize, Bits)>;

impl Shortcuts {
    pub fn add_to(rules: &mut [PlannedRule], target: Target<'_>, evaluator: &Evaluator) {
        let (mut screens, mut places) = (Vec::<Screen>::new(), Vec::new());
        for (index, planned) in rules.iter_mut().enumerate() {
            let variant = &evaluator.policies.variants[planned.variant];
            let Body::Classic(rule) = variant.kyverno_body() else { continue };
            let preconditions_hold = preconditions_hold(rule, target, evaluator);
            let plain_mode =
                plain_mode(variant, rule, target).filter(|_| planned.certain && preconditions_hold == Some(true));
            planned.state.kyverno.shortcuts = Shortcuts { preconditions_hold, screening: None, plain_mode };
            if let Some(patterns) = rule.logic.check.fixed_patterns() {
                let is_any = matches!(rule.logic.check, Check::AnyPattern(_));
                let bits = screens.last_mut().and_then(|screen| screen.add(patterns));
                let bits = bits.or_else(|| screens.push_mut(Screen::default()).add(patterns));
                places.extend(bits.map(|bits| (index, screens.len() - 1, bits, is_any)));
            }
        }
        let screens: Vec<_> = screens.into_iter().map(Arc::new).collect();
        for (index, screen, bits, is_any) in places {
            rules[index].state.kyverno.shortcuts.screening =
                Some(Screening { screen: screens[screen].clone(), bits, is_any });
        }
    }

    /// The result, if the request's object is sure to pass the pattern, or one of an `anyPattern`.
    #[inline(always)]
    pub fn pass<'a>(&self, name: &str, eval: &EvalContext<'a>) -> Option<CheckResult<'a>> {
        let screening = self.screening.as_ref().filter(|screening| screening.is_passed(eval))?;
        Some(patterns::passed(eval, name, screening.is_any.then_some(0)))
    }

    /// Adds the whole verdict if the screen tells it, and says whether it did.
    #[inline(always)]
    pub fn settles<'a>(
        &self,
        variant: usize,
        name: &str,
        eval: &EvalContext<'a>,
        judging: &mut Judging<'a, '_>,
    ) -> bool {
        let Some(mode) = self.plain_mode else { return false };
        let Some(result) = self.pass(name, eval) else { return false };
        judging.verdicts.push(Verdict::new(variant, result, mode, false));
        true
    }
}

impl Screening {
    #[inline(always)]
    fn is_passed(&self, eval: &EvalContext<'_>) -> bool {
        let Self { screen, bits, .. } = self;
        let (last, address) = (&eval.engines.kyverno.screened, Arc::as_ptr(screen).addr());
        if last.get().0 != address {
            let object = Some(eval.request.object.value()).filter(|object| !object.is_null());
            last.set((address, object.map_or(0, |object| screen.passed(object))));
        }
        // The message names the first that passes, and the screen may miss one.
        let counted = if eval.describe_all { bits & bits.wrapping_neg() } else { *bits };
        last.get().1 & counted != 0
    }
}

fn plain_mode(variant: &RuleVariant, rule: &ClassicRule, target: Target<'_>) -> Option<Mode> {
    let is_plain = variant.exceptions.is_empty()
        && rule.spec.conditions.is_empty()
        && rule.action.overrides().is_empty()
        && !(rule.spec.first_only || rule.spec.emit_warning)
        && !rule.scope.is_copy_for_namesake(target.gvk.group, target.gvk.kind);
    is_plain.then_some(if rule.action.enforces() { Mode::Enforce } else { Mode::Audit })
}

fn preconditions_hold(rule: &ClassicRule, target: Target<'_>, evaluator: &Evaluator) -> Option<bool> {
    let Some(conditions) = &rule.logic.preconditions else { return Some(true) };
    let (arena, release) = (Arena::default(), evaluator.settings.kyverno_release());
    let holds = |Condition { key, operator, value, message }: &Condition| {
        let value = value.constant().filter(|_| message.is_none() && key.is_text_at(&["request", "operation"]))?;
        operator.holds_in(release, Value::Str(target.operation.name()), value, &arena).ok()
    };
    // A context entry may take the name `request`, or err.
    (rule.logic.context.is_empty() && conditions.any.is_none()).then_some(())?;
    conditions.all.iter().try_fold(true, |all, condition| Some(holds(condition)? && all))
}
