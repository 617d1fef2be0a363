//! The headers that gates set. The filter stands before the WAF and the cache, so they see the
//! request as the upstream will, and the cache stores none of what is added to a response.

use std::collections::BTreeSet;

use envoy_types::pb::envoy::config::common::mutation_rules::v3::{
    HeaderMutation as Mutation, header_mutation::Action, header_mutation::RemoveOnMatch,
};
use envoy_types::pb::envoy::config::core::v3::{
    HeaderValueOption, header_value_option::HeaderAppendAction,
};
use envoy_types::pb::envoy::config::route::v3 as envoy;
use envoy_types::pb::envoy::extensions::filters::http::header_mutation::v3::{
    HeaderMutation, HeaderMutationPerRoute, Mutations,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use redan_config::Route;
use redan_config::gates::{Claim, Gates, RateKey};

use super::{Setting, fixed, jwt, rate_key, setting};
use crate::proto::{regex_matcher, set_header};

const FILTER: &str = "redan.gate_headers";

/// Makes the cache treat a request as one with `Authorization`, wherever its token was.
const AUTHENTICATED: &str = "x-redan-authenticated";

pub fn filter() -> HttpFilter {
    // The table's removals must come before a route's additions.
    let config = HeaderMutation {
        most_specific_header_mutations_wins: true,
        ..Default::default()
    };
    fixed(FILTER, config)
}

/// Removes the headers that name a user from all requests, since an upstream may serve open routes too.
pub fn of_table(gates: &Gates) -> Option<Setting> {
    let names = gates
        .auth
        .values()
        .flat_map(|auth| auth.claim_headers.keys());
    // The service itself may need the client's `Authorization`.
    let forwarded = gates
        .forward
        .iter()
        .flat_map(|(_, profile)| &profile.headers);
    let names = names.chain(forwarded.filter(|name| *name != "authorization"));
    // CGI-style servers read any punctuation in a name as `_`.
    let spellings: BTreeSet<_> = names
        .map(|name| name.replace(['-', '_', '.'], "[^a-z0-9]"))
        .collect();
    if spellings.is_empty() {
        return None;
    }
    let key_matcher = Some(regex_matcher(&Vec::from_iter(spellings).join("|")));
    let action = Some(Action::RemoveOnMatch(RemoveOnMatch { key_matcher }));
    mutating(vec![Mutation { action }], Vec::new())
}

pub fn apply(gates: &Gates, route: &Route, entry: &mut envoy::Route) -> Option<Setting> {
    let own = &gates.routes[&route.name];
    let (mut request, mut response) = (Vec::new(), Vec::new());
    if own.cors.is_some() {
        response.push(HeaderValueOption {
            append_action: HeaderAppendAction::AppendIfExistsOrAdd.into(),
            ..set_header("vary", "Origin")
        });
    }
    if let Some(profile) = &own.auth {
        for (header, claim) in gates
            .tokens_of(own)
            .iter()
            .flat_map(|(_, auth)| &auth.claim_headers)
        {
            request.push(set_header(header, &value_of(profile, claim)));
        }
        let mut for_filters = |header: &str, value: &str| {
            request.push(set_header(header, value));
            entry.request_headers_to_remove.push(header.to_owned());
        };
        if let Some(RateKey::Claim(claim)) = own.rate_limit.as_ref().map(|limit| &limit.key) {
            for_filters(rate_key::CLAIM_HEADER, &value_of(profile, claim));
        }
        if route.cache_profile.is_some() {
            for_filters(AUTHENTICATED, "1");
        }
        if route.action.is_static() {
            // A site calls its fingerprinted files public, and a CDN would then serve them to all.
            response.push(set_header("cache-control", "private, no-cache"));
        }
    }
    let added = |headers: Vec<_>| {
        let actions = headers
            .into_iter()
            .map(|header| Some(Action::Append(header)));
        actions.map(|action| Mutation { action }).collect()
    };
    mutating(added(request), added(response))
}

/// A format that is empty if the token lacks the claim.
fn value_of(profile: &str, claim: &Claim) -> String {
    match claim.0.as_slice() {
        // The usual command splits at colons. CEL rounds numbers, so this takes only text.
        [key] if key.contains(':') => {
            let value = format!(
                "metadata.filter_metadata['{}']['{profile}']['{key}']",
                jwt::METADATA
            );
            format!("%CEL({value} >= '' ? {value} : '')%")
        }
        keys => format!(
            "%DYNAMIC_METADATA({}:{profile}:{})%",
            jwt::METADATA,
            keys.join(":")
        ),
    }
}

fn mutating(
    request_mutations: Vec<Mutation>,
    response_mutations: Vec<Mutation>,
) -> Option<Setting> {
    let mutations = Mutations {
        request_mutations,
        response_mutations,
        ..Default::default()
    };
    let mutations = Some(mutations).filter(|mutations| *mutations != Mutations::default());
    mutations
        .is_some()
        .then(|| setting(FILTER, HeaderMutationPerRoute { mutations }))
}
