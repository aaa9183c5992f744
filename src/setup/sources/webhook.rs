//! The audit webhook receiver of a configuration.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use foreshadow_connectors::webhook::{Receiver, Settings, Spool, SpoolReader, Tls, WEBHOOK};
use foreshadow_pipeline::source::Wakeup;

use super::{LiveSource, Marks, SharedReceiver};
use crate::config::{self, Config};

const MOST_BODY_BYTES: u64 = 1 << 30;

pub fn follow(config: &Config, marks: &Marks, wakeup: &Wakeup) -> anyhow::Result<Vec<LiveSource>> {
    Ok(vec![start(config, &[&config.cluster], true)?(config, marks, wakeup)?])
}

pub fn shared(config: &Config, clusters: &[&str]) -> anyhow::Result<SharedReceiver> {
    start(config, clusters, false)
}

/// With `is_sole`, a post need not name its cluster.
fn start(config: &Config, clusters: &[&str], is_sole: bool) -> anyhow::Result<SharedReceiver> {
    state(config)?;
    let (receiver, address) = Receiver::start(settings(config)?, clusters, is_sole)?;
    tracing::info!("receiving audit events at {address}");
    Ok(Box::new(move |config, marks, wakeup| {
        let (mark, limit) = (marks.get(WEBHOOK).map(String::as_str), config.source.webhook.spool_bytes.0);
        let spool = Spool::open(state(config)?.join("spool"), mark, limit, wakeup.clone())?;
        receiver.add(&config.cluster, &spool);
        Ok(LiveSource::single(WEBHOOK.into(), SpoolReader::new(spool, config.sizes())))
    }))
}

fn state(config: &Config) -> anyhow::Result<&Path> {
    config.state.as_deref().context("source.webhook keeps what it has received in the state; set `state`")
}

fn settings(config: &Config) -> anyhow::Result<Settings> {
    let table = config.source.webhook.clone();
    let tls = match table.tls {
        config::Tls { cert: Some(cert), key: Some(key), client_ca } => Some(Tls { cert, key, client_ca }),
        config::Tls { cert: None, key: None, client_ca: None } => None,
        _ => bail!("source.webhook.tls needs both `cert` and `key`"),
    };
    ensure!(
        (1..=MOST_BODY_BYTES).contains(&table.body_bytes.0),
        "source.webhook.body_bytes must be between 1 and 1GiB"
    );
    ensure!(table.spool_bytes.0 > 0, "source.webhook.spool_bytes must be more than 0");
    let listen = table.listen.context("source.webhook needs `listen`")?;
    ensure!(
        listen != config.listen || listen.port() == 0,
        "`listen` and `source.webhook.listen` are both {listen}; metrics and audit events need a port each"
    );
    Ok(Settings {
        listen,
        token_file: table.token_file,
        tls,
        body_bytes: table.body_bytes.0 as usize,
        event_bytes: config.sizes().event_bytes,
    })
}
