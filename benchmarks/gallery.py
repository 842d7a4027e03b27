"""Every bundled agent against the score that its file lists, on episodes that were not used to measure it."""

import math
from collections.abc import Iterator

import rlgui
from benchmarks.report import Row, main
from rlgui.runs.loading import list_bundled_models


def measure() -> Iterator[Row]:
    for name in list_bundled_models():
        run = rlgui.load_run(name)
        listed = run.evaluation_summary
        fresh = run.evaluate(listed.episodes, seed=100)
        error = math.hypot(listed.std, fresh.std_return) / math.sqrt(listed.episodes)
        target = f"its listed {listed.mean:.4g}, within three standard errors ({3 * error:.2g})"
        met = abs(fresh.mean_return - listed.mean) <= 3 * error + 1e-9
        yield Row(f"`{name}`", f"{fresh.mean_return:.4g} over {fresh.episodes} episodes", target, met)


if __name__ == "__main__":
    main(measure)
