//! P-521 for rustls. Envoy's BoringSSL has it, and ring has not.

use p521::PublicKey;
use p521::ecdh::EphemeralSecret;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::ecdsa::{Signature, VerifyingKey};
use p521::elliptic_curve::Generate;
use p521::elliptic_curve::sec1::ToSec1Point;
use rustls::crypto::{ActiveKeyExchange, CryptoProvider, SharedSecret, SupportedKxGroup};
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id,
};
use rustls::{Error, NamedGroup, PeerMisbehaved, SignatureScheme};
use sha2::{Digest, Sha256, Sha384, Sha512};

#[derive(Debug)]
struct P521;

/// A certificate's signature, and one in TLS 1.2, may use any of these hashes with the key.
#[derive(Debug)]
enum Ecdsa {
    Sha256,
    Sha384,
    Sha512,
}

/// Call it once, as rustls wants its lists for ever.
pub fn add_to(mut provider: CryptoProvider) -> CryptoProvider {
    const OURS: [&dyn SignatureVerificationAlgorithm; 3] =
        [&Ecdsa::Sha256, &Ecdsa::Sha384, &Ecdsa::Sha512];
    let known = &mut provider.signature_verification_algorithms;
    known.all = [known.all, &OURS].concat().leak();
    let extend = |&(scheme, algorithms): &(_, &'static [_])| {
        let ours = match scheme {
            SignatureScheme::ECDSA_NISTP256_SHA256 => OURS[0],
            SignatureScheme::ECDSA_NISTP384_SHA384 => OURS[1],
            _ => return (scheme, algorithms),
        };
        // TLS 1.3 takes only the first.
        (scheme, &*[algorithms, &[ours]].concat().leak())
    };
    let mut mapping = Vec::from_iter(known.mapping.iter().map(extend));
    mapping.push((SignatureScheme::ECDSA_NISTP521_SHA512, &OURS[2..]));
    known.mapping = mapping.leak();
    provider.kx_groups.push(&P521);
    provider
}

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let hash = match self {
            Self::Sha256 => Sha256::digest(message).to_vec(),
            Self::Sha384 => Sha384::digest(message).to_vec(),
            Self::Sha512 => Sha512::digest(message).to_vec(),
        };
        let verify = || {
            let signature = Signature::from_der(signature)?;
            VerifyingKey::from_sec1_bytes(key)?.verify_prehash(&hash, &signature)
        };
        verify().map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        match self {
            Self::Sha256 => alg_id::ECDSA_SHA256,
            Self::Sha384 => alg_id::ECDSA_SHA384,
            Self::Sha512 => alg_id::ECDSA_SHA512,
        }
    }
}

struct KeyExchange {
    secret: EphemeralSecret,
    public: Vec<u8>,
}

impl SupportedKxGroup for P521 {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let secret = EphemeralSecret::try_generate().map_err(|_| Error::FailedToGetRandomBytes)?;
        let public = secret.public_key().to_sec1_point(false).as_bytes().to_vec();
        Ok(Box::new(KeyExchange { secret, public }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}

impl ActiveKeyExchange for KeyExchange {
    fn complete(self: Box<Self>, peer: &[u8]) -> Result<SharedSecret, Error> {
        let peer = PublicKey::from_sec1_bytes(peer).map_err(|_| PeerMisbehaved::InvalidKeyShare)?;
        Ok(self.secret.diffie_hellman(&peer).raw_secret_bytes()[..].into())
    }

    fn pub_key(&self) -> &[u8] {
        &self.public
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}
