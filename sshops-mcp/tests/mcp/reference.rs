//! docs/tools.md says what the server says.

use std::process::Command;

use crate::support::*;

/// A result's fields, with those of nested objects in brackets.
fn fields(schema: &Value) -> String {
    let fields = schema["properties"].as_object().into_iter().flatten().map(|(name, field)| {
        let (mark, field) = field.get("items").map_or(("", field), |items| ("[]", items));
        let values = field["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
        match [fields(field), Vec::from_iter(values).join(", ")].concat() {
            inner if inner.is_empty() => format!("`{name}{mark}`"),
            inner => format!("`{name}{mark}` ({inner})"),
        }
    });
    Vec::from_iter(fields).join(", ")
}

fn section(tool: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().replace('*', "\\*");
    let (schema, reads) = (&tool["inputSchema"], tool["annotations"]["readOnlyHint"] == true);
    let rows = schema["properties"].as_object().unwrap().iter().map(|(name, argument)| {
        let required = schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
        let values = argument["enum"].as_array().map(|all| Vec::from_iter(all.iter().map(text)));
        let kind = values.map_or(text(&argument["type"]), |values| values.join(", "));
        let mark = if required { "" } else { "?" };
        format!("| `{name}{mark}` | {kind} | {} |\n", text(&argument["description"]))
    });
    let table = match String::from_iter(rows) {
        rows if rows.is_empty() => rows,
        rows => format!("| Argument | Type | |\n|---|---|---|\n{rows}\n"),
    };
    format!(
        "\n### {}\n\n{}{}\n\n{table}Result: {}\n",
        text(&tool["name"]),
        text(&tool["description"]),
        if reads { " Read-only." } else { "" },
        fields(&tool["outputSchema"]),
    )
}

#[test]
fn the_reference_page_is_current() {
    let help = Command::new(BINARY).arg("-h").env("COLUMNS", "100").output().unwrap().stdout;
    let tools = String::from_iter(Mcp::start(Command::new(BINARY)).tools().iter().map(section));
    let help = String::from_utf8(help).unwrap();
    let page = format!("\n## Flags\n\n```text\n{help}```\n\n## Tools\n{tools}");
    sshops_testkit::assert_reference("tools.md", &page);
}
