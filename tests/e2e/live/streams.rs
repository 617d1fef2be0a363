//! The services as a gRPC client sees them.

use envoy_types::pb::envoy::config::core::v3::Node;
use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_client::AggregatedDiscoveryServiceClient as Ads;
use envoy_types::pb::envoy::service::discovery::v3::{DiscoveryRequest, DiscoveryResponse};
use envoy_types::pb::envoy::service::extension::v3::extension_config_discovery_service_client::ExtensionConfigDiscoveryServiceClient as Ecds;
use redan_harness::{Redan, patiently, until};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::Channel;
use tonic::{Code, Status, Streaming};

use super::HEAD;
use crate::site;

const LISTENERS: &str = "type.googleapis.com/envoy.config.listener.v3.Listener";

struct Stream {
    request: DiscoveryRequest,
    requests: mpsc::UnboundedSender<DiscoveryRequest>,
    responses: Streaming<DiscoveryResponse>,
}

impl Stream {
    /// Asks standalone ECDS for a filter, or without one, ADS for listeners.
    async fn open(redan: &Redan, id: &str, filter: Option<&str>) -> Self {
        let request = DiscoveryRequest {
            node: Some(Node {
                id: id.to_owned(),
                ..Node::default()
            }),
            type_url: filter.map_or(LISTENERS, |_| "").to_owned(),
            resource_names: Vec::from_iter(filter.map(str::to_owned)),
            ..Default::default()
        };
        let (requests, queue) = mpsc::unbounded_channel();
        requests.send(request.clone()).unwrap();
        let queue = UnboundedReceiverStream::new(queue);
        let endpoint = Channel::from_shared(format!("http://{}", redan.xds)).unwrap();
        let channel = endpoint.connect().await.unwrap();
        let responses = match filter {
            Some(_) => Ecds::new(channel).stream_extension_configs(queue).await,
            None => Ads::new(channel).stream_aggregated_resources(queue).await,
        };
        Self {
            request,
            requests,
            responses: responses.unwrap().into_inner(),
        }
    }

    /// Acknowledges the next response, and returns its resource.
    async fn next(&mut self) -> Result<String, Status> {
        let response = patiently("a response", self.responses.message())
            .await?
            .unwrap();
        let ack = DiscoveryRequest {
            node: None,
            response_nonce: response.nonce,
            ..self.request.clone()
        };
        self.requests.send(ack).unwrap();
        Ok(String::from_utf8_lossy(&response.resources[0].value).into_owned())
    }
}

#[tokio::test]
async fn a_gateways_file_serves_both_and_losing_its_listeners_ends_ads_without_deleting_any() {
    let policies = "[waf_profile.api]\n[[route]]\npath = '/'\nwaf_profile = 'api'\n";
    let gateway =
        format!("[xds]\nlisten = '$XDS'\n{policies}upstream = 'a'\n[upstreams]\na = ':1'");
    let redan = site(&gateway).serve().await;
    let mut ads = Stream::open(&redan, "edge", None).await;
    ads.next().await.unwrap();
    let mut ecds = Stream::open(&redan, "other", Some("redan.cache")).await;
    let cache = ecds.next().await.unwrap();
    assert!(cache.contains(r#""select":[{"#) && !cache.contains("redan_refresh"));

    redan.save(&format!("{HEAD}{policies}"));
    let status = ads.next().await.unwrap_err();
    assert_eq!(status.code(), Code::FailedPrecondition);
    assert!(status.message().contains("no listeners"), "{status}");
    let refused = Stream::open(&redan, "late", None).await.next().await;
    assert_eq!(refused.unwrap_err().code(), Code::FailedPrecondition);
}

#[tokio::test]
async fn an_open_stream_follows_its_identity_and_a_stalled_one_holds_nobody_up() {
    let config = |first: &str, second: &str| {
        format!(
            "{HEAD}[nodes.a]\nidentities = {first}\n[nodes.b]\nidentities = {second}\n\
             [waf_profile.of_a]\n[waf_profile.of_b]\n\
             [[route]]\npath = '/'\nnodes = ['a']\nwaf_profile = 'of_a'\n\
             [[route]]\npath = '/'\nnodes = ['b']\nwaf_profile = 'of_b'\n"
        )
    };
    let redan = site(&config("['mover', 'stalled']", "['other']"))
        .serve()
        .await;
    let _stalled = Stream::open(&redan, "stalled", Some("redan.waf")).await;
    let mut mover = Stream::open(&redan, "mover", Some("redan.waf")).await;
    let profiles = |waf: String| [waf.contains("of_a"), waf.contains("of_b")];
    assert_eq!(profiles(mover.next().await.unwrap()), [true, false]);

    redan.save(&config("['other']", "['mover', 'stalled']"));
    assert_eq!(profiles(mover.next().await.unwrap()), [false, true]);
    redan.save(&config("['other']", "['stalled']"));
    assert_eq!(
        mover.next().await.unwrap_err().code(),
        Code::PermissionDenied
    );

    let _misspelt = Stream::open(&redan, "other", Some("redan.wav")).await;
    until("the misspelling in the status", async || {
        let refused = redan.status().await["refused"].to_string();
        refused.contains("it asks for `redan.wav`")
    })
    .await;
}
