"""Writes what is derived from the docstrings and signatures. `make docs` runs it.

One file is the reference. The other is a stub that spells out the blocking classes for editors: their calls are
made from the async ones at run time, which not every editor can follow.
"""

import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

import griffe
from griffe import Attribute, Class, Expr, ExprName, Function, Module, Object, ParameterKind

ROOT = Path(__file__).parents[1]
NOTICE = "`make docs` writes this file from the docstrings and signatures. Edit those."
INTERNAL = ("actors", "console", "models", "runtime", "supervision")
FIRST = ("Host", "Session", "Turn", "Client", "Limits")
INTRODUCTION = """\
Every public name, with its signature. [Concepts](concepts.md) defines the terms. A class with an `Async` twin has the
same calls as that twin, and blocks where the twin is awaited. Any call can raise the errors that `Host` lists."""


def load() -> Module:
    package = griffe.load("turnkeeper", docstring_parser="google", docstring_options={"warnings": False})
    assert isinstance(package, Module)
    return package


def public_modules(package: Module) -> list[Module]:
    """The package, each adapter, and every other module outside the internal layers that has an `__all__`."""
    found = [package]
    for name, module in sorted(package.members.items()):
        if not (module.is_alias or name.startswith("_") or name in INTERNAL) and isinstance(module, Module):
            found += public_modules(module)
    return found if package.exports or package.parent.path == "turnkeeper.agents" else found[1:]


def exports(module: Module) -> dict[str, Object]:
    own = [name for name, each in module.members.items() if not (each.is_alias or name.startswith("_"))]
    members = [module[str(name)] for name in module.exports or own]
    return {each.name: each.final_target if each.is_alias else each for each in members}


def members(kind: Class) -> list[Object]:
    """What a class offers, in the order of the source."""
    bases = [base for base in reversed(kind.mro()) if base.name not in ("Record", "TurnkeeperError")]
    found: dict[str, Object] = {}
    for name, each in (member for base in (*bases, kind) for member in base.members.items()):
        if not each.is_alias and (each.docstring or name not in found):  # an override with no docstring adds nothing
            found[name] = each
    return [each for name, each in found.items() if not name.startswith("_")]


def method(kind: Class, name: str) -> Object | None:
    return next((base.members[name] for base in (kind, *kind.mro()) if name in base.members), None)


def constructor(kind: Class) -> Function | None:
    """Users make the classes whose docstring has `Args:`. The others are handed to them."""
    return method(kind, "__init__") if "Args:" in text(kind) else None


def text(item: Object) -> str:
    return item.docstring.value if item.docstring else ""


def parameters(function: Function) -> list[str]:
    parts: list[str] = []
    for each in function.parameters:
        stars = {ParameterKind.var_positional: "*", ParameterKind.var_keyword: "**"}.get(each.kind, "")
        if each.kind is ParameterKind.keyword_only and not any(part.startswith("*") for part in parts):
            parts.append("*")
        default = "" if each.default is None or stars else f" = {each.default}"
        parts.append(f"{stars}{each.name}{f': {each.annotation}' if each.annotation else ''}{default}")
    return [part for part in parts if part not in ("self", "cls")]


def wrapped(start: str, parts: list[str], end: str) -> str:
    line = f"{start}({', '.join(parts)}){end}"
    return line if len(line) <= 100 else f"{start}(\n{''.join(f'    {part},{chr(10)}' for part in parts)}){end}"


def names(*expressions: Expr | str | None) -> Iterator[ExprName]:
    """The names that annotations and defaults mention, apart from those that follow a dot."""
    for expression in expressions:
        if isinstance(expression, Expr):
            found = (each for each in expression.iterate(flat=True) if isinstance(each, ExprName))
            yield from (name for name in found if not isinstance(name.parent, ExprName))


# The reference


def reference(package: Module) -> str:
    modules = public_modules(package)
    contents, blocks = [], []
    for module in modules:
        found = exports(module)
        shown = {name: found.get(f"Async{name}", item) for name, item in found.items() if not name.startswith("Async")}
        groups: dict[str, list[str]] = {}
        for name in sorted(shown, key=lambda name: ((*FIRST, name).index(name), name.lower())):
            groups.setdefault(group(shown[name]) if module is package else module.path, []).append(name)
        for title in sorted(groups, key=lambda title: title == "Types and constants"):
            links = ", ".join(f"[`{name}`](#{name.lower()})" for name in groups[title] if module is package)
            contents.append(f"- [{title}](#{title.lower().replace('.', '').replace(' ', '-')}){links and ': '}{links}")
            blocks.append(f"## {title}")
            if title == "Records":
                blocks += prose(package["models.records.Record"])
            elif module is not package:
                blocks += prose(module)
            for name in groups[title]:
                blocks += [f"### {name}", *describe(name, shown[name])]
    head = [f"<!-- {NOTICE} -->", "# Reference", INTRODUCTION, *prose(package)[1:], "\n".join(contents)]
    return "\n\n".join([*head, *blocks]) + "\n"


def group(item: Object) -> str:
    if isinstance(item, Attribute):
        return "Types and constants"
    lineage = [each.name for each in (item, *item.mro())] if isinstance(item, Class) else []
    return "Errors" if "TurnkeeperError" in lineage else "Records" if "Record" in lineage else "Classes and functions"


def describe(name: str, item: Object) -> list[str]:
    if isinstance(item, Function):
        start = f"{'await ' * ('async' in item.labels)}{name}"
        return [code(wrapped(start, parameters(item), f" -> {item.returns}")), *prose(item)]
    if isinstance(item, Attribute):
        return [code(f"{name} = {item.value}"), *prose(item)]
    assert isinstance(item, Class)
    init, offered = constructor(item), members(item)
    blocks = [code(wrapped(name, parameters(init), ""))] if init else []
    blocks += [f"Also `{item.name}`."] * (item.name != name) + prose(item)
    fields = [each for each in offered if isinstance(each, Attribute) and (text(each) or each.annotation or not init)]
    blocks += ["\n".join(map(field, fields))] * bool(fields)
    for each in offered:
        if isinstance(each, Function):
            blocks += [f"#### {name}.{each.name}", *describe(each.name, each)]
    return blocks


def field(item: Attribute) -> str:
    default = item.value if "class-attribute" in item.labels and "field(" not in str(item.value) else None
    head = f"{item.name}{f': {item.annotation}' if item.annotation else ''}{f' = {default}' if default else ''}"
    return bullet(head, text(item))


def prose(item: Object) -> list[str]:
    blocks = []
    for section in item.docstring.parsed if item.docstring else ():
        if section.kind.value == "text":
            blocks.append(section.value)
        elif section.kind.value == "admonition":
            blocks.append(f"{section.title}: {section.value.description}")
        else:
            blocks += [f"{section.kind.value.capitalize()}:"] * (section.kind.value != "parameters")
            labelled = [(getattr(each, "name", "") or each.annotation, each.description) for each in section.value]
            blocks.append("\n".join(bullet(*each) for each in labelled))
    return blocks


def bullet(label: object, description: str) -> str:
    return f"- `{label}`{description and ': '}{' '.join(description.split())}"


def code(source: str) -> str:
    return f"```py\n{source}\n```"


# The stub


def stub(package: Module) -> str:
    """A subclass of each class that has an `Async` twin, with the twin's docstrings, and no `async`."""
    found = exports(package)
    twins = {name: found[f"Async{name}"] for name in found if f"Async{name}" in found and name != "Events"}
    imports, lines = set(), []
    for name, twin in twins.items():
        imports.add(f"from {found[name].module.path} import {name} as _{name}")
        lines += ["", f"class {name}(_{name}):", docstring(twin, 4)]
        for function in filter(None, [constructor(twin), *members(twin)]):
            if not isinstance(function, Function):
                continue
            own = method(found[name], function.name)
            returns = own.returns if isinstance(own, Function) else function.returns
            used = [part for each in function.parameters for part in (each.annotation, each.default)]
            imports |= {importing(each) for each in names(*used, returns) if each.name not in twins}
            signature = wrapped(f"def {function.name}", ["self", *parameters(function)], f" -> {returns}:")
            lines += ["", textwrap.indent(signature, "    ")]
            lines.append(docstring(function, 8) if function.docstring else "        ...")
    return "\n".join([f"# {NOTICE}", "", *sorted(filter(None, imports)), *lines]) + "\n"


def importing(name: ExprName) -> str:
    module, _, last = name.canonical_path.rpartition(".")
    if module:
        return f"from {module} import {last}"
    return f"import {last}" if last in sys.stdlib_module_names else ""


def docstring(item: Object, depth: int) -> str:
    return textwrap.indent(f'"""{text(item)}{chr(10) * (chr(10) in text(item))}"""', " " * depth)


def generated(package: Module) -> dict[Path, str]:
    return {ROOT / "docs/reference.md": reference(package), ROOT / "host/_blocking.pyi": stub(package)}


if __name__ == "__main__":
    for path, content in generated(load()).items():
        path.write_text(content)
