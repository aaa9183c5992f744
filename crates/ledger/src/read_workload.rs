//! Reads what a state holds of one workload.

use std::sync::Arc;

use foldhash::HashSet;
use foreshadow_admission::history::{Cluster, Record};
use foreshadow_admission::reconstruct::next_writes::Existing;
use foreshadow_admission::reconstruct::{Request, RequestBuilder, Settings};
use foreshadow_document::Time;
use foreshadow_document::pod::PodController;
use foreshadow_policy::results::WorkloadId;

use super::commit::workload_key;
use super::folder::{LedgerReader, unreadable};
use super::format::key_parts;
use super::sql::{self, each_row, text};
use super::{KnownWorkload, restore};

const FORESEEN: &str = "SELECT key FROM outlooks WHERE workload = ?";

impl LedgerReader {
    /// When it last saw the workload, and the requests that it kept, by part. They are to be judged at `now`.
    pub fn kept(
        &self,
        cluster: &str,
        id: &WorkloadId,
        now: Time,
    ) -> anyhow::Result<Option<(Time, [Option<Request>; 4])>> {
        let (db, mut found) = (&self.connection, None);
        let query = "SELECT seen, id FROM workloads WHERE key = ?";
        let read = each_row(db, query, [workload_key(id)], |row| {
            if sql::manifest(db)?.is_some_and(|manifest| manifest.cluster == cluster) {
                let (_, requests) = found.insert((Time(row.get(0)?), <[Option<Request>; 4]>::default()));
                for (part, request) in restore::kept_requests(db, row.get(1)?, now)? {
                    requests[part as usize] = Some(request);
                }
            }
            Ok(())
        });
        read.map(|()| found).map_err(|error| unreadable(&self.folder, error))
    }

    /// The stored history, less the bulk of it: the Pods and ReplicaSets of other namespaces.
    pub fn surroundings(&self, namespace: &str) -> anyhow::Result<Arc<Cluster>> {
        self.history(|key| {
            let [home, kind, ..] = key_parts(key);
            home == namespace || !["Pod", "ReplicaSet"].contains(&kind)
        })
    }

    /// For each workload, the requests that were kept of it, and its next writes. It reads only the part of history that
    /// those are made up from.
    pub fn requests_of(
        &self,
        cluster: &str,
        workloads: &[&KnownWorkload],
        now: Time,
    ) -> anyhow::Result<Vec<Vec<Request>>> {
        let namespaces: HashSet<_> = workloads.iter().map(|known| known.id.namespace.as_str()).collect();
        let mut own: HashSet<_> = workloads.iter().map(|known| workload_key(&known.id)).collect();
        for known in workloads {
            let add = |row: &rusqlite::Row<'_>| Ok(_ = own.insert(row.get(0)?));
            each_row(&self.connection, FORESEEN, [workload_key(&known.id)], add)
                .map_err(|error| unreadable(&self.folder, error))?;
        }
        let history = self.history(|key| {
            let [home, kind, group, ..] = key_parts(key);
            let shapes_pods =
                ["ServiceAccount", "LimitRange"].contains(&kind) || PodController::of(group, kind).is_some();
            home.is_empty() || shapes_pods && namespaces.contains(home) || own.contains(key)
        })?;
        let requests = |known: &&KnownWorkload| {
            let kept = self.kept(cluster, &known.id, now)?.into_iter().flat_map(|(_, kept)| kept).flatten();
            Ok(kept.chain(self.next_writes(known, &history, now)?).collect())
        };
        workloads.iter().map(requests).collect()
    }

    fn history(&self, wanted: impl Fn(&str) -> bool) -> anyhow::Result<Arc<Cluster>> {
        let cluster = Arc::new(Cluster::new());
        let mut builder =
            RequestBuilder::new(cluster.clone(), &Settings { max_bytes: u64::MAX, ..Settings::default() });
        restore::objects(&self.connection, &mut builder, wanted).map_err(|error| unreadable(&self.folder, error))?;
        Ok(cluster)
    }

    /// The next writes of the objects that speak for a workload, made up anew from its `surroundings`.
    pub fn next_writes(
        &self,
        known: &KnownWorkload,
        surroundings: &Cluster,
        now: Time,
    ) -> anyhow::Result<Vec<Request>> {
        let (view, mut requests) = (surroundings.as_of(u64::MAX), Vec::new());
        let read = each_row(&self.connection, FORESEEN, [workload_key(&known.id)], |row| {
            let [namespace, kind, group, _, name] = key_parts(text(row, 0)?);
            let is_latest = known.foreseen.iter().flatten().any(|slot| slot.kind == kind && slot.name == name);
            let record = view.record(group, kind, namespace, name).filter(|_| is_latest);
            if let Some((kind, doc)) = view.kind_named(group, kind).zip(record.as_ref().and_then(Record::doc)) {
                let existing =
                    Existing::new(view, Request::of_stored(kind, doc.clone(), u64::MAX, now), record.as_ref());
                requests.extend(
                    existing
                        .recreate()
                        .into_iter()
                        .chain(existing.writes(&|_| true).into_iter().flatten())
                        .map(|it| it.request),
                );
            }
            Ok(())
        });
        read.map(|()| requests).map_err(|error| unreadable(&self.folder, error))
    }
}
