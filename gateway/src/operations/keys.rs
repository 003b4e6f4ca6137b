//! API keys, which are shown once, and secrets, which never are.

use flumen_model::protocol::{Page, Permission, Result};
use flumen_store::{ApiKey, MintedKey, SecretName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::arguments::{Named, Paged, WithId};
use super::context::Context;
use super::operation::{ADMIN, Deleted, OnRepeat, Operation, operations, route};
use crate::request::parse_id;

operations! {
    pub(crate) LIST_KEYS: Paged => Page<ApiKey> =
        Operation::new("list_keys", route!(GET "/v1/keys"), list,
            "Lists the tenant's keys, without their text.")
            .rest_only(ADMIN);

    pub(crate) CREATE_KEY: Named<KeyPermissions> => MintedKey =
        Operation::new("create_key", route!(POST "/v1/keys"), create,
            "Creates a key. Its text is `key` in this reply, and is never shown again.")
            .on_repeat(OnRepeat::RedactedReply(redact_key))
            .rest_only(ADMIN);

    pub(crate) REVOKE_KEY: WithId => Deleted =
        Operation::new("revoke_key", route!(DELETE "/v1/keys/{id}"), revoke,
            "Revokes a key. It stops working on every gateway within two seconds.")
            .rest_only(ADMIN);

    pub(crate) LIST_SECRETS: Paged => Page<SecretName> =
        Operation::new("list_secrets", route!(GET "/v1/secrets"), list_secrets,
            "Lists the names of the tenant's secrets.")
            .rest_only(ADMIN);

    pub(crate) PUT_SECRET: Named<Secret> => SecretName =
        Operation::new("put_secret", route!(PUT "/v1/secrets/{name}"), put_secret,
            "Stores a secret, encrypted. Steps use it as `{{secrets.NAME}}`; nobody can read it back.")
            .rest_only(ADMIN);

    pub(crate) DELETE_SECRET: Named => Deleted =
        Operation::new("delete_secret", route!(DELETE "/v1/secrets/{name}"), delete_secret,
            "Deletes a secret. Steps that use it will fail.")
            .rest_only(ADMIN);
}

async fn list(context: Context, page: Paged) -> Result<Page<ApiKey>> {
    context.store().list_keys(context.tenant(), page.limit(&context), page.cursor()).await
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct KeyPermissions {
    pub permissions: Vec<Permission>,
}

async fn create(context: Context, Named(name, grant): Named<KeyPermissions>) -> Result<MintedKey> {
    context
        .store()
        .create_key(context.tenant(), context.request_id, &name, &grant.permissions)
        .await
}

fn redact_key(reply: &mut Value) {
    if let Value::Object(fields) = reply {
        fields.shift_remove("key");
    }
}

async fn revoke(context: Context, WithId(id, _): WithId) -> Result<Deleted> {
    context.store().revoke_key(context.tenant(), parse_id("key", &id)?).await.map(Deleted::after)
}

async fn list_secrets(context: Context, page: Paged) -> Result<Page<SecretName>> {
    context.store().list_secrets(context.tenant(), page.limit(&context), page.cursor()).await
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Secret {
    pub value: String,
}

async fn put_secret(context: Context, Named(name, secret): Named<Secret>) -> Result<SecretName> {
    context.store().put_secret(context.tenant(), &name, &secret.value).await
}

async fn delete_secret(context: Context, Named(name, _): Named) -> Result<Deleted> {
    context.store().delete_secret(context.tenant(), &name).await.map(Deleted::after)
}
