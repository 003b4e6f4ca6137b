//! The request that a step's options describe, and what a redirect changes in it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use flumen_engine::{Attempt, Failure};
use flumen_model::protocol::StepErrorCode;
use flumen_model::workflow::scalar::to_text;
use flumen_model::workflow::{self, Auth, HttpOptions, Object};
use http::header::{
    ACCEPT, AUTHORIZATION, CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, TRANSFER_ENCODING,
    UPGRADE, USER_AGENT,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response};
use http_body_util::Full;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::{Position, Url};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

const AGENT: &str = concat!("flumen/", env!("CARGO_PKG_VERSION"));

/// These describe the connection, which other tenants' requests go on to use.
static FRAMING: [HeaderName; 4] = [CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING, UPGRADE];

/// Any other header may hold a secret, whatever its name, so it stays with the first origin.
static PORTABLE: [HeaderName; 4] = [ACCEPT, CONTENT_TYPE, USER_AGENT, IDEMPOTENCY_KEY];

pub(super) struct Outgoing {
    pub url: Url,
    method: Method,
    headers: HeaderMap,
    body: Bytes,
}

impl Outgoing {
    pub fn new(options: HttpOptions, attempt: &Attempt) -> Result<Self, Failure> {
        let method = method(options.method());
        let mut url = web_url(Url::parse(&options.url), "The URL")?;
        add_query(&mut url, &options.query);

        let mut headers = given_headers(&options.headers)?;
        if let Some(auth) = options.auth.or_else(|| auth_in(&url)) {
            headers.insert(AUTHORIZATION, header_value("auth", authorization(auth))?);
        }
        let (content_type, body) = match (options.json, options.form, options.text) {
            (Some(json), ..) => {
                (Some("application/json"), serde_json::to_vec(&json).expect("a value serializes"))
            }
            (_, Some(form), _) => {
                (Some("application/x-www-form-urlencoded"), encode_form(&form).into())
            }
            (.., Some(text)) => (Some("text/plain; charset=utf-8"), text.into()),
            _ => (None, Vec::new()),
        };
        let mut add_default = |name: HeaderName, value| {
            headers.entry(name).or_insert(value);
        };
        add_default(ACCEPT, const { HeaderValue::from_static("*/*") });
        add_default(USER_AGENT, const { HeaderValue::from_static(AGENT) });
        add_default(IDEMPOTENCY_KEY, header_value("The effect key", attempt.key.clone())?);
        if let Some(content_type) = content_type {
            add_default(CONTENT_TYPE, HeaderValue::from_static(content_type));
        }
        if let Some(traceparent) = flumen_telemetry::current_traceparent() {
            add_default(TRACEPARENT, header_value("The trace id", traceparent)?);
        }
        Ok(Self { url, method, headers, body: body.into() })
    }

    pub fn to_request(&self) -> Result<Request<Full<Bytes>>, Failure> {
        let mut request = Request::new(Full::new(self.body.clone()));
        *request.method_mut() = self.method.clone();
        *request.headers_mut() = self.headers.clone();
        *request.uri_mut() =
            self.url[..Position::AfterQuery].parse().map_err(|error| bad_url("The URL", error))?;
        // Some servers answer 411 to one of these that does not state its length.
        if self.body.is_empty() && matches!(self.method, Method::POST | Method::PUT | Method::PATCH)
        {
            request.headers_mut().insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        Ok(request)
    }

    /// Becomes the request that a redirect asks for. False if the response is not one.
    pub fn follow<Body>(&mut self, response: &Response<Body>) -> Result<bool, Failure> {
        let becomes_get = match response.status().as_u16() {
            301 | 302 => self.method == Method::POST,
            303 => self.method != Method::HEAD,
            307 | 308 => false,
            _ => return Ok(false),
        };
        let Some(location) = response.headers().get(LOCATION) else { return Ok(false) };
        let target = self.url.join(&String::from_utf8_lossy(location.as_bytes()));
        let target = web_url(target, "The redirect's location")?;
        if target.origin() != self.url.origin() {
            let portable = self.headers.iter().filter(|(name, _)| PORTABLE.contains(name));
            self.headers = portable.map(|(name, value)| (name.clone(), value.clone())).collect();
        }
        if becomes_get {
            self.method = Method::GET;
            self.body.clear();
            self.headers.remove(CONTENT_TYPE);
        }
        self.url = target;
        Ok(true)
    }
}

fn method(method: workflow::Method) -> Method {
    match method {
        workflow::Method::Get => Method::GET,
        workflow::Method::Post => Method::POST,
        workflow::Method::Put => Method::PUT,
        workflow::Method::Patch => Method::PATCH,
        workflow::Method::Delete => Method::DELETE,
        workflow::Method::Head => Method::HEAD,
        workflow::Method::Options => Method::OPTIONS,
    }
}

fn web_url(parsed: Result<Url, url::ParseError>, subject: &str) -> Result<Url, Failure> {
    match parsed {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err(bad_url(subject, "it must begin with https:// or http://"))
        }
        Err(error) => Err(bad_url(subject, error)),
    }
}

fn bad_url(subject: &str, cause: impl std::fmt::Display) -> Failure {
    Failure::permanent(StepErrorCode::HttpUnreachable, format!("{subject} is not usable: {cause}."))
}

/// A list repeats its key, and a null is left out.
fn add_query(url: &mut Url, query: &Object) {
    for (key, value) in query {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        for value in values {
            for_each_field(key, value, &mut |key, text| {
                url.query_pairs_mut().append_pair(key, text);
            });
        }
    }
}

fn encode_form(form: &Object) -> String {
    let mut encoded = form_urlencoded::Serializer::new(String::new());
    for (key, value) in form {
        for_each_field(key, value, &mut |key, text| {
            encoded.append_pair(key, text);
        });
    }
    encoded.finish()
}

/// Flattens to `a[b]` and `a[0]`.
fn for_each_field(key: &str, value: &Value, add: &mut impl FnMut(&str, &str)) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            for (name, field) in fields {
                for_each_field(&format!("{key}[{name}]"), field, add);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                for_each_field(&format!("{key}[{index}]"), item, add);
            }
        }
        scalar => add(key, &to_text(scalar)),
    }
}

fn given_headers(given: &Object) -> Result<HeaderMap, Failure> {
    let mut headers = HeaderMap::with_capacity(given.len() + 6);
    for (name, value) in given.iter().filter(|(_, value)| !value.is_null()) {
        let refuse = || {
            let message = format!("{name:?} cannot be sent as a header.");
            Failure::permanent(StepErrorCode::TypeMismatch, message)
        };
        let header = HeaderName::try_from(name).map_err(|_| refuse())?;
        if !FRAMING.contains(&header) {
            let value = header_value(&format!("The header {name}"), to_text(value).into_owned())?;
            headers.try_append(header, value).map_err(|_| refuse())?;
        }
    }
    Ok(headers)
}

fn header_value(subject: &str, text: String) -> Result<HeaderValue, Failure> {
    HeaderValue::from_maybe_shared(Bytes::from(text)).map_err(|_| {
        let message = format!(
            "{subject} holds a line break or another control character, so nothing was sent. \
             For one at the end of a value, use the filter trim."
        );
        Failure::permanent(StepErrorCode::TypeMismatch, message)
    })
}

/// As in `https://user:password@host/`.
fn auth_in(url: &Url) -> Option<Auth> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    (!url.username().is_empty() || url.password().is_some()).then(|| Auth::Basic {
        username: decode(url.username()),
        password: decode(url.password().unwrap_or_default()),
    })
}

fn authorization(auth: Auth) -> String {
    match auth {
        Auth::Bearer { bearer } => format!("Bearer {bearer}"),
        Auth::Basic { username, password } => {
            format!("Basic {}", STANDARD.encode(format!("{username}:{password}")))
        }
    }
}
