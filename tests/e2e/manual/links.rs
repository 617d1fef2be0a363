//! Relative links, their anchors, and the functions that they name.

use std::fs;

use super::pages::{Page, page, pages, root};

/// As GitHub makes them.
fn anchors(page: &Page) -> Vec<String> {
    let mut anchors = Vec::new();
    for heading in page.prose.iter().filter(|line| line.starts_with('#')) {
        let title = heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        let plain = title.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "");
        let numbered = (1..).map(|number| format!("{plain}-{number}"));
        let mut choices = [plain.clone()].into_iter().chain(numbered);
        anchors.push(choices.find(|anchor| !anchors.contains(anchor)).unwrap());
    }
    anchors
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let (mut count, mut broken) = (0, Vec::new());
    for from in pages() {
        let folder = from.name.rsplit_once('/').map_or(".", |(folder, _)| folder);
        let without_code = |line: &String| line.split('`').step_by(2).collect::<String>();
        let prose: String = from.prose.iter().map(without_code).collect();
        let targets = prose
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let name = match file {
                "" => from.name.clone(),
                _ => format!("{folder}/{file}"),
            };
            let resolves = root().join(&name).exists()
                && (anchor.is_empty() || anchors(&page(&name)).iter().any(|a| a == anchor));
            if !resolves {
                broken.push(format!("{}: {target}", from.name));
            }
            count += 1;
        }
    }
    assert!(broken.is_empty() && count > 100, "of {count}: {broken:#?}");
}

#[test]
fn the_table_of_contents_lists_every_page() {
    let contents = page("docs/README.md").prose.concat();
    for Page { name, .. } in pages() {
        let target = name.strip_prefix("docs/").filter(|to| *to != "README.md");
        let is_listed = target.is_none_or(|to| contents.contains(&format!("]({to})")));
        assert!(is_listed, "{name}");
    }
}

/// The name and the target of each link whose text is a function's name and whose target is Rust.
fn function_links(line: &str) -> impl Iterator<Item = (&str, &str)> {
    line.split("[`").skip(1).filter_map(|rest| {
        let (name, rest) = rest.split_once("`](")?;
        let (target, _) = rest.split_once(')')?;
        let is_snake_case = name
            .chars()
            .all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'));
        let is_source = target.ends_with(".rs") && !target.contains("://");
        (is_snake_case && is_source).then_some((name, target))
    })
}

#[test]
fn every_linked_function_is_in_its_file() {
    let (mut count, mut missing) = (0, Vec::new());
    for from in pages() {
        let folder = from.name.rsplit_once('/').map_or(".", |(folder, _)| folder);
        for line in &from.prose {
            for (name, target) in function_links(line) {
                let source = fs::read_to_string(root().join(folder).join(target));
                if !source.is_ok_and(|text| text.contains(&format!("fn {name}("))) {
                    missing.push(format!("{}: {name} in {target}", from.name));
                }
                count += 1;
            }
        }
    }
    assert!(missing.is_empty() && count > 40, "of {count}: {missing:#?}");
}
