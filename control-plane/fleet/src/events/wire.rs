//! The fields of Envoy's access log messages that we read.
//!
//! The others hold what clients sent. They are skipped, so they cost little, are kept nowhere, and
//! cannot fail a whole batch by not being UTF-8.

use std::collections::HashMap;
use std::net::IpAddr;

use envoy_types::pb::envoy::config::core::v3::{Address, address};
use envoy_types::pb::google::protobuf::{Any, BytesValue, UInt32Value};
use prost::Message;

#[derive(Message)]
pub struct Batch {
    /// Only in a stream's first.
    #[prost(message, optional, tag = "1")]
    pub identifier: Option<Identifier>,
    #[prost(message, required, tag = "2")]
    pub entries: Entries,
}

#[derive(Message)]
pub struct Identifier {
    #[prost(message, required, tag = "1")]
    pub node: Node,
    #[prost(string, tag = "2")]
    pub log_name: String,
}

#[derive(Message)]
pub struct Node {
    #[prost(string, tag = "1")]
    pub id: String,
}

#[derive(Message)]
pub struct Entries {
    #[prost(message, repeated, tag = "1")]
    pub list: Vec<Entry>,
}

#[derive(Message)]
pub struct Entry {
    #[prost(message, required, tag = "1")]
    common: Common,
    #[prost(message, required, tag = "3")]
    request: Request,
    #[prost(message, required, tag = "4")]
    response: Response,
}

#[derive(Message)]
struct Common {
    #[prost(message, required, tag = "2")]
    client: Address,
    #[prost(message, required, tag = "20")]
    peer: Address,
    #[prost(map = "string, message", tag = "21")]
    states: HashMap<String, Any>,
}

#[derive(Message)]
struct Request {
    #[prost(map = "string, bytes", tag = "13")]
    headers: HashMap<String, Vec<u8>>,
}

#[derive(Message)]
struct Response {
    #[prost(message, required, tag = "1")]
    status: UInt32Value,
    #[prost(bytes = "vec", tag = "6")]
    details: Vec<u8>,
}

impl Entry {
    /// As Envoy found it, perhaps in a header.
    pub fn client(&self) -> Option<IpAddr> {
        ip(&self.common.client)
    }

    /// The other end of the connection.
    pub fn peer(&self) -> Option<IpAddr> {
        ip(&self.common.peer)
    }

    /// A property that a Wasm filter has set.
    pub fn state(&self, name: &str) -> Option<Vec<u8>> {
        let packed = &self.common.states.get(name)?.value;
        Some(BytesValue::decode(packed.as_slice()).ok()?.value)
    }

    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.request.headers.get(name).map(Vec::as_slice)
    }

    pub fn status(&self) -> u32 {
        self.response.status.value
    }

    pub fn details(&self) -> &[u8] {
        &self.response.details
    }
}

fn ip(address: &Address) -> Option<IpAddr> {
    match address.address.as_ref()? {
        address::Address::SocketAddress(socket) => socket.address.parse().ok(),
        _ => None,
    }
}
