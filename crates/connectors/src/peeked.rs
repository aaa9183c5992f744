//! A source that has been read up to its first event, to learn when its log starts.

use std::collections::VecDeque;

use foreshadow_admission::audit::time_of;
use foreshadow_document::Time;
use foreshadow_pipeline::source::{Acknowledger, Batch, Flow, Source, possible_times, start_of};

/// A log that starts with more lines without a time is not worth waiting for.
const LINES: usize = 100_000;

pub struct Peeked {
    source: Box<dyn Source>,
    ahead: VecDeque<(Batch, Flow)>,
    pub first_time: Option<Time>,
}

impl Peeked {
    pub fn new(mut source: Box<dyn Source>) -> anyhow::Result<Self> {
        let (mut ahead, mut first_time, possible) = (VecDeque::<(Batch, Flow)>::new(), None, possible_times());
        let (mut flow, mut lines, mut bytes) = (Flow::More, 0, 0);
        while flow == Flow::More
            && first_time.is_none_or(|time| !possible.contains(&time))
            && lines < LINES
            && bytes < LINES * 64
        {
            let mut batch = Batch::default();
            flow = source.read(&mut batch)?;
            let times = batch.lines.iter().filter_map(|line| time_of(batch.text(line)?));
            first_time = start_of(first_time.into_iter().chain(times));
            (lines, bytes) = (lines + batch.lines.len(), bytes + batch.bytes().len());
            ahead.push_back((batch, flow));
        }
        Ok(Self { source, ahead, first_time })
    }
}

impl Source for Peeked {
    fn read(&mut self, batch: &mut Batch) -> anyhow::Result<Flow> {
        let Some((first, flow)) = self.ahead.pop_front() else { return self.source.read(batch) };
        *batch = first;
        Ok(flow)
    }

    fn acknowledger(&self) -> Acknowledger {
        self.source.acknowledger()
    }
}
