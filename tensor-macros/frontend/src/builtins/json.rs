//! Constants from JSON text, such as a published model's `config.json`.

use crate::diagnostic::{Result, refuse};
use crate::eval::{Definition, Value, define, integer};
use serde_json::{Map, Value as Json};

pub const PUBLIC: &[Definition] = &[
    define("json_value", "json key default=None", |_, given| {
        members(&given[0])?.remove(given[1].as_text()?).map_or_else(|| Ok(given[2].clone()), constant)
    }),
    define("json_keys", "json", |_, given| {
        Ok(Value::List(members(&given[0])?.keys().map(|key| Value::Text(key.as_str().into())).collect()))
    }),
];

fn members(json: &Value) -> Result<Map<String, Json>> {
    match serde_json::from_str(json.as_text()?) {
        Ok(Json::Object(members)) => Ok(members),
        Ok(_) => refuse!("only a JSON object has keys"),
        Err(error) => refuse!("this text is not JSON: {error}"),
    }
}

/// An object stays JSON text, so that its own keys can be read in the same way.
fn constant(json: Json) -> Result<Value> {
    Ok(match json {
        Json::Null => Value::None,
        Json::Bool(truth) => Value::Bool(truth),
        Json::Number(number) if let Some(whole) = number.as_i64() => integer(whole.into())?,
        Json::Number(number) => Value::Float(number.as_f64().unwrap_or(f64::NAN)),
        Json::String(text) => Value::Text(text.into()),
        Json::Array(items) => Value::List(items.into_iter().map(constant).collect::<Result<_>>()?),
        object @ Json::Object(_) => Value::Text(object.to_string().into()),
    })
}
