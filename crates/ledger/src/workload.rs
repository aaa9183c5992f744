//! How each rule stands with one workload. The same type holds a checkpoint's update and the stored whole.

use std::sync::Arc;

use compact_str::CompactString;
use foreshadow_admission::reconstruct::Request;
use foreshadow_admission::reconstruct::next_writes::BreaksOn;
use foreshadow_document::Time;
use foreshadow_policy::results::{Compliance, Effect, Part};
use smallvec::SmallVec;

use super::by_rule::locate;

/// How many users are kept per rule.
const USERS: usize = 5;

#[derive(Clone, Debug, Default)]
pub struct Workload {
    pub owner: Option<String>,
    /// By [`Part`].
    pub slots: [Option<Slot>; 4],
    /// Sorted by rule.
    pub blocks: Vec<Blocks>,
}

/// The latest results for one part of a workload.
#[derive(Clone, Debug)]
pub struct Slot {
    pub kind: CompactString,
    pub name: CompactString,
    pub born: Time,
    /// Who last sent it, and when; `None` if it was only swept.
    pub sent: Option<(String, Time)>,
    /// Sorted by rule.
    pub statuses: Vec<Status>,
    /// The request to keep, if a rule has something against it or it is all that is left of a deleted object.
    pub(super) stored_request: Option<Arc<Request>>,
}

#[derive(Clone, Debug)]
pub struct Status {
    pub rule: u32,
    pub time: Time,
    pub state: Compliance,
    /// The writes to come that the rule would refuse.
    pub breaks_on: BreaksOn,
}

/// How the rules stand with the next writes of one object.
#[derive(Clone, Debug)]
pub struct NextWriteStatuses {
    /// Who last changed the object, and when.
    pub sent: Option<(String, Time)>,
    /// Sorted by rule.
    pub statuses: Vec<Status>,
    /// The rules that it fails as it stands, sorted.
    pub failing: Vec<u32>,
    pub effects: Vec<Effect>,
}

/// The requests of a workload that one rule would have rejected.
#[derive(Clone, Debug)]
pub struct Blocks {
    pub rule: u32,
    /// The last that it would have, or might have.
    pub last: Time,
    pub users: SmallVec<[Arc<str>; 1]>,
    /// Sorted by hour.
    pub hours: SmallVec<[(i32, u32); 2]>,
}

/// What became of a slot when an update was merged into it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Absorbed {
    /// The update was of an older object.
    Ignored,
    Updated,
    /// It holds another object now, or another request.
    Replaced,
}

impl Blocks {
    pub fn requests(&self) -> u64 {
        self.hours.iter().map(|hour| u64::from(hour.1)).sum()
    }
}

impl Slot {
    pub fn state(&self, rule: u32) -> Option<&Status> {
        self.statuses.binary_search_by_key(&rule, |status| status.rule).ok().map(|index| &self.statuses[index])
    }

    pub fn is_troubled(&self) -> bool {
        self.statuses.iter().any(|status| !status.state.is_fine())
    }

    /// It is no mere new look at what was there.
    pub(super) fn brings_request(&self) -> bool {
        self.sent.is_some() || self.stored_request.as_ref().is_some_and(|request| request.is_made_up())
    }

    /// With `by_time`, news that is older than what it holds is ignored.
    fn absorb(&mut self, mut update: Slot, part: Part, by_time: bool) -> Absorbed {
        let is_other = part != Part::Action && (update.name != self.name || update.kind != self.kind);
        if is_other && update.born < self.born {
            return Absorbed::Ignored;
        }
        if is_other {
            *self = update;
            return Absorbed::Replaced;
        }
        let is_late =
            by_time && update.sent.as_ref().zip(self.sent.as_ref()).is_some_and(|(update, held)| update.1 < held.1);
        for (guess, status) in update.statuses.drain(..).enumerate() {
            match locate(&self.statuses, status.rule, guess, |held| held.rule) {
                Ok(index) if by_time && status.time < self.statuses[index].time => {}
                Ok(index) => self.statuses[index] = status,
                Err(index) => self.statuses.insert(index, status),
            }
        }
        self.born = self.born.max(update.born);
        if !update.brings_request() || is_late {
            self.stored_request = self.stored_request.take().or(update.stored_request);
            return Absorbed::Updated;
        }
        (self.kind, self.name, self.stored_request) = (update.kind, update.name, update.stored_request);
        self.sent = update.sent.or(self.sent.take());
        Absorbed::Replaced
    }
}

impl Workload {
    pub fn slot(&self, part: Part) -> Option<&Slot> {
        self.slots[part as usize].as_ref()
    }

    /// How a rule stands with each part that counts. A ReplicaSet of an older version fails on, and counts only where
    /// nothing else speaks for the workload; an action counts only within the window.
    pub fn states(&self, rule: u32) -> impl Iterator<Item = (Part, &Slot, &Status)> + Clone {
        let [own, pod, between, action] =
            Part::ALL.map(|part| self.slot(part).and_then(|slot| Some((part, slot, slot.state(rule)?))));
        let between = between.filter(|_| own.is_none() && pod.is_none());
        let action = action.filter(|_| self.blocks_of(rule).is_some());
        [own, pod, between, action].into_iter().flatten()
    }

    /// Each rule that has something to say of it, once.
    pub(super) fn rules(&self, more: &[Slot]) -> impl Iterator<Item = u32> + use<> {
        let statuses =
            self.slots.iter().flatten().chain(more).flat_map(|slot| &slot.statuses).map(|status| status.rule);
        let mut rules: Vec<_> = statuses.chain(self.blocks.iter().map(|blocks| blocks.rule)).collect();
        rules.sort();
        rules.dedup();
        rules.into_iter()
    }

    pub fn blocks_of(&self, rule: u32) -> Option<&Blocks> {
        self.blocks.binary_search_by_key(&rule, |blocks| blocks.rule).ok().map(|index| &self.blocks[index])
    }

    pub(super) fn absorb_slot(&mut self, part: Part, update: Slot, by_time: bool) -> Absorbed {
        match &mut self.slots[part as usize] {
            Some(slot) => slot.absorb(update, part, by_time),
            empty => {
                *empty = Some(update);
                Absorbed::Replaced
            }
        }
    }

    pub(super) fn block(&mut self, rule: u32, last: Time, users: &[Arc<str>], hours: &[(i32, u32)]) {
        let index = locate(&self.blocks, rule, self.blocks.len(), |blocks| blocks.rule).unwrap_or_else(|index| {
            self.blocks.insert(index, Blocks { rule, last, users: SmallVec::new(), hours: SmallVec::new() });
            index
        });
        let blocks = &mut self.blocks[index];
        blocks.last = blocks.last.max(last);
        for user in users {
            if !blocks.users.contains(user) {
                blocks.users.drain(..blocks.users.len().saturating_sub(USERS - 1));
                blocks.users.push(user.clone());
            }
        }
        for &(hour, requests) in hours {
            match blocks.hours.binary_search_by_key(&hour, |entry| entry.0) {
                Ok(index) => blocks.hours[index].1 = blocks.hours[index].1.saturating_add(requests),
                Err(index) => blocks.hours.insert(index, (hour, requests)),
            }
        }
    }

    /// Returns what became of each slot.
    pub(super) fn absorb(&mut self, update: &Workload, by_time: bool) -> [Absorbed; 4] {
        self.owner = update.owner.clone().or(self.owner.take());
        for blocks in &update.blocks {
            self.block(blocks.rule, blocks.last, &blocks.users, &blocks.hours);
        }
        Part::ALL.map(|part| {
            update.slot(part).map_or(Absorbed::Ignored, |slot| self.absorb_slot(part, slot.clone(), by_time))
        })
    }

    /// Drops what is older than the hour `oldest`, and what is said of rules that `rename` does not know.
    pub(super) fn tidy(&mut self, oldest: i64, rename: impl Fn(u32) -> Option<u32>) {
        let renamed = |rule: &mut u32| rename(*rule).map(|new| *rule = new).is_some();
        for (part, slot) in
            Part::ALL.into_iter().zip(&mut self.slots).filter_map(|(part, slot)| Some((part, slot.as_mut()?)))
        {
            let is_old = |status: &Status| super::hour::hour_of(status.time) < oldest;
            slot.statuses
                .iter_mut()
                .filter(|status| is_old(status))
                .for_each(|status| status.breaks_on = BreaksOn::NOTHING);
            let is_past = |status: &Status| part == Part::Action && is_old(status);
            slot.statuses.retain_mut(|status| {
                status.state != Compliance::Clear && !is_past(status) && renamed(&mut status.rule)
            });
            slot.statuses.sort_by_key(|status| status.rule);
        }
        self.blocks.retain_mut(|blocks| {
            blocks.hours.drain(..blocks.hours.partition_point(|entry| i64::from(entry.0) < oldest));
            super::hour::hour_of(blocks.last) >= oldest && renamed(&mut blocks.rule)
        });
        self.blocks.sort_by_key(|blocks| blocks.rule);
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        let of_slot = |slot: &Slot| {
            slot.statuses.len() * size_of::<Status>()
                + slot.stored_request.as_ref().map_or(0, |request| request.bytes())
        };
        size_of::<Self>()
            + self.slots.iter().flatten().map(of_slot).sum::<usize>()
            + self.blocks.capacity() * size_of::<Blocks>()
    }

    pub(super) fn is_troubled(&self) -> bool {
        !self.blocks.is_empty() || self.slots.iter().flatten().any(Slot::is_troubled)
    }
}
