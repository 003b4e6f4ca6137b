//! Turns a response into the step's output or its failure, reading no more than the limit.

use std::borrow::Cow;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use actix_web::http::header::ContentDisposition;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use encoding_rs::{Encoding, UTF_8};
use flumen_engine::{Delivery, Failure};
use flumen_model::data::{file, xml};
use flumen_model::json::is_deeper_than;
use flumen_model::json_text::JsonText;
use flumen_model::limits::{Limits, describe_excess};
use flumen_model::payload::{LARGE_PAYLOAD_BYTES, Payload};
use flumen_model::protocol::{StepError, StepErrorCode};
use flumen_model::workflow::{BodyForm, Object};
use http::header::{CONTENT_DISPOSITION, CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use http::response::Parts;
use http::{HeaderMap, HeaderName, Response};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::Url;

use super::{Outgoing, host, no_answer};
use crate::budgets::{Account, Reservation, threads};
use crate::excerpt::excerpt;
use crate::outbound::stopwatch::Stopwatch;

const EXCERPT_BYTES: usize = 500;

/// Enough to give an excerpt, and to keep the connection after most error pages.
const ERROR_BODY_BYTES: usize = 64 << 10;

/// A receiver cannot park a run for longer than this.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

/// A shorter body is read without a reservation, since the number of calls bounds those.
pub(in crate::outbound) const UNRESERVED_BODY_BYTES: usize = 64 << 10;
/// RFC 9659 holds zstd in HTTP to a window of 8 MiB.
const ZSTD_WINDOW_LOG: u32 = 23;
/// A body is copied on its way into the step's output.
const COPIES_OF_BODY: usize = 2;

/// Where the memory for a reply's body comes from.
pub(in crate::outbound) struct ReplyMemory<'a> {
    pub account: &'a Account<'a>,
    pub stopwatch: Arc<Stopwatch>,
}

impl<'a> ReplyMemory<'a> {
    /// Waits until there is room for a body of this length.
    pub async fn reserve(&self, length: usize) -> Reservation<'a> {
        let reserving = self.account.reserve(COPIES_OF_BODY * length);
        let reserved = self.stopwatch.pause_during(Box::pin(reserving)).await;
        threads::move_to_pool();
        reserved
    }
}

pub(super) async fn read(
    response: Response<Incoming>,
    outgoing: &Outgoing,
    form: BodyForm,
    limits: &Limits,
    memory: ReplyMemory<'_>,
) -> Result<Payload, Failure> {
    let (head, body, _reserved) = read_bytes(response, &outgoing.url, limits, memory).await?;
    let mut output = Object::with_capacity(4);
    output.insert("status".into(), head.status.as_u16().into());
    output.insert("headers".into(), header_values(&head.headers).into());
    output.extend(outgoing.cookies().map(|cookies| ("cookies".into(), cookies)));
    let content_type = header(&head.headers, CONTENT_TYPE);
    if form == BodyForm::File {
        output.insert(
            "body".into(),
            file::from_bytes(filename(&head.headers, &outgoing.url), content_type, &body),
        );
        return Ok(Value::from(output).into());
    }
    let content_type = content_type.unwrap_or_default().to_ascii_lowercase();
    if let Some(text) = decode(&body, &content_type) {
        if let Some(json) = large_json(&text, &content_type, limits) {
            return Ok(Payload::object_with_text(output, "body", &json));
        }
        return Ok(Payload::object_with(output, "body", parse(text, &content_type, limits)?));
    }
    output.insert("body".into(), STANDARD.encode(&body).into());
    output.insert("encoding".into(), "base64".into());
    Ok(Value::from(output).into())
}

/// The whole body, decompressed, with the memory that it was given.
pub(in crate::outbound) async fn read_bytes<'a>(
    response: Response<Incoming>,
    url: &Url,
    limits: &Limits,
    memory: ReplyMemory<'a>,
) -> Result<(Parts, Vec<u8>, Option<Reservation<'a>>), Failure> {
    let (head, mut incoming) = response.into_parts();
    let (limit, declared) = (limits.max_step_output, incoming.size_hint().exact());
    let (mut body, mut reserved, unreserved) = (Vec::new(), None, limit.min(UNRESERVED_BODY_BYTES));
    read_up_to(&mut incoming, &mut body, unreserved, url).await?;
    let is_compressed = head.headers.contains_key(CONTENT_ENCODING);
    if body.len() > unreserved
        || (is_compressed
            && inflate(body.clone(), &head.headers, unreserved, url)?.len() > unreserved)
    {
        let length = declared.filter(|_| !is_compressed).and_then(|length| length.try_into().ok());
        reserved = Some(memory.reserve(length.unwrap_or(limit).min(limit)).await);
        body.reserve_exact(length.unwrap_or(0).min(limit).saturating_sub(body.len()));
        read_up_to(&mut incoming, &mut body, limit, url).await?;
    }
    let body = inflate(body, &head.headers, limit, url)?;
    if body.len() > limit {
        return Err(too_large(limit));
    }
    Ok((head, body, reserved))
}

pub(in crate::outbound) fn too_large(limit: usize) -> Failure {
    too_much("The response's body", "maxStepOutput", format!("{limit} bytes"))
}

/// The one that `Content-Disposition` gives, or else the end of the URL's path if that has an extension.
fn filename(headers: &HeaderMap, url: &Url) -> Option<String> {
    let disposition = headers
        .get(CONTENT_DISPOSITION)
        .and_then(|value| actix_web::http::header::HeaderValue::from_bytes(value.as_bytes()).ok());
    let given = disposition.and_then(|value| ContentDisposition::from_raw(&value).ok()).and_then(
        |disposition| {
            let extended = disposition
                .get_filename_ext()
                .and_then(|name| String::from_utf8(name.value.clone()).ok());
            extended.or_else(|| disposition.get_filename().map(Into::into))
        },
    );
    let last = url.path_segments()?.next_back().filter(|last| last.contains('.'));
    given.or_else(|| Some(percent_decode_str(last?).decode_utf8_lossy().into()))
}

/// Stops once it has more than `limit` bytes.
async fn read_up_to(
    body: &mut Incoming,
    bytes: &mut Vec<u8>,
    limit: usize,
    url: &Url,
) -> Result<(), Failure> {
    while bytes.len() <= limit
        && let Some(frame) = body.frame().await
    {
        if let Some(data) = frame.map_err(|error| no_answer(url, &error))?.data_ref() {
            bytes.extend_from_slice(data);
        }
    }
    Ok(())
}

/// Stops once it has more than `limit` bytes.
fn inflate(
    bytes: Vec<u8>,
    headers: &HeaderMap,
    limit: usize,
    url: &Url,
) -> Result<Vec<u8>, Failure> {
    let Some(coding) =
        header(headers, CONTENT_ENCODING).filter(|_| !bytes.is_empty() && bytes.len() <= limit)
    else {
        return Ok(bytes);
    };
    let unreadable = |cause: &dyn std::fmt::Display| {
        let message = format!(
            "{} sent its body with Content-Encoding {:?}, which {cause}.",
            host(url),
            excerpt(coding, 50)
        );
        Failure::permanent(StepErrorCode::HttpUnreachable, message)
    };
    let broken = |error: std::io::Error| unreadable(&format_args!("does not decode: {error}"));
    let decoder: Box<dyn Read> = match coding.to_ascii_lowercase().as_str() {
        "gzip" | "x-gzip" => Box::new(flate2::read::MultiGzDecoder::new(&*bytes)),
        "deflate" => Box::new(flate2::read::ZlibDecoder::new(&*bytes)),
        "zstd" => {
            let mut decoder = zstd::Decoder::new(&*bytes).map_err(broken)?;
            decoder.window_log_max(ZSTD_WINDOW_LOG).map_err(broken)?;
            Box::new(decoder)
        }
        other if other == "br" || other.contains(',') || other.contains("compress") => {
            return Err(unreadable(&"is not read here. Send the header Accept-Encoding: gzip"));
        }
        // Some servers put a charset or `none` there.
        _ => return Ok(bytes),
    };
    let mut inflated = Vec::new();
    decoder.take(limit as u64 + 1).read_to_end(&mut inflated).map_err(broken)?;
    Ok(inflated)
}

/// None for bytes that are neither text nor declared to be.
fn decode<'a>(body: &'a [u8], content_type: &str) -> Option<Cow<'a, str>> {
    let charset = content_type
        .parse::<mime::Mime>()
        .ok()
        .and_then(|media| Encoding::for_label(media.get_param(mime::CHARSET)?.as_str().as_bytes()));
    let (text, _, malformed) =
        charset.or_else(|| xml::declared_encoding(body)).unwrap_or(UTF_8).decode(body);
    (!malformed || content_type.starts_with("text/") || content_type.contains("json"))
        .then_some(text)
}

/// Many servers label JSON as something else, so an object or a list is taken at its word.
fn may_be_json(text: &str, content_type: &str) -> bool {
    content_type.contains("json") || text.trim_start().starts_with(['{', '['])
}

/// Goes through the text only once, and builds nothing. `parse` deals with all else.
fn large_json(text: &str, content_type: &str, limits: &Limits) -> Option<JsonText> {
    let is_candidate = text.len() >= LARGE_PAYLOAD_BYTES && may_be_json(text, content_type);
    let json = is_candidate.then(|| JsonText::check(text).ok())??;
    (json.measure().depth <= limits.max_json_depth).then_some(json)
}

fn parse(text: Cow<'_, str>, content_type: &str, limits: &Limits) -> Result<Payload, Failure> {
    let is_declared = content_type.contains("json");
    if text.is_empty() {
        return Ok(Payload::default());
    }
    if may_be_json(&text, content_type) {
        if !is_deeper_than(&text, limits.max_json_depth) {
            if let Ok(json) = Payload::read(&text) {
                return Ok(json);
            }
        } else if is_declared {
            return Err(too_much("The response's nesting", "maxJsonDepth", limits.max_json_depth));
        }
    }
    Ok(Value::from(text).into())
}

fn header(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// A header that comes more than once has its values joined.
fn header_values(headers: &HeaderMap) -> Object {
    let mut values = Object::with_capacity(headers.keys_len());
    for (name, value) in headers {
        let value = String::from_utf8_lossy(value.as_bytes());
        match values.entry(name.as_str()).or_insert(Value::Null) {
            Value::String(earlier) => earlier.extend([", ", &value]),
            vacant => *vacant = value.into(),
        }
    }
    values
}

/// For a status of 400 or more.
pub(super) async fn read_failure(
    response: Response<Incoming>,
    url: &Url,
    limits: &Limits,
) -> Failure {
    let (Parts { status, headers, .. }, mut incoming) = response.into_parts();
    // The status is the news, even if the body breaks off.
    let mut body = Vec::new();
    let read = read_up_to(&mut incoming, &mut body, ERROR_BODY_BYTES, url).await;
    let body =
        read.and_then(|()| inflate(body, &headers, ERROR_BODY_BYTES, url)).unwrap_or_default();
    let content_type = header(&headers, CONTENT_TYPE).unwrap_or_default().to_ascii_lowercase();
    let text = decode(&body, &content_type).unwrap_or_else(|| String::from_utf8_lossy(&body));

    let mut message = format!("{} answered {}", host(url), status.as_u16());
    message.extend(status.canonical_reason().map(|reason| format!(" {reason}")));
    match text.trim() {
        "" => message.push('.'),
        text => message.extend([": ", &excerpt(text, EXCERPT_BYTES)]),
    }
    let text = excerpt(&text, ERROR_BODY_BYTES);
    let body = parse(text.clone(), &content_type, limits)
        .map_or_else(|_| text.into(), Payload::into_value);
    let details =
        json!({ "status": status.as_u16(), "headers": header_values(&headers), "body": body });

    let retry_after =
        header(&headers, RETRY_AFTER).and_then(|text| retry_after(text, Timestamp::now()));
    let delivery = match status.as_u16() {
        408 | 500.. => Delivery::Unknown,
        // These ask for the same request later.
        425 | 429 => Delivery::NotSent,
        _ if retry_after.is_some() => Delivery::NotSent,
        _ => Delivery::Refused,
    };
    let error = StepError {
        details: Some(details.into()),
        ..StepError::new(StepErrorCode::HttpStatus, message)
    };
    Failure { error, is_retryable: delivery != Delivery::Refused, retry_after, delivery }
}

/// Seconds, or a date.
fn retry_after(text: &str, now: Timestamp) -> Option<Duration> {
    let wait = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => {
            let in_http =
                httpdate::parse_http_date(text).ok().and_then(|time| time.try_into().ok());
            let until: Timestamp =
                in_http.or_else(|| DateTimeParser::new().parse_timestamp(text).ok())?;
            until.duration_since(now).try_into().unwrap_or_default()
        }
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
}

fn too_much(subject: &str, limit: &str, value: impl std::fmt::Display) -> Failure {
    Failure::permanent(StepErrorCode::LimitExceeded, describe_excess(subject, limit, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = "2027-01-01T00:00:00Z".parse().unwrap();
        for (text, seconds) in [
            ("120", Some(120)),
            ("Fri, 01 Jan 2027 00:01:30 GMT", Some(90)),
            ("Thu, 31 Dec 2026 00:00:00 GMT", Some(0)),
            ("Friday, 01-Jan-27 00:01:30 GMT", Some(90)),
            ("Fri Jan  1 00:01:30 2027", Some(90)),
            ("9999999999", Some(86_400)),
            ("-1", None),
            ("soon", None),
        ] {
            assert_eq!(retry_after(text, now), seconds.map(Duration::from_secs), "{text}");
        }
    }
}
