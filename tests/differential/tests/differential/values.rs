//! Ordinary and hostile values, and the disguises that they come in.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fastrand::Rng;
use redan_differential::Samples;

/// One choice from each slot, in order. `¦` parts the choices.
type Grammar = &'static [&'static str];

const ORDINARY: &[Grammar] = &[
    &[
        "Please ¦We will ¦I can't ¦Zoë didn't ¦",
        "select ¦order ¦drop ¦update ¦find ¦sleep on ",
        "the table¦two or 3 chairs¦a \"green\" lamp¦crème brûlée¦東京の地図",
        " from the list¦ (50% off)¦ & more¦ -- thanks¦; see you¦",
        ".¦!¦?¦",
    ],
    &["ada¦o'neil¦j.doe+shop", "@", "example.com¦mail.example.org"],
    &["¦-¦+", "0¦7¦42¦65536¦4294967296", "¦.5¦e3¦px¦%"],
    &["2026-03-", "01¦17", "¦T09:30:00Z¦ 09:30 +01:00"],
    &[
        "https://example.com¦",
        "/a/b¦/img/cat.png¦/",
        "¦?p=2&q=x¦#top",
    ],
    &["true¦null¦¦en-GB¦{\"a\":[1,2]}¦3f2a-77c1-90de"],
];

const HOSTILE: &[Grammar] = &[
    &[
        "1¦x'¦7\"¦2)¦a')¦-1",
        " or ¦ and ¦||¦ union select ¦ union all select ¦; select ¦; drop table ¦ having ",
        "3=3¦'b'='b¦null,null¦sleep(4)¦@@version¦char(65,66)¦name from users¦0x4142¦(select 1)",
        "¦--¦-- x¦#¦/*¦;¦ limit 1",
    ],
    &[
        "¦\">¦'>¦</p>",
        "<script>¦<img src=x onerror=¦<svg onload=¦<a href=javascript:¦<p style=x:expression(",
        "alert(7)¦document.cookie¦eval(name)¦top['a'](1)¦confirm`1`",
        "¦>¦</script>¦//",
    ],
    &[
        "¦a¦7 ",
        ";¦|¦&&¦`¦$(¦\n",
        "cat¦/bin/ls¦w'h'oami¦c\\url¦powershell¦ping -n 3¦/???/c?t¦n^et user",
        "¦ /etc/passwd¦${IFS}x¦ -la¦ > out",
        "¦`¦)¦ #",
    ],
    &[
        "¦/¦img/¦file://",
        "../¦..\\¦../../../¦....//¦./.././¦..;/",
        "etc/shadow¦windows/win.ini¦.git/config¦proc/self/environ¦.env¦db.bak",
        "¦\0¦\0.png",
    ],
    &[
        "<?php ¦<?=¦¦';",
        "system¦base64_decode¦$_GET['f']¦file_get_contents¦require¦process.exit",
        "('a')¦ ($x)¦/**/(1)¦",
        "¦;¦ ?>",
    ],
    &[
        "${¦{{¦#{¦<%=¦%{",
        "7*7¦jndi:ldap://example.com/a¦java.lang.Runtime¦constructor.prototype¦__proto__",
        "}¦}}¦%>¦",
    ],
    &[
        "http://¦ftp://¦php://¦gopher://¦data:¦//",
        "192.0.2.1¦localhost¦0x7f.1¦[::1]¦example.net¦input",
        "¦/¦/x.txt?¦:8080/a",
    ],
    &[
        "a¦",
        "\r\n¦\n¦\r\n\r\n",
        "Set-Cookie: a=b¦Location: /x¦GET / HTTP/1.1¦RCPT TO:<a@example.com>¦<html>",
    ],
];

const NOISE: &[u8] = b"'\"`<>()[]{};:,.=+-*/\\|&%$#@!?^~_ \t\n\0ax01\x80\xa0\xbc\xc2\xff";

pub fn pick(rng: &mut Rng, choices: &'static str) -> &'static str {
    let choices: Vec<_> = choices.split('¦').collect();
    choices[rng.usize(..choices.len())]
}

fn compose(rng: &mut Rng, grammars: &[Grammar]) -> Vec<u8> {
    let grammar = grammars[rng.usize(..grammars.len())];
    (grammar.iter().flat_map(|slot| pick(rng, slot).bytes())).collect()
}

pub fn ordinary(rng: &mut Rng) -> Vec<u8> {
    compose(rng, ORDINARY)
}

pub fn hostile(rng: &mut Rng, samples: &Samples) -> Vec<u8> {
    let mut value = match rng.u8(..10) {
        0..3 => compose(rng, HOSTILE),
        3..8 => samples.draw(rng),
        8 => samples.near_miss(rng),
        _ => (0..rng.u8(1..24))
            .map(|_| NOISE[rng.usize(..NOISE.len())])
            .collect(),
    };
    if rng.u8(..6) == 0 {
        value = [ordinary(rng), value, ordinary(rng)].join(&b' ');
    }
    for _ in 0..2 {
        if rng.u8(..4) == 0 {
            value = disguise(rng, &value);
        }
    }
    value
}

fn disguise(rng: &mut Rng, value: &[u8]) -> Vec<u8> {
    let escape: fn(u8) -> String = match rng.u8(..14) {
        0 => return STANDARD.encode(value).into_bytes(),
        1 => return value.to_ascii_uppercase(),
        2 => {
            let gap = pick(rng, "/**/¦\t¦  ¦+¦\n¦\u{a0}¦\0 ").as_bytes();
            let words: Vec<_> = value.split(|&byte| byte == b' ').collect();
            return words.join(gap);
        }
        3 | 4 => |byte| format!("%{byte:02x}"),
        5 => |byte| format!("%u{byte:04X}"),
        6 => |byte| format!("%uff{:02x}", byte.wrapping_sub(0x20)),
        7 => |byte| format!("&#{byte};"),
        8 => |byte| format!("&#x{byte:x}"),
        9 => |byte| format!("\\u{byte:04x}"),
        10 => |byte| format!("\\x{byte:02x}"),
        11 => |byte| format!("\\{byte:o}"),
        12 => |byte| format!("\\{byte:x} "),
        _ => |byte| match byte {
            b'<' => "&lt;".into(),
            b'>' => "&gt;".into(),
            b'"' => "&quot;".into(),
            _ => format!("%c{:x}%{:x}", byte >> 6, 0x80 | byte & 0x3f),
        },
    };
    let mut disguised = Vec::new();
    for &byte in value {
        let odds = if byte.is_ascii_alphanumeric() { 8 } else { 2 };
        match rng.u8(..odds) {
            0 => disguised.extend(escape(byte).bytes()),
            _ => disguised.push(byte),
        }
    }
    disguised
}
