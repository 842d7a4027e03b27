from benchmarks.gui_fuzzing import run_fuzzer


def test_random_actions_cause_no_errors_stale_views_or_leaks(qapp, tmp_path):
    fuzzer = run_fuzzer(250, 0, tmp_path, is_lightweight=True)
    assert not fuzzer.failures, "\n".join(fuzzer.failures.values())
    assert fuzzer.check_count > 15
