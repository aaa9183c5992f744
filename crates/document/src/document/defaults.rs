//! What the API server adds to nearly every Pod. It is a quarter of a small one, so all documents share one copy.

use std::sync::LazyLock;

use super::{Doc, Tag};
use crate::Value;

/// As the API server writes them. States name them by their place here, so add new ones at the end.
const TEXTS: [&str; 2] = [
    concat!(
        r#"{"sources":[{"serviceAccountToken":{"expirationSeconds":3607,"path":"token"}},"#,
        r#"{"configMap":{"name":"kube-root-ca.crt","items":[{"key":"ca.crt","path":"ca.crt"}]}},"#,
        r#"{"downwardAPI":{"items":[{"path":"namespace","fieldRef":{"apiVersion":"v1","fieldPath":"metadata.namespace"}}]}}],"#,
        r#""defaultMode":420}"#
    ),
    concat!(
        r#"[{"key":"node.kubernetes.io/not-ready","operator":"Exists","effect":"NoExecute","tolerationSeconds":300},"#,
        r#"{"key":"node.kubernetes.io/unreachable","operator":"Exists","effect":"NoExecute","tolerationSeconds":300}]"#
    ),
];

/// None nests deeper.
pub(super) const DEPTH: usize = 7;

static DOCS: LazyLock<[Doc; TEXTS.len()]> =
    LazyLock::new(|| TEXTS.map(|text| Doc::from_tree(&serde_json::from_str(text).unwrap_or_default())));

/// The place of the one that the input starts with, and its length.
#[inline(always)]
pub(super) fn at_start_of(input: &[u8]) -> Option<(u32, usize)> {
    let start = input.first_chunk::<8>()?;
    let is_it = |text: &&str| text.as_bytes().first_chunk() == Some(start) && input.starts_with(text.as_bytes());
    TEXTS.iter().position(is_it).map(|index| (index as u32, TEXTS[index].len()))
}

/// The `projected` of the volume that holds a Pod's ServiceAccount token.
pub fn token_projection() -> Value<'static> {
    DOCS[0].root()
}

#[inline(always)]
pub(super) fn value(index: u32) -> Option<Value<'static>> {
    let doc = doc(index)?;
    let root = *doc.slots.first()?;
    Some(if root.tag() == Tag::Map { Value::DocMap(doc.span(root)) } else { Value::DocList(doc.span(root)) })
}

#[cold]
#[inline(never)]
fn doc(index: u32) -> Option<&'static Doc> {
    DOCS.get(index as usize)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::{Draft, Parser, Unparsed, scan, tree};

    fn pod() -> Json {
        let [projected, tolerations] = TEXTS.map(|text| serde_json::from_str::<Json>(text).unwrap());
        json!({"spec": {"volumes": [{"projected": projected}], "tolerations": tolerations}})
    }

    #[test]
    fn a_shared_part_reads_and_packs_as_any_other() {
        let [shared, own] = [pod().to_string(), format!("{:#}", pod())]
            .map(|text| Parser::default().object(text.as_bytes(), 64).unwrap().0);
        assert!(shared.size() * 3 < own.size());
        let mut packed = Vec::new();
        shared.pack(&mut packed);
        let unpacked = Doc::unpack(&mut packed.as_slice()).unwrap();
        assert_eq!(unpacked.size(), shared.size());
        assert_eq!([&shared, &own, &unpacked].map(|doc| tree::from_value(doc.root())), [pod(), pod(), pod()]);
        assert_eq!(
            xxhash_rust::xxh3::xxh3_64(TEXTS[..2].concat().as_bytes()),
            0x49d7c2729669b6f5,
            "they may only be added to"
        );
    }

    #[test]
    fn a_change_within_it_is_its_documents_alone() {
        let doc = Parser::default().value(format!(r#"{{"a":{}}}"#, TEXTS[0]).as_bytes(), 64).unwrap().0;
        let (mut draft, mut wanted) = (Draft::of(&doc), tree::from_value(doc.root()));
        draft.set(&["a", "defaultMode"], &1.into());
        wanted["a"]["defaultMode"] = 1.into();
        assert_eq!(tree::from_value(draft.finish().root()), wanted);
        assert_eq!(doc.root().at(&["a", "defaultMode"]).unwrap().as_int(), Some(420));
    }

    #[test]
    fn it_counts_toward_the_limit_on_depth() {
        for text in TEXTS.map(str::as_bytes) {
            let validate = |deepest| Parser::default().validate(text, deepest);
            let depth = scan::depth(text);
            assert!(depth <= DEPTH);
            assert_eq!([depth, depth - 1].map(validate), [Ok(()), Err(Unparsed::TooDeep)]);
        }
    }
}
