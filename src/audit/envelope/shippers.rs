//! Docker's lines, and the records of Fluent Bit, Fluentd, Vector and Filebeat: a line in one field, among others.

use serde_json::{Value as Json, json};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Opener;
use super::record::Record;
use crate::audit::REDACTED_NOTE;
use crate::doc::scan::container_end;
use crate::doc::tree;

const LINES: [&str; 7] = ["log", "message", "@message", "log_s", "textPayload", "body", "event"];
/// Where a line lies once it is parsed.
const PARSED: [&str; 7] = ["log_processed", "jsonPayload", "json", "_source", "message", "event", "log"];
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
    let original = || Record::of(record.object("event")?).text("original");
    let audit =
        || record.object("kubernetes.audit").or_else(|| Record::of(record.object("kubernetes")?).object("audit"));
    if let Some(text) = original().or_else(|| LINES.iter().find_map(|key| record.text(key))) {
        line(opener, record, text.as_bytes());
    } else if let Some(event) = audit() {
        opener.emit(&with_stripped_metadata(serde_json::from_slice(event).ok()?));
    } else {
        let inner = PARSED.iter().find_map(|key| record.object(key))?;
        opener.inside(|opener| opener.value(inner));
    }
    Some(())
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
        let notes = members.entry("annotations").or_insert(json!({}));
        // The dots of a key's prefix have become underscores.
        let dotted = |key: &str| {
            key.split_once('/').map_or(key.into(), |(prefix, name)| format!("{}/{name}", prefix.replace('_', ".")))
        };
        let kept = notes.as_object().into_iter().flatten().map(|(key, value)| (dotted(key), value.clone()));
        *notes = kept.chain([(REDACTED_NOTE.into(), "true".into())]).collect();
    }
    event.to_string().into_bytes()
}
