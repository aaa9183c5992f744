//! What the batches since the last checkpoint have brought, with repeated changes folded into one.

use foreshadow_policy::results::RuleCounts;
use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use foreshadow_admission::history as cluster;
use foreshadow_admission::history::{Journal, Key, Record, UNREAD_WRITE};
use foreshadow_document::Time;
use foreshadow_policy::results::{
    Compliance, Effect, Finding, Forecast, Observation, Occasion, Part, RuleState, WorkloadId,
};
use foreshadow_policy::{PolicySet, Set};

use super::by_rule::ByRule;
use super::hour::{Hour, hour_of};
use super::rerun::Replacing;
use super::workload::{NextWriteStatuses, Slot, Status, Workload};

#[derive(Default)]
pub(super) struct Pending {
    pub meta: BTreeMap<&'static str, String>,
    pub positions: BTreeMap<Arc<str>, String>,
    /// Rules that are in force, by number.
    pub rules: Vec<(u32, String)>,
    /// By the number of the span.
    pub spans: BTreeMap<i64, Span>,
    pub hours: BTreeMap<i64, Hour>,
    pub counts: HashMap<(i64, CompactString), ByRule<RuleCounts>>,
    pub hits: HashMap<(i64, String), u64>,
    pub gaps: Vec<(Time, String)>,
    pub silences: Vec<foreshadow_pipeline::Silence>,
    pub identities: Vec<(u128, Time)>,
    /// Each with its place in the order of writes.
    pub objects: HashMap<ObjectKey, (i64, Option<Record>)>,
    pub replacing: Replacing,
    pub standing: HashMap<ObjectKey, Standing>,
    pub workloads: HashMap<WorkloadId, (Time, Box<Workload>)>,
    pub newest: Option<Time>,
    /// What its objects, workloads and counts hold beyond their rows.
    pub held_bytes: usize,
}

/// About what a row takes, with its key.
const ROW_BYTES: usize = 512;

pub(super) type ObjectKey = Arc<Key>;

#[derive(Clone)]
pub(super) struct Span {
    pub first: Time,
    pub last: Time,
    pub rules: Arc<[u32]>,
}

pub(super) struct Standing {
    pub time: Time,
    /// `None` once the object is gone.
    pub workload: Option<WorkloadId>,
    /// What is stored is of an earlier object of this name.
    pub fresh: bool,
    /// Whether it fails each rule that has spoken.
    pub rules: ByRule<bool>,
    pub applies: bool,
    /// Set if its next writes were judged anew, even if it has none.
    pub outlook: Option<Option<NextWriteStatuses>>,
}

impl Standing {
    fn at(time: Time) -> Self {
        Self { time, workload: None, fresh: false, rules: ByRule::default(), applies: false, outlook: None }
    }
}

/// What a state had counted when it was opened, for a log that may overlap it.
#[derive(Default)]
pub(super) struct Counted {
    pub spans: Vec<Span>,
    /// Of the events from `exact_from` on, these were counted and no others.
    pub identities: HashSet<u128>,
    pub exact_from: Option<Time>,
}

impl Counted {
    /// `None` asks about any rule.
    pub fn covers(&self, time: Time, rule: Option<u32>) -> bool {
        self.spans.iter().any(|span| {
            (span.first..=span.last).contains(&time) && rule.is_none_or(|rule| span.rules.binary_search(&rule).is_ok())
        })
    }

    pub fn has_seen(&self, identity: u128, time: Time) -> bool {
        !self.spans.is_empty()
            && (self.identities.contains(&identity) || self.exact_from.is_some_and(|from| time < from))
    }
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.bytes() + self.meta.len() + self.positions.len() + self.hours.len() + self.gaps.len() == 0
    }

    /// An empty one, with room for as much again.
    pub fn successor(&self) -> Self {
        let mut next = Self::default();
        next.objects.reserve(self.objects.len());
        next.standing.reserve(self.standing.len());
        next.workloads.reserve(self.workloads.len());
        next
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        let rows = self.counts.len() + self.objects.len() + self.standing.len() + self.workloads.len();
        rows * ROW_BYTES + size_of_val(self.identities.as_slice()) + self.held_bytes
    }

    /// `rule_ids` gives each rule's id, or `None` for one whose evidence another rule keeps.
    pub fn add_finding(
        &mut self,
        mut finding: Finding,
        rule_ids: &[Option<u32>],
        policies: &PolicySet,
        counted: &Counted,
        now: Time,
    ) {
        let observation = finding.observation.take();
        let event = finding.request.event.clone();
        let time = event.as_ref().map_or(now, |event| event.time);
        if let Some(observation) = observation.as_ref().filter(|observation| observation.stored) {
            self.add_standing(&finding, observation, rule_ids, time);
        }
        let seen = event.as_ref().is_some_and(|event| counted.has_seen(event.identity, time));
        let results = || finding.results.iter().filter_map(|result| Some((rule_ids[result.rule_index]?, result)));
        let is_new = |rule: u32| finding.is_request() && !(seen && counted.covers(time, Some(rule)));
        if results().any(|(rule, _)| is_new(rule)) {
            let (rule_counts, mut excuses) =
                (self.counts.entry((hour_of(time), finding.workload.namespace.clone())).or_default(), Vec::new());
            self.held_bytes += rule_counts.reserve(finding.results.len());
            for (rule, result) in results().filter(|(rule, _)| is_new(*rule)) {
                let set = policies.rules[result.rule_index].policy.set;
                rule_counts.entry(rule).count(result, set, finding.request.admitted());
                let used = result.excused_by.filter(|_| set == Set::Active && result.needs_exception);
                excuses.extend(used.filter(|index| !excuses.contains(index)));
            }
            excuses.iter().for_each(|&index| {
                *self.hits.entry((hour_of(time), policies.exceptions[index].key.clone())).or_default() += 1
            });
        }
        let (last, workload) = self.workloads.entry(finding.workload.clone()).or_insert_with(|| (time, Box::default()));
        *last = time.max(*last);
        let bytes_before = workload.bytes();
        let mut user = None;
        for (rule, result) in results()
            .filter(|(_, result)| result.would_block == Some(true) || result.failing && result.would_block.is_none())
        {
            let Some(event) = &event else { break };
            let user = user.get_or_insert_with(|| Some(event.username()).filter(|it| !it.is_empty()).map(Arc::from));
            let hour = [(hour_of(time) as i32, 1)];
            let hours = if is_new(rule) && result.would_block.is_some() { &hour[..] } else { &[] };
            workload.block(rule, time, user.as_slice(), hours);
        }
        workload.owner = finding.owner.take().or(workload.owner.take());
        if let Some(observation) = observation {
            let part = observation.part;
            slot(finding, observation, rule_ids, time).map(|slot| workload.absorb_slot(part, slot, false));
        }
        self.held_bytes = (self.held_bytes + workload.bytes()).saturating_sub(bytes_before);
    }

    fn add_standing(&mut self, finding: &Finding, observation: &Observation, rule_ids: &[Option<u32>], time: Time) {
        let request = &finding.request;
        let key = Arc::new(Key {
            kind: request.kind.clone(),
            namespace: request.home().into(),
            name: request.subject_name().into(),
        });
        let entry = self.standing.entry(key).or_insert(Standing::at(time));
        (entry.time, entry.workload) = (time, Some(finding.workload.clone()));
        self.held_bytes += entry.rules.reserve(observation.states.len());
        for RuleState { rule_index, state, .. } in &observation.states {
            entry.applies |= *state != Compliance::Clear;
            rule_ids[*rule_index].inspect(|&rule| *entry.rules.entry(rule) = matches!(state, Compliance::Fail(_)));
        }
    }

    pub fn add_forecast(&mut self, Forecast { key, writes }: Forecast, rule_ids: &[Option<u32>], now: Time) {
        let entry = self.standing.entry(key).or_insert(Standing::at(now));
        let Some(writes) = writes else { return entry.outlook = Some(None) };
        let statuses = statuses(writes.states.into_iter().filter(|it| it.state != Compliance::Clear), rule_ids, now);
        let mut failing: Vec<_> = writes.failing.iter().filter_map(|&rule_index| rule_ids[rule_index]).collect();
        failing.sort_unstable();
        let bytes = |outlook: &NextWriteStatuses| {
            size_of_val(outlook.statuses.as_slice()) + outlook.effects.iter().map(|it| it.text.len()).sum::<usize>()
        };
        let by_id = |effect: Effect| Some(Effect { rule_index: rule_ids[effect.rule_index]? as usize, ..effect });
        let effects = writes.effects.into_iter().filter_map(by_id).collect();
        let outlook = NextWriteStatuses { sent: writes.sent, statuses, failing, effects };
        self.held_bytes += bytes(&outlook);
        let replaced = entry.outlook.replace(Some(outlook)).flatten();
        self.held_bytes = self.held_bytes.saturating_sub(replaced.as_ref().map_or(0, bytes));
        (entry.time, entry.workload, entry.applies) = (entry.time.max(now), Some(writes.workload.clone()), true);
        let (_, workload) = self.workloads.entry(writes.workload).or_insert_with(|| (now, Box::default()));
        workload.owner = writes.owner.or(workload.owner.take());
    }

    /// After the batch's findings: an object that it leaves gone stands no more.
    pub fn add_changes(&mut self, journal: &mut Journal, turn: &mut i64) {
        let mut ended = Vec::new();
        for (key, record) in journal.objects.drain(..).filter(|(key, _)| !key.kind.is_event()) {
            *turn += 1;
            // What stood in the way before an unreadable write does until something shows otherwise.
            let is_unread = |record: &Record| matches!(record.state, cluster::ObjectState::Unsure(UNREAD_WRITE));
            let end = record.as_ref().filter(|record| record.doc().is_none() && !is_unread(record));
            ended.extend(end.map(|record| (key.clone(), *turn, record.stamp.completed)));
            let bytes = |record: &Option<Record>| record.as_ref().and_then(Record::doc).map_or(0, |doc| doc.size());
            self.held_bytes += bytes(&record);
            if let Some((_, replaced)) = self.objects.insert(key, (*turn, record)) {
                self.held_bytes = self.held_bytes.saturating_sub(bytes(&replaced));
            }
        }
        for (key, _, time) in ended.into_iter().filter(|(key, turn, _)| self.objects[key].0 == *turn) {
            self.standing.insert(key, Standing { fresh: true, ..Standing::at(time) });
        }
    }
}

/// A passing action, such as one exec that is allowed, says nothing of the one before it; nor does a refused or
/// dry-run write that passes mend what is stored.
fn slot(finding: Finding, observation: Observation, rule_ids: &[Option<u32>], time: Time) -> Option<Slot> {
    let (request, again) = (finding.request, finding.occasion == Occasion::Again);
    let mends = again || observation.part != Part::Action && request.took_effect();
    let statuses = statuses(observation.states.into_iter().filter(|it| mends || !it.state.is_fine()), rule_ids, time);
    let mut slot = Slot {
        kind: request.kind.name.as_str().into(),
        name: request.subject_name().into(),
        born: observation.born,
        sent: request
            .event
            .as_ref()
            .filter(|event| !again && !event.is_made_up)
            .map(|event| (event.username().into(), time)),
        statuses,
        stored_request: None,
    };
    // Nothing else is left of a deleted object for a later rule to judge.
    slot.stored_request = ((slot.is_troubled() || request.is_made_up()) && !again).then(|| Arc::new(request));
    (!slot.statuses.is_empty()).then_some(slot)
}

/// Sorted by rule.
fn statuses(states: impl Iterator<Item = RuleState>, rule_ids: &[Option<u32>], time: Time) -> Vec<Status> {
    let mut statuses = Vec::with_capacity(states.size_hint().1.unwrap_or(0));
    statuses.extend(states.filter_map(|RuleState { rule_index, state, breaks_on }| {
        Some(Status { rule: rule_ids[rule_index]?, time, state, breaks_on })
    }));
    statuses.sort_by_key(|status| status.rule);
    statuses
}
