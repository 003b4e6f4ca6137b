//! Signing in, with a key or a link, and out.

use actix_web::HttpResponse;
use flumen_model::protocol::{Error, Result};
use maud::html;

use super::fleet;
use crate::auth::unauthorized;
use crate::console::Visit;
use crate::console::components::forms::{field, hidden};
use crate::console::components::layout;
use crate::console::components::widgets::refusal;
use crate::console::session::{self, LINK, SIGN_IN};
use crate::console::visit::redirect;

pub async fn show(visit: &Visit) -> Result<HttpResponse> {
    Ok(form(visit, "/", None))
}

/// Stands in for a page that needs a key, and leads back to it.
pub fn required(visit: &Visit, error: &Error) -> HttpResponse {
    if visit.is_post() {
        return form(visit, visit.field("next").unwrap_or("/"), Some(error));
    }
    form(visit, &visit.link(&[]), session::has_cookie(visit).then_some(error))
}

fn form(visit: &Visit, next: &str, failure: Option<&Error>) -> HttpResponse {
    let content = html! {
        form #sign-in .card.padded.stack.narrow method="post" action=(SIGN_IN) {
            h1 { "Sign in" }
            p.muted { "Read what your agents built, approve it, and watch it run." }
            (refusal(failure))
            (hidden("next", next))
            (hidden("ticket", ""))
            (field("API key", "", html! { input type="password" name="key" required autofocus autocomplete="current-password"; }))
            button.primary { "Sign in" }
            p.hint {
                "On your own machine, open the link that " code { "flumen dev" } " prints, or use " code { "apiKey" }
                " from its " code { "dev.json" } ". Elsewhere, ask an admin for a key."
            }
        }
    };
    layout::page(visit, "Sign in", failure, content)
}

pub async fn submit(visit: &Visit) -> Result<HttpResponse> {
    let key = match visit.field("ticket") {
        Some(ticket) => LINK.open(visit.gateway.store.keyring()?, ticket).ok_or_else(|| {
            unauthorized("This link has expired or was cut short. Sign in with the key instead.")
        })?,
        None => visit.field("key").unwrap_or_default().to_owned(),
    };
    let next = match session::open(visit, &key).await?.caller {
        Some(_) => visit.field("next").filter(|next| is_own_path(next)).unwrap_or("/"),
        None => fleet::PATH,
    };
    with_cookie(visit, next, Some(&key))
}

pub async fn leave(visit: &Visit) -> Result<HttpResponse> {
    with_cookie(visit, SIGN_IN, None)
}

fn with_cookie(visit: &Visit, next: &str, key: Option<&str>) -> Result<HttpResponse> {
    let mut response = redirect(next);
    response.add_cookie(&session::cookie(visit, key)?).map_err(Error::internal)?;
    Ok(response)
}

/// Browsers read `//host` and `/\host` as other sites, even with a tab in between.
fn is_own_path(path: &str) -> bool {
    let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    is_plain && path.starts_with('/') && !path.starts_with("//")
}
