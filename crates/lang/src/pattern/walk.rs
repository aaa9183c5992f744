//! Runs a matcher tree over a resource.

use std::fmt;

use foreshadow_document::{Arena, List, Map, Res, Stop, Value};

use super::{Anchor, Field, Node, Outcome, Pins, Scalar};
use crate::go;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Match {
    Held,
    Failed,
    /// A failure that stays one even when an anchor's key was never found.
    Negated,
    /// An anchor did not match.
    Skipped,
    /// A map or list was skipped as a whole, which a sibling anchor that holds outweighs.
    SkippedBelow,
    Stopped,
}

#[derive(Clone, Copy)]
enum Path<'p> {
    Root,
    Key(&'p Path<'p>, &'p str),
    Index(&'p Path<'p>, usize),
}

impl Path<'_> {
    fn write(&self, out: &mut impl fmt::Write) -> fmt::Result {
        match self {
            Path::Root => {}
            Path::Key(parent, key) => parent.write(out).and_then(|()| out.write_str(key))?,
            Path::Index(parent, index) => {
                parent.write(out).and_then(|()| out.write_str(itoa::Buffer::new().format(*index)))?;
            }
        }
        out.write_str("/")
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(out)
    }
}

struct Walk<'a> {
    arena: &'a Arena,
    with_detail: bool,
    pins: &'a Pins<'a>,
    /// Inside an anchor that will swallow a failure, whose path nobody needs.
    quiet: bool,
    /// Anchors visited, and those whose key was found.
    visited: u128,
    found: u128,
    path: &'a str,
    detail: &'a str,
    stop: Stop<'a>,
}

pub(super) fn check<'a>(
    node: &Node,
    resource: Value<'a>,
    pins: &'a Pins<'a>,
    with_detail: bool,
) -> Res<'a, Outcome<'a>> {
    let mut walk = Walk {
        arena: pins.arena,
        pins,
        with_detail,
        quiet: false,
        visited: 0,
        found: 0,
        path: "",
        detail: "",
        stop: Stop::Limit,
    };
    let step = walk.node(node, &resource, &Path::Root);
    let Walk { path, detail, .. } = walk;
    match step {
        Match::Held => Ok(Outcome::Pass),
        Match::Skipped | Match::SkippedBelow => Ok(Outcome::Skip { detail }),
        Match::Failed if walk.visited != walk.found || path.is_empty() => Ok(Outcome::Error { detail }),
        Match::Failed | Match::Negated => Ok(Outcome::Fail { path, detail }),
        Match::Stopped => Err(walk.stop),
    }
}

impl<'a> Walk<'a> {
    #[cold]
    fn stopped(&mut self, stop: Stop<'a>) -> Match {
        self.stop = stop;
        Match::Stopped
    }

    fn note(&mut self, detail: fmt::Arguments<'_>) {
        if self.with_detail {
            self.detail = self.arena.format(detail);
        }
    }

    fn failed(&mut self, path: &Path<'_>, detail: fmt::Arguments<'_>) -> Match {
        if !self.quiet {
            let mut text = self.arena.string_with_capacity(96);
            // Writing to memory cannot fail.
            let _ = path.write(&mut text);
            self.path = text.into_bump_str();
        }
        self.note(detail);
        Match::Failed
    }

    /// Values are passed down by reference: to copy one that was just written stalls the processor.
    fn node(&mut self, node: &Node, held: &Value<'a>, path: &Path<'_>) -> Match {
        let value = *held;
        match (node, value.as_map(), value.as_list()) {
            (Node::Scalar(scalar), ..) => self.scalar(scalar, held, path),
            (Node::Map { anchors, others }, Some(map), _) => self.map(anchors, others, &map, path),
            (Node::Map { .. }, ..) => self.failed(
                path,
                format_args!(
                    "pattern and resource have different structures. Path: {path}. \
                     Expected map[string]interface {{}}, found {}",
                    go::type_name(value)
                ),
            ),
            (Node::List(patterns), _, Some(list)) => self.list(patterns, value, list, path),
            (Node::List(_), ..) => self.failed(
                path,
                format_args!(
                    "validation rule failed at path {path}, resource does not satisfy the expected overlay pattern"
                ),
            ),
        }
    }

    fn scalar(&mut self, scalar: &Scalar, value: &Value<'a>, path: &Path<'_>) -> Match {
        let holds = match value.as_list() {
            Some(list) => foreshadow_document::all(list.iter(), |item| Ok(scalar.matches(item?))),
            None => Ok(scalar.matches(*value)),
        };
        match holds {
            Ok(true) => Match::Held,
            Ok(false) => {
                let (value, pattern) = (go::Display(*value), go::Display(scalar.source()));
                self.failed(path, format_args!("resource value '{value}' does not match '{pattern}' at path {path}"))
            }
            Err(stop) => self.stopped(stop),
        }
    }

    fn map(&mut self, anchors: &[Field], others: &[Field], map: &Map<'a>, path: &Path<'_>) -> Match {
        for field in anchors.iter().filter(|field| field.bit != 0) {
            self.visited |= field.bit;
            match self.lookup(field, map) {
                Ok(found) => self.found |= found.map_or(0, |_| field.bit),
                Err(stop) => return self.stopped(stop),
            }
        }
        let (mut held, mut skipped, mut mismatch, mut skips) = (false, false, false, "");
        for field in anchors {
            match self.field(field, map, path) {
                Match::Held => held = true,
                step @ (Match::Skipped | Match::SkippedBelow) => {
                    (skipped, mismatch) = (true, mismatch || step == Match::Skipped);
                    skips = self.joined(skips);
                }
                Match::Failed | Match::Negated if mismatch => {}
                step => return step,
            }
        }
        if mismatch || skipped && !held {
            self.detail = skips;
            return Match::SkippedBelow;
        }
        for field in others {
            match self.field(field, map, path) {
                Match::Held => {}
                step => return step,
            }
        }
        Match::Held
    }

    fn joined(&self, earlier: &'a str) -> &'a str {
        if earlier.is_empty() { self.detail } else { self.arena.concat(&[earlier, "; ", self.detail]) }
    }

    /// Out of line, its large result would go through memory for every key.
    #[inline(always)]
    fn lookup<'k>(&self, field: &'k Field, map: &Map<'a>) -> Res<'a, Option<(&'k str, Value<'a>)>>
    where
        'a: 'k,
    {
        if field.keys.is_some() {
            self.pins.expand(field, map)
        } else {
            Ok(map.named(&field.key)?.map(|value| (&*field.key, value)))
        }
    }

    #[inline(always)]
    fn field(&mut self, field: &Field, map: &Map<'a>, parent: &Path<'_>) -> Match {
        let (key, value) = match self.lookup(field, map) {
            Ok(Some(found)) => found,
            Ok(None) => match field.anchor {
                Anchor::None => (&*field.key, Value::Null),
                Anchor::Conditional => {
                    self.note(format_args!(
                        "conditional anchor mismatch: conditional anchor key doesn't exist in the resource"
                    ));
                    return Match::Skipped;
                }
                _ => return Match::Held,
            },
            Err(stop) => return self.stopped(stop),
        };
        let path = &Path::Key(parent, key);
        match (field.anchor, &field.node) {
            _ if field.wants_any_value() => match value {
                Value::Null => self.failed(parent, format_args!("{parent}/{key} not found")),
                _ => Match::Held,
            },
            (Anchor::None | Anchor::Equality, node) => self.node(node, &value, path),
            (Anchor::Negation, _) => {
                self.failed(path, format_args!("negation anchor matched in resource: {path} is not allowed"));
                Match::Negated
            }
            (Anchor::Existence, node) => self.existence(node, &value, path),
            (anchor, node) => match self.quietly(node, &value, path) {
                step @ (Match::Held | Match::Stopped) => step,
                _ => {
                    let (name, cause) = (if anchor == Anchor::Global { "global" } else { "conditional" }, self.detail);
                    self.note(format_args!("{name} anchor mismatch: {cause}"));
                    Match::Skipped
                }
            },
        }
    }

    fn quietly(&mut self, node: &Node, value: &Value<'a>, path: &Path<'_>) -> Match {
        let before = std::mem::replace(&mut self.quiet, true);
        let step = self.node(node, value, path);
        self.quiet = before;
        step
    }

    fn existence(&mut self, node: &Node, value: &Value<'a>, path: &Path<'_>) -> Match {
        let Some(list) = value.as_list() else {
            let found = go::type_name(*value);
            let detail = format_args!(
                "invalid resource type {found}: Existence ^ () anchor can be used only on list/array type resource"
            );
            return self.failed(path, detail);
        };
        let Node::List(patterns) = node else {
            return self.failed(
                path,
                format_args!("invalid pattern type: Pattern has to be of list to compare against resource"),
            );
        };
        for pattern in patterns {
            if !matches!(pattern, Node::Map { .. }) {
                let detail = format_args!(
                    "invalid pattern type: Pattern has to be of type map to compare against items in resource"
                );
                return self.failed(path, detail);
            }
            let exists = foreshadow_document::any(list.iter().enumerate(), |(index, item)| {
                match self.quietly(pattern, &item?, &Path::Index(path, index)) {
                    Match::Stopped => Err(self.stop),
                    step => Ok(step == Match::Held),
                }
            });
            match exists {
                Ok(true) => {}
                Ok(false) => {
                    return self.failed(path, format_args!("existence anchor validation failed at path {path}"));
                }
                Err(stop) => return self.stopped(stop),
            }
        }
        Match::Held
    }

    fn list(&mut self, patterns: &[Node], value: Value<'a>, list: List<'a>, path: &Path<'_>) -> Match {
        let by_position = match patterns.first() {
            None => return self.failed(path, format_args!("pattern Array empty")),
            Some(Node::Scalar(scalar)) => return self.scalar(scalar, &value, path),
            Some(Node::Map { .. }) => false,
            Some(Node::List(_)) => true,
        };
        if by_position && list.len() < patterns.len() {
            self.path = "";
            self.note(format_args!(
                "validate Array failed, array length mismatch, resource Array len is {} and pattern Array len is {}",
                list.len(),
                patterns.len()
            ));
            return Match::Failed;
        }
        let (mut held, mut skipped, mut skips) = (false, false, "");
        for (index, item) in list.iter().enumerate() {
            let Some(pattern) = patterns.get(if by_position { index } else { 0 }) else { break };
            let step = match item {
                Ok(item) => self.node(pattern, &item, &Path::Index(path, index)),
                Err(stop) => self.stopped(stop),
            };
            match step {
                Match::Held => held = true,
                Match::Skipped | Match::SkippedBelow => (skipped, skips) = (true, self.joined(skips)),
                step => return step,
            }
        }
        self.detail = skips;
        if skipped && !held { Match::SkippedBelow } else { Match::Held }
    }
}
