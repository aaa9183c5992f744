//! Sweeps: batches of known objects and kept requests, in the same sequence as the log's.
//!
//! The sweep at the start comes before any event. A later one takes a small share of a busy pipeline and all of an
//! idle one. Kept requests go first, since a live object's word is newer. A reload during it starts the next when it ends.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use foldhash::HashMap;
use foreshadow_admission::history::{Cluster, Key, ObjectState};
use foreshadow_admission::reconstruct::Request;
use foreshadow_document::{Doc, Kind, Time};
use foreshadow_policy::results::{Part, WorkloadId};
use foreshadow_policy::{Evaluator, Policy, PolicySet};
use parking_lot::Mutex;

use super::judge::Occasion;
use super::listings::Listings;
use super::{Findings, Options, Recorder};

const OBJECTS_PER_BATCH: usize = 48;
/// While events wait, one batch in this many belongs to a sweep.
const BUSY_EVERY: u64 = 64;
/// Where what the rules read changes all the time, a sweep is followed by a rest this many times as long.
const REST: u32 = 20;

/// A request that the ledger kept, so that a workload can be judged again after it is gone.
pub struct StoredRequest {
    pub workload: WorkloadId,
    pub part: Part,
    pub request: Request,
    /// For a Pod, what was kept of the workload's own object, whose template tells what was injected.
    pub top: Option<Request>,
}

impl StoredRequest {
    /// Those of one workload stand together, by part.
    pub fn all(kept: Vec<(WorkloadId, Part, Request)>) -> Vec<Self> {
        let mut all = Vec::<Self>::with_capacity(kept.len());
        for (workload, part, request) in kept {
            let top = all.last().filter(|it| part == Part::NewestPod && it.workload == workload);
            all.push(Self { top: top.map(|top| top.request.clone()), workload, part, request });
        }
        all
    }
}

/// An object that was given to be judged.
pub struct GivenObject {
    pub object: Arc<Doc>,
    /// Where its manifest is, if others have its name.
    pub place: Option<String>,
}

/// Where a batch stands to a sweep of all that exists.
#[derive(Clone, Copy)]
pub enum SweepMark {
    /// The sweep judges as of this time, or a later one.
    Begins(Time),
    Ends,
    /// No sweep so far speaks for what exists.
    Outdated,
}

#[derive(Clone, Copy, Default)]
pub struct Sweeps {
    pub at_start: bool,
    pub at_end: bool,
    /// After each reload, after an exception has expired or something that the rules read has changed, and each hour of event time.
    pub ongoing: bool,
    /// Sweeps give records, once for each version of a policy.
    pub recorded: bool,
    /// Their records are those of admission, where `background: false` leaves nothing out.
    pub as_admission: bool,
}

pub(super) enum SweepJob {
    Begin,
    /// What is judged now will be judged again at the log's end, and only then are the next writes.
    BeginProvisional,
    End,
    Objects {
        keys: Vec<Arc<Key>>,
        told: Option<Arc<SweptPolicies>>,
        foresees: bool,
    },
    /// Places among the objects that were given.
    GivenObjects(Range<usize>),
    StoredRequests(Vec<StoredRequest>),
}

impl SweepJob {
    /// Makes its requests, which see `cluster` as of `number`.
    pub fn each_request(
        &self,
        cluster: &Cluster,
        options: &Options,
        number: u64,
        now: Time,
        mut take: impl FnMut(Request, Occasion<'_>),
    ) {
        let view = cluster.as_of(number);
        match self {
            Self::Begin | Self::BeginProvisional | Self::End => {}
            Self::Objects { keys, told, foresees } => {
                for key in keys {
                    let record = view.record(&key.kind.group, &key.kind.name, &key.namespace, &key.name);
                    let request = match record.map(|record| record.state) {
                        Some(ObjectState::Live(doc, _)) => Request::of_stored(key.kind.clone(), doc, number, now),
                        // A ledger counts these by their kind.
                        Some(ObjectState::Unsure(reason)) if options.findings == Findings::Brief => {
                            Request::of_unseen(key, reason, number, now)
                        }
                        _ => continue,
                    };
                    let told = told.as_deref().map(|told| told.about(&key.kind));
                    take(request, Occasion::Sweep { told, foresees: *foresees, place: None });
                }
            }
            Self::GivenObjects(places) => {
                let told = SweptPolicies::default();
                for GivenObject { object, place } in options.subjects.iter().flat_map(|given| &given[places.clone()]) {
                    if let Some(request) = Request::of_manifest(object, view, number, now) {
                        take(request, Occasion::Sweep { told: Some(&told), foresees: true, place: place.as_deref() });
                    }
                }
            }
            Self::StoredRequests(all) => {
                for kept in all {
                    take(Request { number, time: now, ..kept.request.clone() }, Occasion::Again(kept));
                }
            }
        }
    }
}

/// The policies that were swept whole before a sweep.
#[derive(Default)]
pub(super) struct SweptPolicies {
    /// By set, each name with its version.
    versions: [HashMap<String, String>; 2],
    /// History did not hold these kinds then.
    new_kinds: Vec<Kind>,
}

impl SweptPolicies {
    fn of(policies: &PolicySet, new_kinds: Vec<Kind>) -> Self {
        let mut told = Self { new_kinds, ..Self::default() };
        for policy in &policies.policies {
            told.versions[policy.set as usize].insert(policy.name.clone(), policy.version.clone());
        }
        told
    }

    pub fn about(&self, kind: &Kind) -> &SweptPolicies {
        static NOTHING: LazyLock<SweptPolicies> = LazyLock::new(SweptPolicies::default);
        if self.new_kinds.iter().any(|new| new.is(&kind.group, &kind.name)) { &NOTHING } else { self }
    }

    pub fn has(&self, policy: &Policy) -> bool {
        self.versions[policy.set as usize].get(&policy.name) == Some(&policy.version)
    }
}

enum Phase {
    Resting,
    Objects(Vec<Arc<Key>>),
    GivenObjects(Range<usize>),
    /// From this place in the ledger on.
    StoredRequests(i64),
}

pub(super) struct Sweeper {
    plan: Sweeps,
    /// How many objects were given, to be judged in place of history's.
    given: Option<usize>,
    phase: Phase,
    /// Nothing else may pass this sweep.
    urgent: bool,
    /// The set and the event time of the last sweep to begin.
    last: Option<(Arc<Evaluator>, Time)>,
    /// The first time after the last sweep began at which an exception expires.
    next_expiry: Time,
    /// When the sweep under way began, or else when the rest after the last one ends.
    clock: Instant,
    told: Arc<SweptPolicies>,
    /// How many listings had ended when the last sweep began.
    listings: u64,
}

/// How the pipeline stands when a batch is to be read.
pub(super) struct PipelineStatus<'m> {
    pub evaluator: &'m Arc<Evaluator>,
    pub cluster: &'m Cluster,
    pub listings: &'m Mutex<Listings>,
    pub batch_number: u64,
    pub newest: Time,
    pub surroundings_changed: &'m AtomicBool,
    pub idle: bool,
    pub ended: bool,
}

impl Sweeper {
    pub fn new(plan: Sweeps, given: Option<usize>) -> Self {
        Self {
            plan,
            given,
            phase: Phase::Resting,
            urgent: false,
            last: None,
            next_expiry: Time(i64::MAX),
            clock: Instant::now(),
            told: Arc::default(),
            listings: 0,
        }
    }

    /// `drained` runs its argument once every earlier batch is recorded.
    pub fn next(
        &mut self,
        now: &PipelineStatus<'_>,
        drained: impl Fn(&mut dyn FnMut(&mut dyn Recorder) -> anyhow::Result<()>) -> anyhow::Result<()>,
    ) -> anyhow::Result<Option<SweepJob>> {
        loop {
            let due = self.urgent || now.idle || now.ended || now.batch_number.is_multiple_of(BUSY_EVERY);
            match &mut self.phase {
                _ if !due && (now.batch_number > 0 || !self.plan.at_start) => return Ok(None),
                Phase::Resting => {
                    if !self.begins(now) {
                        return Ok(None);
                    }
                    self.phase = Phase::StoredRequests(0);
                    return Ok(Some(if self.plan.at_end { SweepJob::BeginProvisional } else { SweepJob::Begin }));
                }
                Phase::Objects(keys) if keys.is_empty() => {
                    (self.phase, self.urgent) = (Phase::Resting, false);
                    self.clock = Instant::now() + self.clock.elapsed() * REST;
                    return Ok(Some(SweepJob::End));
                }
                Phase::Objects(keys) => {
                    let taken = keys.drain(keys.len().saturating_sub(OBJECTS_PER_BATCH)..).rev().collect();
                    let told = self.plan.recorded.then(|| self.told.clone());
                    return Ok(Some(SweepJob::Objects { keys: taken, told, foresees: !self.plan.at_end }));
                }
                Phase::GivenObjects(rest) if rest.start == rest.end => self.phase = Phase::Objects(Vec::new()),
                Phase::GivenObjects(rest) => {
                    let taken = rest.start..rest.end.min(rest.start + OBJECTS_PER_BATCH);
                    rest.start = taken.end;
                    return Ok(Some(SweepJob::GivenObjects(taken)));
                }
                Phase::StoredRequests(after) => {
                    let mut page = Some(Vec::new());
                    drained(&mut |recorder| {
                        let asks = self.urgent || now.ended || recorder.has_stored_requests_at_hand(*after)?;
                        page = asks.then(|| recorder.stored_requests(after)).transpose()?;
                        Ok(())
                    })?;
                    let Some(page) = page else { return Ok(None) };
                    if !page.is_empty() {
                        return Ok(Some(SweepJob::StoredRequests(page)));
                    }
                    let is_wanted = |kind: &Kind| now.evaluator.may_sweep(kind) || now.evaluator.may_foresee(kind);
                    self.phase = match self.given {
                        Some(count) => Phase::GivenObjects(0..count),
                        None => Phase::Objects(now.cluster.present_keys(is_wanted)),
                    };
                }
            }
        }
    }

    fn begins(&mut self, now: &PipelineStatus<'_>) -> bool {
        let mut listings = now.listings.lock();
        if listings.is_under_way() && !now.ended {
            return false;
        }
        if now.evaluator.settings.registry.as_ref().is_some_and(|registry| registry.has_news()) {
            now.surroundings_changed.store(true, Ordering::Relaxed);
        }
        let stale = |(evaluator, time): &(Arc<Evaluator>, Time)| {
            !Arc::ptr_eq(evaluator, now.evaluator)
                || now.surroundings_changed.load(Ordering::Relaxed) && Instant::now() >= self.clock
                || !listings.new_kinds.is_empty()
                || now.cluster.listings() != self.listings
                || now.newest > self.next_expiry
                || now.idle && now.newest.0.saturating_sub(time.0) > Time::HOUR
        };
        self.urgent = std::mem::take(&mut self.plan.at_start) || now.ended && std::mem::take(&mut self.plan.at_end);
        let begins = self.urgent || self.plan.ongoing && self.last.as_ref().is_none_or(stale);
        if let Some((before, _)) = begins.then(|| self.last.replace((now.evaluator.clone(), now.newest))).flatten() {
            self.told = Arc::new(SweptPolicies::of(&before.policies, std::mem::take(&mut listings.new_kinds)));
        }
        if begins {
            now.surroundings_changed.store(false, Ordering::Relaxed);
            self.clock = Instant::now();
            self.urgent |= std::mem::take(&mut listings.are_first);
            self.listings = now.cluster.listings();
            self.next_expiry = now.evaluator.next_expiry_of_any(now.newest);
        }
        begins
    }
}
