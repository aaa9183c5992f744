//! The last stage of the daemon's pipeline: each batch goes to the sinks, the metrics and the ledger.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foreshadow_ledger::LedgerWriter;
use foreshadow_pipeline::{BatchResult, Recorder, Share, Sink, StoredRequest};

use super::allocator::AllocatorTuning;
use super::metrics::Metrics;
use super::watch::SourceWatch;
use super::{Checkpoints, Retry};
use crate::logging::{ProblemLog, log_gap};
use crate::server::Health;
use crate::setup::state;

/// Past this many bytes, the pipeline waits for the ledger, which may hold as many again of the last checkpoint.
const BACKLOG_BYTES: usize = 16 << 20;
/// A sweep lets events pass while the ledger is busy, but not for longer than this.
const SWEEP_PATIENCE: Duration = Duration::from_secs(2);

pub struct Delivery {
    sinks: Vec<Box<dyn Sink>>,
    ledger_writer: LedgerWriter,
    metrics: Arc<Metrics>,
    problems: ProblemLog,
    retry: Retry,
    checkpoints: Checkpoints,
    allocator: AllocatorTuning,
    watch: SourceWatch,
    backlog_bytes: usize,
    /// A checkpoint holds where each source starts.
    anchored: bool,
    /// A checkpoint has begun since the sweep did, so the ledger is about to hold every request that the sweep needs.
    flushed_for_sweep: bool,
    sweep_waits_since: Option<Instant>,
}

impl Delivery {
    pub fn new(
        sinks: Vec<Box<dyn Sink>>,
        ledger_writer: LedgerWriter,
        checkpoints: Checkpoints,
        metrics: Arc<Metrics>,
        retry: Retry,
        allocator: AllocatorTuning,
        watch: SourceWatch,
    ) -> Self {
        Self {
            sinks,
            ledger_writer,
            metrics,
            problems: ProblemLog::default(),
            retry,
            checkpoints,
            allocator,
            watch,
            backlog_bytes: BACKLOG_BYTES,
            anchored: false,
            flushed_for_sweep: false,
            sweep_waits_since: None,
        }
    }

    /// A fleet shares the backlog of two clusters.
    pub fn share_backlog(&mut self, share: &Share) {
        self.backlog_bytes = share.part_of(2 * BACKLOG_BYTES).min(BACKLOG_BYTES);
    }

    fn checkpoint(&mut self) -> anyhow::Result<()> {
        for sink in &mut self.sinks {
            self.retry.until_done("output", || sink.confirm())?;
        }
        self.checkpoints.next_period()?;
        let Some(checkpoint) = self.ledger_writer.checkpoint()? else { return Ok(()) };
        let ledger = self.ledger_writer.ledger.clone();
        self.checkpoints.begin(checkpoint.positions().collect(), move || ledger.commit(&checkpoint))
    }

    /// Returns once everything so far is safe.
    fn settle(&mut self) -> anyhow::Result<()> {
        self.checkpoint().and_then(|()| self.checkpoints.wait())
    }

    pub fn finish(&mut self) -> anyhow::Result<()> {
        self.problems.flush();
        self.settle()?;
        self.ledger_writer.ledger.rest()?;
        self.checkpoints.close()
    }
}

impl Recorder for Delivery {
    fn record(&mut self, result: &mut BatchResult) -> anyhow::Result<()> {
        self.problems.log(&result.problems);
        for (origin, line_counts) in &result.line_counts {
            self.metrics.read(&origin.source, line_counts);
        }
        self.watch.note(&mut result.continuity, &mut self.ledger_writer)?;
        for gap in &result.gaps {
            log_gap(gap);
            self.metrics.lost(&gap.source);
        }
        for sink in &mut self.sinks {
            self.retry.until_done("output", || sink.write(&result.text))?;
        }
        self.metrics.judged(&result.evaluator, &result.counts, &result.findings);
        self.metrics.history(result.history_bytes, result.evicted);
        self.allocator.after_batch(result.times.len(), result.caught_up, result.history_bytes);
        if result.caught_up {
            self.metrics.caught_up();
        }
        let has_read = result.caught_up || !result.positions.is_empty();
        state::add(&mut self.ledger_writer, result)?;
        if has_read && !self.anchored {
            self.settle()?;
            self.anchored = true;
            self.retry.health.set(Health::STARTUP, None);
        }
        if result.caught_up && !result.is_partial && !self.retry.health.has_caught_up() {
            self.settle()?;
            self.retry.health.catch_up();
        }
        let is_due = self.checkpoints.is_due() || self.ledger_writer.backlog() > self.backlog_bytes;
        if is_due && !result.is_partial { self.checkpoint() } else { Ok(()) }
    }

    fn has_stored_requests_at_hand(&mut self, after: i64) -> anyhow::Result<bool> {
        if after == 0 && !self.flushed_for_sweep && self.checkpoints.is_free() {
            self.checkpoint()?;
            self.flushed_for_sweep = true;
        }
        let since = *self.sweep_waits_since.get_or_insert_with(Instant::now);
        Ok(self.checkpoints.is_free() && (after > 0 || self.flushed_for_sweep) || since.elapsed() > SWEEP_PATIENCE)
    }

    fn stored_requests(&mut self, after: &mut i64) -> anyhow::Result<Vec<StoredRequest>> {
        self.sweep_waits_since = None;
        if !std::mem::take(&mut self.flushed_for_sweep) && *after == 0 {
            self.settle()?;
        }
        // A request that is newer than the last checkpoint was judged under the set in force, and must not be undone.
        self.checkpoints.wait()?;
        loop {
            let mut page = state::stored_requests(&self.ledger_writer, after)?;
            let is_last = page.is_empty();
            page.retain(|stored_request| {
                !self.ledger_writer.has_update_for(&stored_request.workload, stored_request.part)
            });
            if is_last || !page.is_empty() {
                return Ok(page);
            }
        }
    }
}
