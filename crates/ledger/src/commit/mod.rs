//! Writes a checkpoint's rows, and prunes old ones.

mod standing;
mod workloads;

use foreshadow_admission::history::ObjectState;
use foreshadow_document::Time;
use foreshadow_policy::results::RuleCounts;
use foreshadow_policy::results::WorkloadId;
use rusqlite::{Connection, OptionalExtension, params};

use super::by_rule::ByRule;
use super::format::messages::Messages;
use super::format::{self, counts};
use super::hour::hour_of;
use super::pending::{ObjectKey, Pending};
use super::sql::{one_blob, run};

/// How many deleted workloads that break no rule a state keeps.
const DELETED_WORKLOADS: i64 = 10_000;

#[derive(Clone, Copy)]
pub(super) struct Rules {
    /// In microseconds of event time.
    pub retention: i64,
    pub repeat_window: usize,
    /// Objects' bodies are written, for a restart.
    pub keeps_history: bool,
    /// The log is older than the state, so newer rows stay.
    pub by_time: bool,
    /// History began without the stored objects, so what it forgets may be other than they.
    pub is_rerun: bool,
}

fn object_key(key: &ObjectKey) -> String {
    format::key(&key.kind.group, &key.kind.name, &key.namespace, &key.name, false)
}

pub(super) fn workload_key(id: &WorkloadId) -> String {
    format::key(&id.group, &id.kind, &id.namespace, &id.name, id.generated)
}

/// In the order of their keys, which is the order of the pages that they land in.
fn sorted<K, V>(entries: impl IntoIterator<Item = (K, V)>, key: impl Fn(K) -> String) -> Vec<(String, V)> {
    let mut entries: Vec<_> = entries.into_iter().map(|(raw, value)| (key(raw), value)).collect();
    entries.sort_unstable_by(|left, right| left.0.cmp(&right.0));
    entries
}

/// Within a transaction. It leaves `pending` whole, so that a checkpoint which fails can be tried again.
pub(super) fn write(db: &Connection, pending: &Pending, rules: Rules) -> anyhow::Result<()> {
    let newest = pending.newest.unwrap_or_default();
    for (key, value) in &pending.meta {
        run(db, "INSERT OR REPLACE INTO meta VALUES (?, ?)", params![key, value])?;
    }
    for (source, mark) in &pending.positions {
        run(db, "INSERT OR REPLACE INTO positions VALUES (?, ?)", params![source, mark])?;
    }
    for (id, fingerprint) in &pending.rules {
        run(db, "INSERT OR REPLACE INTO rules VALUES (?, ?, ?)", params![id, fingerprint, newest.0])?;
    }
    for (id, span) in &pending.spans {
        run(
            db,
            "INSERT OR REPLACE INTO spans VALUES (?, ?, ?, ?)",
            params![id, span.first.0, span.last.0, counts::encode_rules(&span.rules)?],
        )?;
    }
    for (time, cause) in &pending.gaps {
        run(db, "INSERT OR IGNORE INTO gaps VALUES (?, ?)", params![time.0, cause])?;
    }
    for silence in &pending.silences {
        run(
            db,
            "INSERT OR IGNORE INTO silences VALUES (?, ?, ?)",
            params![silence.to.0, silence.source, silence.from.0],
        )?;
    }
    write_counts(db, pending)?;
    write_repeats(db, &pending.identities, rules.repeat_window)?;
    let messages = &mut Messages::new(db);
    for (key, update) in sorted(&pending.standing, object_key) {
        standing::write(db, &key, update, rules, messages)?;
    }
    write_objects(db, pending, rules)?;
    pending.replacing.remove_unlisted(db)?;
    let oldest = hour_of(Time(newest.0.saturating_sub(rules.retention)));
    for (key, (seen, update)) in sorted(&pending.workloads, workload_key) {
        workloads::write(db, &key, *seen, update, oldest, rules, messages)?;
    }
    Ok(())
}

fn write_counts(db: &Connection, pending: &Pending) -> anyhow::Result<()> {
    for (hour, update) in &pending.hours {
        let mut summary = *update;
        if let Some(blob) = one_blob(db, "SELECT summary FROM hours WHERE hour = ?", [hour])? {
            summary.add(&counts::decode_hour(&blob)?);
        }
        run(db, "INSERT OR REPLACE INTO hours VALUES (?, ?)", params![hour, counts::encode_hour(&summary)?])?;
    }
    for ((hour, namespace), update) in &pending.counts {
        let query = "SELECT figures FROM counts WHERE hour = ? AND namespace = ?";
        let mut rule_counts = ByRule::<RuleCounts>::default();
        if let Some(blob) = one_blob(db, query, params![hour, namespace.as_str()])? {
            counts::each_rule_counts(&blob, |rule, held| *rule_counts.entry(rule) = *held)?;
        }
        update.iter().for_each(|(rule, more)| rule_counts.entry(*rule).add(more));
        run(
            db,
            "INSERT INTO counts VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET figures = ?3",
            params![hour, namespace.as_str(), counts::encode_rule_counts(rule_counts.iter())?],
        )?;
    }
    for ((hour, exception), requests) in &pending.hits {
        run(
            db,
            "INSERT INTO hits VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET requests = requests + ?3",
            params![hour, exception, *requests as i64],
        )?;
    }
    Ok(())
}

/// A row holds up to a thousand identities, so that old ones can go a row at a time.
fn write_repeats(db: &Connection, identities: &[(u128, Time)], window: usize) -> anyhow::Result<()> {
    const PER_ROW: usize = 1000;
    if identities.is_empty() {
        return Ok(());
    }
    let query = "SELECT id, length(identities) / 16 FROM repeats ORDER BY id DESC LIMIT 1";
    let (mut id, mut filled) = db
        .prepare_cached(query)?
        .query_row([], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, u32>(1)? as usize)))
        .optional()?
        .unwrap_or((0, 0));
    let mut rest = identities;
    while let Some((_, first)) = rest.first() {
        if filled >= PER_ROW {
            (id, filled) = (id + 1, 0);
        }
        let (now, later) = rest.split_at(rest.len().min(PER_ROW - filled));
        let mut bytes = db
            .prepare_cached("SELECT identities FROM repeats WHERE id = ?")?
            .query_row([id], |row| row.get::<_, Vec<u8>>(0))
            .optional()?
            .unwrap_or_default();
        bytes.extend(now.iter().flat_map(|(identity, _)| identity.to_le_bytes()));
        run(
            db,
            "INSERT INTO repeats VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET identities = ?3",
            params![id, first.0, bytes],
        )?;
        (rest, filled) = (later, filled + now.len());
    }
    run(db, "DELETE FROM repeats WHERE id < ?", [id - window.div_ceil(PER_ROW) as i64])
}

fn write_objects(db: &Connection, pending: &Pending, rules: Rules) -> anyhow::Result<()> {
    let upsert = "INSERT INTO objects VALUES (?1, ?2, ?3, ?4, ?5, 0)
                  ON CONFLICT DO UPDATE SET turn = ?2, time = ?3, live = ?4, record = ?5, uncounted = 0 WHERE NOT ?6 OR time <= ?3";
    let mut upsert = db.prepare_cached(upsert)?;
    for (key, (kind, turn, record)) in
        sorted(pending.objects.iter().map(|(key, (turn, record))| (key, (&key.kind, turn, record))), object_key)
    {
        let Some(record) = record else {
            run(db, "DELETE FROM objects WHERE key = ? AND NOT ?", params![key, rules.is_rerun])?;
            continue;
        };
        let live = match record.state {
            ObjectState::Gone => 0,
            ObjectState::Live(..) => 1,
            ObjectState::Unsure(_) => 2,
        };
        // A report reads the labels of Namespaces.
        let body = (rules.keeps_history || kind.is("", "Namespace"))
            .then(|| format::object::encode(record, kind))
            .transpose()?;
        upsert.execute(params![
            key,
            turn,
            record.stamp.completed.0,
            live,
            body,
            rules.by_time && !pending.replacing.has(kind)
        ])?;
    }
    Ok(())
}

/// Drops what lies before the retention. Of the workloads that are gone and have nothing against them, only the latest
/// stay, for the rules to come.
pub(super) fn prune(db: &Connection, newest: Time, rules: Rules, in_force: &[u32]) -> anyhow::Result<()> {
    let start = Time(newest.0.saturating_sub(rules.retention));
    for table in ["hours", "counts", "hits"] {
        run(db, &format!("DELETE FROM {table} WHERE hour < ?"), [hour_of(start)])?;
    }
    for id in in_force {
        run(db, "UPDATE rules SET used = ? WHERE id = ?", params![newest.0, id])?;
    }
    run(db, "DELETE FROM fetched WHERE time < ?", [start.0])?;
    run(db, "DELETE FROM gaps WHERE time < ?", [start.0])?;
    run(db, "DELETE FROM silences WHERE last < ?", [start.0])?;
    run(db, "DELETE FROM spans WHERE last < ?", [start.0])?;
    // The highest number stays, so that none is ever given twice.
    run(db, "DELETE FROM rules WHERE used < ? AND id < (SELECT max(id) FROM rules)", [start.0])?;
    run(db, "DELETE FROM samples WHERE rule NOT IN (SELECT id FROM rules)", [])?;
    const GONE: &str = "key NOT IN (SELECT workload FROM standing)
                        AND NOT EXISTS (SELECT 1 FROM objects WHERE objects.key = workloads.key AND live)";
    let statement = format!("DELETE FROM workloads WHERE (seen < ? OR NOT troubled AND NOT kept) AND {GONE}");
    run(db, &statement, [start.0])?;
    let surplus =
        format!("SELECT rowid FROM workloads WHERE NOT troubled AND {GONE} ORDER BY seen DESC LIMIT -1 OFFSET ?");
    run(db, &format!("DELETE FROM workloads WHERE rowid IN ({surplus})"), [DELETED_WORKLOADS])
}
