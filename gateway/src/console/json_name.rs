//! The JSON names of struct fields, for the arguments that a form builds one key at a time.

/// The JSON name of a field of a camelCase struct. It does not compile if there is no such field.
macro_rules! json_name {
    ($type:ty, $field:ident) => {{
        const _: usize = std::mem::offset_of!($type, $field);
        $crate::console::json_name::camel_case(stringify!($field))
    }};
}

pub(super) use json_name;

pub(super) fn camel_case(field: &str) -> String {
    let mut words = field.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |name, word| name + &word[..1].to_uppercase() + &word[1..])
}
