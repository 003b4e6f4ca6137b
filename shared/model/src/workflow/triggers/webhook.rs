//! `webhook`: a run for each HTTP request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Kind, TriggerOptions, a_day};
use crate::duration::Span;
use crate::protocol::arguments::{decode, schema_of};
use crate::protocol::{Error, Result};
use crate::workflow::references::sole_secret;
use crate::workflow::settings::require_positive;
use crate::workflow::{Credential, FieldPath};

pub(super) static KIND: Kind = Kind {
    description: "Starts a run for each POST to the trigger's `url`, sent with its key as a bearer \
                  token or with a valid signature. Output: {body, headers, query}.",
    schema: schema_of::<WebhookOptions>,
    example: || json!({ "dedupePath": "body.id" }),
    read,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct WebhookOptions {
    /// Minted by Flumen and shown once. One that is sent is ignored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Credential>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<Signature>,
    /// A value that names the event, such as body.id. A repeat gives the first run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dedupe_path: Option<FieldPath>,
    #[serde(default = "a_day")]
    pub dedupe_window: Span,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Signature {
    pub scheme: SignatureScheme,
    /// The sender's signing secret, or {{secrets.NAME}}.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<Credential>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SignatureScheme {
    Github,
    Stripe,
    Standard,
}

/// Where the secret that checks a signature is.
#[derive(Clone, PartialEq, Eq)]
pub enum SigningSecret<'a> {
    Literal(&'a str),
    /// The tenant's secret of this name.
    Named(String),
    /// No signature is valid.
    Unset,
}

impl WebhookOptions {
    pub fn key(&self) -> Option<&str> {
        self.key.as_ref()?.reveal()
    }
}

impl Signature {
    pub fn secret(&self) -> SigningSecret<'_> {
        match self.secret.as_ref().and_then(Credential::reveal) {
            Some(text) => {
                sole_secret(text).map_or(SigningSecret::Literal(text), SigningSecret::Named)
            }
            None => SigningSecret::Unset,
        }
    }
}

pub(super) fn example_output() -> Value {
    json!({ "body": {}, "headers": { "content-type": "application/json" }, "query": {} })
}

fn read(options: Value) -> Result<TriggerOptions> {
    let mut options: WebhookOptions = decode(options)?;
    require_positive("dedupeWindow", Some(options.dedupe_window))?;
    if let Some(SigningSecret::Literal(secret)) = options.signature.as_ref().map(Signature::secret)
        && (secret.trim().is_empty() || secret.contains("{{"))
    {
        return Err(Error::invalid(
            "signature.secret",
            "Give the sender's signing secret, or exactly one {{secrets.NAME}}.",
        ));
    }
    if options
        .dedupe_path
        .as_ref()
        .is_some_and(|path| !path.starts_at(&["body", "headers", "query"]))
    {
        return Err(Error::invalid(
            "dedupePath",
            "The path starts at body, headers or query, as in body.id.",
        ));
    }
    // The trigger's output has header names in lower case.
    if let Some(path) = options.dedupe_path.as_mut().filter(|path| path.starts_at(&["headers"])) {
        *path = FieldPath::parse(&path.to_string().to_ascii_lowercase())?;
    }
    Ok(TriggerOptions::Webhook(options))
}
