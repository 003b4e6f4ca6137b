#!/usr/bin/env python3
"""Runs luacheck on the store's scripts as Redis gets them, with their includes.

Each finding is reported once, at its line in the source. An include that a file declares and
does not use is reported too, because Redis would run it on every call.
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

STORE = Path("shared/store")
# A script seldom uses all of an include, so these count only if every script reports them.
UNUSED_CODES = {"W211", "W221", "W231", "W241"}


def assemble(directory: Path) -> list[Path]:
    """Runs the store's own build script, which fails on a missing include or a cycle."""
    program = directory / "assemble"
    subprocess.run(["rustc", "--edition=2024", STORE / "build.rs", "-o", program], check=True)
    built = subprocess.run(
        [program], cwd=STORE, env={"OUT_DIR": str(directory)}, stdout=subprocess.DEVNULL
    )
    if built.returncode != 0:
        sys.exit(built.returncode)
    return sorted(directory.rglob("*.lua"))


def origins(script: Path) -> list[tuple[Path, int]]:
    """Returns the source file and line number of each line of an assembled script."""
    found, file, number = [], STORE / "build.rs", 0
    for line in script.read_text().splitlines():
        number += 1
        if line.startswith("-- file: "):
            file, number = STORE / line.removeprefix("-- file: "), 0
        found.append((file, number))
    return found


def luacheck(scripts: dict[str, list[tuple[Path, int]]]) -> list[str]:
    command = ["luacheck", "--formatter=plain", "--codes", "--std=redis", *scripts]
    checked = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    # Statuses 1 and 2 mean warnings and errors in the code. Higher ones mean that luacheck failed.
    if checked.returncode not in (0, 1, 2):
        sys.exit(checked.stdout or checked.returncode)
    findings: Counter[tuple[Path, int, str, str]] = Counter()
    for line in checked.stdout.splitlines():
        script, number, column, message = line.split(":", 3)
        lines = scripts[script]
        # Some messages point to a second line, which is numbered in the assembled script too.
        if other := re.search(r"on line (\d+)", message):
            message = message.replace(other[0], "at {}:{}".format(*lines[int(other[1]) - 1]))
        file, source_line = lines[min(int(number), len(lines)) - 1]
        findings[file, source_line, column, message] += 1
    users = Counter(file for lines in scripts.values() for file in {file for file, _ in lines})
    return [
        f"{file}:{number}:{column}:{message}"
        for (file, number, column, message), count in sorted(findings.items())
        if message[2:6] not in UNUSED_CODES or count == users[file]
    ]


def needless_includes(files: set[Path]) -> set[str]:
    """Checks the files of one assembled script against each other."""
    includes = {file.stem: file for file in files if file.parent.name == "includes"}
    findings = set()
    for file in files:
        source = file.read_text()
        used = set(re.findall(r"(?<![\w.'])\w+", re.sub(r"--.*", "", source)))
        declared = " ".join(re.findall(r"^-- include:(.*)", source, re.MULTILINE))
        for name in re.findall(r"[\w-]+", declared):
            text = includes[name].read_text()
            definitions = re.findall(r"^local (?:function )?([\w, ]+)", text, re.MULTILINE)
            if used.isdisjoint(re.findall(r"\w+", " ".join(definitions))):
                findings.add(f"{file}: includes `{name}` but uses nothing from it")
    return findings


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        scripts = {str(script): origins(script) for script in assemble(Path(directory))}
        findings = luacheck(scripts)
    sources = [{file for file, _ in lines[1:]} for lines in scripts.values()]
    findings += sorted(set().union(*map(needless_includes, sources)))
    unused = set((STORE / "src").rglob("*.lua")).difference(*sources)
    findings += [f"{file}: no script includes it" for file in sorted(unused)]
    if findings:
        sys.exit("\n".join(findings))


if __name__ == "__main__":
    main()
