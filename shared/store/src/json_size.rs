//! Estimates from JSON's text how much memory it will take once parsed.
//!
//! No single factor will do: a long string takes its own length, rows take about 20 times theirs,
//! and nested lists of one item more than 100 times.

/// Each list and object starts with room for a few entries.
const CONTAINER_BYTES: usize = 304;
/// A value, and its part of the room that a growing list keeps spare.
const ITEM_BYTES: usize = 96;
const KEY_BYTES: usize = 48;

/// Which strings are taken to hold JSON of their own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JsonInStrings {
    None,
    /// Those that start like a list or an object. The check of arguments may decode them.
    Likely,
    /// All of them, for text in a charset in which the ends of strings cannot be found.
    All,
}

/// The bytes that `text` takes once parsed. It need not be valid.
pub fn parsed_size(text: &[u8], strings: JsonInStrings) -> usize {
    // JSON has no zero byte unless it is UTF-16.
    if strings == JsonInStrings::All || text.contains(&0) {
        return text.len() + text.iter().copied().map(structure_bytes).sum::<usize>();
    }
    let (mut size, mut rest) = (text.len(), text);
    while let [byte, after @ ..] = rest {
        rest = after;
        size += structure_bytes(*byte);
        if *byte == b'"' {
            let string;
            (string, rest) = split_string(rest);
            if strings == JsonInStrings::Likely {
                size += embedded_structure_bytes(string);
            }
        }
    }
    size
}

fn structure_bytes(byte: u8) -> usize {
    match byte {
        b'[' | b'{' => CONTAINER_BYTES,
        b',' => ITEM_BYTES,
        b':' => KEY_BYTES,
        _ => 0,
    }
}

/// Splits what follows an opening quote at the closing one.
fn split_string(text: &[u8]) -> (&[u8], &[u8]) {
    let mut end = 0;
    while end < text.len() {
        match text[end] {
            b'"' => return (&text[..end], &text[end + 1..]),
            b'\\' => end += 2,
            _ => end += 1,
        }
    }
    (text, &[])
}

fn embedded_structure_bytes(string: &[u8]) -> usize {
    let mut bytes = unescaped(string).skip_while(u8::is_ascii_whitespace).peekable();
    if matches!(bytes.peek(), Some(b'[' | b'{')) { bytes.map(structure_bytes).sum() } else { 0 }
}

/// Only spaces and the escapes of ASCII characters come out right, and the rest does not matter.
fn unescaped(mut rest: &[u8]) -> impl Iterator<Item = u8> {
    std::iter::from_fn(move || {
        let (byte, length) = match *rest {
            [] => return None,
            [b'\\', b'u', b'0', b'0', high, low, ..] => {
                let digit = |byte: u8| char::from(byte).to_digit(16).unwrap_or_default() as u8;
                (digit(high) << 4 | digit(low), 6)
            }
            [b'\\', b'n' | b'r' | b't', ..] => (b' ', 2),
            [b'\\', byte, ..] => (byte, 2),
            [byte, ..] => (byte, 1),
        };
        rest = &rest[length..];
        Some(byte)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn structure_counts_and_so_do_the_strings_that_may_be_decoded() {
        let cases: [(JsonInStrings, &[u8], usize); 8] = [
            (
                JsonInStrings::None,
                br#"{"a": [1, ""]}"#,
                2 * CONTAINER_BYTES + KEY_BYTES + ITEM_BYTES,
            ),
            (JsonInStrings::None, br#"["[[,\"[[\\", 1]"#, CONTAINER_BYTES + ITEM_BYTES),
            (JsonInStrings::None, b"[\0\"\0,\0", CONTAINER_BYTES + ITEM_BYTES),
            (JsonInStrings::None, br#""cut short\"#, 0),
            (JsonInStrings::Likely, br#"" [1,\"a\",3]""#, CONTAINER_BYTES + 2 * ITEM_BYTES),
            (JsonInStrings::Likely, br#""\n\u005b\u007B}]""#, 2 * CONTAINER_BYTES),
            (JsonInStrings::Likely, br#""a,b,[c]""#, 0),
            (JsonInStrings::All, br#""a,b""#, ITEM_BYTES),
        ];
        for (strings, text, structure) in cases {
            assert_eq!(
                parsed_size(text, strings) - text.len(),
                structure,
                "{}",
                text.escape_ascii()
            );
        }
    }
}
