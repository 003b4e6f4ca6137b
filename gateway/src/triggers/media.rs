//! What a `Content-Type` says, and the errors for content that cannot be read.

use encoding_rs::Encoding;
use flumen_model::protocol::{Error, ErrorCode, Result};
use mime::Mime;

pub(super) fn is_json(declared: &Mime) -> bool {
    declared.subtype() == mime::JSON || declared.suffix() == Some(mime::JSON)
}

pub(super) fn charset(declared: Option<&Mime>) -> Result<Option<&'static Encoding>> {
    let label = declared.and_then(|declared| declared.get_param(mime::CHARSET));
    // `file --mime` says "binary" for whatever is not text.
    let Some(label) = label.filter(|label| *label != "binary") else { return Ok(None) };
    let encoding = Encoding::for_label_no_replacement(label.as_str().as_bytes());
    encoding.map(Some).ok_or_else(|| {
        invalid(format!("Content-Type names the unknown charset {label}. Send UTF-8."))
    })
}

pub(super) fn broken_multipart(cause: multer::Error) -> Error {
    invalid(format!("The request body is not whole, valid multipart/form-data: {cause}."))
}

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::ValidationFailed, message)
}

/// Past 64 bits a number is rounded, and two ids could become one.
pub(super) fn has_lost_digits(number: &serde_json::Number) -> bool {
    number.is_f64() && number.as_f64().is_some_and(|value| value.abs() >= 2_f64.powi(53))
}
