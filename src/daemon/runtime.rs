//! Everything that the daemon holds for one cluster, and nothing that belongs to the process.

use std::sync::Arc;

use foreshadow_ledger::LedgerWriter;
use foreshadow_pipeline::source::WATCH;
use foreshadow_pipeline::{Options, Output, Pipeline, Sink, Sweeps, Timeline};
use foreshadow_policy::Evaluator;

use super::allocator::AllocatorTuning;
use super::delivery::Delivery;
use super::metrics::Metrics;
use super::reload::Follower;
use super::watch::SourceWatch;
use super::{Checkpoints, Commons, Intake, Retry};
use crate::config::Config;
use crate::server::ClusterStatus;
use crate::setup::cluster::ClusterAccess;
use crate::setup::context::Context;
use crate::setup::{registry, sources, state};

/// SQLite's, of all states together. One takes half at most.
const CACHE_BYTES: usize = 16_000 << 10;
/// In a fleet, the most workers of one cluster.
const FLEET_THREADS: usize = 4;

pub struct ClusterRuntime {
    intake: Intake,
    /// Set if the cluster's objects are listed beside the log.
    cluster: Option<ClusterAccess>,
    pipeline: Pipeline,
    sinks: Vec<Box<dyn Sink>>,
    ledger_writer: LedgerWriter,
    checkpoints: Checkpoints,
    retry: Retry,
    metrics: Arc<Metrics>,
}

impl ClusterRuntime {
    /// Loads the policies, opens the state, the sinks and the sources, and fills history. No event is judged yet.
    pub fn open(config: &Config, status: &ClusterStatus, commons: &Commons) -> anyhow::Result<Self> {
        let share = commons.share.clone();
        // A report on a fleet's folder must find the clusters that cannot start, too.
        let early_state = (share.pipelines() > 1).then(|| state::open(config)).transpose()?;
        let mut cluster = ClusterAccess::of(config)?;
        if !config.source.watch {
            sources::require_log(config)?;
        }
        let policies = commons.policies(config)?;
        let evaluator = Evaluator::new(policies.set(), registry::settings(config, Some(registry::LIVE_PATIENCE))?);
        let mut ledger_writer = early_state.map_or_else(|| state::open(config), Ok)?;
        ledger_writer.ledger.limit_cache(share.part_of(CACHE_BYTES).min(CACHE_BYTES / 2))?;

        let sweeps = Sweeps { at_start: true, at_end: false, ongoing: true, recorded: true, as_admission: false };
        let threads = if share.pipelines() > 1 { config.cores().min(FLEET_THREADS) } else { config.cores() };
        let options = Options { sweeps, share, threads, ..config.pipeline(Output::Records(config.results)) };
        let mut pipeline = Pipeline::new(evaluator.clone(), &config.history(), options);
        pipeline.shutdown = status.shutdown.clone();
        let sinks = commons.sinks(config)?;
        let retry = Retry { health: status.health.clone(), shutdown: status.shutdown.clone() };
        let wakeup = &retry.shutdown.wakeup;
        let mut followed = sources::follow(config, ledger_writer.positions(), wakeup)?;
        if let Some(receiver) = commons.receiver.as_ref().filter(|_| config.receives) {
            followed.push(receiver(config, ledger_writer.positions(), wakeup)?);
        }
        if let Some(cluster) = cluster.as_mut().filter(|_| config.source.watch && !config.has_log()) {
            followed.push(cluster.watch_alone(config, !ledger_writer.is_new(), wakeup)?);
        }
        let intake = Intake::of(followed, config, &retry);
        let checkpoints = Checkpoints::new(retry.clone(), intake.source.acknowledger());

        let inputs = intake.inputs.keys_and_names();
        let names = inputs.iter().map(|(_, name)| name.clone());
        let metrics = Arc::new(Metrics::new(evaluator.clone(), names, config.metrics.max_namespaces));
        pipeline.options.live = Some(metrics.latency.clone());
        pipeline.timeline = Timeline::of_live_sources(
            config.report.max_silence.0,
            &inputs,
            ledger_writer.sources(),
            ledger_writer.newest(),
        );

        let kyverno = cluster.iter().flat_map(|cluster| cluster.kyverno_config(config, &evaluator)).collect();
        state::join(&mut ledger_writer, &mut pipeline, Context::of(&config.context), kyverno, None)?;
        if let Some(cluster) = cluster.as_mut().filter(|_| config.source.watch && config.has_log()) {
            let health = retry.health.clone();
            cluster.watch_beside(config, wakeup, move |trouble| health.set(WATCH, trouble))?;
        }
        if cluster.is_some() && (config.source.watch || pipeline.builder.snapshot_kinds().is_empty()) {
            retry.health.await_first_listing();
        }

        policies.add(Follower {
            evaluator: pipeline.evaluator.clone(),
            metrics: metrics.clone(),
            wakeup: wakeup.clone(),
        });
        status.opened.get_or_init(|| (metrics.clone(), ledger_writer.ledger.clone()));
        Ok(Self { intake, cluster, pipeline, sinks, ledger_writer, checkpoints, retry, metrics })
    }

    pub fn log_start(&self, message: &str) {
        let evaluator = self.pipeline.evaluator.load();
        tracing::info!(
            cluster = self.pipeline.options.cluster,
            rules = evaluator.policies.asked_rules().count(),
            "{message}"
        );
        if let Some(version) = evaluator.kyverno_version() {
            tracing::info!("verdicts follow Kyverno {version}");
        }
    }

    /// Judges events until shutdown is asked for, and makes all of them safe.
    pub fn run(mut self, allocator: AllocatorTuning) -> anyhow::Result<()> {
        let Intake { mut source, inputs } = self.intake;
        let watch = SourceWatch::new(inputs, self.retry.health.clone(), self.metrics.clone(), self.cluster.is_some());
        if let Some(cluster) = self.cluster {
            source = cluster.beside(source, &self.pipeline, watch.readability(), watch.after_round())?;
        }
        let mut delivery =
            Delivery::new(self.sinks, self.ledger_writer, self.checkpoints, self.metrics, self.retry, allocator, watch);
        delivery.share_backlog(&self.pipeline.options.share);
        self.pipeline.run(source.as_mut(), &mut delivery)?;
        delivery.finish()?;
        // The process is about to end, and the system frees history faster than we can.
        std::mem::forget(self.pipeline);
        Ok(())
    }
}
