//! Reads back what a restart needs.

use std::collections::BTreeMap;

use foldhash::HashMap;
use foreshadow_admission::history::Notes;
use foreshadow_admission::reconstruct::{Request, RequestBuilder};
use foreshadow_document::Time;
use foreshadow_policy::results::{Part, WorkloadId};
use rusqlite::Connection;

use super::format::{self, key_parts};
use super::pending::{Counted, Span};
use super::sql::{blob, each_row, meta_text};

/// How far a state has come.
#[derive(Default)]
pub(super) struct Progress {
    pub positions: BTreeMap<String, String>,
    pub sources: Vec<foreshadow_pipeline::SourceStatus>,
    pub rules: HashMap<String, u32>,
    pub counted: Counted,
    pub last_span: i64,
    pub turn: i64,
}

pub(super) fn spans(db: &Connection) -> anyhow::Result<Vec<(i64, Span)>> {
    let mut spans = Vec::new();
    each_row(db, "SELECT id, first, last, rules FROM spans ORDER BY id", [], |row| {
        spans.push((
            row.get(0)?,
            Span {
                first: Time(row.get(1)?),
                last: Time(row.get(2)?),
                rules: format::counts::decode_rules(blob(row, 3)?)?.into(),
            },
        ));
        Ok(())
    })?;
    Ok(spans)
}

pub(super) fn rules(db: &Connection) -> anyhow::Result<HashMap<String, u32>> {
    let mut rules = HashMap::default();
    each_row(db, "SELECT logic, id FROM rules", [], |row| Ok(_ = rules.insert(row.get(0)?, row.get(1)?)))?;
    Ok(rules)
}

fn identities(db: &Connection, mut each: impl FnMut(u128)) -> anyhow::Result<()> {
    each_row(db, "SELECT identities FROM repeats ORDER BY id", [], |row| {
        row.get_ref(0)?.as_blob()?.as_chunks().0.iter().for_each(|bytes| each(u128::from_le_bytes(*bytes)));
        Ok(())
    })
}

pub(super) fn progress(db: &Connection) -> anyhow::Result<Progress> {
    let (spans, mut progress) = (spans(db)?, Progress { rules: rules(db)?, ..Progress::default() });
    each_row(db, "SELECT source, mark FROM positions", [], |row| {
        Ok(_ = progress.positions.insert(row.get(0)?, row.get(1)?))
    })?;
    progress.sources = super::sources::stored(db)?;
    progress.last_span = spans.last().map_or(0, |span| span.0);
    progress.counted.spans = spans.into_iter().map(|span| span.1).collect();
    identities(db, |identity| _ = progress.counted.identities.insert(identity))?;
    // While the first row is still there, no identity has been dropped.
    let query = "SELECT id, first FROM repeats ORDER BY id LIMIT 1";
    each_row(db, query, [], |row| {
        progress.counted.exact_from = (row.get::<_, i64>(0)? > 0).then_some(Time(row.get(1)?));
        Ok(())
    })?;
    progress.turn = db.query_row("SELECT coalesce(max(turn), 0) FROM objects", [], |row| row.get(0))?;
    Ok(progress)
}

pub(super) fn notes(db: &Connection) -> anyhow::Result<Notes> {
    Ok(meta_text(db, format::notes::KEY)?.map(|text| format::notes::decode(&text)).transpose()?.unwrap_or_default())
}

pub(super) fn repeats(db: &Connection, builder: &mut RequestBuilder) -> anyhow::Result<()> {
    identities(db, |identity| builder.restore_repeat(identity))
}

/// Those whose keys are `wanted`.
pub(super) fn objects(
    db: &Connection,
    builder: &mut RequestBuilder,
    wanted: impl Fn(&str) -> bool,
) -> anyhow::Result<()> {
    builder.restore_kinds(&notes(db)?);
    let mut order = Vec::new();
    each_row(db, "SELECT turn, rowid, key FROM objects", [], |row| {
        order.extend(wanted(row.get_ref(2)?.as_str()?).then_some((row.get::<_, i64>(0)?, row.get::<_, i64>(1)?)));
        Ok(())
    })?;
    order.sort_unstable();
    for (_, id) in order {
        each_row(db, "SELECT key, record, uncounted FROM objects WHERE rowid = ?", [id], |row| {
            let [namespace, kind, group, _, name] = key_parts(row.get_ref(0)?.as_str()?);
            let (record, uncounted) = (format::object::decode(blob(row, 1)?)?, row.get::<_, u32>(2)?);
            builder.restore_object([group, kind, namespace, name], record, uncounted.into());
            Ok(())
        })?;
    }
    Ok(())
}

pub(super) fn workload_id(key: &str) -> WorkloadId {
    let [namespace, kind, group, star, name] = key_parts(key);
    WorkloadId {
        namespace: namespace.into(),
        kind: kind.into(),
        name: name.into(),
        group: group.into(),
        generated: !star.is_empty(),
    }
}

pub(super) fn kept_requests(db: &Connection, workload_id: i64, now: Time) -> anyhow::Result<Vec<(Part, Request)>> {
    let (mut kept, [first, .., last]) = (Vec::new(), Part::ALL.map(|part| format::request_id(workload_id, part)));
    each_row(
        db,
        "SELECT id - ?1, request FROM requests WHERE id BETWEEN ?1 AND ?2 ORDER BY id",
        [first, last],
        |row| {
            kept.push((Part::ALL[usize::from(row.get::<_, u8>(0)?)], format::request::decode(blob(row, 1)?, now)?));
            Ok(())
        },
    )?;
    Ok(kept)
}

/// The next few kept requests after a place, which it moves on, of the workloads that were seen `since` then.
pub(super) fn stored_requests(
    db: &Connection,
    since: Time,
    after: &mut i64,
) -> anyhow::Result<Vec<(WorkloadId, Part, Request)>> {
    let mut found = Vec::new();
    each_row(
        db,
        "SELECT id, key FROM workloads WHERE id > ? AND kept AND seen >= ? ORDER BY id LIMIT 16",
        [*after, since.0],
        |row| {
            *after = row.get(0)?;
            let id = workload_id(row.get_ref(1)?.as_str()?);
            found.extend(
                kept_requests(db, *after, Time::default())?
                    .into_iter()
                    .map(|(part, request)| (id.clone(), part, request)),
            );
            Ok(())
        },
    )?;
    Ok(found)
}
