//! A JSON Web Key Set (RFC 7517). No message quotes it, since it may hold a shared secret.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::agreement::{self, EphemeralPrivateKey, UnparsedPublicKey};
use ring::rand::SystemRandom;
use serde_json::{Value, json};

/// The set with only its signing keys, each of which Envoy can use.
pub(super) fn signing_keys(text: &str) -> Result<String, String> {
    let set: Value = serde_json::from_str(text).map_err(|error| format!("is not JSON: {error}"))?;
    let all = set["keys"].as_array().ok_or("has no list named `keys`")?;
    let mut keys = Vec::new();
    for (index, key) in all
        .iter()
        .enumerate()
        .filter(|(_, key)| key["use"] != "enc")
    {
        check(key).map_err(|cause| format!("cannot be used: key {} {cause}", index + 1))?;
        keys.push(key);
    }
    match keys.is_empty() {
        true => Err("has no signing key".to_owned()),
        false => Ok(json!({ "keys": keys }).to_string()),
    }
}

fn check(key: &Value) -> Result<(), String> {
    if key.get("d").is_some() {
        return Err("is a private key, where only the public one belongs".to_owned());
    }
    if key.get("kid").is_some_and(|id| !id.is_string()) {
        return Err("has a `kid` that is not a text".to_owned());
    }
    let algorithms: &[&str] = match (key["kty"].as_str(), key["crv"].as_str()) {
        (Some("RSA"), _) => {
            rsa(key).map(|()| &["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"])?
        }
        (Some("EC"), Some("P-256")) => {
            point(key, 32, Some(&agreement::ECDH_P256)).map(|()| &["ES256"])?
        }
        (Some("EC"), Some("P-384")) => {
            point(key, 48, Some(&agreement::ECDH_P384)).map(|()| &["ES384"])?
        }
        (Some("EC"), Some("P-521")) => point(key, 66, None).map(|()| &["ES512"])?,
        (Some("OKP"), Some("Ed25519")) if bytes(key, "x")?.len() == 32 => &["EdDSA"],
        (Some("OKP"), Some("Ed25519")) => return Err("needs 32 bytes in `x`".to_owned()),
        (Some("oct"), _) if bytes(key, "k")?.len() >= 32 => &["HS256", "HS384", "HS512"],
        (Some("oct"), _) => return Err("is a secret of fewer than 32 bytes".to_owned()),
        _ => return Err("is not RSA, P-256, P-384, P-521, Ed25519 or `oct`".to_owned()),
    };
    match key.get("alg") {
        Some(named) if !algorithms.iter().any(|known| named == known) => {
            Err(format!("needs an `alg` among {}", algorithms.join(", ")))
        }
        _ => Ok(()),
    }
}

fn rsa(key: &Value) -> Result<(), String> {
    let number = |field| {
        bytes(key, field).map(|all| Vec::from_iter(all.into_iter().skip_while(|byte| *byte == 0)))
    };
    let (modulus, exponent) = (number("n")?, number("e")?);
    if !(256..=1024).contains(&modulus.len()) || modulus[modulus.len() - 1] & 1 == 0 {
        return Err("needs an RSA modulus of 2048 to 8192 bits".to_owned());
    }
    match exponent.as_slice() {
        [3] | [1, 0, 1] => Ok(()),
        _ => Err("needs the exponent 65537 or 3".to_owned()),
    }
}

fn point(
    key: &Value,
    size: usize,
    curve: Option<&'static agreement::Algorithm>,
) -> Result<(), String> {
    let mut encoded = vec![4];
    for field in ["x", "y"] {
        let coordinate = bytes(key, field)?;
        let padding = size.checked_sub(coordinate.len());
        encoded.extend(vec![
            0;
            padding.ok_or(format!("has too long an `{field}`"))?
        ]);
        encoded.extend(coordinate);
    }
    // A key agreement is the one way in which ring checks a point.
    let agree = |curve| {
        let ours = EphemeralPrivateKey::generate(curve, &SystemRandom::new())?;
        agreement::agree_ephemeral(ours, &UnparsedPublicKey::new(curve, &encoded), |_| ())
    };
    (curve.map_or(Ok(()), agree)).map_err(|_| "is not a point on its curve".to_owned())
}

fn bytes(key: &Value, field: &str) -> Result<Vec<u8>, String> {
    let text = key[field].as_str().map(|text| text.trim_end_matches('='));
    let decoded = text.and_then(|text| URL_SAFE_NO_PAD.decode(text).ok());
    decoded.ok_or_else(|| format!("needs `{field}` in base64url"))
}
