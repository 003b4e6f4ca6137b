//! Reads a request's headers, its key and the ids in its path.

use std::str::FromStr;

use actix_web::HttpRequest;
use actix_web::http::header::{AUTHORIZATION, AsHeaderName, HeaderMap};
use flumen_model::protocol::{Error, Result};

/// A request, or a copy of its headers, which unlike the request can go to another thread.
pub(crate) trait Headers {
    fn all(&self) -> &HeaderMap;
}

impl Headers for HttpRequest {
    fn all(&self) -> &HeaderMap {
        self.headers()
    }
}

impl Headers for HeaderMap {
    fn all(&self) -> &HeaderMap {
        self
    }
}

/// A header's text, unless it is absent or blank.
pub(crate) fn header(request: &impl Headers, name: impl AsHeaderName) -> Option<&str> {
    let text = str::from_utf8(request.all().get(name)?.as_bytes()).ok()?;
    Some(text.trim()).filter(|text| !text.is_empty())
}

/// The key in `Authorization: Bearer` or `x-api-key`.
pub(crate) fn presented_key(request: &impl Headers) -> Option<&str> {
    let authorization = header(request, AUTHORIZATION).and_then(|value| value.split_once(' '));
    let bearer = authorization.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    bearer.map(|(_, key)| key.trim_start()).or_else(|| header(request, "x-api-key"))
}

/// A malformed id is reported as `NOT_FOUND`, like any other unknown id.
pub(crate) fn parse_id<Id: FromStr>(kind: &str, text: &str) -> Result<Id> {
    text.parse().map_err(|_| Error::not_found(format_args!("{kind} {text:.64}")))
}
