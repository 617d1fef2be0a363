use super::*;

const CONTROLLER: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: controller, namespace: ingress-nginx}
data:
  enable-modsecurity: "true"
  use-gzip: "true"
  modsecurity-snippet: |
    Include /etc/nginx/modsecurity/modsecurity.conf
    SecRuleEngine On
    SecRule ARGS "@rx \\d{9}" "id:1,deny,msg:\'digits\'"
"#;

fn ingress(name: &str, hosts: &[&str], annotations: Value) -> String {
    let annotations = annotations.as_object().unwrap().iter();
    let annotations =
        BTreeMap::from_iter(annotations.map(|(key, value)| (format!("{PREFIX}{key}"), value)));
    let rules = Vec::from_iter(hosts.iter().map(|host| json!({"host": host})));
    let metadata = json!({"name": name, "namespace": "shop", "annotations": annotations});
    format!(
        "---\n{}\n",
        json!({"kind": "Ingress", "metadata": metadata, "spec": {"rules": rules}})
    )
}

/// The specs with their targets' names, and the notes.
fn run(text: &str) -> (Vec<Value>, String) {
    let import = import(
        &objects(text).unwrap(),
        Some(("infra", "public")),
        &BTreeMap::new(),
    )
    .unwrap();
    let spec = |policy: &Value| {
        let mut spec = policy["spec"].clone();
        spec["targetRefs"] = spec["targetRefs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|own| own["name"].clone())
            .collect();
        spec
    };
    (
        import.policies.iter().map(spec).collect(),
        import.notes.join("\n"),
    )
}

#[test]
fn the_config_map_becomes_a_baseline_that_allows_what_the_ingresses_did() {
    let text = [
        CONTROLLER.to_owned(),
        ingress("plain", &["plain.test"], json!({ENABLE: "true"})),
        ingress("off", &["off.test"], json!({ENABLE: "false"})),
        ingress(
            "own",
            &["a.test", "*.b.test"],
            json!({SNIPPET: "SecRuleRemoveById 1", BODY_SIZE: "50M"}),
        ),
    ];
    let expected = [
        json!({
            "targetRefs": ["public"],
            "mode": "off",
            "directives": "SecRule ARGS \"@rx \\d{9}\" \"id:1,deny,msg:'digits'\"\n",
            "mayLoosen": ["enabled", "maxBodyMb", "rules"],
        }),
        json!({"targetRefs": ["off-off-test"], "enabled": false}),
        json!({"targetRefs": ["own-b-test", "own-a-test"], "directives": "SecRuleRemoveById 1\n", "maxBodyMb": 50.0}),
    ];
    let notes = "ConfigMap ingress-nginx/controller: not carried: `use-gzip`";
    let saved_on_windows = format!("\u{feff}{}", text.concat().replace('\n', "\r\n"));
    for text in [text.concat(), saved_on_windows] {
        assert_eq!(run(&text), (expected.to_vec(), notes.to_owned()));
    }
}

#[test]
fn what_only_logged_goes_on_only_logging() {
    let on = |snippet| json!({ENABLE: "True", CRS[1]: "true", SNIPPET: snippet});
    for (snippet, shadow) in [
        ("", json!(true)),
        (
            "SecRuleEngine On\nInclude /etc/nginx/modsecurity/modsecurity.conf",
            json!(true),
        ),
        ("secruleengine on", Value::Null),
    ] {
        let (specs, notes) = run(&ingress("app", &[], on(snippet)));
        assert_eq!(
            (&specs[0]["crs"], &specs[0]["shadow"]),
            (&json!("4"), &shadow)
        );
        assert_eq!(specs[0]["targetRefs"], json!(["app-all-hosts"]));
        assert_eq!(notes.contains("only logged"), shadow == true, "{notes}");
    }
}

#[test]
fn all_that_is_not_carried_is_named() {
    let snippet = "Include /etc/custom/a.conf\nSecRuleScript a.lua";
    let annotations = json!({ENABLE: "true", SNIPPET: snippet, "modsecurity-transaction-id": "$request_id", "whitelist-source-range": "10.0.0.0/8"});
    let text = [
        ingress("a", &["same.test"], annotations),
        ingress("b", &["same.test"], json!({SNIPPET: "SecRuleEngine On"})),
        ingress(
            "c",
            &[],
            json!({ENABLE: "true", SNIPPET: "SecRule ARGS \"@rx (\" id:1"}),
        ),
        ingress("d", &["d.test"], json!({ENABLE: "yes"})),
    ];
    let (_, notes) = run(&text.concat());
    for expected in [
        "the controller's ConfigMap is not among the files",
        "shop/a: not carried: `modsecurity-transaction-id`, `whitelist-source-range`",
        "shop/a: `Include /etc/custom/a.conf` is not carried",
        "shop/a: directives:1:1: SecRuleScript has no effect",
        "shop/a: other Ingresses have the host \"same.test\"",
        "shop/b: `modsecurity-snippet` is not carried, as ModSecurity is off",
        "shop/c: the policy will not be accepted: directives:1:",
        "shop/d: `enable-modsecurity` is \"yes\"",
    ] {
        assert!(notes.contains(expected), "{expected}\n{notes}");
    }
}

#[test]
fn what_blocked_still_blocks() {
    let rule = "SecRule ARGS a id:7,deny";
    let switch = "SecRule REQUEST_URI /admin id:8,ctl:ruleEngine=On";
    for (of_all, own, key, expected) in [
        (
            "SecRuleEngine Off",
            "SecRuleEngine On".to_owned(),
            "enabled",
            json!(true),
        ),
        (
            "",
            format!("SecRuleEngine On {rule}"),
            "directives",
            json!(format!("{rule}\n")),
        ),
        ("", switch.to_owned(), "shadow", json!(false)),
        (
            switch,
            "SecRuleEngine DetectionOnly".to_owned(),
            "shadow",
            Value::Null,
        ),
        (
            "",
            switch.to_owned(),
            "directives",
            json!(format!("SecRuleEngine DetectionOnly\n{switch}\n")),
        ),
        (
            switch,
            "SecRuleEngine On".to_owned(),
            "directives",
            json!("SecRuleEngine On\n"),
        ),
    ] {
        let controller = json!({"kind": "ConfigMap", "metadata": {"name": "c"}, "data": {ENABLE: "true", SNIPPET: of_all}});
        let (specs, _) = run(&format!(
            "{controller}\n{}",
            ingress("a", &["a.test"], json!({SNIPPET: own}))
        ));
        assert_eq!(specs[1][key], expected, "{of_all}; {own}");
    }
}

#[test]
fn no_two_policies_have_one_name() {
    let text = CONTROLLER.to_owned() + &ingress("web", &["a.test"], json!({ENABLE: "false"}));
    let import = import(
        &objects(&text).unwrap(),
        Some(("shop", "web")),
        &BTreeMap::new(),
    )
    .unwrap();
    let names = Vec::from_iter(import.policies.iter().map(|own| &own["metadata"]["name"]));
    assert_eq!(names, ["web", "web-routes"]);
}
