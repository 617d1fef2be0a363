//! What a gateway knows of a client before any gate: its origin tags, its bans and its score.

use std::borrow::Cow;
use std::collections::BTreeMap;

use envoy_types::pb::envoy::extensions::filters::http::ip_tagging::v3::IpTagging;
use envoy_types::pb::envoy::extensions::filters::http::ip_tagging::v3::ip_tagging::{
    IpTag, IpTagHeader,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use ipnet::{IpNet, Ipv4Net};
use prost::{Message, Name};
use redan_client_filter::{Settings, Tarpit};
use redan_config::Config;

use crate::modules::{Module, Modules};
use crate::proto::{extension, in_both_spellings};
use crate::{Kind, Resource, Snapshot, filter, gates};

const FILTER: &str = Module::Clients.name();
pub const SCORES: &str = "redan.scores";
const SCORE_HEADER: &str = "x-redan-score";

/// The start of the chain. It depends on which tables the file has, and on nothing in them.
pub fn http_filters(config: &Config) -> Vec<HttpFilter> {
    let own = is_needed(config).then(|| {
        filter::discovered_as(FILTER, vec![Modules::of(config).type_url(Module::Clients)])
    });
    let scores = (config.fleet.reputation.as_ref())
        .map(|_| filter::discovered_as(SCORES, vec![IpTagging::type_url()]));
    own.into_iter()
        .chain(gates::bans::http_filters())
        .chain(scores)
        .collect()
}

fn is_needed(config: &Config) -> bool {
    config.fleet.origins.is_some() || config.fleet.tarpit.is_some()
}

pub fn insert(config: &Config, snapshot: &mut Snapshot) {
    if !is_needed(config) {
        return;
    }
    let settings = Settings {
        origins: (config.fleet.origins.as_ref()).map(|origins| Cow::Borrowed(&*origins.table)),
        tarpit: config.fleet.tarpit.as_ref().map(|tarpit| Tarpit {
            delay_millis: tarpit.delay.as_millis() as u64,
            max_held: tarpit.max_held,
            details: tarpit
                .hold
                .iter()
                .copied()
                .flat_map(gates::details_of)
                .collect(),
        }),
    };
    let filter = Modules::of(config).filter(Module::Clients, FILTER, settings.encode());
    snapshot.insert(Kind::Filter, FILTER, &filter);
}

/// `by_score` has the clients by their scores.
pub fn scores(by_score: &BTreeMap<u32, Vec<IpNet>>) -> Resource {
    // Envoy takes no empty list, and no client has this address.
    let nobody = BTreeMap::from([(0, vec![Ipv4Net::new_assert(0.into(), 32).into()])]);
    let tags = nobody.iter().chain(by_score).map(|(score, clients)| IpTag {
        ip_tag_name: score.to_string(),
        ip_list: in_both_spellings(clients),
    });
    let tagging = IpTagging {
        ip_tags: tags.collect(),
        // By default, this also removes what a client sent.
        ip_tag_header: Some(IpTagHeader {
            header: SCORE_HEADER.to_owned(),
            ..Default::default()
        }),
        ..Default::default()
    };
    Resource::optional(SCORES, extension(SCORES, tagging).encode_to_vec())
}

/// The same without any score, for a configuration that a user pastes.
pub fn no_scores() -> serde_json::Value {
    serde_json::json!({
        "@type": IpTagging::type_url(),
        "ip_tag_header": {"header": SCORE_HEADER},
        "ip_tags": [{"ip_tag_name": "0", "ip_list": [{"address_prefix": "0.0.0.0", "prefix_len": 32}]}],
    })
}
