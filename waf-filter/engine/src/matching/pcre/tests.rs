use fastrand::Rng;

use super::{Backtracker, Program, parse};
use crate::matching::Pattern;

fn pcre(source: &str) -> Pattern {
    let pattern = Pattern::from_pcre(source.as_bytes()).unwrap();
    assert_eq!(pattern.validate(), Ok(()), "{source}");
    pattern
}

#[test]
fn patterns_mean_what_they_mean_in_pcre() {
    // A pattern, a text that it matches, and one that it does not.
    let cases: &[(&str, &[u8], &[u8])] = &[
        (r"^\x{c2}$", b"\xc2", "\u{c2}".as_bytes()),
        ("^[é]$", b"\xa9", "é".as_bytes()),
        (r"^a.b$", b"a\nb", b"a\nb\n"),
        (r"(?-s)a.b", b"a-b", b"a\nb"),
        (r"(?m)^b$", b"a\nb\nc", b"ab"),
        (r"(?m)^$", b"a\n\n", b"a\n"),
        (r"a\Z", b"a\n", b"a\n\n"),
        (r"^{a{,2}}", b"{a{,2}}", b"{aa}"),
        (r"^[][a&&b~~+--]+$", b"][&~,", b"c"),
        (r"^[\w-.]+$", b"a-.", b"a,"),
        (r#"\<\"\_\>"#, b"<\"_>", b"\"_"),
        (r"\101\0\e\cJ\h\v", b"A\0\x1b\n\xa0\x85", b"A"),
        (r"^\Qa.(\E+$", b"a.((", b"ab("),
        (r"^\R\n", b"\n\n", b"\r\n"),
        (r"[[:^alpha:][:upper:]]", b"A", b"a"),
        (r"(?i)[^a]", b"b", b"A"),
        ("(?x) a (?#b) + # c\n [ ]", b"aa ", b"aa"),
        (r"(a(?i)b|c)d", b"Cd", b"cD"),
        (r"a++[ab]", b"aab", b"aaa"),
        (r"^(?>a|ab)c", b"ac", b"abc"),
        (r"(?<!ab|c)d(?=e)", b"bde", b"abde cde d"),
        (r"(?i)(?<w>\w+)=\k<w>\b", b"ab=AB", b"ab=abc"),
        (r"^(a)?b\1", b"aba", b"b"),
    ];
    for (source, matching, other) in cases {
        let pattern = pcre(source);
        assert!(pattern.is_match(matching), "{source}");
        assert!(!pattern.is_match(other), "{source}");
        let outline = Pattern::new(pattern.outline().into());
        assert!(outline.is_match(matching), "{source}");
    }
}

#[test]
fn faults_and_unsupported_features_are_located() {
    for (source, offset) in [
        ("ab(c", 2),
        ("ab)", 2),
        ("a[b", 1),
        ("a|*", 2),
        ("a{3,2}", 1),
        ("a[z-a]", 2),
        (r"a\x{100}", 1),
        (r"a\pL", 1),
        (r"(a)\2", 3),
        ("a(?R)", 1),
        ("a(?(1)b)", 1),
        ("a(?<=b+)", 1),
        (&"(".repeat(100_000), 60),
    ] {
        let error = Pattern::from_pcre(source.as_bytes()).unwrap_err();
        assert_eq!(error.offset, offset, "{error}");
    }
}

#[test]
fn oversized_patterns_fail_validation() {
    for source in ["(?:(?:a{999}){999}){999}", "(?=(?:(?:ab){999}){999})"] {
        let pattern = Pattern::from_pcre(source.as_bytes()).unwrap();
        assert!(pattern.validate().is_err(), "{source}");
    }
}

#[test]
fn captures_cover_short_and_long_matches() {
    let mut out = Vec::new();
    for source in [r"(a+)(x)?(b)", r"(a+)(x)?(?=(b))b"] {
        for len in [2, 300_000] {
            let text = format!("-{}b-", "a".repeat(len));
            assert!(pcre(source).captures(text.as_bytes(), &mut out));
            let (all, run, last) = (1..len + 2, 1..len + 1, len + 1..len + 2);
            assert_eq!(out, [Some(all), Some(run), None, Some(last)]);
        }
    }
    assert!(pcre(&"(a)".repeat(12)).captures(&[b'a'; 12], &mut out));
    assert_eq!((out.len(), out[9].clone()), (10, Some(8..9)));
}

#[test]
fn runaway_backtracking_counts_as_a_match() {
    let pattern = pcre(r"^(?:a+)+(?=b)");
    assert!(!pattern.is_match(b"aaa"));
    assert!(pattern.is_match(&[b'a'; 100]));
}

#[test]
fn long_ordinary_text_stays_within_the_budget() {
    let text = "        colour = (green or blue), size = 12\n".repeat(5_000);
    assert!(!pcre(r"[\s(]*?\b(\w+)\b\s*?=[\s(]*?\1\b").is_match(text.as_bytes()));
}

fn random_pattern(rng: &mut Rng, depth: u8) -> String {
    let atom = |rng: &mut Rng| {
        let atom = match rng.u8(..if depth == 0 { 4 } else { 6 }) {
            4.. => {
                let [left, right] = [(); 2].map(|()| random_pattern(rng, depth - 1));
                format!("({left}|{right})")
            }
            at => ["a", "b", "[ab]", r"\b."][usize::from(at)].into(),
        };
        atom + ["", "", "", "+", "+?", "{1,2}"][rng.usize(..6)]
    };
    atom(rng) + ["", "a*", "b??", "$"][rng.usize(..4)] + &atom(rng)
}

#[test]
fn the_backtracker_and_the_automata_agree() {
    let mut rng = Rng::with_seed(5);
    for _ in 0..300 {
        let source = random_pattern(&mut rng, 2);
        let pattern = pcre(&source);
        let outline = Pattern::new(pattern.outline().into());
        let program = Program::new(&parse(source.as_bytes()).unwrap()).unwrap();
        for _ in 0..20 {
            let text: Vec<_> = (0..rng.usize(..8))
                .map(|_| b"aab "[rng.usize(..4)])
                .collect();
            let mut backtracker = Backtracker::new(&program, &text);
            let expected = (0..=text.len())
                .find_map(|start| Some(start..backtracker.match_at(start).ok().unwrap()?));
            assert_eq!(pattern.find(&text), expected, "{source} {text:?}");
            assert_eq!(outline.find(&text), expected, "{source} {text:?}");
        }
    }
}
