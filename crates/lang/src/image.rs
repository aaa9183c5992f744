//! Container image references, and where Pods and their controllers keep them.

use foreshadow_document::pod::{CONTAINER_LISTS, pod_spec};
use foreshadow_document::{Arena, Value};

pub const DEFAULT_REGISTRY: &str = "docker.io";
/// The parts of a reference as written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image<'a> {
    pub registry: Option<&'a str>,
    pub path: &'a str,
    pub tag: Option<&'a str>,
    pub digest: Option<&'a str>,
}

/// A reference up to its tag or digest.
pub fn without_version(reference: &str) -> &str {
    let Image { registry, path, .. } = Image::split(reference);
    &reference[..registry.map_or(0, |registry| registry.len() + 1) + path.len()]
}

impl<'a> Image<'a> {
    /// Splits any text; it does not validate.
    pub fn split(reference: &'a str) -> Self {
        let cut = |text: &'a str, at: Option<usize>| at.map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])));
        let (name, digest) = cut(reference, memchr::memchr(b'@', reference.as_bytes()));
        let is_host =
            |first: &str| first == "localhost" || first.bytes().any(|byte| matches!(byte, b'.' | b':' | b'A'..=b'Z'));
        let (registry, name) = match cut(name, memchr::memchr(b'/', name.as_bytes())) {
            (first, Some(rest)) if is_host(first) => (Some(first), rest),
            _ => (None, name),
        };
        let (path, tag) = cut(name, name.bytes().rposition(|byte| byte == b':'));
        Self { registry, path, tag, digest }
    }

    /// By the grammar of registries.
    pub fn is_valid(&self) -> bool {
        let word = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
        let component = |part: &str| {
            let mut gaps = part.as_bytes().split(|&byte| word(byte));
            let ends = part.bytes().next().is_some_and(word) && part.bytes().last().is_some_and(word);
            ends && gaps.all(|gap| matches!(gap, b"." | b"_" | b"__") || gap.iter().all(|&byte| byte == b'-'))
        };
        let made_of =
            |text: &str, marks: &[u8]| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || marks.contains(&byte));
        let tag = |tag: &str| (1..=128).contains(&tag.len()) && !tag.starts_with(['.', '-']) && made_of(tag, b"_.-");
        let digest = |(algorithm, hex): (&str, &str)| {
            matches!((algorithm, hex.len()), ("sha256", 64) | ("sha384", 96) | ("sha512", 128))
                && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        };
        self.path.split('/').all(component)
            && self.registry.is_none_or(|host| made_of(host, b".-:[]"))
            && self.tag.is_none_or(tag)
            && self.digest.is_none_or(|text| text.split_once(':').is_some_and(digest))
    }

    /// With its registry, and its digest or else its tag.
    pub fn in_full<'t>(&self, default_registry: &str, arena: &'t Arena) -> &'t str {
        let (mark, version) = self.digest.map_or((":", self.tag.unwrap_or("latest")), |digest| ("@", digest));
        arena.concat(&[self.registry.unwrap_or(default_registry), "/", self.path, mark, version])
    }

    /// `latest` when there is neither a tag nor a digest.
    pub fn effective_tag(&self) -> Option<&'a str> {
        self.tag.or(self.digest.is_none().then_some("latest"))
    }
}

/// The containers that are known, of every sort.
pub fn containers<'a>(kind: &str, object: Value<'a>) -> impl Iterator<Item = Value<'a>> + use<'a> {
    let spec = pod_spec(kind, object).unwrap_or(Value::Null);
    CONTAINER_LISTS.into_iter().flat_map(move |list| spec.at(&[list]).unwrap_or(Value::Null).items().flatten())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_no_tag_and_a_plain_word_no_registry() {
        let parts = |text| {
            let image = Image::split(text);
            (image.registry, image.path, image.effective_tag(), image.digest)
        };
        assert_eq!(parts("nginx"), (None, "nginx", Some("latest"), None));
        assert_eq!(parts("team/app:1"), (None, "team/app", Some("1"), None));
        assert_eq!(parts("localhost:5000/a/b"), (Some("localhost:5000"), "a/b", Some("latest"), None));
        assert_eq!(parts("r.example/a@sha256:00"), (Some("r.example"), "a", None, Some("sha256:00")));
    }
}
