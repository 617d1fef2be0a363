//! The current connection or request.

use std::ops::Range;

use redan_filter_api::{Attribute, Connection, Direction, HeaderMap, Headers, Result, Stream};

use crate::{Envoy, abi};

impl Connection for Envoy {
    #[inline]
    fn attribute(&self, attribute: Attribute) -> Option<Vec<u8>> {
        let path = match attribute {
            Attribute::RouteName => "xds\0route_name",
            Attribute::ClusterName => "xds\0cluster_name",
            Attribute::SourceAddress => "source\0address",
            Attribute::DestinationAddress => "destination\0address",
            Attribute::UntrustedPeer => "filter_state\0redan.client",
            Attribute::RequestProtocol => "request\0protocol",
            Attribute::RbacResult => {
                "metadata\0filter_metadata\0envoy.filters.http.rbac\0enforced_engine_result"
            }
            Attribute::FilterMetadata => "metadata\0filter_metadata",
            Attribute::ClientCertificate => "connection\0mtls",
            Attribute::ResponseDetails => "response\0code_details",
            Attribute::ResponseSize => "response\0size",
        };
        abi::property(path.as_bytes()).ok()
    }
}

impl Stream for Envoy {
    fn headers(&self, map: HeaderMap) -> Result<Headers> {
        abi::header_pairs(map_type(map)).map(Headers::from_wire)
    }

    fn header(&self, map: HeaderMap, name: &str) -> Option<Vec<u8>> {
        abi::header(map_type(map), name.as_bytes()).ok()
    }

    fn add_header(&self, map: HeaderMap, name: &[u8], value: &[u8]) -> Result<()> {
        abi::add_header(map_type(map), name, value)
    }

    fn set_header(&self, map: HeaderMap, name: &str, value: &[u8]) -> Result<()> {
        abi::replace_header(map_type(map), name.as_bytes(), value)
    }

    fn remove_header(&self, map: HeaderMap, name: &[u8]) -> Result<()> {
        abi::remove_header(map_type(map), name)
    }

    fn replace_headers(&self, map: HeaderMap, pairs: &[(&[u8], &[u8])]) -> Result<()> {
        abi::set_header_pairs(map_type(map), Headers::from_pairs(pairs).as_wire())
    }

    fn body(&self, direction: Direction, range: Range<usize>) -> Result<Vec<u8>> {
        abi::buffer(buffer_type(direction), range.start, range.len())
    }

    fn replace_body(&self, direction: Direction, size: usize, bytes: &[u8]) -> Result<()> {
        abi::set_buffer(buffer_type(direction), size, bytes)
    }

    fn route_metadata(&self, filter: &str, key: &str) -> Option<Vec<u8>> {
        let path = ["xds\0route_metadata\0filter_metadata", filter, key].join("\0");
        abi::property(path.as_bytes()).ok()
    }

    fn filter_state(&self, name: &str) -> Option<Vec<u8>> {
        abi::property(name.as_bytes()).ok()
    }

    fn set_filter_state(&self, name: &str, value: &[u8]) -> Result<()> {
        abi::set_property(name.as_bytes(), value)
    }
}

fn map_type(map: HeaderMap) -> u32 {
    match map {
        HeaderMap::Request => 0,
        HeaderMap::RequestTrailers => 1,
        HeaderMap::Response => 2,
    }
}

fn buffer_type(direction: Direction) -> u32 {
    match direction {
        Direction::Request => 0,
        Direction::Response => 1,
    }
}
