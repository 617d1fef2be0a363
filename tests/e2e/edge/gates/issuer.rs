//! Makes tokens.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};

pub const ISSUER: &str = "https://issuer.invalid";

/// A profile's keys for tokens that [`Key::token`] makes, with the key set in `keys.json`.
pub const LOCAL: &str =
    "issuer = 'https://issuer.invalid'\naudience = 'api'\njwks_path = 'keys.json'";

pub struct Key(EcdsaKeyPair);

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub fn now() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs()
}

impl Key {
    pub fn generate() -> Self {
        let random = SystemRandom::new();
        let pkcs8 = EcdsaKeyPair::generate_pkcs8(&ES256, &random).unwrap();
        Self(EcdsaKeyPair::from_pkcs8(&ES256, pkcs8.as_ref(), &random).unwrap())
    }

    pub fn jwks(&self) -> String {
        let (x, y) = self.0.public_key().as_ref()[1..].split_at(32);
        json!({"keys": [{"kty": "EC", "crv": "P-256", "x": encode(x), "y": encode(y)}]}).to_string()
    }

    /// Valid for an hour, unless the claims say otherwise. A claim that is null is left out.
    pub fn token(&self, claims: Value) -> String {
        let mut payload = json!({"iss": ISSUER, "aud": "api", "exp": now() + 3600});
        let all = payload.as_object_mut().unwrap();
        all.extend(claims.as_object().unwrap().clone());
        all.retain(|_, value| !value.is_null());
        let signed = format!(
            "{}.{}",
            encode(r#"{"alg":"ES256"}"#),
            encode(payload.to_string())
        );
        let signature = self
            .0
            .sign(&SystemRandom::new(), signed.as_bytes())
            .unwrap();
        format!("{signed}.{}", encode(signature))
    }

    pub fn bearer(&self, claims: Value) -> String {
        format!("Bearer {}", self.token(claims))
    }
}
