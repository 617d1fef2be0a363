//! Rules that name no phase keep the effect that they have in ModSecurity 2, and that in 3.

use super::{Case, Rules, get, post};

fn form(body: &str) -> Case<'_> {
    post("application/x-www-form-urlencoded", body)
}

#[test]
fn an_argument_gets_one_verdict_in_the_query_and_in_the_body() {
    for (text, refusal) in [
        ("SecRule ARGS:a ^x$ id:2,deny", 403),
        (
            "SecDefaultAction phase:1,log,deny,status:401\nSecRule ARGS:a ^x$ id:2,block",
            401,
        ),
        (
            "SecDefaultAction phase:2,log,deny,status:402\nSecRule ARGS:a ^x$ id:2,block",
            402,
        ),
        (
            "SecRule ARGS:a ^x$ id:2,block\nSecDefaultAction phase:2,log,deny,status:402",
            402,
        ),
        (
            "SecRule ARGS:a ^x$ id:1,setvar:tx.n=+5\nSecRule TX:n \"@ge 5\" id:2,deny",
            403,
        ),
        (
            "SecRule ARGS:a ^x$ id:1,setvar:tx.n=+5\nSecAction id:2,phase:1,setvar:tx.n=0\nSecRule TX:n \"@ge 5\" id:3,phase:2,deny",
            403,
        ),
        (
            "SecRule ARGS:a ^x$ id:1,deny\nSecRule REQUEST_URI ^/ id:2,allow\nSecAction id:3,deny",
            403,
        ),
        (
            "SecRule ARGS:a ^x$ id:1,deny\nSecAction id:2,ctl:ruleEngine=Off\nSecAction id:3,phase:1,deny",
            403,
        ),
        ("SecRule ARGS:a ^y$ id:1,allow\nSecAction id:2,deny", 403),
        ("SecRule ARGS:a ^y$ id:1,skip:1\nSecAction id:2,deny", 403),
        (
            "SecRule ARGS:a ^y$ id:1,setvar:tx.ok=1\nSecRule &TX:ok \"@eq 0\" id:2,deny",
            403,
        ),
        (
            "SecRule ARGS:a ^x$ id:1,setvar:tx.n=+5\nSecRule &TX:n \"@eq 0\" id:2,allow\nSecAction id:3,deny",
            403,
        ),
    ] {
        let rules = Rules::new(text);
        let statuses = [get("/?a=x"), form("a=x"), get("/?a=y"), form("a=y")]
            .map(|case| rules.run(&case).status());
        assert_eq!(
            statuses,
            [Some(refusal), Some(refusal), None, None],
            "{text}"
        );
    }
}

#[test]
fn it_acts_before_the_rules_of_phase_one_that_follow_it() {
    for (first, expected) in [
        ("SecRule ARGS:a x id:1,nolog,allow", ""),
        (
            "SecRule REMOTE_ADDR \"@ipMatch 127.0.0.1\" id:1,nolog,allow",
            "",
        ),
        ("SecRule ARGS:a x id:1,nolog,ctl:ruleRemoveById=9", ""),
        ("SecAction id:1,nolog,skipAfter:END", ""),
        ("SecRule ARGS:a x id:1,deny,status:401", "1 -> 401"),
        (
            "SecAction id:1,nolog,initcol:ip=a,setvar:ip.n=+1\nSecRule IP:n 1 id:2,phase:1,deny",
            "2 -> 403",
        ),
        (
            "SecRule ARGS:a x id:1,nolog,setvar:tx.n=+1\nSecRule TX:n 1 id:2,phase:1,deny",
            "2 -> 403",
        ),
    ] {
        let rules = Rules::new(&format!(
            "{first}\nSecAction id:9,phase:1,deny\nSecMarker END"
        ));
        assert_eq!(rules.verdict(&get("/?a=x")), expected, "{first}");
    }
}

#[test]
fn each_match_counts_once() {
    let case = Case {
        target: "/?a=x",
        ..form("a=x")
    };
    for reader in ["", "SecRule TX:a 9 id:3,phase:1,deny"] {
        let rules = Rules::new(&format!(
            "SecRule ARGS x id:1,setvar:tx.a=+1\nSecAction id:2,setvar:tx.b=+1,skip:0\n{reader}"
        ));
        assert_eq!(
            ["a", "b"].map(|name| rules.variable(&case, name)),
            ["2", "1"],
            "{reader}"
        );
    }
}

#[test]
fn what_the_body_brings_is_not_missed_before_it_comes() {
    let rules = Rules::new("SecRule &ARGS:token \"@eq 0\" id:1,deny");
    assert_eq!(
        [form("token=1"), form("a=1")].map(|case| rules.verdict(&case)),
        ["", "1 -> 403"]
    );
}

#[test]
fn one_about_the_response_takes_the_phase_of_its_defaults() {
    let rules = Rules::new("SecDefaultAction phase:3,deny\nSecRule RESPONSE_STATUS 200 id:1,block");
    assert_eq!(rules.verdict(&get("/")), "1 -> 403");
}
