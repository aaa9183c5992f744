//! Reads JSON text into a [`Doc`] in one pass. A general parser's tape, copied afterwards, costs over twice as much.

use fearless_simd::{Level, Simd, dispatch};

use super::{Doc, MANAGED_FIELDS, NOT_KEPT, Place, Slot, Tag, defaults, keys};
use crate::scan::{self, LANE};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unparsed {
    /// The index of a byte that JSON does not allow there.
    Invalid(usize),
    TooDeep,
}

/// The index after what was read.
type Read = Result<usize, Unparsed>;

/// Scratch space, kept from one document to the next.
#[derive(Default)]
pub struct Parser {
    /// The root, and the children of each container that has closed.
    slots: Vec<Slot>,
    /// Those of the containers that are open.
    children: Vec<Slot>,
    /// The slot of each open container, and the container that it stands in.
    open: Vec<(Slot, Container)>,
    /// Longer than the input, so that a string is copied in whole lanes before its end is known.
    text: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Container {
    /// Its closing bracket; 0 for what holds the root.
    closing: u8,
    place: Place,
    /// Where its own begin in [`Parser::children`].
    first_child: usize,
}

/// The text of a document so far.
struct Text<'t> {
    bytes: &'t mut [u8],
    filled: usize,
}

impl Parser {
    /// The value that the input starts with, and its length. At most `deepest` containers may be open at once.
    pub fn value(&mut self, input: &[u8], deepest: usize) -> Result<(Doc, usize), Unparsed> {
        self.document(input, deepest, Place::Other)
    }

    /// The same for a Kubernetes object. Its `managedFields` become a hole, and only their brackets must close.
    pub fn object(&mut self, input: &[u8], deepest: usize) -> Result<(Doc, usize), Unparsed> {
        self.document(input, deepest, Place::Object)
    }

    /// Whether the input is one value, and nothing else.
    pub fn validate(&mut self, input: &[u8], deepest: usize) -> Result<(), Unparsed> {
        match token(input, self.walk(input, deepest, Place::Other)?.0) {
            Err(Unparsed::Invalid(end)) if end == input.len() => Ok(()),
            stray => Err(Unparsed::Invalid(stray?.1)),
        }
    }

    fn document(&mut self, input: &[u8], deepest: usize, place: Place) -> Result<(Doc, usize), Unparsed> {
        let (end, filled) = self.walk(input, deepest, place)?;
        let text = simdutf8::basic::from_utf8(&self.text[..filled]).or(Err(Unparsed::Invalid(0)))?;
        Ok((Doc { slots: self.slots.as_slice().into(), text: text.into() }, end))
    }

    /// Checks a value, its UTF-8 too, and leaves its parts in the scratch space. Its length, and that of its text.
    fn walk(&mut self, input: &[u8], deepest: usize, place: Place) -> Result<(usize, usize), Unparsed> {
        let input = &input[..input.len().min(Doc::MAX_INPUT_BYTES)];
        self.text.resize(self.text.len().max(input.len() + LANE), 0);
        self.open.clear();
        self.children.clear();
        self.slots.clear();
        self.slots.push(Slot::EMPTY);
        dispatch!(Level::new(), simd => self.read(simd, input, deepest, place))
    }

    /// A loop and no recursion, so that all of it is compiled for the processor's own vectors.
    #[inline(always)]
    fn read(&mut self, simd: impl Simd, input: &[u8], deepest: usize, root: Place) -> Result<(usize, usize), Unparsed> {
        let Self { slots, children, open, text } = self;
        let (mut text, mut at) = (Text { bytes: text, filled: 0 }, 0);
        let mut within = Container { closing: 0, place: root, first_child: 0 };
        loop {
            let mut slot = Slot::EMPTY;
            if within.closing == b'}' {
                (slot, at) = text.key(simd, input, after(b'"', input, at)?)?;
                at = after(b':', input, at)?;
            }
            let has_key = |key: &str| keys::start_of(key.as_bytes()) == Some(slot.key_start);
            let (first, start) = token(input, at)?;
            let (tag, payload, end) = match first {
                _ if within.place == Place::Metadata && has_key(MANAGED_FIELDS) => {
                    (Tag::Hole, NOT_KEPT, skip(input, at, deepest - open.len())?)
                }
                b'"' => text.string(simd, input, start + 1).map(|(payload, end)| (Tag::Str, payload, end))?,
                b'{' | b'[' => {
                    let room = deepest.checked_sub(open.len() + 1).ok_or(Unparsed::TooDeep)?;
                    let place = match within.place {
                        _ if first == b'[' => Place::Other,
                        place if within.closing == 0 => place,
                        Place::Object if has_key("metadata") => Place::Metadata,
                        _ => Place::Other,
                    };
                    // Each closing bracket stands two places after its opening one.
                    let inner = Container { closing: first + 2, place, first_child: children.len() };
                    let is_shared = || room >= defaults::DEPTH && place == Place::Other;
                    if let Ok(end) = after(inner.closing, input, start + 1) {
                        (inner.tag(), [0, place.flag()], end)
                    } else if let Some((index, length)) = defaults::at_start_of(&input[start..]).filter(|_| is_shared())
                    {
                        (Tag::Default, [index, 0], start + length)
                    } else {
                        open.push((slot, within));
                        (within, at) = (inner, start + 1);
                        continue;
                    }
                }
                _ => scalar(&input[start..])
                    .map(|(tag, bits, length)| (tag, Slot::halves(bits), start + length))
                    .ok_or(Unparsed::Invalid(start))?,
            };
            slot.set(tag, payload);
            at = end;
            // The value may be the last of several containers.
            loop {
                if within.closing == 0 {
                    slots[0] = slot;
                    return Ok((at, text.filled));
                }
                let (mark, index) = token(input, at)?;
                at = index + 1;
                if mark == b',' {
                    children.push(slot);
                    break;
                }
                let (mut own, outer) = open.pop().filter(|_| mark == within.closing).ok_or(Unparsed::Invalid(index))?;
                let earlier = &children[within.first_child..];
                own.set(within.tag(), [slots.len() as u32, (earlier.len() as u32 + 1) | within.place.flag()]);
                if !earlier.is_empty() {
                    slots.extend_from_slice(earlier);
                }
                slots.push(slot);
                children.truncate(within.first_child);
                (slot, within) = (own, outer);
            }
        }
    }
}

impl Container {
    #[inline(always)]
    fn tag(self) -> Tag {
        if self.closing == b'}' { Tag::Map } else { Tag::List }
    }
}

impl Text<'_> {
    /// A slot with the key whose inside starts at `at`, and the index after its quote.
    #[inline(always)]
    fn key(&mut self, simd: impl Simd, input: &[u8], at: usize) -> Result<(Slot, usize), Unparsed> {
        let slot = |key_start, length| Slot { key_start, key_and_tag: length << 4, payload: [0; 2] };
        if let Some(lane) = input.get(at..).and_then(<[u8]>::first_chunk)
            && let length = scan::plain_prefix(simd, lane)
            && lane.get(length) == Some(&b'"')
            && let Some(start) = keys::start_in_lane(simd, lane, length)
        {
            return Ok((slot(start, length as u32), at + length + 1));
        }
        let ([start, length], end) = self.string(simd, input, at)?;
        let interned = keys::start_of(&self.bytes[start as usize..self.filled]);
        self.filled = interned.map_or(self.filled, |_| start as usize);
        Ok((slot(interned.unwrap_or(start), length), end))
    }

    /// Copies the string whose inside starts at `at`. Its place in the text, and the index after its quote.
    #[inline(always)]
    fn string(&mut self, simd: impl Simd, input: &[u8], mut at: usize) -> Result<([u32; 2], usize), Unparsed> {
        let (start, mut filled) = (self.filled, self.filled);
        loop {
            if let Some(lane) = input.get(at..).and_then(<[u8]>::first_chunk::<LANE>) {
                self.bytes[filled..filled + LANE].copy_from_slice(lane);
                let plain = scan::plain_prefix(simd, lane);
                if plain >= LANE {
                    (at, filled) = (at + LANE, filled + LANE);
                    continue;
                }
                (at, filled) = (at + plain, filled + plain);
            }
            if input.get(at) == Some(&b'"') {
                self.filled = filled;
                return Ok(([start as u32, (filled - start) as u32], at + 1));
            }
            let (letter, length) = letter(&input[at..]).ok_or(Unparsed::Invalid(at))?;
            (at, filled) = (at + length, filled + letter.encode_utf8(&mut self.bytes[filled..]).len());
        }
    }
}

/// Passes over a value. Near the limit on depth the scan cannot tell, and a parser does.
#[inline(never)]
fn skip(input: &[u8], at: usize, deepest: usize) -> Read {
    let scanned = after(b'[', input, at).ok().filter(|_| deepest > 1);
    let scanned = scanned.and_then(|inside| scan::shallow_container_end(input, inside, 1, deepest - 1));
    scanned.map_or_else(|| Ok(at + Parser::default().walk(&input[at..], deepest, Place::Other)?.0), Ok)
}

/// The next byte that is not white space, and its index.
#[inline(always)]
fn token(input: &[u8], mut at: usize) -> Result<(u8, usize), Unparsed> {
    loop {
        match *input.get(at).ok_or(Unparsed::Invalid(at))? {
            byte if byte > b' ' => return Ok((byte, at)),
            b' ' | b'\t' | b'\n' | b'\r' => at += 1,
            _ => return Err(Unparsed::Invalid(at)),
        }
    }
}

#[inline(always)]
fn after(wanted: u8, input: &[u8], at: usize) -> Read {
    if input.get(at) == Some(&wanted) {
        return Ok(at + 1);
    }
    token(input, at).and_then(|(byte, at)| if byte == wanted { Ok(at + 1) } else { Err(Unparsed::Invalid(at)) })
}

/// The first character in a string, and how many bytes spell it.
#[inline(never)]
pub(crate) fn letter(text: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    };
    match *text {
        [b'\\', b'u', ..] => {
            let letter = char::decode_utf16([0, 6].into_iter().map_while(unit)).next()?.ok()?;
            Some((letter, 6 * letter.len_utf16()))
        }
        [b'\\', escape, ..] => {
            Some((char::from(b"\"\\/\n\t\r\x08\x0c"[b"\"\\/ntrbf".iter().position(|&it| it == escape)?]), 2))
        }
        [] | [0..b' ' | b'\\', ..] => None,
        [ascii @ ..0x80, ..] => Some((ascii.into(), 1)),
        [lead, ..] => {
            let length = lead.leading_ones() as usize;
            Some((str::from_utf8(text.get(..length)?).ok()?.chars().next()?, length))
        }
    }
}

/// The word or number that a text starts with: its tag, its bits and its length.
#[inline]
fn scalar(text: &[u8]) -> Option<(Tag, u64, usize)> {
    let digits = |from: usize| {
        Some(from + text.get(from..)?.iter().take_while(|it| it.is_ascii_digit()).count()).filter(|&end| end > from)
    };
    let sign = match text {
        [b't', b'r', b'u', b'e', ..] => return Some((Tag::True, 0, 4)),
        [b'f', b'a', b'l', b's', b'e', ..] => return Some((Tag::False, 0, 5)),
        [b'n', b'u', b'l', b'l', ..] => return Some((Tag::Null, 0, 4)),
        _ => usize::from(text.starts_with(b"-")),
    };
    let whole = digits(sign).filter(|&end| text[sign] != b'0' || end == sign + 1)?;
    let fraction = if text.get(whole) == Some(&b'.') { digits(whole + 1)? } else { whole };
    let end = match text[fraction..] {
        [b'e' | b'E', b'+' | b'-', ..] => digits(fraction + 2)?,
        [b'e' | b'E', ..] => digits(fraction + 1)?,
        _ => fraction,
    };
    if end == whole && sign == 0 && end < 19 {
        return Some((Tag::Int, text[..end].iter().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0')), end));
    }
    let number = str::from_utf8(&text[..end]).ok()?;
    match number.parse::<i64>() {
        Ok(integer) => Some((Tag::Int, integer.cast_unsigned(), end)),
        Err(_) => Some((Tag::Float, number.parse().ok().filter(|float: &f64| float.is_finite())?.to_bits(), end)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::tree;

    fn parsed(text: &[u8]) -> Option<Json> {
        let mut parser = Parser::default();
        parser.value(br#"[[{"left": "over"}], "#, 64).unwrap_err();
        parser.validate(text, 64).ok()?;
        Some(tree::from_value(parser.value(text, 64).unwrap().0.root()))
    }

    /// As a document holds it: an integer past 63 bits is a float.
    fn by_serde(text: &[u8]) -> Option<Json> {
        Some(tree::from_value(Doc::from_tree(&serde_json::from_slice(text).ok()?).root()))
    }

    fn values() -> impl Strategy<Value = Json> {
        let text = || "[a-z]{0,70}|[a\"\\\\/\\n\\x01é😀]{0,40}";
        let numbers = prop_oneof![
            any::<i64>().prop_map(Json::from),
            any::<u64>().prop_map(Json::from),
            any::<f64>().prop_map(Json::from),
            (1..999).prop_map(Json::from)
        ];
        let leaf = prop_oneof![text().prop_map(Json::from), numbers, any::<Option<bool>>().prop_map(Json::from)];
        leaf.prop_recursive(5, 40, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Json::from),
                prop::collection::vec((text(), inner), 0..4).prop_map(Json::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_agrees_with_serde_json_on_whole_and_on_damaged_text(
            value in values(),
            place: prop::sample::Index,
            stray in prop::sample::select(&b"\"\\,:[]{}.e+1u \0\xff\xc3"[..]),
        ) {
            for text in [format!("{value}"), format!(" {value:#}\r\n")].map(String::into_bytes) {
                prop_assert!(parsed(&text).is_some());
                let (before, rest) = text.split_at(place.index(text.len()));
                let damaged = [[before, &[], &[]], [before, &rest[1..], &[]], [before, &[stray], rest], [before, &[stray], &rest[1..]]];
                for text in damaged.map(|parts| parts.concat()).into_iter().chain([text.clone()]) {
                    // serde_json takes `-0` for a float.
                    if !text.windows(2).any(|pair| pair == b"-0") {
                        prop_assert_eq!(parsed(&text), by_serde(&text), "{}", text.escape_ascii());
                    }
                }
            }
        }
    }

    #[test]
    fn rare_spellings_mean_what_json_says() {
        let escapes = br#"["\u00e9\ud83d\ude00\/\b\f\r\t", -0, -0.5, 1E+2, 1e-2, 99999999999999999999]"#;
        assert_eq!(parsed(escapes), Some(json!(["é😀/\u{8}\u{c}\r\t", 0, -0.5, 100.0, 0.01, 1e20])));
        let broken = [r#""\ud83d""#, r#""\ude00\ud83d""#, r#""\u+123""#, "01", "1.", "-", "+1", "1e999", "[1,]", "1\0"];
        assert_eq!(broken.map(|text| parsed(text.as_bytes())), [const { None }; 10]);
        assert_eq!(parsed(b"[\"\xc3\",\"\xa9\"]"), None);
    }

    #[test]
    fn a_fault_has_its_place_and_the_limit_on_depth_is_exact() {
        let validate = |text: &str| Parser::default().validate(text.as_bytes(), 2);
        assert_eq!(
            ["[1, tru]", "[] 1", "[[]]", "[[{}]]"].map(validate),
            [Err(Unparsed::Invalid(4)), Err(Unparsed::Invalid(3)), Ok(()), Err(Unparsed::TooDeep)]
        );
    }
}
