import csv
import dataclasses
import json
import os
import shlex
import threading
import time
from concurrent.futures import Future
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import rlgui
from rlgui.algorithms.algorithm import EPSILON, RETURN
from rlgui.algorithms.common.exact_evaluation import POLICY_VALUE, VALUE_ERROR
from rlgui.algorithms.help_pages import load_algorithm_pages
from rlgui.algorithms.registry import ALGORITHMS
from rlgui.algorithms.tabular.q_learning import QLearning
from rlgui.errors import RunError
from rlgui.experiments import runner
from rlgui.experiments.config import ExperimentConfig, Variant, join_values, parse_seeds, split_values
from rlgui.experiments.lessons import list_lessons
from rlgui.experiments.results import ExperimentResults, SeedResult, resample_series
from rlgui.runs.history import Series

FAST_SETTINGS = {"preset": "classic", "scoring": False}


def compare_on_cliff(**options):
    return rlgui.compare(
        "cliff", "sarsa", **{"seeds": 4, "steps": 2_000, "jobs": 1} | FAST_SETTINGS | options
    )


def get_returns(results):
    return [row["returns"] for row in results.summary()["results"]]


@pytest.fixture
def register_custom_algorithm():
    yield lambda algorithm_class: rlgui.register_algorithm("own", algorithm_class)
    ALGORITHMS.pop("own")


def test_seeds_match_train_with_student_t_interval():
    results = compare_on_cliff(seed=7, epsilon=[0.1, 0.3])
    for row, epsilon in zip(results.summary()["results"], (0.1, 0.3), strict=True):
        runs = [
            rlgui.train("cliff", "sarsa", steps=2_000, seed=s, epsilon=epsilon, **FAST_SETTINGS)
            for s in range(7, 11)
        ]
        means = [run.history.mean_return for run in runs]
        assert (row["returns"], row["settings"]) == (means, runs[0].settings.to_dict())
        assert row["interval"] == pytest.approx(stats.t.interval(0.95, 3, np.mean(means), stats.sem(means)))
    assert compare_on_cliff(seeds=1).summary()["results"][0]["interval"] is None


def test_band_ends_at_final_mean_and_interval():
    results = rlgui.compare("testbed", ["ucb"], seeds=5, steps=300, jobs=1)
    regrets = [rlgui.train("testbed", "ucb", steps=300, seed=seed).summary()["regret"] for seed in range(5)]
    interval = stats.t.interval(0.95, 4, np.mean(regrets), stats.sem(regrets))
    for by in "steps", "seconds":
        (band,) = results.curves("regret", by)
        assert (band.mean[-1], band.low[-1], band.high[-1]) == pytest.approx((np.mean(regrets), *interval))
    assert results.curves("regret")[0].x[-1] == 300


@given(
    st.lists(st.tuples(st.integers(1, 200), st.integers(-9, 9)), min_size=1, max_size=80), st.integers(1, 90)
)
def test_resampling_matches_reference_loop(points, stride):
    steps, values = np.array(sorted(points), float).T
    grid = np.arange(stride, 250, stride)
    latest, means = [], []
    for x in grid:
        previous, new = values[steps <= x], values[(steps <= x) & (steps > x - stride)]
        latest.append(previous[-1] if len(previous) else np.nan)
        means.append(previous[-max(10, len(new)) :].mean() if len(previous) else np.nan)
    np.testing.assert_allclose(resample_series(Series(EPSILON, steps, steps, values), "steps", grid), latest)
    np.testing.assert_allclose(resample_series(Series(RETURN, steps, steps, values), "steps", grid), means)


@given(st.lists(st.from_regex(r"[a-z0-9.]([a-z0-9, .]*[a-z0-9])?", fullmatch=True), min_size=1))
def test_sweep_values_round_trip_through_command_line(values):
    arguments = shlex.split(
        ExperimentConfig(["sarsa"], 1, 1, {"bins": values}).format_command("my world.toml")
    )
    assert (arguments[2], arguments[-1]) == ("my world.toml", f"bins={join_values(values)}")
    assert split_values(join_values(values)) == values


def test_sweep_applies_only_to_algorithms_with_setting():
    config = ExperimentConfig(["td0", "sarsa"], 1, 1, {"epsilon": ["0.1", "0.2"], "learning_rate": [0.25]})
    variants = config.build_variants(rlgui.load_world("cliff"))
    assert [variant.label for variant in variants] == ["TD(0)", "SARSA, epsilon=0.1", "SARSA, epsilon=0.2"]
    assert {variant.settings["learning_rate"] for variant in variants} == {0.25}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilom": 0.1}, "Did you mean epsilon"),
        ({"gamma": 0.9}, "discount"),
        ({"rate_halving": 9}, "renamed to learning_rate_decay_visits"),
        ({"epsilon": [0.1, 7]}, "sarsa: epsilon = 7"),
        ({"epsilon": [0.1, "0.10"]}, "twice"),
        ({"epsilon": []}, "no values"),
        ({"seeds": 0}, "seeds must be"),
        ({"seed": -1}, "seed must be"),
        ({"seeds": 10**9}, "limit is 10,000"),
        ({"epsilon": [0] * 999, "learning_rate": [0] * 999}, "limit is 100"),
        ({"jobs": 0}, "jobs must be"),
        ({"seeds": [1, 1]}, "lists 1 twice"),
        ({"seeds": []}, "seeds must list"),
        ({"seeds": [1, 2], "seed": 3}, "seeds is a list"),
        ({"discount": [0.9, "x"]}, "discount must be"),
        ({"discount": [0.9, 0.9]}, "twice"),
        ({"preset": ["default", "classic"]}, "one name"),
        ({"ray": "local"}, "running cluster"),
    ],
)
def test_invalid_options_raise_before_any_work(options, message, tmp_path):
    with pytest.raises(rlgui.InputError, match=message):
        compare_on_cliff(out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_only_missing_seeds_are_rerun(tmp_path):
    partial_results = compare_on_cliff(out=tmp_path, on_progress=lambda fraction: fraction > 0.5)
    assert (partial_results.finished_count, partial_results.is_complete) == (2, False)
    assert get_returns(rlgui.load_comparison(tmp_path)) == get_returns(partial_results)
    corrupt_path, intact_path = sorted((tmp_path / "seeds").iterdir())
    corrupt_path.write_bytes(corrupt_path.read_bytes()[:-9])
    content = intact_path.read_bytes()  # it holds its run's seconds, so another run would change it
    complete_results = compare_on_cliff(out=tmp_path, seeds=5)
    assert intact_path.read_bytes() == content
    assert (
        get_returns(complete_results)
        == get_returns(compare_on_cliff(seeds=5))
        == get_returns(rlgui.load_comparison(tmp_path))
    )
    np.testing.assert_equal(complete_results.curves(), compare_on_cliff(seeds=5).curves())


def test_directory_of_other_comparison_is_refused(tmp_path):
    compare_on_cliff(out=tmp_path)
    table = (tmp_path / "results.csv").read_bytes()
    edited = dataclasses.replace(rlgui.load_world("cliff"), step_reward=-2)
    for world, steps in ("cliff", 1_000), (edited, 2_000):
        with pytest.raises(rlgui.InputError, match="another comparison"):
            rlgui.compare(world, "sarsa", seeds=4, steps=steps, out=tmp_path, **FAST_SETTINGS)
    assert (tmp_path / "results.csv").read_bytes() == table
    assert get_returns(compare_on_cliff(out=tmp_path, epsilon=0.4, force=True)) == get_returns(
        compare_on_cliff(epsilon=0.4)
    )


def test_csv_escapes_formulas_and_keeps_precision(tmp_path):
    world = dataclasses.replace(rlgui.load_world("cliff"), name='=HYPERLINK("x"),1')
    results = rlgui.compare(world, "sarsa", seeds=1, steps=2_000, out=tmp_path, **FAST_SETTINGS)
    table, curves = (
        list(csv.DictReader((tmp_path / name).read_text("utf-8-sig").splitlines()))
        for name in ("results.csv", "curves.csv")
    )
    assert (table[0]["world"], table[0]["mean_return_low"]) == ('\'=HYPERLINK("x"),1', "")
    assert [[float(table[0]["mean_return"])]] == get_returns(results)
    assert [float(row["mean"]) for row in curves if row["by"] == "steps"] == results.curves()[0].mean.tolist()


def test_halted_run_is_counted_and_marked(register_custom_algorithm):
    class Halting(QLearning):
        def advance(self, steps):
            super().advance(steps)
            if self.task.seed == 1 and self.steps > 1_000:
                raise RunError("It broke.")

    register_custom_algorithm(Halting)
    results = rlgui.compare("cliff", "own", seeds=3, steps=5_000, jobs=1, **FAST_SETTINGS)
    assert results.summary()["results"][0]["halted"] == {"1": "It broke."}
    assert results.format_table()[1][0][1] == "3 (1 halted)"


def read_csv(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_seed_list_and_discount_sweep_equal_train_with_sized_schedules():
    results = rlgui.compare("cliff", "SARSA", seeds=[42, 1], steps=2e3, discount=[0.5, 0.9], jobs=1)
    for row, discount in zip(results.summary()["results"], (0.5, 0.9), strict=True):
        runs = [rlgui.train("cliff", "sarsa", steps=2_000, seed=seed, discount=discount) for seed in (1, 42)]
        assert (row["label"], row["seeds"]) == (f"SARSA, discount={discount}", [1, 42])
        assert row["returns"] == [run.history.mean_return for run in runs]
        assert row["settings"] == runs[0].settings.to_dict()
        assert runs[0].settings.epsilon.steps <= 2_000
    assert compare_on_cliff(seeds=range(3, 9, 2)).summary()["results"][0]["seeds"] == [3, 5, 7]


@given(st.lists(st.integers(0, 2**64), min_size=1, unique=True))
def test_seed_list_round_trips_through_command_line(seeds):
    arguments = shlex.split(
        ExperimentConfig(["sarsa"], len(seeds), 1, explicit_seeds=seeds).format_command("cliff")
    )
    assert parse_seeds(arguments[arguments.index("--seeds") + 1]) == seeds


def test_non_finite_policy_values_are_reported_instead_of_averaged(tmp_path):
    options = {"steps": 2_000, "preset": "classic"}
    values = [rlgui.train("cliff", "sarsa", seed=s, **options).summary()["policy_value"] for s in range(6)]
    non_finite_seeds = [seed for seed, value in enumerate(values) if value is None]
    assert non_finite_seeds
    rlgui.compare("cliff", "sarsa", seeds=6, jobs=1, out=tmp_path, **options)
    results = rlgui.load_comparison(tmp_path)
    (row,) = json.loads(json.dumps(results.summary(), allow_nan=False))["results"]
    assert (row["policy_value"], row["policy_value_non_finite_seeds"]) == (None, non_finite_seeds)
    assert f"no finite value in {len(non_finite_seeds)} of 6 seeds" in " ".join(results.format_table()[1][0])
    (csv_row,) = read_csv(tmp_path / "results.csv")
    assert (csv_row["policy_value"], csv_row["policy_value_non_finite_seeds"]) == (
        "",
        str(len(non_finite_seeds)),
    )


def test_mean_is_nan_where_seed_has_no_value():
    def build_series(metric, points):
        steps, values = np.array(list(points.items()), float).T
        return {metric.key: Series(metric, steps, steps, values)}

    errors = build_series(VALUE_ERROR, {1: 0, 2: 0, 3: 0})
    first = errors | build_series(POLICY_VALUE, {1: -2, 2: -2, 3: -2}) | build_series(RETURN, {2: 5})
    second = errors | build_series(POLICY_VALUE, {1: -4, 3: -6})
    seeds = {0: SeedResult({"mean_return": 5}, first), 1: SeedResult({}, second)}
    results = ExperimentResults("world", "", [Variant("SARSA", "sarsa", {}, 1, "cpu")], range(2), 3, [seeds])
    (band,) = results.curves("policy_value")
    np.testing.assert_equal((band.x, band.mean, band.seeds), ([1, 2, 3], [-3, np.nan, -4], [2, 1, 2]))
    (band,) = results.curves("return")
    np.testing.assert_equal((band.mean, band.seeds), ([np.nan], [1]))
    assert results.format_table()[1] == [["SARSA", "2", "no finite value in 1 of 2 seeds (others 5)"]]
    (row,) = results.summary()["results"]
    assert (row["mean_return"], row["mean_return_finite_mean"]) == (None, 5)


def test_directory_contains_no_absolute_path(register_custom_algorithm, tmp_path):
    class PathSettings(QLearning.settings_class):
        table_path: str = ""

    class Failing(QLearning):
        settings_class = PathSettings

        def advance(self, steps):
            super().advance(steps)
            if self.steps > 100:
                raise RunError(f"Cannot read {self.settings.table_path}.")

    register_custom_algorithm(Failing)
    paths = [str(tmp_path / "private directory" / name) for name in ("a.csv", "b.csv")]
    rlgui.compare("cliff", "own", seeds=1, steps=200, jobs=1, out=tmp_path, table_path=paths, **FAST_SETTINGS)
    contents = b"".join(path.read_bytes() for path in tmp_path.rglob("*.*"))
    assert b"private directory" not in contents and tmp_path.name.encode() not in contents
    assert rlgui.load_comparison(tmp_path).seed_results[1][0].error_message == "Cannot read b.csv."
    assert [row["halted_seeds"] for row in read_csv(tmp_path / "results.csv")] == ["1", "1"]


def test_dead_local_worker_raises_run_error_and_keeps_seeds(monkeypatch, register_custom_algorithm, tmp_path):
    class Crashing(QLearning):
        def advance(self, steps):
            if steps and self.task.seed == 1:
                while not list(tmp_path.glob("seeds/*.safetensors")):
                    time.sleep(0.01)
                os._exit(7)
            super().advance(steps)

    register_custom_algorithm(Crashing)
    monkeypatch.setattr(runner.ExperimentRunner, "_run_in_process", lambda *_: None)
    with pytest.raises(RunError, match=r"worker process died .*7"):
        rlgui.compare("cliff", "own", seeds=2, steps=100, jobs=1, out=tmp_path, **FAST_SETTINGS)
    assert list(rlgui.load_comparison(tmp_path).seed_results[0]) == [0]


def test_dead_ray_worker_raises_run_error_and_keeps_seeds(monkeypatch, tmp_path):
    ray = pytest.importorskip("ray")

    def submit_trial(payload, trial):
        future = Future()
        if trial.seed:
            future.set_exception(ray.exceptions.WorkerCrashedError())
        else:
            future.set_result(SeedResult({"mean_return": 1.0}, {}))
        return SimpleNamespace(future=lambda: future)

    for name in "init", "shutdown", "put":
        monkeypatch.setattr(ray, name, lambda *_, **__: None)
    monkeypatch.setattr(ray, "cluster_resources", dict)
    monkeypatch.setattr(ray, "remote", lambda _: SimpleNamespace(remote=submit_trial))
    with pytest.raises(RunError, match=r"Ray worker died \(WorkerCrashedError"):
        compare_on_cliff(seeds=2, ray="127.0.0.1:6379", out=tmp_path)
    assert get_returns(rlgui.load_comparison(tmp_path)) == [[1]]


def test_worker_processes_match_in_process_results_and_exit(monkeypatch, register_custom_algorithm):
    class Own(QLearning):
        pass

    register_custom_algorithm(Own)
    world = rlgui.load_world(lambda: gym.make("FrozenLake-v1", is_slippery=False))
    options = {"seeds": 4, "steps": 3_000} | FAST_SETTINGS
    in_process = rlgui.compare(world, "own", jobs=1, **options)
    monkeypatch.setattr(runner.ExperimentRunner, "_run_in_process", lambda *_: None)
    workers, threads = set(), threading.active_count()

    def record_workers(_):
        workers.update(p for p in psutil.Process().children() if "LokyProcess" in " ".join(p.cmdline()))

    assert get_returns(
        rlgui.compare(world, "own", jobs=2, on_progress=record_workers, **options)
    ) == get_returns(in_process)
    assert len(workers) == 2 and not any(worker.is_running() for worker in workers)
    assert threading.active_count() <= threads + 1  # a queue's feeder takes a moment to end


@pytest.mark.parametrize("name", ["planning", "cliff", "double-q", "bandits", "delayed-reward"])
def test_lesson_claim_holds_on_other_seeds(name):
    lesson = list_lessons()[name]
    config = dataclasses.replace(lesson.config, first_seed=5_000)
    results = runner.ExperimentRunner(lesson.world, config, jobs=1).run()
    assert lesson.is_claim_supported(results) and lesson.metric in results.metrics
    assert not dataclasses.replace(lesson, ascending_groups=lesson.ascending_groups[::-1]).is_claim_supported(
        results
    )


@pytest.mark.parametrize("name", ["baseline", "replay"])
def test_deep_lesson_varies_one_setting(name):
    lesson = list_lessons()[name]
    first, second = (
        variant.settings for variant in lesson.config.build_variants(rlgui.load_world(lesson.world))
    )
    assert [key for key in first if first[key] != second[key]] == [name]


def test_every_algorithm_page_starts_with_equation():
    pages = load_algorithm_pages()
    assert set(pages) == {name for name, spec in ALGORITHMS.items() if not spec.capabilities.is_plugin}
    assert all(page.startswith("    ") for page in pages.values())
