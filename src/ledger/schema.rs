//! The state folder: its one file, that file's format, and who may write it.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::Read;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use rusqlite::{Connection, OpenFlags, OptionalExtension};
use serde::de::DeserializeOwned;

pub(super) const VERSION: u32 = 1;
const FILE: &str = "ledger.sqlite";
const APPLICATION: u32 = u32::from_be_bytes(*b"FShd");

/// Times are microseconds since 1970, and hours are hours since then.
const TABLES: &str = "
    CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE positions (source TEXT PRIMARY KEY, mark TEXT NOT NULL);
    -- A rule's logic, under the small number by which the other tables name it.
    CREATE TABLE rules (id INTEGER PRIMARY KEY, logic TEXT NOT NULL, used INTEGER NOT NULL);
    -- The stretches of the log that a list of rules has judged.
    CREATE TABLE spans (id INTEGER PRIMARY KEY, first INTEGER NOT NULL, last INTEGER NOT NULL, rules BLOB NOT NULL);
    CREATE TABLE hours (hour INTEGER PRIMARY KEY, summary BLOB NOT NULL);
    CREATE TABLE counts (hour INTEGER, namespace TEXT, figures BLOB NOT NULL, PRIMARY KEY (hour, namespace));
    CREATE TABLE hits (hour INTEGER, exception TEXT, requests INTEGER NOT NULL, PRIMARY KEY (hour, exception));
    CREATE TABLE gaps (time INTEGER NOT NULL, cause TEXT NOT NULL, UNIQUE (time, cause));
    -- The identities of the latest events.
    CREATE TABLE repeats (id INTEGER PRIMARY KEY, first INTEGER NOT NULL, identities BLOB NOT NULL);
    -- History. `turn` is the order of writes; `live` is 0 for gone, 1 for there, 2 for not known.
    CREATE TABLE objects (key TEXT PRIMARY KEY, turn INTEGER NOT NULL, time INTEGER NOT NULL, live INTEGER NOT NULL, record TEXT);
    -- The live objects that a rule applies to, and the rules that each fails.
    CREATE TABLE standing (key TEXT PRIMARY KEY, workload TEXT NOT NULL, failing BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE workloads (key TEXT NOT NULL UNIQUE, seen INTEGER NOT NULL, troubled INTEGER NOT NULL, state BLOB NOT NULL, specimens BLOB);
";

/// A state that is open for reading. It sees whole checkpoints only, also while `run` writes.
pub struct Reader {
    pub(super) connection: Connection,
    pub(super) folder: PathBuf,
}

impl Reader {
    pub fn open(folder: &Path) -> anyhow::Result<Reader> {
        let path = folder.join(FILE);
        ensure!(path.exists(), "{} holds no state; make one with `replay --state` or `run --state`", folder.display());
        check_header(&path)?;
        let connection =
            Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX);
        let connection = connection.with_context(|| format!("cannot open {}", path.display()))?;
        connection.busy_timeout(Duration::from_secs(10))?;
        Ok(Reader { connection, folder: folder.into() })
    }
}

pub(super) fn damaged(folder: &Path) -> String {
    format!("the state in {} is damaged, and was left as it is; move it away to start anew", folder.display())
}

/// Reads the file as bytes, so that one which is refused is not touched at all.
fn check_header(path: &Path) -> anyhow::Result<()> {
    let (mut header, folder) = (Vec::new(), path.parent().unwrap_or(path));
    File::open(path)
        .and_then(|file| file.take(100).read_to_end(&mut header))
        .with_context(|| format!("cannot read {}", path.display()))?;
    let number = |at: usize| header.get(at..).and_then(<[u8]>::first_chunk).map(|bytes| u32::from_be_bytes(*bytes));
    ensure!(header.starts_with(b"SQLite format 3\0") && number(68) == Some(APPLICATION), damaged(folder));
    match number(60) {
        Some(VERSION) => Ok(()),
        Some(newer) if newer > VERSION => bail!(
            "the state in {} has format {newer}, from a newer foreshadow; this one reads format {VERSION}, and left it as it is",
            folder.display()
        ),
        _ => bail!(damaged(folder)),
    }
}

/// A folder that holds something already keeps its mode, and so does one that is not ours, such as a volume's root.
pub fn private_folder(folder: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    if fs::read_dir(folder)?.next().is_none() {
        _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
    }
    Ok(())
}

/// The connection, and the lock that makes it the only writer.
pub(super) fn open_to_write(folder: &Path) -> anyhow::Result<(Connection, File)> {
    let (path, failed) = (folder.join(FILE), || format!("cannot write the state in {}", folder.display()));
    private_folder(folder).with_context(failed)?;
    let lock = File::open(folder).with_context(failed)?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            bail!("another foreshadow is writing the state in {}; a state has one writer", folder.display())
        }
        other => other.map_err(std::io::Error::from).with_context(failed)?,
    }
    if !path.exists() {
        create(&path).with_context(failed)?;
    }
    check_header(&path)?;
    let connection = Connection::open(&path).with_context(failed)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    let verdict = connection
        .query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))
        .with_context(|| damaged(folder))?;
    ensure!(verdict == "ok", damaged(folder));
    connection
        .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 67108864")
        .with_context(failed)?;
    connection.execute_batch("PRAGMA cache_size = -16000")?;
    Ok((connection, lock))
}

/// Under another name first, so that a crash leaves no half-made state.
fn create(path: &Path) -> anyhow::Result<()> {
    let draft = path.with_extension("new");
    OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    let settings = format!(
        "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {VERSION};"
    );
    Connection::open(&draft)?.execute_batch(&format!("{settings} BEGIN; {TABLES} COMMIT;"))?;
    File::open(&draft)?.sync_all()?;
    Ok(fs::rename(draft, path)?)
}

/// A ledger that goes with the process. SQLite moves it to a nameless file when it outgrows its cache.
pub(super) fn temporary() -> anyhow::Result<Connection> {
    let connection = Connection::open("")?;
    connection.execute_batch(&format!(
        "PRAGMA page_size = 16384; PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; PRAGMA cache_size = -16000; {TABLES}"
    ))?;
    Ok(connection)
}

pub(super) fn meta_text(connection: &Connection, key: &str) -> anyhow::Result<Option<String>> {
    Ok(connection.query_row("SELECT value FROM meta WHERE key = ?", [key], |row| row.get(0)).optional()?)
}

pub(super) fn meta<T: DeserializeOwned>(connection: &Connection, key: &str) -> anyhow::Result<Option<T>> {
    Ok(meta_text(connection, key)?.map(|text| serde_json::from_str(&text)).transpose()?)
}

/// Calls `each` for every row of a query.
pub(super) fn each_row(
    connection: &Connection,
    query: &str,
    parameters: impl rusqlite::Params,
    mut each: impl FnMut(&rusqlite::Row<'_>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut statement = connection.prepare_cached(query)?;
    let mut rows = statement.query(parameters)?;
    while let Some(row) = rows.next()? {
        each(row)?;
    }
    Ok(())
}

pub(super) fn unpack<T: DeserializeOwned>(row: &rusqlite::Row<'_>, column: usize) -> anyhow::Result<T> {
    Ok(postcard::from_bytes(row.get_ref(column)?.as_blob()?)?)
}

pub(super) fn pack(value: &impl serde::Serialize) -> anyhow::Result<Vec<u8>> {
    Ok(postcard::to_stdvec(value)?)
}

/// The key of an object or, with `generated`, of a family of them. No group, kind or namespace holds a slash.
pub(super) fn key(group: &str, kind: &str, namespace: &str, name: &str, generated: bool) -> String {
    [namespace, kind, group, if generated { "*" } else { "" }, name].join("/")
}

/// Namespace, kind, group, `*` or nothing, and name.
pub(super) fn key_parts(key: &str) -> [&str; 5] {
    let mut parts = key.splitn(5, '/');
    [(); 5].map(|()| parts.next().unwrap_or_default())
}
