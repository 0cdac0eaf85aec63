"""Checks that each folder of src includes only the folders that src/includes.toml names for it.

python scripts/check_includes.py [SRC]
"""

import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path


def allowed_folders(src: Path) -> dict[str, set[str]]:
    """A folder may include itself, and those that it names. Each must come before it, so there is no cycle."""
    allowed: dict[str, set[str]] = {}
    for name, used in tomllib.loads((src / "includes.toml").read_text()).items():
        if later := set(used) - set(allowed):
            sys.exit(f"{name} uses {', '.join(sorted(later))}, which src/includes.toml must list before it.")
        allowed[name] = {name, *used}
    return allowed


def violations(src: Path) -> Iterator[str]:
    allowed = allowed_folders(src)
    for path in sorted(src.glob("*/**/*.*")):
        if path.suffix not in (".h", ".cpp"):
            continue
        folder = path.relative_to(src).parts[0]
        for number, line in enumerate(path.read_text().splitlines(), 1):
            included = re.match(r'\s*#\s*include\s*["<]([^/">]+)/', line)
            is_ours = included and (included[1] == ".." or (src / included[1]).is_dir())
            if included and is_ours and included[1] not in allowed.get(folder, ()):
                yield f"{path}:{number}: {folder} includes {included[1]}, which src/includes.toml does not allow."


if __name__ == "__main__":
    found = list(violations(Path(sys.argv[1] if len(sys.argv) > 1 else "src")))
    sys.exit("\n".join(found) or None)
