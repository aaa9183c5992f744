//! Kyverno's wildcards: `*` is any run of characters, `?` is one, and nothing else is special.

/// A glob whose common shapes need no search.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Glob {
    text: Box<str>,
    shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shape {
    Any,
    Exact,
    Prefix,
    Suffix,
    Infix,
    General,
}

impl Glob {
    pub fn new(text: &str) -> Self {
        let shape = match (text.strip_suffix('*'), text.strip_prefix('*')) {
            _ if text == "*" => Shape::Any,
            _ if !has_wildcard(text) => Shape::Exact,
            (Some(prefix), _) if !has_wildcard(prefix) => Shape::Prefix,
            (_, Some(suffix)) if !has_wildcard(suffix) => Shape::Suffix,
            (Some(start), _) if start.strip_prefix('*').is_some_and(|infix| !has_wildcard(infix)) => Shape::Infix,
            _ => Shape::General,
        };
        Self { text: text.into(), shape }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_exact(&self) -> bool {
        self.shape == Shape::Exact
    }

    #[inline(always)]
    pub fn matches(&self, text: &str) -> bool {
        match self.shape {
            Shape::Any => true,
            Shape::Exact if self.text.len() != text.len() => false,
            _ => self.matches_by_text(text),
        }
    }

    fn matches_by_text(&self, text: &str) -> bool {
        match self.shape {
            Shape::Exact => foreshadow_document::is_same_text(&self.text, text),
            Shape::Prefix => text.starts_with(&self.text[..self.text.len() - 1]),
            Shape::Suffix => text.ends_with(&self.text[1..]),
            Shape::Infix => text.contains(&self.text[1..self.text.len() - 1]),
            Shape::Any | Shape::General => matches(&self.text, text),
        }
    }
}

pub fn has_wildcard(text: &str) -> bool {
    text.bytes().any(|byte| matches!(byte, b'*' | b'?'))
}

pub fn matches_any(globs: &[Glob], text: &str) -> bool {
    globs.iter().any(|glob| glob.matches(text))
}

/// Most texts differ from a glob in their first byte, and those take no call.
#[inline(always)]
pub fn matches(glob: &str, text: &str) -> bool {
    match (glob.as_bytes(), text.as_bytes()) {
        ([own, ..], [other, ..]) if own != other && !b"*?".contains(own) => false,
        _ => backtrack(glob, text),
    }
}

/// To the last `*` only, so the cost is at most the product of the two lengths.
fn backtrack(glob: &str, text: &str) -> bool {
    let (pattern, bytes) = (glob.as_bytes(), text.as_bytes());
    let next_character = |at: usize| text.ceil_char_boundary(at + 1);
    let (mut here, mut at, mut retry) = (0, 0, None);
    while at < bytes.len() {
        match pattern.get(here) {
            Some(b'*') if here + 1 == pattern.len() => return true,
            Some(b'*') => {
                here += 1;
                retry = Some((here, at));
            }
            Some(b'?') => (here, at) = (here + 1, next_character(at)),
            Some(&byte) if byte == bytes[at] => (here, at) = (here + 1, at + 1),
            _ => {
                let Some((after_star, taken)) = retry else { return false };
                (here, at) = (after_star, next_character(taken));
                retry = Some((here, at));
            }
        }
    }
    pattern[here..].iter().all(|&byte| byte == b'*')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_star_and_question_mark_are_special() {
        let cases = [
            ("*", "", true),
            ("?*", "", false),
            ("?", "é", true),
            ("*:latest", "a/b:latest", true),
            ("a*b*c", "abxbyc", true),
            ("a*b*c", "abxbyd", false),
            ("[ab]", "a", false),
            ("prod-*", "prod", false),
            ("*é*", "èéè", true),
            ("*ab*", "a-b", false),
            ("**", "", true),
            ("*é?", "èéé", true),
        ];
        for (glob, text, wanted) in cases {
            assert_eq!((Glob::new(glob).matches(text), matches(glob, text)), (wanted, wanted), "{glob} on {text}");
        }
    }
}
