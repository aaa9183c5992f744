//! Brings a state of an earlier format to the current one.

mod coverage;
mod documents;

use rusqlite::{Connection, params};

use super::{manifest, notes, v1, v2};
use crate::sql::{each_row, meta_text};

type Step = fn(&Connection) -> anyhow::Result<()>;

/// The first leads from format 1 to format 2.
const STEPS: [Step; v2::VERSION as usize - 1] = [from_1_to_2];

/// In one transaction, so a crash leaves the earlier format whole.
pub fn upgrade(connection: &mut Connection, from: u32) -> anyhow::Result<()> {
    let transaction = connection.transaction()?;
    STEPS.iter().skip(from as usize - 1).try_for_each(|step| step(&transaction))?;
    transaction.pragma_update(None, "user_version", v2::VERSION)?;
    Ok(transaction.commit()?)
}

fn from_1_to_2(db: &Connection) -> anyhow::Result<()> {
    db.execute_batch(
        "CREATE TABLE silences (last INTEGER, source TEXT, first INTEGER NOT NULL, PRIMARY KEY (last, source)) WITHOUT ROWID;
         CREATE TABLE samples (rule INTEGER PRIMARY KEY, message TEXT NOT NULL);
         CREATE INDEX unsure ON objects (key) WHERE live = 2;
         CREATE TABLE told (route TEXT, subject TEXT, facts BLOB NOT NULL, PRIMARY KEY (route, subject)) WITHOUT ROWID;
         CREATE TABLE fetched (key TEXT PRIMARY KEY, time INTEGER NOT NULL, body BLOB);
         CREATE TABLE outlooks (workload TEXT, key TEXT, outlook BLOB NOT NULL, PRIMARY KEY (workload, key)) WITHOUT ROWID;
         CREATE TRIGGER forget_outlook AFTER DELETE ON standing
             BEGIN DELETE FROM outlooks WHERE workload = old.workload AND key = old.key; END;
         ALTER TABLE workloads RENAME TO workloads_1;
         CREATE TABLE workloads (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, seen INTEGER NOT NULL,
             troubled INTEGER NOT NULL, kept INTEGER NOT NULL, state BLOB NOT NULL);
         INSERT INTO workloads SELECT rowid, key, seen, troubled, 0, state FROM workloads_1;
         CREATE TABLE requests (id INTEGER PRIMARY KEY, made_up INTEGER NOT NULL, request BLOB NOT NULL);
         CREATE TRIGGER forget_requests AFTER DELETE ON workloads
             BEGIN DELETE FROM requests WHERE id BETWEEN 4 * old.id AND 4 * old.id + 3; END",
    )?;
    workloads_from_1(db)?;
    let mut may_pass_bound = true;
    let loss = coverage::last_loss(db)?;
    rewrite_meta(db, notes::KEY, |notes: v1::Notes| {
        may_pass_bound = notes.excess != Some(0);
        coverage::notes_from_1(notes, loss)
    })?;
    rewrite_meta(db, manifest::KEY, manifest_from_1)?;
    documents::objects_from_1(db, may_pass_bound)?;
    documents::requests_from_1(db)?;
    Ok(db.execute_batch("DROP TABLE workloads_1")?)
}

fn rewrite_meta<Old: serde::de::DeserializeOwned, New: serde::Serialize>(
    db: &Connection,
    key: &str,
    rewrite: impl FnOnce(Old) -> New,
) -> anyhow::Result<()> {
    if let Some(text) = meta_text(db, key)? {
        let text = serde_json::to_string(&rewrite(serde_json::from_str(&text)?))?;
        db.execute("UPDATE meta SET value = ? WHERE key = ?", params![text, key])?;
    }
    Ok(())
}

/// Format 1 does not tell whether a sweep had ended, so none counts.
fn manifest_from_1(manifest: v1::Manifest) -> v2::Manifest {
    let v1::Manifest { cluster, filters, exception_namespace, lapsed, snapshot, rules } = manifest;
    let rule = |v1::Rule { logic, set, kind, policy, rule, severity, enforced, created, .. }| v2::Rule {
        logic,
        basis: String::new(),
        swept_until: None,
        set,
        kind,
        policy,
        rule,
        severity,
        enforced,
        probe: false,
        obstacles: Vec::new(),
        needs: v2::NeededKinds::default(),
        created,
    };
    v2::Manifest {
        cluster,
        kyverno: None,
        filters,
        exception_namespace,
        lapsed,
        snapshot,
        rules: rules.into_iter().map(rule).collect(),
    }
}

/// Format 1 does not tell which writes would break.
fn workloads_from_1(db: &Connection) -> anyhow::Result<()> {
    for id in row_ids(db, "SELECT rowid FROM workloads")? {
        let blob: Vec<u8> = db.query_row("SELECT state FROM workloads WHERE rowid = ?", [id], |row| row.get(0))?;
        let v1::Workload { owner, slots, blocks } = postcard::from_bytes(&blob)?;
        let status =
            |v1::Status { rule, time, state }| v2::Status { rule, time, state: state_from_1(state), breaks_on: 0 };
        let slot = |v1::Slot { kind, name, born, sent, statuses }| v2::Slot {
            kind,
            name,
            born,
            sent,
            passed: Vec::new(),
            statuses: statuses.into_iter().map(status).collect(),
        };
        let blob = postcard::to_stdvec(&v2::Workload { owner, slots: slots.map(|it| it.map(slot)), blocks })?;
        db.prepare_cached("UPDATE workloads SET state = ? WHERE rowid = ?")?.execute(params![blob, id])?;
    }
    Ok(())
}

fn state_from_1(state: v1::State<'_>) -> v2::State<'_> {
    match state {
        v1::State::Clear => v2::State::Clear,
        v1::State::Pass => v2::State::Pass,
        v1::State::Excepted(exception) => v2::State::Excepted(exception),
        v1::State::Unknown(reason) => v2::State::Unknown(reason),
        v1::State::Error(message) => v2::State::Error(message),
        v1::State::Fail(fault) => v2::State::Fail { fault, shared: 0, others: Vec::new(), written_by: Vec::new() },
    }
}

fn row_ids(db: &Connection, query: &str) -> anyhow::Result<Vec<i64>> {
    let mut ids = Vec::new();
    each_row(db, query, [], |row| {
        ids.push(row.get(0)?);
        Ok(())
    })?;
    Ok(ids)
}
