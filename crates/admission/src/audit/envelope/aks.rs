//! Azure's diagnostic records, and the rows of the tables AKSAudit and AKSAuditAdmin.

use std::borrow::Cow;

use foreshadow_document::json;
use foreshadow_document::scan::container_end;
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json};

use super::Opener;
use super::record::{self, Record};
use crate::audit::provider::user_behind;
use crate::audit::{PROVIDER_MEMBER, Provider};

/// Each column with its field in an event.
const TEXTS: [(&str, &str); 5] =
    [("Level", "level"), ("AuditId", "auditID"), ("Stage", "stage"), ("RequestUri", "requestURI"), ("Verb", "verb")];
const OBJECTS: [(&str, &str); 4] = [
    ("User", "user"),
    ("ObjectRef", "objectRef"),
    ("ResponseStatus", "responseStatus"),
    ("Annotations", "annotations"),
];
const TIMES: [(&str, &str); 3] = [
    ("RequestReceivedTime", "requestReceivedTimestamp"),
    ("TimeGenerated", "stageTimestamp"),
    ("StageReceivedTime", "stageTimestamp"),
];

pub(super) fn provider(record: &Record<'_>) -> Option<Provider> {
    let category = record.text("category").or_else(|| record.text("Category"));
    (category.is_some_and(|it| it.starts_with("kube-audit")) || record.get("log_s").is_some()).then_some(Provider::Aks)
}

pub(super) fn open(opener: &mut Opener<'_>, record: &Record<'_>) -> bool {
    if record.get("AuditId").is_some() {
        opener.emit(&event(record));
        return true;
    }
    let Some(properties) = record.get("properties").filter(|_| record.get("category").is_some()) else { return false };
    opener.note_time(record.time(&["time"]));
    opener.inside(|inner| inner.value(properties));
    true
}

pub(super) fn columns(list: &[u8]) -> Option<Vec<String>> {
    let list: Vec<Json> = serde_json::from_slice(list).ok()?;
    list.iter().map(|column| column["name"].as_str().map(String::from)).collect()
}

pub(super) fn row(opener: &mut Opener<'_>, row: &[u8], columns: &[String]) {
    let Ok(cells) = serde_json::from_slice::<Vec<&RawValue>>(row) else { return opener.emit(row) };
    let mut named = Vec::with_capacity(2 * row.len());
    json::write_joined(&mut named, b"{}", columns.iter().zip(cells), |out, (column, cell)| {
        json::write_str(out, column);
        out.push(b':');
        out.extend_from_slice(cell.get().as_bytes());
    });
    opener.value(&named);
}

/// A cell holds its JSON as it is, or in a string.
fn body<'r>(record: &Record<'r>, column: &str) -> Option<Cow<'r, [u8]>> {
    let cell = record.get(column).filter(|cell| !matches!(*cell, b"null" | b"\"\"" | b"\"None\"" | b"\"null\""))?;
    let is_json = |text: &Vec<u8>| matches!(text.trim_ascii(), inner @ [b'{' | b'[', ..] if container_end(inner, 1, 1) == Some(inner.len()));
    Some(json::unquote_bytes(cell).filter(is_json).map_or(cell.into(), Cow::Owned))
}

fn event(record: &Record<'_>) -> Vec<u8> {
    let (mut event, cell) = (Map::new(), |column: &str| record.json(column));
    for (column, field) in TEXTS {
        event.insert(field.into(), cell(column));
    }
    for (column, field) in OBJECTS {
        let value = match cell(column) {
            Json::String(text) if text.is_empty() || text == "None" => Json::Null,
            Json::String(text) => serde_json::from_str(&text).unwrap_or(text.into()),
            other => other,
        };
        event.extend((!value.is_null()).then(|| (field.into(), value)));
    }
    for (column, field) in TIMES {
        let time = cell(column).as_str().and_then(|text| record::time(text.as_bytes()));
        event.extend(time.map(|time| (field.into(), time.timestamp().to_string().into())));
    }
    let reason = event.get("annotations").and_then(|notes| notes["authorization.k8s.io/reason"].as_str());
    let user = event.get("user").map(|caller| user_behind(caller, reason.unwrap_or_default()));
    event.extend(user.map(|user| ("user".into(), user)));
    event.insert(PROVIDER_MEMBER.into(), Provider::Aks.name().into());
    let bodies = ["RequestObject", "ResponseObject"].map(|column| body(record, column));
    record::with_bodies(&Json::Object(event), bodies.each_ref().map(Option::as_deref))
}
