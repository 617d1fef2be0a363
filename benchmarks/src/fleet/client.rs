//! A simulated Envoy: one connection, on which it subscribes, checks and acknowledges.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use bytes::{Buf, Bytes};
use envoy_types::pb::envoy::config::core::v3::Node;
use envoy_types::pb::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DiscoveryRequest};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::client::conn::http2::Builder;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::TcpStream;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::Service;

const FILTER: &str = "config.core.v3.TypedExtensionConfig";
const WAF: &str = "redan.waf";
const CACHE: &str = "redan.cache";
const SETTLED_BANS: &str = "redan.bans.all";
const RECENT_BANS: &str = "redan.bans.recent";

/// A type of resource, and the names that are asked for.
type Subscription = (&'static str, &'static [&'static str]);

const AGGREGATED: &[Subscription] = &[
    ("config.cluster.v3.Cluster", &[]),
    ("config.endpoint.v3.ClusterLoadAssignment", &["*"]),
    ("config.listener.v3.Listener", &[]),
    (
        FILTER,
        &[WAF, CACHE, "redan.site", SETTLED_BANS, RECENT_BANS],
    ),
    ("config.route.v3.RouteConfiguration", &["routes"]),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Habit {
    /// Takes a checksum of what it receives.
    Checks,
    /// Also keeps the WAF's resource, for the others' checksums to be compared with.
    Keeps,
    /// Subscribes, and then reads nothing.
    Stalls,
}

/// A WAF resource that has been received in full and acknowledged.
pub struct Arrival {
    pub at: Instant,
    pub length: usize,
    pub checksum: u32,
    pub kept: Option<Vec<u8>>,
}

pub struct Client {
    pub id: String,
    pub service: Service,
    pub habit: Habit,
    pub arrivals: UnboundedSender<Arrival>,
}

impl Client {
    /// Returns only if something fails.
    pub async fn run(self, address: SocketAddr) -> Result<()> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let window = match self.habit {
            Habit::Stalls => 65_535,
            _ => 1 << 20,
        };
        let (mut sender, connection) = Builder::new(TokioExecutor::new())
            .initial_stream_window_size(window)
            .handshake(TokioIo::new(socket))
            .await?;
        let mut tasks = JoinSet::new();
        tasks.spawn(async { Ok(connection.await?) });
        let ecds = "extension.v3.ExtensionConfigDiscoveryService";
        let one_each: &[&[Subscription]] = &[
            &[(FILTER, &[WAF])],
            &[(FILTER, &[CACHE])],
            &[(FILTER, &[SETTLED_BANS])],
            &[(FILTER, &[RECENT_BANS])],
        ];
        let (method, streams) = match self.service {
            Service::Ads => (
                "discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources".to_owned(),
                &[AGGREGATED][..],
            ),
            Service::Ecds => (format!("{ecds}/StreamExtensionConfigs"), one_each),
            Service::DeltaEcds => (format!("{ecds}/DeltaExtensionConfigs"), one_each),
        };
        for subscriptions in streams {
            let (requests, queue) = unbounded_channel();
            for subscription in *subscriptions {
                requests.send(request(self.service, subscription, Some(&self.id), ""))?;
            }
            let frames = UnboundedReceiverStream::new(queue).map(Frame::data);
            let call = hyper::Request::post(format!("http://{address}/envoy.service.{method}"))
                .header("content-type", "application/grpc")
                .header("te", "trailers")
                .body(StreamBody::new(frames.map(Ok::<_, Infallible>)))?;
            sender.ready().await?;
            let stream = Stream {
                body: sender.send_request(call).await?.into_body(),
                chunk: Bytes::new(),
                position: 0,
                habit: self.habit,
            };
            let arrivals = self.arrivals.clone();
            tasks.spawn(stream.answer(self.service, subscriptions, requests, arrivals));
        }
        tasks.join_next().await.context("no stream")???;
        bail!("the connection of {} was closed", self.id)
    }
}

fn type_url(name: &str) -> String {
    format!("type.googleapis.com/envoy.{name}")
}

/// The first request names the node. Later ones acknowledge.
fn request(service: Service, (kind, names): &Subscription, id: Option<&str>, nonce: &str) -> Bytes {
    let node = id.map(|id| Node {
        id: id.to_owned(),
        ..Node::default()
    });
    let names = names.iter().map(ToString::to_string);
    let message = match service {
        Service::DeltaEcds => DeltaDiscoveryRequest {
            node,
            type_url: type_url(kind),
            resource_names_subscribe: names.filter(|_| id.is_some()).collect(),
            response_nonce: nonce.to_owned(),
            ..Default::default()
        }
        .encode_to_vec(),
        _ => DiscoveryRequest {
            node,
            type_url: type_url(kind),
            resource_names: names.collect(),
            response_nonce: nonce.to_owned(),
            ..Default::default()
        }
        .encode_to_vec(),
    };
    [&[0][..], &(message.len() as u32).to_be_bytes(), &message]
        .concat()
        .into()
}

/// Reads responses as they come. A thousand whole ones would take gigabytes.
struct Stream {
    body: Incoming,
    chunk: Bytes,
    position: usize,
    habit: Habit,
}

/// Field numbers, which both forms of a response share.
const RESOURCES: usize = 2;
const TYPE_URL: usize = 4;
const NONCE: usize = 5;

/// A resource's name is within so many bytes of its start.
const NAME_WITHIN: usize = 160;

impl Stream {
    async fn answer(
        mut self,
        service: Service,
        subscriptions: &[Subscription],
        requests: UnboundedSender<Bytes>,
        arrivals: UnboundedSender<Arrival>,
    ) -> Result<()> {
        if self.habit == Habit::Stalls {
            std::future::pending::<()>().await;
        }
        loop {
            let length = (&self.bytes(5).await?[1..]).get_u32() as usize;
            let end = self.position + length;
            let (mut kind, mut nonce, mut waf) = (String::new(), String::new(), None);
            while self.position < end {
                let (field, length) = (self.varint().await? >> 3, self.varint().await?);
                match field {
                    RESOURCES => waf = self.resource(length).await?.or(waf),
                    TYPE_URL => kind = String::from_utf8(self.bytes(length).await?)?,
                    NONCE => nonce = String::from_utf8(self.bytes(length).await?)?,
                    _ => self.read(length, |_| {}).await?,
                }
            }
            ensure!(self.position == end, "a response is malformed");
            let subscription = subscriptions
                .iter()
                .find(|(name, _)| type_url(name) == kind);
            let subscription = subscription.context("a response that nobody asked for")?;
            requests.send(request(service, subscription, None, &nonce))?;
            if let Some(arrival) = waf.filter(|_| subscription.0 == FILTER) {
                arrivals.send(arrival).ok().context("nobody is counting")?;
            }
        }
    }

    async fn resource(&mut self, length: usize) -> Result<Option<Arrival>> {
        let mut kept = self.bytes(length.min(NAME_WITHIN)).await?;
        let is_waf = kept.windows(WAF.len()).any(|text| text == WAF.as_bytes());
        let keeps = self.habit == Habit::Keeps;
        let mut checksum = flate2::Crc::new();
        checksum.update(&kept);
        self.read(length - kept.len(), |piece| {
            checksum.update(piece);
            if keeps {
                kept.extend_from_slice(piece);
            }
        })
        .await?;
        Ok(is_waf.then(|| Arrival {
            at: Instant::now(),
            length,
            checksum: checksum.sum(),
            kept: keeps.then_some(kept),
        }))
    }

    async fn varint(&mut self) -> Result<usize> {
        let mut value = 0;
        for shift in (0..35).step_by(7) {
            let mut byte = 0;
            self.read(1, |piece| byte = piece[0]).await?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        bail!("a number in a response is too long")
    }

    async fn bytes(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read(length, |piece| bytes.extend_from_slice(piece))
            .await?;
        Ok(bytes)
    }

    async fn read(&mut self, length: usize, mut take: impl FnMut(&[u8])) -> Result<()> {
        let end = self.position + length;
        while self.position < end {
            while self.chunk.is_empty() {
                let frame = self.body.frame().await.context("the stream ended")??;
                match frame.into_data() {
                    Ok(data) => self.chunk = data,
                    Err(trailers) => bail!("the stream ended with {trailers:?}"),
                }
            }
            let piece = self
                .chunk
                .split_to(self.chunk.len().min(end - self.position));
            self.position += piece.len();
            take(&piece);
        }
        Ok(())
    }
}
