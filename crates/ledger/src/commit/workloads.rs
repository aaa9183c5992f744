//! Merges an update into a workload's row, and writes the requests that are kept of it.

use foreshadow_document::Time;
use foreshadow_policy::results::Part;
use rusqlite::{Connection, params};

use super::Rules;
use crate::format::messages::Messages;
use crate::format::{self, request_id};
use crate::sql::{blob, each_row, run};
use crate::workload::{Absorbed, Workload};

/// What is older than the hour `oldest` is dropped.
pub(super) fn write(
    db: &Connection,
    key: &str,
    seen: Time,
    update: &Workload,
    oldest: i64,
    rules: Rules,
    messages: &mut Messages<'_>,
) -> anyhow::Result<()> {
    let (mut workload, mut stored_id, mut kept) = (Workload::default(), None::<i64>, 0_u8);
    each_row(db, "SELECT id, state, kept FROM workloads WHERE key = ?", [key], |row| {
        (stored_id, workload, kept) = (row.get(0)?, format::workload::decode(blob(row, 1)?, messages)?, row.get(2)?);
        Ok(())
    })?;
    let absorbed = workload.absorb(update, rules.by_time);
    workload.tidy(oldest, Some);
    let mut requests = [None; 4];
    for part in Part::ALL {
        let (Some(slot), bit) = (workload.slot(part), 1 << part as u8) else { continue };
        let kept_id = stored_id.filter(|_| kept & bit != 0).map(|id| request_id(id, part));
        let is_replaced = absorbed[part as usize] == Absorbed::Replaced || kept_id.is_none();
        let request = slot.stored_request.as_deref().filter(|request| slot.is_troubled() || request.is_made_up());
        if let Some(request) = request.filter(|_| is_replaced) {
            (requests[part as usize], kept) = (Some(request), kept | bit);
        } else if let Some(id) = kept_id.filter(|_| is_replaced || !slot.is_troubled()) {
            // One that is made up is all that is left of a deleted object, so it goes only when it is replaced.
            let mut delete = db.prepare_cached("DELETE FROM requests WHERE id = ? AND (? OR NOT made_up)")?;
            if delete.execute(params![id, is_replaced])? > 0 {
                kept &= !bit;
            }
        }
    }
    let (state, is_troubled) = (format::workload::encode(&workload, messages)?, workload.is_troubled());
    match stored_id {
        Some(id) => {
            let update =
                "UPDATE workloads SET seen = max(seen, ?2), troubled = ?3, kept = ?4, state = ?5 WHERE id = ?1";
            run(db, update, params![id, seen.0, is_troubled, kept, state])?;
        }
        None => run(
            db,
            "INSERT INTO workloads VALUES (NULL, ?, ?, ?, ?, ?)",
            params![key, seen.0, is_troubled, kept, state],
        )?,
    }
    let id = stored_id.unwrap_or_else(|| db.last_insert_rowid());
    for (part, request) in Part::ALL.into_iter().zip(requests).filter_map(|(part, request)| Some((part, request?))) {
        let row = params![request_id(id, part), request.is_made_up(), format::request::encode(request)?];
        run(db, "INSERT OR REPLACE INTO requests VALUES (?, ?, ?)", row)?;
    }
    Ok(())
}
