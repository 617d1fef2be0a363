//! Bans, as RBAC filters whose rules come by ECDS. Envoy compares each ban's end with the
//! request's time, so bans end on a node that has lost its control plane.

use std::collections::BTreeMap;

use envoy_types::pb::cel::expr::constant::ConstantKind;
use envoy_types::pb::cel::expr::expr::{Call, ExprKind, Ident, Select};
use envoy_types::pb::cel::expr::{Constant, Expr, ParsedExpr};
use envoy_types::pb::envoy::config::rbac::v3::rbac::Action as Verdict;
use envoy_types::pb::envoy::config::route::v3::RouteConfiguration;
use envoy_types::pb::envoy::extensions::filters::http::rbac::v3::Rbac;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::Predicate;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::predicate::single_predicate::Matcher as Test;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::{OnMatch, on_match};
use envoy_types::pb::xds::r#type::v3::CelExpression;
use ipnet::IpNet;
use prost::{Message, Name};

use super::rules::{self, both, client_in, first_of, single, verdict};
use crate::config::Config;
use crate::translate::{filter, proto};
use crate::xds::Resource;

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

/// Bans can come at any time. Block lists come with the file, whose route table switches them on.
pub fn http_filters() -> Vec<HttpFilter> {
    let filter = |name| HttpFilter {
        disabled: name == LISTS,
        ..filter::discovered_as(name, vec![Rbac::type_url()])
    };
    FILTERS.map(filter).into()
}

pub fn apply_to_table(config: &Config, table: &mut RouteConfiguration) {
    let lists = (!config.fleet.bans.listed.is_empty()).then(|| super::switched_on(LISTS));
    table.typed_per_filter_config.extend(lists);
}

/// `by_end` has the networks by the second at which their bans end.
pub fn resource(name: &str, by_end: &BTreeMap<u64, Vec<IpNet>>) -> Resource {
    let deny = |predicate| (predicate, verdict(POLICY, Verdict::Deny));
    // A network inside another would take up a row of Envoy's table for each bit between the two.
    let tables = |networks: &Vec<IpNet>| {
        Vec::from_iter(IpNet::aggregate(networks).chunks(PER_TABLE).map(client_in))
    };
    let (mut cases, mut ending, mut all_ending) = (Vec::new(), Vec::new(), Vec::<IpNet>::new());
    for (&end, networks) in by_end {
        let tables = tables(networks).into_iter();
        if end == FOREVER {
            cases.extend(tables.map(deny));
        } else {
            ending.extend(tables.map(|table| deny(both(table, before(end)))));
            all_ending.extend(networks);
        }
    }
    // Only a banned client pays for more than a few lookups.
    if ending.len() <= 3 {
        cases.extend(ending);
    } else {
        let nested = OnMatch {
            on_match: Some(on_match::OnMatch::Matcher(first_of(ending).into())),
            ..Default::default()
        };
        cases.push((rules::any(tables(&all_ending)), nested));
    }
    let rbac = Rbac {
        matcher: (!cases.is_empty()).then(|| first_of(cases)),
        ..Default::default()
    };
    Resource::optional(name, proto::extension(name, rbac).encode_to_vec())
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
    let test = Test::CustomMatch(rules::extension(CelMatcher { expr_match }));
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
