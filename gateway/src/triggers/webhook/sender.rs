//! Checks that a webhook's sender has its key, or has signed the body.

use actix_web::http::header::HeaderMap;
use flumen_model::crypto::same_secret;
use flumen_model::protocol::{Error, ErrorCode, Result};
use flumen_model::workflow::{SigningSecret, WebhookOptions, Workflow};
use jiff::Timestamp;

use super::signature;
use crate::auth::unauthorized;
use crate::body::RawBody;
use crate::memory::Owner;
use crate::request::{Headers, header, presented_key};
use crate::state::Gateway;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Credential {
    Key,
    Signature,
}

pub fn options(workflow: &Workflow) -> Option<&WebhookOptions> {
    workflow.definition.trigger.as_ref()?.webhook()
}

pub(super) fn require_options(workflow: &Workflow) -> Result<&WebhookOptions> {
    options(workflow).ok_or_else(|| {
        let message = "The workflow has no webhook. Give it one with rai_set_trigger.";
        Error::new(ErrorCode::NotFound, message)
    })
}

/// `x-api-key` counts beside a bearer token, which may be meant for a proxy on the way.
pub fn has_key(request: &impl Headers, options: &WebhookOptions) -> bool {
    let mut presented = presented_key(request).into_iter().chain(header(request, "x-api-key"));
    options.key().is_some_and(|key| presented.any(|given| same_secret(given, key)))
}

/// Checks all that can be checked without the body. A signature is only known to be there.
pub(super) fn check_headers(workflow: &Workflow, headers: &HeaderMap) -> Result<Credential> {
    let options = require_options(workflow)?;
    if has_key(headers, options) {
        return Ok(Credential::Key);
    }
    let Some(signature) = &options.signature else {
        return Err(unauthorized(
            "Send this webhook's own key, shown once as trigger.options.key, as \
             `Authorization: Bearer KEY` or `x-api-key: KEY`. An API key does not work here.",
        ));
    };
    signature::require_headers(signature.scheme, headers).map(|()| Credential::Signature)
}

/// Checks the key, or else the signature of the body.
pub(super) async fn check(
    gateway: &Gateway,
    workflow: &Workflow,
    headers: &HeaderMap,
    body: &RawBody,
) -> Result<Credential> {
    let credential = check_headers(workflow, headers)?;
    let signature = require_options(workflow)?.signature.as_ref();
    let Some(signature) = signature.filter(|_| credential == Credential::Signature) else {
        return Ok(credential);
    };
    let secret = match signature.secret() {
        SigningSecret::Literal(secret) => secret.to_owned(),
        SigningSecret::Named(name) => {
            let secrets = gateway.store.read_secrets(workflow.tenant, &[name]).await?;
            secrets.into_values().next().unwrap_or_default()
        }
        SigningSecret::Unset => String::new(),
    };
    let (scheme, limit, now) =
        (signature.scheme, gateway.store.limits().max_body, Timestamp::now());
    let verify = move |headers: &HeaderMap, body: &RawBody| {
        let verify_bytes = |bytes: &[u8]| signature::verify(scheme, &secret, headers, bytes, now);
        match verify_bytes(&body.bytes) {
            // An HTTP client may compress a body after it was signed.
            Err(rejection) if body.is_gzipped => {
                verify_bytes(&body.inflate(limit).or(Err(rejection))?)
            }
            outcome => outcome,
        }
    };
    if body.is_short() {
        verify(headers, body)?;
    } else {
        let (owner, headers, body) =
            (Owner::Unverified(workflow.tenant), headers.clone(), body.clone());
        gateway.memory.check_body(owner, move || verify(&headers, &body)).await?;
    }
    Ok(credential)
}
