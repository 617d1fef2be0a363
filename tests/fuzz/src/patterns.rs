//! A PCRE pattern and a text. The quick tests that stand in for a search agree with the search.

use redan_engine::matching::Pattern;

use crate::input::{joined, sections};

pub fn check(input: &[u8]) -> bool {
    let [source, text] = sections(input);
    let Some(pattern) = (Pattern::from_pcre(source).ok()).filter(|p| p.validate().is_ok()) else {
        return false;
    };
    let found = pattern.find(text);
    let mut groups = Vec::new();
    assert_eq!(pattern.captures(text, &mut groups), found.is_some());
    for group in groups.into_iter().flatten() {
        assert!(text.get(group).is_some(), "a group is outside the text");
    }
    // A search that uses up its budget counts as a match, whatever the text holds.
    if !pattern.backtracks() {
        assert_eq!(pattern.is_match(text), found.is_some());
    }
    let outline = Pattern::new(pattern.outline().to_owned());
    if pattern.is_match(text) && outline.validate().is_ok() {
        assert!(outline.is_match(text), "the screen would hide a match");
    }
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    let pairs = [
        (r"(?i)\bunion\s+(?:all\s+)?select\b", "1 UNION  select 2"),
        (r"^[^\x00-\x1f[:punct:]]{2,5}?$", "tea"),
        (r"(?<word>\w+)\s\k<word>(a|b)\g{-1}", "so soaa"),
        (r"(?<=a|bc)d(?!e)(?=f)", "bcdf"),
        (r"(?>a+)b*+\Qc.\E\z", "aabc."),
        (r"(?xms) a \# b . ^ c # why", "a#b\nc"),
        (r"\A\x{41}\101\cA\h\R\N\B[\d-z]\Z", "AA\x01 \r\nab"),
        (r"(a)?(?:(b)|(c))*(?#note)(?-i:d){0,}", "abcd"),
    ];
    Vec::from(pairs.map(|(pattern, text)| joined(&[pattern.as_bytes(), text.as_bytes()])))
}
