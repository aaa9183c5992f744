//! Unpacks a log on a thread of its own, a few batches ahead of its reader. Several logs are so unpacked side by side.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};

use anyhow::Context;
use foreshadow_pipeline::source::{Batch, Flow, Source};

use super::LogFile;
use crate::Sizes;

/// For a log whose turn is yet to come: enough to hold a small object of a bucket whole.
const BATCHES_WHILE_WAITING: usize = 12;
/// For one that is being read: enough to last the workers while its thread waits for a core.
const BATCHES_WHILE_READ: usize = 32;

static UNPACKERS: AtomicUsize = AtomicUsize::new(0);

pub struct ReadAhead {
    /// Until a thread takes it over.
    log: Option<LogFile>,
    /// The batches that the thread has filled, and the way back for their buffers.
    thread: Option<(Receiver<Filled>, Sender<Batch>)>,
    unpackers: usize,
}

type Filled = anyhow::Result<(Batch, Flow)>;

/// One of [`Sizes::unpackers`].
struct Permit;

impl Permit {
    fn among(most: usize) -> Option<Self> {
        let taken = UNPACKERS.try_update(Ordering::Relaxed, Ordering::Relaxed, |now| (now < most).then_some(now + 1));
        taken.ok().map(|_| Self)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        UNPACKERS.fetch_sub(1, Ordering::Relaxed);
    }
}

impl ReadAhead {
    pub fn new(log: LogFile, sizes: Sizes) -> Self {
        Self { log: Some(log), thread: None, unpackers: sizes.unpackers }
    }

    fn start_thread(&mut self, batches: usize) {
        let Some(permit) = self.log.as_ref().and_then(|_| Permit::among(self.unpackers)) else { return };
        let Some(mut log) = self.log.take() else { return };
        let ((fill, filled), (spend, spent)) = (sync_channel::<Filled>(batches), channel::<Batch>());
        let unpack = move || {
            let (_permit, mut goes_on) = (permit, true);
            while goes_on {
                let mut batch = spent.try_recv().unwrap_or_default();
                batch.clear();
                let flow = log.read(&mut batch);
                goes_on = matches!(flow, Ok(Flow::More)) & fill.send(flow.map(|flow| (batch, flow))).is_ok();
            }
        };
        self.thread = std::thread::Builder::new().name("unpack".into()).spawn(unpack).ok().map(|_| (filled, spend));
    }
}

impl Source for ReadAhead {
    fn read(&mut self, batch: &mut Batch) -> anyhow::Result<Flow> {
        if let Some(log) = &mut self.log {
            let flow = log.read(batch)?;
            // A plain log has nothing to unpack.
            if flow == Flow::More && log.is_packed() {
                self.start_thread(BATCHES_WHILE_READ);
            }
            return Ok(flow);
        }
        let received = self.thread.as_ref().and_then(|(filled, spent)| Some((filled.recv().ok()?, spent)));
        let (filled, spent) = received.context("the thread that unpacks a log has failed")?;
        let (filled, flow) = filled?;
        _ = spent.send(std::mem::replace(batch, filled));
        Ok(flow)
    }

    fn prepare(&mut self) {
        self.start_thread(BATCHES_WHILE_WAITING);
    }
}
