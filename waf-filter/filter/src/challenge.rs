//! Reads a client's proof of work, and asks for one.

use std::rc::Rc;

use redan_challenge::keys::Key;
use redan_challenge::{Client, Puzzle, page};
use redan_engine::Exchange;
use redan_engine::plan::{Challenge, Proof};
use redan_filter_api::{Headers, Reply, Runtime, Stream, filter_state, update};
use redan_http::page::CONTENT_TYPE;

use crate::host;
use crate::policy::Policy;
use crate::report::{PERMISSION_DENIED, json_error};

const OWN_KEY: &[u8] = b"redan.waf.challenge.1";

/// The keys of a policy that has a challenge.
#[derive(Clone)]
pub struct Challenger(Rc<[Key]>);

impl Challenger {
    pub fn of(host: &impl Runtime, policy: &Policy) -> Option<Self> {
        let compared = policy.compared.as_ref().map(|own| &own.plan);
        let plans = [Some(&policy.plan), policy.backstop.as_ref(), compared];
        let is_needed = plans.into_iter().flatten().any(|plan| plan.has_challenge());
        is_needed.then(|| match &policy.keys[..] {
            [] => Self(own_key(host).into_iter().collect()),
            keys => Self(keys.into()),
        })
    }

    pub fn proof(&self, stream: &impl Stream, headers: &Headers) -> Option<Proof> {
        let client = || client(stream, headers.get(":authority"), headers.get("user-agent"));
        let cookies = headers.into_iter().filter(|(name, _)| *name == b"cookie");
        let puzzle = Puzzle::solved(&self.0, client, cookies.map(|(_, line)| line))?;
        Some(Proof {
            bits: puzzle.bits,
            age_secs: stream.now().as_secs().saturating_sub(puzzle.issued_secs),
        })
    }

    /// `None` unless the exchange has ended in a challenge.
    pub fn reply(
        &self,
        stream: &impl Stream,
        exchange: &Exchange,
        request_id: &str,
    ) -> Option<Box<Reply>> {
        let (Challenge { bits, secs }, request) = (exchange.challenge()?, exchange.request());
        let is_browser = (request.header("accept"))
            .is_some_and(|accept| page::is_wanted(accept, request.header("sec-fetch-mode")));
        let mut headers: Vec<(&[u8], &[u8])> = vec![
            (b"cache-control", b"no-store"),
            (b"x-redan-challenge", b"1"),
            (b"x-request-id", request_id.as_bytes()),
        ];
        let body = if is_browser {
            let client = client(stream, request.header("host"), request.header("user-agent"));
            let puzzle = Puzzle::new(&self.0, client, stream.now().as_secs(), bits)?;
            let policy = page::CONTENT_SECURITY_POLICY.as_bytes();
            _ = stream.set_filter_state(filter_state::CONTENT_SECURITY_POLICY, policy);
            headers.push((b"content-security-policy", policy));
            headers.push((b"content-type", CONTENT_TYPE.as_bytes()));
            page::render(&puzzle, secs, request_id)
        } else {
            headers.push((b"content-type", b"application/json"));
            json_error("open this site in a browser first", request_id)
        };
        let mut reply = Reply::new(Challenge::STATUS, "redan_waf_challenge", &headers, body);
        reply.grpc_status = Some(PERMISSION_DENIED);
        Some(reply)
    }
}

fn client<'a>(
    stream: &impl Stream,
    host: Option<&'a [u8]>,
    user_agent: Option<&'a [u8]>,
) -> Client<'a> {
    Client {
        address: host::client_address(stream).map(|own| own.ip()),
        host: host.unwrap_or_default(),
        user_agent: user_agent.unwrap_or_default(),
    }
}

/// Until a control plane sends keys, an Envoy's workers share one of their own.
fn own_key(host: &impl Runtime) -> Option<Key> {
    let mut drawn = [0; 32];
    host.fill_random(&mut drawn).ok()?;
    update(host, OWN_KEY, |old| {
        old.is_empty().then(|| (drawn.to_vec(), ()))
    });
    let secret = host.get(OWN_KEY).ok()?.0.try_into().ok()?;
    Some(Key { period: 0, secret })
}
