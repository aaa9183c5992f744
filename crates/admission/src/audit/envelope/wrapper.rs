//! The one rule for a JSON object around an event, as shippers and log stores make them: look into the member that
//! holds one. A line as text goes before a parsed copy of it, which the store may have changed.

use std::sync::LazyLock;

use foreshadow_document::scan::container_end;
use foreshadow_document::{json, tree};
use memchr::memmem::Finder;
use serde_json::{Value as Json, json};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::record::Record;
use super::{Opener, shows_event};
use crate::audit::REDACTED_NOTE;

/// Where a line lies that does not show an event: one of another log, or a later piece of a long one.
const LINES: [&str; 10] =
    ["log", "message", "@message", "MESSAGE", "line", "_raw", "log_s", "textPayload", "body", "event"];
/// The same once it is parsed.
const PARSED: [&str; 8] = ["log_processed", "jsonPayload", "json", "_source", "result", "message", "event", "log"];
const SENDERS: [&str; 4] = ["host", "hostname", "file", "logStreamName"];
const STRIPPED: &str = "the log shipper removed the object's metadata";

pub(super) fn open(opener: &mut Opener<'_>, record: &Record<'_>) -> bool {
    opener.note_time(record.time(&["time", "timestamp", "@timestamp", "date", "TimeGenerated"]));
    let outer = opener.sender;
    opener.sender =
        SENDERS.iter().filter_map(|key| record.get(key)).fold(outer, |seed, name| xxh3_64_with_seed(name, seed));
    let is_known = read(opener, record).is_some();
    opener.sender = outer;
    is_known
}

fn read(opener: &mut Opener<'_>, record: &Record<'_>) -> Option<()> {
    let original = || Record::of(record.object("event")?).text("original").map(String::into_bytes);
    let elastic =
        || record.object("kubernetes.audit").or_else(|| Record::of(record.object("kubernetes")?).object("audit"));
    if let Some(text) = line_with_event(record).or_else(original) {
        line(opener, record, &text);
    } else if let Some(event) = elastic() {
        opener.emit(&with_stripped_metadata(serde_json::from_slice(event).ok()?));
    } else if let Some(inner) = holder(record, b"{[") {
        opener.inside(|opener| if inner.starts_with(b"[") { opener.stream(inner) } else { opener.value(inner) });
    } else if let Some(text) = LINES.iter().find_map(|key| record.text(key)) {
        line(opener, record, text.as_bytes());
    } else {
        let inner = PARSED.iter().find_map(|key| record.object(key))?;
        opener.inside(|opener| opener.value(inner));
    }
    Some(())
}

pub(super) fn line_with_event(record: &Record<'_>) -> Option<Vec<u8>> {
    json::unquote_bytes(holder(record, b"\"")?)
}

/// The longest member that shows an event and starts with one of these bytes. An object of the cluster, or the tail
/// of an event, is no wrapper: a user may have written what it quotes.
fn holder<'r>(record: &Record<'r>, starts: &[u8]) -> Option<&'r [u8]> {
    let is_object = record.get("apiVersion").is_some() && record.get("metadata").is_some();
    if is_object || record.get("requestObject").is_some() || record.get("responseObject").is_some() {
        return None;
    }
    let values = record.members().map(|(_, value)| value);
    let holders = values.filter(|value| {
        value.first().is_some_and(|first| starts.contains(first)) && (shows_event(value) || is_packed(value))
    });
    holders.max_by_key(|value| value.len())
}

/// It holds a string of gzip in base64, as CloudWatch delivers its events.
fn is_packed(value: &[u8]) -> bool {
    static GZIP: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("\"H4sI"));
    GZIP.find(value).is_some()
}

fn line(opener: &mut Opener<'_>, record: &Record<'_>, text: &[u8]) {
    let tag = record.text("_p").or_else(|| record.text("logtag"));
    // Docker's record has a time beside its stream; Azure's, whose lines are never in pieces, has not.
    let Some(stream) = record.get("stream").filter(|_| tag.is_some() || record.get("time").is_some()) else {
        return opener.inside(|inner| inner.stream(text));
    };
    // Docker ends a line's last piece with a line break, which a shipper may have trimmed.
    let is_last = match (tag, opener.first_piece(stream)) {
        (Some(tag), _) => tag != "P",
        _ if text.ends_with(b"\n") => true,
        (None, Some(first)) => text.len() + 4 < first && text.ends_with(b"}"),
        (None, None) => !text.starts_with(b"{") || container_end(text, 1, 1).is_some(),
    };
    opener.piece(stream, text, is_last);
}

/// Without this, a rule would read the labels of such an object as absent.
fn with_stripped_metadata(mut event: Json) -> Vec<u8> {
    let known = ["name", "namespace"].into_iter().filter_map(|key| Some((key, event["objectRef"].get(key)?.clone())));
    let metadata = tree::open(Json::Object(known.map(|(key, value)| (key.into(), value)).collect()), STRIPPED);
    let is_patch = event["verb"] == "patch";
    if let Some(members) = event.as_object_mut() {
        members.retain(|key, _| key != "requestObject" || !is_patch);
        for (_, body) in members.iter_mut().filter(|(key, _)| key.ends_with("Object")) {
            body.as_object_mut().map(|body| body.entry("metadata").or_insert(metadata.clone()));
        }
        if let Some(notes) = members.entry("annotations").or_insert(json!({})).as_object_mut() {
            notes.insert(REDACTED_NOTE.into(), "true".into());
        }
    }
    event.to_string().into_bytes()
}
