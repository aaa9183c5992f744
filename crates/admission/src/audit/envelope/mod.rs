//! Takes audit events out of whatever a provider, a shipper or a person wrapped them in.
//!
//! Shapes are told by content, and nest. An event is never looked into: a ConfigMap may quote a log. What comes out is
//! the API server's own JSON, so nothing after this knows of envelopes.

mod aks;
pub mod compression;
mod cut;
mod eks;
mod foreign;
mod framer;
mod gke;
mod otlp;
mod pieces;
mod record;
#[cfg(test)]
mod tests;
mod text;
mod wrapper;

use std::io::Read;
use std::sync::LazyLock;

pub use cut::{CUT_NOTE, glued};
use foreshadow_document::scan::container_end;
use foreshadow_document::{Time, json};
use framer::{Frame, Framer};
pub use gke::{DATA_ACCESS_NOTE, GKE_NOTE};
use memchr::memmem::Finder;
use pieces::Pieces;
use record::Record;

use super::outline::Outline;
use super::{Malformed, PROVIDER_MEMBER, Provider, Unread};

/// How many envelopes may lie around an event.
const DEPTH: u8 = 12;
/// What compressed fields may swell to in one read, beyond four times their size.
const INFLATED_BYTES: usize = 64 << 20;
/// What an inflated line costs beside its text.
const LINE_BYTES: usize = 64;

/// Why a line has no text to decode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// With what its head shows of it.
    Oversize(Unread),
    /// It belongs to another log that shares the stream.
    Other,
    Malformed(Malformed),
}

/// Takes an event's text, or text for the decoder to refuse, with the number of the line where it began.
pub type Take<'t> = &'t mut dyn FnMut(Result<&[u8], Flaw>, u64);

/// As the API server writes it, so there is nothing to unwrap.
#[inline]
pub fn is_plain(line: &[u8]) -> bool {
    line.starts_with(b"{\"kind\":\"Event\",") && line.ends_with(b"}")
}

/// One whole line of the API server's, as nearly every envelope holds.
fn is_one_event(text: &[u8]) -> bool {
    text.starts_with(cut::START)
        && container_end(text, 1, 1) == Some(text.len())
        && memchr::memchr(b'\n', text).is_none()
}

/// The text has a key that only an event has, or a provider's form of one, however often it was quoted.
fn shows_event(text: &[u8]) -> bool {
    static KEYS: LazyLock<[Finder<'static>; 3]> =
        LazyLock::new(|| ["auditID", "protoPayload", "AuditId"].map(Finder::new));
    KEYS.iter().any(|key| key.find_iter(text).any(|at| matches!(text.get(at + key.needle().len()), Some(b'"' | b'\\'))))
}

/// One stream's state between reads.
pub struct Unwrapper {
    framer: Framer,
    memory: Memory,
}

struct Memory {
    event_bytes: usize,
    pieces: Pieces,
    /// The time that the latest envelope gave, for an event that has lost its own.
    time: Option<Time>,
    budget: usize,
}

/// One step down into an envelope.
struct Opener<'o> {
    memory: &'o mut Memory,
    take: Take<'o>,
    line: u64,
    depth: u8,
    /// Tells the hosts and files of a shipper's stream apart.
    sender: u64,
    /// The service that an envelope around this one has shown.
    provider: Option<Provider>,
}

impl Unwrapper {
    pub fn new(event_bytes: usize) -> Self {
        let memory = Memory { event_bytes, pieces: Pieces::default(), time: None, budget: INFLATED_BYTES };
        Self { framer: Framer::new(event_bytes), memory }
    }

    /// The next line is not part of an earlier one's document.
    #[inline]
    pub fn is_between(&self) -> bool {
        self.framer.is_between()
    }

    /// It holds nothing, so a new one could take over from here.
    pub fn is_idle(&self) -> bool {
        self.is_between() && self.memory.pieces.is_empty()
    }

    /// Before each read.
    pub fn renew_budget(&mut self) {
        self.memory.budget = INFLATED_BYTES;
    }

    /// Bytes of the line with this number.
    pub fn feed(&mut self, bytes: &[u8], line: u64, take: Take<'_>) {
        let Self { framer, memory } = self;
        framer.feed(bytes, line, &mut |frame, line| Opener::new(memory, take, line).frame(frame));
    }

    /// A whole message, which may be compressed.
    pub fn message(&mut self, bytes: &[u8], line: u64, take: Take<'_>) {
        Opener::new(&mut self.memory, take, line).bytes(bytes);
    }

    /// The same, for one that a service's API gave with its time.
    pub fn logged_message(&mut self, bytes: &[u8], provider: Option<Provider>, time: Time, line: u64, take: Take<'_>) {
        self.memory.time = Some(time);
        let mut opener = Opener { provider, ..Opener::new(&mut self.memory, take, line) };
        if is_plain(bytes) { opener.emit(bytes) } else { opener.inside(|opener| opener.bytes(bytes)) }
    }

    /// The stream has ended for good.
    pub fn finish(&mut self, line: u64, take: Take<'_>) {
        let Self { framer, memory } = self;
        framer.finish(&mut |frame, line| Opener::new(memory, take, line).frame(frame));
        Opener::new(memory, take, line).give_up_pieces(true);
    }
}

impl<'o> Opener<'o> {
    fn new(memory: &'o mut Memory, take: Take<'o>, line: u64) -> Self {
        Self { memory, take, line, depth: 0, sender: 0, provider: None }
    }

    fn emit(&mut self, text: &[u8]) {
        if text.len() > self.memory.event_bytes {
            return self.refuse(Flaw::Oversize(Unread::of_text(text)));
        }
        // The provider matters only in explaining why a body is missing.
        static WHOLE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("RequestResponse"));
        let is_whole = || WHOLE.find(&text[..text.len().min(96)]).is_some();
        match self.provider.filter(|_| !is_whole()).zip(text.strip_suffix(b"}")) {
            Some((provider, start)) => {
                let end = format!(",\"{PROVIDER_MEMBER}\":\"{}\"}}", provider.name());
                (self.take)(Ok(&[start, end.as_bytes()].concat()), self.line);
            }
            None => (self.take)(Ok(text), self.line),
        }
    }

    fn refuse(&mut self, flaw: Flaw) {
        (self.take)(Err(flaw), self.line);
    }

    /// Text that is no event. Inside an envelope, only what looks like part of one counts as unreadable.
    fn stray(&mut self, text: &[u8]) {
        let says = |word: &&[u8]| memchr::memmem::find(text, word).is_some();
        let marks: [&[u8]; 3] = [b"auditID", b"stageTimestamp", b"\"kind\":\"Event"];
        if self.depth == 0 || marks.iter().any(says) { self.emit(text) } else { self.refuse(Flaw::Other) }
    }

    fn inside(&mut self, open: impl FnOnce(&mut Self)) {
        if self.depth >= DEPTH {
            return self.refuse(Flaw::Malformed(Malformed::Envelopes));
        }
        self.depth += 1;
        open(self);
        self.depth -= 1;
    }

    fn note_time(&mut self, time: Option<Time>) {
        self.memory.time = time.or(self.memory.time);
    }

    fn frame(&mut self, frame: Frame<'_>) {
        match frame {
            Frame::Value(value) => self.value(value),
            Frame::Row(row, columns) => aks::row(self, row, columns),
            Frame::Text(line) => text::open(self, line),
            Frame::Broken(text) => {
                match self.memory.time.filter(|_| self.depth > 0).and_then(|time| cut::mended(text, time)) {
                    Some(event) => self.emit(&event),
                    None if self.depth > 0 && text.starts_with(b"{") => self.emit(text),
                    None => self.stray(text),
                }
            }
            Frame::Oversize(head) => self.refuse(Flaw::Oversize(Unread::of_text(head))),
        }
        if self.depth == 0 {
            self.give_up_pieces(false);
        }
    }

    /// A JSON object, or a string that holds a stream of its own.
    fn value(&mut self, value: &[u8]) {
        if value.starts_with(b"\"") {
            // The tail of a cut line may begin like a string, and what a user wrote must not come out of it as an
            // event.
            let starts_well = |text: &String| !text.starts_with('{') || Outline::new(text.as_bytes()).key().is_some();
            return match json::unquote(value).filter(starts_well) {
                Some(text) => self.string(&text),
                None => self.emit(value),
            };
        }
        let record = Record::of(value);
        // A log store may copy an event's fields, flattened, beside its line.
        let has_id = record.get("auditID").is_some();
        if has_id && record.object("user").is_some() {
            return self.emit(value);
        }
        let foreign = foreign::of_record(&record);
        if (has_id || foreign.is_some()) && wrapper::line_with_event(&record).is_none() {
            return match foreign {
                Some(format) => self.refuse(Flaw::Malformed(format)),
                None => self.emit(value),
            };
        }
        let outer = self.provider;
        self.provider = outer.or_else(|| aks::provider(&record)).or_else(|| eks::provider(&record));
        let families = [gke::open, aks::open, otlp::open, eks::open, wrapper::open];
        if !families.iter().any(|open| open(self, &record)) {
            self.stray(value);
        }
        self.provider = outer;
    }

    /// Loki gives a line's time as a string before it.
    fn string(&mut self, text: &str) {
        match (record::time(text.as_bytes()), foreign::of_string(text)) {
            (Some(time), _) => self.note_time(Some(time)),
            (_, Some(format)) => self.refuse(Flaw::Malformed(format)),
            _ => self.inside(|inner| inner.stream(text.as_bytes())),
        }
    }

    /// Any number of documents and lines, all of them here.
    fn stream(&mut self, bytes: &[u8]) {
        if is_one_event(bytes.trim_ascii_end()) {
            return self.emit(bytes.trim_ascii_end());
        }
        let mut framer = Framer::new(self.memory.event_bytes);
        framer.feed(bytes, self.line, &mut |frame, _| self.frame(frame));
        framer.finish(&mut |frame, _| self.frame(frame));
    }

    /// A stream that may be compressed, or in UTF-16.
    fn bytes(&mut self, bytes: &[u8]) {
        if !compression::is_encoded(bytes) {
            return self.stream(bytes);
        }
        let (most, mut plain) = (self.memory.budget + 4 * bytes.len(), Vec::new());
        let read =
            compression::decoded(bytes).and_then(|reader| reader.0.take(most as u64 + 1).read_to_end(&mut plain));
        let lines = plain.iter().filter(|byte| matches!(byte, b'\n' | b'}' | b'"')).count();
        let cost = plain.len().max(lines * LINE_BYTES / 8);
        self.memory.budget = most.saturating_sub(cost).min(self.memory.budget);
        if cost > most {
            return self.refuse(Flaw::Malformed(Malformed::Bomb));
        }
        self.inside(|inner| inner.stream(&plain));
        if read.is_err() {
            self.refuse(Flaw::Malformed(Malformed::Compression));
        }
    }

    fn base64(&mut self, text: &str) -> bool {
        use base64::Engine as _;
        let bytes = base64::engine::general_purpose::STANDARD.decode(text);
        bytes.map(|bytes| self.inside(|inner| inner.bytes(&bytes))).is_ok()
    }
}
