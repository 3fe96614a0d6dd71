"""Lists the benchmarks. They are read and not imported, since many need a peer that may not be installed."""

import ast
from pathlib import Path

print("Run one as python -m benchmarks.NAME, or give it --help.\n")
for path in sorted(Path(__file__).parent.glob("*.py")):
    description = ast.get_docstring(ast.parse(path.read_bytes())) or ""
    if f"python -m benchmarks.{path.stem}" in description:
        print(f"{path.stem:<15}{description.splitlines()[0]}")
