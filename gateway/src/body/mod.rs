//! Reading a request's body within the size limit.

use std::io::Read;

use actix_web::HttpRequest;
use actix_web::http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use actix_web::web::Payload;
use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use flumen_model::limits::{self, Limits};
use flumen_model::protocol::{Error, ErrorCode, Result};
use serde::de::DeserializeOwned;

use crate::request::header;

pub(crate) const SUBJECT: &str = "The request body";

/// Reads the body and decompresses it.
pub(crate) async fn read(
    request: &HttpRequest,
    payload: Payload,
    limits: &Limits,
) -> Result<Bytes> {
    inflate(request, read_raw(request, payload, limits).await?, limits)
}

/// Reads the body without decompressing it.
pub(crate) async fn read_raw(
    request: &HttpRequest,
    payload: Payload,
    limits: &Limits,
) -> Result<Bytes> {
    let declared = header(request, CONTENT_LENGTH).and_then(|length| length.parse().ok());
    if declared.is_some_and(|length: usize| length > limits.max_body) {
        return Err(too_large(limits));
    }
    let body = payload.to_bytes_limited(limits.max_body).await.map_err(|_| too_large(limits))?;
    body.map_err(|error| unreadable(format!("did not arrive whole ({error})")))
}

pub(crate) fn inflate(request: &HttpRequest, raw: Bytes, limits: &Limits) -> Result<Bytes> {
    if !is_gzipped(request)? {
        return Ok(raw);
    }
    let mut inflated = Vec::new();
    MultiGzDecoder::new(&*raw)
        .take(limits.max_body as u64 + 1)
        .read_to_end(&mut inflated)
        .map_err(|error| unreadable(format!("is not whole, valid gzip ({error})")))?;
    if inflated.len() > limits.max_body { Err(too_large(limits)) } else { Ok(inflated.into()) }
}

/// Fails for any `Content-Encoding` but gzip and identity.
pub(crate) fn is_gzipped(request: &HttpRequest) -> Result<bool> {
    let Some(encoding) = header(request, CONTENT_ENCODING) else { return Ok(false) };
    match encoding.to_ascii_lowercase().as_str() {
        "identity" => Ok(false),
        "gzip" | "x-gzip" => Ok(true),
        _ => Err(unreadable(format!("has Content-Encoding {encoding}; send it plain or as gzip"))),
    }
}

/// Reads the body as UTF-8, and drops a leading byte-order mark.
pub(crate) fn text(body: &[u8]) -> Result<&str> {
    let text =
        str::from_utf8(body).map_err(|error| unreadable(format!("is not UTF-8: {error}")))?;
    Ok(text.trim_start_matches('\u{feff}'))
}

pub(crate) fn json<T: DeserializeOwned>(body: &[u8], limits: &Limits) -> Result<T> {
    flumen_model::json::parse(text(body)?, SUBJECT, limits)
}

fn too_large(limits: &Limits) -> Error {
    limits::exceeded(SUBJECT, "maxBody", format_args!("{} bytes", limits.max_body))
}

fn unreadable(problem: String) -> Error {
    Error::new(ErrorCode::ValidationFailed, format!("{SUBJECT} {problem}."))
}
