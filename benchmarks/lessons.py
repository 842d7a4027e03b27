"""Whether each lesson shows its effect on fresh seeds, and how long it takes from a cold command line."""

import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from benchmarks.report import Row, main
from rlgui.experiments.lessons import list_lessons
from rlgui.experiments.result_store import load_comparison

_LIMIT_SECONDS = {"cliff": 5}
_DEFAULT_LIMIT_SECONDS = 60


def measure() -> Iterator[Row]:
    for name, lesson in list_lessons().items():
        seed, limit = 10_000 + secrets.randbelow(10**6), _LIMIT_SECONDS.get(name, _DEFAULT_LIMIT_SECONDS)
        with tempfile.TemporaryDirectory() as directory:
            command = [sys.executable, "-m", "rlgui", "lesson", name, "--seed", str(seed), "--out", directory]
            start_time = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            seconds, results = time.perf_counter() - start_time, load_comparison(directory)
        estimates = zip(results.variants, lesson.estimate_claim_metric(results), strict=True)
        yield Row(
            f"Lesson `{name}`: {lesson.claim_metric}, {lesson.config.seeds} seeds from {seed}",
            "; ".join(f"{variant.label} {estimate}" for variant, estimate in estimates)
            + f"; {seconds:.1f} s",
            f"Its effect, with intervals apart, within {limit} s",
            lesson.is_claim_supported(results) and seconds <= limit,
        )


if __name__ == "__main__":
    main(measure)
