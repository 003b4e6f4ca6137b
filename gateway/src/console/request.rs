//! One request to the console: who is signed in, what they sent, and how it calls operations.

use std::collections::BTreeMap;

use actix_web::http::Method;
use actix_web::http::header::LOCATION;
use actix_web::web::Payload;
use actix_web::{HttpRequest, HttpResponse};
use flumen_model::protocol::{Error, ErrorCode, Permission, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::session::Session;
use crate::operations::{self, Interface};
use crate::routes::path_parameters;
use crate::{State, body};

pub(super) struct PageRequest {
    pub gateway: State,
    pub http: HttpRequest,
    pub session: Session,
    /// The query of a GET, or the form of a POST.
    pub fields: BTreeMap<String, String>,
}

impl PageRequest {
    pub fn new(gateway: State, http: HttpRequest) -> Self {
        Self { gateway, http, session: Session::default(), fields: BTreeMap::new() }
    }

    pub async fn read_fields(&mut self, form: Payload) -> Result<()> {
        let encoded = match self.is_post() {
            true => body::read(&self.http, form, self.gateway.store.limits()).await?,
            false => self.http.query_string().to_owned().into(),
        };
        // Browsers send each line break as CRLF, whatever was stored.
        self.fields = form_urlencoded::parse(&encoded)
            .map(|(name, value)| (name.into_owned(), value.replace("\r\n", "\n")))
            .collect();
        Ok(())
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

    /// Calls an operation as the signed-in key. The arguments in the operation's path default to
    /// the visit's parts and fields of the same names.
    pub async fn call<T: DeserializeOwned>(&self, name: &str, arguments: Value) -> Result<T> {
        serde_json::from_value(self.perform(name, arguments).await?).map_err(Error::internal)
    }

    pub async fn perform(&self, name: &str, mut arguments: Value) -> Result<Value> {
        let caller = self.session.caller.as_ref().ok_or_else(|| {
            let message = "The operator's key opens only the fleet. Sign in with a tenant's key.";
            Error::new(ErrorCode::ApiKeyPermissionDenied, message)
        })?;
        for parameter in operations::find(name).iter().flat_map(|found| path_parameters(found.path))
        {
            if arguments[parameter].is_null() {
                arguments[parameter] = self.field(parameter).unwrap_or_default().into();
            }
        }
        operations::call(&self.gateway, caller, Interface::Console, name, arguments).await
    }

    pub fn has_permission(&self, permission: Permission) -> bool {
        self.session.caller.as_ref().is_some_and(|caller| caller.require(permission).is_ok())
    }

    /// This page's address with some of its query changed. An empty value takes a name out.
    pub fn link(&self, changes: &[(&str, &str)]) -> String {
        let is_kept = |name: &str| name != "done" && changes.iter().all(|(each, _)| *each != name);
        let query = form_urlencoded::parse(self.http.query_string().as_bytes());
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(query.filter(|(name, _)| is_kept(name)))
            .extend_pairs(changes.iter().filter(|(_, value)| !value.is_empty()))
            .finish();
        let path = self.http.path();
        if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
    }

    /// The path of `rest` under the workflow that this request is about.
    pub fn workflow_path(&self, rest: impl std::fmt::Display) -> String {
        format!("/workflows/{}{rest}", self.field("workflowId").unwrap_or_default())
    }
}

pub(super) fn redirect(to: impl Into<String>) -> HttpResponse {
    HttpResponse::SeeOther().insert_header((LOCATION, to.into())).finish()
}
