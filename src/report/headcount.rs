//! Counts blockers as the workloads are read, so that a scrape holds none of them but a few examples.

use std::collections::BTreeMap;

use compact_str::CompactString;
use foldhash::HashMap;

use super::readiness::{Blocker, doubt};
use crate::ledger::Known;

#[derive(Default)]
pub struct Headcount(HashMap<u32, Heads>);

/// Of one lane.
#[derive(Default)]
pub struct Heads {
    pub blockers: BTreeMap<CompactString, u64>,
    /// Blockers that have been deleted.
    pub gone: u64,
    /// There has been a blocker, a live workload that was judged, and one that is in doubt.
    seen: [bool; 3],
}

impl Headcount {
    /// Says whether a verdict may rest on this workload, given those before it.
    pub fn add(&mut self, known: &Known) -> bool {
        let mut is_needed = false;
        for lane in known.workload.rules() {
            let (heads, blocks, doubt) =
                (self.0.entry(lane).or_default(), Blocker::of(known, lane).is_some(), doubt(known, lane));
            if blocks {
                *heads.blockers.entry(known.id.namespace.clone()).or_default() += 1;
                heads.gone += u64::from(!known.live);
            }
            for (seen, shows) in heads.seen.iter_mut().zip([blocks, doubt.is_some(), doubt.flatten().is_some()]) {
                is_needed |= shows && !std::mem::replace(seen, true);
            }
        }
        is_needed
    }

    pub fn of(&self, lane: u32) -> Option<&Heads> {
        self.0.get(&lane)
    }
}
