//! API keys, which are shown once, and secrets, which never are.

use flumen_model::protocol::{Page, Permission, Result};
use flumen_store::{ApiKey, MintedKey, SecretName};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::arguments::{Named, Paged, WithId};
use super::call::Call;
use super::operation::{ADMIN, Deleted, Operation, Replay, route};
use crate::request::parse_id;

pub(super) fn operations() -> Vec<Operation> {
    let operations = [
        Operation::new(
            "list_keys",
            route!(GET "/v1/keys"),
            list,
            "Lists the tenant's keys, without their text.",
        ),
        Operation::new(
            "create_key",
            route!(POST "/v1/keys"),
            create,
            "Creates a key. Its text is `key` in this reply, and is never shown again.",
        )
        .replay(Replay::AnswerLess(conceal_key)),
        Operation::new(
            "revoke_key",
            route!(DELETE "/v1/keys/{id}"),
            revoke,
            "Revokes a key. It stops working on every gateway within two seconds.",
        ),
        Operation::new(
            "list_secrets",
            route!(GET "/v1/secrets"),
            list_secrets,
            "Lists the names of the tenant's secrets.",
        ),
        Operation::new(
            "put_secret",
            route!(PUT "/v1/secrets/{name}"),
            put_secret,
            "Stores a secret, encrypted. Steps use it as `{{secrets.NAME}}`; nobody can read it back.",
        ),
        Operation::new(
            "delete_secret",
            route!(DELETE "/v1/secrets/{name}"),
            delete_secret,
            "Deletes a secret. Steps that use it will fail.",
        ),
    ];
    operations.map(|operation| operation.rest_only(ADMIN)).into()
}

async fn list(call: Call, page: Paged) -> Result<Page<ApiKey>> {
    call.store().list_keys(call.tenant(), page.limit(&call), page.cursor()).await
}

#[derive(Deserialize, JsonSchema)]
struct Grant {
    permissions: Vec<Permission>,
}

async fn create(call: Call, Named(name, grant): Named<Grant>) -> Result<MintedKey> {
    call.store().create_key(call.tenant(), call.request, &name, &grant.permissions).await
}

fn conceal_key(answer: &mut Value) {
    if let Value::Object(fields) = answer {
        fields.shift_remove("key");
    }
}

async fn revoke(call: Call, WithId(id, _): WithId) -> Result<Deleted> {
    call.store().revoke_key(call.tenant(), parse_id("key", &id)?).await.map(Deleted::after)
}

async fn list_secrets(call: Call, page: Paged) -> Result<Page<SecretName>> {
    call.store().list_secrets(call.tenant(), page.limit(&call), page.cursor()).await
}

#[derive(Deserialize, JsonSchema)]
struct Secret {
    value: String,
}

async fn put_secret(call: Call, Named(name, secret): Named<Secret>) -> Result<SecretName> {
    call.store().put_secret(call.tenant(), &name, &secret.value).await
}

async fn delete_secret(call: Call, Named(name, _): Named) -> Result<Deleted> {
    call.store().delete_secret(call.tenant(), &name).await.map(Deleted::after)
}
