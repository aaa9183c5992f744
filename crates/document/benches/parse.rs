//! Our parser beside simd-json, on every byte of each line of a log: `cargo bench -p foreshadow-document -- LOG`.
//!
//! History keeps what is parsed, so the same work is a document that outlives its line. An envelope holds
//! the line as a string, so each is also read as one.

use std::hint::black_box;

use foreshadow_document::{Parser, json};
use simd_json::{Buffers, Tape};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[allow(
    clippy::disallowed_macros,
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "a benchmark reads a file and the clock"
)]
fn main() {
    let given = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let log = std::fs::read_to_string(given.unwrap_or("../../config/demo/audit.log".into())).expect("the log is there");
    let quoted: String = log.lines().map(|line| format!("{}\n", serde_json::Value::from(line))).collect();
    let seconds = |log: &str, parse: &mut dyn FnMut(&[u8])| {
        let started = std::time::Instant::now();
        log.lines().for_each(|line| parse(line.as_bytes()));
        started.elapsed().as_secs_f64()
    };
    let (mut parser, mut copy, mut buffers) = (Parser::default(), Vec::new(), Buffers::default());
    let (mut spare, mut best) = (Some(Tape::null()), [f64::MAX; 5]);
    for _ in 0..7 {
        let ours = seconds(&log, &mut |line| drop(black_box(parser.value(line, 512).expect("the line is JSON"))));
        let owned = seconds(&log, &mut |line| {
            line.clone_into(&mut copy);
            black_box(simd_json::to_owned_value_with_buffers(&mut copy, &mut buffers).expect("the line is JSON"));
        });
        let tape = seconds(&log, &mut |line| {
            line.clone_into(&mut copy);
            let mut tape = spare.take().expect("it was put back").reset();
            simd_json::fill_tape(&mut copy, &mut buffers, &mut tape).expect("the line is JSON");
            spare = Some(black_box(tape).reset());
        });
        let our_string =
            seconds(&quoted, &mut |line| drop(black_box(json::unquote_bytes(line).expect("it is a string"))));
        let string = seconds(&quoted, &mut |line| drop(black_box(json::read::<String>(line).expect("it is a string"))));
        best.iter_mut().zip([ours, owned, tape, our_string, string]).for_each(|(best, now)| *best = best.min(now));
    }
    let [ours, owned, tape, our_string, string] = best;
    println!(
        "simd-json takes {:.2} times as long for a document, {:.2} for a tape, and {:.2} for a quoted line",
        owned / ours,
        tape / ours,
        string / our_string
    );
}
