//! JSON to JavaScript values and back, keeping every digit of a 64-bit integer.

use rquickjs::atom::PredefinedAtom;
use rquickjs::function::This;
use rquickjs::object::Property;
use rquickjs::{Array, Atom, BigInt, Coerced, Ctx, IntoJs, Object, Type, Value};
use serde::Serialize;
use serde_json::Value as Json;

use super::failure::Failure;
use crate::sandbox::is_long_integer;
use crate::sandbox::wire::{Request, Setup};

pub(super) fn read<'js>(ctx: &Ctx<'js>, request: &Request<'_>) -> rquickjs::Result<Value<'js>> {
    if request.long_integers
        && let Ok(inputs) = serde_json::from_slice(request.inputs)
    {
        return build(ctx, &inputs);
    }
    // Room for the terminator that QuickJS needs.
    let mut json = Vec::with_capacity(request.inputs.len() + 1);
    json.extend_from_slice(request.inputs);
    ctx.json_parse(json)
}

fn build<'js>(ctx: &Ctx<'js>, json: &Json) -> rquickjs::Result<Value<'js>> {
    match json {
        Json::Null => Ok(Value::new_null(ctx.clone())),
        Json::Bool(flag) => flag.into_js(ctx),
        Json::String(text) => text.as_str().into_js(ctx),
        Json::Number(number) if is_long_integer(number) => match number.as_i64() {
            Some(integer) => BigInt::from_i64(ctx.clone(), integer)?.into_js(ctx),
            None => BigInt::from_u64(ctx.clone(), number.as_u64().unwrap_or(0))?.into_js(ctx),
        },
        Json::Number(number) => number.as_f64().into_js(ctx),
        Json::Array(items) => {
            let array = Array::new(ctx.clone())?;
            for (index, item) in items.iter().enumerate() {
                array.set(index, build(ctx, item)?)?;
            }
            Ok(array.into_value())
        }
        Json::Object(fields) => {
            let object = Object::new(ctx.clone())?;
            for (key, field) in fields {
                // Defined rather than assigned, so that `__proto__` is a key like any other.
                let field = Property::from(build(ctx, field)?);
                object.prop(key.as_str(), field.writable().enumerable().configurable())?;
            }
            Ok(object.into_value())
        }
    }
}

/// Writes as `JSON.stringify` would, but stops at the limits and gives `null` for `undefined`.
pub(super) fn write(value: Value<'_>, setup: &Setup, json: &mut Vec<u8>) -> Result<(), Failure> {
    Writer { setup, json, ancestors: Vec::new() }.value(apply_to_json(value)?)
}

/// A lone surrogate, which UTF-8 cannot hold, becomes U+FFFD.
pub(super) fn text(string: rquickjs::String<'_>) -> rquickjs::Result<String> {
    let bytes = string.to_cstring()?;
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.as_bytes().utf8_chunks() {
        text.push_str(chunk.valid());
        // Each of a surrogate's three bytes is a chunk of its own, and this is the first.
        if chunk.invalid() == [0xED] {
            text.push(char::REPLACEMENT_CHARACTER);
        }
    }
    Ok(text)
}

struct Writer<'a, 'js> {
    setup: &'a Setup,
    json: &'a mut Vec<u8>,
    ancestors: Vec<Object<'js>>,
}

impl<'js> Writer<'_, 'js> {
    fn value(&mut self, value: Value<'js>) -> Result<(), Failure> {
        if let Some(number) = value.as_number() {
            // Serde would write 135 as 135.0.
            if number.fract() == 0.0 && number.abs() < i64::MAX as f64 {
                self.scalar(&(number as i64))
            } else {
                self.scalar(&number)
            }
        } else if let Some(string) = value.as_string() {
            self.scalar(&text(string.clone())?)
        } else if value.is_big_int() {
            let digits = value.get::<Coerced<String>>()?.0;
            let integer = digits.parse().ok().and_then(serde_json::Number::from_i128);
            self.scalar(&integer.ok_or(Failure::IntegerTooLong)?)
        } else if value.is_promise() {
            Err(Failure::OutputUnawaited)
        } else if let Some(object) = value.as_object().filter(|_| !value.is_function()) {
            self.container(object)
        } else {
            self.scalar(&value.as_bool())
        }
    }

    fn scalar(&mut self, scalar: &impl Serialize) -> Result<(), Failure> {
        serde_json::to_writer(&mut *self.json, scalar).expect("a scalar serializes");
        self.check_size()
    }

    fn container(&mut self, object: &Object<'js>) -> Result<(), Failure> {
        if self.ancestors.contains(object) {
            return Err(Failure::OutputCircular);
        }
        if self.ancestors.len() == self.setup.max_depth {
            return Err(Failure::OutputTooDeep);
        }
        self.ancestors.push(object.clone());
        if object.is_array() { self.items(object) } else { self.fields(object) }?;
        self.ancestors.pop();
        self.check_size()
    }

    fn items(&mut self, array: &Object<'js>) -> Result<(), Failure> {
        self.json.push(b'[');
        for index in 0..array.get::<_, f64>(PredefinedAtom::Length)? as u32 {
            if index > 0 {
                self.json.push(b',');
            }
            self.value(apply_to_json(array.get(index)?)?)?;
        }
        self.json.push(b']');
        Ok(())
    }

    fn fields(&mut self, object: &Object<'js>) -> Result<(), Failure> {
        self.json.push(b'{');
        let start = self.json.len();
        for key in object.keys::<Atom>() {
            let key = key?;
            let field = apply_to_json(object.get(key.clone())?)?;
            if field.is_function() || matches!(field.type_of(), Type::Undefined | Type::Symbol) {
                continue;
            }
            if self.json.len() > start {
                self.json.push(b',');
            }
            self.scalar(&text(key.to_js_string()?)?)?;
            self.json.push(b':');
            self.value(field)?;
        }
        self.json.push(b'}');
        Ok(())
    }

    fn check_size(&self) -> Result<(), Failure> {
        if self.json.len() > self.setup.max_output { Err(Failure::OutputTooLarge) } else { Ok(()) }
    }
}

fn apply_to_json(value: Value<'_>) -> rquickjs::Result<Value<'_>> {
    let Some(object) = value.as_object() else { return Ok(value) };
    match object.get::<_, Value>(PredefinedAtom::ToJSON)?.into_function() {
        Some(to_json) => to_json.call((This(value),)),
        None => Ok(value),
    }
}
