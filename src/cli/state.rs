//! Joins a pipeline to a ledger: its history before the first event, and its checkpoints after.

use std::sync::Arc;

use super::inputs;
use crate::audit::Time;
use crate::cluster::Kind;
use crate::config::Config;
use crate::doc::Doc;
use crate::ledger::{Checkpoint, Keeper, News};
use crate::pipeline::{Done, Findings, Pipeline, Specimen};

/// The state of the configuration, or else a ledger that goes with the process.
pub fn open(config: &Config) -> anyhow::Result<Keeper> {
    Keeper::open(config.state.as_deref(), &config.cluster, config.retention.0, config.history.repeat_window)
}

/// Fills the pipeline's history from the state, then from the context. A context that the state has taken in before
/// is left out, or it would bring back what has been deleted since. Last, `live` lists the kinds that history does
/// not hold whole.
pub fn join(
    keeper: &mut Keeper,
    pipeline: &mut Pipeline,
    context: Vec<Arc<Doc>>,
    log_starts: Option<Time>,
    live: impl FnOnce(&[(Kind, String)]) -> anyhow::Result<Vec<Arc<Doc>>>,
) -> anyhow::Result<()> {
    let taken = keeper.resume(&mut pipeline.admitter, log_starts)?;
    pipeline.admitter.keep_journal();
    pipeline.options.findings = Findings::WithStates;
    pipeline.newest = log_starts.or(keeper.newest());
    let mut hash = xxhash_rust::xxh3::Xxh3::new();
    for object in &context {
        for path in [&["kind"][..], &["metadata", "namespace"], &["metadata", "name"], &["metadata", "resourceVersion"]]
        {
            hash.update(object.root().known_text(path).unwrap_or("/").as_bytes());
        }
        // A manifest has no resourceVersion, so its content tells. A Secret's would be open to guessing.
        if object.root().known_text(&["metadata", "resourceVersion"]).is_none()
            && object.root().known_text(&["kind"]) != Some("Secret")
        {
            hash.update(format!("{:?}", object.root()).as_bytes());
        }
    }
    let fingerprint = format!("{:032x}", hash.digest128());
    let is_new = !context.is_empty() && taken.as_ref() != Some(&fingerprint);
    inputs::seed(pipeline, context, is_new);
    let listed = live(&pipeline.admitter.snapshot_kinds())?;
    inputs::seed(pipeline, listed, true);
    keeper.seeded(&pipeline.admitter, is_new.then_some(fingerprint));
    Ok(())
}

/// Takes the batch's findings and journal.
pub fn add(keeper: &mut Keeper, done: &mut Done) -> anyhow::Result<()> {
    keeper.add(News {
        engine: &done.engine,
        findings: std::mem::take(&mut done.findings),
        journal: &mut done.journal,
        times: &done.times,
        unreadable: done.intake.iter().map(|(_, intake)| intake.unreadable()).sum(),
        evicted: done.evicted,
        positions: &done.positions,
        gaps: &done.gaps,
    })
}

/// For a command that runs once. Returns what it wrote.
pub fn commit(keeper: &mut Keeper) -> anyhow::Result<Option<Checkpoint>> {
    keeper.checkpoint().map(|checkpoint| keeper.ledger.commit(&checkpoint).map(|()| checkpoint)).transpose()
}

pub fn specimens(keeper: &Keeper, after: &mut i64) -> anyhow::Result<Vec<Specimen>> {
    Ok(keeper
        .ledger
        .specimens(after)?
        .into_iter()
        .map(|(workload, part, request)| Specimen { workload, part, request })
        .collect())
}
