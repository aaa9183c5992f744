//! Writes how the rules stand with one live object, and with its next writes.

use rusqlite::{Connection, OptionalExtension, params};

use super::{Rules, workload_key};
use crate::format::messages::Messages;
use crate::format::{self, counts};
use crate::pending::Standing;
use crate::sql::run;

pub(super) fn write(
    db: &Connection,
    key: &str,
    update: &Standing,
    rules: Rules,
    messages: &mut Messages<'_>,
) -> anyhow::Result<()> {
    let mut outlook = update.outlook.as_ref();
    if rules.by_time {
        let mut later = db.prepare_cached("SELECT live FROM objects WHERE key = ? AND time > ?")?;
        match later.query_row(params![key, update.time.0], |row| row.get::<_, i64>(0)).optional()? {
            // The state holds a later version, whose next writes count.
            Some(1) => outlook = None,
            Some(_) => return Ok(()),
            None => {}
        }
    }
    let mut query = db.prepare_cached("SELECT workload, failing FROM standing WHERE key = ?")?;
    let mut held: Option<(String, Vec<u8>)> = query.query_row([key], |row| row.try_into()).optional()?;
    if held.take_if(|_| update.fresh).is_some() {
        run(db, "DELETE FROM standing WHERE key = ?", [key])?;
    }
    let workload = match (&update.workload, &held) {
        (Some(workload), _) if update.applies || held.is_some() => workload_key(workload),
        (_, Some((workload, _))) => workload.clone(),
        (_, None) => return Ok(()),
    };
    let mut failing = held.as_ref().map(|(_, blob)| counts::decode_rules(blob)).transpose()?.unwrap_or_default();
    failing.retain(|rule| !update.rules.has(*rule));
    failing.extend(update.rules.iter().filter(|(_, fails)| *fails).map(|(rule, _)| rule));
    failing.sort_unstable();
    let failing = counts::encode_rules(&failing)?;
    match &held {
        None => run(db, "INSERT INTO standing VALUES (?, ?, ?)", params![key, workload, failing])?,
        Some(row) if (&row.0, &row.1) == (&workload, &failing) => {}
        Some((before, _)) => {
            run(db, "UPDATE standing SET workload = ?2, failing = ?3 WHERE key = ?1", params![key, workload, failing])?;
            if *before != workload {
                run(
                    db,
                    "UPDATE outlooks SET workload = ?3 WHERE workload = ?1 AND key = ?2",
                    [before, key, &workload],
                )?;
            }
        }
    }
    match outlook {
        Some(Some(outlook)) => {
            let outlook = format::workload::encode_outlook(outlook, messages)?;
            run(db, "INSERT OR REPLACE INTO outlooks VALUES (?, ?, ?)", params![workload, key, outlook])
        }
        Some(None) if held.is_some() => {
            run(db, "DELETE FROM outlooks WHERE workload = ? AND key = ?", [&workload, key])
        }
        _ => Ok(()),
    }
}
