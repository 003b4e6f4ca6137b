//! The effects that leave the fleet: HTTP requests and email.

mod email;
mod guard;
mod http;
mod stopwatch;

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use flumen_engine::{Attempt, Delivery, Failure};
use flumen_model::duration::Span;
use flumen_model::limits::Limits;
use flumen_model::payload::Payload;
use flumen_model::protocol::{Result, StepErrorCode};
use flumen_model::workflow::{EmailOptions, HttpOptions};
use futures::TryFutureExt;
use ipnet::IpNet;

use self::http::ReplyMemory;
use self::stopwatch::Stopwatch;
use crate::budgets::Account;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "HTTP and email steps")]
pub struct OutboundSettings {
    /// Networks that http steps may reach besides public addresses, such as
    /// 10.2.0.0/16,192.168.1.7. Every tenant can reach them
    #[arg(long, env = "FLUMEN_EGRESS_ALLOW", default_value = "", hide_default_value = true)]
    #[arg(value_parser = networks)]
    // The full path tells clap that one value is the whole list.
    pub egress_allow: std::vec::Vec<IpNet>,
    /// The mail server: smtps://user:password@host for TLS, smtp://host:587?tls=required for
    /// STARTTLS, or smtp://host:25 for neither
    #[arg(long, env = "FLUMEN_SMTP_URL", hide_env_values = true)]
    pub smtp_url: Option<String>,
    /// The sender of email steps, such as "Rewards <rewards@example.com>"
    #[arg(long, env = "FLUMEN_SMTP_FROM")]
    pub smtp_from: Option<String>,
    /// Where mail is saved when there is no mail server.
    #[arg(skip)]
    pub mail_dir: Option<PathBuf>,
}

pub struct Outbound {
    http: http::Client,
    mailer: email::Mailer,
}

impl Outbound {
    /// Must be called within a Tokio runtime.
    pub fn new(settings: &OutboundSettings, limits: &Limits) -> Result<Self> {
        Ok(Self {
            http: http::Client::new(guard::Guard::new(&settings.egress_allow), limits),
            mailer: email::Mailer::new(settings)?,
        })
    }

    pub(crate) async fn http(
        &self,
        options: HttpOptions,
        attempt: Attempt,
        account: &Account<'_>,
    ) -> Result<Payload, Failure> {
        let stopwatch = Stopwatch::start();
        let sending =
            self.http.send(options, &attempt, ReplyMemory { account, stopwatch: &stopwatch });
        within_timeout(sending, &attempt, &stopwatch, StepErrorCode::Timeout, "The receiver").await
    }

    pub async fn email(&self, options: EmailOptions, attempt: Attempt) -> Result<Payload, Failure> {
        let sending = self.mailer.send(options, &attempt).map_ok(Payload::from);
        let code = StepErrorCode::EmailFailed;
        within_timeout(sending, &attempt, &Stopwatch::start(), code, "The mail server").await
    }
}

async fn within_timeout(
    sending: impl Future<Output = Result<Payload, Failure>>,
    attempt: &Attempt,
    stopwatch: &Stopwatch,
    code: StepErrorCode,
    receiver: &str,
) -> Result<Payload, Failure> {
    let limit = attempt.timeout.unwrap_or(DEFAULT_TIMEOUT);
    stopwatch.within(limit, sending).await.unwrap_or_else(|| {
        let message = format!(
            "{receiver} did not finish answering within the step's timeout, {}. It may still have acted.",
            Span::from(limit)
        );
        Err(Failure::retryable(code, message).with_delivery(Delivery::Unknown))
    })
}

fn networks(list: &str) -> Result<Vec<IpNet>, String> {
    let network = |text: &str| {
        text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| {
            format!("{text:?} is neither a network such as 10.2.0.0/16 nor an IP address")
        })
    };
    list.split(',').map(str::trim).filter(|text| !text.is_empty()).map(network).collect()
}
