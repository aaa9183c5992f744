//! Reads a JSON string that holds JSON, as an envelope's line does.
//!
//! Such a string has an escape every few bytes, and a general parser starts anew at each. This drops all of a block's.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask8x64, u8x64};

use crate::document::letter;
use crate::scan::{BLOCK, EVEN, padded};

/// `None` unless the text is exactly one valid string.
pub fn unquote(text: &[u8]) -> Option<String> {
    String::from_utf8(unquote_bytes(text)?).ok()
}

/// The same as bytes, whose UTF-8 is checked several times as fast as that of a `String`.
pub fn unquote_bytes(text: &[u8]) -> Option<Vec<u8>> {
    let input = text.strip_prefix(b"\"")?;
    // Whole blocks are read and written, also at the end.
    let (mut out, mut at, mut filled) = (vec![0; input.len() + BLOCK], 0, 0);
    dispatch!(Level::new(), simd => loop {
        let rest = &input[at..];
        let block = match rest.first_chunk() {
            Some(block) => u8x64::load_array_ref(simd, block),
            None => u8x64::load_array_ref(simd, &padded(rest, 0)),
        };
        let (dropped, end) = simple_start(block);
        let kept = !dropped & u64::MAX.unbounded_shr((BLOCK - end) as u32);
        out[filled..filled + BLOCK].copy_from_slice(block.compress(mask8x64::from_bitmask(simd, kept)).as_slice());
        (at, filled) = (at + end, filled + kept.count_ones() as usize);
        match input[at..] {
            _ if end == BLOCK => {}
            [b'"', ..] => break Some(()),
            // The block ended within this escape.
            [b'\\', b'"' | b'\\', ..] => {}
            _ => {
                let (letter, length) = letter(&input[at..])?;
                (at, filled) = (at + length, filled + letter.encode_utf8(&mut out[filled..]).len());
            }
        }
    })?;
    out.truncate(filled);
    (at + 2 == text.len() && simdutf8::basic::from_utf8(&out).is_ok()).then_some(out)
}

/// A bit for each backslash that escapes a quote or another, and the length of the start that needs only those dropped.
#[inline(always)]
fn simple_start(block: u8x64<impl Simd>) -> (u64, usize) {
    let (quotes, backslashes) = (block.simd_eq(b'"').to_bitmask(), block.simd_eq(b'\\').to_bitmask());
    // Every other one of a run escapes. Adding a run's first bit to it clears the run.
    let in_even_runs = backslashes & !backslashes.wrapping_add(backslashes & !(backslashes << 1) & EVEN);
    let escapes = in_even_runs & EVEN | backslashes & !in_even_runs & !EVEN;
    let simple = escapes & (quotes | backslashes) >> 1;
    let others = escapes & !simple | quotes & !(escapes << 1) | block.simd_lt(b' ').to_bitmask();
    (simple, others.trailing_zeros() as usize)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_agrees_with_serde_json_on_whole_and_on_damaged_text(
            inside in r#"([a-z]{0,70}|[\\"]{1,70}|[a"\\/\n\x01\x7fé😀]{0,9}){0,6}"#,
            place: prop::sample::Index,
            stray in prop::sample::select(vec![&b"\""[..], b"\\", b"\\/", b"\\x", b"\n", b"\0", b"\xff", b"\\ud83d", b"\\ud83d\\ude00"]),
        ) {
            let text = serde_json::to_vec(&inside).unwrap();
            prop_assert_eq!(unquote(&text), Some(inside));
            let (before, rest) = text.split_at(place.index(text.len()));
            for text in [[before, &[], &[]], [before, &rest[1..], &[]], [before, stray, rest]].map(|parts| parts.concat()) {
                let wanted = serde_json::from_slice(&text).ok().filter(|_| text.starts_with(b"\""));
                prop_assert_eq!(unquote_bytes(&text), wanted.map(String::into_bytes), "{}", text.escape_ascii());
            }
        }
    }

    #[test]
    fn an_escape_reads_the_same_wherever_the_blocks_fall() {
        let escapes =
            [(r#"\""#, "\""), (r"\\", "\\"), (r#"\\\""#, "\\\""), (r"\\n\n", "\\n\n"), (r"\ud83d\ude00", "😀")];
        for (before, (written, meant)) in (0..=2 * BLOCK).flat_map(|before| escapes.map(|it| ("a".repeat(before), it)))
        {
            assert_eq!(unquote(format!("\"{before}{written}\"").as_bytes()), Some(before + meant));
        }
    }
}
