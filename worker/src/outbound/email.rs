//! The `email` step: hands a message to the operator's mail server, or saves it as a file.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use flumen_engine::{Attempt, Delivery, Failure};
use flumen_model::protocol::{Error, ErrorCode, Result, StepErrorCode};
use flumen_model::workflow::EmailOptions;
use lettre::message::{Mailbox, Mailboxes, MultiPart, SinglePart};
use lettre::transport::smtp::PoolConfig;
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use serde_json::{Value, json};

use super::OutboundSettings;
use crate::excerpt::excerpt;

/// The least that the SMTP standard asks a server to take.
const MOST_RECIPIENTS: usize = 100;

const LOCAL_SENDER: &str = "Flumen <flumen@localhost>";

pub(super) struct Mailer {
    from: Mailbox,
    route: Option<Route>,
}

enum Route {
    Server(AsyncSmtpTransport<Tokio1Executor>),
    Directory(PathBuf),
}

impl Mailer {
    pub fn new(settings: &OutboundSettings) -> Result<Self> {
        let url = settings.smtp_url.as_deref().filter(|url| !url.is_empty());
        let from = match settings.smtp_from.as_deref().filter(|from| !from.is_empty()) {
            None if url.is_some() => {
                return Err(wrong_setting("FLUMEN_SMTP_FROM", "FLUMEN_SMTP_URL needs a sender"));
            }
            from => from.unwrap_or(LOCAL_SENDER),
        };
        let from = from.parse().map_err(|error| wrong_setting("FLUMEN_SMTP_FROM", error))?;
        let route = match url {
            Some(url) => Some(server(url)?),
            None => settings.mail_dir.clone().map(Route::Directory),
        };
        Ok(Self { from, route })
    }

    pub async fn send(&self, options: EmailOptions, attempt: &Attempt) -> Result<Value, Failure> {
        // The whole effect key holds characters that an id or a file name cannot.
        let name = attempt.short_key();
        let id = format!("<{name}@{}>", self.from.email.domain());
        let message = self.compose(options, &id)?;
        match &self.route {
            Some(Route::Server(transport)) => {
                transport.send(message).await.map_err(not_taken)?;
                Ok(json!({ "messageId": id }))
            }
            Some(Route::Directory(directory)) => {
                let file = save(directory, &name, &message).await.map_err(|error| {
                    failed(format!(
                        "The message could not be saved in {}: {error}.",
                        directory.display()
                    ))
                })?;
                Ok(json!({
                    "messageId": id,
                    "file": file.to_string_lossy(),
                    "note": "Saved as an .eml file and not sent, because FLUMEN_SMTP_URL is not set.",
                }))
            }
            None => Err(failed(
                "No mail server is set up. The operator must give the workers FLUMEN_SMTP_URL and \
                 FLUMEN_SMTP_FROM.",
            )),
        }
    }

    fn compose(&self, options: EmailOptions, id: &str) -> Result<Message, Failure> {
        let (to, cc) = (mailboxes("to", &options.to)?, mailboxes("cc", &options.cc)?);
        if to.is_empty() {
            return Err(failed("`to` names nobody."));
        }
        if to.len() + cc.len() > MOST_RECIPIENTS {
            let message =
                format!("An email takes {MOST_RECIPIENTS} recipients. For more, use a loop.");
            return Err(failed(message));
        }
        let message = Message::builder()
            .message_id(Some(id.into()))
            .from(self.from.clone())
            .subject(options.subject.replace(char::is_control, " "));
        let message = to.into_iter().fold(message, |message, mailbox| message.to(mailbox));
        let message = cc.into_iter().fold(message, |message, mailbox| message.cc(mailbox));
        match (options.text, options.html) {
            (Some(text), Some(html)) => {
                message.multipart(MultiPart::alternative_plain_html(text, html))
            }
            (None, Some(html)) => message.singlepart(SinglePart::html(html)),
            (text, None) => message.singlepart(SinglePart::plain(text.unwrap_or_default())),
        }
        .map_err(|error| failed(format!("The message is not valid: {error}.")))
    }
}

fn server(url: &str) -> Result<Route> {
    let transport = AsyncSmtpTransport::<Tokio1Executor>::from_url(url).map_err(|_| {
        // The cause is left out because it may quote the URL, password and all.
        wrong_setting("FLUMEN_SMTP_URL", "write smtps://user:password@host or smtp://host:port")
    })?;
    // No connection is kept: one that a timeout left in mid-exchange would misread every reply.
    let transport = transport.pool_config(PoolConfig::new().max_size(0)).build();
    Ok(Route::Server(transport))
}

/// An entry may itself be a comma-separated list.
fn mailboxes(option: &str, entries: &[String]) -> Result<Vec<Mailbox>, Failure> {
    let mut all = Vec::new();
    for entry in entries.iter().map(|entry| entry.trim()) {
        let parsed = entry.parse::<Mailboxes>().ok().filter(|_| !entry.contains(char::is_control));
        all.extend(parsed.ok_or_else(|| {
            failed(format!("{:?} in `{option}` is not an email address.", excerpt(entry, 200)))
        })?);
    }
    Ok(all)
}

async fn save(directory: &Path, name: &str, message: &Message) -> std::io::Result<PathBuf> {
    let file = directory.join(format!("{name}.eml"));
    tokio::fs::create_dir_all(directory).await?;
    tokio::fs::write(&file, message.formatted()).await?;
    Ok(file)
}

fn not_taken(error: lettre::transport::smtp::Error) -> Failure {
    // Without a reply code, the connection may have broken after the server took the message.
    let delivery = if error.is_permanent() || error.is_transient() {
        Delivery::NotSent
    } else {
        Delivery::Unknown
    };
    let message = format!("The mail server did not take the message: {error}.");
    failed(message).retryable_if(!error.is_permanent()).with_delivery(delivery)
}

fn failed(message: impl Into<String>) -> Failure {
    Failure::permanent(StepErrorCode::EmailFailed, message)
}

fn wrong_setting(name: &str, cause: impl Display) -> Error {
    Error::new(ErrorCode::ValidationFailed, format!("{name} is not usable: {cause}."))
}
