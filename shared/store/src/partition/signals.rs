//! Signals to runs, from a key or from an approval link.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{Signal, encode, parse};
use crate::{Store, args, script};
use flumen_model::crypto::fingerprint;
use flumen_model::limits;
use flumen_model::protocol::{Error, ErrorCode, RequestId, Result, RunId, TenantId, WorkflowId};

/// An approval must get through to a tenant that is out of room, so that its runs can end.
const LARGEST_FREE_SIGNAL: usize = 4096;

pub enum LinkState {
    /// The link works, or has just worked.
    Open {
        workflow_name: String,
    },
    Used,
    Ended,
}

enum Signalled {
    Kept(WorkflowId),
    Used,
    Ended,
}

#[derive(Clone, Copy)]
enum Sender {
    Tenant(TenantId),
    Link,
}

impl Store {
    /// A signal that comes before its `wait` is kept. The same request signals once.
    pub async fn signal_run(
        &self,
        tenant: TenantId,
        id: RunId,
        request: RequestId,
        signal: &str,
        data: Value,
    ) -> Result<()> {
        match self.signal(Sender::Tenant(tenant), id, request, signal, Some(data)).await? {
            Signalled::Kept(_) | Signalled::Used => Ok(()),
            Signalled::Ended => Err(Error::new(
                ErrorCode::ValidationFailed,
                "The run has ended, so it takes no signal.",
            )
            .at("runId")),
        }
    }

    /// The path, under the public URL, of a run's single-use link for a signal.
    pub fn signal_link(&self, id: RunId, signal: &str) -> Result<String> {
        let signature = self.keyring()?.sign(&link_message(id, signal));
        Ok(format!(
            "/v1/signals/{id}/{}/{signature}",
            utf8_percent_encode(signal, NON_ALPHANUMERIC)
        ))
    }

    pub async fn signal_link_state(
        &self,
        id: RunId,
        signal: &str,
        signature: &str,
    ) -> Result<LinkState> {
        self.follow_link(id, signal, signature, None).await
    }

    pub async fn use_signal_link(
        &self,
        id: RunId,
        signal: &str,
        signature: &str,
        data: Value,
    ) -> Result<LinkState> {
        self.follow_link(id, signal, signature, Some(data)).await
    }

    async fn follow_link(
        &self,
        id: RunId,
        signal: &str,
        signature: &str,
        data: Option<Value>,
    ) -> Result<LinkState> {
        if !self.keyring()?.verify(&link_message(id, signal), signature) {
            return Err(Error::new(
                ErrorCode::NotFound,
                "This link is not valid. Check that all of it was copied.",
            ));
        }
        Ok(match self.signal(Sender::Link, id, RequestId::mint(), signal, data).await {
            Ok(Signalled::Kept(workflow)) => {
                let name = self
                    .reload_workflow(workflow)
                    .await?
                    .map(|workflow| workflow.definition.name.clone());
                LinkState::Open { workflow_name: name.unwrap_or_default() }
            }
            Ok(Signalled::Used) => LinkState::Used,
            Ok(Signalled::Ended) | Err(Error { code: ErrorCode::NotFound, .. }) => LinkState::Ended,
            Err(error) => return Err(error),
        })
    }

    async fn signal(
        &self,
        sender: Sender,
        id: RunId,
        request: RequestId,
        name: &str,
        data: Option<Value>,
    ) -> Result<Signalled> {
        let (tenant, once) = match sender {
            Sender::Tenant(tenant) => (tenant.to_string(), request.to_string()),
            Sender::Link => (String::new(), fingerprint(&[name])),
        };
        let signal =
            data.map(|data| encode(&Signal { name: name.to_owned(), data })).unwrap_or_default();
        if signal.len() > LARGEST_FREE_SIGNAL
            && let Signalled::Kept(workflow) =
                Box::pin(self.signal(sender, id, request, name, None)).await?
            && let Some(workflow) = self.reload_workflow(workflow).await?
        {
            self.check_quota(&workflow).await?;
        }
        let most = self.limits().max_run_record;
        let args = args![id.to_string(), tenant, once, request.to_string(), signal, most];
        let (outcome, workflow): (String, String) = self
            .call(script!(Finish, "partition/signal_run"), id.partition().into(), &args)
            .await?;
        match outcome.as_str() {
            "open" => Ok(Signalled::Kept(parse(&workflow)?)),
            "used" => Ok(Signalled::Used),
            "ended" => Ok(Signalled::Ended),
            "full" => Err(limits::exceeded(
                "With this signal, the run",
                "maxRunRecord",
                format_args!("{most} bytes"),
            )),
            _ => Err(Error::not_found(format_args!("run {id}"))),
        }
    }
}

fn link_message(id: RunId, signal: &str) -> String {
    format!("signal/{id}/{signal}")
}
