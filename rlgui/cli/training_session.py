"""The training loop of `train` and `resume`, which saves the run however training ends."""

import re
import secrets
import tempfile
import time
from pathlib import Path
from typing import Any

from rlgui.cli.output import ResultWriter, format_number, format_timestamp, print_message
from rlgui.cli.progress import ProgressReporter
from rlgui.errors import InputError, RunError
from rlgui.files import check_writable, get_user_directory
from rlgui.runs.persistence.autosave import Autosave, list_orphaned_autosaves
from rlgui.runs.persistence.checkpoint import RUN_SUFFIX
from rlgui.runs.run import Run
from rlgui.system_resources import quote_command


class TrainingSession:
    """If `output_path` is None, the run is saved under a new name in the user's data directory."""

    def __init__(self, run: Run, output_path: Path | None, *, force: bool) -> None:
        self.run, self.autosave, self._force = run, Autosave(get_user_directory()), force
        self._path = output_path or _create_default_path(run)
        self._initial_file_signature = _get_file_signature(self._path)
        self._initial_step = run.steps
        self._has_printed_header = self._has_autosave_failed = False
        self._progress = ProgressReporter("Training", self._format_status)

    def train(self, steps: int | None, minutes: float | None, tensorboard: Path | None) -> None:
        is_resuming_autosave = self.autosave.path is not None
        with self.run, self._progress:
            try:
                self.run.train(steps, minutes, self._on_progress, tensorboard=tensorboard)
            except Exception as error:
                if self.run.steps == self._initial_step:
                    raise
                self._save_after_halt(is_resuming_autosave)
                if isinstance(error, InputError):  # exit status 2 would mean that no work was done
                    raise RunError(str(error)) from error
                raise
            else:
                self._save()
                self.autosave.discard()
            finally:
                self.autosave.release()

    def write_summary(self, writer: ResultWriter, start_time: float, *, as_json: bool) -> None:
        summary = self.run.summary() | {"seconds": time.perf_counter() - start_time, "out": str(self._path)}
        writer.write_result(summary, _format_summary(summary, self.run.algorithm.hardware), as_json=as_json)
        self._progress.exit_if_interrupted()

    def _on_progress(self, fraction: float) -> bool:
        # Print nothing before the first step, so that an input error is the only message.
        if self.run.steps > self._initial_step:
            if not self._has_printed_header:
                self._print_header()
            if self.autosave.is_due:
                self._write_autosave()
        return self._progress(fraction)

    def _print_header(self) -> None:
        run, self._has_printed_header = self.run, True
        print_message(
            f"Training {run.spec.name} in {run.world.name} on {run.algorithm.hardware}, "
            f"discount {run.task.discount}"
            + (f", from step {self._initial_step:,}." if self._initial_step else ".")
        )
        autosaves = list_orphaned_autosaves(get_user_directory())
        if orphans := [autosave for autosave in autosaves if autosave.path.suffix == RUN_SUFFIX]:
            older = f" ({len(orphans) - 1} more are older)" if orphans[1:] else ""
            print_message(
                f"An interrupted run left an autosave at {format_timestamp(orphans[0].saved_at)}{older}. "
                "`rlgui autosaves` lists and discards autosaves. Resume it with:\n  "
                + quote_command(["rlgui", "resume", str(orphans[0].path)])
            )

    def _write_autosave(self) -> None:
        try:
            self.autosave.save(f"{_build_file_stem(self.run)}{RUN_SUFFIX}", self.run.save)
        except InputError as error:
            if not self._has_autosave_failed:
                print_message(f"The autosave failed, but training continues. {error}")
            self._has_autosave_failed = True

    def _format_status(self) -> str:
        speed, mean = self.run.steps_per_second, format_number(self.run.history.mean_return, ",.1f")
        return f"{self.run.steps:,} steps, {f'{speed:,.0f}/s' if speed else 'warming up'}, return {mean}"

    def _save(self) -> None:
        """Save the run. Since the path was validated, its directory may have gone, filled or gained it."""
        try:
            if not self._force and _get_file_signature(self._path) not in (
                self._initial_file_signature,
                None,
            ):
                raise InputError(f"Another process wrote {self._path} during training.")
            self.run.save(self._path, replace=self._force or self._initial_file_signature is not None)
        except InputError as error:
            raise RunError(f"{error} {self._save_to_temporary_directory()}") from error
        except RunError as error:
            raise RunError(f"{error} {self._describe_autosave()}") from error

    def _save_after_halt(self, is_resuming_autosave: bool) -> None:
        """A halted run never replaces an existing file, which may hold the better agent."""
        try:
            if self._initial_file_signature is not None:
                print_message(f"{self._path} is unchanged.")
                self._path, self._initial_file_signature = (
                    self._path.with_name(_build_file_name(self.run)),
                    None,
                )
            self._save()
        except RunError as error:
            print_message(str(error))
            return
        print_message(f"The run so far is saved in {self._path}")
        if not is_resuming_autosave:
            self.autosave.discard()

    def _describe_autosave(self) -> str:
        return f"Its last autosave is {path}." if (path := self.autosave.path) else "The run was not saved."

    def _save_to_temporary_directory(self) -> str:
        """Return a message that says where the run is."""
        path = Path(tempfile.gettempdir()) / _build_file_name(self.run)
        try:
            self.run.save(path, replace=False)
        except (InputError, RunError) as error:
            return f"{error} {self._describe_autosave()}"
        self.autosave.discard()
        return f"The run is saved in {path} instead."


def _get_file_signature(path: Path) -> tuple[int, int, int] | None:
    """Return a value that changes whenever the file is written, or None if there is no file."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


def _build_file_stem(run: Run) -> str:
    return re.sub(r"\W+", "-", f"{run.world.name[:40]}-{run.spec.name}").strip("-")


def _build_file_name(run: Run) -> str:
    return f"{_build_file_stem(run)}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}{RUN_SUFFIX}"


def _create_default_path(run: Run) -> Path:
    path = get_user_directory() / "runs" / _build_file_name(run)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot create {path.parent}: {error.strerror}. Choose a file with --out."
        ) from error
    check_writable(path, replace=False)
    return path


def _format_summary(summary: dict[str, Any], hardware: str) -> dict[str, str]:
    recent_episode_count, speed = min(summary["episodes"], 100), summary["steps_per_second"]
    return {
        "World": summary["world"],
        "Algorithm": summary["algorithm"],
        "Discount": summary["discount"],
        "Device": hardware,
        "Steps": f"{summary['steps']:,}"
        + (f" ({speed:,.0f} per second)" if speed else " (still warming up)"),
        "Seconds": format_number(summary["seconds"], ",.1f"),
        "Episodes": f"{summary['episodes']:,}",
        "Mean return": format_number(summary["mean_return"])
        + (f" over the last {recent_episode_count} training episodes" if recent_episode_count else ""),
        **{
            label: format_number(summary[key], ",.4f", "no finite value")
            + " (exact, discounted, from the start)"
            for key, label in {"policy_value": "Policy value", "optimal_value": "Optimal value"}.items()
            if key in summary
        },
        **(_format_bandit_summary(summary) if "regret" in summary else {}),
        "Protocol": summary["rules"],
        "Saved in": summary["out"],
    }


def _format_bandit_summary(summary: dict[str, Any]) -> dict[str, str]:
    regret, group_size = format_number(summary["regret"]), summary.get("needed_group_size")
    if (margin := summary.get("regret_margin")) is not None:
        regret += f" ± {margin:,.2f} (95% confidence interval, {summary['settings']['runs']:,} runs)"
    return {
        "Regret": regret,
        "Best pulls": format_number(summary.get("best_pulls"), ".1%"),
        "Group size": f"the true means require {group_size:,}" if group_size else "",
    }
