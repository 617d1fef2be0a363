//! Generations, withdrawals and the list of nodes, with no I/O.

use std::sync::Arc;

use redan_config::Config;
use redan_translate::{CACHE, Feed, Kind, Offer, Revision, Snapshot, WAF};

use super::*;
use crate::registry::{Client, Report};
use crate::tests::site;

fn gateway(rules: u8, routes: u8) -> Offer {
    Offer {
        feeds: [(Feed::Gateway, site("a", 0, rules, routes))].into(),
        ..Offer::default()
    }
}

fn feed(group: &str, filter: &'static str) -> Feed {
    Feed::Filter(Some(group.to_owned()), filter)
}

/// Two groups, whose WAFs have these rules.
fn groups(shop: u8, blog: u8) -> Offer {
    let feeds = [
        (feed("shop", WAF), shop),
        (feed("shop", CACHE), 0),
        (feed("blog", WAF), blog),
    ];
    Offer {
        feeds: feeds
            .map(|(feed, rules)| (feed, site("a", 0, rules, 0)))
            .into(),
        ..Offer::default()
    }
}

/// Opens a stream, and returns the way to report on what its feed then serves.
fn connect<'a>(hub: &'a Hub, id: &str, feed: Feed) -> impl Fn(Progress) + use<'a> {
    let stream = hub.connect(Client {
        id: id.to_owned(),
        identity: None,
        names: Vec::new(),
        address: None,
        service: match feed {
            Feed::Gateway => Service::Ads,
            Feed::Filter(..) => Service::Ecds,
        },
        envoy_version: None,
        lacks_v8: false,
    });
    move |progress| {
        let served = hub.served();
        let report = Report {
            feed: &feed,
            of: &served.feeds[&feed],
            progress: Some(progress),
            waf: None,
            topics: Vec::new(),
        };
        hub.report(stream, vec![report]);
    }
}

fn rejected_filter() -> Progress {
    Progress::Rejected {
        kind: Kind::Filter,
        message: "no".to_owned(),
    }
}

#[test]
fn a_rejected_filter_is_withdrawn_and_never_published_again() {
    let hub = Hub::new(gateway(0, 0));
    let node = connect(&hub, "edge", Feed::Gateway);
    node(Progress::Accepted);
    assert_eq!(hub.publish(gateway(1, 0)).unwrap(), Some(2));
    node(rejected_filter());

    assert_eq!(hub.served().generation(), 1);
    assert_eq!(hub.rejection().unwrap().node, "edge");
    assert!(hub.publish(gateway(1, 1)).is_err());
    assert_eq!(hub.publish(gateway(2, 1)).unwrap(), Some(3));
    assert!(hub.rejection().is_none());
}

#[test]
fn one_faulty_node_does_not_withdraw_what_another_runs() {
    let hub = Hub::new(gateway(0, 0));
    let sound = connect(&hub, "sound", Feed::Gateway);
    sound(Progress::Accepted);
    hub.publish(gateway(1, 0)).unwrap();
    sound(Progress::Accepted);
    connect(&hub, "faulty", Feed::Gateway)(rejected_filter());
    assert_eq!(hub.served().generation(), 2);
}

#[test]
fn overlays_outlive_reloads_and_withdrawals_and_make_no_generation() {
    let hub = Hub::new(gateway(0, 0));
    let node = connect(&hub, "edge", Feed::Gateway);
    let set = |topic: Topic, content: u8| {
        let overlay = move |_: &Feed, below: &Snapshot| {
            let mut snapshot = below.clone();
            snapshot.insert_encoded(Kind::Filter, topic.0[0], vec![content]);
            Some(snapshot)
        };
        hub.set_overlay(topic, Box::new(overlay))
    };
    let served = || {
        let served = &hub.served().feeds[&Feed::Gateway];
        let content = |name| Some(served.snapshot.get(Kind::Filter, name)?.value[0]);
        (served.generation, ["a", "b"].map(content))
    };
    let [a, b] = [Topic(&["a"]), Topic(&["b"])];
    node(Progress::Accepted);
    assert_eq!(served(), (1, [None, None]));

    assert_eq!([set(a, 1), set(b, 1)], [1, 2]);
    assert_eq!(served(), (1, [Some(1), Some(1)]));
    assert_eq!(hub.publish(gateway(0, 0)).unwrap(), None);
    hub.publish(gateway(1, 0)).unwrap();
    set(b, 2);
    assert_eq!(served(), (2, [Some(1), Some(2)]));

    set(a, 3);
    node(rejected_filter());
    assert_eq!(served(), (1, [Some(3), Some(2)]));
    assert!(hub.publish(gateway(1, 0)).is_err());
}

#[test]
fn a_rejection_leads_back_to_the_newest_file_that_gave_the_good_snapshot() {
    let file = |rules| {
        let text = "[server]\nlisten_http = ':1'\n[upstreams]\na = ':2'\n[[route]]\npath = '/'\nupstream = 'a'";
        let (config, sites) = (Config::from_text(text).unwrap().into(), Default::default());
        let revision = Arc::new(Revision { config, sites });
        let offer = Offer {
            revision: Some(revision.clone()),
            ..gateway(rules, 0)
        };
        (offer, revision)
    };
    let ((first, _), (same, good), (faulty, newest)) = (file(0), file(0), file(1));
    let hub = Hub::new(first);
    let node = connect(&hub, "edge", Feed::Gateway);
    let expect = |expected: [&Arc<Revision>; 2]| {
        assert_eq!(
            hub.revisions().unwrap().each_ref().map(Arc::as_ptr),
            expected.map(Arc::as_ptr)
        );
    };
    node(Progress::Accepted);
    assert_eq!(hub.publish(same).unwrap(), None);
    expect([&good, &good]);
    hub.publish(faulty).unwrap();
    expect([&newest, &newest]);
    node(rejected_filter());
    expect([&good, &newest]);

    // A renewed certificate goes out with the earlier file, and the rejection stands.
    let renewed = Offer {
        revision: Some(good.clone()),
        ..gateway(0, 1)
    };
    assert_eq!(hub.update(renewed), Some(3));
    expect([&good, &newest]);
    assert!(hub.rejection().is_some());
}

#[test]
fn a_rejection_withdraws_one_groups_filter_whatever_other_streams_accepted() {
    let hub = Hub::new(groups(0, 0));
    let feeds = [feed("shop", WAF), feed("shop", CACHE), feed("blog", WAF)];
    let [waf, cache, blog] = feeds.clone().map(|feed| connect(&hub, "node", feed));
    waf(Progress::Accepted);
    hub.publish(groups(1, 1)).unwrap();
    cache(Progress::Accepted);
    blog(Progress::Accepted);
    waf(rejected_filter());
    assert_eq!(
        feeds.map(|feed| hub.served().feeds[&feed].generation),
        [1, 2, 2]
    );
}

#[test]
fn a_filter_stays_proven_while_other_groups_change() {
    let hub = Hub::new(groups(0, 0));
    let sound = connect(&hub, "sound", feed("shop", WAF));
    sound(Progress::Accepted);
    hub.publish(groups(0, 1)).unwrap();
    connect(&hub, "faulty", feed("shop", WAF))(rejected_filter());
    assert_eq!(hub.served().generation(), 2);
    assert!(hub.rejection().is_none());
}

#[test]
fn a_nodes_streams_make_one_node_that_is_as_far_as_the_slowest() {
    let hub = Hub::new(groups(0, 0));
    let [waf, cache] = [WAF, CACHE].map(|name| connect(&hub, "one", feed("shop", name)));
    let nodes = || Vec::from_iter(hub.nodes().into_iter().map(|n| (n.progress, n.generation)));
    waf(Progress::Accepted);
    cache(Progress::Accepted);
    assert_eq!(nodes(), [(Progress::Accepted, Some(1))]);
    assert_eq!(hub.subscribers().len(), 2);

    hub.publish(groups(1, 0)).unwrap();
    cache(Progress::Accepted);
    assert_eq!(nodes(), [(Progress::Updating, Some(1))]);
    waf(Progress::Accepted);
    assert_eq!(nodes(), [(Progress::Accepted, Some(2))]);
}

#[test]
fn a_groups_rejected_filter_holds_back_no_other_change() {
    let hub = Hub::new(groups(0, 0));
    let node = connect(&hub, "node", feed("shop", WAF));
    node(Progress::Accepted);
    hub.publish(groups(1, 0)).unwrap();
    node(rejected_filter());
    assert_eq!(hub.publish(groups(1, 1)).unwrap(), Some(3));
    let generation = |group| hub.served().feeds[&feed(group, WAF)].generation;
    assert_eq!((generation("shop"), generation("blog")), (1, 3));
    assert_eq!(hub.rejection().unwrap().node, "node");
}

#[test]
fn a_node_that_never_ran_a_filter_cannot_withdraw_one() {
    let hub = Hub::new(groups(0, 0));
    connect(&hub, "sound", feed("shop", WAF))(Progress::Accepted);
    hub.publish(groups(1, 0)).unwrap();
    connect(&hub, "broken", feed("shop", WAF))(rejected_filter());
    assert_eq!(hub.served().generation(), 2);
}
