//! Several logs as one, ordered by event time. Each keeps its own order.

use std::ops::RangeInclusive;

use foreshadow_admission::audit::time_of;
use foreshadow_document::Time;
use foreshadow_pipeline::source::{Acknowledger, Batch, Flow, Source, possible_times};

use crate::Sizes;

/// A live input that has caught up does not hold the others back.
pub struct Merge {
    inputs: Vec<Input>,
    /// Those whose time has not come, the earliest last.
    later: Vec<Input>,
    /// So many of them are told to prepare.
    ahead: usize,
    batch_bytes: usize,
    /// Also reaches the inputs that have ended and been dropped.
    acknowledger: Acknowledger,
}

struct Input {
    /// Its place among the sources, which decides between equal times.
    rank: usize,
    source: Box<dyn Source>,
    batch: Batch,
    next: usize,
    flow: Flow,
    /// The time of the next line; while the batch is used up, a time that no later line precedes.
    time: Time,
    possible: RangeInclusive<Time>,
}

impl Merge {
    /// A source with the time of its first event is not read before that time has come.
    pub fn of(mut sources: Vec<(Box<dyn Source>, Option<Time>)>, sizes: Sizes) -> Box<dyn Source> {
        if sources.len() == 1 {
            return sources.remove(0).0;
        }
        let acknowledger = sources.iter().map(|(source, _)| source.acknowledger()).collect();
        let input = |(rank, (source, start)): (usize, (Box<dyn Source>, Option<Time>))| Input {
            rank,
            source,
            batch: Batch::default(),
            next: 0,
            flow: Flow::More,
            time: start.unwrap_or(Time(i64::MIN)),
            possible: possible_times(),
        };
        let (inputs, mut later): (Vec<_>, Vec<_>) =
            sources.into_iter().enumerate().map(input).partition(|input| input.time == Time(i64::MIN));
        later.sort_by_key(|input| std::cmp::Reverse(input.turn()));
        Box::new(Self { inputs, later, ahead: sizes.unpackers, batch_bytes: sizes.batch_bytes, acknowledger })
    }

    /// The input whose turn it is, and the time and rank up to which it keeps it.
    fn leader(&mut self) -> Option<(usize, (Time, usize))> {
        let is_ready = |input: &&Input| input.has_line() || input.flow == Flow::More;
        let first = self.inputs.iter().filter(is_ready).map(Input::turn).min();
        if let Some(input) = self.later.pop_if(|input| first.is_none_or(|first| input.turn() < first)) {
            self.later.iter_mut().rev().take(self.ahead).for_each(|input| input.source.prepare());
            self.inputs.push(input);
        }
        let turns = self.inputs.iter().filter(is_ready).chain(self.later.last()).map(Input::turn);
        let first = turns.clone().min()?;
        let index = self.inputs.iter().position(|input| input.turn() == first)?;
        Some((index, turns.filter(|turn| *turn != first).min().unwrap_or((Time(i64::MAX), 0))))
    }
}

impl Input {
    fn turn(&self) -> (Time, usize) {
        (self.time, self.rank)
    }

    fn has_line(&self) -> bool {
        self.next < self.batch.lines.len()
    }

    /// A line without a time goes with the one before it. So does a stray, which would hold back the rest of its log.
    fn peek(&mut self, out: &mut Batch) {
        match self.batch.lines.get(self.next) {
            Some(line) => {
                let is_sound = |time: &Time| self.possible.contains(time) || !self.possible.contains(&self.time);
                self.time = self.batch.text(line).and_then(time_of).filter(is_sound).unwrap_or(self.time);
            }
            None => {
                out.positions.append(&mut self.batch.positions);
                out.gaps.append(&mut self.batch.gaps);
            }
        }
    }

    fn refill(&mut self, out: &mut Batch) -> anyhow::Result<()> {
        self.batch.clear();
        self.next = 0;
        self.possible = possible_times();
        self.flow = self.source.read(&mut self.batch)?;
        out.assignment = self.batch.assignment.take().or(out.assignment.take());
        self.peek(out);
        Ok(())
    }
}

impl Source for Merge {
    fn read(&mut self, batch: &mut Batch) -> anyhow::Result<Flow> {
        self.inputs.retain(|input| input.has_line() || input.flow != Flow::End);
        for input in self.inputs.iter_mut().filter(|input| input.flow == Flow::Idle && !input.has_line()) {
            input.flow = Flow::More;
        }
        while batch.bytes().len() < self.batch_bytes && batch.lines.len() < self.batch_bytes && batch.gaps.is_empty() {
            let Some((index, bound)) = self.leader() else {
                return Ok(if self.inputs.iter().all(|input| input.flow == Flow::End) {
                    Flow::End
                } else {
                    Flow::Idle
                });
            };
            let input = &mut self.inputs[index];
            if !input.has_line() {
                input.refill(batch)?;
                // One that is still waiting for input must not keep the pipeline from its other work.
                if !input.has_line() && input.flow == Flow::More {
                    break;
                }
                continue;
            }
            while let Some(line) = input.batch.lines.get(input.next).filter(|_| input.turn() < bound) {
                batch.copy(&input.batch, line);
                input.next += 1;
                input.peek(batch);
            }
        }
        Ok(Flow::More)
    }

    fn acknowledger(&self) -> Acknowledger {
        self.acknowledger.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use foreshadow_pipeline::source::{Acknowledge, Position};
    use parking_lot::Mutex;

    use super::*;
    use crate::Peeked;

    #[derive(Clone, Default)]
    struct Upstream(Arc<Mutex<Vec<String>>>);

    impl Acknowledge for Upstream {
        fn acknowledge(&self, positions: &[Position]) {
            self.0.lock().extend(positions.iter().map(|position| position.mark.clone()));
        }

        fn close(&self) {
            self.0.lock().push("closed".into());
        }
    }

    impl Source for Upstream {
        fn read(&mut self, _: &mut Batch) -> anyhow::Result<Flow> {
            Ok(Flow::End)
        }

        fn acknowledger(&self) -> Acknowledger {
            Acknowledger::new(Arc::new(self.clone()))
        }
    }

    #[test]
    fn an_acknowledgement_reaches_every_input_through_the_wrappers() {
        let upstreams = [Upstream::default(), Upstream::default()];
        let inputs = upstreams.iter().map(|upstream| (Box::new(upstream.clone()) as Box<dyn Source>, None));
        let merged = Merge::of(inputs.collect(), Sizes::default());
        let acknowledger = Peeked::new(merged, Sizes::default()).unwrap().acknowledger();
        acknowledger.acknowledge(&[Position { source: "a".into(), mark: "7".into() }]);
        acknowledger.close();
        for upstream in upstreams {
            assert_eq!(*upstream.0.lock(), ["7", "closed"]);
        }
    }
}
