"""Generates plain C++ values, and their codecs, from a Cap'n Proto schema.

The schema stays the one definition of each message, and no KJ type reaches the code that uses it.
For NAME.capnp this writes, in namespace reprise::msg:

  NAME.h        structs with snake_case fields, encode() and decode<T>(). No Cap'n Proto header.
  NAME_codec.h  to_wire() and from_wire(), for the RPC edge.
  NAME.cc       their definitions.

It reads the subset that our schemas use: constants, enums, and structs without nested declarations
or defaults, each declared before its use. A struct may have one `body :union` of distinct structs.
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

NUMBERS = {"Bool": "bool", "Float64": "double"} | {
    f"{sign}Int{bits}": f"{sign.lower()}int{bits}_t"
    for sign in ("", "U")
    for bits in (8, 16, 32, 64)
}
BUILT_IN = NUMBERS | {"Text": "std::string", "Data": "Bytes"}
FIELD = re.compile(r"(\w+) @\d+ :([\w.()]+);")
UNION = re.compile(r"body :union \{([^}]*)\}")
STRUCT = re.compile(r"^struct (\w+) \{(\}|.*?^\})", re.MULTILINE | re.DOTALL)
ENUM = re.compile(r"^enum (\w+) \{([^}]*)\}", re.MULTILINE)
CONSTANT = re.compile(r"^const (\w+) :(\w+) = (\w+);", re.MULTILINE)
IMPORT = re.compile(r'^using \w+ = import "([^"]+)\.capnp";', re.MULTILINE)


@dataclass
class Struct:
    name: str
    fields: list[tuple[str, str]]
    cases: list[tuple[str, str]]


def snake(name: str) -> str:
    return re.sub(r"[A-Z]", lambda match: "_" + match[0].lower(), name)


def title(name: str) -> str:
    return name[0].upper() + name[1:]


def cpp_type(schema_type: str) -> str:
    if schema_type.startswith("List("):
        return f"std::vector<{cpp_type(schema_type[5:-1])}>"
    return BUILT_IN.get(schema_type, "::reprise::msg::" + schema_type.split(".")[-1])


def parse_struct(name: str, body: str) -> Struct:
    union = UNION.search(body)
    fields = FIELD.findall(UNION.sub("", body))
    cases = FIELD.findall(union[1]) if union else []
    if len(fields) + len(cases) != body.count("@"):
        sys.exit(f"struct {name} is outside the subset that {Path(__file__).name} describes")
    return Struct(name, fields, cases)


def declare(struct: Struct) -> str:
    lines = [f"struct {struct.name} {{"]
    lines += [f"  {cpp_type(kind)} {snake(name)}{{}};" for name, kind in struct.fields]
    if struct.cases:
        lines += [
            f"  using Body = std::variant<{', '.join(cpp_type(k) for _, k in struct.cases)}>;",
            "  Body body{};",
        ]
    lines += [
        f"  bool operator==(const {struct.name}&) const = default;",
        "};",
        f"Bytes encode(const {struct.name}& value);",
        f"template <> Result<{struct.name}> decode<{struct.name}>(ByteView bytes);",
    ]
    return "\n".join(lines)


def signatures(struct: Struct) -> tuple[str, str]:
    name, unused = struct.name, "[[maybe_unused]]"
    return (
        f"void to_wire({unused} const {name}& value, {unused} wire::{name}::Builder out)",
        f"void from_wire({unused} wire::{name}::Reader in, {unused} {name}& value)",
    )


def define(struct: Struct) -> str:
    writes, reads = [], []
    for name, _ in struct.fields:
        writes.append(f"REPRISE_PUT(out, {title(name)}, value.{snake(name)});")
        reads.append(f"get(in.get{title(name)}(), value.{snake(name)});")
    for index, (name, _) in enumerate(struct.cases):
        writes.append(
            f"if (const auto* held = std::get_if<{index}>(&value.body)) "
            f"to_wire(*held, out.getBody().init{title(name)}());"
        )
        reads.append(
            f"if (in.getBody().is{title(name)}()) "
            f"return from_wire(in.getBody().get{title(name)}(), value.body.emplace<{index}>());"
        )
    if struct.cases:
        reads.append('KJ_FAIL_REQUIRE("a kind of message that this version does not know");')
    to_wire, from_wire = signatures(struct)
    name, gap = struct.name, "\n  "
    return (
        f"{to_wire} {{{gap}{gap.join(writes)}\n}}\n"
        f"{from_wire} {{{gap}{gap.join(reads)}\n}}\n"
        f"Bytes encode(const {name}& value) {{ return encode_as<wire::{name}>(value); }}\n"
        f"template <> Result<{name}> decode<{name}>(ByteView bytes) "
        f"{{ return decode_as<wire::{name}, {name}>(bytes); }}"
    )


def write(path: Path, includes: list[str], parts: list[str]) -> None:
    head = ["#pragma once"] if path.suffix == ".h" else []
    head += [f'#include "{include}"' for include in includes]
    path.write_text("\n".join([*head, "namespace reprise::msg {", *parts, "}", ""]))


def main(schema: Path, root: Path, generated: Path) -> None:
    text = re.sub(r"#.*", "", schema.read_text())
    stem = schema.relative_to(root).with_suffix("")
    imports = [i[1:] if i[0] == "/" else f"{stem.parent}/{i}" for i in IMPORT.findall(text)]
    structs = [parse_struct(name, body) for name, body in STRUCT.findall(text)]
    values = [
        f"constexpr {cpp_type(kind)} k{title(name)} = {value};"
        for name, kind, value in CONSTANT.findall(text)
    ]
    for name, body in ENUM.findall(text):
        members = (f"k{title(m)} = {n}" for m, n in re.findall(r"(\w+) @(\d+);", body))
        values.append(f"enum class {name} : uint16_t {{ {', '.join(members)} }};")
    write(
        generated / f"{stem}.h",
        ["common/protocol/message.h", *(f"{i}.h" for i in imports)],
        values + [declare(struct) for struct in structs],
    )
    write(
        generated / f"{stem}_codec.h",
        [f"{stem}.h", f"{stem}.capnp.h", *(f"{i}_codec.h" for i in imports)],
        [f"{line};" for struct in structs for line in signatures(struct)],
    )
    write(
        generated / f"{stem}.cc",
        [f"{stem}_codec.h", "common/protocol/codec.h"],
        [define(struct) for struct in structs],
    )


if __name__ == "__main__":
    main(*(Path(argument) for argument in sys.argv[1:4]))
