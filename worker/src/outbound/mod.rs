//! The effects that leave the fleet: HTTP requests and email.

mod email;
mod guard;
mod http;

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use flumen_model::duration::Span;
use flumen_model::limits::Limits;
use flumen_model::protocol::{Result, StepError, StepErrorCode};
use flumen_model::workflow::{EmailOptions, HttpOptions};
use ipnet::IpNet;
use serde_json::Value;
use tokio::time::timeout;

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

pub struct Attempt {
    /// The same on every attempt at one effect, so that a receiver can tell a repeat.
    pub effect_key: String,
    pub timeout: Duration,
    pub traceparent: Option<String>,
}

#[derive(Debug)]
pub struct Failure {
    pub error: StepError,
    pub retry_after: Option<Duration>,
    /// Another attempt would fail in the same way.
    pub permanent: bool,
}

impl Outbound {
    /// Must be called within a Tokio runtime.
    pub fn new(settings: &OutboundSettings, limits: &Limits) -> Result<Self> {
        Ok(Self {
            http: http::Client::new(guard::Guard::new(&settings.egress_allow), limits),
            mailer: email::Mailer::new(settings)?,
        })
    }

    pub async fn http(&self, options: HttpOptions, attempt: &Attempt) -> Result<Value, Failure> {
        let sent = timeout(attempt.timeout, self.http.send(options, attempt)).await;
        sent.unwrap_or_else(|_| Err(unanswered(StepErrorCode::Timeout, "The receiver", attempt)))
    }

    pub async fn email(&self, options: EmailOptions, attempt: &Attempt) -> Result<Value, Failure> {
        let sent = timeout(attempt.timeout, self.mailer.send(options, attempt)).await;
        sent.unwrap_or_else(|_| {
            Err(unanswered(StepErrorCode::EmailFailed, "The mail server", attempt))
        })
    }
}

impl Failure {
    fn passing(code: StepErrorCode, message: impl Into<String>) -> Self {
        Self { error: StepError::new(code, message), retry_after: None, permanent: false }
    }

    fn permanent(code: StepErrorCode, message: impl Into<String>) -> Self {
        Self { permanent: true, ..Self::passing(code, message) }
    }
}

fn unanswered(code: StepErrorCode, who: &str, attempt: &Attempt) -> Failure {
    let message = format!(
        "{who} did not finish answering within the step's timeout, {}. It may still have acted.",
        Span::from(attempt.timeout)
    );
    Failure::passing(code, message)
}

fn networks(list: &str) -> Result<Vec<IpNet>, String> {
    let network = |text: &str| {
        text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| {
            format!("{text:?} is neither a network such as 10.2.0.0/16 nor an IP address")
        })
    };
    list.split(',').map(str::trim).filter(|text| !text.is_empty()).map(network).collect()
}
