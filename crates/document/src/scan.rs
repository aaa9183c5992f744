//! Finds where a JSON string or container ends, many bytes at a time. It does not validate what lies between.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, i8x16, i8x32, u8x16, u8x32, u8x64};

pub(super) const LANE: usize = 32;
const HALF: usize = LANE / 2;
pub(super) const BLOCK: usize = 64;
pub(super) const EVEN: u64 = 0x5555_5555_5555_5555;

/// The bytes that a string is not copied past without a look: quotes, backslashes, controls and all that is not ASCII.
#[inline(always)]
fn is_special(byte: u8) -> bool {
    !(0x20..0x7f).contains(&byte) | (byte == b'"') | (byte == b'\\')
}

/// A bit for each special byte. Adding one takes DEL round to the negative numbers.
#[inline(always)]
fn special_bits(half: &[u8; HALF]) -> u64 {
    dispatch!(Level::baseline(), simd => {
        let half: i8x16<_> = u8x16::load_array_ref(simd, half).bitcast();
        (half.simd_eq(b'"'.cast_signed()) | half.simd_eq(b'\\'.cast_signed()) | (half + 1).simd_lt(0x21)).to_bitmask()
    })
}

/// How many bytes of a lane stand before the first special one; [`LANE`] or more if it has none.
#[inline(always)]
pub(super) fn plain_prefix(simd: impl Simd, lane: &[u8; LANE]) -> usize {
    let lane: i8x32<_> = u8x32::load_array_ref(simd, lane).bitcast();
    let found = lane.simd_eq(b'"'.cast_signed()) | lane.simd_eq(b'\\'.cast_signed()) | (lane + 1).simd_lt(0x21);
    found.to_bitmask().trailing_zeros() as usize
}

/// The index of a text's first special byte. Its last bytes are read along with some that were read before.
#[inline]
pub(super) fn first_special(text: &[u8]) -> Option<usize> {
    let Some(last) = text.last_chunk() else {
        let is_plain = ends_as_half(text).is_some_and(|half| special_bits(&half) == 0);
        return if is_plain { None } else { text.iter().position(|&byte| is_special(byte)) };
    };
    let within = |start: usize, half| {
        Some(special_bits(half)).filter(|&found| found != 0).map(|found| start + found.trailing_zeros() as usize)
    };
    let mut halves = text.as_chunks().0.iter().enumerate();
    halves.find_map(|(index, half)| within(index * HALF, half)).or_else(|| within(text.len() - HALF, last))
}

/// Every byte of a text of 4 to 16, some of them twice or more.
#[inline(always)]
fn ends_as_half(text: &[u8]) -> Option<[u8; HALF]> {
    let (first, last) = match text.first_chunk().zip(text.last_chunk()) {
        Some((first, last)) => (u64::from_ne_bytes(*first), u64::from_ne_bytes(*last)),
        None => {
            let [first, last] = [text.first_chunk()?, text.last_chunk()?].map(|end| u32::from_ne_bytes(*end));
            let both = u64::from(first) << 32 | u64::from(last);
            (both, both)
        }
    };
    Some((u128::from(first) << 64 | u128::from(last)).to_ne_bytes())
}

/// The index of the first quote or backslash from `at` on.
#[inline(always)]
fn next_mark(text: &[u8], mut at: usize) -> Option<usize> {
    while let Some(chunk) = text.get(at..)?.first_chunk() {
        let found = dispatch!(Level::baseline(), simd => {
            let chunk = u8x32::load_array_ref(simd, chunk);
            (chunk.simd_eq(b'"') | chunk.simd_eq(b'\\')).to_bitmask()
        });
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize);
        }
        at += LANE;
    }
    Some(at + text[at..].iter().position(|byte| matches!(byte, b'"' | b'\\'))?)
}

/// The index after the quote that closes a string whose inside starts at `at`.
#[inline(always)]
pub fn string_end(text: &[u8], at: usize) -> Option<usize> {
    let mark = next_mark(text, at)?;
    if text[mark] == b'"' { Some(mark + 1) } else { Some(mark + escaped_string_end(&text[mark..])?) }
}

/// JSON within a string has an escape every few bytes.
#[inline(never)]
fn escaped_string_end(text: &[u8]) -> Option<usize> {
    let mut scan = Scan { depth: 0, deepest: 0, in_string: 0, escapes_next: 0 };
    dispatch!(Level::new(), simd => first_in_blocks(text, #[inline(always)] |block| {
        let quotes = scan.quotes(u8x64::load_array_ref(simd, block));
        (quotes != 0).then(|| quotes.trailing_zeros() as usize + 1)
    }))
}

/// The first index that `find` gives for a block. The last is filled up with spaces.
#[inline(always)]
fn first_in_blocks(text: &[u8], mut find: impl FnMut(&[u8; BLOCK]) -> Option<usize>) -> Option<usize> {
    let (blocks, rest) = text.as_chunks::<BLOCK>();
    for (index, block) in blocks.iter().enumerate() {
        if let Some(end) = find(block) {
            return Some(index * BLOCK + end);
        }
    }
    Some(text.len() - rest.len() + find(&padded(rest, b' '))?)
}

/// A block of the few bytes at a text's end.
#[inline(always)]
pub(super) fn padded(rest: &[u8], filler: u8) -> [u8; BLOCK] {
    let mut block = [filler; BLOCK];
    block[..rest.len()].copy_from_slice(rest);
    block
}

/// The same, and `None` too if the string has an escape.
#[inline(always)]
pub fn plain_string_end(text: &[u8], at: usize) -> Option<usize> {
    next_mark(text, at).filter(|&mark| text[mark] == b'"').map(|mark| mark + 1)
}

/// The index after the bracket that closes the `depth` containers open at `at`, which is outside any string.
pub fn container_end(text: &[u8], at: usize, depth: usize) -> Option<usize> {
    shallow_container_end(text, at, depth, usize::MAX)
}

/// The same, and `None` too if more than `deepest` containers are open at once. One that is empty may not be counted.
pub fn shallow_container_end(text: &[u8], at: usize, depth: usize, deepest: usize) -> Option<usize> {
    if depth == 0 {
        return Some(at);
    }
    let (mut scan, rest) = (Scan { depth, deepest, in_string: 0, escapes_next: 0 }, text.get(at..)?);
    let end =
        dispatch!(Level::new(), simd => first_in_blocks(rest, #[inline(always)] |block| scan.block(simd, block)))?;
    (scan.depth == 0).then_some(at + end)
}

/// What one block leaves to the next. Each mask has a bit for each byte of a block.
struct Scan {
    depth: usize,
    deepest: usize,
    /// All ones or all zeros.
    in_string: u64,
    /// One or zero.
    escapes_next: u64,
}

impl Scan {
    /// Those that are not escaped.
    #[inline(always)]
    fn quotes<S: Simd>(&mut self, block: u8x64<S>) -> u64 {
        block.simd_eq(b'"').to_bitmask() & !self.escaped(block.simd_eq(b'\\').to_bitmask())
    }

    /// The index after the bracket that leaves no container open, or too many.
    #[inline(always)]
    fn block(&mut self, simd: impl Simd, block: &[u8; BLOCK]) -> Option<usize> {
        let block = u8x64::load_array_ref(simd, block);
        let quotes = self.quotes(block);
        let inside = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |parity, step| parity ^ parity << step) ^ self.in_string;
        self.in_string = (inside.cast_signed() >> 63).cast_unsigned();
        // A square bracket differs from its curly one in this bit alone.
        let folded = block | 0x20;
        let (opening, closing) =
            (folded.simd_eq(b'{').to_bitmask() & !inside, folded.simd_eq(b'}').to_bitmask() & !inside);
        let empty = opening & closing >> 1;
        let (opening, closing) = (opening & !empty, closing & !(empty << 1));
        let (most, closed) = (self.depth + opening.count_ones() as usize, closing.count_ones() as usize);
        if closed < self.depth && most <= self.deepest {
            self.depth = most - closed;
            return None;
        }
        let mut brackets = opening | closing;
        while brackets != 0 {
            let at = brackets.trailing_zeros();
            self.depth = self.depth + 2 * (opening >> at & 1) as usize - 1;
            if self.depth.wrapping_sub(1) >= self.deepest {
                return Some(at as usize + 1);
            }
            brackets &= brackets - 1;
        }
        None
    }

    /// The bytes that follow an odd run of backslashes. Adding a run's first bit to it carries to the byte after it.
    #[inline(always)]
    fn escaped(&mut self, backslashes: u64) -> u64 {
        let first = self.escapes_next;
        let runs = backslashes & !first;
        let starts = runs & !(runs << 1);
        let (after_even, (after_odd, spills)) =
            (runs.wrapping_add(starts & EVEN), runs.overflowing_add(starts & !EVEN));
        self.escapes_next = spills.into();
        first | !runs & (after_even & !EVEN | after_odd & EVEN)
    }
}

/// How deep a text's containers nest.
pub fn depth(text: &[u8]) -> usize {
    let (mut at, mut depth, mut deepest) = (0, 0usize, 0);
    while let Some(byte) = text.get(at) {
        at += 1;
        match byte {
            b'"' => at = string_end(text, at).unwrap_or(text.len()),
            b'{' | b'[' => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    deepest
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value as Json, json};

    use super::*;

    #[test]
    fn every_byte_is_special_or_not_wherever_it_stands() {
        for (byte, at) in (0..=255).flat_map(|byte| (0..LANE).map(move |at| (byte, at))) {
            let mut chunk = [b'a'; LANE];
            chunk[at] = byte;
            let wanted = is_special(byte).then_some(at);
            let plain = Some(dispatch!(Level::new(), simd => plain_prefix(simd, &chunk))).filter(|it| *it < LANE);
            assert_eq!([plain, first_special(&chunk), first_special(&chunk[..=at])], [wanted; 3]);
        }
    }

    fn containers() -> impl Strategy<Value = Json> {
        let text = || r#"[\\\\"{}\[\]a;=é]{0,70}|\\{0,140}"#;
        let leaf = prop_oneof![text().prop_map(Json::from), Just(json!({})), Just(json!([])), Just(json!(1))];
        let value = leaf.prop_recursive(5, 40, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Json::from),
                prop::collection::vec((text(), inner), 0..4).prop_map(Json::from_iter),
            ]
        });
        value.prop_map(|value| json!([value]))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_container_ends_at_its_last_byte_wherever_the_blocks_fall(value in containers(), shift in 0..BLOCK) {
            let text = format!("[{}{}", " ".repeat(shift), &value.to_string()[1..]);
            prop_assert_eq!(container_end(format!("{text}]]\"").as_bytes(), 1, 1), Some(text.len()));
            prop_assert_eq!(container_end(format!("{text}]]\"").as_bytes(), 1, 2), Some(text.len() + 1));
            prop_assert_eq!(container_end(&text.as_bytes()[..text.len() - 1], 1, 1), None);
        }

        #[test]
        fn a_string_ends_at_its_unescaped_quote(text in r#"[\\"ab]{0,50}"#) {
            let quoted = json!(text).to_string();
            prop_assert_eq!(string_end(format!("{quoted}\"\"").as_bytes(), 1), Some(quoted.len()));
            prop_assert_eq!(string_end(&quoted.as_bytes()[..quoted.len() - 1], 1), None);
        }
    }
}
