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
        ("SecRule REMOTE_ADDR \"!@rbl rbl.test\" id:1", "rbl"),
        ("SecRule ARGS \"@inspectFile x\" id:1", "inspectFile"),
        ("SecRule GEO:COUNTRY_CODE !@streq id:1", "GEO"),
        ("SecAuditLog /var/log/x", "SecAuditLog"),
        ("SecRuleRemoveById 5\nSecAction id:5,nolog", "5"),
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
        assert_eq!((place.line, &place.text[place.marked]), (1, marked));
        assert_eq!(Rules::of(&policy).verdict(&get("/?a=a")), "");
    }
}
