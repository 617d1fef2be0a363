//! Roll-outs without nodes: what a file starts, who takes part, and what a stage's figures lead to.

use redan_compiler::staged::Staged;

use super::*;
use crate::config::store::Location;

fn file(pattern: &str, routes: &[(&str, &str)]) -> Arc<Config> {
    let mut text = format!(
        "[server]\nlisten_http = ':1'\n[upstreams]\napp = 'http://127.0.0.1:2'\n[rollout]\n\
         [waf_profile.main]\nmode = 'off'\ndeny_patterns = ['{pattern}']\n"
    );
    for (path, keys) in routes {
        text += &format!("[[route]]\npath = '{path}'\nupstream = 'app'\n{keys}\n");
    }
    Arc::new(Config::from_text(&text).unwrap())
}

const MAIN: &str = "waf_profile = 'main'";

struct Replica {
    rollouts: Rollouts,
    config: Arc<Config>,
}

impl Replica {
    fn start(store: &Arc<Store>, config: Arc<Config>) -> Self {
        let rollouts = Rollouts::new(store.clone());
        rollouts
            .take_file(Edition::of(&config).unwrap(), None)
            .unwrap();
        Self { rollouts, config }
    }

    fn edit(&mut self, config: Arc<Config>) {
        let before = std::mem::replace(&mut self.config, config);
        self.rollouts
            .take_file(Edition::of(&self.config).unwrap(), Some(&before))
            .unwrap();
    }

    fn events(&self) -> String {
        let history = self.rollouts.state().unwrap().history;
        Vec::from_iter(history.into_iter().map(|event| event.became)).join(", ")
    }

    /// The configuration of a gateway that takes no part.
    fn served(&self) -> Vec<u8> {
        let staging = self
            .rollouts
            .staging(&Edition::of(&self.config).unwrap().unwrap());
        staging
            .unwrap()
            .feeds
            .remove(&Feed::Gateway)
            .unwrap()
            .waf
            .bytes
    }
}

fn store() -> Arc<Store> {
    Arc::new(Store::new(Location::Memory))
}

#[test]
fn only_a_change_of_verdicts_starts_a_trial_and_a_rolled_back_one_stays_back() {
    let store = store();
    let mut replica = Replica::start(&store, file("old", &[("/a", MAIN)]));
    replica.edit(file("old", &[("/b", MAIN), ("/c", "")]));
    assert_eq!(replica.events(), "live, live");
    replica.edit(file("new", &[("/b", MAIN)]));
    replica
        .rollouts
        .obey(&Command::Rollback { to: None })
        .unwrap();
    assert_eq!(replica.events(), "live, live, shadow, rolled back");

    // Neither another route nor a restart brings it back.
    replica.edit(file("new", &[("/b", MAIN), ("/d", MAIN)]));
    let mut replica = Replica::start(&store, replica.config);
    assert_eq!(replica.rollouts.standing(), (None, true));
    replica.rollouts.obey(&Command::Start).unwrap();
    replica.edit(file("old", &[("/b", MAIN), ("/c", "")]));
    assert_eq!(
        replica.events(),
        "live, live, shadow, rolled back, shadow, withdrawn"
    );
    assert_eq!(replica.rollouts.standing(), (None, false));
}

#[test]
fn the_live_release_is_fitted_to_new_routes() {
    let mut replica = Replica::start(&store(), file("old", &[("/kept", MAIN), ("/open", "")]));
    let other = "waf_profile = 'other'\n[waf_profile.other]\nmode = 'off'";
    replica.edit(file(
        "new",
        &[
            ("/kept", MAIN),
            ("/open", MAIN),
            ("/added", MAIN),
            ("/own", other),
        ],
    ));
    let served = replica.served();
    let staged = Staged::decode(&served).unwrap();
    let enforced = redan_compiler::source_of(staged.enforced).unwrap();
    assert_eq!(enforced.profiles["main"].deny_patterns, ["old"]);
    let routes = Vec::from_iter(
        enforced
            .routes
            .iter()
            .map(|r| (&*r.name, &*r.profile, r.shadow)),
    );
    assert_eq!(
        routes,
        [
            ("/added", "main", false),
            ("/kept", "main", false),
            ("/open", "(none)", true)
        ]
    );
    assert_eq!(
        staged.backstop,
        Some(&replica.config.waf.as_ref().unwrap().bytes[..])
    );
}

#[test]
fn rollbacks_walk_back_through_the_releases_that_were_live() {
    let mut replica = Replica::start(&store(), file("0", &[("/", MAIN)]));
    let mut served = vec![replica.served()];
    for pattern in ["1", "2"] {
        replica.edit(file(pattern, &[("/", MAIN)]));
        replica.rollouts.obey(&Command::Finish).unwrap();
        served.push(replica.served());
    }
    let (newest, back) = (
        replica.rollouts.state().unwrap().live,
        Command::Rollback { to: None },
    );
    for expected in [&served[1], &served[0]] {
        replica.rollouts.obey(&back).unwrap();
        assert!(replica.served() == *expected);
    }
    assert!(replica.rollouts.obey(&back).is_err());
    replica
        .rollouts
        .obey(&Command::Rollback { to: newest })
        .unwrap();
    assert!(replica.served() == served[2]);
}

fn trial(cutoff: Option<u32>) -> Trial {
    Trial {
        release: String::new(),
        stage: Stage::Share,
        since: 0,
        token: 1,
        paused: false,
        cutoffs: cutoff
            .map(|rank| ("all".to_owned(), rank))
            .into_iter()
            .collect(),
    }
}

#[test]
fn at_least_one_node_takes_part_never_all_and_never_more_than_before() {
    let mut settings = Rollout::validate(&Default::default()).unwrap();
    for (percent, nodes, before, expected) in [
        (10.0, 1, None, 1),
        (10.0, 95, None, 10),
        (0.0, 95, None, 1),
        (100.0, 2, None, 1),
        (10.0, 95, Some(60), 10),
        (10.0, 95, Some(0), 0),
    ] {
        settings.share_percent = percent;
        let ranks = [("all".to_owned(), (1..=nodes).collect())].into();
        let sight = Sight {
            ranks,
            ..Sight::default()
        };
        assert_eq!(sight.cutoffs(&trial(before), &settings)["all"], expected);
    }
}

#[test]
fn a_stage_is_judged_by_what_only_the_new_policy_blocks() {
    let settings = Rollout::validate(&Default::default()).unwrap();
    let verdict = |requests, blocked_by_both, blocked_by_new_only, now| {
        let tally = Tally {
            requests,
            blocked_by_both,
            blocked_by_new_only,
            ..Tally::of(1)
        };
        match (Sight {
            tally,
            running: 1,
            ..Sight::default()
        })
        .verdict(&trial(None), &settings, now)
        {
            Verdict::Wait(what) => what,
            Verdict::Advance => "advance".to_owned(),
            Verdict::RollBack(_) => "roll back".to_owned(),
        }
    };
    assert_eq!(verdict(1000, 900, 10, 300), "advance");
    assert_eq!(verdict(1000, 0, 11, 0), "roll back");
    assert_eq!(verdict(100, 0, 4, 299), "1 s more");
    assert_eq!(verdict(98, 0, 98, 300), "2 more requests");
}
