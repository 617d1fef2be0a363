use fastrand::Rng;
use libinjectionrs::sqli::sqli_data::SQL_KEYWORDS;

use super::*;

const CASES: usize = 30_000;

fn mix(rng: &mut Rng, pieces: &[&[u8]], most: usize) -> Vec<u8> {
    let mut value = Vec::new();
    for _ in 0..rng.usize(..=most) {
        match rng.u8(..40) {
            0 => value.push(rng.u8(..)),
            1 => value.extend(
                SQL_KEYWORDS[rng.usize(SQL_KEYWORDS.len() - 1000..SQL_KEYWORDS.len())]
                    .word
                    .bytes(),
            ),
            _ => value.extend(pieces[rng.usize(..pieces.len())]),
        }
        value.extend((rng.u8(..3) == 0).then_some(b' '));
    }
    value
}

fn pieces(text: &[u8]) -> Vec<&[u8]> {
    text.split(|&byte| byte == b' ').collect()
}

#[test]
fn the_quick_look_never_hides_sql_injection() {
    let pieces = pieces(
        b"a a foo foo.b 1 1 1 2.5 1e 1e3 0x 0x1f 0b1 1d 1f . , , ; : ? ( ( ) ) + - - * / = = < > ! \
        & | && || :: ' ' ' \" ` `` @ @a @@ # -- /* */ /*! { } [ ] [a] \\ \\N $ $$ e n q x u& nq \0 \
        \xa0 \xe9 \n or and not in like union select from into outfile user sleep int null group \
        by collate if case sys.stragg is having exec",
    );
    let mut rng = Rng::with_seed(1);
    let (mut injections, mut skipped) = (0, 0);
    for _ in 0..CASES {
        let value = mix(&mut rng, &pieces, 9);
        let shown = value.escape_ascii();
        let unfiltered = detect(
            &prepared(&value),
            [true, value.contains(&b'\''), value.contains(&b'"')],
        );
        assert_eq!(sqli(&value), unfiltered, "{shown}");
        let by_the_crate = libinjectionrs::detect_sqli(&value).is_injection();
        let excused = by_the_crate && unfiltered.is_none();
        assert!(!excused || value.contains(&0), "{shown}");
        injections += usize::from(by_the_crate);
        skipped += usize::from(glance::is_harmless_bare(&value));
    }
    assert!(injections > CASES / 50 && skipped > CASES / 10);
}

#[test]
fn the_fingerprints_are_as_the_quick_look_assumes() {
    for entry in SQL_KEYWORDS.iter().filter(|entry| entry.token_type == b'F') {
        let print = &entry.word[1..];
        assert!(print.contains(|c| !"N1O,.:;?".contains(c)), "{print}");
        assert!(
            print.len() > 2 || print.ends_with(['C', 'U', 'X']),
            "{print}"
        );
    }
}

#[test]
fn everyday_values_need_no_detector() {
    for value in [
        "json.items.array_0.unit_price",
        "items[0][name]",
        "password",
        "Please put it at the door, and don't ring",
        "jane.doe+shop@example.com",
        "2031-04-05T10:20:30.123Z",
        "3f2b8c1e-9d4a-4e7b-a1c5-0b6d7e8f9a2c",
        "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko)",
        "https://example.com/search?q=select&page=2",
    ] {
        let bytes = value.as_bytes();
        assert!(glance::is_harmless_bare(bytes), "{value}");
        assert!(glance::is_harmless_quoted(bytes, b'\''), "{value}");
    }
}

#[test]
fn injections_give_their_fingerprint() {
    for (value, print) in [
        (&b"1 union select 2"[..], "1UE1"),
        (b"x' or 'a'='a", "s&sos"),
        (b"1 into outfile 'x'", "1ks"),
        (b"@a\0union select 2", "vUE1"),
        (b"a --\xff sp_password", "nc"),
    ] {
        assert_eq!(sqli(value), Some(print.into()), "{}", value.escape_ascii());
    }
}

#[test]
fn a_word_with_very_many_dots_hides_nothing() {
    let padded = format!("{}a union select 1 from t", "a.".repeat(20_000));
    assert_eq!(sqli(padded.as_bytes()), Some(b"nUE1k".into()));
    let split = prepared(padded.as_bytes());
    let longest = split.split(|&byte| byte == b' ').map(<[u8]>::len).max();
    assert_eq!(longest, Some(2 * MAX_MARKS + 1));
}

#[test]
fn skipping_contexts_never_hides_xss() {
    let pieces = pieces(
        b"< < > / = = = ' \" ` \0 \xff a script svg onload onload href style xmlns javascript: &#x6a \
        &# <! <!-- --> - <? <% %> [if doctype [CDATA[ ]]> import </",
    );
    let mut rng = Rng::with_seed(2);
    let mut attacks = 0;
    for _ in 0..CASES {
        let value = mix(&mut rng, &pieces, 10);
        let expected = libinjectionrs::detect_xss(&value).is_injection();
        assert_eq!(xss(&value), expected, "{}", value.escape_ascii());
        assert!(!expected || Classes::scan(&value).meets(XSS_NEEDS));
        attacks += usize::from(expected);
    }
    assert!(attacks > CASES / 100);
}
