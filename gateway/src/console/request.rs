//! One request to the console: who is signed in, what they sent, and how it calls operations.

use std::collections::BTreeMap;

use actix_web::http::Method;
use actix_web::http::header::LOCATION;
use actix_web::web::Payload;
use actix_web::{HttpRequest, HttpResponse};
use flumen_model::protocol::{Permission, Result, Revision, Run, arguments};
use flumen_model::workflow::Object;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::paths::with_query;
use crate::auth::Principal;
use crate::body::{self, Body, Syntax};
use crate::memory::{Owner, Reservation};
use crate::operations::arguments::{
    AtRevision, ChangeWorkflow, Encode, FromCursor, Limited, OnRun, OnWorkflow, Paged,
};
use crate::operations::context::Interface;
use crate::operations::dispatch::Dispatcher;
use crate::operations::operation::Operation;
use crate::operations::runs::{FIND_RUN, GET_RUN, StepCursor, StepFilter};
use crate::request::parse_id;
use crate::state::State;

pub(super) struct PageRequest {
    pub gateway: State,
    pub http: HttpRequest,
    pub session: Principal,
    /// The query of a GET, or the form of a POST.
    pub fields: BTreeMap<String, String>,
    /// The memory for the form, and for what the page parses from it.
    reservation: Reservation,
}

impl PageRequest {
    pub fn new(gateway: State, http: HttpRequest) -> Self {
        let (session, reservation) = Default::default();
        Self { gateway, http, session, fields: BTreeMap::new(), reservation }
    }

    pub async fn read_fields(&mut self, form: Payload) -> Result<()> {
        let Body { bytes, reservation } = self.read_encoded_fields(form).await?;
        // Browsers send each line break as CRLF, whatever was stored.
        let decoding = reservation.run(async move {
            form_urlencoded::parse(&bytes)
                .map(|(name, value)| (name.into_owned(), value.replace("\r\n", "\n")))
                .collect()
        });
        self.fields = decoding.await;
        self.reservation = reservation;
        Ok(())
    }

    async fn read_encoded_fields(&self, form: Payload) -> Result<Body> {
        let (gateway, http) = (&self.gateway, &self.http);
        let bytes = match &self.session.caller {
            _ if !self.is_post() => http.query_string().to_owned().into(),
            Some(caller) => {
                let owner = Owner::Tenant(caller.tenant.id);
                return body::read(gateway, owner, http, form, Syntax::ConsoleForm).await;
            }
            None => body::read_short(gateway, http, form).await?,
        };
        Ok(Body { bytes, reservation: Reservation::default() })
    }

    pub fn is_post(&self) -> bool {
        self.http.method() == Method::POST
    }

    /// A path parameter or a field, exactly as it was sent.
    pub fn raw_field(&self, name: &str) -> Option<&str> {
        self.http.match_info().get(name).or_else(|| self.fields.get(name).map(String::as_str))
    }

    /// A path parameter or a field, trimmed. It is `None` if blank.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.raw_field(name).map(str::trim).filter(|text| !text.is_empty())
    }

    /// Parses a field's text as JSON. Blank text gives null.
    pub fn parse_json(&self, label: &str, text: &str) -> Result<Value> {
        match text.trim() {
            "" => Ok(Value::Null),
            text => flumen_model::json::parse(text, label, self.gateway.store.limits()),
        }
    }

    /// Reads a field as an argument of type `T`. A blank field is null.
    pub fn argument<T: JsonSchema + DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.decode(name, self.field(name).into())
    }

    /// Reads `value` as the argument `name`, with the same errors as the API gives.
    pub fn decode<T: JsonSchema + DeserializeOwned>(
        &self,
        name: &str,
        mut value: Value,
    ) -> Result<T> {
        arguments::check(&arguments::schema_of::<T>(), &mut value, self.gateway.store.limits())
            .and_then(|()| arguments::decode(value))
            .map_err(|error| error.within(name))
    }

    /// A field's text, which is empty if the field is absent.
    pub fn text(&self, name: &str) -> String {
        self.field(name).unwrap_or_default().to_owned()
    }

    /// Adds the workflow in this request's path to `rest`.
    pub fn on_workflow<T>(&self, rest: T) -> Result<OnWorkflow<T>> {
        Ok(OnWorkflow(parse_id("workflow", &self.text("workflowId"))?, rest))
    }

    /// Adds the workflow and the run in this request's path to `rest`.
    pub fn on_run<T>(&self, rest: T) -> Result<OnWorkflow<OnRun<T>>> {
        let OnWorkflow(workflow, ()) = self.on_workflow(())?;
        Ok(OnWorkflow(workflow, OnRun(parse_id("run", &self.text("runId"))?, rest)))
    }

    /// Adds the workflow, and the revision that it must still have, to `rest`.
    pub fn at_revision<T>(&self, revision: Revision, rest: T) -> Result<ChangeWorkflow<T>> {
        self.on_workflow(AtRevision(Some(revision), rest))
    }

    pub fn is_confirmed(&self) -> bool {
        self.field("confirmed").is_some()
    }

    /// An answer to a question about an older revision does not count.
    pub fn is_confirmed_at(&self, revision: Revision) -> bool {
        self.field("confirmed") == Some(&revision.to_string())
    }

    /// The fields of an editor that the person changed. Null stands for one that they cleared.
    pub fn changes(&self) -> Result<Object> {
        self.decode("changes", self.parse_json("The form", &self.text("changes"))?)
    }

    /// It is empty for the operator.
    pub fn tenant_id(&self) -> String {
        self.session.caller.as_ref().map(|caller| caller.tenant.id.to_string()).unwrap_or_default()
    }

    pub fn agents_are_on(&self) -> bool {
        self.session.caller.as_ref().is_some_and(|caller| caller.tenant.agents_enabled)
    }

    /// Adds this request's cursor to `filter`.
    pub fn paged<T>(&self, limit: Option<usize>, filter: T) -> Paged<T> {
        Limited(limit, FromCursor(self.field("cursor").map(str::to_owned), filter))
    }

    /// Reads a run of the workflow in this request's path.
    pub async fn read_run(&self, id: &str) -> Result<Run> {
        let whole = StepFilter { node_id: None, cursor: None };
        self.call(&GET_RUN, || self.on_workflow(OnRun(parse_id("run", id)?, whole))).await
    }

    /// Reads a run of any workflow.
    pub async fn find_run(&self, id: &str) -> Result<Run> {
        self.call(&FIND_RUN, || Ok(OnRun(parse_id("run", id)?, StepCursor { cursor: None }))).await
    }

    /// Calls an operation as the signed-in key.
    pub async fn call<In: Encode, Out: 'static>(
        &self,
        operation: &Operation<In, Out>,
        arguments: impl FnOnce() -> Result<In>,
    ) -> Result<Out> {
        self.dispatcher().call(operation, arguments()).await
    }

    pub fn dispatcher(&self) -> Dispatcher {
        Dispatcher::new(&self.gateway, self.session.clone(), Interface::Console)
    }

    pub fn has_permission(&self, permission: Permission) -> bool {
        self.session.caller.as_ref().is_some_and(|caller| caller.require(permission).is_ok())
    }

    /// This page's address with some of its query changed. An empty value takes a name out.
    pub fn link(&self, changes: &[(&str, &str)]) -> String {
        let query: Vec<_> = form_urlencoded::parse(self.http.query_string().as_bytes()).collect();
        let kept = query.iter().map(|(name, value)| (&**name, &**value));
        let kept = kept.filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        with_query(self.http.path(), &kept.chain(changes.iter().copied()).collect::<Vec<_>>())
    }

    /// The path of `rest` under the workflow that this request is about.
    pub fn workflow_path(&self, rest: impl std::fmt::Display) -> String {
        format!("/workflows/{}{rest}", self.field("workflowId").unwrap_or_default())
    }
}

/// The largest page of a list, for one that is shown whole.
pub(super) fn all<T>(filter: T) -> Paged<T> {
    Limited(Some(1000), FromCursor(None, filter))
}

pub(super) fn redirect(to: impl Into<String>) -> HttpResponse {
    HttpResponse::SeeOther().insert_header((LOCATION, to.into())).finish()
}
