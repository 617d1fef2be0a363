"""Fails if sibling modules of a crate import each other, directly or by way of others.

An import counts for the module that defines the item, also when it goes through a parent's
re-export. A module and its own children may use each other, and tests may use anything.
"""

import graphlib
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]

USE = re.compile(r"\buse ([^;]+);")
QUALIFIED = re.compile(r"\b(?:crate|super)(?:::\w+)+")


def leaves(tree: str) -> Iterator[str]:
    """`a::{b, c::{d, e}}` gives `a::b`, `a::c::d` and `a::c::e`."""
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        prefix, items = group.groups()
        flat = ",".join(
            prefix + item.strip() for item in items.split(",") if item.strip()
        )
        tree = tree[: group.start()] + flat + tree[group.end() :]
    yield from (leaf.strip().removesuffix("::self") for leaf in tree.split(","))


def read_crate(source: Path) -> dict[Module, str]:
    """Each module's code, without comments and tests."""
    modules = {}
    for file in source.rglob("*.rs"):
        parts = file.relative_to(source).with_suffix("").parts
        if not any(part.endswith("tests") for part in parts):
            code = re.sub(r"//.*", "", file.read_text())
            code = re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", code)[0]
            modules[parts[:-1] if parts[-1] in ("lib", "main", "mod") else parts] = code
    return modules


def imports(code: str) -> list[str]:
    return [leaf for tree in USE.findall(code) for leaf in leaves(tree)]


def definer(modules: dict[Module, str], at: Module, path: list[str]) -> Module | None:
    """The module that defines what `path` names in the module `at`, if it is in this crate."""
    for index, name in enumerate(path):
        if name in ("crate", "super", "self"):
            at = {"crate": (), "super": at[:-1], "self": at}[name]
        elif (*at, name) in modules:
            at = (*at, name)
        elif index == 0:
            return None
        else:
            for leaf in imports(modules.get(at, "")):
                target = leaf.split(" as ")[0].split("::")
                if re.split(r"::| as ", leaf)[-1] == name and target != path:
                    return definer(modules, at, target + path[index + 1 :])
            break
    return at


def find_cycle(modules: dict[Module, str]) -> list[str]:
    graph = defaultdict(set)
    for module, code in modules.items():
        for path in imports(code) + QUALIFIED.findall(USE.sub("", code)):
            target = definer(modules, module, path.split(" as ")[0].split("::")) or ()
            forks = [
                depth for depth, (a, b) in enumerate(zip(module, target), 1) if a != b
            ]
            if forks:
                graph["::".join(module[: forks[0]])].add("::".join(target[: forks[0]]))
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return []


def main() -> int:
    manifests = subprocess.check_output(["git", "ls-files", "*/Cargo.toml"], text=True)
    sources = [Path(manifest).with_name("src") for manifest in manifests.splitlines()]
    cycles = [
        (source, cycle)
        for source in sources
        if (cycle := find_cycle(read_crate(source)))
    ]
    for source, cycle in cycles:
        print(f"{source}: {' -> '.join(cycle)}")
    return 1 if cycles or not sources else 0


if __name__ == "__main__":
    sys.exit(main())
