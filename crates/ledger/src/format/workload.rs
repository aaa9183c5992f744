//! How the rules stand with a workload, to and from its blob.

use foreshadow_admission::reconstruct::next_writes::BreaksOn;
use foreshadow_document::Time;
use foreshadow_policy::results::{Compliance, ContainerOrigin, Effect, EffectKind, FailingContainer, Violation};

use super::messages::Messages;
use super::v2;
use crate::workload::{Blocks, NextWriteStatuses, Slot, Status, Workload};

pub fn encode(workload: &Workload, messages: &mut Messages<'_>) -> anyhow::Result<Vec<u8>> {
    let mut slots = <[Option<v2::Slot<'_>>; 4]>::default();
    for (stored, slot) in slots.iter_mut().zip(&workload.slots) {
        *stored = slot.as_ref().map(|slot| stored_slot(slot, messages)).transpose()?;
    }
    let blocks = workload.blocks.iter().map(stored_blocks).collect();
    serialized(&v2::Workload { owner: workload.owner.as_deref(), slots, blocks })
}

fn serialized(value: &impl serde::Serialize) -> anyhow::Result<Vec<u8>> {
    Ok(postcard::to_extend(value, Vec::with_capacity(1024))?)
}

pub fn decode(blob: &[u8], messages: &mut Messages<'_>) -> anyhow::Result<Workload> {
    let mut stored: v2::Workload<'_> = postcard::from_bytes(blob)?;
    stored.blocks.sort_by_key(|blocks| blocks.rule);
    let mut slots = <[Option<Slot>; 4]>::default();
    for (slot, stored) in slots.iter_mut().zip(stored.slots) {
        *slot = stored.map(|stored| working_slot(stored, messages)).transpose()?;
    }
    let blocks = stored.blocks.into_iter().map(working_blocks).collect();
    Ok(Workload { owner: stored.owner.map(String::from), slots, blocks })
}

pub fn encode_outlook(outlook: &NextWriteStatuses, messages: &mut Messages<'_>) -> anyhow::Result<Vec<u8>> {
    let (mut passed, mut statuses) = (Vec::with_capacity(outlook.statuses.len()), Vec::new());
    for status in &outlook.statuses {
        if is_passed(status) {
            passed.push(status.rule);
        } else {
            statuses.push((status.rule, stored_state(status, messages)?, stored_breaks(status.breaks_on)));
        }
    }
    serialized(&v2::Outlook {
        failing: outlook.failing.clone(),
        sent: outlook.sent.as_ref().map(|(user, time)| (user.as_str(), time.0)),
        passed,
        statuses,
        effects: outlook.effects.iter().map(|it| (it.rule_index as u32, it.kind.name(), it.text.as_str())).collect(),
    })
}

/// An outlook does not age, so its statuses have no time of their own.
pub fn decode_outlook(blob: &[u8], messages: &mut Messages<'_>) -> anyhow::Result<NextWriteStatuses> {
    let v2::Outlook { failing, sent, passed, statuses, effects } = postcard::from_bytes(blob)?;
    let timeless = statuses.into_iter().map(|(rule, state, breaks_on)| v2::Status { rule, time: 0, state, breaks_on });
    let statuses = working_statuses(&[(0, passed)], timeless, messages)?;
    let effect = |(rule, kind, text): (u32, &str, &str)| {
        Some(Effect { rule_index: rule as usize, kind: EffectKind::named(kind)?, text: text.into() })
    };
    let effects = effects.into_iter().filter_map(effect).collect();
    Ok(NextWriteStatuses { failing, sent: sent.map(|(user, time)| (user.into(), Time(time))), statuses, effects })
}

/// Only the rules that the object fails as it stands, which come first.
pub fn decode_failing(outlook: &[u8]) -> postcard::Result<v2::RuleIds> {
    postcard::from_bytes(outlook)
}

const BITS: [BreaksOn; 5] =
    [BreaksOn::EDIT, BreaksOn::NEXT_POD, BreaksOn::SCALE, BreaksOn::RECREATE, BreaksOn::REQUEST];

fn stored_breaks(breaks_on: BreaksOn) -> u8 {
    BITS.into_iter().enumerate().map(|(bit, sort)| u8::from(breaks_on.contains(sort)) << bit).sum()
}

fn working_breaks(bits: u8) -> BreaksOn {
    BITS.into_iter()
        .enumerate()
        .filter(|(bit, _)| bits >> bit & 1 == 1)
        .fold(BreaksOn::NOTHING, |all, (_, sort)| all.and(sort))
}

fn is_passed(status: &Status) -> bool {
    matches!(status.state, Compliance::Pass) && status.breaks_on.is_empty()
}

fn stored_slot<'s>(slot: &'s Slot, messages: &mut Messages<'_>) -> anyhow::Result<v2::Slot<'s>> {
    let (mut passed, mut statuses) = (Vec::<(i64, v2::RuleIds)>::new(), Vec::new());
    for status in &slot.statuses {
        let (rule, time) = (status.rule, status.time.0);
        if !is_passed(status) {
            let (state, breaks_on) = (stored_state(status, messages)?, stored_breaks(status.breaks_on));
            statuses.push(v2::Status { rule, time, state, breaks_on });
        } else if let Some((_, rules)) = passed.last_mut().filter(|last| last.0 == time) {
            rules.push(rule);
        } else {
            passed.push((time, vec![rule]));
        }
    }
    let sent = slot.sent.as_ref().map(|(user, time)| (user.as_str(), time.0));
    Ok(v2::Slot { kind: &slot.kind, name: &slot.name, born: slot.born.0, sent, passed, statuses })
}

fn working_slot(slot: v2::Slot<'_>, messages: &mut Messages<'_>) -> anyhow::Result<Slot> {
    Ok(Slot {
        kind: slot.kind.into(),
        name: slot.name.into(),
        born: Time(slot.born),
        sent: slot.sent.map(|(user, time)| (user.into(), Time(time))),
        statuses: working_statuses(&slot.passed, slot.statuses.into_iter(), messages)?,
        stored_request: None,
    })
}

/// Sorted by rule.
fn working_statuses<'s>(
    passed: &[(i64, v2::RuleIds)],
    stored: impl ExactSizeIterator<Item = v2::Status<'s>>,
    messages: &mut Messages<'_>,
) -> anyhow::Result<Vec<Status>> {
    let mut statuses = Vec::with_capacity(stored.len() + passed.iter().map(|(_, rules)| rules.len()).sum::<usize>());
    for (time, rules) in passed {
        let status = |&rule| Status { rule, time: Time(*time), state: Compliance::Pass, breaks_on: BreaksOn::NOTHING };
        statuses.extend(rules.iter().map(status));
    }
    for v2::Status { rule, time, state, breaks_on } in stored {
        let state = working_state(rule, state, messages)?;
        statuses.push(Status { rule, time: Time(time), state, breaks_on: working_breaks(breaks_on) });
    }
    statuses.sort_by_key(|status| status.rule);
    Ok(statuses)
}

fn stored_state<'s>(status: &'s Status, messages: &mut Messages<'_>) -> anyhow::Result<v2::State<'s>> {
    Ok(match &status.state {
        Compliance::Clear => v2::State::Clear,
        Compliance::Pass => v2::State::Pass,
        Compliance::Excepted(exception) => v2::State::Excepted(exception),
        Compliance::Unknown(reason) => v2::State::Unknown(reason),
        Compliance::Error(message) => v2::State::Error(message),
        Compliance::Fail(violation) => stored_violation(violation, messages.shorten(status.rule, &violation.message)?),
    })
}

fn working_state(rule_id: u32, state: v2::State<'_>, messages: &mut Messages<'_>) -> anyhow::Result<Compliance> {
    Ok(match state {
        v2::State::Clear => Compliance::Clear,
        v2::State::Pass => Compliance::Pass,
        v2::State::Excepted(exception) => Compliance::Excepted(exception.into()),
        v2::State::Unknown(reason) => Compliance::Unknown(reason.into()),
        v2::State::Error(message) => Compliance::Error(message.into()),
        v2::State::Fail { fault: v2::Fault { rule, message, path, container }, shared, others, written_by } => {
            let (message, violations) = (messages.restore(rule_id, shared, message)?, &mut messages.violations);
            let container = container.map(|(name, origin)| (name, working_origin(origin)));
            let mut violation = violations.shared(rule, &message, path, container);
            if !others.is_empty() || !written_by.is_empty() {
                let other = |(name, origin, path): (&str, _, Option<&str>)| FailingContainer {
                    name: name.into(),
                    origin: working_origin(origin),
                    path: path.map(String::from),
                };
                let others = others.into_iter().map(other).collect();
                violation = violations.completed(&violation, others, &written_by);
            }
            Compliance::Fail(violation)
        }
    })
}

fn stored_violation<'v>(violation: &'v Violation, (shared, message): (usize, &'v str)) -> v2::State<'v> {
    let fault = v2::Fault {
        rule: &violation.rule,
        message,
        path: violation.path.as_deref(),
        container: violation.container.as_ref().map(|(name, origin)| (name.as_str(), stored_origin(*origin))),
    };
    let others = violation.others.iter().map(|it| (it.name.as_str(), stored_origin(it.origin), it.path.as_deref()));
    v2::State::Fail {
        fault,
        shared,
        others: others.collect(),
        written_by: violation.written_by.iter().map(String::as_str).collect(),
    }
}

fn stored_origin(origin: ContainerOrigin) -> v2::ContainerOrigin {
    match origin {
        ContainerOrigin::Declared => v2::ContainerOrigin::Declared,
        ContainerOrigin::Injected => v2::ContainerOrigin::Injected,
        ContainerOrigin::Debug => v2::ContainerOrigin::Debug,
    }
}

fn working_origin(origin: v2::ContainerOrigin) -> ContainerOrigin {
    match origin {
        v2::ContainerOrigin::Declared => ContainerOrigin::Declared,
        v2::ContainerOrigin::Injected => ContainerOrigin::Injected,
        v2::ContainerOrigin::Debug => ContainerOrigin::Debug,
    }
}

fn stored_blocks(blocks: &Blocks) -> v2::Blocks<'_> {
    let users = blocks.users.iter().map(AsRef::as_ref).collect();
    v2::Blocks { rule: blocks.rule, last: blocks.last.0, users, hours: blocks.hours.to_vec() }
}

fn working_blocks(blocks: v2::Blocks<'_>) -> Blocks {
    let users = blocks.users.into_iter().map(Into::into).collect();
    Blocks { rule: blocks.rule, last: Time(blocks.last), users, hours: blocks.hours.into() }
}
