use fastrand::Rng;

use super::*;

#[test]
fn each_transformation_gives_its_documented_result() {
    let cases: &[(&str, &[u8], &[u8])] = &[
        ("base64Decode", b"PHN2Zz4=", b"<svg>"),
        ("base64Decode", b"PHN2Zz4 and more", b"<svg>"),
        ("base64DecodeExt", b"PH.N2 Zz4", b"<svg>"),
        ("base64Encode", b"<svg>", b"PHN2Zz4="),
        ("cmdLine", b"C^a\"T ,; /e\\tc  (x) ", b"cat/etc(x) "),
        ("compressWhitespace", b" a \t\x0b\xa0b\n", b" a b "),
        ("cssDecode", b"\\6a \\00ff41v\\\n\\z\\", b"javz"),
        ("escapeSeqDecode", b"\\x41\\101\\n\\\\\\", b"AA\n\\\\"),
        ("hexDecode", b"4a4B4", b"JK"),
        ("hexEncode", b"J\xff", b"4aff"),
        (
            "htmlEntityDecode",
            b"&LT;&#x0003e&#65;&ltx&#;",
            b"<>A&ltx&#;",
        ),
        ("jsDecode", b"\\uff1c\\u0041\\x42\\477\\q\\xg", b"<AB'7qxg"),
        ("length", b"", b"0"),
        ("lowercase", b"aB\xc9", b"ab\xc9"),
        ("normalisePath", b"/a//b/./../../../c/", b"/c/"),
        ("normalizePath", b"../a/../../b/.", b"../../b"),
        ("normalizePathWin", b"a\\b\\..\\c", b"a/c"),
        ("parityEven7bit", b"ac", b"\xe1c"),
        ("parityOdd7bit", b"ac", b"a\xe3"),
        ("parityZero7bit", b"\xe1c", b"ac"),
        ("removeComments", b"a/*b*/c<!--d-->e#f", b"ace"),
        ("removeCommentsChar", b"a/*b*/c<!--d-->e#f--", b"abcdef"),
        ("removeNulls", b"a\0b", b"ab"),
        ("removeWhitespace", b" a\xc2\xa0b\r\n", b"ab"),
        ("replaceComments", b"a/*b*/c*/d/*e", b"a c*/d "),
        ("replaceNulls", b"a\0b", b"a b"),
        ("sqlHexDecode", b"0x4142,0xg", b"AB,0xg"),
        ("trim", b"\x0b a b\n", b"a b"),
        ("trimLeft", b" a ", b"a "),
        ("trimRight", b" a ", b" a"),
        ("uppercase", b"aB", b"AB"),
        ("urlDecode", b"%41+%zz%u0041%2541%4", b"A %zz%u0041%41%4"),
        ("urlDecodeUni", b"%u0041%uFF1c%42%u12", b"A<B%u12"),
        ("urlEncode", b"a b*/", b"a+b*%2f"),
        (
            "utf8toUnicode",
            b"\xc3\xa9\xc0\xaf\xe2",
            b"%u00e9%u002f\xe2",
        ),
    ];
    for (name, input, expected) in cases {
        let mut out = b"stale".to_vec();
        assert!(Transform::from_name(name).unwrap().apply(input, &mut out));
        assert_eq!(out, *expected, "{name}: {}", out.escape_ascii());
    }
}

#[test]
fn digests_are_raw_bytes() {
    for (name, len, start) in [("MD5", 16, [0x90, 0x01]), ("sha1", 20, [0xa9, 0x99])] {
        let mut out = Vec::new();
        assert!(Transform::from_name(name).unwrap().apply(b"abc", &mut out));
        assert_eq!((out.len(), &out[..2]), (len, &start[..]));
    }
}

fn random_value(rng: &mut Rng) -> Vec<u8> {
    let pieces =
        b"a|B|1|41|0x|%|%u|ff21|+|&|&#|lt|;|\\|x|u|/|.|..| |\t|\0|/*|*/|--|<!--|#|(|'|,|\xc3\xa9";
    let pieces: Vec<_> = pieces.split(|&byte| byte == b'|').collect();
    let mut value = Vec::new();
    for _ in 0..rng.usize(..7) {
        match rng.u8(..6) {
            0 => value.push(rng.u8(..)),
            _ => value.extend(pieces[rng.usize(..pieces.len())]),
        }
    }
    value
}

#[test]
fn triggers_growth_and_the_changed_flag_are_sound() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..10_000 {
        let value = random_value(&mut rng);
        let classes = Classes::scan(&value) | Classes::ANY_VALUE;
        for &(name, transform) in NAMES {
            let (mut out, shown) = (b"stale".to_vec(), value.escape_ascii());
            if transform.apply(&value, &mut out) {
                assert_ne!(out, value, "{name} {shown}");
                assert!(classes.meets(transform.trigger()), "{name} {shown}");
                assert!(out.len() <= value.len() || transform.can_grow(), "{name}");
            } else {
                assert_eq!(out, b"stale", "{name} {shown}");
            }
        }
    }
}

/// A prefix that must change defeats the quick look, and the rest must come out the same.
#[test]
fn a_quick_look_never_misses_a_change() {
    let cases: [(Transform, &[u8], &[u8]); 6] = [
        (Transform::CmdLine, b"Z", b"z"),
        (Transform::CompressWhitespace, b"\tz", b" z"),
        (Transform::RemoveComments, b"/**/z", b"z"),
        (Transform::SqlHexDecode, b"0x7az", b"zz"),
        (Transform::Utf8ToUnicode, b"\xc3\xa9", b"%u00e9"),
        (Transform::NormalizePath, b"//z/", b"/z/"),
    ];
    let result = |transform: Transform, mut value: Vec<u8>| {
        transform.apply(&value.clone(), &mut value);
        value
    };
    let mut rng = Rng::with_seed(4);
    for _ in 0..10_000 {
        let value = random_value(&mut rng);
        for (transform, dirty, clean) in cases {
            assert_eq!(
                result(transform, [dirty, &value].concat()),
                result(transform, [clean, &value].concat()),
                "{transform:?} {}",
                value.escape_ascii()
            );
        }
    }
}
