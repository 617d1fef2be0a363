//! Roll-outs without nodes: what a file starts, who takes part, and what a stage's figures lead to.

use redan_compiler::staged::Staged;
use redan_config::store::Location;

use super::*;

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
        rollouts.take_file(&config, None).unwrap();
        Self { rollouts, config }
    }

    fn edit(&mut self, config: Arc<Config>) {
        let before = std::mem::replace(&mut self.config, config);
        self.rollouts
            .take_file(&self.config, Some(&before))
            .unwrap();
    }

    fn events(&self) -> String {
        let history = self.rollouts.state().unwrap().history;
        Vec::from_iter(history.into_iter().map(|event| event.became)).join(", ")
    }

    /// The configuration of a node that takes no part.
    fn served(&self) -> Vec<u8> {
        let staging = self.rollouts.staging(&self.config);
        staging.unwrap().feeds.pop_first().unwrap().1.waf.bytes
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
    assert_eq!(replica.rollouts.current_stage(), (None, true));
    replica.rollouts.obey(&Command::Start).unwrap();
    replica.edit(file("old", &[("/b", MAIN), ("/c", "")]));
    assert_eq!(
        replica.events(),
        "live, live, shadow, rolled back, shadow, withdrawn"
    );
    assert_eq!(replica.rollouts.current_stage(), (None, false));
}

#[test]
fn until_a_release_is_live_each_request_is_judged_as_before() {
    let shadowed = "waf_profile = 'main'\nwaf_shadow = true";
    let before = [
        ("/shop/{*rest}", shadowed),
        ("/open", ""),
        ("/dropped", MAIN),
        ("/old/one", shadowed),
    ];
    let mut replica = Replica::start(&store(), file("old", &before));
    let other = "waf_profile = 'other'";
    replica.edit(file(
        "new",
        &[
            ("/shop/{*rest}", MAIN),
            ("/shop/cart", other),
            ("/open", MAIN),
            ("/dropped", ""),
            ("/old/{*rest}", other),
            ("/added", MAIN),
            (
                "/own",
                &format!("{other}\n[waf_profile.other]\nmode = 'off'"),
            ),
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
    let expected = [
        ("/added", "main", false),
        ("/dropped", "main", false),
        ("/old/{*rest}", "main", true),
        ("/open", "(none)", true),
        ("/shop/cart", "main", true),
        ("/shop/{*rest}", "main", true),
    ];
    assert_eq!(routes, expected);
    assert_eq!(
        staged.backstop,
        Some(&replica.config.waf.as_ref().unwrap().bytes[..])
    );
}

#[test]
fn an_edit_of_routes_neither_restarts_a_trial_nor_hides_an_earlier_release() {
    let mut replica = Replica::start(&store(), file("old", &[("/a", MAIN)]));
    replica.edit(file("new", &[("/a", MAIN)]));
    replica.rollouts.obey(&Command::Advance).unwrap();
    replica.edit(file("new", &[("/a", MAIN), ("/b", MAIN)]));
    replica.rollouts.obey(&Command::Finish).unwrap();
    replica.edit(file("new", &[("/c", MAIN)]));
    assert!(replica.rollouts.obey(&Command::Start).is_err());
    assert_eq!(replica.events(), "live, shadow, share, live, live");
    replica
        .rollouts
        .obey(&Command::Rollback { to: None })
        .unwrap();
    let enforced = redan_compiler::source_of(&replica.served()).unwrap();
    assert_eq!(enforced.profiles["main"].deny_patterns, ["old"]);
}

#[test]
fn a_renamed_group_keeps_the_live_rules() {
    let folder = tempfile::tempdir().unwrap();
    let policies = |group: &str, pattern: &str| {
        let text = format!(
            "[rollout]\n[nodes.{group}]\nidentities = ['a.test']\n\
             [waf_profile.default]\nmode = 'off'\ndeny_patterns = ['{pattern}']"
        );
        let path = folder.path().join("redan.toml");
        std::fs::write(&path, text).unwrap();
        Arc::new(Config::load(&path, &mut Default::default(), &mut Default::default()).unwrap())
    };
    let mut replica = Replica::start(&store(), policies("before", "old"));
    replica.edit(policies("after", "new"));
    let enforced = redan_compiler::source_of(&replica.served()).unwrap();
    assert_eq!(enforced.profiles["default"].deny_patterns, ["old"]);
    assert_eq!(replica.events(), "live, shadow");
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
        let mut report = StageReport::default();
        report.part("all".to_owned()).ranks = (1..=nodes).collect();
        assert_eq!(report.cutoffs(&trial(before), &settings)["all"], expected);
    }
}

#[test]
fn a_stage_is_judged_by_what_only_the_new_policy_blocks_in_each_audience() {
    let settings = Rollout::validate(&Default::default()).unwrap();
    // Each audience has its nodes on trial, its requests, and those that both or only the new blocks.
    let decision = |audiences: &[[u64; 4]], now| {
        let mut report = StageReport::default();
        for (number, &[running, requests, both, new]) in audiences.iter().enumerate() {
            let part = report.part(number.to_string());
            (part.ranks, part.running) = ([1].into(), running);
            (
                part.tally.requests,
                part.tally.blocked_by_both,
                part.tally.blocked_by_new_only,
            ) = (requests, both, new);
        }
        let changed = report.audiences.keys().cloned().collect();
        match report.decision(&trial(None), &changed, &settings, now) {
            Decision::Wait(what) => what,
            Decision::Advance => "advance".to_owned(),
            Decision::RollBack(_) => "roll back".to_owned(),
        }
    };
    assert_eq!(decision(&[[1, 1000, 900, 10]], 300), "advance");
    assert_eq!(decision(&[[1, 1000, 0, 11]], 0), "roll back");
    assert_eq!(decision(&[[1, 100, 0, 4]], 299), "1 s more");
    assert_eq!(decision(&[[1, 98, 0, 0]], 300), "2 more requests");
    assert_eq!(
        decision(&[[1, 100_000, 0, 0], [1, 6, 0, 6]], 300),
        "roll back"
    );
    assert_eq!(
        decision(&[[1, 100_000, 0, 0], [0, 0, 0, 0]], 300),
        "a node to try it on"
    );
}
