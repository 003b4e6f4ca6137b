//! A wait's prompt as HTML, for the approval page and the console.

use flumen_model::protocol::Prompt;
use flumen_model::workflow::scalar::to_text;
use maud::{Markup, html};
use serde_json::Value;

/// An object is shown as labels and values, and anything else as text.
pub(crate) fn details(prompt: &Prompt) -> Markup {
    html! {
        @match &prompt.details {
            None | Some(Value::Null) => {}
            Some(Value::Object(fields)) => dl.prompt {
                @for (label, value) in fields { dt { (label) } dd { (to_text(value)) } }
            },
            Some(text) => p.prompt { (to_text(text)) },
        }
    }
}
