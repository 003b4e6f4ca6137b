//! The console: pages for people, which read and write only through the table of operations.

mod assets;
mod components;
mod guard;
mod pages;
mod session;
mod visit;

use actix_web::http::Method;
use actix_web::web::Payload;
use actix_web::{HttpRequest, HttpResponse};
use flumen_model::protocol::{ErrorCode, Result};

use self::pages::settings::{agents, keys, members, secrets};
use self::pages::{
    fleet, problem, revisions, run, runs, sign_in, step_editor, test, workflow, workflows,
};
pub use self::session::sign_in_link;
use self::visit::Visit;
use crate::State;
use crate::routes::Routes;

pub(crate) fn routes(routes: &mut Routes) {
    assets::routes(routes);
    let mut site = Site(routes);
    site.add(Method::GET, session::SIGN_IN, Entry::Open, sign_in::show);
    site.add(Method::POST, session::SIGN_IN, Entry::Open, sign_in::submit);
    site.add(Method::POST, "/sign-out", Entry::Open, sign_in::leave);

    site.page("/", workflows::show);
    site.page("/workflows/{workflowId}", workflow::show);
    site.form("/workflows/{workflowId}", step_editor::save);
    site.form("/workflows/{workflowId}/switch", workflow::switch);
    site.page("/workflows/{workflowId}/test", test::show);
    site.form("/workflows/{workflowId}/test", test::start);
    site.page("/workflows/{workflowId}/revisions", revisions::show);
    site.form("/workflows/{workflowId}/revisions", revisions::restore);
    site.page("/workflows/{workflowId}/runs", runs::show);
    site.form("/workflows/{workflowId}/retries", runs::retry_all);
    site.page("/workflows/{workflowId}/runs/{runId}", run::show);
    site.page("/workflows/{workflowId}/runs/{runId}/download", run::download);
    site.form("/workflows/{workflowId}/runs/{runId}/retry", run::retry);
    site.form("/workflows/{workflowId}/runs/{runId}/cancel", run::cancel);
    site.form("/workflows/{workflowId}/runs/{runId}/signal", run::signal);

    for path in [keys::KEYS, keys::TOKENS] {
        site.page(path, keys::show);
        site.form(path, keys::change);
    }
    site.page(secrets::PATH, secrets::show);
    site.form(secrets::PATH, secrets::change);
    site.page(members::PATH, members::show);
    site.form(members::PATH, members::change);
    site.page(agents::PATH, agents::show);
    site.form(agents::PATH, agents::switch);
    site.page(fleet::PATH, fleet::show);
}

trait Handler: AsyncFn(&Visit) -> Result<HttpResponse> + Copy + 'static {}

impl<F: AsyncFn(&Visit) -> Result<HttpResponse> + Copy + 'static> Handler for F {}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Entry {
    Open,
    SignedIn,
}

struct Site<'a>(&'a mut Routes);

impl Site<'_> {
    fn page(&mut self, path: &'static str, handler: impl Handler) {
        self.add(Method::GET, path, Entry::SignedIn, handler);
    }

    fn form(&mut self, path: &'static str, handler: impl Handler) {
        self.add(Method::POST, path, Entry::SignedIn, handler);
    }

    fn add(&mut self, method: Method, path: &'static str, entry: Entry, handler: impl Handler) {
        self.0.add(method, path, move |gateway: State, request: HttpRequest, body: Payload| {
            answer(Visit::new(gateway, request), body, entry, handler)
        });
    }
}

async fn answer(
    mut visit: Visit,
    body: Payload,
    entry: Entry,
    handler: impl Handler,
) -> HttpResponse {
    let outcome = async {
        guard::refuse_other_sites(&visit)?;
        if entry == Entry::SignedIn {
            visit.session = session::resume(&visit).await?;
        }
        visit.read_fields(body).await?;
        handler(&visit).await
    };
    guard::protect(match outcome.await {
        Ok(response) => response,
        Err(error) if error.code == ErrorCode::Unauthorized => sign_in::required(&visit, &error),
        Err(error) => problem::page(&visit, &error),
    })
}
