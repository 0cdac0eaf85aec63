"""Checks that each folder of src includes only the folders that src/CMakeLists.txt has it link.

python scripts/check_includes.py [SRC]
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path


def allowed_folders(src: Path) -> dict[str, set[str]]:
    """A folder may include itself, and those that it names. Each must come before it, so there is no cycle."""
    allowed: dict[str, set[str]] = {}
    for call in re.findall(r"^room\(([^)]*)\)", (src / "CMakeLists.txt").read_text(), re.MULTILINE):
        name, *used = (word for word in call.split("LIBRARIES")[0].split() if word != "USES")
        if later := set(used) - set(allowed):
            sys.exit(f"{name} uses {', '.join(sorted(later))}, which src/CMakeLists.txt must list before it.")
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
                yield f"{path}:{number}: {folder} includes {included[1]}, which it does not link."


if __name__ == "__main__":
    found = list(violations(Path(sys.argv[1] if len(sys.argv) > 1 else "src")))
    sys.exit("\n".join(found) or None)
