//! Turns a call's arguments into a tool's own type, and refuses those that the tool would drop.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_ignored::Path;
use serde_json::Value;

use crate::{ToolFailure, tool_spec};

/// Labels that models add out of habit. They cannot change what a call does.
const LABELS: [&str; 3] = ["description", "explanation", "activeForm"];
const MAX_NAMED: usize = 10;
const MAX_NAME_BYTES: usize = 80;

pub fn parse_arguments<A: DeserializeOwned + JsonSchema>(arguments: Value) -> Result<A, ToolFailure> {
    let mut ignored = Vec::new();
    let mut note = |path: Path| ignored.push(pointer_to(&path));
    let parsed = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&arguments, &mut note))
        .map_err(|error| format!("Invalid arguments: {error}. Correct them and call again."))?;
    ignored.retain(|pointer| could_matter(pointer, &arguments));
    if ignored.is_empty() {
        return Ok(parsed);
    }
    Err(refusal(&ignored, &tool_spec::<A>("", "").parameters).into())
}

/// Whether an argument holds nothing. Some models fill in every field, the unused ones in this way.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

fn pointer_to(path: &Path) -> String {
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}/{index}", pointer_to(parent)),
        Path::Map { parent, key } => format!("{}/{}", pointer_to(parent), key.replace('~', "~0").replace('/', "~1")),
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => pointer_to(parent),
    }
}

fn could_matter(pointer: &str, arguments: &Value) -> bool {
    let (parent, name) = pointer.rsplit_once('/').unwrap_or_default();
    let numbers_an_item = name == "id" && !parent.is_empty();
    let is_label = LABELS.contains(&name) || numbers_an_item;
    !is_label && !arguments.pointer(pointer).is_some_and(is_blank)
}

fn refusal(unknown: &[String], schema: &Value) -> String {
    let name =
        |pointer: &String| format!("`{}`", pointer[1..pointer.floor_char_boundary(MAX_NAME_BYTES)].replace('/', "."));
    let unknown: Vec<_> = unknown.iter().take(MAX_NAMED).map(name).collect();
    let known = schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys().map(String::as_str));
    format!(
        "Not run: this tool has no argument {}. It takes: {}.",
        unknown.join(" or "),
        known.collect::<Vec<_>>().join(", ")
    )
}
