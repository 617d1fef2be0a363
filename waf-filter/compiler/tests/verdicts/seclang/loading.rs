//! Files as users write them, and what is said about wrong ones.

use redan_compiler::compile;
use serde_json::json;

use super::{Rules, get, policy};

#[test]
fn includes_globs_and_data_files_load_in_order_however_they_were_saved() {
    let files = [
        (
            "main.conf",
            "# a path such as C:\\\nSecAction id:1\nInclude r/*.conf\nIncludeOptional none/*.conf",
        ),
        (
            "r/b.conf",
            "secrule args \\\n  \"@PMFROMFILE words.data\" \\ \n  \"ID:'3', \\\n  T:lowerCase\"\n",
        ),
        ("r/a.conf", "\n\n  SecAction 'id:2'"),
        ("r/.#a.conf", "an editor's lock file"),
        ("r/words.data", "# words\n\nBad Word\n"),
    ];
    for save in [
        |text: &str| text.to_owned(),
        |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n")),
    ] {
        let mut policy = policy("", json!({ "directives": ["SecAction id:4"] }));
        policy.files = files
            .iter()
            .map(|(name, text)| (name.to_string(), save(text)))
            .collect();
        assert_eq!(
            Rules::of(&policy).verdict(&get("/?a=a+bad+word")),
            "1 2 3 4"
        );
    }
}

#[test]
fn a_fault_has_its_line_its_place_and_its_cause() {
    for (text, line, marked, cause) in [
        (
            "\nSecRul ARGS a id:1",
            2,
            "SecRul",
            "did you mean \"SecRule\"?",
        ),
        ("SecRule ARGZ a id:1", 1, "ARGZ", "did you mean \"ARGS\"?"),
        (
            "SecRule ARGS @contians id:1",
            1,
            "contians",
            "did you mean \"contains\"?",
        ),
        (
            "SecRule ARGS a \"id:1,\\\n  t:lowercas\"",
            2,
            "lowercas",
            "unknown transformation",
        ),
        ("SecRule ARGS a \"id:1,\n  deny\"", 1, "\"", "not closed"),
        (
            "SecRule ARGS a \"id:1,msg:'x' deny\"",
            1,
            "deny",
            "a comma is missing",
        ),
        ("SecRule ARGS @rx a id:1", 1, "id:1", "needs quotes"),
        ("SecRule ARGS ab)c id:1", 1, ")", "bad regular expression"),
        ("SecRule ARGS a deny", 1, "SecRule", "no id"),
        (
            "SecAction id:1\nSecAction id:1",
            2,
            "1",
            "main.conf on line 1",
        ),
        ("SecRule ARGS a id:1,chain", 1, "chain", "no rule follows"),
        (
            "SecRule ARGS \"@pmf gone.data\" id:1",
            1,
            "gone.data",
            "cannot read",
        ),
        (
            "Include main.conf",
            1,
            "main.conf",
            "does it include itself?",
        ),
        ("SecAction id:1,setvar:a=1", 1, "a", "such as tx.name"),
        (
            "SecRequestBodyLimit 0",
            1,
            "0",
            "every body would be too large",
        ),
        ("SecResponseBodyLimit 0", 1, "0", "every response"),
        ("SecCollectionTimeout 0", 1, "0", "would keep nothing"),
        (
            "<IfModule security2_module>\n</IfModule>",
            1,
            "<IfModule",
            "remove this line",
        ),
        (
            "<VirtualHost *:80>\nSecRuleEngine Off\n</VirtualHost>",
            1,
            "<VirtualHost",
            "its names in hosts",
        ),
        (
            "<If \"true\">\nSecRuleEngine Off\n</If>",
            1,
            "<If",
            "a copy of the profile",
        ),
    ] {
        let problem = compile(&policy(text, json!({}))).unwrap_err();
        let place = problem.source.as_ref().unwrap();
        assert_eq!(
            (place.line, &place.text[place.marked.clone()]),
            (line, marked),
            "{problem}"
        );
        assert!(problem.message.contains(cause), "{problem}");
    }
}

#[test]
fn what_cannot_work_or_has_no_effect_is_named_and_never_matches() {
    for (text, marked) in [
        ("SecRule ARGS a id:1,nolog,exec:/bin/true", "exec"),
        ("SecRuleScript x.lua id:1", "SecRuleScript"),
        (
            "SecAction id:1,deny,chain\nSecRuleScript x.lua",
            "SecRuleScript",
        ),
        ("SecRxPreFilter Off", "SecRxPreFilter"),
        ("SecRule REMOTE_ADDR \"!@rbl rbl.test\" id:1", "rbl"),
        ("SecRule ARGS \"@inspectFile x\" id:1", "inspectFile"),
        ("SecRule GEO:COUNTRY_CODE !@streq id:1", "GEO"),
        ("SecAuditLog /var/log/x", "SecAuditLog"),
        ("SecRuleRemoveById 6\nSecAction id:5,nolog", "6"),
        (
            "SecRule IP:n 1 id:1,phase:1\nSecAction id:2,phase:1,nolog,initcol:ip=a",
            "SecRule",
        ),
        (
            "SecAction id:1,phase:1,nolog,setvar:ip.n=+1\nSecAction id:2,phase:2,nolog,initcol:ip=a",
            "SecAction",
        ),
        (
            "SecRule IP:n 1 id:1,phase:2\nSecRule TX:unset 1 id:2,phase:1,initcol:ip=a",
            "SecRule",
        ),
        (
            "SecRule &REQUEST_HEADERS:User-Agent \"@gt 1\" id:1",
            "SecRule",
        ),
        ("SecRule REQUEST_HEADERS:Connection close id:1", "SecRule"),
        ("SecAction id:1,nolog,initcol:ip=a,expirevar:ip.n=1h", "1h"),
        ("SecUploadFileLimit 0", "0"),
        ("SecRule ARGS_POST a id:1,phase:1", "SecRule"),
        ("SecAction id:1,nolog,skipAfter:END", "END"),
        ("SecAction id:1,nolog,ctl:ruleRemoveById=7", "SecAction"),
        (
            "SecAction id:1,nolog,ctl:ruleRemoveTargetById=2;ARGS_GET:a\nSecRule ARGS b id:2",
            "SecAction",
        ),
        ("SecRule ARGS|!ARGS_GET:a b id:1", "ARGS_GET"),
        ("SecAction id:1,nolog,setvar:ip.n=+1", "SecAction"),
        (
            "SecAction id:1,nolog,phase:2,ctl:requestBodyProcessor=XML",
            "SecAction",
        ),
        ("SecRule RESPONSE_STATUS . id:1,phase:2", "SecRule"),
    ] {
        let policy = policy(text, json!({}));
        let [warning] = compile(&policy).unwrap().warnings.try_into().unwrap();
        let place = warning.source.unwrap();
        let line = 1 + usize::from(text.contains("chain"));
        assert_eq!((place.line, &place.text[place.marked]), (line, marked));
        assert_eq!(Rules::of(&policy).verdict(&get("/?a=a")), "");
    }
}

#[test]
fn the_rule_proposed_for_an_apache_section_keeps_its_scope() {
    for (tag, inside) in [
        ("Location \"/v2\"", "SecRuleEngine Off"),
        ("location /v2", "SecRuleRemoveById 7 1"),
        ("LocationMatch \"^/v2(/|$)\"", "SecRuleEngine DetectionOnly"),
    ] {
        let section = format!("<{tag}>\n  {inside}\n</Location>\nSecAction id:9");
        let message = compile(&policy(&section, json!({}))).unwrap_err().message;
        let proposed = &message[message.find("SecRule ").unwrap()..];
        let rules = Rules::new(&format!("{proposed}\nSecAction id:1,phase:2,deny"));
        let refused = ["/v2", "/v2/a", "/v2x", "/", "/v2/../a"]
            .map(|path| rules.run(&get(path)).is_decided());
        assert_eq!(refused, [false, false, true, true, true], "{message}");
    }
}

#[test]
fn an_empty_file_is_named_and_one_of_comments_is_not() {
    let warnings = |text| compile(&policy(text, json!({}))).unwrap().warnings;
    assert_eq!(
        warnings("\u{feff}\r\n")[0].message,
        "\"main.conf\" is empty"
    );
    assert_eq!(warnings("# Your exclusions go here.\n"), []);
}

#[test]
fn includes_cannot_multiply_without_bound() {
    let compile = |levels: usize| {
        let file = |level| {
            (
                format!("{level}.conf"),
                format!("Include {}.conf\n", level + 1).repeat(10),
            )
        };
        let last = (format!("{levels}.conf"), "SecMarker END".to_owned());
        let files = std::collections::BTreeMap::from_iter((0..levels).map(file).chain([last]));
        let policy =
            serde_json::json!({"profiles": {"default": {"rules": "0.conf"}}, "files": files});
        redan_compiler::compile(&serde_json::from_value(policy).unwrap()).map(drop)
    };
    compile(3).unwrap();
    assert!(
        compile(12)
            .unwrap_err()
            .message
            .contains("included too often")
    );
}
