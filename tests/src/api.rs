//! A REST client that gives back the status and the JSON, whatever they are.

use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::Value;

use crate::fleet::Node;
use crate::wait::DEADLINE;

/// One gateway and one key.
#[derive(Clone)]
pub struct Api {
    pub url: String,
    /// Empty for a caller with no key.
    pub key: String,
    client: Client,
}

impl Api {
    pub fn new(url: &str, key: &str) -> Self {
        Self { url: url.trim_end_matches('/').into(), key: key.into(), client: http() }
    }

    pub fn with_key(&self, key: &str) -> Self {
        Self { key: key.into(), ..self.clone() }
    }

    /// The same key at another gateway.
    pub fn via(&self, gateway: &Node) -> Self {
        Self { url: gateway.url.clone(), ..self.clone() }
    }

    /// A request that carries the key, to add headers or a raw body to and pass to `send`.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.url));
        if self.key.is_empty() { request } else { request.bearer_auth(&self.key) }
    }

    pub async fn get(&self, path: &str) -> Reply {
        send(self.request(Method::GET, path)).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        send(self.request(Method::DELETE, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        send(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        send(self.request(Method::PUT, path).json(&body)).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Reply {
        send(self.request(Method::PATCH, path).json(&body)).await
    }

    /// The `items` of every page of a list.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        let (mut items, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let request = self.request(Method::GET, path).query(&[("cursor", cursor)]);
            let page = send(request).await.ok();
            items.extend_from_slice(page["items"].as_array().expect("a page has items"));
            cursor = page["nextCursor"].as_str().map(Into::into);
            if cursor.is_none() {
                return items;
            }
        }
    }
}

/// A client for loopback: no proxy, no redirects, no certificates to load.
pub fn http() -> Client {
    #[expect(
        deprecated,
        reason = "it lacks post-quantum key exchange, which loopback does not need"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder().no_proxy().tls_certs_only([]).timeout(DEADLINE * 2);
    builder.redirect(reqwest::redirect::Policy::none()).build().expect("a client")
}

pub async fn send(request: RequestBuilder) -> Reply {
    let response = request.send().await.expect("the server answers");
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let text = response.text().await.expect("the body arrives");
    Reply { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// Null if the body is not JSON.
    pub json: Value,
    pub text: String,
}

impl Reply {
    /// Asserts a 2xx status, and gives the JSON.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "answered {}: {}", self.status, self.text);
        self.json
    }

    /// Asserts this status and error code, and gives the error object.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> Value {
        let got = (self.status, self.json["code"].as_str());
        assert_eq!(got, (status, Some(code)), "{}", self.text);
        self.json
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}
