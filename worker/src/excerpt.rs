//! Shortening text that may hold a credential.

use std::borrow::Cow;

/// The start of `text`, about `limit` bytes of it. No word is cut, because credentials are
/// scrubbed afterwards by their whole value, and half of one would not be recognised.
pub(crate) fn excerpt(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let head = &text[..text.floor_char_boundary(limit)];
    let end = head
        .rfind(|character: char| character.is_whitespace() || matches!(character, '"' | '<'))
        .or_else(|| head.rfind(|character: char| !character.is_ascii()))
        .unwrap_or(0);
    Cow::Owned(format!("{}… ({} more bytes)", &text[..end], text.len() - end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_kept_whole_or_left_out() {
        for (text, expected) in [
            ("short", "short"),
            ("token sk_live_0123456789", "token… (19 more bytes)"),
            (r#"{"a":"sk_live_0123456789"}"#, r#"{"a":… (21 more bytes)"#),
            ("sk_live_0123456789", "… (18 more bytes)"),
            ("😀😀😀😀😀", "😀😀… (12 more bytes)"),
        ] {
            assert_eq!(excerpt(text, 12), expected);
        }
    }
}
