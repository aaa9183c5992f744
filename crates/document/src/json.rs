//! Reads and writes JSON text.

use super::Value;
use super::scan::first_special;
pub use super::unquote::{unquote, unquote_bytes};

/// As deep as serde_json reads.
const DEEPEST: usize = 128;

/// A whole document, such as an envelope's member or a page of a list.
pub fn read<T: serde::de::DeserializeOwned>(text: impl Into<Vec<u8>>) -> Option<T> {
    let mut text = text.into();
    let buffers = &mut simd_json::Buffers::with_max_depth(text.len(), DEEPEST);
    simd_json::serde::from_slice_with_buffers(&mut text, buffers).ok()
}

/// A JSON string. Control characters, C1's too, are escaped, so that the text is inert on a terminal.
#[inline]
pub fn write_str(out: &mut Vec<u8>, text: &str) {
    out.push(b'"');
    write_escaped(out, text);
    out.push(b'"');
}

/// The inside of a JSON string.
#[inline]
pub fn write_escaped(out: &mut Vec<u8>, text: &str) {
    match first_special(text.as_bytes()) {
        None => out.extend_from_slice(text.as_bytes()),
        Some(_) => write_slowly(out, text),
    }
}

fn write_slowly(out: &mut Vec<u8>, text: &str) {
    let mut rest = text;
    while let Some(at) = first_special(rest.as_bytes()) {
        let (plain, mut letters) = (&rest[..at], rest[at..].chars());
        let Some(letter) = letters.next() else { break };
        out.extend_from_slice(plain.as_bytes());
        rest = letters.as_str();
        match letter {
            '"' | '\\' => out.extend_from_slice(&[b'\\', letter as u8]),
            '\n' => out.extend_from_slice(b"\\n"),
            _ if !letter.is_control() => out.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes()),
            _ => out.extend_from_slice(format!("\\u{:04x}", letter as u32).as_bytes()),
        }
    }
    out.extend_from_slice(rest.as_bytes());
}

#[inline]
pub fn write_optional(out: &mut Vec<u8>, text: Option<&str>) {
    match text {
        Some(text) => write_str(out, text),
        None => out.extend_from_slice(b"null"),
    }
}

#[inline]
pub fn write_bool(out: &mut Vec<u8>, truth: Option<bool>) {
    out.extend_from_slice(truth.map_or("null", |truth| if truth { "true" } else { "false" }).as_bytes());
}

/// What is known of a value: a hole in a map is left out, one in a list is null.
pub fn write_known(out: &mut Vec<u8>, value: Value<'_>) {
    if let Some(list) = value.as_list() {
        return write_joined(out, b"[]", list.iter(), |out, item| write_known(out, item.unwrap_or(Value::Null)));
    }
    if let Some(map) = value.as_map() {
        return write_joined(out, b"{}", map.iter().flatten(), |out, (key, value)| {
            write_str(out, key);
            out.push(b':');
            write_known(out, value);
        });
    }
    match value {
        Value::Bool(truth) => write_bool(out, Some(truth)),
        Value::Int(number) => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        Value::Float(number) => out.extend_from_slice(serde_json::Value::from(number).to_string().as_bytes()),
        other => write_optional(out, other.as_str()),
    }
}

/// Items between a pair of brackets, with commas.
#[inline]
pub fn write_joined<T>(
    out: &mut Vec<u8>,
    brackets: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Vec<u8>, T),
) {
    out.push(brackets[0]);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(out, item);
    }
    out.push(brackets[1]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_round_trip_and_hold_no_control_character() {
        let text = "a\"b\\c\n\u{1b}[2J\u{9b}é\u{7f}";
        let mut out = Vec::new();
        write_str(&mut out, text);
        assert_eq!(serde_json::from_slice::<String>(&out).unwrap(), text);
        assert!(!String::from_utf8(out).unwrap().contains(char::is_control));
    }

    #[test]
    fn a_letter_is_escaped_wherever_it_stands() {
        let letters =
            [("\"", "\\\""), ("\n", "\\n"), ("\u{7f}", "\\u007f"), ("\u{9b}", "\\u009b"), ("é", "é"), ("😀", "😀")];
        for (letter, written) in letters {
            for (before, after) in (0..40).flat_map(|before| (0..20).map(move |after| (before, after))) {
                let (mut out, around) =
                    (Vec::new(), |it: &str| ["a".repeat(before), "b".repeat(after)].join(it).repeat(2));
                write_escaped(&mut out, &around(letter));
                assert_eq!(String::from_utf8(out).unwrap(), around(written));
            }
        }
    }
}
