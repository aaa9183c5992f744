//! The ledger as the server sees it: read on demand, and for a scrape no more often than is cheap.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::audit::Time;
use crate::ledger::{Detail, Ledger};
use crate::report::{Assessment, Headcount, assess};
use crate::sink::RuleGauges;

pub struct Standing {
    ledger: Arc<Ledger>,
    window: i64,
    max_silence: i64,
    /// Reports are made one at a time, so that many readers take no more memory than one.
    reading: Mutex<()>,
    /// The checkpoint that they are of, and when reading again is affordable.
    gauges: Mutex<(Option<u64>, Instant, Arc<Vec<RuleGauges>>)>,
}

impl Standing {
    pub fn new(ledger: Arc<Ledger>, window: i64, max_silence: i64) -> Self {
        Self {
            ledger,
            window,
            max_silence,
            reading: Mutex::new(()),
            gauges: Mutex::new((None, Instant::now(), Arc::default())),
        }
    }

    pub fn with_report<T>(&self, read: impl FnOnce(&[Assessment<'_>]) -> T) -> anyhow::Result<T> {
        let _turn = self.reading.lock();
        let evidence = self.ledger.evidence(self.window, &mut Detail::Full)?;
        Ok(read(&evidence.iter().map(|cluster| assess(cluster, self.max_silence)).collect::<Vec<_>>()))
    }

    /// Reading takes at most a fiftieth of the time.
    pub fn gauges(&self) -> Arc<Vec<RuleGauges>> {
        let (mut held, commits, started) = (self.gauges.lock(), Some(self.ledger.commits()), Instant::now());
        if held.0 != commits && started >= held.1 {
            match self.read_gauges() {
                Ok(gauges) => (held.0, held.2) = (commits, Arc::new(gauges)),
                Err(error) => tracing::warn!("cannot read the ledger for the metrics: {error:#}"),
            }
            held.1 = Instant::now() + (started.elapsed() * 50).min(Duration::from_secs(60));
        }
        held.2.clone()
    }

    fn read_gauges(&self) -> anyhow::Result<Vec<RuleGauges>> {
        let (mut headcount, mut gauges) = (Headcount::default(), Vec::new());
        for evidence in &self.ledger.evidence(self.window, &mut Detail::Sifted(&mut |known| headcount.add(known)))? {
            for readiness in assess(evidence, self.max_silence).rules {
                let heads = headcount.of(evidence.lane(readiness.rule));
                gauges.push(RuleGauges {
                    set: readiness.rule.set,
                    policy: readiness.rule.policy.clone(),
                    rule: readiness.rule.rule.clone(),
                    standing: readiness.standing,
                    watched: Time(readiness.watched).seconds(),
                    verdicts: crate::report::Verdict::ALL.map(|verdict| (verdict.name(), verdict == readiness.verdict)),
                    blockers: heads.map(|heads| heads.blockers.clone()).unwrap_or_default(),
                    gone: heads.map_or(0, |heads| heads.gone),
                });
            }
        }
        Ok(gauges)
    }
}
