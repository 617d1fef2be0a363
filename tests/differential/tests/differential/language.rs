//! Rules as users write their own, where the CRS has no example.

use redan_differential::{Engine, Library, Message, Redan};

use crate::need;

const DENY: &str = r#"SecRule ARGS "@streq x" "id:2,phase:1,deny,tag:'own',msg:'Own'""#;

/// The rules, a target, and the refusal of both engines. `DENY` stands for that rule.
#[rustfmt::skip]
const CASES: &[(&str, &str, Option<u16>)] = &[
    ("SecDefaultAction \"phase:1,log,deny,status:406\"\nSecRule ARGS:a \"@streq x\" \"id:1,block\"", "/?a=x", Some(406)),
    ("SecRule ARGS:a \"@streq x\" \"id:1,phase:2,block\"\nSecDefaultAction \"phase:2,log,deny,status:406\"", "/?a=x", Some(406)),
    ("SecDefaultAction \"phase:1,log,deny\"\nSecAction \"id:1,nolog,setvar:tx.a=1\"", "/", None),
    ("SecRule ARGS:a \"@streq x\" \"id:1,allow\"\nDENY", "/?a=x", None),
    ("SecRule ARGS:a \"@streq x\" \"id:1,pass,ctl:ruleRemoveById=2\"\nDENY", "/?a=x", None),
    ("SecAction \"id:1,pass,initcol:ip=a\"\nSecAction \"id:3,phase:1,pass,setvar:ip.n=1\"\nSecRule IP:n \"@eq 1\" \"id:2,phase:1,deny\"", "/", Some(403)),
    ("DENY", "/?a=x", Some(403)),
    ("SecRuleRemoveById 2\nDENY", "/?a=x", None),
    ("SecRuleRemoveById 1-5\nDENY", "/?a=x", None),
    ("SecRuleRemoveByTag own\nDENY", "/?a=x", None),
    ("SecRuleRemoveByMsg \"Own\"\nDENY", "/?a=x", None),
    ("SecRuleUpdateTargetById 2 \"!ARGS:a\"\nDENY", "/?a=x", None),
    ("SecRuleUpdateTargetByTag own \"!ARGS:a\"\nDENY", "/?b=x", Some(403)),
    ("SecRuleUpdateActionById 2 \"pass\"\nDENY", "/?a=x", None),
    ("SecRule REQUEST_URI \"@contains a+b\" \"id:1,phase:1,deny\"", "/?q=a+b", Some(403)),
    ("SecRule REQUEST_URI \"@contains a b\" \"id:1,phase:1,deny\"", "/?q=a+b", None),
    ("SecRule REQUEST_URI \"@contains a b\" \"id:1,phase:1,deny\"", "/?q=a%20b", Some(403)),
    ("SecRule REQUEST_BODY \"!@contains token\" \"id:1,phase:2,deny\"", "/", Some(403)),
    ("SecRule REQUEST_BODY \"@rx ^$\" \"id:1,phase:2,deny\"", "/", Some(403)),
    ("SecRule QUERY_STRING \"!@contains token\" \"id:1,phase:1,deny\"", "/", Some(403)),
    ("SecRule AUTH_TYPE \"!@streq Bearer\" \"id:1,phase:1,deny\"", "/", Some(403)),
    ("SecRule SESSIONID \"!@rx .\" \"id:1,phase:1,deny\"", "/", Some(403)),
    ("SecRule ARGS \"!@contains token\" \"id:1,phase:2,deny\"", "/", None),
];

#[test]
fn small_rule_files_get_the_verdicts_of_libmodsecurity() {
    let Some(library) = need(Library::get()) else {
        return;
    };
    for &(rules, target, expected) in CASES {
        let rules = format!(
            "SecRuleEngine On\nSecRequestBodyAccess On\n{}\n",
            rules.replace("DENY", DENY)
        );
        let message = Message {
            method: "POST".into(),
            target: target.into(),
            ..Message::default()
        };
        let ours = Redan::with_rules(&rules).unwrap().judge(&message).refused;
        let theirs = library.load(&rules).unwrap().judge(&message).refused;
        assert_eq!((ours, theirs), (expected, expected), "{rules}");
    }
}
