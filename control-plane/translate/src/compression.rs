//! Envoy's compressors. They stand before the cache, which so stores one form for all clients.

use envoy_types::pb::envoy::config::core::v3::TypedExtensionConfig;
use envoy_types::pb::envoy::config::route::v3 as envoy;
use envoy_types::pb::envoy::extensions::compression::brotli::compressor::v3::Brotli;
use envoy_types::pb::envoy::extensions::compression::gzip::compressor::v3::Gzip;
use envoy_types::pb::envoy::extensions::compression::zstd::compressor::v3::Zstd;
use envoy_types::pb::envoy::extensions::filters::http::compressor::v3::compressor::{
    CommonDirectionConfig, ResponseDirectionConfig,
};
use envoy_types::pb::envoy::extensions::filters::http::compressor::v3::{
    Compressor, CompressorPerRoute, compressor_per_route::Override,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use envoy_types::util::pack_any;
use prost::Name;
use redan_config::edge::compression::{ALGORITHMS, Algorithm};
use redan_config::{Config, Route};

use crate::proto::{count, extension};
use crate::{Kind, Snapshot, filter};

fn name(algorithm: Algorithm) -> &'static str {
    match algorithm {
        Algorithm::Zstd => "redan.zstd",
        Algorithm::Brotli => "redan.brotli",
        Algorithm::Gzip => "redan.gzip",
    }
}

pub fn http_filters() -> [HttpFilter; 3] {
    ALGORITHMS.map(|algorithm| HttpFilter {
        disabled: true,
        ..filter::discovered_as(name(algorithm), vec![Compressor::type_url()])
    })
}

pub fn insert(config: &Config, snapshot: &mut Snapshot) {
    let settings = &config.edge.compression;
    for algorithm in ALGORITHMS {
        let compressor = Compressor {
            compressor_library: Some(library(algorithm)),
            // Browsers list gzip first, and like all as well.
            choose_first: algorithm != Algorithm::Gzip,
            // Envoy warns of a field that is too old or too new for it, so only those who compress get these.
            response_direction_config: settings.is_used().then(|| ResponseDirectionConfig {
                common_config: Some(CommonDirectionConfig {
                    min_content_length: count(settings.min_bytes),
                    #[expect(deprecated, reason = "Envoy 1.37 lacks its successor")]
                    content_type: settings.content_types.iter().cloned().collect(),
                    ..Default::default()
                }),
                weaken_etag_on_compress: true,
                // A range counts the bytes of the form that the upstream sent.
                uncompressible_response_codes: vec![206],
                ..Default::default()
            }),
            ..Default::default()
        };
        let name = name(algorithm);
        snapshot.insert(Kind::Filter, name, &extension(name, compressor));
    }
}

/// At each library's default level, which suits compressing on the fly.
fn library(algorithm: Algorithm) -> TypedExtensionConfig {
    match algorithm {
        Algorithm::Zstd => extension("zstd", Zstd::default()),
        Algorithm::Brotli => extension("brotli", Brotli::default()),
        // Envoy's default window of 4 KiB finds few repeats.
        Algorithm::Gzip => extension(
            "gzip",
            Gzip {
                window_bits: count(15),
                ..Default::default()
            },
        ),
    }
}

pub fn apply(config: &Config, route: &Route, entry: &mut envoy::Route) {
    let settings = &config.edge.compression;
    if settings.is_on(route) {
        let on = pack_any(CompressorPerRoute {
            r#override: Some(Override::Overrides(Default::default())),
        });
        let filters = settings
            .algorithms
            .iter()
            .map(|algorithm| (name(*algorithm).to_owned(), on.clone()));
        entry.typed_per_filter_config.extend(filters);
    }
}
