//! The signatures that GitHub, Stripe and Standard Webhooks senders put on a body.

use actix_web::http::header::HeaderMap;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flumen_model::protocol::{Error, ErrorCode, Result};
use flumen_model::workflow::SignatureScheme;
use hmac::{Hmac, Mac};
use jiff::Timestamp;
use sha2::Sha256;

use crate::request::header;

/// How far a signed time may be from ours. The senders' own libraries allow the same.
const TOLERANCE_SECONDS: u64 = 300;

pub(super) fn verify(
    scheme: SignatureScheme,
    secret: &str,
    headers: &HeaderMap,
    body: &[u8],
    now: Timestamp,
) -> Result<()> {
    let signed = signed_parts(scheme, secret, headers)?;
    if signed.key.is_empty() {
        return Err(unauthorized("The trigger's signing secret is not set. Set signature.secret."));
    }
    let mac = Hmac::<Sha256>::new_from_slice(&signed.key).expect("HMAC takes a key of any length");
    let mac = mac.chain_update(&signed.prefix).chain_update(body);
    if !signed.signatures.iter().any(|signature| mac.clone().verify_slice(signature).is_ok()) {
        return Err(unauthorized(
            "The signature does not match the body. Check that the sender and the trigger have \
             the same secret, and that nothing between them rewrites the body.",
        ));
    }
    let is_recent = |time: &str| {
        time.parse().is_ok_and(|time| now.as_second().abs_diff(time) <= TOLERANCE_SECONDS)
    };
    if !signed.signed_at.is_none_or(is_recent) {
        return Err(unauthorized(format!(
            "The signed timestamp is not within {TOLERANCE_SECONDS} seconds of now. Sign each \
             attempt anew, with the Unix time in seconds."
        )));
    }
    Ok(())
}

/// Rejects a request that lacks the scheme's headers, which needs no body.
pub(super) fn require_headers(scheme: SignatureScheme, headers: &HeaderMap) -> Result<()> {
    signed_parts(scheme, "", headers).map(drop)
}

fn signed_parts<'a>(
    scheme: SignatureScheme,
    secret: &str,
    headers: &'a HeaderMap,
) -> Result<SignedParts<'a>> {
    match scheme {
        SignatureScheme::Github => github(secret, headers),
        SignatureScheme::Stripe => stripe(secret, headers),
        SignatureScheme::Standard => standard(secret, headers),
    }
}

/// All three schemes are an HMAC-SHA256 of a prefix and the body.
struct SignedParts<'a> {
    key: Vec<u8>,
    prefix: String,
    /// More than one while the sender rotates its secret.
    signatures: Vec<Vec<u8>>,
    signed_at: Option<&'a str>,
}

fn github<'a>(secret: &str, headers: &'a HeaderMap) -> Result<SignedParts<'a>> {
    let signature = required(headers, "x-hub-signature-256")?.strip_prefix("sha256=");
    Ok(SignedParts {
        key: secret.into(),
        prefix: String::new(),
        signatures: signature.into_iter().flat_map(hex::decode).collect(),
        signed_at: None,
    })
}

fn stripe<'a>(secret: &str, headers: &'a HeaderMap) -> Result<SignedParts<'a>> {
    let items = required(headers, "stripe-signature")?;
    let values = |label| items.split(',').filter_map(move |item| item.trim().strip_prefix(label));
    let time = values("t=").next().unwrap_or_default();
    Ok(SignedParts {
        key: secret.into(),
        prefix: format!("{time}."),
        signatures: values("v1=").flat_map(hex::decode).collect(),
        signed_at: Some(time),
    })
}

fn standard<'a>(secret: &str, headers: &'a HeaderMap) -> Result<SignedParts<'a>> {
    // Svix sends the same three headers under its own name.
    let part = |name, svix| header(headers, svix).map_or_else(|| required(headers, name), Ok);
    let items = part("webhook-signature", "svix-signature")?.split(' ');
    let id = part("webhook-id", "svix-id")?;
    let time = part("webhook-timestamp", "svix-timestamp")?;
    let key = STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).map_err(|_| {
        unauthorized("The trigger's signing secret is not base64. Set the sender's whsec_… value.")
    })?;
    let signatures = items.filter_map(|item| STANDARD.decode(item.strip_prefix("v1,")?).ok());
    Ok(SignedParts {
        key,
        prefix: format!("{id}.{time}."),
        signatures: signatures.collect(),
        signed_at: Some(time),
    })
}

fn required<'a>(headers: &'a HeaderMap, name: &str) -> Result<&'a str> {
    header(headers, name).ok_or_else(|| {
        unauthorized(format!("The request has neither this webhook's key nor a {name} header."))
    })
}

fn unauthorized(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Unauthorized, message)
}

#[cfg(test)]
mod tests {
    use actix_web::test::TestRequest;

    use super::*;

    const SIGNED_AT: i64 = 1_614_265_330;

    struct Vector {
        scheme: SignatureScheme,
        secret: &'static str,
        headers: &'static [(&'static str, &'static str)],
        body: &'static str,
    }

    impl Vector {
        fn check(&self, secret: &str, body: &str, now: i64) -> Result<()> {
            let add = |request: TestRequest, pair: &(&str, &str)| request.insert_header(*pair);
            let request = self.headers.iter().fold(TestRequest::post(), add).to_http_request();
            let now = Timestamp::from_second(now).unwrap();
            verify(self.scheme, secret, request.headers(), body.as_bytes(), now)
        }
    }

    /// GitHub's and the Standard Webhooks project's published examples, and a header made by
    /// `generateTestHeaderString` of Stripe's Node library. The other items are for rotation.
    const VECTORS: [Vector; 3] = [
        Vector {
            scheme: SignatureScheme::Github,
            secret: "It's a Secret to Everybody",
            headers: &[(
                "X-Hub-Signature-256",
                "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17",
            )],
            body: "Hello, World!",
        },
        Vector {
            scheme: SignatureScheme::Stripe,
            secret: "whsec_test_secret",
            headers: &[(
                "Stripe-Signature",
                "t=1614265330,v1=db3b6658c903ae6ff08ff22c30341a882da5b4f7c8cf5cc245daf619d7007f07,v1=00ff,v0=00ff",
            )],
            body: r#"{"id": "evt_1"}"#,
        },
        Vector {
            scheme: SignatureScheme::Standard,
            secret: "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
            headers: &[
                ("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek"),
                ("webhook-timestamp", "1614265330"),
                ("webhook-signature", "v1,AAAA v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="),
            ],
            body: r#"{"test": 2432232314}"#,
        },
    ];

    #[test]
    fn the_senders_own_examples_verify_and_nothing_near_them_does() {
        for vector in VECTORS {
            let Vector { secret, body, .. } = vector;
            assert_eq!(vector.check(secret, body, SIGNED_AT + 300), Ok(()));
            assert!(vector.check(secret, &format!("{body} "), SIGNED_AT).is_err());
            assert!(vector.check("AAAA", body, SIGNED_AT).is_err());
            assert!(vector.check("", body, SIGNED_AT).unwrap_err().message.contains("not set"));
        }
    }

    #[test]
    fn a_signed_time_must_be_near_ours() {
        for vector in &VECTORS[1..] {
            for now in [SIGNED_AT - 301, SIGNED_AT + 301] {
                let error = vector.check(vector.secret, vector.body, now).unwrap_err();
                assert!(error.message.contains("300 seconds"), "{error}");
            }
        }
    }
}
