//! The discovery services, written against HTTP so that responses can share their bytes.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use envoy_types::pb::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DiscoveryRequest};
use http::{HeaderMap, HeaderValue, header};
use http_body_util::StreamBody;
use hyper::body::Frame;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::body::Body;
use tonic::server::NamedService;
use tonic::transport::Server;
use tonic::{Status, Streaming};
use tonic_prost::ProstDecoder;

use crate::stream::{Request, Stream};
use crate::transport::Peer;
use crate::{Hub, Service};

/// A large Envoy's requests and statistics exceed tonic's default of 4 MiB.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// All that a stream holds for a node that does not read. Large pieces are shared.
const QUEUED_PIECES: usize = 4;

/// A gRPC server with the limits and pings that suit Envoys.
pub fn server() -> Server {
    Server::builder()
        // A worker has one for each request that waits for a global limit.
        .max_concurrent_streams(1000)
        .http2_keepalive_interval(Some(Duration::from_secs(30)))
        // A ping waits behind the megabytes that a slow node has yet to read. Dropped for that, the
        // node would start its download again, and never finish.
        .http2_keepalive_timeout(Some(Duration::from_secs(60)))
}

/// tonic finds a service by its type, so ADS and standalone ECDS need one each.
#[derive(Clone)]
pub struct Discovery<const AGGREGATED: bool>(Arc<Hub>);

/// The aggregated discovery service, for `tonic`'s server.
pub type Ads = Discovery<true>;
/// The standalone extension config discovery service.
pub type Ecds = Discovery<false>;

impl<const AGGREGATED: bool> Discovery<AGGREGATED> {
    pub fn new(hub: Arc<Hub>) -> Self {
        Self(hub)
    }
}

impl NamedService for Ads {
    const NAME: &str = "envoy.service.discovery.v3.AggregatedDiscoveryService";
}

impl NamedService for Ecds {
    const NAME: &str = "envoy.service.extension.v3.ExtensionConfigDiscoveryService";
}

impl<const AGGREGATED: bool> tonic::codegen::Service<http::Request<Body>>
    for Discovery<AGGREGATED>
{
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let hub = self.0.clone();
        let method = request.uri().path().rsplit('/').next().unwrap_or_default();
        let response = match (AGGREGATED, method) {
            (true, "StreamAggregatedResources") => {
                open::<DiscoveryRequest>(hub, Service::Ads, request)
            }
            (true, _) => Err(Status::unimplemented(
                "set api_type to GRPC, not DELTA_GRPC",
            )),
            (false, "StreamExtensionConfigs") => {
                open::<DiscoveryRequest>(hub, Service::Ecds, request)
            }
            (false, "DeltaExtensionConfigs") => {
                open::<DeltaDiscoveryRequest>(hub, Service::Ecds, request)
            }
            (false, _) => Err(Status::unimplemented("set api_type to GRPC or DELTA_GRPC")),
        };
        ready(Ok(response.unwrap_or_else(Status::into_http)))
    }
}

/// Any node may send this much before it is admitted. Most of it is the list of Envoy's extensions.
const MAX_ECDS_BYTES: usize = 256 << 10;

fn open<R: Request>(
    hub: Arc<Hub>,
    service: Service,
    request: http::Request<Body>,
) -> Result<http::Response<Body>, Status> {
    let request = tonic::Request::from_http(request);
    let peer = Peer::of(&request)?;
    let limit = match service {
        Service::Ads => peer.require_gateway().map(|()| MAX_MESSAGE_BYTES)?,
        Service::Ecds => MAX_ECDS_BYTES,
    };
    let decoder = ProstDecoder::<R>::new(Default::default());
    let (queue, frames) = mpsc::channel(QUEUED_PIECES);
    let mut stream = Stream {
        hub,
        service,
        peer,
        requests: Streaming::new_request(decoder, request.into_inner(), None, Some(limit)),
        queue,
    };
    tokio::spawn(async move {
        let status = stream.attend().await.err().unwrap_or(Status::ok(""));
        let mut trailers = HeaderMap::new();
        if status.add_header(&mut trailers).is_ok() {
            // The node may have left.
            stream.queue.send(Frame::trailers(trailers)).await.ok();
        }
    });
    let frames = ReceiverStream::new(frames).map(Ok::<_, Status>);
    let mut response = http::Response::new(Body::new(StreamBody::new(frames)));
    let grpc = HeaderValue::from_static("application/grpc");
    response.headers_mut().insert(header::CONTENT_TYPE, grpc);
    Ok(response)
}
