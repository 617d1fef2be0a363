//! What to write in place of one of Apache's sections, such as `<Location>`.

use super::syntax::Directive;
use crate::Problem;

/// `inside` are the directives after the opening tag.
pub fn advice(tag: &Directive, inside: &[Directive]) -> Problem {
    let name = tag
        .name
        .text()
        .trim_matches(['<', '>'])
        .to_ascii_lowercase();
    let words = tag
        .arguments
        .iter()
        .map(|word| word.text().trim_end_matches('>'));
    let arguments = Vec::from_iter(words.filter(|text| !text.is_empty()));
    let own_profile = |route: &str| {
        format!("move its directives to a copy of the profile, for a [[route]] with {route}")
    };
    let or_rule = |pattern: &str| match controls(inside) {
        Some(controls) => format!(
            "; or remove it, and put this before the other rules, with an id that is free: \
             SecRule REQUEST_FILENAME \"@rx {pattern}\" \"id:1000,phase:1,pass,nolog,t:none,t:normalizePath,{controls}\""
        ),
        None => String::new(),
    };
    let advice = match (name.as_str(), arguments.as_slice()) {
        ("ifmodule", ["security2_module" | "mod_security2.c" | "security3_module"]) => {
            return (tag.name).problem("Apache's sections are not read, and this one always applies; remove this line and the one that closes it");
        }
        _ if name.starts_with('/') => {
            return tag
                .name
                .problem("this closes a section that was not opened");
        }
        ("location", [path]) if path.starts_with('/') && !path.contains(['*', '?', '[']) => {
            let stem = path.trim_end_matches('/');
            let end = if path.ends_with('/') { "/" } else { "(?:/|$)" };
            own_profile(&format!("path = \"{stem}/{{*rest}}\""))
                + &or_rule(&format!("^{}{end}", regex_syntax::escape(stem)))
        }
        ("location", ["~", pattern]) | ("locationmatch", [pattern]) => {
            own_profile("the same paths") + &or_rule(pattern)
        }
        ("virtualhost", _) => own_profile("its names in hosts"),
        _ => own_profile("the same requests"),
    };
    tag.name.problem(format!(
        "Apache's sections are not read, and without its tags this one would apply to every request; {advice}"
    ))
}

/// The actions that do for one request what the section does, if there are such.
fn controls(inside: &[Directive]) -> Option<String> {
    let mut controls = Vec::new();
    for directive in inside
        .iter()
        .take_while(|own| !own.name.text().starts_with("</"))
    {
        let name = directive.name.text().to_ascii_lowercase();
        let setting = match name.as_str() {
            "secruleengine" => "ruleEngine",
            "secrequestbodyaccess" => "requestBodyAccess",
            "secresponsebodyaccess" => "responseBodyAccess",
            "secruleremovebyid" => "ruleRemoveById",
            _ => return None,
        };
        let values = directive
            .arguments
            .iter()
            .flat_map(|word| word.text().split([' ', ',']));
        controls.extend(
            values
                .filter(|value| !value.is_empty())
                .map(|value| format!("ctl:{setting}={value}")),
        );
    }
    (!controls.is_empty()).then(|| controls.join(","))
}
