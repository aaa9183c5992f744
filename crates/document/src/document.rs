//! `Doc`: an immutable JSON document as one array of slots and one string.
//!
//! The children of a list or map are neighbouring slots, so an index is one step and a key is a short scan.

mod build;
mod defaults;
mod draft;
mod keys;
mod pack;
mod parse;
mod prune;

use std::sync::Arc;

use build::Builder;
pub use defaults::token_projection;
pub use draft::Draft;
pub use keys::Name;
pub(super) use keys::start_of;
pub(super) use parse::letter;
pub use parse::{Parser, Unparsed};
use serde_json::Value as Json;

use super::{Res, Stop, Value};

const MANAGED_FIELDS: &str = "managedFields";
const MANAGED_FIELDS_REASON: &str = "metadata.managedFields is not kept";
/// The payload of the hole that has that reason, which nearly every object has.
const NOT_KEPT: [u32; 2] = [u32::MAX; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
enum Tag {
    Null,
    False,
    True,
    Int,
    Float,
    Str,
    List,
    Map,
    Hole,
    /// One of the [`defaults`], by its place.
    Default,
}

#[derive(Clone, Copy, Debug)]
pub struct Slot {
    key_start: u32,
    /// The key's length, above the low four bits, which hold the tag.
    key_and_tag: u32,
    /// A number's bits, or a start and a length: of text for a string or hole, of slots for a list or map.
    payload: [u32; 2],
}

impl Slot {
    const EMPTY: Slot = Slot { key_start: 0, key_and_tag: 0, payload: [0; 2] };

    #[inline(always)]
    fn tag(self) -> Tag {
        match self.key_and_tag & 15 {
            0 => Tag::Null,
            1 => Tag::False,
            2 => Tag::True,
            3 => Tag::Int,
            4 => Tag::Float,
            5 => Tag::Str,
            6 => Tag::List,
            7 => Tag::Map,
            8 => Tag::Hole,
            _ => Tag::Default,
        }
    }

    #[inline]
    fn key_len(self) -> usize {
        (self.key_and_tag >> 4) as usize
    }

    /// `text` is its document's.
    #[inline(always)]
    fn key_in(self, text: &str) -> &str {
        let start = (self.key_start & !keys::INTERNED) as usize;
        let text = if self.key_start & keys::INTERNED == 0 { text } else { keys::NAMES };
        text.get(start..start + self.key_len()).unwrap_or_default()
    }

    #[inline]
    fn set(&mut self, tag: Tag, payload: [u32; 2]) {
        (self.key_and_tag, self.payload) = (self.key_and_tag & !15 | tag as u32, payload);
    }

    fn halves(bits: u64) -> [u32; 2] {
        [(bits >> 32) as u32, bits as u32]
    }

    fn bits(self) -> u64 {
        u64::from(self.payload[0]) << 32 | u64::from(self.payload[1])
    }
}

/// In a map's length: it may have more keys, and the slot after its last is a hole that says why.
const OPEN: u32 = 1 << 31;
/// In a map's length: it is an object's metadata, whose `managedFields` an audit policy may have left out.
const METADATA: u32 = 1 << 30;
const LENGTH: u32 = METADATA - 1;

#[derive(Debug)]
pub struct Doc {
    slots: Box<[Slot]>,
    /// Shared with the copies that only lack something.
    text: Arc<str>,
}

/// The children of one list or map in a document.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    doc: &'a Doc,
    /// The first slot below the length. As one word, it is copied in the same pieces as a string's length.
    range: u64,
}

impl Doc {
    /// The largest input that the 32-bit offsets are sure to hold.
    pub const MAX_INPUT_BYTES: usize = (1 << 28) - 1;

    /// Any JSON, with the holes of [`super::tree`].
    pub fn from_tree(tree: &Json) -> Doc {
        Builder::tree(tree, Place::Other)
    }

    /// A Kubernetes object, with the holes of [`super::tree`]; its `managedFields` become one more.
    pub fn object_from_tree(tree: &Json) -> Doc {
        Builder::tree(tree, Place::Object)
    }

    #[inline]
    pub fn root(&self) -> Value<'_> {
        match self.slots.first() {
            Some(&slot) if slot.tag() == Tag::Map => Value::DocMap(self.span(slot)),
            other => other.and_then(|slot| self.value(*slot).ok()).unwrap_or(Value::Null),
        }
    }

    /// Takes each float without a fraction for the integer that it was before it went through a protobuf Struct.
    pub fn make_numbers_whole(&mut self) {
        for slot in self.slots.iter_mut().filter(|slot| slot.tag() == Tag::Float) {
            let number = f64::from_bits(slot.bits());
            if number.fract() == 0.0 && number.abs() < 9e15 {
                slot.set(Tag::Int, Slot::halves((number as i64).cast_unsigned()));
            }
        }
    }

    /// Bytes on the heap.
    pub fn size(&self) -> usize {
        size_of::<Doc>() + size_of_val(&*self.slots) + self.text.len()
    }

    /// Of a string or a hole.
    #[inline(always)]
    fn string(&self, Slot { payload: [start, length], .. }: Slot) -> &str {
        self.text.get(start as usize..start as usize + length as usize).unwrap_or_default()
    }

    /// Of a list or a map.
    #[inline(always)]
    fn span(&self, Slot { payload: [first, length], .. }: Slot) -> Span<'_> {
        Span { doc: self, range: u64::from(length) << 32 | u64::from(first) }
    }

    #[inline(always)]
    fn key(&self, slot: &Slot) -> &str {
        slot.key_in(&self.text)
    }

    #[cold]
    fn reason(&self, hole: Slot) -> &str {
        if hole.payload == NOT_KEPT { MANAGED_FIELDS_REASON } else { self.string(hole) }
    }

    /// What it calls answers in registers. A `Value` would come back through memory, and stall every caller.
    #[inline(always)]
    fn value(&self, slot: Slot) -> Res<'_, Value<'_>> {
        Ok(match slot.tag() {
            Tag::Str => Value::Str(self.string(slot)),
            Tag::List => Value::DocList(self.span(slot)),
            Tag::Map => Value::DocMap(self.span(slot)),
            Tag::Null => Value::Null,
            tag @ (Tag::False | Tag::True) => Value::Bool(tag == Tag::True),
            Tag::Int => Value::Int(slot.bits() as i64),
            Tag::Float => Value::Float(f64::from_bits(slot.bits())),
            Tag::Hole => return Err(Stop::Unknown(self.reason(slot))),
            Tag::Default => defaults::value(slot.payload[0]).unwrap_or(Value::Null),
        })
    }
}

impl<'a> Span<'a> {
    /// The very same place.
    #[inline]
    pub fn is(self, other: Span<'_>) -> bool {
        std::ptr::eq(self.doc, other.doc) && self.range == other.range
    }

    /// The same members in the same order, with no hole among them. Far quicker to tell than [`Value::equals`].
    pub fn is_copy_of(self, other: Span<'_>) -> bool {
        let is_copy = |(own, theirs): (&Slot, &Slot)| {
            own.key_and_tag == theirs.key_and_tag
                && is_same_text(self.doc.key(own), other.doc.key(theirs))
                && match own.tag() {
                    Tag::Str => is_same_text(self.doc.string(*own), other.doc.string(*theirs)),
                    Tag::List | Tag::Map => self.doc.span(*own).is_copy_of(other.doc.span(*theirs)),
                    Tag::Hole => false,
                    _ => own.payload == theirs.payload,
                }
        };
        self.length() == other.length()
            && self.length() & OPEN == 0
            && self.slots().iter().zip(other.slots()).all(is_copy)
    }

    #[inline]
    fn first(self) -> usize {
        self.range as u32 as usize
    }

    /// With its flags.
    #[inline]
    fn length(self) -> u32 {
        (self.range >> 32) as u32
    }

    #[inline]
    fn slots(self) -> &'a [Slot] {
        let first = self.first();
        self.doc.slots.get(first..first + self.len()).unwrap_or_default()
    }

    #[inline]
    pub(super) fn len(self) -> usize {
        (self.length() & LENGTH) as usize
    }

    #[inline]
    pub(super) fn value(self, index: usize) -> Option<Res<'a, Value<'a>>> {
        self.slots().get(index).map(|slot| self.doc.value(*slot))
    }

    #[inline]
    pub(super) fn key(self, index: usize) -> &'a str {
        self.slots().get(index).map_or("", |slot| self.doc.key(slot))
    }

    /// Why the map may have more keys than it shows.
    #[inline]
    pub(super) fn open(self) -> Option<Stop<'a>> {
        if self.length() & OPEN == 0 {
            return None;
        }
        self.doc.value(*self.doc.slots.get(self.first() + self.len())?).err()
    }

    #[inline(always)]
    pub(super) fn get(self, key: &str) -> Res<'a, Option<Value<'a>>> {
        self.found(self.find(key.as_bytes()), key)
    }

    /// `interned` is the key's start, if it has one.
    #[inline(always)]
    pub(super) fn named(self, interned: Option<u32>, key: &str) -> Res<'a, Option<Value<'a>>> {
        self.found(self.find_by(interned, key.as_bytes()), key)
    }

    /// The value of an interned key, null if that is sure to be absent. `None` for the rarer values, such as holes.
    #[inline(always)]
    pub(super) fn usual_member(self, start: u32) -> Option<Value<'a>> {
        let Some(&slot) = self.slots().iter().find(|slot| slot.key_start == start) else {
            let is_absent = self.length() & OPEN == 0 && keys::start_of(MANAGED_FIELDS.as_bytes()) != Some(start);
            return is_absent.then_some(Value::Null);
        };
        match slot.tag() {
            Tag::Map => Some(Value::DocMap(self.doc.span(slot))),
            Tag::Str => Some(Value::Str(self.doc.string(slot))),
            Tag::List => Some(Value::DocList(self.doc.span(slot))),
            _ => None,
        }
    }

    #[inline(always)]
    fn found(self, slot: Option<&Slot>, key: &str) -> Res<'a, Option<Value<'a>>> {
        match slot {
            Some(slot) => self.doc.value(*slot).map(Some),
            None if self.length() & !LENGTH == 0 => Ok(None),
            None => self.missing(key),
        }
    }

    /// Out of line, as a pointer comes back in a register and a `Value` does not.
    #[inline(never)]
    pub fn find(self, wanted: &[u8]) -> Option<&'a Slot> {
        self.find_by(keys::start_of(wanted), wanted)
    }

    #[inline(always)]
    fn find_by(self, interned: Option<u32>, wanted: &[u8]) -> Option<&'a Slot> {
        match interned {
            Some(start) => self.slots().iter().find(|slot| slot.key_start == start),
            None => self.find_text(wanted),
        }
    }

    #[inline(never)]
    fn find_text(self, wanted: &[u8]) -> Option<&'a Slot> {
        // The start of an interned key lies past the end of any text.
        let text = |slot: &Slot| self.doc.text.as_bytes().get(slot.key_start as usize..)?.get(..wanted.len());
        self.slots().iter().find(|slot| slot.key_len() == wanted.len() && text(slot).is_some_and(|it| same(it, wanted)))
    }

    /// Of a slot that [`Span::find`] gave.
    #[inline(always)]
    pub fn value_of(self, slot: &Slot) -> Res<'a, Value<'a>> {
        self.doc.value(*slot)
    }

    /// Why a key that was not found may be there all the same.
    #[inline(always)]
    pub fn hole_at(self, key: &str) -> Option<Stop<'a>> {
        if self.length() & !LENGTH == 0 { None } else { self.missing(key).err() }
    }

    fn missing(self, key: &str) -> Res<'a, Option<Value<'a>>> {
        match self.open() {
            Some(stop) => Err(stop),
            None if key == MANAGED_FIELDS => Err(Stop::Unknown(MANAGED_FIELDS_REASON)),
            None => Ok(None),
        }
    }
}

#[inline(always)]
pub fn is_same_text(left: &str, right: &str) -> bool {
    left.len() == right.len() && same(left.as_bytes(), right.as_bytes())
}

/// Equality of two texts of one length. Most keys are short enough to need no call to `memcmp`.
#[inline(always)]
fn same(left: &[u8], right: &[u8]) -> bool {
    fn ends<const N: usize>(text: &[u8]) -> (Option<&[u8; N]>, Option<&[u8; N]>) {
        (text.first_chunk(), text.last_chunk())
    }
    match right.len() {
        0 => true,
        1..4 => ends::<1>(left) == ends::<1>(right) && left.get(1) == right.get(1),
        4..8 => ends::<4>(left) == ends::<4>(right),
        8..=16 => ends::<8>(left) == ends::<8>(right),
        17..=32 => ends::<16>(left) == ends::<16>(right),
        _ => left == right,
    }
}

/// Where in a Kubernetes object a value stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Object,
    Metadata,
    Other,
}

impl Place {
    fn below(self, key: &[u8]) -> Place {
        if self == Place::Object && key == b"metadata" { Place::Metadata } else { Place::Other }
    }

    fn flag(self) -> u32 {
        if self == Place::Metadata { METADATA } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tree;

    #[test]
    fn a_copy_has_the_same_keys_and_values_in_order_and_no_hole() {
        let known =
            [json!(1), json!(1.0), json!(2), json!(true), json!(null), json!("a"), json!("b"), json!([]), json!({})];
        let nested = [
            json!([1, 2]),
            json!([2, 1]),
            json!({"name": 1, "x": 2}),
            json!({"x": 2, "name": 1}),
            json!({"name": 1, "y": 2}),
        ];
        let unknown = [tree::hole("why"), tree::open(json!({}), "why")];
        let trees: Vec<_> = known.into_iter().chain(nested).chain(unknown).map(|it| json!([{"spec": it}])).collect();
        for (index, other) in (0..trees.len()).flat_map(|index| (0..trees.len()).map(move |other| (index, other))) {
            // Their parts lie in other places, as they are made in two ways.
            let built = Doc::from_tree(&trees[index]);
            let parsed = Parser::default().value(trees[other].to_string().as_bytes(), 8).unwrap().0;
            let parsed = if tree::has_holes(&trees[other]) { Doc::from_tree(&trees[other]) } else { parsed };
            let is_copy = built.span(built.slots[0]).is_copy_of(parsed.span(parsed.slots[0]));
            assert_eq!(
                is_copy,
                index == other && !tree::has_holes(&trees[index]),
                "{} and {}",
                trees[index],
                trees[other]
            );
        }
    }
}
