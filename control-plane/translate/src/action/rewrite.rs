//! New paths, for upstreams and for redirects.

use envoy_types::pb::envoy::config::route::v3::RedirectAction;
use envoy_types::pb::envoy::config::route::v3::redirect_action::{
    PathRewriteSpecifier, RedirectResponseCode, SchemeRewriteSpecifier,
};
use envoy_types::pb::envoy::r#type::matcher::v3::RegexMatchAndSubstitute;
use redan_config::action::{Part, Redirect, Target, Template};
use redan_config::upstream::{Endpoint, Scheme};

use crate::proto::regex;

/// The route has matched, so the expression only counts segments. `\C` is any byte: a path that
/// failed to match would be forwarded as it is. Envoy keeps the query out of it.
pub fn substitution(template: &Template) -> RegexMatchAndSubstitute {
    let positions = template.positions();
    let rest = match template.0.last() {
        Some(Part::Rest(position)) => Some(*position),
        _ => None,
    };
    let counted = rest.unwrap_or(positions.last().map_or(0, |last| last + 1));
    let segment = |position| match positions.contains(&position) {
        true => "/([^/]+)",
        false => "/[^/]+",
    };
    let start: String = (0..counted).map(segment).collect();
    let part = |part: &Part| match part {
        Part::Text(text) => text.clone(),
        Part::Segment(at) | Part::Rest(at) => format!("\\{}", positions.range(..=at).count()),
    };
    let path: String = template.0.iter().map(part).collect();
    let (end, substitution) = match (rest, template.0.len()) {
        (None, _) => (r"\C*", path),
        // The rest may be empty, and a path may not.
        (Some(_), 1) => (r"/*(\C*)", format!("/{path}")),
        (Some(_), _) => (r"(\C*)", path),
    };
    RegexMatchAndSubstitute {
        pattern: Some(regex(&format!("^{start}{end}"))),
        substitution,
    }
}

/// Envoy always writes an absolute URL, so no path can pass for a host.
pub fn redirect(redirect: &Redirect) -> RedirectAction {
    let status = match redirect.status {
        301 => RedirectResponseCode::MovedPermanently,
        303 => RedirectResponseCode::SeeOther,
        307 => RedirectResponseCode::TemporaryRedirect,
        308 => RedirectResponseCode::PermanentRedirect,
        _ => RedirectResponseCode::Found,
    };
    let origin = redirect.origin.as_ref();
    let scheme = origin.map(|origin| match origin.scheme {
        Scheme::Http => "http".to_owned(),
        Scheme::Https => "https".to_owned(),
    });
    RedirectAction {
        response_code: status.into(),
        scheme_rewrite_specifier: scheme.map(SchemeRewriteSpecifier::SchemeRedirect),
        host_redirect: origin.map(Endpoint::authority).unwrap_or_default(),
        strip_query: matches!(redirect.target, Target::Whole(_)),
        path_rewrite_specifier: Some(match &redirect.target {
            Target::Path(template) => PathRewriteSpecifier::RegexRewrite(substitution(template)),
            Target::Whole(target) => PathRewriteSpecifier::PathRedirect(target.clone()),
        }),
        ..Default::default()
    }
}
