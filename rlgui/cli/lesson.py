"""`rlgui lesson`: list the lessons, or run one."""

import textwrap
import time
from dataclasses import replace
from typing import Annotated

from typer import Argument

from rlgui.cli.compare import run_comparison
from rlgui.cli.options import (
    FirstSeedOption,
    JobsOption,
    JsonOption,
    OutputDirectoryOption,
    PluginOption,
    RerunOption,
)
from rlgui.cli.output import ResultWriter, print_message


def run_lesson(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="The lesson to run. Omit it to list the lessons.")
    ] = None,
    seed: FirstSeedOption = 0,
    out: OutputDirectoryOption = None,
    force: RerunOption = False,
    jobs: JobsOption = None,
    as_json: JsonOption = False,
    _plugins: PluginOption = None,
) -> None:
    """Run a textbook comparison, and explain its result."""
    start_time = time.perf_counter()
    from rlgui.experiments.lessons import find_lesson, list_lessons
    from rlgui.experiments.runner import ExperimentRunner

    with ResultWriter() as writer:
        if name is None and as_json:
            writer.write_json(
                [{"name": key, "title": lesson.title} for key, lesson in list_lessons().items()]
            )
        elif name is None:
            writer.write_table(
                ["Lesson", "Title"], [(key, lesson.title) for key, lesson in list_lessons().items()]
            )
        else:
            lesson = find_lesson(name)
            config = replace(lesson.config, first_seed=seed)
            runner = ExperimentRunner(lesson.world, config, out=out, force=force, jobs=jobs)
            if not as_json:
                for line in lesson.title, "", *textwrap.wrap(lesson.description, 100), "":
                    writer.write_line(line)
            print_message(config.format_command(lesson.world))
            run_comparison(runner, writer, start_time, as_json=as_json)
