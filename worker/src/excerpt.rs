//! Shortening text that may hold a credential.

use std::borrow::Cow;

/// The start of `text`, about `limit` bytes of it. No word is cut, because credentials are
/// scrubbed afterwards by their whole value, and half of one would not be recognised.
pub(crate) fn excerpt(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let head = &text[..text.floor_char_boundary(limit)];
    Cow::Owned(format!("{}…", &head[..head.rfind(ends_word).unwrap_or(0)]))
}

fn ends_word(character: char) -> bool {
    let is_symbol = !character.is_ascii() && !character.is_alphanumeric();
    is_symbol || character.is_whitespace() || matches!(character, '"' | '<')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_kept_whole_or_left_out() {
        for (text, expected) in [
            ("short", "short"),
            ("token sk_live_0123456789", "token…"),
            (r#"{"a":"sk_live_0123456789"}"#, r#"{"a":…"#),
            ("sk_live_0123456789", "…"),
            ("😀😀😀😀😀", "😀😀…"),
        ] {
            assert_eq!(excerpt(text, 12), expected);
        }
    }
}
