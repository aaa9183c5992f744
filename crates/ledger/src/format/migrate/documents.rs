//! Packs the objects and requests that format 1 kept as JSON. That also takes out the copies of secret values which
//! it let through, in annotations.

use std::sync::Arc;

use anyhow::{Context, bail};
use foreshadow_document::Doc;
use rusqlite::{Connection, params};
use serde::Deserialize;
use serde_json::Value as Json;

use super::row_ids;
use crate::format::object::write_doc;
use crate::format::{key_parts, v1, v2};
use crate::sql::{blob, each_row, run};

/// A history that was filled without counting the allocator's share, a quarter of each object, must still fit: that
/// share counts from the object's next write on.
pub fn objects_from_1(db: &Connection, may_pass_bound: bool) -> anyhow::Result<()> {
    db.execute_batch("ALTER TABLE objects RENAME record TO json; ALTER TABLE objects ADD COLUMN record BLOB")?;
    db.execute_batch("ALTER TABLE objects ADD COLUMN uncounted INTEGER NOT NULL DEFAULT 0")?;
    for id in row_ids(db, "SELECT rowid FROM objects WHERE json IS NOT NULL")? {
        let mut query = db.prepare_cached("SELECT key, json FROM objects WHERE rowid = ?")?;
        let (key, text): (String, String) = query.query_row([id], |row| row.try_into())?;
        let [_, kind, group, ..] = key_parts(&key);
        let (head, object) = text.split_once('\n').context("a stored object is cut short")?;
        let (head, object) = (serde_json::from_str(head)?, read(object, Doc::object_from_tree)?);
        let mut record = postcard::to_stdvec(&v2::Object { head, authors: Vec::new() })?;
        [object.as_ref(), None, None].into_iter().for_each(|doc| write_doc(&mut record, group, kind, doc));
        let uncounted = object.filter(|_| may_pass_bound).map_or(0, |doc| doc.size() / 4);
        let mut update =
            db.prepare_cached("UPDATE objects SET json = NULL, record = ?, uncounted = ? WHERE rowid = ?")?;
        update.execute(params![record, uncounted as i64, id])?;
    }
    Ok(db.execute_batch("ALTER TABLE objects DROP COLUMN json")?)
}

pub fn requests_from_1(db: &Connection) -> anyhow::Result<()> {
    each_row(db, "SELECT rowid, specimens FROM workloads_1 WHERE specimens IS NOT NULL", [], |row| {
        let (id, texts): (i64, v1::Specimens<'_>) = (row.get(0)?, postcard::from_bytes(blob(row, 1)?)?);
        for (place, text) in (0..).zip(texts).filter_map(|(place, text)| Some((place, text?))) {
            run(db, "INSERT INTO requests VALUES (4 * ? + ?, 0, ?)", params![id, place, request_from_1(text)?])?;
            run(db, "UPDATE workloads SET kept = kept | (1 << ?) WHERE id = ?", [place, id])?;
        }
        Ok(())
    })
}

fn request_from_1(text: &str) -> anyhow::Result<Vec<u8>> {
    let [head, user, object, old] = *text.split('\n').collect::<Vec<_>>() else {
        bail!("a stored request is cut short");
    };
    let v1::RequestHead { operation, kind, version, body_kind, subresource, namespace, name, dry_run, doubt, sent } =
        serde_json::from_str(head)?;
    let [group, _, body] = body_kind.clone().unwrap_or([kind.group.clone(), String::new(), kind.name.clone()]);
    let head = v2::RequestHead {
        operation,
        kind,
        version,
        body_kind,
        subresource,
        namespace,
        name,
        dry_run,
        doubt,
        sent,
        made_up: false,
    };
    let mut out = postcard::to_stdvec(&head)?;
    write_doc(&mut out, "", "", read(user, Doc::from_tree)?.as_ref());
    for side in [object, old] {
        write_doc(&mut out, &group, &body, read(side, Doc::object_from_tree)?.as_ref());
    }
    Ok(out)
}

/// `None` for null.
fn read(text: &str, freeze: fn(&Json) -> Doc) -> serde_json::Result<Option<Arc<Doc>>> {
    // The depth was limited when the object was first read.
    let mut reader = serde_json::Deserializer::from_str(text);
    reader.disable_recursion_limit();
    Ok(Option::<Json>::deserialize(&mut reader)?.map(|tree| Arc::new(freeze(&tree))))
}
