//! The gRPC side of the rate limit service.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use envoy_types::pb::envoy::config::core::v3::HeaderValue;
use envoy_types::pb::envoy::service::ratelimit::v3::{
    RateLimitResponse, rate_limit_response::Code,
};
use prost::Message;
use redan_config::networks;
use redan_translate::global_rate::{LIMIT_KEY, Quota};
use redan_xds::transport::Peer;
use sha2::{Digest, Sha256};
use tonic::body::Body;
use tonic::codegen::BoxFuture;
use tonic::server::{Grpc, NamedService, UnaryService};
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;

use super::{Budget, Limits};

const MAX_BYTES: usize = 64 << 10;

// Envoy's messages call a header's value text. One that is not UTF-8 would then fail the call, and
// so open the limit.

#[derive(Message)]
pub struct RateLimitRequest {
    #[prost(message, repeated, tag = "2")]
    descriptors: Vec<Descriptor>,
}

#[derive(Message)]
struct Descriptor {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<Entry>,
}

#[derive(Message)]
struct Entry {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
}

impl Descriptor {
    fn budget(&self) -> Option<Budget> {
        let first = self
            .entries
            .first()
            .filter(|entry| entry.key == LIMIT_KEY)?;
        let (quota, mut hash) = (Quota::parse(&first.value)?, Sha256::new());
        for Entry { key, value } in &self.entries {
            let value = match key.as_str() {
                "remote_address" => {
                    let address = str::from_utf8(value).ok()?.parse().ok()?;
                    &networks::client(address, quota.ipv6_prefix)
                        .to_string()
                        .into_bytes()
                }
                _ => value,
            };
            hash.update((value.len() as u32).to_le_bytes());
            hash.update(value);
        }
        let key = u128::from_le_bytes(*hash.finalize().first_chunk()?);
        Some(Budget { key, quota })
    }
}

/// For the xDS port's gRPC server.
#[derive(Clone)]
pub struct Service(pub Arc<Limits>);

impl NamedService for Service {
    const NAME: &str = "envoy.service.ratelimit.v3.RateLimitService";
}

impl UnaryService<RateLimitRequest> for Service {
    type Response = RateLimitResponse;
    type Future = BoxFuture<Response<RateLimitResponse>, Status>;

    fn call(&mut self, request: Request<RateLimitRequest>) -> Self::Future {
        let limits = self.0.clone();
        Box::pin(async move {
            Peer::of(&request)?.require_gateway()?;
            let budgets = request.get_ref().descriptors.iter().map(Descriptor::budget);
            let budgets: Vec<_> = (budgets.collect::<Option<_>>()).ok_or_else(|| {
                Status::invalid_argument("this is not one of Redan's descriptors")
            })?;
            // Envoy gives up on a call after its timeout. A connection that is being made must go on.
            let spent = tokio::spawn(async move { limits.spend(&budgets).await }).await;
            let wait = spent
                .ok()
                .flatten()
                .ok_or_else(|| Status::unavailable("the store failed"))?;
            let retry_after = (wait > 0).then(|| HeaderValue {
                key: "retry-after".to_owned(),
                value: wait.div_ceil(1_000_000).to_string(),
                ..Default::default()
            });
            Ok(Response::new(RateLimitResponse {
                overall_code: if wait == 0 { Code::Ok } else { Code::OverLimit }.into(),
                response_headers_to_add: Vec::from_iter(retry_after),
                ..Default::default()
            }))
        })
    }
}

impl tonic::codegen::Service<http::Request<Body>> for Service {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(MAX_BYTES);
        let service = self.clone();
        Box::pin(async move { Ok(grpc.unary(service, request).await) })
    }
}
