//! The `evaluate` stage: from a request to its records, counts and finding.

use std::sync::Arc;
use std::time::Instant;

use foreshadow_admission::history::{Authors, Cluster, View};
use foreshadow_admission::reconstruct::next_writes::BreaksOn;
use foreshadow_admission::reconstruct::{Operation, Request};
use foreshadow_document::Arena;
use foreshadow_policy::results::{
    Counts, Effect, Effects, Finding, Observation, Part, Record, Results, Subject, Violations, Writer, write_request,
    writes_version,
};
use foreshadow_policy::{EvalCache, EvalInput, Evaluator, Judgement, Outcome, Verdict, results as record};

use super::culprits::{Origin, Refused};
use super::foresee::{MatchedKinds, NextWritesJudge};
use super::sweep::{StoredRequest, SweptPolicies};
use super::{BatchResult, Findings, Options, Output};
use crate::Stopwatch;

/// One worker's means for one policy set.
pub(super) struct Judge<'j> {
    pub evaluator: Arc<Evaluator>,
    cluster: &'j Cluster,
    options: &'j Options,
    stopwatch: Option<Stopwatch>,
    cache: EvalCache,
    faults: Violations,
    reach: MatchedKinds,
    writer: Writer,
}

/// Why a request is judged.
#[derive(Clone, Copy)]
pub(super) enum Occasion<'o> {
    Logged,
    Sweep {
        /// These policies give no records, having given them before. With `None`, no policy does.
        told: Option<&'o SweptPolicies>,
        /// The object's next writes are judged too.
        foresees: bool,
        /// Where its manifest is, if others have its name.
        place: Option<&'o str>,
    },
    Again(&'o StoredRequest),
}

impl<'j> Judge<'j> {
    pub fn new(
        evaluator: Arc<Evaluator>,
        cluster: &'j Cluster,
        options: &'j Options,
        stopwatch: Option<Stopwatch>,
    ) -> Self {
        let writer = Writer::new(&evaluator.policies, &options.cluster, options.message_bytes);
        let reach = MatchedKinds::new(&evaluator);
        Self {
            evaluator,
            cluster,
            options,
            stopwatch,
            cache: EvalCache::default(),
            faults: Violations::default(),
            reach,
            writer,
        }
    }

    pub fn judge(&mut self, request: &Request, occasion: Occasion<'_>, arena: &Arena, result: &mut BatchResult) {
        let Options { findings, sweeps, .. } = *self.options;
        if self.evaluator.has_effects {
            self.effects(request, occasion, arena, result);
        }
        match occasion {
            Occasion::Logged => {
                self.as_it_is(request, occasion, arena, result);
                if findings == Findings::WithStates {
                    let mut next_writes_judge = self.next_writes_judge(arena);
                    result.findings.extend(next_writes_judge.comeback_after(request));
                    // A sweep at the end would only make them all anew.
                    if !sweeps.at_end {
                        next_writes_judge.after(request, &mut result.forecasts);
                        result.changes_surroundings |= next_writes_judge.changes_surroundings(request);
                    }
                }
            }
            Occasion::Sweep { foresees, .. } => {
                if findings != Findings::Brief || request.doubt.is_some() {
                    self.as_it_is(request, occasion, arena, result);
                }
                if foresees && findings != Findings::None && request.doubt.is_none() {
                    result.forecasts.extend(self.next_writes_judge(arena).forecast(request.clone()));
                }
            }
            // It has come back, and its next writes speak for it.
            Occasion::Again(_) if findings == Findings::Brief && request.is_made_up() && self.exists(request) => {}
            Occasion::Again(stored_request) if request.is_made_up() => {
                let finding = self.next_writes_judge(arena).comeback(request.clone());
                result.findings.extend(finding.map(|finding| again(finding, stored_request, findings)));
            }
            Occasion::Again(_) => self.as_it_is(request, occasion, arena, result),
        }
    }

    /// Lets the registries work on what judging this request will ask them.
    pub fn ask_ahead(&mut self, request: &Request, arena: &Arena) {
        self.evaluator.ask_ahead(EvalInput::new(request, self.cluster.as_of(request.number), arena), &mut self.cache);
    }

    /// What the candidates' mutate, generate and cleanup rules would do. Mutations of the log's requests give records.
    fn effects(&mut self, request: &Request, occasion: Occasion<'_>, arena: &Arena, result: &mut BatchResult) {
        let Self { evaluator, cluster, options, cache, writer, .. } = self;
        let (view, is_brief) = (cluster.as_of(request.number), options.findings == Findings::Brief);
        let results = match (options.output, occasion) {
            (Output::Records(results), Occasion::Logged) => Some(results),
            _ if !is_brief || request.is_made_up() => return,
            _ => None,
        };
        let input = EvalInput { describe_all: results == Some(Results::All), ..EvalInput::new(request, view, arena) };
        let mut verdicts = evaluator.mutate(input, cache).to_vec();
        let subject = || Subject::new(request, view, arena, &options.owner_keys);
        if let Some(results) = results.filter(|_| !verdicts.is_empty()) {
            let is_kept = |verdict: &&Verdict<'_>| results.keeps(verdict) || verdict.would_block == Some(true);
            writer.write(&mut result.text, &subject(), None, verdicts.iter().filter(is_kept));
        }
        if is_brief {
            verdicts.extend(
                request.took_effect().then(|| evaluator.generate_and_clean(input, cache)).into_iter().flatten(),
            );
            let effects = Effect::all_of(&verdicts, &evaluator.policies);
            result.effects.extend((!effects.is_empty()).then(|| Effects::new(&subject(), effects)));
        }
    }

    fn exists(&self, request: &Request) -> bool {
        let (view, kind) = (self.cluster.as_of(request.number), &request.kind);
        view.last_known(&kind.group, &kind.name, request.home(), request.subject_name()).is_some()
    }

    fn next_writes_judge<'a>(&'a mut self, arena: &'a Arena) -> NextWritesJudge<'a> {
        let Self { evaluator, cluster, options, cache, faults, reach, .. } = self;
        NextWritesJudge { evaluator, cluster, options, arena, cache, faults, reach }
    }

    fn as_it_is(&mut self, request: &Request, occasion: Occasion<'_>, arena: &Arena, result: &mut BatchResult) {
        let Self { evaluator, cluster, options, cache, faults, reach, .. } = self;
        let results = match options.output {
            Output::Records(results) | Output::RecordValues(results) => Some(results),
            Output::Nothing | Output::Requests => None,
        };
        // Most requests meet no rule, and are spared the reading of the clock.
        let is_timed = self.stopwatch.is_some() && evaluator.rules_for(request, cache).next().is_some();
        let (view, started) = (cluster.as_of(request.number), is_timed.then(Instant::now));
        let as_scan = matches!(occasion, Occasion::Sweep { told: Some(_), .. }) && !options.sweeps.as_admission;
        let input =
            EvalInput { describe_all: results == Some(Results::All), as_scan, ..EvalInput::new(request, view, arena) };
        let is_asked = |rule_index: usize| !evaluator.has_probes || evaluator.policies.rules[rule_index].is_asked();
        let Judgement { verdicts, filtered } = evaluator.judge(input, cache, is_asked);
        if let Occasion::Logged = occasion {
            self.stopwatch
                .as_ref()
                .zip(started)
                .filter(|_| !verdicts.is_empty())
                .inspect(|(watch, started)| watch.record(started.elapsed()));
            result.coverage.count(request, verdicts);
            result.coverage.filtered += u64::from(filtered);
            verdicts.iter().for_each(|verdict| {
                result.counts[evaluator.policies.variants[verdict.variant].rule_index]
                    .count(verdict, request.admitted())
            });
            if options.output == Output::Requests {
                write_request(&mut result.text, request);
            }
        }
        if let Occasion::Sweep { .. } = occasion {
            result.swept.resize(evaluator.policies.rules.len(), Counts::default());
            verdicts.iter().for_each(|verdict| {
                result.swept[evaluator.policies.variants[verdict.variant].rule_index].count(verdict, true)
            });
        }
        let is_news = |verdict: &Verdict<'_>| match occasion {
            Occasion::Logged => true,
            Occasion::Sweep { told, .. } => {
                told.is_some_and(|told| !told.has(&evaluator.policies.variants[verdict.variant].policy))
            }
            Occasion::Again(_) => false,
        };
        let mut kept = verdicts
            .iter()
            .filter(|verdict| results.is_some_and(|results| results.keeps(verdict)) && is_news(verdict))
            .filter(|verdict| {
                verdict.is_mutated
                    || !evaluator.policies.rules[evaluator.policies.variants[verdict.variant].rule_index].is_carried
            })
            .peekable();
        let stored = match occasion {
            Occasion::Logged if options.findings == Findings::WithStates => {
                stored_version(request, cluster.as_of(request.number + 1))
            }
            _ => None,
        };
        let stored = stored.filter(|stored| evaluator.rules_for(stored, cache).next().is_some());
        let observes =
            options.findings == Findings::WithStates && (stored.is_some() || !matches!(occasion, Occasion::Logged));
        let probes = evaluator.has_probes
            && options.findings == Findings::WithStates
            && !evaluator.rules_for(request, cache).all(is_asked);
        let wants_finding = options.findings != Findings::None && (observes || probes || !verdicts.is_empty());
        if kept.peek().is_none() && !wants_finding {
            return;
        }
        let subject = Subject::new(request, view, arena, &options.owner_keys);
        if kept.peek().is_some() {
            let place = if let Occasion::Sweep { place, .. } = occasion { place } else { None };
            if let Output::RecordValues(_) = options.output {
                let record =
                    |verdict| Record::new(&subject, place, verdict, &evaluator.policies, options.message_bytes);
                result.records.extend(kept.map(record));
            } else {
                self.writer.write(&mut result.text, &subject, place, kept);
            }
        }
        if wants_finding {
            // What matters to a rollout is the object's next write, which `background: false` does not spare.
            let input = EvalInput::new(request, view, arena);
            let verdicts = if probes || as_scan && evaluator.scan_differs {
                evaluator.judge(input, cache, |_| true).verdicts
            } else {
                verdicts
            };
            let keeps_ledger = options.findings == Findings::WithStates;
            let verdicts = if keeps_ledger { evaluator.weigh_exceptions(input, cache, verdicts) } else { verdicts };
            let mut finding = Finding::new(&subject, verdicts, &evaluator.policies);
            if let Occasion::Again(StoredRequest { top: Some(top), .. }) = occasion
                && subject.workload.object.is_none()
            {
                finding.injected = record::injected_containers(request, top.gvk().kind, top.subject());
            }
            if keeps_ledger {
                finding.observation = Some(observe(
                    evaluator,
                    (cache, faults),
                    input,
                    &subject,
                    verdicts,
                    &finding,
                    stored.as_ref(),
                    occasion,
                ));
            }
            let is_change = request.operation == Operation::Update && writes_version(request) && request.took_effect();
            let mut refused_change = || {
                let mut next_writes_judge =
                    NextWritesJudge { evaluator, cluster, options, arena, cache, faults, reach };
                next_writes_judge.refused_change(&subject, verdicts)
            };
            match occasion {
                Occasion::Again(stored_request) if is_change && stored_request.part == Part::Action => {
                    let refused = refused_change().and_then(|finding| finding.observation).map(|it| it.states);
                    finding.observation.iter_mut().for_each(|observation| {
                        observation.states = refused.clone().unwrap_or_default();
                        observation.settle(evaluator.rules_for(request, cache));
                    });
                    result.findings.push(again(finding, stored_request, options.findings));
                }
                Occasion::Again(stored_request) => {
                    result.findings.push(again(finding, stored_request, options.findings))
                }
                Occasion::Logged if is_change && keeps_ledger => {
                    result.findings.extend([finding].into_iter().chain(refused_change()));
                }
                _ => result.findings.push(finding),
            }
        }
    }
}

/// A ledger keeps the owner that it has.
fn again(mut finding: Finding, stored_request: &StoredRequest, findings: Findings) -> Finding {
    finding.owner.take_if(|_| findings == Findings::WithStates);
    finding.observation.iter_mut().for_each(|observation| observation.part = stored_request.part);
    Finding { occasion: record::Occasion::Again, workload: stored_request.workload.clone(), ..finding }
}

/// A request that leaves no version behind will be sent again. For one that does, that version's next writes speak.
fn sent_again(request: &Request, part: Part) -> BreaksOn {
    match (request.operation, request.subresource(), part) {
        _ if writes_version(request) && request.took_effect() => BreaksOn::NOTHING,
        (Operation::Create, "", Part::Own) => BreaksOn::RECREATE,
        (Operation::Create, "", _) => BreaksOn::NEXT_POD,
        (Operation::Update, "", _) => BreaksOn::EDIT,
        (_, "scale", _) => BreaksOn::SCALE,
        _ => BreaksOn::REQUEST,
    }
}

/// The version that a write left, ready to be swept; `None` if it left none, or history holds a later one.
fn stored_version(request: &Request, after: View<'_>) -> Option<Request> {
    let scales = request.subresource() == "scale";
    if !(writes_version(request) || scales) || !request.took_effect() {
        return None;
    }
    let record = after.record(&request.kind.group, &request.kind.name, request.home(), request.subject_name())?;
    let is_its_own = request.event.as_ref().is_some_and(|event| event.time == record.stamp.completed);
    Some(Request::of_stored(
        request.kind.clone(),
        record.doc().filter(|_| is_its_own)?.clone(),
        request.number,
        request.time,
    ))
}

/// A request's own verdicts come first. For a rule that gave it none, as one for creates alone or one that leaves
/// this user out, a sweep of the stored version tells how the object stands.
#[expect(clippy::too_many_arguments, reason = "they are the locals of its one caller")]
fn observe<'a>(
    evaluator: &'a Evaluator,
    (cache, faults): (&mut EvalCache, &mut Violations),
    input: EvalInput<'a>,
    subject: &Subject<'_>,
    verdicts: &[Verdict<'_>],
    finding: &Finding,
    stored: Option<&Request>,
    occasion: Occasion<'_>,
) -> Observation {
    let (policies, is_version) = (&evaluator.policies, writes_version(input.request));
    let is_stored = matches!(occasion, Occasion::Sweep { .. }) || stored.is_some();
    let mut observation = Observation::new(subject, is_stored);
    let (object, sort) = ((input.request, finding.injected.as_slice()), sent_again(input.request, observation.part));
    observation.add(object, verdicts, sort, policies, faults);
    if !sort.is_empty() {
        // Whoever sends a workload's own object or an action has written all of it.
        let sender = input.request.event.as_ref().filter(|_| matches!(observation.part, Part::Own | Part::Action));
        let authors = sender.map(|event| Authors::created_by(event.username()));
        let origin = authors.as_ref().map(|authors| Origin { object: input.request, authors });
        let refused = Refused { evaluator, view: input.view, request: input.request, injected: &finding.injected };
        refused.complete(&mut observation.states, origin, cache, faults);
    }
    match (stored.filter(|_| is_version), occasion) {
        (Some(stored), _) => {
            let spoke = |verdict: &&Verdict<'_>| {
                verdict.outcome != Outcome::Skip || verdict.failing || verdict.exception.is_some()
            };
            let has_spoken = input.arena.bump().alloc_slice_fill_copy(policies.rules.len(), false);
            verdicts.iter().filter(spoke).for_each(|it| has_spoken[policies.variants[it.variant].rule_index] = true);
            let silent: Vec<usize> =
                evaluator.rules_for(stored, cache).filter(|&rule_index| !has_spoken[rule_index]).collect();
            if !silent.is_empty() {
                let arena = Arena::default();
                let input = EvalInput::new(stored, input.view, &arena);
                let swept = evaluator.judge(input, cache, |rule_index| silent.contains(&rule_index)).verdicts;
                observation.add(
                    object,
                    evaluator.weigh_exceptions(input, cache, swept),
                    BreaksOn::NOTHING,
                    policies,
                    faults,
                );
            }
            observation.settle(silent.into_iter());
        }
        (None, Occasion::Logged) => {
            observation.stored = false;
            observation.settle(std::iter::empty());
        }
        (None, _) => observation.settle(evaluator.rules_for(input.request, cache)),
    }
    observation
}
