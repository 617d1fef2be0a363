//! A puzzle is `ISSUED.BITS.SIGNATURE`, and the cookie adds `.SOLUTION`: a number with which the
//! signature's SHA-256 begins with that many zero bits.

use std::fmt;
use std::net::IpAddr;

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use crate::keys::{self, Key};

pub const COOKIE: &str = "redan_pass";
/// A parent domain can set one of the same name.
const MAX_COOKIES: usize = 4;

/// Whom a puzzle is for.
#[derive(Clone, Copy)]
pub struct Client<'a> {
    pub address: Option<IpAddr>,
    pub host: &'a [u8],
    pub user_agent: &'a [u8],
}

#[derive(Clone, Copy)]
pub struct Puzzle {
    pub issued_secs: u64,
    pub bits: u8,
    signature: u128,
}

impl Puzzle {
    /// `None` without a key.
    pub fn new(keys: &[Key], client: Client<'_>, now_secs: u64, bits: u8) -> Option<Self> {
        let mut puzzle = Self {
            issued_secs: now_secs,
            bits,
            signature: 0,
        };
        let mac = puzzle.mac(keys::signing(keys, now_secs)?, client)?;
        puzzle.signature = u128::from_be_bytes(*mac.finalize().into_bytes().first_chunk()?);
        Some(puzzle)
    }

    /// The latest of ours that this client has solved, from the lines of its `Cookie` header.
    pub fn solved<'a>(
        keys: &[Key],
        client: impl Fn() -> Client<'a>,
        cookies: impl Iterator<Item = &'a [u8]>,
    ) -> Option<Self> {
        let pairs = cookies.flat_map(|line| line.split(|&byte| byte == b';'));
        let values = pairs.filter_map(|pair| {
            pair.trim_ascii()
                .strip_prefix(COOKIE.as_bytes())?
                .strip_prefix(b"=")
        });
        let is_ours = |puzzle: &Self| {
            let (client, signature) = (client(), puzzle.signature.to_be_bytes());
            let mut macs = keys.iter().filter_map(|key| puzzle.mac(key, client));
            macs.any(|mac| mac.verify_truncated_left(&signature).is_ok())
        };
        let solved = values.take(MAX_COOKIES).filter_map(Self::from_solution);
        solved.filter(is_ours).max_by_key(|own| own.issued_secs)
    }

    fn from_solution(cookie: &[u8]) -> Option<Self> {
        let mut parts = str::from_utf8(cookie).ok()?.splitn(4, '.');
        let puzzle = Self {
            issued_secs: parts.next()?.parse().ok()?,
            bits: parts.next()?.parse().ok()?,
            signature: u128::from_str_radix(parts.next()?, 16).ok()?,
        };
        puzzle
            .is_solved_by(parts.next()?.parse().ok()?)
            .then_some(puzzle)
    }

    fn is_solved_by(&self, solution: u32) -> bool {
        let hash = Sha256::new_with_prefix(self.signature.to_be_bytes());
        let hash = hash.chain_update(solution.to_be_bytes()).finalize();
        let start = hash
            .first_chunk()
            .map_or(u32::MAX, |&start| u32::from_be_bytes(start));
        start.leading_zeros() >= self.bits.into()
    }

    fn mac(&self, key: &Key, client: Client<'_>) -> Option<Hmac<Sha256>> {
        // A device changes the other half of its IPv6 address by itself.
        let address = match client.address.map(|own| own.to_canonical()) {
            Some(IpAddr::V6(own)) => own.to_bits() >> 64 << 64,
            Some(IpAddr::V4(own)) => own.to_ipv6_mapped().to_bits(),
            None => 0,
        };
        let mut mac = Hmac::<Sha256>::new_from_slice(&key.secret).ok()?;
        mac.update(&self.issued_secs.to_be_bytes());
        mac.update(&[self.bits]);
        mac.update(&address.to_be_bytes());
        // Cookies know no ports.
        let port = client.host.iter().rposition(|&byte| byte == b':');
        let host = port
            .filter(|_| !client.host.ends_with(b"]"))
            .and_then(|at| client.host.get(..at));
        for part in [host.unwrap_or(client.host), b"\n", client.user_agent] {
            mac.update(part);
        }
        Some(mac)
    }
}

impl fmt::Display for Puzzle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}.{}.{:032x}",
            self.issued_secs, self.bits, self.signature
        )
    }
}
