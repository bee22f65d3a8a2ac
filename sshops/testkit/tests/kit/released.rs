//! The comparison with the release fails on a break, and on nothing else.

use clap::{Arg, Command};
use serde_json::{Value, json};
use sshops_testkit::released::{breaks, flag_facts, tool_facts};

/// Whether it is a break to set the value at `pointer` in a tool.
fn breaks_tool(pointer: &str, value: Value) -> bool {
    let fields = json!({"a": {"type": "string", "enum": ["x", "y"]}, "b": {"type": "integer"}});
    let schema = json!({"type": "object", "properties": fields, "required": ["a"]});
    let released = json!({"name": "t", "inputSchema": schema, "outputSchema": schema});
    let (mut current, (parent, key)) = (released.clone(), pointer.rsplit_once('/').unwrap());
    current.pointer_mut(parent).unwrap()[key] = value;
    !breaks(&tool_facts(&[released]), &tool_facts(&[current])).is_empty()
}

#[test]
fn a_removal_or_change_in_a_tool_is_a_break() {
    for (pointer, value) in [
        ("/name", json!("renamed")),
        ("/inputSchema/properties/b", Value::Null),
        ("/inputSchema/properties/b/type", json!("string")),
        ("/inputSchema/properties/b/maximum", json!(5)),
        ("/inputSchema/properties/a/enum", json!(["x"])),
        ("/inputSchema/required", json!(["a", "b"])),
        ("/outputSchema/properties/b", Value::Null),
        ("/outputSchema/properties/b/type", json!(["integer", "null"])),
        ("/outputSchema/required", json!([])),
    ] {
        assert!(breaks_tool(pointer, value), "{pointer}");
    }
}

#[test]
fn an_addition_to_a_tool_is_no_break() {
    for (pointer, value) in [
        ("/inputSchema/properties/c", json!({"type": "object", "required": ["d"]})),
        ("/inputSchema/properties/a/enum", json!(["x", "y", "z"])),
        ("/inputSchema/properties/a/description", json!("new")),
        ("/inputSchema/required", json!([])),
        ("/outputSchema/required", json!(["a", "b"])),
    ] {
        assert!(!breaks_tool(pointer, value), "{pointer}");
    }
}

#[test]
fn flags_may_be_added_but_not_removed_or_changed() {
    let flag = |name: &'static str| Arg::new(name).long(name);
    let facts = |args: Vec<Arg>| flag_facts(Command::new("c").args(args));
    let released = facts(vec![flag("a").alias("old"), flag("b")]);
    for (rest, is_break) in [
        (vec![flag("b"), flag("c")], false),
        (vec![flag("b").conflicts_with("c"), flag("c")], false),
        (vec![], true),
        (vec![flag("b").num_args(2)], true),
        (vec![flag("b").conflicts_with("a")], true),
        (vec![flag("b"), flag("c").required(true)], true),
    ] {
        let found = breaks(&released, &facts([vec![flag("a").alias("old")], rest].concat()));
        assert_eq!(!found.is_empty(), is_break, "{found:?}");
    }
    assert_eq!(breaks(&released, &facts(vec![flag("a"), flag("b")])), ["- c --a: is also --old"]);
}
