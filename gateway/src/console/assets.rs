//! The stylesheet, the script and the icon, built into the binary.

use std::future::ready;
use std::sync::LazyLock;

use actix_web::http::Method;
use actix_web::http::header::CACHE_CONTROL;
use actix_web::{HttpRequest, HttpResponse};
use flumen_model::crypto::fingerprint;

use crate::routes::Routes;

pub(super) struct Asset {
    path: &'static str,
    media_type: &'static str,
    text: &'static str,
}

pub(super) const STYLE: Asset = Asset {
    path: "/assets/console.css",
    media_type: "text/css; charset=utf-8",
    text: include_str!("assets/console.css"),
};
pub(super) const SCRIPT: Asset = Asset {
    path: "/assets/console.js",
    media_type: "text/javascript; charset=utf-8",
    text: include_str!("assets/console.js"),
};
pub(super) const LOGO: Asset = Asset {
    path: "/assets/logo.svg",
    media_type: "image/svg+xml",
    text: include_str!("assets/logo.svg"),
};

const ALL: [Asset; 3] = [STYLE, SCRIPT, LOGO];

static VERSION: LazyLock<String> = LazyLock::new(|| fingerprint(&ALL.map(|asset| asset.text)));

pub(super) fn routes(routes: &mut Routes) {
    for Asset { path, media_type, text } in ALL {
        routes.add(Method::GET, path, move |request: HttpRequest| {
            // During an upgrade, a page from one gateway can ask another for its assets.
            let is_asked_for = request.query_string() == *VERSION;
            let caching = if is_asked_for { "max-age=31536000, immutable" } else { "no-store" };
            let mut response = HttpResponse::Ok();
            ready(
                response
                    .content_type(media_type)
                    .insert_header((CACHE_CONTROL, caching))
                    .body(text),
            )
        });
    }
}

impl Asset {
    pub fn url(&self) -> String {
        format!("{}?{}", self.path, *VERSION)
    }
}
