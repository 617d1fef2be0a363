"""Writes the CycloneDX SBOM of `redan` and its modules, and the notices of their crates.

Usage: python3 scripts/sbom.py SBOM NOTICES

The crates come from `cargo tree`, which resolves features as a build does. Cargo.lock and
`cargo metadata` also hold what only tests, other platforms or unused features need.
"""

import json
import re
import subprocess
import sys
import tomllib
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WASM = "wasm32-unknown-unknown"
WASM_FOLDERS = ("wasm", "wasm-precompiled")
NATIVE = "redan-native"
NOTICE_FILE = re.compile(r"(UN)?LICEN[CS]E|COPYING|COPYRIGHT|NOTICE", re.IGNORECASE)


def run(*command):
    result = subprocess.run(
        command, check=False, cwd=ROOT, stdout=subprocess.PIPE, encoding="utf-8"
    )
    if result.returncode:
        sys.exit(f"error: `{' '.join(command)}` failed.")
    return result.stdout.strip()


def reference(package):
    return f"{package['name']}@{package['version']}"


def folder(package):
    return Path(package["manifest_path"]).parent


def licence(package):
    if not package["license"]:
        sys.exit(f"error: {reference(package)} declares no licence.")
    # Older crates write a choice with a slash, which is not SPDX.
    return re.sub(r"\s*/\s*", " OR ", package["license"])


def linked_crates(roots, target):
    """Yields each crate that a build of `roots` links, and the one that needs it or None."""
    tree = run(
        *("cargo", "tree", "--locked", "--color=never", f"--target={target}"),
        *("--edges=normal,no-proc-macro", "--prefix=depth", "--format= {p}"),
        *(f"--package={root}" for root in roots),
    )
    path = []
    for line in filter(None, tree.splitlines()):
        depth, name, version = line.split()[:3]
        path[int(depth) :] = [f"{name}@{version.removeprefix('v')}"]
        yield path[-1], path[-2] if len(path) > 1 else None


def component(name, version, expression):
    return {
        "type": "library",
        "bom-ref": f"{name}@{version}",
        "name": name,
        "version": version,
        "licenses": [{"expression": expression}],
    }


def crate_component(package, checksum):
    crate = component(package["name"], package["version"], licence(package))
    # Only a registry's crates have a checksum. Ours are not published, so no purl names them.
    if checksum:
        crate["purl"] = "pkg:cargo/" + reference(package).replace("+", "%2B")
        crate["hashes"] = [{"alg": "SHA-256", "content": checksum}]
    if package["repository"]:
        crate["externalReferences"] = [{"type": "vcs", "url": package["repository"]}]
    return crate


def bundled_sqlite(package):
    header = (folder(package) / "sqlite3/sqlite3.h").read_text(encoding="utf-8")
    version = re.search(r'#define SQLITE_VERSION\s+"(.+)"', header)[1]
    cpe = f"cpe:2.3:a:sqlite:sqlite:{version}:*:*:*:*:*:*:*"
    return component("sqlite", version, "blessing") | {"cpe": cpe}


def sbom(packages, host):
    with open(ROOT / "Cargo.lock", "rb") as lock:
        checksums = {
            reference(p): p.get("checksum") for p in tomllib.load(lock)["package"]
        }
    ours = {p["name"]: p for p in packages.values() if not p["source"]}
    modules = [n for n, p in ours.items() if folder(p).name in WASM_FOLDERS]
    std = component(
        "rust-std", run("rustc", "--version").split()[1], "MIT OR Apache-2.0"
    )

    components = {std["bom-ref"]: std}
    needs, targets = defaultdict(set), defaultdict(set)
    for roots, target in ((["redan"], host), ([NATIVE], host), (modules, WASM)):
        for crate, parent in linked_crates(roots, target):
            components[crate] = crate_component(packages[crate], checksums[crate])
            targets[crate].add(target)
            if parent:
                needs[parent].add(crate)
            else:
                needs[crate].add(std["bom-ref"])
    needs[reference(ours["redan-modules"])].update(
        reference(ours[name]) for name in (*modules, NATIVE)
    )
    for crate, built_for in targets.items():
        components[crate]["properties"] = [
            {"name": "redan:target", "value": target} for target in sorted(built_for)
        ]
        if packages[crate]["name"] == "libsqlite3-sys":
            sqlite = bundled_sqlite(packages[crate])
            components[sqlite["bom-ref"]] = sqlite
            needs[crate].add(sqlite["bom-ref"])

    dependencies = [
        {"ref": ref, "dependsOn": sorted(needs[ref])} for ref in sorted(components)
    ]
    redan = components.pop(reference(ours["redan"])) | {"type": "application"}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {"component": redan},
        "components": [components[ref] for ref in sorted(components)],
        "dependencies": dependencies,
    }


def notices(packages):
    """Gives each distinct licence file once, under the crates that have it."""
    holders = defaultdict(list)
    for package in packages:
        title = f"{package['name']} {package['version']} ({licence(package)})"
        files = [
            file
            for file in sorted(folder(package).rglob("*"))
            if NOTICE_FILE.match(file.name) and file.is_file() and file.suffix != ".rs"
        ]
        for file in files:
            text = file.read_text(encoding="utf-8", errors="replace").strip("\n")
            holders[text].append(f"{title}: {file.relative_to(folder(package))}")
        if not files:
            text = (
                "This crate is published without a licence file.\n"
                f"Authors: {', '.join(package['authors']) or 'not given'}\n"
                f"Source: {package['repository'] or 'not given'}"
            )
            holders[text].append(title)
    lines = ["Redan and its modules contain these crates, under these terms.", ""]
    for text, titles in holders.items():
        lines += ["=" * 80, *titles, "-" * 80, text, ""]
    return "\n".join(lines)


def main():
    if len(sys.argv) != 3:
        sys.exit(f"usage: {sys.argv[0]} SBOM NOTICES")
    host = run("rustc", "--print", "host-tuple")
    metadata = run(
        *("cargo", "metadata", "--locked", "--format-version=1"),
        *(f"--filter-platform={target}" for target in (host, WASM)),
    )
    packages = {
        reference(package): package for package in json.loads(metadata)["packages"]
    }
    bill = sbom(packages, host)
    shipped = (packages.get(part["bom-ref"]) for part in bill["components"])
    third_party = [package for package in shipped if package and package["source"]]
    Path(sys.argv[1]).write_text(json.dumps(bill, indent=2) + "\n", encoding="utf-8")
    Path(sys.argv[2]).write_text(notices(third_party), encoding="utf-8")


if __name__ == "__main__":
    main()
