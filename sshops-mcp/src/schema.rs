//! JSON schemas in the plain form that every client accepts.

use rmcp::model::JsonObject;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

pub struct Input {
    pub description: String,
    pub schema: JsonObject,
}

fn generate<T: JsonSchema>(settings: SchemaSettings, simplify: fn(&mut Schema)) -> JsonObject {
    let settings =
        settings.with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let mut schema = settings
        .with_transform(RecursiveTransform(simplify))
        .into_generator()
        .into_root_schema_for::<T>();
    schema.remove("title");
    std::mem::take(schema.ensure_object())
}

/// Flat: no references, unions, null or formats. Optional arguments are simply not required.
pub fn input<T: JsonSchema>() -> Input {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12().for_deserialize(), |schema| {
        let Some(schema) = schema.as_object_mut() else { return };
        schema.retain(|key, _| !matches!(&**key, "format" | "default" | "minimum" | "maximum"));
        if let Some(Value::Array(types)) = schema.get("type") {
            schema.insert(
                "type".to_owned(),
                types.iter().find(|name| *name != "null").cloned().unwrap_or_default(),
            );
        }
        if let Some(Value::Array(values)) = schema.get_mut("enum") {
            values.retain(|value| !value.is_null());
        }
        if let Some(Value::String(text)) = schema.get_mut("description") {
            *text = text.replace('\n', " ");
        }
    });
    schema.entry("properties").or_insert(json!({}));
    let description = schema
        .remove("description")
        .and_then(|text| text.as_str().map(str::to_owned))
        .unwrap_or_default();
    Input { description, schema }
}

/// Without the library's doc comments, which would double the size of the tool list.
pub fn output<T: JsonSchema>() -> JsonObject {
    generate::<T>(SchemaSettings::draft2020_12().for_serialize(), |schema| {
        let Some(schema) = schema.as_object_mut() else { return };
        schema.retain(|key, _| {
            !matches!(&**key, "format" | "default" | "description" | "minimum" | "maximum")
        });
        // A documented enum comes as one alternative per value.
        let constants = schema.get("oneOf").and_then(Value::as_array).and_then(|all| {
            all.iter().map(|one| one.get("const").cloned()).collect::<Option<Vec<_>>>()
        });
        if let Some(values) = constants {
            *schema = JsonObject::from_iter([
                ("type".to_owned(), json!("string")),
                ("enum".to_owned(), json!(values)),
            ]);
        }
    })
}
