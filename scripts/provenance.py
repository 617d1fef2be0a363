"""Prints an in-toto statement of what these files were built from, as SLSA provenance.

Usage: provenance.py FILE...

It has no time and nothing of the machine, so equal builds have equal statements.
"""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def printed(*command: str) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True).strip()


def described(path: Path) -> dict[str, object]:
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    return {"name": path.name, "digest": {"sha256": digest}}


def main(*files: str) -> None:
    sources = [described(ROOT / "Cargo.lock")]
    if (ROOT / ".git").exists():
        commit = {"gitCommit": printed("git", "rev-parse", "HEAD")}
        changes = {"modified": bool(printed("git", "status", "--porcelain"))}
        sources.append({"name": "redan", "digest": commit, "annotations": changes})
    definition = {
        "buildType": "urn:redan:make-dist:1",
        "externalParameters": {},
        "internalParameters": {"rustc": printed("rustc", "--version")},
        "resolvedDependencies": sources,
    }
    statement = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [described(Path(file)) for file in files],
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": definition,
            "runDetails": {"builder": {"id": "urn:redan:maintainer"}},
        },
    }
    print(json.dumps(statement, indent=2))


if __name__ == "__main__":
    main(*sys.argv[1:])
