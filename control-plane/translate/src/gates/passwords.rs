//! Basic authentication. Each route brings its users, so they change together with it.

use envoy_types::pb::envoy::extensions::filters::http::basic_auth::v3::{
    BasicAuth, BasicAuthPerRoute,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;

use super::{Setting, fixed, setting};
use crate::proto::text;

const FILTER: &str = "redan.basic_auth";
/// No client can send a header with such a name.
const USER_HEADER: &str = "x-redan-user";

pub fn filter() -> HttpFilter {
    let config = BasicAuth {
        users: text("# Nobody.\n"),
        forward_username_header: USER_HEADER.to_owned(),
        ..Default::default()
    };
    fixed(FILTER, config)
}

pub fn of_route(users: &str) -> Setting {
    setting(FILTER, BasicAuthPerRoute { users: text(users) })
}
