//! The manual's pages, their fenced blocks, and the command lines in those. The program's own unit
//! tests include this file too.

use std::fs;
use std::path::{Path, PathBuf};

pub struct Page {
    /// From the repository's root.
    pub name: String,
    /// The lines outside blocks.
    pub prose: Vec<String>,
    pub blocks: Vec<Block>,
}

pub struct Block {
    pub page: String,
    /// `PAGE:LINE`
    pub place: String,
    pub language: String,
    pub text: String,
}

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The pages outside `docs`.
const OTHERS: [&str; 7] = [
    "CHANGELOG.md",
    "README.md",
    "benchmarks/README.md",
    "cache-filter/README.md",
    "control-plane/README.md",
    "tests/README.md",
    "waf-filter/README.md",
];

/// The names of the pages at or below a path.
fn names_under(path: String) -> Vec<String> {
    match fs::read_dir(root().join(&path)) {
        Ok(entries) => entries
            .map(|entry| format!("{path}/{}", entry.unwrap().file_name().display()))
            .flat_map(names_under)
            .collect(),
        Err(_) if path.ends_with(".md") => vec![path],
        Err(_) => Vec::new(),
    }
}

pub fn pages() -> Vec<Page> {
    let mut names = names_under("docs".to_owned());
    names.extend(OTHERS.map(str::to_owned));
    names.sort();
    names.iter().map(|name| page(name)).collect()
}

pub fn page(name: &str) -> Page {
    let text = fs::read_to_string(root().join(name)).unwrap();
    let (mut prose, mut blocks) = (Vec::new(), Vec::new());
    let mut lines = text.lines().zip(1..);
    while let Some((line, number)) = lines.next() {
        let opening = line.trim_start();
        let Some(fence) = ["```", "~~~"].into_iter().find(|f| opening.starts_with(f)) else {
            prose.push(line.to_owned());
            continue;
        };
        let indent = line.len() - opening.len();
        let inside = lines.by_ref().take_while(|(line, _)| line.trim() != fence);
        blocks.push(Block {
            page: name.to_owned(),
            place: format!("{name}:{number}"),
            language: opening[fence.len()..].to_owned(),
            text: inside
                .flat_map(|(line, _)| [line.get(indent..).unwrap_or(""), "\n"])
                .collect(),
        });
    }
    Page {
        name: name.to_owned(),
        prose,
        blocks,
    }
}

/// There is at least one.
pub fn blocks(language: &str) -> Vec<Block> {
    let all = pages().into_iter().flat_map(|page| page.blocks);
    let found: Vec<_> = all.filter(|block| block.language == language).collect();
    assert!(!found.is_empty(), "no block in {language}");
    found
}

impl Block {
    /// The arguments of each call of a program: at the start of a command, or after `--`.
    pub fn calls(&self, program: &str) -> Vec<Vec<String>> {
        let is_it = |word: &String| word.rsplit('/').next() == Some(program);
        let is_prefix = |word: &&String| {
            word.contains('=') || ["sudo", "do", "scripts/with-envoy.sh"].contains(&word.as_str())
        };
        let call = |words: Vec<String>| {
            let first = words.iter().take_while(is_prefix).count();
            let nested = words.iter().position(|word| word == "--").map(|at| at + 1);
            let mut starts = [first].into_iter().chain(nested);
            let start = starts.find(|at| words.get(*at).is_some_and(is_it))?;
            Some(words[start + 1..].to_vec())
        };
        commands(&self.text).into_iter().filter_map(call).collect()
    }
}

/// Splits as much of the shell's language as the manual uses. Redirections are left out, and
/// variables that the script sets are expanded.
fn commands(script: &str) -> Vec<Vec<String>> {
    let mut script = script.replace("\\\n", " ");
    for line in script.clone().lines() {
        if let Some((name, value)) = line
            .strip_suffix('"')
            .and_then(|line| line.split_once("=\""))
        {
            script = script.replace(&format!("${name}"), value);
        }
    }
    let script = script.replace("\"$(", "(").replace(")\"", ")");
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), None::<String>);
    let (mut characters, mut redirected) = (script.chars(), false);
    while let Some(character) = characters.next() {
        match character {
            '\'' | '"' => (word.get_or_insert_default())
                .extend(characters.by_ref().take_while(|c| *c != character)),
            '#' if word.is_none() => {
                characters.by_ref().find(|c| *c == '\n');
                commands.push(std::mem::take(&mut words));
            }
            ' ' | '\n' | ';' | '|' | '&' | '(' | ')' | '<' | '>' => {
                if let Some(word) = word.take()
                    && !std::mem::take(&mut redirected)
                {
                    words.push(word);
                }
                match character {
                    ' ' => {}
                    '<' | '>' => redirected = true,
                    _ => commands.push(std::mem::take(&mut words)),
                }
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    commands
}
