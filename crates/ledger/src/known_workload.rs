//! All that a state knows of one workload, and whether it stands in the way of a rule.

use foreshadow_admission::reconstruct::next_writes::BreaksOn;
use foreshadow_document::Time;
use foreshadow_policy::results::{Compliance, Effect, Part, Violation, WorkloadId};

use super::workload::{Blocks, NextWriteStatuses, Slot, Status, Workload};

pub struct KnownWorkload {
    pub id: WorkloadId,
    pub live: bool,
    /// What its requests have shown.
    pub workload: Workload,
    /// What the rules say of the next writes of its objects, less what only repeats an earlier object. `None` if none
    /// has been judged: its latest requests then speak for it.
    pub foreseen: Option<Vec<Slot>>,
    /// What the candidates' mutations do to those writes: for each rule, the first of each kind.
    pub effects: Vec<Effect>,
}

/// A workload that stands in the way of one rule.
#[derive(Clone, Copy)]
pub struct Blocker<'e> {
    pub known: &'e KnownWorkload,
    pub slot: &'e Slot,
    /// `None` where the rule gives an error.
    pub violation: Option<&'e Violation>,
    pub message: &'e str,
    pub blocks: Option<&'e Blocks>,
    pub breaks_on: BreaksOn,
}

impl<'e> Blocker<'e> {
    pub fn id(&self) -> &'e WorkloadId {
        &self.known.id
    }

    pub fn owner(&self) -> Option<&'e str> {
        self.known.workload.owner.as_deref()
    }

    /// Those that would have been blocked within the window.
    pub fn requests(&self) -> u64 {
        self.blocks.map_or(0, Blocks::requests)
    }

    pub fn last_seen(&self) -> Option<Time> {
        self.blocks.map(|blocks| blocks.last).max(self.slot.sent.as_ref().map(|sent| sent.1))
    }

    pub fn state(&self) -> &'static str {
        if self.known.live { "live" } else { "gone" }
    }

    /// The writes that would be refused, for people.
    pub fn breaks(&self) -> String {
        self.breaks_on.names().join(", ")
    }

    pub fn users(&self) -> Vec<&'e str> {
        match self.blocks {
            Some(blocks) => blocks.users.iter().map(AsRef::as_ref).collect(),
            None => self.slot.sent.iter().map(|sent| sent.0.as_str()).collect(),
        }
    }
}

/// One result that tells how a rule stands with a workload.
#[derive(Clone, Copy)]
pub struct RuleStatement<'e> {
    /// `None` for the next writes of an object.
    pub part: Option<Part>,
    pub slot: &'e Slot,
    pub state: &'e Compliance,
    pub breaks_on: BreaksOn,
}

impl KnownWorkload {
    /// Adds the next writes of one of its live objects, whose statuses are by rule id and sorted.
    pub(super) fn add_outlook(
        &mut self,
        kind: &str,
        name: &str,
        NextWriteStatuses { sent, mut statuses, effects, .. }: NextWriteStatuses,
    ) {
        // It is there, so it need not come back.
        for slot in self.workload.slots.iter_mut().flatten().filter(|slot| slot.kind == kind && slot.name == name) {
            let returns = BreaksOn::RECREATE.and(BreaksOn::NEXT_POD);
            slot.statuses.iter_mut().for_each(|status| status.breaks_on = status.breaks_on.without(returns));
        }
        let (foreseen, is_own) = (self.foreseen.get_or_insert_default(), kind == self.id.kind && name == self.id.name);
        for effect in effects {
            match self.effects.iter_mut().find(|held| (held.rule_index, held.kind) == (effect.rule_index, effect.kind))
            {
                Some(held) if is_own => *held = effect,
                Some(_) => {}
                None => self.effects.push(effect),
            }
        }
        let repeats = |status: &Status, held: &Status| match (&status.state, &held.state) {
            (Compliance::Excepted(key), Compliance::Excepted(other)) => key == other,
            (Compliance::Pass, _) => true,
            (state, other) => state.gravity() == other.gravity() && held.breaks_on.contains(status.breaks_on),
        };
        statuses.retain(|it| {
            is_own || !foreseen.iter().filter_map(|slot| slot.state(it.rule)).any(|held| repeats(it, held))
        });
        if !statuses.is_empty() {
            let slot = Slot {
                kind: kind.into(),
                name: name.into(),
                born: Time::default(),
                sent,
                statuses,
                stored_request: None,
            };
            foreseen.insert(if is_own { 0 } else { foreseen.len() }, slot);
        }
    }

    /// The id of each rule that has judged it, once.
    pub fn rules(&self) -> impl Iterator<Item = u32> + use<> {
        self.workload.rules(self.foreseen.as_deref().unwrap_or_default())
    }

    /// The results of a rule that count for this workload: the next writes, then the requests that will be sent again.
    pub fn statements(&self, rule_id: u32) -> impl Iterator<Item = RuleStatement<'_>> + Clone {
        let foreseen = self.foreseen.as_ref().filter(|_| self.live);
        let next = foreseen.into_iter().flatten().filter_map(move |slot| {
            slot.state(rule_id).map(|it| RuleStatement { part: None, slot, state: &it.state, breaks_on: it.breaks_on })
        });
        let requests =
            self.workload.states(rule_id).filter_map(move |(part, slot, Status { state, breaks_on, .. })| {
                let counts = foreseen.is_none() || part == Part::Action;
                let breaks_on =
                    if counts && breaks_on.is_empty() { self.presumed(rule_id, part, state) } else { *breaks_on };
                (counts || !breaks_on.is_empty()).then_some(RuleStatement { part: Some(part), slot, state, breaks_on })
            });
        next.chain(requests)
    }

    /// What breaks, going by a request alone. A workload that is gone counts if one in the window would have been
    /// blocked.
    fn presumed(&self, rule_id: u32, part: Part, state: &Compliance) -> BreaksOn {
        let is_due = self.live || self.workload.blocks_of(rule_id).is_some();
        match (state, part) {
            (Compliance::Fail(_), _) if is_due => {}
            (Compliance::Error(_), _) if is_due && !self.live => {}
            _ => return BreaksOn::NOTHING,
        }
        match part {
            Part::Own => BreaksOn::RECREATE,
            Part::NewestPod | Part::Between => BreaksOn::NEXT_POD,
            Part::Action => BreaksOn::REQUEST,
        }
    }

    pub fn blocker(&self, rule_id: u32) -> Option<Blocker<'_>> {
        let breaking = self.statements(rule_id).filter(|statement| !statement.breaks_on.is_empty());
        let RuleStatement { slot, state, .. } = breaking.clone().next()?;
        let (violation, message) = match state {
            Compliance::Fail(violation) => (Some(&**violation), violation.message.as_str()),
            Compliance::Error(message) => (None, message.as_str()),
            _ => return None,
        };
        let breaks_on = breaking.fold(BreaksOn::NOTHING, |all, statement| all.and(statement.breaks_on));
        Some(Blocker { known: self, slot, violation, message, blocks: self.workload.blocks_of(rule_id), breaks_on })
    }

    /// The workload is live, and the rule has judged it or a write that will come of it.
    pub(super) fn is_judged(&self, rule_id: u32) -> bool {
        let is_version = |part| part != Part::Action;
        self.live
            && (self.statements(rule_id).any(|it| it.part.is_none())
                || self.workload.states(rule_id).any(|it| is_version(it.0)))
    }

    /// Why the rule's result for a live workload is not known.
    pub fn doubt(&self, rule_id: u32) -> Option<&str> {
        let mut statements =
            self.statements(rule_id).filter(|statement| self.live && statement.part != Some(Part::Action));
        statements.find_map(|statement| match statement.state {
            Compliance::Unknown(why) | Compliance::Error(why) if statement.breaks_on.is_empty() => Some(why.as_str()),
            _ => None,
        })
    }

    /// The exceptions that excuse it, if it is live.
    pub(super) fn exceptions(&self) -> impl Iterator<Item = &String> {
        let slots = self.workload.slots.iter().flatten().chain(self.foreseen.iter().flatten()).filter(|_| self.live);
        slots
            .flat_map(|slot| &slot.statuses)
            .filter_map(|it| if let Compliance::Excepted(key) = &it.state { Some(key) } else { None })
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        let of_slot = |slot: &Slot| size_of::<Slot>() + size_of_val(slot.statuses.as_slice());
        self.workload.bytes() + self.foreseen.iter().flatten().map(of_slot).sum::<usize>()
    }
}
