//! The members of one JSON object, unparsed until they are asked for.

use std::borrow::Cow;

use foreshadow_document::{Time, json};
use serde_json::Value as Json;

use crate::audit::outline::Outline;

/// An envelope has few members; more would only slow the search.
const MEMBERS: usize = 256;

pub(super) struct Record<'r>(Vec<(Cow<'r, [u8]>, &'r [u8])>);

/// An event as one line. Its bodies, each a text of JSON, go in as they are, so that only the decoder parses them.
pub(super) fn with_bodies(event: &Json, [request, response]: [Option<&[u8]>; 2]) -> Vec<u8> {
    let mut text = event.to_string().into_bytes();
    text.pop();
    for (key, body) in [(&b",\"requestObject\":"[..], request), (b",\"responseObject\":", response)] {
        body.into_iter().flat_map(|body| [key, body]).for_each(|part| text.extend_from_slice(part));
    }
    text.push(b'}');
    text.iter_mut().for_each(|byte| *byte = if *byte == b'\n' { b' ' } else { *byte });
    text
}

/// A double that has no fraction was an integer.
pub(super) fn make_whole(value: &mut Json) {
    if let Some(number) = value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0 && number.abs() < 9e15)
    {
        *value = (number as i64).into();
    }
}

impl<'r> Record<'r> {
    /// Of an object that is cut, the members that are whole.
    pub fn of(text: &'r [u8]) -> Self {
        Self(Outline::new(text).take(MEMBERS).collect())
    }

    pub fn members(&self) -> impl Iterator<Item = (&[u8], &'r [u8])> {
        self.0.iter().map(|(key, value)| (&**key, *value))
    }

    pub fn get(&self, key: &str) -> Option<&'r [u8]> {
        self.members().find(|member| member.0 == key.as_bytes()).map(|member| member.1)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        json::unquote(self.get(key)?)
    }

    pub fn object(&self, key: &str) -> Option<&'r [u8]> {
        self.get(key).filter(|value| value.starts_with(b"{"))
    }

    pub fn json(&self, key: &str) -> Json {
        self.get(key).and_then(json::read).unwrap_or_default()
    }

    /// The first of some members that is a time.
    pub fn time(&self, keys: &[&str]) -> Option<Time> {
        keys.iter().find_map(|key| time(self.get(key)?.trim_ascii()))
    }
}

/// A date and time, in UTC if it has no zone; or seconds, or a thousandth of them and so on, since 1970.
pub(super) fn time(value: &[u8]) -> Option<Time> {
    let text = str::from_utf8(Some(value).filter(|value| value.len() < 64)?).ok()?.trim_matches('"');
    let Ok(number) = text.parse::<f64>() else {
        return Time::parse(text.as_bytes()).or_else(|| Time::parse(format!("{text}Z").as_bytes()));
    };
    let micros = [1e6, 1e3, 1.0, 1e-3].map(|unit| number * unit);
    micros.into_iter().find(|micros| (1e15..1e16).contains(micros)).map(|micros| Time(micros as i64))
}
