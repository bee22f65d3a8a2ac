"""Turns rustdoc's JSON (format 57) for sshops into src/api.rs: one line for each promise.

Usage: api.py sshops.json >src/api.rs
"""

import json
import re
import sys
from collections.abc import Iterator
from typing import Any

Json = Any

# Traits that stable Rust cannot name.
UNSTABLE = {"Freeze", "StructuralPartialEq", "UnsafeUnpin"}
# rustdoc names the private module that defines an item of another crate.
REEXPORTS = {
    "Bytes": "bytes::Bytes",
    "AsyncRead": "tokio::io::AsyncRead",
    "AsyncWrite": "tokio::io::AsyncWrite",
    "Serialize": "serde::Serialize",
    "Deserialize": "serde::Deserialize",
    "RangeBounds": "std::ops::RangeBounds",
    "UnwindSafe": "std::panic::UnwindSafe",
    "RefUnwindSafe": "std::panic::RefUnwindSafe",
    "BTreeMap": "std::collections::BTreeMap",
    "AsyncBufRead": "tokio::io::AsyncBufRead",
    "FromStr": "std::str::FromStr",
    "Stream": "futures::Stream",
}
PRELUDE = set(
    "AsRef Box Clone Copy Default Eq Fn From Future Into IntoFuture IntoIterator Option Ord "
    "PartialEq PartialOrd Send String Sync Unpin Vec".split()
)


def tagged(value: Json) -> tuple[str, Json]:
    """The variant and content of one of rustdoc's enums."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


class Api:
    def __init__(self, crate: Json) -> None:
        self.crate = crate
        self.exports = sorted(self.walk(self.item(crate["root"]), "sshops"))
        self.paths = {id: path for path, id in self.exports}
        self.self_type = ""
        # A generic type is checked with the defaults of its parameters.
        self.defaults: dict[str, str] = {}

    def item(self, id: int) -> Json:
        return self.crate["index"][str(id)]

    def walk(self, module: Json, path: str) -> Iterator[tuple[str, int]]:
        for item in map(self.item, module["inner"]["module"]["items"]):
            kind, inner = tagged(item["inner"])
            if kind == "module":
                yield from self.walk(item, f"{path}::{item['name']}")
            elif kind == "use":
                yield f"{path}::{inner['name']}", inner["id"]
            else:
                yield f"{path}::{item['name']}", item["id"]

    def path(self, path: Json, extra: tuple[str, ...] = ()) -> str:
        name = self.paths.get(path["id"])
        if name is None:
            _, *rest = self.crate["paths"][str(path["id"])]["path"]
            name = rest[-1] if rest[-1] in PRELUDE else "::".join(["std", *rest])
            name = REEXPORTS.get(rest[-1], name).replace("io::error::", "io::")
        kind, args = tagged(path["args"] or "none")
        if kind == "parenthesized":
            return f"{name}({', '.join(map(self.type, args['inputs']))}) -> {self.type(args['output'])}"
        words = list(extra)
        if kind == "angle_bracketed":
            words[:0] = [arg.get("lifetime") or self.type(arg["type"]) for arg in args["args"]]
            for bound in args["constraints"]:
                words.append(f"{bound['name']} = {self.type(bound['binding']['equality']['type'])}")
        return f"{name}<{', '.join(words)}>" if words else name

    def bounds(self, bounds: Json) -> str:
        return " + ".join(b.get("outlives") or self.path(b["trait_bound"]["trait"]) for b in bounds)

    def type(self, type: Json) -> str:
        kind, inner = tagged(type or {"tuple": []})
        match kind:
            case "primitive" | "generic":
                return self.self_type if inner == "Self" else self.defaults.get(inner, str(inner))
            case "resolved_path":
                return self.path(inner)
            case "borrowed_ref":
                lifetime = f"{inner['lifetime']} " if inner["lifetime"] else ""
                return f"&{lifetime}{'mut ' if inner['is_mutable'] else ''}{self.type(inner['type'])}"
            case "slice":
                return f"[{self.type(inner)}]"
            case "tuple":
                return f"({', '.join(map(self.type, inner))})"
            case "impl_trait":
                return f"impl {self.bounds(inner)}"
            case "dyn_trait":
                traits = [self.path(bound["trait"]) for bound in inner["traits"]]
                return "dyn " + " + ".join(filter(None, [*traits, inner["lifetime"]]))
            case "qualified_path":
                return f"<{self.type(inner['self_type'])} as {self.path(inner['trait'])}>::{inner['name']}"
        raise NotImplementedError(kind)

    def generics(self, generics: Json) -> str:
        words = []
        for param in generics["params"]:
            kind, inner = tagged(param["kind"])
            if kind == "lifetime":
                words.append(param["name"])
            elif not inner["is_synthetic"] and param["name"] not in self.defaults:
                bounds = list(inner["bounds"])
                for _, clause in map(tagged, generics["where_predicates"]):
                    bounds += clause["bounds"] if clause["type"] == {"generic": param["name"]} else []
                words.append(f"{param['name']}: {self.bounds(bounds)}")
        return f"<{', '.join(words)}>" if words else ""

    def function(self, owner: str, item: Json) -> str:
        function = item["inner"]["function"]
        is_async, inputs = function["header"]["is_async"], function["sig"]["inputs"]
        params = []
        for index, (_, type) in enumerate(inputs):
            text = self.type(type)
            params.append(f"a{index}: {text}{' + Send' if is_async and 'impl_trait' in type else ''}")
        output = self.type(function["sig"]["output"])
        call = f"{owner}::{item['name']}({', '.join(f'a{n}' for n in range(len(inputs)))})"
        check = f"sendable_future::<{output}>({call})" if is_async else f"let _: {output} = {call}"
        const = "const " if function["header"]["is_const"] else ""
        return f"{const}fn f{self.generics(function['generics'])}({', '.join(params)}) {{ {check}; }}"

    def impls(self, path: str, ids: list[int]) -> Iterator[str]:
        traits = []
        for impl in (self.item(id)["inner"]["impl"] for id in ids):
            if impl["blanket_impl"] or impl["is_negative"]:
                continue
            items = list(map(self.item, impl["items"]))
            owner = self.self_type = self.type(impl["for"])
            if impl["trait"] is None:
                yield from (self.function(owner.replace("<", "::<", 1), item) for item in items)
                continue
            name = impl["trait"]["path"]
            if name in UNSTABLE or ("UnwindSafe" in name and impl["generics"]["where_predicates"]):
                continue
            types = [item for item in items if "assoc_type" in item["inner"]]
            named = (f"{t['name']} = {self.type(t['inner']['assoc_type']['type'])}" for t in types)
            trait, generics = self.path(impl["trait"], tuple(named)), self.generics(impl["generics"])
            trait = re.sub(r"<&(?!')", "<&'static ", trait)
            if generics or types or owner.split("<")[0] != path:
                yield f"fn f{generics}(it: {owner}) -> impl {trait} {{ it }}"
            else:
                traits.append(trait)
        yield f"fn f(it: {path}) -> impl {' + '.join(sorted(traits))} {{ it }}"

    def construct(self, type: str, name: str, ids: list[int], exhaustive: bool) -> Iterator[str]:
        fields = [(f["name"], self.type(f["inner"]["struct_field"])) for f in map(self.item, ids)]
        for field, kind in fields:
            yield f"fn f(it: &mut {type}) {{ let {name} {{ {field}: a, .. }} = it else {{ return }}; let _: &mut {kind} = a; }}"
        if exhaustive:
            values = ", ".join(f"{field}: any()" for field, _ in fields)
            yield f"fn f() -> {type} {{ {name} {{ {values} }} }}"

    def enum(self, path: str, item: Json) -> Iterator[str]:
        variants = list(map(self.item, item["inner"]["enum"]["variants"]))
        kinds = [tagged(variant["inner"]["variant"]["kind"]) for variant in variants]
        for number, (variant, (kind, fields)) in enumerate(zip(variants, kinds)):
            name = f"{path}::{variant['name']}"
            if all(kind == "plain" for kind, _ in kinds):
                yield f"assert!({name} as isize == {number});"
            elif kind == "plain":
                yield f"fn f() -> {path} {{ {name} }}"
            else:
                ids = fields if kind == "tuple" else fields["fields"]
                yield from self.construct(path, name, ids, "non_exhaustive" not in variant["attrs"])
        if "non_exhaustive" not in item["attrs"]:
            arms = " | ".join(f"{path}::{variant['name']} {{ .. }}" for variant in variants)
            yield f"fn f(it: {path}) {{ match it {{ {arms} => {{}} }} }}"

    def trait(self, path: str, trait: Json) -> Iterator[str]:
        """It can be called, and implemented with all its methods or with only the required ones."""
        self.self_type = "Self"
        methods = []
        for item in map(self.item, trait["items"]):
            function = item["inner"]["function"]
            inputs = function["sig"]["inputs"]
            params = ", ".join(f"{name}: {self.type(type)}" for name, type in inputs)
            head = f"fn {item['name']}{self.generics(function['generics'])}({params})"
            text = f"{head} -> {self.type(function['sig']['output'])} {{ any() }}"
            methods.append((text, function["has_body"]))
        required = [text for text, provided in methods if not provided]
        for chosen in sorted({" ".join(required), " ".join(text for text, _ in methods)}):
            yield f"struct T; impl {path} for T {{ {chosen} }}"
        if trait["is_dyn_compatible"]:
            yield f"fn f(it: Box<dyn {path}>) -> impl {self.bounds(trait['bounds'])} {{ it }}"

    def promises(self, path: str, item: Json) -> Iterator[str]:
        kind, inner = tagged(item["inner"])
        self.self_type, self.defaults = path, {}
        match kind:
            case "function":
                yield self.function(path.rsplit("::", 1)[0], item)
            case "struct":
                for param in inner["generics"]["params"]:
                    if default := param["kind"].get("type", {}).get("default"):
                        self.defaults[param["name"]] = self.type(default)
                shape, plain = tagged(inner["kind"])
                if shape == "plain":
                    closed = plain["has_stripped_fields"] or "non_exhaustive" in item["attrs"]
                    yield from self.construct(path, path, plain["fields"], not closed)
                else:
                    assert shape == "tuple" and not any(plain)
                yield from self.impls(path, inner["impls"])
            case "enum":
                yield from self.enum(path, item)
                yield from self.impls(path, inner["impls"])
            case "trait":
                yield from self.trait(path, inner)
            case "constant":
                yield f"let _: {self.type(inner['type'])} = {path};"
            case "type_alias":
                params = ", ".join(param["name"] for param in inner["generics"]["params"])
                yield f"fn f<{params}>(it: {path}<{params}>) -> {self.type(inner['type'])} {{ it }}"
            case _:
                raise NotImplementedError(kind)


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        api = Api(json.load(file))
    print(f"// Generated by compat/api.py from sshops {api.crate['crate_version']}. Do not edit.\n")
    print("fn any<T>() -> T { unreachable!() }")
    print("fn sendable_future<T>(_: impl Future<Output = T> + Send) {}")
    for path, id in api.exports:
        print(f"\n// {path}")
        for promise in api.promises(path, api.item(id)):
            print(f"const _: () = {{ {promise} }};")


if __name__ == "__main__":
    main()
