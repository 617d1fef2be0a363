//! Bans, as RBAC filters whose rules come by ECDS. Envoy compares each ban's end with the
//! request's time, so bans end on a node that has lost its control plane.

use std::collections::BTreeMap;
use std::sync::Arc;

use envoy_types::pb::cel::expr::constant::ConstantKind;
use envoy_types::pb::cel::expr::expr::{Call, ExprKind, Ident, Select};
use envoy_types::pb::cel::expr::{Constant, Expr, ParsedExpr};
use envoy_types::pb::envoy::config::rbac::v3::rbac::Action as Verdict;
use envoy_types::pb::envoy::config::route::v3::RouteConfiguration;
use envoy_types::pb::envoy::extensions::common::matching::v3::ExtensionWithMatcher;
use envoy_types::pb::envoy::extensions::filters::common::matcher::action::v3::SkipFilter;
use envoy_types::pb::envoy::extensions::filters::http::rbac::v3::Rbac;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use envoy_types::pb::xds::r#type::matcher::v3::Matcher;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::Predicate;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::predicate::single_predicate::Matcher as Test;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::{OnMatch, on_match};
use envoy_types::pb::xds::r#type::v3::CelExpression;
use ipnet::IpNet;
use prost::{Message, Name};
use redan_config::Config;

use super::rules::{client_in, first_of, peer_in, verdict};
use crate::predicate::{self, both, not, single};
use crate::{Resource, filter, proto};

/// The settled bans, which are many and seldom change, the recent ones, and the block lists. A gateway
/// gets its filters in the order of their names, so a ban that moves to the first is never in neither.
pub const FILTERS: [&str; 3] = [SETTLED, RECENT, LISTS];
pub const SETTLED: &str = "redan.bans.all";
pub const RECENT: &str = "redan.bans.recent";
pub const LISTS: &str = "redan.block_lists";

/// The reason in the access log.
pub const POLICY: &str = "banned";

/// A ban without an end.
pub const FOREVER: u64 = u64::MAX;

/// Envoy's lookup table takes 262,144 networks, and gets each IPv4 network in two spellings.
const PER_TABLE: usize = 100_000;

pub fn type_urls() -> Vec<String> {
    vec![Rbac::type_url(), ExtensionWithMatcher::type_url()]
}

/// Bans can come at any time. Block lists come with the file, whose route table switches them on.
pub fn http_filters() -> Vec<HttpFilter> {
    let filter = |name| HttpFilter {
        disabled: name == LISTS,
        ..filter::discovered_as(name, type_urls())
    };
    FILTERS.map(filter).into()
}

pub fn apply_to_table(config: &Config, table: &mut RouteConfiguration) {
    let lists = (!config.fleet.bans.listed.is_empty()).then(|| super::switched_on(LISTS));
    table.typed_per_filter_config.extend(lists);
}

type Lookup = fn(&[IpNet]) -> Predicate;

/// `by_end` has the networks by the second at which their bans end.
///
/// Someone else's Envoy may take any client's word for its address, as a sidecar does. So there a ban
/// also holds for the other end of the connection.
pub fn resource(config: &Config, name: &str, by_end: &BTreeMap<u64, Vec<IpNet>>) -> Resource {
    if by_end.is_empty() {
        return Resource::optional(
            name,
            proto::extension(name, Rbac::default()).encode_to_vec(),
        );
    }
    let resource = |lookups: &[Lookup]| {
        let filter = proto::extension(name, only_for_listed(by_end, lookups));
        Resource::optional(name, filter.encode_to_vec())
    };
    let serves_foreign = !config.bundles.is_empty();
    Resource {
        foreign: serves_foreign.then(|| Arc::new(resource(&[client_in, peer_in]))),
        ..resource(&[client_in])
    }
}

/// RBAC writes down its verdict for each request, which costs more than the lookup. So it is skipped
/// for a client that no ban names.
fn only_for_listed(by_end: &BTreeMap<u64, Vec<IpNet>>, lookups: &[Lookup]) -> ExtensionWithMatcher {
    let among = |networks: &Vec<IpNet>| among(networks, lookups);
    let deny = || verdict(POLICY, Verdict::Deny);
    let case = |(&end, networks): (&u64, &Vec<IpNet>)| match (end, by_end.len()) {
        (FOREVER, _) => (among(networks), deny()),
        (_, 1) => (before(end), deny()),
        _ => (both(among(networks), before(end)), deny()),
    };
    let matcher = match by_end.keys().eq([&FOREVER]) {
        // Every client that comes this far is banned.
        true => Matcher {
            matcher_type: None,
            on_no_match: Some(deny().into()),
        },
        false => first_of(by_end.iter().map(case).collect()),
    };
    let rbac = Rbac {
        matcher: Some(matcher),
        ..Default::default()
    };
    let skip = OnMatch {
        on_match: Some(on_match::OnMatch::Action(predicate::extension(
            SkipFilter {},
        ))),
        ..Default::default()
    };
    let all = by_end.values().flatten().copied().collect();
    ExtensionWithMatcher {
        xds_matcher: Some(Matcher {
            on_no_match: None,
            ..first_of(vec![(not(among(&all)), skip)])
        }),
        extension_config: Some(proto::extension("rbac", rbac)),
        ..Default::default()
    }
}

/// A network inside another would take up a row of Envoy's table for each bit between the two.
fn among(networks: &Vec<IpNet>, lookups: &[Lookup]) -> Predicate {
    let networks = IpNet::aggregate(networks);
    let tables = |lookup| networks.chunks(PER_TABLE).map(lookup);
    predicate::any(lookups.iter().flat_map(tables).collect())
}

/// `int(request.time) < end`. Envoy 1.37 takes only a parsed expression.
fn before(end: u64) -> Predicate {
    let node = |id, kind| Expr {
        id,
        expr_kind: Some(kind),
    };
    let call = |id, function: &str, args| {
        let (target, function) = (None, function.to_owned());
        node(
            id,
            ExprKind::CallExpr(
                Call {
                    target,
                    function,
                    args,
                }
                .into(),
            ),
        )
    };
    let request = node(
        1,
        ExprKind::IdentExpr(Ident {
            name: "request".to_owned(),
        }),
    );
    let time = Select {
        operand: Some(request.into()),
        field: "time".to_owned(),
        test_only: false,
    };
    let seconds = call(3, "int", vec![node(2, ExprKind::SelectExpr(time.into()))]);
    let constant_kind = Some(ConstantKind::Int64Value(end as i64));
    let end = node(4, ExprKind::ConstExpr(Constant { constant_kind }));
    let expr_match = Some(CelExpression {
        cel_expr_parsed: Some(ParsedExpr {
            expr: Some(call(5, "_<_", vec![seconds, end])),
            source_info: None,
        }),
        ..Default::default()
    });
    let test = Test::CustomMatch(predicate::extension(CelMatcher { expr_match }));
    single(HttpAttributesCelMatchInput {}, test)
}

// `envoy-types` lacks these two.

#[derive(Message)]
struct CelMatcher {
    #[prost(message, optional, tag = "1")]
    expr_match: Option<CelExpression>,
}

#[derive(Message)]
struct HttpAttributesCelMatchInput {}

impl Name for CelMatcher {
    const NAME: &str = "CelMatcher";
    const PACKAGE: &str = "xds.type.matcher.v3";

    fn type_url() -> String {
        format!("type.googleapis.com/{}", Self::full_name())
    }
}

impl Name for HttpAttributesCelMatchInput {
    const NAME: &str = "HttpAttributesCelMatchInput";
    const PACKAGE: &str = CelMatcher::PACKAGE;

    fn type_url() -> String {
        format!("type.googleapis.com/{}", Self::full_name())
    }
}
