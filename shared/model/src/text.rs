//! Users' text at a length that suits a page, a table or a message.

use std::borrow::Cow;

/// The first `most` letters, and an ellipsis if there are more.
pub fn shorten(text: &str, most: usize) -> Cow<'_, str> {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}
