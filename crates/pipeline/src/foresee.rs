//! Judges the writes that are yet to come. They give no record, and change no count of requests.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use foreshadow_admission::history::{Cluster, Key, ObjectState, OwnerRef, Record, View};
use foreshadow_admission::reconstruct::next_writes::{
    BreaksOn, Existing, NO_ACCOUNT, NextWrite, is_finished, top_maker,
};
use foreshadow_admission::reconstruct::{Evidence, Operation, Request};
use foreshadow_document::{Arena, Kind};
use foreshadow_policy::results::{
    Effect, Finding, Forecast, NextWrites, Observation, Occasion, Part, RuleResult, Subject, Violations, WorkloadId,
    writes_version,
};
use foreshadow_policy::{EvalCache, EvalInput, Evaluator, Outcome, Verdict};

use super::culprits::{Origin, Refused};
use super::{Findings, Options};

/// What the rules of one policy set may match, by kind, as far as a worker has asked.
pub(super) struct MatchedKinds {
    foreseen: HashMap<Arc<Kind>, bool>,
    surrounding: HashMap<Arc<Kind>, bool>,
    /// Of the kinds that controllers make.
    made: Vec<&'static str>,
}

impl MatchedKinds {
    pub fn new(evaluator: &Evaluator) -> Self {
        let made = ["Pod", "ReplicaSet", "Job", "PersistentVolumeClaim"]
            .into_iter()
            .filter(|kind| evaluator.may_match_made(kind));
        Self { foreseen: HashMap::default(), surrounding: HashMap::default(), made: made.collect() }
    }
}

/// A worker's means, lent for one request.
pub(super) struct NextWritesJudge<'a> {
    pub evaluator: &'a Evaluator,
    pub cluster: &'a Cluster,
    pub options: &'a Options,
    pub arena: &'a Arena,
    pub cache: &'a mut EvalCache,
    pub faults: &'a mut Violations,
    pub reach: &'a mut MatchedKinds,
}

impl NextWritesJudge<'_> {
    /// Of an object as history holds it at `stored.number`. `None` if no rule can match a write that comes of it.
    pub fn forecast(&mut self, stored: Request) -> Option<Forecast> {
        if !self.foresees(&stored.kind) {
            return None;
        }
        let view = self.cluster.as_of(stored.number);
        let key =
            Key { kind: stored.kind.clone(), namespace: stored.home().into(), name: stored.subject_name().into() };
        let record = record_of(&stored, view);
        let existing = Existing::new(view, stored, record.as_ref());
        let writes = existing.writes(&|kind| self.reach.made.contains(&kind)).map(|writes| {
            let sent = existing.writer().map(String::from).zip(record.map(|record| record.stamp.completed));
            NextWrites { sent, ..self.next_writes(&existing, &writes) }
        });
        Some(Forecast { key: Arc::new(key), writes })
    }

    fn next_writes(&mut self, existing: &Existing<'_>, writes: &[NextWrite]) -> NextWrites {
        let (stored, arena) = (existing.stored(), self.arena);
        let subject = Subject::new(stored, self.cluster.as_of(stored.number), arena, &self.options.owner_keys);
        let (mut observation, mut results, mut failing) = (Observation::new(&subject, true), Vec::new(), Vec::new());
        for write in writes {
            let before = results.len();
            self.judge(existing, write, |_| true, &mut observation, &mut results);
            if write.request.operation != Operation::Update {
                continue;
            }
            failing.extend(results[before..].iter().filter(|result| result.failing).map(|result| result.rule_index));
            failing.sort_unstable();
            failing.dedup();
            if let Some(recreate) = Some(existing).filter(|_| !failing.is_empty()).and_then(Existing::recreate) {
                self.judge(
                    existing,
                    &recreate,
                    |rule_index| failing.binary_search(&rule_index).is_ok(),
                    &mut observation,
                    &mut results,
                );
            }
        }
        observation.settle(std::iter::empty());
        let (workload, owner) = (WorkloadId::of(&subject), subject.owner.map(String::from));
        NextWrites {
            workload,
            owner,
            sent: None,
            results,
            states: observation.states,
            failing,
            effects: self.effects(writes),
        }
    }

    fn effects(&mut self, writes: &[NextWrite]) -> Vec<Effect> {
        let mut effects = Vec::new();
        for NextWrite { request, .. } in writes.iter().filter(|_| self.evaluator.has_mutations) {
            let input = EvalInput::new(request, self.cluster.as_of(request.number), self.arena);
            effects.extend(Effect::all_of(self.evaluator.mutate(input, self.cache), &self.evaluator.policies));
        }
        effects.sort_by_key(|effect| (effect.rule_index, effect.kind));
        effects.dedup_by_key(|effect| (effect.rule_index, effect.kind));
        effects
    }

    fn judge(
        &mut self,
        existing: &Existing<'_>,
        write: &NextWrite,
        wanted: impl Fn(usize) -> bool,
        observation: &mut Observation,
        results: &mut Vec<RuleResult>,
    ) {
        let (policies, view) = (&self.evaluator.policies, self.cluster.as_of(write.request.number));
        let rule_of = |verdict: &Verdict<'_>| policies.variants[verdict.variant].rule_index;
        let variants = elsa::FrozenVec::new();
        let mut judge_as_is = |request, wanted: &dyn Fn(usize) -> bool| {
            let input = EvalInput::new(request, view, self.arena);
            let verdicts = self.evaluator.judge(input, self.cache, wanted).verdicts;
            let mut verdicts = self.evaluator.weigh_exceptions(input, self.cache, verdicts).to_vec();
            verdicts.retain(|verdict| wanted(rule_of(verdict)));
            verdicts
        };
        let mut verdicts = write.token_hidden.as_ref().map_or_else(Vec::new, |pod| judge_as_is(pod, &wanted));
        let is_plain_pass = |verdict: &&Verdict<'_>| {
            verdict.outcome == Outcome::Pass && verdict.would_block == Some(false) && verdict.reason.is_none()
        };
        let open_rules: HashSet<_> = verdicts.iter().filter(|verdict| !is_plain_pass(verdict)).map(rule_of).collect();
        let is_open = |rule_index| {
            if write.token_hidden.is_some() { open_rules.contains(&rule_index) } else { wanted(rule_index) }
        };
        let mut judge = |request| {
            let mut verdicts = judge_as_is(request, &is_open);
            let is_unsure = verdicts.iter().any(|verdict| verdict.would_block.is_none());
            if let Some(plain) = is_unsure.then(|| request.without_limit_ranges(view)).flatten() {
                adopt_refusals(&mut verdicts, &judge_as_is(variants.push_get(Box::new(plain)), &is_open));
            }
            verdicts
        };
        if write.token_hidden.is_none() {
            verdicts = judge(&write.request);
        } else if !open_rules.is_empty() {
            let mut with_token = judge(&write.request);
            if let Some(pod) = existing.pod_without_token() {
                doubt_differences(&mut with_token, &judge(variants.push_get(Box::new(pod))));
            }
            verdicts.retain(|verdict| !open_rules.contains(&rule_of(verdict)));
            verdicts.append(&mut with_token);
            verdicts.sort_by_key(|verdict| verdict.variant);
        }
        if self.options.findings == Findings::WithStates {
            let before = observation.states.len();
            observation.add((&write.request, &write.injected), &verdicts, write.sort, policies, self.faults);
            let refused =
                Refused { evaluator: self.evaluator, view, request: &write.request, injected: &write.injected };
            let origin = Origin { object: existing.stored(), authors: existing.authors() };
            refused.complete(&mut observation.states[before..], Some(origin), self.cache, self.faults);
        }
        results.extend(verdicts.iter().map(|verdict| RuleResult::of(verdict, policies)));
    }

    /// The forecasts that a logged request outdates: its object's, and that of a workload whose new Pod shows news.
    pub fn after(&mut self, request: &Request, forecasts: &mut Vec<Forecast>) {
        if !request.took_effect() || !self.foresees(&request.kind) {
            return;
        }
        let (before, after) = (self.cluster.as_of(request.number), self.cluster.as_of(request.number + 1));
        let Some(record) = record_of(request, after) else { return };
        let stored = |kind: &Arc<Kind>, record: &Record| {
            Some(Request::of_stored(kind.clone(), record.doc()?.clone(), request.number + 1, request.time))
        };
        let changes =
            |object: &Request| writes_version(request) || request.subresource() == "scale" || is_finished(object);
        forecasts.extend(stored(&request.kind, &record).filter(changes).and_then(|object| self.forecast(object)));
        if let Some(owner_ref) = Some(request).filter(|it| it.creates_pod()).and_then(|pod| OwnerRef::of(pod.subject()))
            && let Some((maker, now)) = top_maker(after, request.home(), &owner_ref)
        {
            let address = |record: &Record| record.trail.injection.as_ref().map(Arc::as_ptr);
            if top_maker(before, request.home(), &owner_ref)
                .is_none_or(|(_, earlier)| address(&earlier) != address(&now))
            {
                forecasts.extend(stored(&maker.kind, &now).and_then(|object| self.forecast(object)));
            }
        }
    }

    /// For a request that ended an object: what its return would meet.
    pub fn comeback_after(&mut self, request: &Request) -> Option<Finding> {
        let may_end =
            matches!(request.operation, Operation::Delete | Operation::Update) || request.subresource() == "eviction";
        if !may_end || !request.took_effect() || !self.foresees(&request.kind) {
            return None;
        }
        let now = record_of(request, self.cluster.as_of(request.number + 1))?;
        let time = request.event.as_ref()?.time;
        if !matches!(now.state, ObjectState::Gone) || now.stamp.completed != time {
            return None;
        }
        let held = record_of(request, self.cluster.as_of(request.number)).and_then(|record| record.doc().cloned());
        let last = held.or_else(|| request.old.doc.clone().filter(|_| request.old.evidence == Evidence::Response))?;
        self.comeback(Request::of_stored(request.kind.clone(), last, request.number, time))
    }

    /// `object` is what was deleted, or the create of it that an earlier call made up.
    pub fn comeback(&mut self, object: Request) -> Option<Finding> {
        let view = self.cluster.as_of(object.number);
        let mut record = record_of(&object, view);
        let (kept, time) = (object.event.clone(), object.time);
        record.iter_mut().zip(&kept).for_each(|(record, kept)| record.trail.writer = Some(kept.user.clone()));
        let existing = Existing::new(view, Request { event: None, ..object }, record.as_ref());
        let mut writes = existing.comeback(&|kind| self.reach.made.contains(&kind))?;
        let create = writes.first_mut()?;
        create.request = Request { event: kept.or(create.request.event.take()), time, ..create.request.clone() };
        let create = create.request.clone();
        let subject = Subject::new(existing.stored(), view, self.arena, &self.options.owner_keys);
        let mut observation = Observation::new(&subject, false);
        let mut results = Vec::new();
        writes.iter().for_each(|write| self.judge(&existing, write, |_| true, &mut observation, &mut results));
        // A ledger would take them for the verdicts of a request that was sent.
        results.retain(|_| self.options.findings == Findings::Brief);
        let silent: Vec<_> = writes
            .iter()
            .flat_map(|write| self.evaluator.rules_for(&write.request, self.cache).collect::<Vec<_>>())
            .collect();
        observation.settle(silent.into_iter());
        Some(Finding { request: create, results, ..implied(&subject, observation, self.evaluator) })
    }

    /// For an accepted update: the rules that would have refused the change itself, as one that keeps a field
    /// immutable does. No later look at the object shows that, so it counts as a request of its own.
    pub fn refused_change(&mut self, subject: &Subject<'_>, verdicts: &[Verdict<'_>]) -> Option<Finding> {
        let (request, policies) = (subject.request, &self.evaluator.policies);
        let mut refusals: Vec<_> =
            verdicts.iter().filter(|verdict| verdict.would_block == Some(true)).copied().collect();
        if refusals.is_empty() {
            return None;
        }
        let is_debugging = request.subresource() == "ephemeralcontainers";
        for repeat in request.repeats().iter().filter(|_| !is_debugging) {
            let rule_indexes: Vec<_> =
                refusals.iter().map(|verdict| policies.variants[verdict.variant].rule_index).collect();
            let input = EvalInput::new(repeat, self.cluster.as_of(request.number), self.arena);
            let again =
                self.evaluator.judge(input, self.cache, |rule_index| rule_indexes.contains(&rule_index)).verdicts;
            let lasts =
                |rule| again.iter().any(|it| it.variant == rule && (it.failing || it.would_block != Some(false)));
            refusals.retain(|verdict| !lasts(verdict.variant));
        }
        let mut observation = Observation { part: Part::Action, ..Observation::new(subject, false) };
        let sort = if is_debugging { BreaksOn::REQUEST } else { BreaksOn::EDIT };
        observation.add((request, &[]), &refusals, sort, policies, self.faults);
        observation.settle(std::iter::empty());
        (!refusals.is_empty()).then(|| implied(subject, observation, self.evaluator))
    }

    /// The request wrote an object that the forecasts of others may rest on, such as a Namespace or a policy's parameters.
    pub fn changes_surroundings(&mut self, request: &Request) -> bool {
        request.took_effect()
            && request.subresource().is_empty()
            && remembered(&mut self.reach.surrounding, &request.kind, |kind| self.evaluator.is_surrounding(kind))
    }

    fn foresees(&mut self, kind: &Arc<Kind>) -> bool {
        remembered(&mut self.reach.foreseen, kind, |kind| self.evaluator.may_foresee(kind))
    }
}

fn remembered(answers: &mut HashMap<Arc<Kind>, bool>, kind: &Arc<Kind>, ask: impl Fn(&Kind) -> bool) -> bool {
    // Made-up resources in a log cannot grow the table without end.
    if answers.len() > 4096 {
        answers.clear();
    }
    answers.get(kind).copied().unwrap_or_else(|| *answers.entry(kind.clone()).or_insert(ask(kind)))
}

fn record_of(request: &Request, view: View<'_>) -> Option<Record> {
    view.record(&request.kind.group, &request.kind.name, request.home(), request.subject_name())
}

fn implied(subject: &Subject<'_>, observation: Observation, evaluator: &Evaluator) -> Finding {
    Finding {
        occasion: Occasion::Implied,
        observation: Some(observation),
        ..Finding::new(subject, &[], &evaluator.policies)
    }
}

/// A list of objects cannot show that a kind has none, and most namespaces have no LimitRange. So a Pod that is refused
/// without one counts as refused. One that passes without may still fail with one, and stays unknown.
fn adopt_refusals<'a>(verdicts: &mut [Verdict<'a>], without_limit_ranges: &[Verdict<'a>]) {
    for refusal in without_limit_ranges.iter().filter(|verdict| verdict.would_block == Some(true)) {
        if let Ok(index) = verdicts.binary_search_by_key(&refusal.variant, |verdict| verdict.variant) {
            verdicts[index] = *refusal;
        }
    }
}

/// Where a Pod fares differently with its token and without, it is not known how it will.
fn doubt_differences<'a>(with_token: &mut Vec<Verdict<'a>>, without: &[Verdict<'a>]) {
    let blocks = |verdicts: &[Verdict<'_>], rule| {
        verdicts.binary_search_by_key(&rule, |it| it.variant).map_or(Some(false), |index| verdicts[index].would_block)
    };
    let unmatched = without.iter().filter(|it| with_token.binary_search_by_key(&it.variant, |it| it.variant).is_err());
    let unmatched: Vec<_> = unmatched.map(|verdict| Verdict { would_block: Some(false), ..*verdict }).collect();
    with_token.extend(unmatched);
    for verdict in with_token.iter_mut().filter(|verdict| verdict.would_block != blocks(without, verdict.variant)) {
        verdict.become_unknown(NO_ACCOUNT);
    }
}
