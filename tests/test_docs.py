"""The manual against the product: its examples run, its links resolve, and its names exist.

Each page's fenced blocks run in order, in one directory. A line such as `solution.start_value  # 0.4146` is a
claim, and is checked. A fence with a file name after its language is a file that any page may use.
"""

import ast
import os
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest
import typer

import rlgui
from rlgui import cli
from rlgui.algorithms import registry
from rlgui.algorithms.settings import Settings
from rlgui.experiments.lessons import list_lessons
from rlgui.experiments.runner import ExperimentRunner
from rlgui.gui import launch
from rlgui.runs.run import Run
from rlgui.worlds.atari.world import AtariWorld
from rlgui.worlds.bundled import list_bundled_worlds
from scripts.generate_settings_page import PAGE_PATH, format_page

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
RUN_ELSEWHERE = {"extending.md": "test_plugins.py", "performance.md": "the benchmarks"}
FAMILY_PAGES = {
    registry.PLANNING: "planning.md",
    registry.TEMPORAL_DIFFERENCE: "temporal-difference.md",
    registry.BANDITS: "bandits.md",
    registry.SEARCH: "cross-entropy.md",
    registry.DEEP: "deep-learning.md",
}
FENCE = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
STEPS, DEEP_STEPS, SEEDS, EPISODES, ATARI_STEPS = 2_000, 64, 2, 2, 10


class Block(NamedTuple):
    language: str
    file: str
    text: str


def list_code_blocks(page):
    return [Block(*found) for found in FENCE.findall(page.read_text("utf-8"))]


def read_prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def find_code_spans(text):
    return set(re.findall(r"`([^`\n]+)`", text))


def read_table_column(page, heading):
    """Return the code spans under `heading`, in every table of the page that has one."""
    words = set()
    for table in re.findall(r"(?:^\|.*\n)+", read_prose(page), re.MULTILINE):
        headings, *rows = (re.split(r"\s*(?<!\\)\|\s*", row) for row in table.splitlines())
        if heading in headings:
            words |= find_code_spans(" ".join(row[headings.index(heading)] for row in rows))
    return words


def parametrize_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def shorten_runs(monkeypatch):
    """Shorten long work after its input is validated, and open no window."""
    train, evaluate, compare, from_preset = (
        Run.train,
        Run.evaluate,
        ExperimentRunner.__init__,
        Settings.from_preset.__func__,
    )

    def train_briefly(run, steps=None, minutes=None, *args, **options):
        if not run.spec.capabilities.is_planner:
            steps = DEEP_STEPS if run.spec.capabilities.uses_torch else STEPS
        return train(run, steps, minutes, *args, **options)

    def evaluate_briefly(run, episodes=EPISODES, *args, **options):
        return evaluate(run, min(episodes, EPISODES), *args, **options)

    def compare_briefly(comparison, world, config, **options):
        compare(comparison, world, replace(config, seeds=SEEDS, steps=STEPS), **options | {"jobs": 1})

    def from_small_preset(settings_class, world, device, preset, changes, *args):
        small = {"environments": 1, "replay_size": 1_000} if isinstance(world, AtariWorld) else {}
        overrides = {key: value for key, value in small.items() if key in settings_class.model_fields}
        return from_preset(settings_class, world, device, preset, changes | overrides, *args)

    monkeypatch.setattr(Run, "train", train_briefly)
    monkeypatch.setattr(Run, "evaluate", evaluate_briefly)
    monkeypatch.setattr(ExperimentRunner, "__init__", compare_briefly)
    monkeypatch.setattr(Settings, "from_preset", classmethod(from_small_preset))
    monkeypatch.setattr(AtariWorld, "max_episode_steps", ATARI_STEPS)
    for limit in "DEFAULT_SECONDS", "MAX_SECONDS":
        monkeypatch.setattr(f"rlgui.runs.recording.{limit}", 1)
    monkeypatch.setattr(launch, "check_display", lambda: None)
    monkeypatch.setattr("rlgui.gui.application.run_window", lambda *_: None)


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rlgui.files.user_data_path", lambda *_, **__: tmp_path / "data")
    for block in (block for page in PAGES for block in list_code_blocks(page) if block.file):
        Path(block.file).write_text(block.text, "utf-8")


def run_commands(text):
    for line in text.replace("\\\n", " ").splitlines():
        if not line.startswith("rlgui"):
            continue
        descriptor, stream = os.dup(1), sys.stdout  # a command redirects standard output permanently
        try:
            with pytest.raises(SystemExit) as exit_info:
                cli.main(shlex.split(line, comments=True)[1:])
        finally:
            os.dup2(descriptor, 1)
            os.close(descriptor)
            sys.stdout = stream
        assert exit_info.value.code == 0, line


def run_python(text, names):
    exec(text, names)
    for expression, claim in re.findall(r"^(\S.*?) +# ([-\d.]+|\[.*\])$", text, re.MULTILINE):
        found, decimals = eval(expression, names), len(claim.partition(".")[2])
        assert (found if claim[0] == "[" else round(found, decimals)) == ast.literal_eval(claim), expression


@parametrize_pages([page for page in PAGES if list_code_blocks(page) and page.name not in RUN_ELSEWHERE])
@pytest.mark.usefixtures("shorten_runs", "working_directory")
def test_examples_run(page):
    names = {"rlgui": rlgui}
    for language, file, text in list_code_blocks(page):
        assert language, f"A block without a language would not be run: {text}"
        if language == "sh":
            run_commands(text)
        elif language == "python":
            run_python(text, names)
        elif language == "toml" or file == "lake.txt":
            (path := Path(file or "example.toml")).write_text(text, "utf-8")
            rlgui.load_world(path).make_env().reset(seed=0)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)$", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@parametrize_pages(PAGES)
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]+`", "", read_prose(page))):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken.append(link)
    assert not broken


def test_readme_lists_every_page():
    table = read_prose(PAGES[0]).partition("## Manual")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in table] == []


def test_quoted_names_and_paths_exist():
    sources = [path for top in ("rlgui", "benchmarks") for path in (ROOT / top).rglob("*.py")]
    words = {word for path in sources for word in re.findall(r"\w+", path.read_text("utf-8"))}
    words |= {path.stem for path in sources} | {
        "evaluate_policy",
        "regret_interval",
        "q_learning",
        "policy_value_finite_mean",
        "policy_value_non_finite_seeds",
    }  # SB3's; made from parts
    missing = []
    for page in PAGES:
        for text in find_code_spans(read_prose(page)):
            if re.fullmatch(r"[a-z]+(_[a-z]+)+", text) and text not in words:
                missing.append((page.name, text))
            if re.fullmatch(r"(rlgui/[\w/]+\.py|(tests|resources|scripts)/[\w/.-]+)", text):
                missing += [] if (ROOT / text).exists() else [(page.name, text)]
    assert not missing


@pytest.mark.parametrize("family", FAMILY_PAGES)
def test_family_page_names_its_algorithms(family):
    text = (DOCS / FAMILY_PAGES[family]).read_text("utf-8")
    assert [
        name for name, spec in registry.ALGORITHMS.items() if spec.family == family and name not in text
    ] == []


@pytest.mark.parametrize("name", registry.ALGORITHMS)
def test_every_setting_is_labeled_and_listed(name):
    fields = registry.ALGORITHMS[name].load_class().settings_class.model_fields
    section = re.search(rf"^## {name}\n(.*?)(^## |\Z)", PAGE_PATH.read_text("utf-8"), re.M | re.S)[1]
    assert fields.keys() <= find_code_spans(section)
    assert [key for key, field in fields.items() if not (field.title and field.description)] == []


def test_settings_page_is_current():
    assert PAGE_PATH.read_text("utf-8") == format_page(), "Run scripts/generate_settings_page.py"


def test_synopsis_matches_commands_and_options():
    synopsis = list_code_blocks(DOCS / "commands.md")[0].text
    written = {
        name: set(re.findall(r"--[\w-]+", rest))
        for name, rest in re.findall(r"^rlgui \[?(\w+)(.*(?:\n .*)*)", synopsis, re.MULTILINE)
    }
    real = {
        name: {option for parameter in command.params for option in parameter.opts if option.startswith("--")}
        - {"--plugin"}
        for name, command in typer.main.get_command(cli.create_app()).commands.items()
    }
    assert written == real


def test_every_bundled_world_lesson_and_function_is_listed():
    assert read_table_column(DOCS / "worlds.md", "Name") == set(list_bundled_worlds())
    assert read_table_column(DOCS / "experiments.md", "Name") == set(list_lessons())
    api = (DOCS / "python.md").read_text("utf-8")
    assert [name for name in rlgui.__all__ if not re.search(rf"[`.]{name}\b", api)] == []
