//! A connection as it was read a moment ago, ready to be put on a request.

use std::sync::atomic::AtomicBool;
use std::time::Instant;

use flumen_engine::{Delivery, Failure, Scrubber};
use flumen_model::connection::{Connection, Credential, ModelApi};
use flumen_model::data::file;
use flumen_model::duration::millis;
use flumen_model::payload::Payload;
use flumen_model::protocol::StepErrorCode;
use flumen_model::protocol::arguments::{list, quote};
use flumen_model::workflow::Auth;
use flumen_store::StoredConnection;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use url::{Origin, Url};

use crate::outbound::http::authorization;

pub(in crate::outbound) struct OpenConnection {
    pub name: String,
    pub stored: StoredConnection,
    pub(super) read_at: Instant,
    /// Redis has been told that an API accepted its token.
    pub(super) is_noted_as_accepted: AtomicBool,
    origins: Vec<Origin>,
    headers: Vec<(HeaderName, HeaderValue)>,
    scrubber: Scrubber,
}

impl OpenConnection {
    pub(super) fn new(name: &str, stored: StoredConnection) -> Self {
        let (credential, access) = (
            &stored.connection.credential,
            stored.tokens.access.as_ref().map(|access| &access.text),
        );
        let bearer = |token: &String| (AUTHORIZATION.as_str(), format!("Bearer {token}"));
        let (headers, secrets): (Vec<_>, _) = match credential {
            Credential::Bearer { token } => (vec![bearer(token)], vec![token]),
            Credential::Header { name, value } => (vec![(name, value.clone())], vec![value]),
            Credential::Basic { username, password } => {
                let value = authorization(&Auth::Basic {
                    username: username.clone(),
                    password: password.clone(),
                });
                // Some services take their key as the user name, with no password.
                (
                    vec![(AUTHORIZATION.as_str(), value.unwrap_or_default())],
                    vec![if password.is_empty() { username } else { password }],
                )
            }
            Credential::OAuth2(oauth2) => {
                let secrets = access
                    .into_iter()
                    .chain(&oauth2.client_secret)
                    .chain(&stored.tokens.refresh_token);
                (access.map(bearer).into_iter().collect(), secrets.collect())
            }
            Credential::ServiceAccount(_) => {
                (access.map(bearer).into_iter().collect(), access.into_iter().collect())
            }
            Credential::Model { api, key, .. } => {
                // Anthropic's own SDK sends a bearer token, and servers that copy its API read the other header.
                let other = key
                    .clone()
                    .filter(|_| *api == ModelApi::Anthropic)
                    .map(|key| ("x-api-key", key));
                (key.iter().map(bearer).chain(other).collect(), key.iter().collect())
            }
        };
        let mut scrubber = Scrubber::default();
        secrets.into_iter().for_each(|secret| scrubber.hide(secret));
        // What follows a scheme word may be echoed without it.
        headers
            .iter()
            .filter_map(|(_, value)| value.split_once(' '))
            .for_each(|(_, token)| scrubber.hide(token));
        let headers = headers
            .into_iter()
            .filter_map(|(name, value)| Some((name.parse().ok()?, value.try_into().ok()?)))
            .collect();
        let origins = stored
            .connection
            .origins
            .iter()
            .filter_map(|origin| Some(Url::parse(origin).ok()?.origin()))
            .collect();
        Self {
            name: name.into(),
            stored,
            read_at: Instant::now(),
            is_noted_as_accepted: false.into(),
            origins,
            headers,
            scrubber,
        }
    }

    pub fn connection(&self) -> &Connection {
        &self.stored.connection
    }

    /// By Redis's clock.
    pub(super) fn now_ms(&self) -> u64 {
        self.stored.read_at_ms + millis(self.read_at.elapsed())
    }

    pub(super) fn has_same_headers(&self, other: &Self) -> bool {
        self.headers == other.headers
    }

    pub fn check_origin(&self, url: &Url) -> Result<(), Failure> {
        if self.origins.contains(&url.origin()) {
            return Ok(());
        }
        let message = format!(
            "The connection {} may be sent only to {}, so nothing was sent to {}. An admin can add an origin.",
            quote(&self.name),
            list(&self.connection().origins),
            url.origin().ascii_serialization()
        );
        Err(Failure::permanent(StepErrorCode::OriginNotAllowed, message))
    }

    /// Adds the credential, if the URL is at one of its origins.
    pub fn authorize(&self, url: &Url, headers: &mut HeaderMap) {
        for (name, value) in self.headers.iter().filter(|_| self.origins.contains(&url.origin())) {
            headers.insert(name, value.clone());
        }
    }

    pub(super) fn scrub_text(&self, text: &mut String) {
        self.scrubber.scrub_text(text);
    }

    /// Takes the credential out of what a server has echoed. No later step gets it back.
    pub(super) fn scrub(&self, mut result: Result<Payload, Failure>) -> Result<Payload, Failure> {
        match &mut result {
            Ok(output) if self.scrubber.find_in_payload(output).is_some() => {
                let reply = output.view();
                let body = &reply["body"];
                let is_bytes = reply["encoding"] == "base64" || file::is_file(body);
                if is_bytes && self.scrubber.find_in(body.get("data").unwrap_or(body)).is_some() {
                    let message = format!(
                        "The file contains the credential of the connection {}, so it can be neither stored nor \
                         passed on unchanged. If the credential is an ordinary word, give the connection a longer one.",
                        quote(&self.name)
                    );
                    let failure = Failure::permanent(StepErrorCode::ConnectionUnavailable, message);
                    return Err(failure.with_delivery(Delivery::Unknown));
                }
                output.edit(|output| self.scrubber.scrub(output))
            }
            Ok(_) => {}
            Err(Failure { error, .. }) => {
                self.scrubber.scrub_text(&mut error.message);
                error.details.iter_mut().for_each(|details| self.scrubber.scrub(details));
            }
        }
        result
    }
}
