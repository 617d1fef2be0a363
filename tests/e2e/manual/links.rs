//! Relative links and their anchors.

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
