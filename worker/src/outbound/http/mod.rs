//! The `http` step: sends a request over pooled connections and follows its redirects.

mod request;
mod response;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use flumen_engine::{Attempt, Delivery, Failure};
use flumen_model::limits::Limits;
use flumen_model::payload::Payload;
use flumen_model::protocol::StepErrorCode;
use flumen_model::workflow::HttpOptions;
use http::Response;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::sync::OnceCell;
use url::{Position, Url};

use super::guard::{Blocked, Guard};
use request::Outgoing;
pub(super) use response::ReplyMemory;

const MOST_REDIRECTS: usize = 10;

/// Servers often close an idle connection after five seconds, and a request sent just then is lost.
const IDLE_CONNECTION: Duration = Duration::from_secs(4);

/// Each connection may hold this much that no budget counts. A reply's head must fit in it.
const READ_BUFFER_BYTES: usize = 128 << 10;

/// Lets a name's next address be tried when the first does not answer.
const CONNECT_WAIT: Duration = Duration::from_secs(20);

type Pool<Connector> = hyper_util::client::legacy::Client<Connector, Full<Bytes>>;

pub(super) struct Client {
    guard: Guard,
    limits: Limits,
    plain: Pool<HttpConnector<Guard>>,
    /// Made when first needed: the root certificates take memory, and a host may have none.
    secure: OnceCell<Pool<HttpsConnector<HttpConnector<Guard>>>>,
}

impl Client {
    pub fn new(guard: Guard, limits: &Limits) -> Self {
        Self {
            plain: pool(connector(&guard)),
            secure: OnceCell::new(),
            guard,
            limits: limits.clone(),
        }
    }

    pub async fn send(
        &self,
        options: HttpOptions,
        attempt: &Attempt,
        memory: ReplyMemory<'_>,
    ) -> Result<Payload, Failure> {
        let mut outgoing = Outgoing::new(options, attempt)?;
        let response = self.exchange(&outgoing).await?;
        if response.status().as_u16() >= 400 {
            return Err(response::read_failure(response, &outgoing.url, &self.limits).await);
        }
        // The first request has been taken, so no later failure says that nothing happened.
        let finishing = self.follow_and_read(&mut outgoing, response, memory);
        finishing.await.map_err(|failure| failure.with_delivery(Delivery::Unknown))
    }

    async fn follow_and_read(
        &self,
        outgoing: &mut Outgoing,
        mut response: Response<Incoming>,
        memory: ReplyMemory<'_>,
    ) -> Result<Payload, Failure> {
        for redirects in 0.. {
            if !outgoing.follow(&response)? {
                return response::read(response, &outgoing.url, &self.limits, memory).await;
            }
            if redirects == MOST_REDIRECTS {
                break;
            }
            response = self.exchange(outgoing).await?;
        }
        let message =
            format!("{} redirected more than {MOST_REDIRECTS} times.", host(&outgoing.url));
        Err(Failure::permanent(StepErrorCode::HttpUnreachable, message))
    }

    async fn exchange(&self, outgoing: &Outgoing) -> Result<Response<Incoming>, Failure> {
        let url = &outgoing.url;
        self.guard.check_literal(url).map_err(|error| no_answer(url, &error))?;
        let request = outgoing.to_request()?;
        let response = if url.scheme() == "https" {
            let secure = self.secure.get_or_try_init(|| async {
                let tls = Arc::new(ClientConfig::with_platform_verifier()?);
                Ok::<_, rustls::Error>(pool((connector(&self.guard), tls).into()))
            });
            secure.await.map_err(|error| no_answer(url, &error))?.request(request)
        } else {
            self.plain.request(request)
        };
        response.await.map_err(|error| {
            let delivery = if error.is_connect() { Delivery::NotSent } else { Delivery::Unknown };
            no_answer(url, &error).with_delivery(delivery)
        })
    }
}

fn connector(guard: &Guard) -> HttpConnector<Guard> {
    let mut connector = HttpConnector::new_with_resolver(guard.clone());
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(CONNECT_WAIT));
    connector
}

fn pool<Connector: Connect + Clone>(connector: Connector) -> Pool<Connector> {
    hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_CONNECTION)
        .http1_max_buf_size(READ_BUFFER_BYTES)
        .build(connector)
}

/// All that messages say of a URL, because a path or a query may be a credential.
fn host(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}

fn no_answer(url: &Url, error: &(dyn Error + 'static)) -> Failure {
    let cause =
        std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    if cause.is::<Blocked>() {
        let message = format!(
            "{} is not a public address. The operator can allow its network with \
             FLUMEN_EGRESS_ALLOW.",
            host(url)
        );
        return Failure::permanent(StepErrorCode::AddressBlocked, message);
    }
    let message = format!("The request to {} got no whole answer: {cause}.", host(url));
    Failure::retryable(StepErrorCode::HttpUnreachable, message)
}
