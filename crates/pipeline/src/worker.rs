//! One batch, through every stage.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use foreshadow_admission::audit::{Decoded, Decoder, Flaw, Unread, envelope};
use foreshadow_admission::history::Assignment;
use foreshadow_admission::reconstruct::{Reconstructed, Request, RequestBuilder};
use foreshadow_document::{Arena, Time};
use foreshadow_policy::results::{Finding, Forecast, LineCounts, LineOutcome};

use super::judge::{Judge, Occasion};
use super::losses::LostInput;
use super::sweep::SweepJob;
use super::{BatchHeader, BatchResult, Problem, Shared};
use crate::source::{Batch, Line, ListingStep};
use crate::{Stopwatch, SweepMark, source};

/// A batch on its way to `admit`.
pub(super) struct DecodedBatch {
    number: u64,
    result: BatchResult,
    sweep: Option<SweepJob>,
    assignment: Option<Assignment>,
    listing: Option<ListingStep>,
    is_last: bool,
    /// Every event, with its origin.
    events: Vec<(u32, Decoded)>,
    /// The unreadable lines that may have changed something, each with the number of events before it.
    unread: Vec<(usize, LostInput)>,
}

/// A batch on its way to `evaluate`.
pub(super) struct RequestBatch {
    number: u64,
    result: BatchResult,
    sweep: Option<SweepJob>,
    requests: Vec<Request>,
    /// The number of the next batch's first event, and the time of the newest so far.
    next: u64,
    newest: Time,
}

pub(super) struct Worker<'w, 'p> {
    shared: &'w Shared<'p>,
    batch: Batch,
    decoder: Decoder,
    /// An empty buffer for a batch's output.
    spare: Vec<u8>,
    arena: Arena,
    judge: Option<Judge<'p>>,
    stopwatch: Option<Stopwatch>,
}

impl<'w, 'p> Worker<'w, 'p> {
    pub fn new(shared: &'w Shared<'p>) -> Self {
        Self {
            shared,
            batch: Batch::default(),
            decoder: Decoder::new(shared.options.max_depth),
            spare: Vec::new(),
            arena: Arena::new(shared.options.steps),
            judge: None,
            stopwatch: shared.options.live.as_ref().map(|latency| latency.stopwatch()),
        }
    }

    pub fn run(mut self) {
        let shared = self.shared;
        loop {
            let admitted = shared.admitted.lock().pop_front();
            if let Some(request_batch) = admitted {
                let (number, next) = (request_batch.number, request_batch.next);
                shared.record.submit(number, (self.evaluate(request_batch), next), |recorder, (mut result, next)| {
                    shared.hand_over(recorder, &mut result);
                    shared.surroundings_changed.fetch_or(result.changes_surroundings, Ordering::Relaxed);
                    shared.recorded.store(next, Ordering::Release);
                    self.spare = result.text;
                    self.spare.clear();
                });
            } else if let Some(header) = shared.read(&mut self.batch) {
                shared.admit.submit(header.number, self.decode(header), |builder, decoded_batch| {
                    let request_batch = self.admit(builder, decoded_batch);
                    shared.admitted.lock().push_back(request_batch);
                });
            } else {
                break;
            }
        }
    }

    fn decode(&mut self, BatchHeader { number, evaluator, caught_up, is_last, sweep }: BatchHeader) -> DecodedBatch {
        let options = self.shared.options;
        let _turn = (!self.batch.lines.is_empty()).then(|| options.share.turn());
        let (mut result, mut events) =
            (BatchResult { caught_up, ..BatchResult::new(evaluator) }, Vec::with_capacity(self.batch.lines.len()));
        result.line_counts.extend(self.batch.origins.drain(..).map(|origin| (origin, LineCounts::default())));
        result.positions.append(&mut self.batch.positions);
        result.gaps.append(&mut self.batch.gaps);
        result.times.reserve(self.batch.lines.len());
        let (batch, mut unread) = (std::mem::take(&mut self.batch), Vec::new());
        for line in &batch.lines {
            let text = batch.content(line);
            let decoded = text.clone().and_then(|text| self.decode_one(text, &result));
            let text = text.ok();
            let parts = if decoded.is_err() { text.map(envelope::glued).unwrap_or_default() } else { Vec::new() };
            if parts.is_empty() {
                unread.extend(Self::sort(decoded, text, line, &mut result, &mut events));
            }
            for part in parts {
                let decoded = self.decode_one(part, &result);
                unread.extend(Self::sort(decoded, Some(part), line, &mut result, &mut events));
            }
        }
        self.batch = batch;
        DecodedBatch {
            number,
            result,
            sweep,
            assignment: self.batch.assignment.take(),
            listing: self.batch.listing.take(),
            is_last,
            events,
            unread,
        }
    }

    #[inline]
    fn decode_one(&mut self, text: &[u8], result: &BatchResult) -> Result<Decoded, Flaw> {
        let decode = if self.shared.options.triage { Decoder::decode } else { Decoder::decode_whole };
        decode(&mut self.decoder, text, result.evaluator.interest).map_err(Flaw::Malformed)
    }

    /// Keeps an event for `admit`, and counts anything else. Returns what history misses by it.
    #[inline]
    fn sort(
        decoded: Result<Decoded, Flaw>,
        text: Option<&[u8]>,
        line: &Line,
        result: &mut BatchResult,
        events: &mut Vec<(u32, Decoded)>,
    ) -> Option<(usize, LostInput)> {
        let (origin, line_counts) = &mut result.line_counts[line.origin as usize];
        match decoded {
            Ok(decoded) => events.push((line.origin, decoded)),
            Err(Flaw::Other) => line_counts.count(LineOutcome::Other, None),
            Err(flaw) => {
                let cause = if let Flaw::Malformed(cause) = flaw { Some(cause) } else { None };
                line_counts.count(if cause.is_some() { LineOutcome::Malformed } else { LineOutcome::Oversize }, None);
                let problem = result.problems.push_mut(Problem { file: origin.name.clone(), line: line.number, cause });
                let unread = Some(Unread::of(&flaw, text)).filter(|unread| *unread != Unread::Nothing)?;
                return Some((
                    events.len(),
                    LostInput { source: origin.source.clone(), unread, cause: problem.to_string() },
                ));
            }
        }
        None
    }

    fn admit(
        &self,
        builder: &mut RequestBuilder,
        DecodedBatch { number, mut result, sweep, assignment, listing, is_last, events, unread }: DecodedBatch,
    ) -> RequestBatch {
        let mut requests = Vec::with_capacity(events.len());
        builder.release(self.shared.recorded.load(Ordering::Acquire));
        builder.keeps_pod_security_refusals = result.evaluator.has_pod_security;
        if let Some(assignment) = assignment {
            builder.reassign(assignment);
        }
        let mut timeline = self.shared.timeline.lock();
        let tracks: Vec<_> = result.line_counts.iter().map(|(origin, _)| timeline.track_of(&origin.source)).collect();
        timeline.begin_batch();
        let (mut losses, mut unread) = (self.shared.losses.lock(), unread.into_iter().peekable());
        for (index, (origin, mut decoded)) in events.into_iter().enumerate() {
            while let Some((_, lost)) = unread.next_if(|(before, _)| *before == index) {
                losses.begin(lost, builder);
            }
            let missed = timeline.hear(tracks[origin as usize], &mut decoded, &mut result.continuity);
            let time = decoded.time();
            if let Some(missed) = missed {
                missed.lose(builder, time);
            }
            losses.hear(&result.line_counts[origin as usize].0.source, time, builder);
            result.times.push(time);
            let admitted = match decoded {
                Decoded::Ignored(ignored) if !ignored.lease => Reconstructed::Ignored,
                Decoded::Event(event) if result.line_counts[origin as usize].0.is_copy => {
                    builder.follow(event, &mut requests)
                }
                Decoded::Event(event) => builder.reconstruct(event, &mut requests),
                Decoded::Ignored(_) => {
                    builder.pass_time(time, &mut requests);
                    builder.forget_leases();
                    Reconstructed::Ignored
                }
            };
            let outcome = match admitted {
                Reconstructed::Requests => LineOutcome::Evaluated,
                Reconstructed::Ignored => LineOutcome::Ignored,
                Reconstructed::Duplicate => LineOutcome::Duplicate,
            };
            result.line_counts[origin as usize].1.count(outcome, Some(time));
        }
        for lost in unread.map(|(_, lost)| lost).chain(result.gaps.iter().map(LostInput::in_gap)) {
            losses.begin(lost, builder);
        }
        if is_last || matches!(listing, Some(ListingStep::EndOfLog)) {
            losses.end(builder);
        }
        if is_last {
            builder.end_log(&mut requests);
        } else if let Some(&latest) = result.times.last().filter(|_| result.caught_up) {
            builder.pass_time(latest, &mut requests);
        }
        if let Some(step) = listing {
            let may_bring_filters = matches!(step, ListingStep::End | ListingStep::Kyverno(_));
            self.shared.listings.lock().take(step, builder, &mut requests);
            if may_bring_filters {
                result.evaluator.settings.find_kyverno_config(self.shared.cluster);
            }
        }
        if let Some(SweepJob::Begin) = sweep {
            builder.learn_from_listed_pods(self.shared.cluster);
        }
        (result.evicted, result.history_bytes) = (builder.evicted(), builder.history_bytes());
        result.journal = builder.take_journal();
        timeline.end_batch(is_last, &mut result.continuity);
        let latest = result.continuity.times.iter().max().map_or(i64::MIN, |time| time.0);
        let newest = Time(self.shared.newest.fetch_max(latest, Ordering::Relaxed).max(latest));
        RequestBatch { number, result, sweep, requests, next: builder.next_number(), newest }
    }

    /// First `resolve`, which alone may wait for the outside. A sweep sees the cluster as the next batch will, at the time of the newest event.
    fn evaluate(
        &mut self,
        RequestBatch { number: batch_number, mut result, sweep, requests, next: number, newest }: RequestBatch,
    ) -> BatchResult {
        let Self { shared, judge, arena, stopwatch, spare, .. } = self;
        result.text = std::mem::take(spare);
        judge.take_if(|judge| !Arc::ptr_eq(&judge.evaluator, &result.evaluator));
        let judge = judge.get_or_insert_with(|| {
            Judge::new(result.evaluator.clone(), shared.cluster, shared.options, stopwatch.clone())
        });
        let now = || if newest.0 == i64::MIN { source::now() } else { newest };
        // A sweep of some objects only does not speak for all that exists.
        result.sweep = match sweep.as_ref().filter(|_| shared.options.subjects.is_none()) {
            Some(SweepJob::Begin) => Some(SweepMark::Begins(now())),
            Some(SweepJob::BeginProvisional) => Some(SweepMark::Outdated),
            Some(SweepJob::End) => Some(SweepMark::Ends),
            _ => None,
        };
        if let Some(registry) =
            result.evaluator.settings.registry.as_ref().filter(|_| result.evaluator.asks_registries())
        {
            let mut ask = |request: &Request| {
                arena.reset();
                judge.ask_ahead(request, arena);
            };
            requests.iter().for_each(&mut ask);
            if let Some(job) = &sweep {
                job.each_request(shared.cluster, shared.options, number, now(), |request, _| ask(&request));
            }
            registry.settle();
        }
        let (most_bytes, mut findings_bytes) = (shared.batch_result_bytes(), 0);
        let (share, has_work) = (&shared.options.share, sweep.is_some() || !requests.is_empty());
        let mut turn = has_work.then(|| share.turn()).flatten();
        let mut judge = |request: Request, occasion: Occasion<'_>| {
            arena.reset();
            let (found, foreseen) = (result.findings.len(), result.forecasts.len());
            judge.judge(&request, occasion, arena, &mut result);
            findings_bytes += result.findings[found..].iter().map(Finding::bytes).sum::<usize>();
            findings_bytes += result.forecasts[foreseen..].iter().map(Forecast::bytes).sum::<usize>();
            if result.text.len() + findings_bytes > most_bytes {
                let mut part = result.take_part();
                drop(turn.take());
                shared.record.before(batch_number, |recorder| shared.hand_over(recorder, &mut part));
                turn = share.turn();
                (result.text, findings_bytes) = (part.text, 0);
                result.text.clear();
            }
        };
        match sweep {
            None => requests.into_iter().for_each(|request| judge(request, Occasion::Logged)),
            Some(job) => job.each_request(shared.cluster, shared.options, number, now(), judge),
        }
        result
    }
}

impl Drop for Worker<'_, '_> {
    /// A worker that died would leave the others waiting for its turn for ever.
    fn drop(&mut self) {
        if std::thread::panicking() {
            std::process::abort();
        }
    }
}
