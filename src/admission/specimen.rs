//! Requests that no log line brings: an object in a sweep, and a request that the ledger kept.

use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::{Evidence, Gvk, Operation, Request, Side};
use crate::audit::{Event, Time};
use crate::cluster::{Kind, journal};
use crate::doc::Doc;

#[derive(Serialize, Deserialize)]
struct Head {
    operation: Operation,
    kind: Kind,
    version: CompactString,
    body_kind: Option<[String; 3]>,
    subresource: CompactString,
    namespace: CompactString,
    name: Option<CompactString>,
    dry_run: Option<bool>,
    doubt: Option<String>,
    /// When it was sent, and the HTTP status; `None` for an object in a sweep.
    sent: Option<(Time, u16)>,
}

impl Request {
    /// An existing object, as if it were being created by nobody.
    pub fn of_stored(kind: Arc<Kind>, doc: Arc<Doc>, number: u64, time: Time) -> Request {
        let text = |path: &[&str]| doc.root().known_text(path).unwrap_or_default();
        let (name, home) = (text(&["metadata", "name"]), text(&["metadata", "namespace"]));
        let namespace = match kind.namespaced {
            true if home.is_empty() => "default",
            true => home,
            false if kind.is("", "Namespace") => name,
            false => "",
        };
        Request {
            number,
            event: None,
            time,
            operation: Operation::Create,
            version: text(&["apiVersion"]).rsplit('/').next().unwrap_or_default().into(),
            body_kind: None,
            namespace: namespace.into(),
            name: Some(name.into()),
            dry_run: Some(false),
            object: Side::of(doc.clone(), Evidence::History),
            old: Side::NONE,
            doubt: None,
            kind,
        }
    }

    /// Four lines of JSON, without secret values: the request, its user, its object and its old object.
    pub fn encode(&self) -> String {
        let head = Head {
            operation: self.operation,
            kind: (*self.kind).clone(),
            version: self.version.clone(),
            body_kind: self.body_kind.map(|gvk| [gvk.group, gvk.version, gvk.kind].map(String::from)),
            subresource: self.subresource().into(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            dry_run: self.dry_run,
            doubt: self.doubt.map(String::from),
            sent: self.event.as_ref().map(|event| (event.time, event.code)),
        };
        let docs = [&self.object, &self.old].into_iter().flat_map(|side| &side.doc);
        let mut out = Vec::with_capacity(1024 + docs.map(|doc| doc.size()).sum::<usize>());
        _ = serde_json::to_writer(&mut out, &head);
        out.push(b'\n');
        match &self.event {
            Some(event) => event.user.write(&mut out),
            None => out.extend_from_slice(b"null"),
        }
        for side in [&self.object, &self.old] {
            out.push(b'\n');
            journal::write_object(&mut out, self.gvk().group, self.gvk().kind, side.doc.as_ref());
        }
        String::from_utf8(out).unwrap_or_default()
    }

    /// To be judged against the cluster as of `number`, at `time`.
    pub fn decode(text: &str, number: u64, time: Time) -> Result<Request, String> {
        let mut lines = text.split('\n');
        let head: Head = serde_json::from_str(lines.next().unwrap_or_default()).map_err(|error| error.to_string())?;
        let user = serde_json::from_str(lines.next().unwrap_or_default()).map_err(|error| error.to_string())?;
        let mut side = || {
            Ok::<_, String>(
                journal::read_object(lines.next().unwrap_or_default())?
                    .map_or(Side::NONE, |doc| Side::of(doc, Evidence::History)),
            )
        };
        let event = |(sent, code)| Event {
            subresource: head.subresource.clone(),
            code,
            ..Event::bare(sent, Doc::from_tree(&user))
        };
        let body_kind = head.body_kind.as_ref().map(|names| names.each_ref().map(|name| journal::intern(name)));
        Ok(Request {
            number,
            event: head.sent.map(event).map(Arc::new),
            time,
            operation: head.operation,
            kind: Arc::new(head.kind),
            version: head.version,
            body_kind: body_kind.map(|[group, version, kind]| Gvk { group, version, kind }),
            namespace: head.namespace,
            name: head.name,
            dry_run: head.dry_run,
            object: side()?,
            old: side()?,
            doubt: head.doubt.as_deref().map(journal::intern),
        })
    }
}
