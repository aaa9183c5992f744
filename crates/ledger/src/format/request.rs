//! The requests that are kept of a workload, to and from their blobs.

use std::sync::Arc;

use foreshadow_admission::audit::Event;
use foreshadow_admission::history::intern;
use foreshadow_admission::reconstruct::{Evidence, Gvk, Operation, Request, Side};
use foreshadow_document::Time;

use super::notes::{stored_kind, working_kind};
use super::object::{read_doc, write_doc};
use super::v2;

pub fn encode(request: &Request) -> anyhow::Result<Vec<u8>> {
    let head = v2::RequestHead {
        operation: match request.operation {
            Operation::Create => v2::Operation::Create,
            Operation::Update => v2::Operation::Update,
            Operation::Delete => v2::Operation::Delete,
            Operation::Connect => v2::Operation::Connect,
        },
        kind: stored_kind(&request.kind),
        version: request.version.to_string(),
        body_kind: request.body_kind.map(|gvk| [gvk.group, gvk.version, gvk.kind].map(String::from)),
        subresource: request.subresource().into(),
        namespace: request.namespace.to_string(),
        name: request.name.as_deref().map(String::from),
        dry_run: request.dry_run,
        doubt: request.doubt.map(String::from),
        sent: request.event.as_ref().map(|event| (event.time.0, event.code)),
        made_up: request.is_made_up(),
    };
    let mut out = postcard::to_extend(&head, Vec::with_capacity(2048))?;
    write_doc(&mut out, "", "", request.event.as_ref().map(|event| &event.user));
    for side in [&request.object, &request.old] {
        write_doc(&mut out, request.gvk().group, request.gvk().kind, side.doc.as_ref());
    }
    Ok(out)
}

/// It is judged against the latest cluster, at `time`.
pub fn decode(blob: &[u8], time: Time) -> anyhow::Result<Request> {
    let (head, mut rest): (v2::RequestHead, _) = postcard::take_from_bytes(blob)?;
    let user = read_doc(&mut rest)?;
    let mut side = || anyhow::Ok(read_doc(&mut rest)?.map_or(Side::NONE, |doc| Side::of(doc, Evidence::History)));
    let event = |((sent, code), user)| Event {
        subresource: head.subresource.as_str().into(),
        code,
        is_made_up: head.made_up,
        ..Event::bare(Time(sent), user)
    };
    let body_kind = head.body_kind.as_ref().map(|names| names.each_ref().map(|name| intern(name)));
    Ok(Request {
        number: u64::MAX,
        event: head.sent.zip(user).map(event).map(Arc::new),
        time,
        operation: match head.operation {
            v2::Operation::Create => Operation::Create,
            v2::Operation::Update => Operation::Update,
            v2::Operation::Delete => Operation::Delete,
            v2::Operation::Connect => Operation::Connect,
        },
        kind: Arc::new(working_kind(head.kind)),
        version: head.version.into(),
        body_kind: body_kind.map(|[group, version, kind]| Gvk { group, version, kind }),
        namespace: head.namespace.into(),
        name: head.name.map(Into::into),
        dry_run: head.dry_run,
        object: side()?,
        old: side()?,
        doubt: head.doubt.as_deref().map(intern),
    })
}
