//! The rules of the delta form, with no I/O.

use std::sync::Arc;
use std::time::Instant;

use envoy_types::pb::envoy::service::discovery::v3::DeltaDiscoveryRequest as Request;
use envoy_types::pb::google::rpc::Status;
use redan_translate::Kind;

use crate::Progress;
use crate::session::Session;
use crate::tests::site;

const NOTHING: [&str; 0] = [];

struct Peer {
    session: Session,
    nonce: String,
}

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(ToString::to_string).collect()
}

fn subscribe(to: &[&str]) -> Request {
    Request {
        resource_names_subscribe: names(to),
        ..Request::default()
    }
}

impl Peer {
    fn new() -> Self {
        Self {
            session: Session::new(Arc::new(site("a", 0, 0, 0))),
            nonce: String::new(),
        }
    }

    fn with_waf() -> Self {
        let mut peer = Self::new();
        assert_eq!(peer.send(subscribe(&["waf"])), ["waf"]);
        assert_eq!(peer.reply(None), NOTHING);
        peer
    }

    fn reply(&mut self, error_detail: Option<Status>) -> Vec<String> {
        self.send(Request {
            response_nonce: self.nonce.clone(),
            error_detail,
            ..Request::default()
        })
    }

    fn send(&mut self, request: Request) -> Vec<String> {
        self.session.receive_delta(&request);
        self.poll()
    }

    fn publish(&mut self, rules: u8) -> Vec<String> {
        self.session.retarget(Arc::new(site("a", 0, rules, 0)));
        self.poll()
    }

    /// The names that were sent, with `-` before those that do not exist.
    fn poll(&mut self) -> Vec<String> {
        let mut shown = Vec::new();
        for response in self.session.poll(Instant::now()) {
            shown.extend(response.resources.iter().map(|r| r.name.clone()));
            shown.extend(response.missing.iter().map(|name| format!("-{name}")));
            self.nonce = response.nonce;
        }
        shown
    }
}

#[test]
fn only_a_change_is_sent_and_nothing_that_runs_is_removed() {
    let mut peer = Peer::with_waf();
    assert_eq!(peer.publish(0), NOTHING);
    assert_eq!(peer.publish(1), ["waf"]);
    assert!(peer.session.progress_of_filter("waf") != Some(Progress::Accepted));
    assert_eq!(peer.reply(None), NOTHING);
    assert!(peer.session.progress_of_filter("waf") == Some(Progress::Accepted));
}

#[test]
fn a_rejection_is_not_answered_until_the_content_changes() {
    let mut peer = Peer::with_waf();
    peer.publish(1);
    assert_eq!(peer.reply(Some(Status::default())), NOTHING);
    assert_eq!(peer.reply(None), NOTHING);
    let progress = peer.session.progress_of_filter("waf");
    assert!(matches!(progress, Some(Progress::Rejected { .. })));
    assert_eq!(peer.publish(0), ["waf"]);
}

#[test]
fn a_stale_nonce_acknowledges_nothing_but_its_names_count() {
    let mut peer = Peer::new();
    peer.send(subscribe(&["waf"]));
    let stale = Request {
        response_nonce: "stale".to_owned(),
        ..subscribe(&["cache"])
    };
    assert_eq!(peer.send(stale), NOTHING);
    assert!(peer.session.progress_of_filter("waf") != Some(Progress::Accepted));
    assert_eq!(peer.reply(None), ["cache"]);
}

#[test]
fn a_reconnected_node_gets_only_what_it_lacks_whatever_its_nonce() {
    let snapshot = site("a", 0, 0, 0);
    let current = snapshot.get(Kind::Filter, "waf").unwrap().version();
    for (version, expected) in [(current, &[][..]), ("older".to_owned(), &["waf"])] {
        let mut peer = Peer::new();
        let first = Request {
            initial_resource_versions: [("waf".to_owned(), version)].into(),
            response_nonce: "1".to_owned(),
            ..subscribe(&["waf"])
        };
        assert_eq!(peer.send(first), expected);
        assert_eq!(
            peer.session.progress_of_filter("waf") == Some(Progress::Accepted),
            expected.is_empty()
        );
    }
}

#[test]
fn a_name_that_is_subscribed_to_again_is_sent_again_and_once() {
    assert_eq!(Peer::with_waf().send(subscribe(&["waf", "waf"])), ["waf"]);
}

#[test]
fn an_unknown_name_is_listed_as_removed_once_and_withholds_nothing() {
    let mut peer = Peer::new();
    assert_eq!(peer.send(subscribe(&["waf", "later"])), ["waf", "-later"]);
    assert_eq!(peer.reply(None), NOTHING);
    assert_eq!(Peer::new().send(subscribe(&["later"])), ["-later"]);

    let mut snapshot = site("a", 0, 0, 0);
    snapshot.insert_encoded(Kind::Filter, "later", vec![0]);
    peer.session.retarget(Arc::new(snapshot));
    assert_eq!(peer.poll(), ["later"]);
}

#[test]
fn after_unsubscribing_only_an_explicit_wildcard_brings_more() {
    let mut peer = Peer::with_waf();
    peer.send(Request {
        resource_names_unsubscribe: names(&["waf"]),
        ..Request::default()
    });
    assert_eq!(peer.publish(1), NOTHING);
    assert_eq!(peer.send(subscribe(&["*"])), ["cache"]);
    assert_eq!(peer.reply(None), ["waf"]);
}
