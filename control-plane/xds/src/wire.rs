//! Responses as gRPC messages, in pieces that share the resources' bytes.
//!
//! tonic would copy each message into a buffer per stream: megabytes, for each of a thousand nodes.
//! Concatenated protobuf messages merge, so a resource can follow the rest as a field of its own.

use std::iter;

use bytes::Bytes;
use envoy_types::pb::envoy::service::discovery::v3::{
    self as discovery, DeltaDiscoveryResponse, DiscoveryResponse,
};
use envoy_types::pb::google::protobuf::Any;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use redan_translate::{Kind, Resource};

use crate::session::Response;

/// The number of `resources` in both responses, of `resource` in a delta's entry, and of `value`
/// in an `Any`.
const PAYLOAD_FIELD: u32 = 2;

/// Smaller pieces are joined, so that a thousand clusters do not make a thousand frames.
const SHARED_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    StateOfTheWorld,
    Delta,
}

pub fn pieces(response: Response, form: Form) -> impl Iterator<Item = Bytes> {
    let (kind, type_url) = (response.kind, response.kind.type_url().to_owned());
    let head = match form {
        Form::StateOfTheWorld => DiscoveryResponse {
            type_url,
            version_info: response.version,
            nonce: response.nonce,
            ..Default::default()
        }
        .encode_to_vec(),
        Form::Delta => DeltaDiscoveryResponse {
            type_url,
            system_version_info: response.version,
            nonce: response.nonce,
            removed_resources: response.missing,
            ..Default::default()
        }
        .encode_to_vec(),
    };
    let entries = (response.resources.iter()).map(|r| prefix(kind, r, form).len() + r.value.len());
    let length = (head.len() + entries.sum::<usize>()) as u32;
    let uncompressed = [0];
    let head = [&uncompressed[..], &length.to_be_bytes(), &head].concat();
    let entries = (response.resources.into_iter())
        .flat_map(move |r| [prefix(kind, &r, form).into(), r.value.clone()]);
    joined(iter::once(head.into()).chain(entries))
}

/// All that comes before the resource's bytes in its entry.
fn prefix(kind: Kind, resource: &Resource, form: Form) -> Vec<u8> {
    let wrap = |mut outer: Vec<u8>, inner: &[u8]| {
        encode_key(PAYLOAD_FIELD, WireType::LengthDelimited, &mut outer);
        encode_varint((inner.len() + resource.value.len()) as u64, &mut outer);
        outer.extend(inner);
        outer
    };
    let any = Any {
        type_url: kind.type_url().to_owned(),
        value: Vec::new(),
    };
    let mut entry = wrap(any.encode_to_vec(), &[]);
    if form == Form::Delta {
        let named = discovery::Resource {
            name: resource.name.clone(),
            version: resource.version(),
            ..Default::default()
        };
        entry = wrap(named.encode_to_vec(), &entry);
    }
    wrap(Vec::new(), &entry)
}

fn joined(pieces: impl Iterator<Item = Bytes>) -> impl Iterator<Item = Bytes> {
    let mut pieces = pieces.peekable();
    iter::from_fn(move || {
        let mut small = Vec::new();
        while small.len() < SHARED_BYTES
            && let Some(piece) = pieces.next_if(|piece| piece.len() < SHARED_BYTES)
        {
            small.extend_from_slice(&piece);
        }
        match small.is_empty() {
            true => pieces.next(),
            false => Some(small.into()),
        }
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn the_pieces_make_one_message_and_copy_no_large_resource() {
        let sizes = [0, 1, 127, 128, SHARED_BYTES - 1, 5 << 20, 16_384, 3];
        let resource = |size| Arc::new(Resource::new(&format!("r{size}"), vec![7; size]));
        let resources = Vec::from(sizes.map(resource));
        let encode = |form| {
            let response = Response {
                kind: Kind::Filter,
                version: "v".to_owned(),
                nonce: "n".to_owned(),
                resources: resources.clone(),
                missing: vec!["gone".to_owned()],
            };
            let pieces = Vec::from_iter(pieces(response, form));
            assert!(
                pieces
                    .iter()
                    .any(|p| p.as_ptr() == resources[5].value.as_ptr())
            );
            let bytes = pieces.concat();
            assert_eq!(bytes[1..5], (bytes.len() as u32 - 5).to_be_bytes());
            Bytes::from(bytes).slice(5..)
        };
        let any = |r: &Arc<Resource>| Any {
            type_url: Kind::Filter.type_url().to_owned(),
            value: r.value.to_vec(),
        };

        let whole = DiscoveryResponse::decode(encode(Form::StateOfTheWorld)).unwrap();
        assert_eq!((&*whole.version_info, &*whole.nonce), ("v", "n"));
        assert!(whole.resources.into_iter().eq(resources.iter().map(any)));

        let delta = DeltaDiscoveryResponse::decode(encode(Form::Delta)).unwrap();
        assert_eq!(delta.removed_resources, ["gone"]);
        let entries = delta
            .resources
            .into_iter()
            .map(|r| (r.name, r.version, r.resource));
        assert!(
            entries.eq(resources
                .iter()
                .map(|r| (r.name.clone(), r.version(), Some(any(r)))))
        );
    }
}
