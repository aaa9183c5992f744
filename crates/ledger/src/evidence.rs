//! All that the states of one cluster hold within a window, read for a report.
//!
//! Each distinct fingerprint of the manifest gets a **rule id**, the same for every state, so that several states add
//! up.

use foreshadow_policy::results::RuleCounts;
use std::collections::BTreeMap;
use std::path::Path;

use foldhash::{HashMap, HashSet};
use foreshadow_document::Time;
use foreshadow_policy::Set;
use rusqlite::Connection;
use serde_json::Value as Json;
use xxhash_rust::xxh3::xxh3_128;

use super::census::Census;
use super::folder::{LedgerReader, unreadable};
use super::format::{self, counts, key_parts};
use super::history_summary::HistorySummary;
use super::hour::{Hour, hour_of};
use super::replicas::ReplicaMerge;
use super::sql::{self, blob, each_row, meta_text, text};
use super::{ClusterAccess, KnownWorkload, ListedRule, Manifest, SourceEvidence, absences, restore, sources};

/// What becomes of the workloads, once the census has counted them.
pub enum Detail<'d> {
    /// All workloads are kept in memory.
    Full,
    /// This function takes each workload as it is read, so memory need not grow with them. For a single state.
    Each(&'d mut dyn FnMut(&Evidence, KnownWorkload)),
}

#[derive(Default)]
pub struct Evidence {
    pub manifest: Manifest,
    /// As stored; few readers need them decoded.
    documents: String,
    rule_ids: HashMap<String, u32>,
    /// The oldest and the newest event; `None` before any.
    pub times: Option<(Time, Time)>,
    /// In microseconds, back from the newest event.
    pub window: i64,
    /// Every hour that is kept, also before the window.
    pub hours: BTreeMap<i64, Hour>,
    pub gaps: Vec<String>,
    /// What has had two uids within the window, so that the logs of two clusters must have gone into one state.
    pub doubled: Option<String>,
    /// The newest event of the state that is furthest behind.
    pub slowest: Option<Time>,
    /// Per rule id, the stretches of the log that it has judged, sorted.
    pub spans: Vec<Vec<(Time, Time)>>,
    /// Per rule id, the newest event that passed while it was not among the policies.
    pub absent: Vec<Option<Time>>,
    pub access: ClusterAccess,
    /// The sources that `run` follows.
    pub sources: Vec<SourceEvidence>,
    /// When a watch was last the only source.
    pub watched_alone_until: Option<Time>,
    /// Per namespace, and per day since 1970; each by rule id.
    pub by_namespace: HashMap<String, Vec<RuleCounts>>,
    pub by_day: BTreeMap<i64, Vec<RuleCounts>>,
    /// Live failing objects per namespace, by rule id.
    pub standing: HashMap<String, Vec<u64>>,
    /// Requests excused per exception, over all that is kept.
    pub hits: HashMap<String, u64>,
    /// Per rule id, the time up to which every state has judged all that exists under the rule as it is now.
    pub swept_until: Vec<Option<Time>>,
    pub history: HistorySummary,
    pub census: Census,
    /// Sorted. Empty with [`Detail::Each`].
    pub workloads: Vec<KnownWorkload>,
}

impl Evidence {
    /// One per cluster, by name.
    pub fn of_states(states: &[LedgerReader], window: i64, detail: &mut Detail<'_>) -> anyhow::Result<Vec<Evidence>> {
        let mut clusters = BTreeMap::<String, Vec<_>>::new();
        for state in states {
            // One transaction, so that every query sees the same checkpoint.
            state.connection.execute_batch("BEGIN").map_err(|error| unreadable(&state.folder, error.into()))?;
            clusters.entry(state.cluster()?).or_default().push((&state.connection, state.folder.as_path()));
        }
        let evidence =
            clusters.iter().map(|(name, states)| Ok(Self::of_cluster(states, window, detail)?.named(name))).collect();
        states.iter().try_for_each(|state| state.connection.execute_batch("COMMIT"))?;
        evidence
    }

    pub fn named(mut self, cluster: &str) -> Self {
        self.manifest.cluster = cluster.into();
        self
    }

    /// Replicas add up. States of different clusters must not, whatever they are called.
    fn require_one_cluster(&mut self, states: &[(&Connection, &Path)]) -> anyhow::Result<()> {
        let mut earlier = Vec::new();
        for (db, folder) in states {
            let identity = format::identity::read(db).map_err(|error| unreadable(folder, error))?;
            if let Some((what, other)) =
                earlier.iter().find_map(|(it, other)| Some((identity.differs_from(it)?, other)))
            {
                anyhow::bail!(
                    "the states in {other} and {} are both called `{}`, but are of different clusters: {what} has another uid in each. Make each under a --cluster of its own",
                    folder.display(),
                    self.manifest.cluster
                );
            }
            let since = Time(self.first_hour().saturating_mul(Time::HOUR));
            self.doubled = self.doubled.take().or(identity.doubled(since).map(String::from));
            earlier.push((identity, folder.display()));
        }
        Ok(())
    }

    pub(super) fn of_cluster(
        states: &[(&Connection, &Path)],
        window: i64,
        detail: &mut Detail<'_>,
    ) -> anyhow::Result<Evidence> {
        let (mut evidence, mut furthest) = (Evidence { window, ..Evidence::default() }, None);
        for (db, folder) in states {
            let (newest, manifest) = evidence
                .add_hours(db)
                .and_then(|newest| Ok((newest, sql::manifest(db)?)))
                .map_err(|error| unreadable(folder, error))?;
            evidence.slowest = evidence.slowest.into_iter().chain(newest).min();
            if newest >= furthest {
                (furthest, evidence.manifest) = (newest, manifest.unwrap_or_default());
                evidence.documents = meta_text(db, format::manifest::DOCUMENTS_KEY)
                    .map_err(|error| unreadable(folder, error))?
                    .unwrap_or_default();
            }
        }
        evidence.times = evidence.hours.values().next().zip(furthest).map(|(hour, newest)| (hour.first, newest));
        evidence.require_one_cluster(states)?;
        for rule in &evidence.manifest.rules {
            let next = evidence.rule_ids.len() as u32;
            evidence.rule_ids.entry(rule.fingerprint.clone()).or_insert(next);
        }
        evidence.spans = vec![Vec::new(); evidence.rule_ids.len()];
        evidence.absent = vec![None; evidence.rule_ids.len()];
        evidence.swept_until = vec![Some(Time(i64::MAX)); evidence.rule_ids.len()];
        evidence.census.rules.resize_with(evidence.rule_ids.len(), Default::default);
        let mut replicas = ReplicaMerge::default();
        for (index, (db, folder)) in states.iter().enumerate().filter(|_| states.len() > 1) {
            replicas.add_state(db, index).map_err(|error| unreadable(folder, error))?;
        }
        for (index, (db, folder)) in states.iter().enumerate() {
            evidence.add(db, index, &mut replicas, detail).map_err(|error| unreadable(folder, error))?;
        }
        evidence.spans.iter_mut().for_each(|spans| spans.sort_unstable());
        evidence.workloads.sort_by(|left, right| left.id.cmp(&right.id));
        evidence.workloads.dedup_by(|later, first| {
            let same = later.id == first.id;
            if same {
                first.live |= later.live;
                later
                    .foreseen
                    .take()
                    .into_iter()
                    .for_each(|slots| first.foreseen.get_or_insert_default().extend(slots));
                first.workload.absorb(&later.workload, true);
            }
            same
        });
        evidence.workloads.iter().for_each(|known| evidence.census.add(known));
        Ok(evidence)
    }

    /// The policies, bindings and exceptions of the manifest, each with its set.
    pub fn documents(&self) -> Vec<(Set, Json)> {
        format::manifest::decode_documents(&self.documents).unwrap_or_default()
    }

    pub fn rule_id(&self, rule: &ListedRule) -> u32 {
        self.rule_ids.get(&rule.fingerprint).copied().unwrap_or_default()
    }

    /// All that exists has been judged under the rule as it is now.
    pub fn is_swept(&self, rule: &ListedRule) -> bool {
        self.swept_until[self.rule_id(rule) as usize].is_some_and(|until| self.now() <= until)
    }

    /// The newest event.
    pub fn now(&self) -> Time {
        self.times.map_or_else(Time::default, |times| times.1)
    }

    /// The window's first hour.
    pub fn first_hour(&self) -> i64 {
        self.times.map_or(i64::MIN, |(_, newest)| hour_of(Time(newest.0.saturating_sub(self.window))))
    }

    fn add_hours(&mut self, db: &Connection) -> anyhow::Result<Option<Time>> {
        let mut newest = None;
        each_row(db, "SELECT hour, summary FROM hours", [], |row| {
            let hour = counts::decode_hour(blob(row, 1)?)?;
            newest = newest.max(Some(hour.last));
            self.hours.entry(row.get(0)?).and_modify(|held| held.add(&hour)).or_insert(hour);
            Ok(())
        })?;
        Ok(newest)
    }

    fn add_sweeps(&mut self, own: &Manifest) {
        let swept: HashMap<_, _> = own.rules.iter().map(|rule| (&rule.basis, rule.swept_until)).collect();
        for rule in &self.manifest.rules {
            let until = &mut self.swept_until[self.rule_ids[&rule.fingerprint] as usize];
            *until = swept.get(&rule.basis).copied().flatten().min(*until);
        }
    }

    fn add(
        &mut self,
        db: &Connection,
        index: usize,
        replicas: &mut ReplicaMerge,
        detail: &mut Detail<'_>,
    ) -> anyhow::Result<()> {
        let numbered = restore::rules(db)?
            .into_iter()
            .filter_map(|(fingerprint, id)| Some((id, *self.rule_ids.get(&fingerprint)?)));
        let (rule_id_of, first_hour, rule_count): (HashMap<u32, u32>, _, _) =
            (numbered.collect(), self.first_hour(), self.rule_ids.len());
        let rule_id = |id: u32| rule_id_of.get(&id).copied();
        let spans: Vec<_> = restore::spans(db)?.into_iter().map(|(_, span)| span).collect();
        for (&id, &rule_id) in &rule_id_of {
            let judged = spans.iter().filter(|span| span.rules.binary_search(&id).is_ok());
            self.spans[rule_id as usize].extend(judged.map(|span| (span.first, span.last)));
            self.absent[rule_id as usize] = self.absent[rule_id as usize].max(absences::last(&spans, id));
        }
        self.access.add_stored(db)?;
        self.watched_alone_until = self.watched_alone_until.max(sources::watched_alone_until(db)?);
        sources::add_evidence(db, Time(first_hour.saturating_mul(Time::HOUR)), &mut self.sources)?;
        each_row(db, "SELECT cause FROM gaps WHERE time >= ?", [first_hour.saturating_mul(Time::HOUR)], |row| {
            self.gaps.push(row.get(0)?);
            Ok(())
        })?;
        each_row(db, "SELECT exception, sum(requests) FROM hits GROUP BY 1", [], |row| {
            *self.hits.entry(row.get(0)?).or_default() += row.get::<_, i64>(1)?.unsigned_abs();
            Ok(())
        })?;
        self.add_sweeps(&sql::manifest(db)?.unwrap_or_default());
        // In the order of the pages; by the index, each row would be read from another one.
        let query = "SELECT hour, namespace, figures FROM counts
                     WHERE rowid >= (SELECT min(+rowid) FROM counts WHERE hour >= ?1) AND +hour >= ?1";
        each_row(db, query, [first_hour], |row| {
            let daily = self
                .by_day
                .entry(row.get::<_, i64>(0)?.div_euclid(24))
                .or_insert_with(|| vec![RuleCounts::default(); rule_count]);
            let local = self.by_namespace.entry(row.get(1)?).or_insert_with(|| vec![RuleCounts::default(); rule_count]);
            Ok(counts::each_rule_counts(blob(row, 2)?, |id, rule_counts| {
                if let Some(rule_id) = rule_id(id) {
                    daily[rule_id as usize].add(rule_counts);
                    local[rule_id as usize].add(rule_counts);
                }
            })?)
        })?;
        self.history.add(db, index, replicas)?;
        if self.manifest.rules.iter().any(|rule| rule.kind == foreshadow_policy::pod_security::KIND) {
            self.history.add_namespace_objects(db, index, replicas)?;
        }
        // The workloads that have a live object, by the hashes of their keys.
        let mut inhabited = HashSet::<u128>::default();
        let query = "SELECT key, workload, failing, outlook FROM standing LEFT JOIN outlooks USING (workload, key)";
        each_row(db, query, [], |row| {
            if !replicas.is_latest(index, row.get_ref(0)?.as_str()?) {
                return Ok(());
            }
            self.history.add_standing(text(row, 1)?);
            inhabited.insert(xxh3_128(text(row, 1)?.as_bytes()));
            let mut failing = counts::decode_rules(blob(row, 2)?)?;
            failing.extend(
                row.get_ref(3)?
                    .as_blob_or_null()?
                    .map(format::workload::decode_failing)
                    .transpose()?
                    .unwrap_or_default(),
            );
            failing.sort_unstable();
            failing.dedup();
            for rule_id in failing.into_iter().filter_map(rule_id) {
                let namespace = key_parts(row.get_ref(0)?.as_str()?)[0];
                self.standing.entry(namespace.into()).or_insert_with(|| vec![0; rule_count])[rule_id as usize] += 1;
            }
            Ok(())
        })?;
        let messages = &mut format::messages::Messages::new(db);
        each_row(db, "SELECT w.key, w.state, o.live FROM workloads w LEFT JOIN objects o USING (key)", [], |row| {
            let (key, mut workload) = (row.get_ref(0)?.as_str()?, format::workload::decode(blob(row, 1)?, messages)?);
            workload.tidy(first_hour, rule_id);
            let own = row.get::<_, Option<bool>>(2)?;
            let live = replicas.is_live(key).or(own).unwrap_or_else(|| inhabited.contains(&xxh3_128(key.as_bytes())));
            let mut known =
                KnownWorkload { id: restore::workload_id(key), live, workload, foreseen: None, effects: Vec::new() };
            each_row(db, "SELECT key, outlook FROM outlooks WHERE workload = ?", [key], |row| {
                if replicas.is_latest(index, text(row, 0)?) {
                    let ([_, kind, .., name], mut outlook) =
                        (key_parts(text(row, 0)?), format::workload::decode_outlook(blob(row, 1)?, messages)?);
                    outlook
                        .statuses
                        .retain_mut(|status| rule_id(status.rule).map(|rule_id| status.rule = rule_id).is_some());
                    outlook.statuses.sort_by_key(|status| status.rule);
                    outlook
                        .effects
                        .retain_mut(|it| rule_id(it.rule_index as u32).map(|id| it.rule_index = id as usize).is_some());
                    known.add_outlook(kind, name, outlook);
                }
                Ok(())
            })?;
            match detail {
                Detail::Full => self.workloads.push(known),
                Detail::Each(take) => {
                    self.census.add(&known);
                    take(self, known);
                }
            }
            Ok(())
        })
    }
}
