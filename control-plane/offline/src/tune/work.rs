//! From the request that was recorded to the kind of work that it stands for, so that an exclusion
//! also holds for the next repository, post or notebook.

use redan_engine::exclusion::ATTACKS;

use super::paths::{ANY, REST};

/// Words by which applications name what a request does. Any other step may be a user's own name
/// for something, so a word that is missing here only makes a pattern wider.
#[rustfmt::skip]
const ACTIONS: [&str; 66] = [
    "_preview", "add", "admin", "api", "articles", "attachments", "autosaves", "batch", "cards",
    "comment", "comments", "commits", "compare", "content", "create", "dashboards", "delete",
    "discussions", "drafts", "ds", "edit", "entries", "explore", "gists", "graphql", "hooks",
    "import", "issues", "items", "login", "markdown", "markup", "media", "merge_requests",
    "messages", "milestones", "new", "pages", "post", "posts", "preview", "projects", "pull",
    "pulls", "query", "releases", "reply", "repos", "reviews", "save", "search", "sessions",
    "settings", "snippets", "submit", "templates", "threads", "tickets", "topics", "update",
    "upload", "users", "wp", "wp-admin", "wp-json", "-",
];

/// After these comes the path of a file, at any depth.
#[rustfmt::skip]
const FOLDERS: [&str; 16] = [
    "_delete", "_edit", "_new", "_upload", "blame", "blob", "contents", "dav", "files", "notebooks",
    "raw", "src", "tree", "tree-view", "webdav", "wiki",
];

/// Fields that hold what an author writes, which can quote any kind of attack.
#[rustfmt::skip]
const AUTHORED: [&str; 20] = [
    "body", "code", "comment", "content", "contents", "description", "diff", "excerpt", "html",
    "markdown", "message", "note", "notes", "patch", "raw", "script", "snippet", "source", "text",
    "traceback",
];

/// Lists of the parts of a document. One part has code, the next a table or a program's output.
const PARTS: [&str; 4] = ["blocks", "cells", "ops", "paragraphs"];

/// The whole document, if the field is inside one.
pub fn field_pattern(field: String) -> String {
    let end_of = |list| {
        let start = [':', '.'].map(|before| field.find(&format!("{before}{list}.*.")));
        Some(start.into_iter().flatten().next()? + str::len(list) + ":.*".len())
    };
    match PARTS.into_iter().filter_map(end_of).min() {
        Some(end) if field.starts_with("json:") => field[..end].to_owned(),
        _ => field,
    }
}

/// `route` is the name of the request's route, whose own steps stay.
pub fn path_pattern(path: &str, route: &str, field: Option<&str>) -> String {
    let steps = Vec::from_iter(path.split('/').skip(1));
    // Only among a user's files does one odd name stand for others.
    let is_odd_name = field == Some("path") && !steps.iter().any(|step| FOLDERS.contains(step));
    if is_odd_name || matches!(steps[..], [_] | [_, ""]) {
        return path.to_owned();
    }
    let mut is_resource = false;
    let mut of_route = route.split('/').skip(1);
    let mut pattern = Vec::new();
    for &step in &steps {
        let is_routed = of_route
            .next()
            .is_some_and(|own| own.eq_ignore_ascii_case(step));
        if FOLDERS.contains(&step) {
            pattern.extend([step, REST]);
            break;
        }
        let stays = is_routed || is_resource || is_action(step) || ["", REST].contains(&step);
        is_resource = step == "api" || is_version(step);
        pattern.push(if stays { step } else { ANY });
    }
    // With nothing to go by, the first step names the part of the site.
    if let [first, _, ..] = steps[..]
        && pattern.iter().all(|step| [ANY, REST, ""].contains(step))
    {
        pattern = vec![first, REST];
    }
    format!("/{}", pattern.join("/"))
}

fn is_version(step: &str) -> bool {
    step.strip_prefix('v')
        .is_some_and(|n| n.parse::<u8>().is_ok())
}

fn is_action(step: &str) -> bool {
    let is_script = [".php", ".jsp", ".aspx", ".cgi"]
        .iter()
        .any(|end| step.ends_with(end));
    ACTIONS.contains(&step) || is_version(step) || is_script
}

/// What to exclude from `field`, in which these rules have matched, each with its category.
pub fn rules(field: Option<&str>, matched: &[(&str, &str)]) -> Vec<String> {
    let ids = || Vec::from_iter(matched.iter().map(|(rule, _)| rule.to_string()));
    let (place, name) = match field.unwrap_or_default().split_once(':') {
        Some((place @ ("query" | "form" | "json" | "xml" | "cookie"), name)) if name != "*" => {
            (place, name)
        }
        None if field == Some("body") => ("form", "body"),
        _ => return ids(),
    };
    // These hold rules that have nothing in common.
    let is_mixed =
        |category| ["", "gate", "seclang", "attack-protocol", "attack-generic"].contains(&category);
    let kinds =
        (matched.iter()).map(|&(rule, category)| if is_mixed(category) { rule } else { category });
    let mut kinds = Vec::from_iter(kinds.map(str::to_owned));
    kinds.sort();
    kinds.dedup();
    let mut words = name.rsplit(|c: char| !c.is_ascii_alphabetic());
    let last = words
        .find(|word| !word.is_empty())
        .unwrap_or_default()
        .to_ascii_lowercase();
    let is_document = name.ends_with(".*") && PARTS.contains(&last.as_str());
    if matches!(place, "query" | "cookie") || !(is_document || AUTHORED.contains(&last.as_str())) {
        return kinds;
    }
    // The user's own checks are no attacks.
    kinds.retain(|kind| matches!(kind.as_str(), "deny-pattern" | "entropy"));
    kinds.insert(0, ATTACKS.to_owned());
    kinds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_own_names_become_parameters() {
        for (path, route, pattern) in [
            ("/ann/shop/issues/new", "/{*rest}", "/{id}/{id}/issues/new"),
            (
                "/git/ann/shop/_new/main",
                "/git/{*rest}",
                "/git/{id}/{id}/_new/{*rest}",
            ),
            ("/api/contents/a.ipynb", "/{*rest}", "/api/contents/{*rest}"),
            (
                "/wp-json/wp/v2/posts/7",
                "/{*rest}",
                "/wp-json/wp/v2/posts/{id}",
            ),
            ("/share/a/b.txt", "/{*rest}", "/share/{*rest}"),
            ("/contact-us", "/{*rest}", "/contact-us"),
            ("/api/notes/7", "/{*rest}", "/api/notes/{id}"),
            ("/", "/{*rest}", "/"),
        ] {
            assert_eq!(path_pattern(path, route, None), pattern);
        }
        let of_name = |path| path_pattern(path, "/{*rest}", Some("path"));
        assert_eq!(of_name("/app/.env"), "/app/.env");
        assert_eq!(of_name("/ann/shop/src/.env"), "/{id}/{id}/src/{*rest}");
    }

    #[test]
    fn only_authored_text_is_let_off_from_all_attacks() {
        let matched = [("sql-union", "sql"), ("sql-probe", "sql")];
        assert_eq!(rules(Some("json:cells.*.source"), &matched), ["attacks"]);
        let notebook = field_pattern("json:content.cells.*.outputs.*.data.*".into());
        assert_eq!(notebook, "json:content.cells.*");
        assert_eq!(rules(Some(&notebook), &matched), ["attacks"]);
        assert_eq!(rules(Some("form:user_name"), &matched), ["sql"]);
        assert_eq!(rules(Some("query:text"), &matched), ["sql"]);
        assert_eq!(rules(Some("form:*"), &matched), ["sql-union", "sql-probe"]);
    }
}
