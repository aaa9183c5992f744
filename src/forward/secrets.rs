//! Takes secret values out of an audit event. Each becomes a hole, so a rule that reads one gives `unknown`.

use base64::Engine as _;
use serde_json::Value as Json;

use crate::audit::REDACTED_NOTE;
use crate::doc::{redact, tree};

const REASON: &str = "`forward` took this secret value out of the event";

pub fn redacted(mut event: Json, (group, kind): (&str, &str)) -> Json {
    let values = sent_values(&event["requestObject"]);
    let is_patch = event["verb"] == "patch";
    let Some(members) = event.as_object_mut() else { return Json::Null };
    // A patch can put a value anywhere in its own shape.
    if is_patch {
        members.shift_remove("requestObject");
    }
    let hide = |object: &mut Json| *object = redact::replaced(group, kind, object.take(), &tree::hole(REASON));
    for (_, body) in members.iter_mut().filter(|(key, _)| key.ends_with("Object") || *key == "responseStatus") {
        body.get_mut("items").and_then(Json::as_array_mut).into_iter().flatten().for_each(hide);
        hide(body);
        // A refusal may quote what was sent.
        body.as_object_mut().map(|status| status.shift_remove("details"));
        if let Some(Json::String(message)) = body.get_mut("message") {
            values.iter().for_each(|value| *message = message.replace(value, redact::REDACTED));
        }
    }
    let mut notes = members.get("annotations").and_then(Json::as_object).cloned().unwrap_or_default();
    notes.iter_mut().filter(|(key, _)| key.starts_with("patch.")).for_each(|(_, patch)| *patch = "{}".into());
    notes.insert(REDACTED_NOTE.into(), "true".into());
    members.insert("annotations".into(), notes.into());
    event
}

/// The values of a Secret or of a patch to one, as sent and decoded.
fn sent_values(body: &Json) -> Vec<String> {
    let maps = ["data", "stringData"].into_iter().filter_map(|key| body[key].as_object());
    let patched = body.as_array().into_iter().flatten().map(|step| &step["value"]);
    let sent = maps.flat_map(|map| map.values()).chain(patched).filter_map(Json::as_str);
    let decoded = |text: &str| String::from_utf8(base64::engine::general_purpose::STANDARD.decode(text).ok()?).ok();
    sent.flat_map(|text| [Some(text.into()), decoded(text)]).flatten().filter(|value| value.len() >= 4).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_copy_of_a_value_stays() {
        let secret = json!({"kind": "Secret", "metadata": {"name": "db"}, "data": {"password": "aHVudGVyMg=="}});
        let refusal = json!({"code": 422, "message": "bad: hunter2", "details": {"causes": ["hunter2"]}});
        for event in [
            json!({"verb": "create", "requestObject": secret, "responseStatus": refusal, "responseObject": refusal}),
            json!({"verb": "patch", "requestObject": [{"value": "aHVudGVyMg=="}], "responseObject": secret,
                "annotations": {"patch.webhook.admission.k8s.io/round_0_index_0": "aHVudGVyMg=="}}),
            json!({"verb": "deletecollection", "responseObject": {"items": [secret]}}),
        ] {
            let text = redacted(event, ("", "Secret")).to_string();
            assert!(!text.contains("aHVudGVyMg") && !text.contains("hunter2") && text.contains("password"), "{text}");
        }
    }
}
