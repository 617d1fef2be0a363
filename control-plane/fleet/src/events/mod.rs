//! Envoy's access log service, by which nodes report audit records, blocks, traps and a roll-out's tallies.

mod recent;
mod wire;

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use redan_compiler::staged::Tally;
use redan_config::Config;
use redan_translate::events::{
    AUDIT_RECORD, BLAMELESS, EARLY_DATA, FETCH_SITE, GATEWAY_LOG, TALLY, TRAP, VERDICT,
};
use redan_translate::{Feed, WAF};
use redan_xds::transport::Peer;
use redan_xds::{Client, Hub};
use tokio::sync::watch;
use tonic::body::Body;
use tonic::codegen::BoxFuture;
use tonic::server::{ClientStreamingService, Grpc, NamedService};
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;

use crate::reputation::Block;
pub use recent::{Listing, RecentEvents, Selection};
use wire::{Batch, Entry};

/// Envoy sends a batch once it has 16 KiB. The last entry may add the largest head that a request has.
const MAX_BYTES: usize = 1 << 20;

/// For the xDS port's gRPC server.
#[derive(Clone)]
pub struct Service {
    pub hub: Arc<Hub>,
    pub recent: Arc<RecentEvents>,
    pub on_report: Arc<dyn Fn(Report<'_>) + Send + Sync>,
}

/// What one batch of a node says, besides its audit records.
pub struct Report<'a> {
    pub feed: Feed,
    pub client: &'a Client,
    pub has_trapped: bool,
    pub tallies: Vec<Tally>,
    pub blocks: Vec<Block>,
}

impl Service {
    async fn attend(self, peer: Peer, mut batches: Streaming<Batch>) -> Result<(), Status> {
        let Some(mut batch) = batches.message().await? else {
            return Ok(());
        };
        let identifier = batch.identifier.take().unwrap_or_default();
        let service = match identifier.log_name.as_str() {
            GATEWAY_LOG => redan_xds::Service::Ads,
            _ => redan_xds::Service::Ecds,
        };
        let client = Client::new(&peer, &identifier.node.id, service);
        loop {
            let feed = self.admit(&peer, &client)?;
            let entries = &batch.entries.list;
            let records = entries.iter().filter_map(|entry| entry.state(AUDIT_RECORD));
            records.for_each(|record| self.recent.add(&String::from_utf8_lossy(&record)));
            let tally = |entry: &Entry| Tally::parse(&entry.state(TALLY)?);
            (self.on_report)(Report {
                feed,
                client: &client,
                has_trapped: entries.iter().any(|own| own.details() == TRAP.as_bytes()),
                tallies: entries.iter().filter_map(tally).collect(),
                blocks: entries.iter().filter_map(block).collect(),
            });
            match batches.message().await? {
                Some(next) => batch = next,
                None => return Ok(()),
            }
        }
    }

    /// Only a node that may have a policy may report on it.
    fn admit(&self, peer: &Peer, client: &Client) -> Result<Feed, Status> {
        if client.service == redan_xds::Service::Ads {
            return peer.require_gateway().map(|()| Feed::Gateway);
        }
        let group = self.hub.served().membership.group_of(&client.names);
        (group.map(|group| Feed::Filter(group, WAF)))
            .ok_or_else(|| peer.refuse("no [nodes] group matches, so its events do not count"))
    }
}

/// A body that is too large or of the wrong type is a mistake, and a 5xx is our own trouble.
fn block(entry: &Entry) -> Option<Block> {
    let is_attack = entry.state(VERDICT)? == b"block"
        && entry.state(BLAMELESS).is_none()
        && !matches!(entry.status(), 413 | 415 | 500..);
    is_attack.then_some(Block {
        client: entry.client()?,
        peer: entry.peer()?,
        may_be_induced: entry.header(FETCH_SITE) == Some(b"cross-site")
            || entry.header(EARLY_DATA).is_some(),
    })
}

/// Keeps the log's limits those of the file.
pub async fn follow(
    recent: Arc<RecentEvents>,
    mut config: watch::Receiver<Arc<Config>>,
) -> anyhow::Result<()> {
    loop {
        recent.set_limits(config.borrow_and_update().fleet.events);
        config.changed().await?;
    }
}

impl NamedService for Service {
    const NAME: &str = "envoy.service.accesslog.v3.AccessLogService";
}

impl ClientStreamingService<Batch> for Service {
    type Response = ();
    type Future = BoxFuture<Response<()>, Status>;

    fn call(&mut self, request: Request<Streaming<Batch>>) -> Self::Future {
        let service = self.clone();
        Box::pin(async move {
            let peer = Peer::of(&request)?;
            service
                .attend(peer, request.into_inner())
                .await
                .map(Response::new)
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
        Box::pin(async move { Ok(grpc.client_streaming(service, request).await) })
    }
}
