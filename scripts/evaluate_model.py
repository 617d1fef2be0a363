"""How many of the attacks that `balanced` misses a learned model finds.

Usage: evaluate_model.py REDAN HAR...

Each recording is cut into parts, and each part is scored by a model of the others. Consecutive parts
hold pages that the model has never seen, and shuffled ones mostly pages that it has.
Attacks take the place of one value in that part's requests, with each field as likely as any other.
"""

import copy
import json
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

Entry = dict[str, Any]
# Gives a request with this text in one of its fields.
Slot = Callable[[str], Entry]

PARTS = 5
CORPUS = Path(__file__).parents[1] / "waf-filter/compiler/tests/corpus/attacks.tsv"
CONFIG = """
[waf_profile.site]
{model}
[[route]]
path = "/{{*rest}}"
waf_profile = "site"
"""
# Nobody has checked that a rewritten attack still works against some application.
REWRITES: list[Callable[[str], str]] = [
    lambda text: text.replace(" ", "/**/"),
    lambda text: text.replace(" ", "\u00a0"),
    lambda text: re.sub(r"([a-zA-Z]{2})([a-zA-Z]{2,})", r"\1''\2", text),
    lambda text: re.sub(r"([a-zA-Z]{2})([a-zA-Z]{2,})", r"\1${x}\2", text),
    lambda text: re.sub(r"[^\w ]", lambda mark: f"\\{ord(mark[0]):o}", text),
]


def with_body(entry: Entry, text: str) -> Entry:
    new = copy.deepcopy(entry)
    request = new["request"]
    request["postData"] = {"mimeType": request["postData"]["mimeType"], "text": text}
    request["headers"] = [
        own for own in request["headers"] if own["name"].lower() != "content-length"
    ]
    request["bodySize"] = len(text.encode())
    return new


def with_query(entry: Entry, query: str) -> Entry:
    new = copy.deepcopy(entry)
    new["request"]["url"] = (
        urlsplit(entry["request"]["url"])._replace(query=query).geturl()
    )
    return new


def in_pairs(text: str, write: Callable[[str], Entry]) -> Iterator[tuple[str, Slot]]:
    pairs = parse_qsl(text, keep_blank_values=True)
    for index, (name, _) in enumerate(pairs):

        def slot(value: str, index: int = index) -> Entry:
            new = [*pairs[:index], (pairs[index][0], value), *pairs[index + 1 :]]
            return write(urlencode(new, quote_via=quote))

        yield name, slot


def in_text(
    entry: Entry, pattern: str, escape: Callable[[str], str]
) -> Iterator[tuple[str, Slot]]:
    """The pattern's groups are a name and its value."""
    text = entry["request"]["postData"]["text"]
    for found in re.finditer(pattern, text, re.DOTALL):

        def slot(value: str, found: re.Match[str] = found) -> Entry:
            return with_body(
                entry, text[: found.start(2)] + escape(value) + text[found.end(2) :]
            )

        yield found[1], slot


def slots(entry: Entry) -> Iterator[tuple[str, Slot]]:
    request = entry["request"]
    yield from in_pairs(
        urlsplit(request["url"]).query, lambda new: with_query(entry, new)
    )
    body = request.get("postData", {})
    kind = body.get("mimeType", "") if body.get("text") else ""
    if "urlencoded" in kind:
        yield from in_pairs(body["text"], lambda new: with_body(entry, new))
    elif "json" in kind:
        yield from in_text(entry, r'"(\w+)":("(?:[^"\\]|\\.)*")', json.dumps)
    elif "multipart" in kind:
        yield from in_text(entry, r'; name="([^"]+)"\r\n\r\n(.*?)\r\n--', str)


class Bench:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program, self.folder = program, folder

    def run(self, entries: list[Entry], model: str, *words: str) -> Any:
        (self.folder / "redan.toml").write_text(CONFIG.format(model=model))
        (self.folder / "part.har").write_text(json.dumps({"log": {"entries": entries}}))
        command = [str(self.program), *words, "--json", "part.har"]
        return json.loads(subprocess.check_output(command, cwd=self.folder))

    def learn(self, entries: list[Entry]) -> None:
        self.run(entries, "", "learn", "--profile=site", "--out=site.model")

    def scores(self, entries: list[Entry], *verdicts: str) -> Counter[int]:
        report = self.run(
            entries, 'model = "site.model"', "replay", "--fail-on=unreadable"
        )
        spreads = report["anomaly"]["by_verdict"]
        counts: Counter[int] = Counter()
        for verdict in verdicts:
            counts.update({int(k): n for k, n in spreads.get(verdict, {}).items()})
        return counts


def above(scores: Counter[int], limit: int) -> int:
    return sum(count for score, count in scores.items() if score > limit)


def measure(bench: Bench, logs: list[list[Entry]], attacks: list[str]) -> str:
    """A row's cells."""
    good: Counter[int] = Counter()
    missed: Counter[int] = Counter()
    chance = random.Random(1)
    for log in logs:
        for part in range(PARTS):
            start, end = (len(log) * own // PARTS for own in (part, part + 1))
            bench.learn(log[:start] + log[end:])
            good += bench.scores(log[start:end], "pass", "block")
            fields = dict(own for entry in log[start:end] for own in slots(entry))
            places = chance.choices(list(fields.values()), k=len(attacks))
            placed = [place(own) for place, own in zip(places, attacks[part::PARTS])]
            missed += bench.scores(placed, "pass")
    cells = [f"{missed.total()} of {len(attacks) * len(logs)}"]
    for share in [0.001, 0.01]:
        limit = next(
            own for own in range(101) if above(good, own) <= share * good.total()
        )
        cells.append(f"{above(missed, limit) / missed.total():.0%} (above {limit})")
    return " | ".join(cells)


def main(program: str, *recordings: str) -> None:
    rows = [line.split("\t") for line in CORPUS.read_text().splitlines()]
    plain = {json.loads(value) for kind, value in rows if kind != "scanner"}
    attacks = sorted(plain | {own(text) for text in plain for own in REWRITES})
    logs = [json.loads(Path(own).read_text())["log"]["entries"] for own in recordings]
    shuffled = [random.Random(1).sample(log, len(log)) for log in logs]
    print(
        f"{sum(map(len, logs))} good requests, {len(plain)} attacks before rewriting\n"
    )
    print("| Parts | `balanced` misses | Found at 0.1% | At 1% |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(program).resolve(), Path(folder))
        for name, own in [("Consecutive", logs), ("Shuffled", shuffled)]:
            print(f"| {name} | {measure(bench, own, attacks)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
