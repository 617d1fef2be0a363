use super::*;

fn rule(hosts: &str, path: &str) -> Rule {
    Rule {
        hosts: hosts.split_whitespace().map(Into::into).collect(),
        path: (!path.is_empty()).then(|| path.into()),
        off: true,
        ..Rule::default()
    }
}

fn named(route: &str) -> Rule {
    Rule {
        route: Some(route.into()),
        ..rule("", "")
    }
}

/// Each rule stands for its own index.
fn table(rules: &[Rule]) -> Result<Table<usize>, RuleError> {
    let mut indices = 0..;
    Table::new(rules, |_| Ok(indices.next().unwrap()))
}

fn choose(table: &Table<usize>, route: &str, authority: &str, target: &str) -> Choice<usize> {
    table.choose(&Facts {
        route: route.as_bytes(),
        metadata: &|filter, key| (route == "tagged").then(|| format!("{filter}.{key}").into()),
        authority: authority.as_bytes(),
        target: target.as_bytes(),
    })
}

#[test]
fn the_most_specific_host_and_then_the_most_specific_path_wins() {
    let table = table(&[
        rule("", "/api/{*rest}"),
        rule("", "/api/users/{id}"),
        rule("", "/api/users/me"),
        rule("*.a.test", "/api/{*rest}"),
        rule("x.a.test [::1]", ""),
        rule("", "/"),
        rule("", "/café"),
    ]);
    for (authority, target, expected) in [
        ("b.test", "/api", Some(0)),
        ("b.test", "/API/Users/7/?x=/..", Some(1)),
        ("b.test", "/api/users/me", Some(2)),
        ("b.test", "/api/users/me/posts", Some(0)),
        ("b.test", "/api/a%2Fb//c;v=1", Some(0)),
        ("b.test", "/apis", None),
        ("b.test", "/.well-known/x", None),
        ("b.test", "/caf%C3%A9", Some(6)),
        ("b.test", "/café", Some(6)),
        ("b.test", "/?q", Some(5)),
        ("y.a.test", "/api/users/me", Some(3)),
        ("y.a.test", "/", Some(5)),
        ("a.test", "/api", Some(0)),
        ("X.A.test.:8443", "/api", Some(4)),
        ("[0::1]:80", "/api", Some(4)),
    ] {
        let choice = choose(table.as_ref().unwrap(), "", authority, target);
        assert_eq!(choice, Choice::Clear(expected), "{authority}{target}");
    }
}

#[test]
fn no_spelling_hides_a_path_from_its_rule() {
    let table = table(&[rule("", "/admin/{*rest}"), rule("", "/public/{*rest}")]).unwrap();
    for target in [
        "//admin/x",
        "/./admin",
        "/%61dmin/x",
        "/%2561dmin/x",
        "/admin%2Fx",
        "/admin\\x",
        "/admin;v=1/x",
        "/admin#x",
        "/public/../admin",
        "/public/%2e%2E/admin",
        "/public/..;/admin",
        "/public/..%2fadmin",
        "/public//../admin",
        "/admin/../public/x",
    ] {
        let choice = choose(&table, "", "a.test", target);
        let includes = matches!(&choice, Choice::Several(all) if all.contains(&Some(0)));
        assert!(includes, "{target}: {choice:?}");
    }
    let nested = format!("/public/%{}2e", "25".repeat(100));
    assert_eq!(choose(&table, "", "a.test", &nested), Choice::Unknown);
}

#[test]
fn a_malformed_host_is_unknown_only_where_hosts_matter() {
    let (by_host, by_path) = (table(&[rule("a.test", "")]), table(&[rule("", "/")]));
    for authority in [
        "a.test:1:2",
        "b.test@a.test",
        "a.test..",
        "a.test,b",
        ".a.test",
    ] {
        let choice = |table: &Result<_, _>| choose(table.as_ref().unwrap(), "", authority, "/");
        assert_eq!(choice(&by_host), Choice::Unknown, "{authority}");
        assert_eq!(choice(&by_path), Choice::Clear(Some(0)));
    }
}

#[test]
fn names_come_before_metadata_and_metadata_before_paths() {
    let (filter, key, value) = ("f".into(), "k".into(), "f.k".into());
    let tagged = Rule {
        metadata: Some(Metadata { filter, key, value }),
        ..rule("", "")
    };
    let rules = [
        named("a/*"),
        named("a/b/*"),
        named("a/b/c"),
        tagged,
        rule("*", ""),
    ];
    let table = table(&rules).unwrap();
    for (expected, route) in ["a/x", "a/b/x", "a/b/c", "tagged", "b"].iter().enumerate() {
        assert_eq!(
            choose(&table, route, "", "/"),
            Choice::Clear(Some(expected))
        );
    }
}

#[test]
fn each_fault_names_its_rule_and_cause() {
    let mixed = Rule {
        route: Some("r*".into()),
        ..rule("a.test", "")
    };
    let both = Rule {
        profile: Some("p".into()),
        ..named("r")
    };
    for (rule, cause) in [
        (rule("", ""), "exactly one of"),
        (mixed, "exactly one of"),
        (both, "either a `profile`"),
        (named("a*b"), "can only end"),
        (rule("a.test:80", ""), "leave out the port"),
        (rule("", "/a/*"), "{*rest}"),
        (rule("*", "/Users/{name}/"), "same requests as entry 0"),
    ] {
        let error = table(&[self::rule("", "/users/{id}"), rule]).unwrap_err();
        assert!(error.index == 1 && error.cause.contains(cause), "{error:?}");
    }
}

#[test]
fn the_longest_prefix_of_a_routes_name_wins() {
    let table = table(&["*", "a/*", "a/b/*", "a/b/z/*", "a/c/*"].map(named)).unwrap();
    for (route, expected) in [
        ("", 0),
        ("a", 0),
        ("b", 0),
        ("a/", 1),
        ("a/bb/", 1),
        ("a/d", 1),
        ("a/b/zz", 2),
        ("a/b/z/1", 3),
    ] {
        assert_eq!(
            choose(&table, route, "h", "/"),
            Choice::Clear(Some(expected)),
            "{route}"
        );
    }
}

#[test]
fn hosts_tell_routes_of_one_name_apart() {
    let on = |hosts| Rule {
        route: Some("api".into()),
        ..rule(hosts, "")
    };
    let table = table(&[on("a.test"), on("*.b.test"), rule("*", "")]).unwrap();
    for (route, host, expected) in [
        ("api", "A.test:443", Choice::Clear(Some(0))),
        ("api", "x.b.test", Choice::Clear(Some(1))),
        ("api", "c.test", Choice::Clear(Some(2))),
        ("web", "a.test", Choice::Clear(Some(2))),
        ("api", "a.test/", Choice::Unknown),
    ] {
        assert_eq!(choose(&table, route, host, "/"), expected, "{route} {host}");
    }
}

#[test]
fn a_meshs_routes_go_by_what_their_metadata_says_of_them() {
    let (ours, theirs) = ("virtual-service/infra~public~http~*", "virtual-service/a");
    let of_istio = [
        ("api", Some(ours), 0),
        ("api", Some(theirs), 1),
        ("new", Some(ours), 2),
    ];
    let of_envoy_gateway = [
        ("httproute/a/rule/rule/7/match/0/*", Some("admin"), 0),
        ("httproute/a/rule/rule/0/match/0/*", Some("other"), 1),
        ("httproute/a/rule/rule/0/match/0/*", None, 1),
    ];
    for (mesh, names, cases) in [
        (Mesh::Istio, ["api", "", "*"], of_istio),
        (
            Mesh::EnvoyGateway,
            ["httproute/a/rule/section/admin", "httproute/a/rule/*", "*"],
            of_envoy_gateway,
        ),
    ] {
        let mut rules = names.map(named);
        rules[0].mesh = Some(mesh);
        let table = table(&rules).unwrap();
        for (route, source, expected) in cases {
            let facts = Facts {
                route: route.as_bytes(),
                metadata: &|_, _| source.map(Into::into),
                authority: b"h",
                target: b"/",
            };
            assert_eq!(
                table.choose(&facts),
                Choice::Clear(Some(expected)),
                "{route} {source:?}"
            );
        }
    }
}
