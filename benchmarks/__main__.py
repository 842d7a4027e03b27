"""Every benchmark, or those named: `python -m benchmarks planning window`."""

import pkgutil
import subprocess
import sys
from pathlib import Path

from benchmarks.report import HEADER


def benchmarks() -> list[str]:
    folder = Path(__file__).parent
    names = [module.name for module in pkgutil.iter_modules([str(folder)]) if module.name != "__main__"]
    return [name for name in names if "\ndef measure(" in (folder / f"{name}.py").read_text(encoding="utf-8")]


print(*HEADER, sep="\n", flush=True)
failed = False
# Each gets a process of its own, so that one's threads and memory do not weigh on the next.
for name in sys.argv[1:] or benchmarks():
    with subprocess.Popen(
        [sys.executable, "-m", f"benchmarks.{name}"], stdout=subprocess.PIPE, text=True
    ) as child:
        for line in child.stdout or ():
            if line.rstrip() not in HEADER:
                print(line, end="", flush=True)
    failed |= child.returncode != 0
sys.exit(failed)
