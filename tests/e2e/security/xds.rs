//! Who gets the private key, as seen by a gRPC client.

use envoy_types::pb::envoy::config::core::v3::Node;
use envoy_types::pb::envoy::service::discovery::v3::DiscoveryRequest;
use envoy_types::pb::envoy::service::metrics::v3::StreamMetricsMessage;
use envoy_types::pb::envoy::service::metrics::v3::stream_metrics_message::Identifier;
use envoy_types::pb::io::prometheus::client::{Counter, Metric, MetricFamily};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use prost::Message;
use redan_harness::{
    Body, BodySender, Certificate, Client, Redan, Version, eventually, patiently, request, until,
};
use time::{Duration, OffsetDateTime};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::*;

const GRPC: &[(&str, &str)] = &[("content-type", "application/grpc")];
const ANY_GATEWAY: &str = "spiffe://test/gateway/*";

fn framed(message: impl Message) -> Vec<u8> {
    let length = u32::try_from(message.encoded_len()).unwrap();
    [&[0], &length.to_be_bytes()[..], &message.encode_to_vec()].concat()
}

/// Every client claims this id.
fn edge() -> Option<Node> {
    Some(Node {
        id: "edge".to_owned(),
        ..Node::default()
    })
}

/// An ADS stream that has asked for the listener's certificate.
struct Subscription {
    responses: Incoming,
    _open: (Client, BodySender),
}

impl Subscription {
    async fn open(redan: &Redan, stem: Option<&str>) -> Option<Self> {
        let mut client = connect(redan, redan.xds, Version::Http2, stem).await.ok()?;
        let (sender, body) = Body::channel();
        sender.data(framed(DiscoveryRequest {
            node: edge(),
            type_url: "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret".into(),
            resource_names: vec!["certificate".to_owned()],
            ..DiscoveryRequest::default()
        }));
        let path =
            "/envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources";
        let response = client.open(request("POST", path, GRPC, body)).await.ok()?;
        Some(Self {
            responses: response.into_body(),
            _open: (client, sender),
        })
    }

    /// Reads until a key has come, or the stream has ended.
    async fn gets_key(&mut self) -> bool {
        let mut text = String::new();
        while let Some(Ok(frame)) = patiently("a key or the end", self.responses.frame()).await {
            text += &String::from_utf8_lossy(&frame.into_data().unwrap_or_default());
            if text.contains("END PRIVATE KEY") {
                return true;
            }
        }
        false
    }

    async fn with_key(redan: &Redan, stem: Option<&str>) -> Option<Self> {
        let mut subscription = Self::open(redan, stem).await?;
        subscription.gets_key().await.then_some(subscription)
    }
}

#[tokio::test]
async fn only_a_gateway_gets_the_key_and_each_refusal_is_logged_once_with_its_cause() {
    let mut redan = site(&with_gateways(ANY_GATEWAY)).serve().await;
    let (now, day) = (OffsetDateTime::now_utc(), Duration::days(1));
    issue(&redan, "expired", Some(GATEWAY), now - day);
    issue(&redan, "nameless", None, now + day);
    issue(
        &redan,
        "deeper",
        Some("spiffe://test/gateway/a/b"),
        now + day,
    );
    let mut silent = Vec::new();
    for _ in 0..50 {
        silent.push(TcpStream::connect(redan.xds).await.unwrap());
    }

    assert!(
        Subscription::with_key(&redan, Some(GATEWAY_FILES))
            .await
            .is_some()
    );
    assert!(
        !redan.process.stderr().contains("took too long"),
        "it waited for the silent ones"
    );
    let refused = [
        (None, "sent no client certificate"),
        (Some("foreign/test-gateway-a"), "not from a CA in"),
        (Some("expired"), "has expired"),
        (Some("nameless"), "no URI or DNS name"),
        (Some("certs/server"), "not for client authentication"),
        (Some("deeper"), "gateway/a/b is not among `gateways`"),
        (Some(SIDECAR_FILES), "sidecar is not among `gateways`"),
    ];
    for (stem, cause) in refused.repeat(3) {
        assert!(
            Subscription::with_key(&redan, stem).await.is_none(),
            "{cause}"
        );
        redan.process.logged(cause).await;
    }
    let mut plain = TcpStream::connect(redan.xds).await.unwrap();
    plain
        .write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        .await
        .unwrap();
    redan.process.logged("does not speak TLS").await;
    for (_, cause) in refused {
        assert_eq!(redan.process.stderr().matches(cause).count(), 1, "{cause}");
    }
}

#[tokio::test]
async fn a_stream_ends_when_its_right_or_its_certificate_does() {
    let mut redan = site(&with_gateways(ANY_GATEWAY)).serve().await;
    let gateway = async |redan: &Redan| Subscription::with_key(redan, Some(GATEWAY_FILES)).await;
    let mut lasting = gateway(&redan).await.unwrap();

    // A loaded machine may miss the first seconds.
    let mut brief = eventually("a stream with a short-lived certificate", async || {
        let soon = OffsetDateTime::now_utc() + Duration::seconds(2);
        issue(&redan, "brief", Some(GATEWAY), soon);
        Subscription::with_key(&redan, Some("brief")).await
    })
    .await;
    assert!(!brief.gets_key().await);
    redan
        .process
        .logged("gateway/a: its certificate has expired")
        .await;

    // The edit that takes the right away also brings a new key.
    let renewed = Certificate::new("localhost");
    redan.write("new.crt", renewed.pem);
    redan.write("new.key", renewed.key_pem);
    redan.save(&with_gateways(SIDECAR).replace("'tls.", "'new."));
    assert!(!lasting.gets_key().await);
    redan.process.logged("its rights have changed").await;
    assert!(gateway(&redan).await.is_none());
    let mut promoted = Subscription::with_key(&redan, Some(SIDECAR_FILES))
        .await
        .unwrap();

    // Certificates rotate also while the file has a fault.
    redan.save("[[route");
    redan.process.logged("reload failed").await;
    for name in ["server.crt", "server.key", "ca.crt"] {
        redan.write(
            &format!("certs/{name}"),
            read(&redan, &format!("foreign/{name}")),
        );
    }
    assert!(!promoted.gets_key().await);
    until("the new CA", async || {
        Subscription::with_key(&redan, Some("foreign/test-sidecar"))
            .await
            .is_some()
    })
    .await;
    assert!(
        Subscription::with_key(&redan, Some(SIDECAR_FILES))
            .await
            .is_none()
    );
}

#[tokio::test]
async fn a_node_cannot_report_as_another() {
    let redan = site(&with_gateways("spiffe://test/**")).serve().await;
    let report = async |stem, name: &str, value| {
        let counter = Some(Counter {
            value: Some(value),
            ..Counter::default()
        });
        let message = framed(StreamMetricsMessage {
            identifier: Some(Identifier { node: edge() }),
            envoy_metrics: vec![MetricFamily {
                name: Some(format!("wasmcustom.{name}")),
                metric: vec![Metric {
                    counter,
                    ..Metric::default()
                }],
                ..MetricFamily::default()
            }],
        });
        let mut client = connect(&redan, redan.xds, Version::Http2, Some(stem))
            .await
            .unwrap();
        let path = "/envoy.service.metrics.v3.MetricsService/StreamMetrics";
        client.send(request("POST", path, GRPC, message)).await;
    };
    let series = |identity| format!(r#"redan_x_total{{node="edge",identity="{identity}"}}"#);

    let _gateway = Subscription::with_key(&redan, Some(GATEWAY_FILES))
        .await
        .unwrap();
    report(GATEWAY_FILES, "redan_x_total", 1.0).await;
    report(SIDECAR_FILES, "redan_x_total", 2.0).await;
    assert_eq!(redan.metric(&series(GATEWAY)).await, 1);

    let _namesake = Subscription::with_key(&redan, Some(SIDECAR_FILES))
        .await
        .unwrap();
    report(SIDECAR_FILES, "redan_x_total", 3.0).await;
    assert_eq!(redan.metric(&series(GATEWAY)).await, 1);
    assert_eq!(redan.metric(&series(SIDECAR)).await, 3);

    report(
        SIDECAR_FILES,
        &format!("redan_y_total.identity.{GATEWAY}"),
        4.0,
    )
    .await;
    assert!(!redan.metrics().await.contains("redan_y_total"));
}

#[tokio::test]
async fn the_certificate_chooses_a_nodes_group_whatever_id_it_claims() {
    let config = format!(
        "# There is no [server].\n[xds]\nlisten = '$XDS'\n{SERVER_TLS}{CLIENT_CA}\
         [nodes.claimed]\nidentities = ['edge']\n[nodes.proven]\nidentities = ['{SIDECAR}']\n\
         [cache_profile.all]\n"
    );
    let redan = site(&config).serve().await;
    let mut open = Vec::new();
    for stem in [SIDECAR_FILES, GATEWAY_FILES] {
        let client = connect(&redan, redan.xds, Version::Http2, Some(stem)).await;
        let (mut client, (sender, body)) = (client.unwrap(), Body::channel());
        sender.data(framed(DiscoveryRequest {
            node: edge(),
            resource_names: vec!["redan.cache".to_owned()],
            ..DiscoveryRequest::default()
        }));
        let path =
            "/envoy.service.extension.v3.ExtensionConfigDiscoveryService/StreamExtensionConfigs";
        let mut response = client
            .open(request("POST", path, GRPC, body))
            .await
            .unwrap();
        let frame = patiently("an answer", response.body_mut().frame()).await;
        assert_eq!(frame.unwrap().unwrap().is_data(), stem == SIDECAR_FILES);
        open.push((client, sender, response));
    }
    let status = redan.status().await;
    assert_eq!(status["nodes"][0]["group"], "proven");
    assert!(status["refused"].to_string().contains(GATEWAY), "{status}");
}
