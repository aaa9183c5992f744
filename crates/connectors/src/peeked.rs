//! A source that has been read up to its first event, to learn when its log starts.

use std::collections::VecDeque;

use foreshadow_admission::audit::time_of;
use foreshadow_document::Time;
use foreshadow_pipeline::source::{Acknowledger, Batch, Flow, Source, possible_times, start_of};

use crate::Sizes;

/// A log that starts with more lines without a time is not worth waiting for.
const LINES: usize = 100_000;

pub struct Peeked {
    source: Box<dyn Source>,
    ahead: VecDeque<(Batch, Flow)>,
    pub first_time: Option<Time>,
}

impl Peeked {
    pub fn new(mut source: Box<dyn Source>, sizes: Sizes) -> anyhow::Result<Self> {
        let (mut ahead, mut batch) = (VecDeque::new(), Batch::default());
        // A read takes a whole buffer, however little it brings, so its lines are copied out.
        let mut kept = Batch::default();
        let (mut flow, mut lines, mut bytes) = (Flow::More, 0, 0);
        let (mut first_time, possible) = (None, possible_times());
        while flow == Flow::More
            && first_time.is_none_or(|time| !possible.contains(&time))
            && lines < LINES
            && bytes + kept.bytes().len() < LINES * 64
        {
            if kept.bytes().len() >= sizes.batch_bytes {
                bytes += kept.bytes().len();
                ahead.push_back((std::mem::take(&mut kept), flow));
            }
            batch.clear();
            flow = source.read(&mut batch)?;
            let times = batch.lines.iter().filter_map(|line| time_of(batch.text(line)?));
            first_time = start_of(first_time.into_iter().chain(times));
            lines += batch.lines.len();
            batch.lines.iter().for_each(|line| kept.copy(&batch, line));
            kept.gaps.append(&mut batch.gaps);
            kept.positions.append(&mut batch.positions);
        }
        ahead.push_back((kept, flow));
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

#[cfg(test)]
mod tests {
    use foreshadow_pipeline::source::Origin;

    use super::*;

    /// Gives one line at each read, as a slow pipe does.
    struct Trickle(std::vec::IntoIter<String>);

    impl Source for Trickle {
        fn read(&mut self, batch: &mut Batch) -> anyhow::Result<Flow> {
            let origin = Origin { source: "log".into(), name: "log".into(), is_copy: false };
            let Some(line) = self.0.next() else { return Ok(Flow::End) };
            batch.push(Ok(line.as_bytes()), &origin, 0);
            Ok(Flow::More)
        }
    }

    #[test]
    fn small_reads_before_the_first_time_come_out_in_order_and_in_full_batches() {
        let event = r#"{"kind":"Event","stageTimestamp":"2020-03-02T10:15:04.000000Z"}"#;
        let given: Vec<_> =
            (0..250).map(|number| format!("{number:010}")).chain([event.into(), "after".into()]).collect();
        let sizes = Sizes { batch_bytes: 1000, ..Sizes::default() };
        let mut peeked = Peeked::new(Box::new(Trickle(given.clone().into_iter())), sizes).unwrap();
        assert_eq!(peeked.first_time, Time::parse(b"2020-03-02T10:15:04Z"));
        let (mut batch, mut counts, mut lines) = (Batch::default(), Vec::new(), Vec::new());
        while peeked.read(&mut batch).unwrap() == Flow::More {
            counts.push(batch.lines.len());
            lines.extend(batch.lines.iter().map(|line| String::from_utf8(batch.text(line).unwrap().into()).unwrap()));
            batch.clear();
        }
        assert_eq!((counts, lines), (vec![100, 100, 51, 1], given));
    }
}
