//! Takes past logs through a pipeline.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use anyhow::{anyhow, bail};
use foreshadow_connectors::file::{LogFile, Progress, ReadAhead, Sorted};
use foreshadow_connectors::{Between, Merge, Peeked, manifests};
use foreshadow_document::Time;
use foreshadow_ledger::Lister;
use foreshadow_pipeline::Pipeline;
use foreshadow_pipeline::source::{Batch, Flow, Source};
use foreshadow_report::Caveats;
use indicatif::{ProgressBar, ProgressStyle};

use super::listing::FinalListing;
use super::{Also, Once};
use crate::config::Config;
use crate::setup::cluster::ClusterAccess;
use crate::setup::context::Context;
use crate::setup::sources;
use crate::setup::sources::cloud::{self, Wanted};

#[derive(Clone, Copy)]
pub struct PastLogs<'a> {
    /// Files, folders, log groups and buckets.
    pub logs: &'a [PathBuf],
    /// Whether to order the events by time first.
    pub sort: bool,
    /// Without `logs`, the configuration's own sources are read from this time.
    pub since: Option<Time>,
    pub until: Option<Time>,
}

struct Opened {
    source: Box<dyn Source>,
    /// As stored, if that is known of all.
    bytes: Option<u64>,
    is_in_order: bool,
    progress: Progress,
}

/// Moves the bar as the logs are read, which under a sort is long before anything is judged.
struct Shown {
    source: Box<dyn Source>,
    bar: ProgressBar,
    progress: Progress,
}

impl Source for Shown {
    fn read(&mut self, batch: &mut Batch) -> anyhow::Result<Flow> {
        self.bar.set_position(self.progress.load(Ordering::Relaxed));
        self.source.read(batch)
    }
}

impl PastLogs<'_> {
    pub fn read(&self, config: &Config, pipeline: &mut Pipeline, also: Also<'_>) -> anyhow::Result<Caveats> {
        let access = ClusterAccess::of(config)?;
        let Opened { source, bytes, is_in_order, progress } = self.open(config)?;
        let bar = progress_bar(bytes, pipeline);
        let source = Box::new(Shown { source, bar: bar.clone(), progress });
        pipeline.options.is_sorted = self.sort || !is_in_order;
        let source: Box<dyn Source> =
            if pipeline.options.is_sorted { Box::new(Sorted::new(source, config.sizes())) } else { source };
        let source = Peeked::new(source, config.sizes())?;
        let kyverno =
            access.iter().flat_map(|access| access.kyverno_config(config, &pipeline.evaluator.load())).collect();
        let mut once = Once::new(config, pipeline, Context::of(&config.context), kyverno, source.first_time, also)?;
        let (mut source, listing) = FinalListing::after(Box::new(source), access, pipeline)?;
        once.bar = bar;
        let ran = pipeline.run(source.as_mut(), &mut once);
        once.bar.finish_and_clear();
        once.problems.flush();
        ran?;
        self.require_events(&once.caveats).map_err(|error| match &once.wrong_log {
            Some(cause) => anyhow!("{error}; {cause}"),
            None => error,
        })?;
        let failures = listing.failures();
        once.caveats.unlisted = failures.iter().flatten().map(|(what, _)| what.clone()).collect();
        if let Some(ledger_writer) = &mut once.ledger_writer {
            ledger_writer.note_listing(Lister::Replay, failures.as_ref())?;
        }
        once.finish()
    }

    fn open(&self, config: &Config) -> anyhow::Result<Opened> {
        let (sizes, progress, Self { since, until, .. }) = (config.sizes(), Progress::default(), *self);
        let in_cloud = |path: &PathBuf| path.to_str().filter(|name| cloud::is_in_cloud(name)).map(String::from);
        let mut names: Vec<_> = self.logs.iter().filter_map(in_cloud).collect();
        if let (Some(since), []) = (since, self.logs) {
            names.extend(cloud::configured(config));
            if names.is_empty() || config.source.kafka.is_on() {
                return Ok(Opened {
                    source: sources::range(config, since, until)?,
                    bytes: None,
                    is_in_order: true,
                    progress,
                });
            }
        }
        let (mut sources, mut bytes, mut is_in_order) = (Vec::new(), Vec::new(), true);
        for name in &names {
            let log = cloud::past(config, Wanted { name, since, until, progress: &progress })?;
            sources.push((log.source, None));
            bytes.push(log.bytes);
            is_in_order &= log.is_in_order;
        }
        let local = self.logs.iter().filter(|path| in_cloud(path).is_none());
        let files = local.map(|path| manifests::files_at(path, |_| true)).collect::<anyhow::Result<Vec<_>>>()?.concat();
        let starts = if files.len() + names.len() > 1 { first_times(&files, config) } else { vec![None] };
        for (path, start) in files.iter().zip(starts) {
            sources.push((Box::new(ReadAhead::new(LogFile::new(path, sizes, progress.clone()), sizes)), start));
            bytes.push(path.metadata().ok().filter(|found| found.is_file()).map(|found| found.len()));
        }
        let source = Between::of(Merge::of(sources, sizes), since, until);
        Ok(Opened { source, bytes: bytes.into_iter().sum(), is_in_order, progress })
    }

    /// A stray file in a folder is a warning, and an empty file beside others is a log that has just rotated.
    fn require_events(&self, caveats: &Caveats) -> anyhow::Result<()> {
        let names: Vec<_> = self.logs.iter().map(|path| LogFile::name(path)).collect();
        for (name, _) in
            caveats.files.iter().filter(|(_, line_counts)| line_counts.events() == 0 && line_counts.unreadable() > 0)
        {
            if names.contains(name) {
                bail!("there is no audit event in {name}");
            }
            tracing::warn!("there is no audit event in {name:?}");
        }
        if caveats.line_counts().events() == 0 {
            bail!(
                "there is no audit event in {}",
                if self.since.or(self.until).is_some() { "that time range".into() } else { names.join(", ") }
            );
        }
        Ok(())
    }
}

fn first_times(files: &[PathBuf], config: &Config) -> Vec<Option<Time>> {
    let (mut times, share) = (vec![None; files.len()], files.len().div_ceil(config.cores()).max(1));
    let sizes = config.sizes();
    std::thread::scope(|scope| {
        for (times, files) in times.chunks_mut(share).zip(files.chunks(share)) {
            scope.spawn(move || {
                times.iter_mut().zip(files).for_each(|(time, path)| *time = LogFile::first_time(path, sizes))
            });
        }
    });
    times
}

/// Drawn only on a terminal, and not on the one that records go to.
fn progress_bar(bytes: Option<u64>, pipeline: &Pipeline) -> ProgressBar {
    use std::io::IsTerminal;
    if pipeline.options.output != foreshadow_pipeline::Output::Nothing && std::io::stdout().is_terminal() {
        return ProgressBar::hidden();
    }
    let (bar, template) = match bytes {
        Some(total) => (ProgressBar::new(total), "{wide_bar} {bytes}/{total_bytes}  {bytes_per_sec}  {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {bytes}  {bytes_per_sec}"),
    };
    bar.with_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()))
}
