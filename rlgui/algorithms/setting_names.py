"""Names that users may type for a setting, and the error that points them to its key."""

from collections.abc import Collection

from rlgui.errors import InputError, build_unknown_name_error

RENAMED_SETTINGS = {
    "trace": "gae_lambda",
    "hold": "mean_action_repeat",
    "search_steps": "random_exploration_steps",
    "first_spread": "initial_std",
    "extra_steps": "extra_n_step",
    "judged_by": "best_model_criterion",
    "averaging": "ema_horizon",
    "actor_pace": "actor_learning_rate_scale",
    "rate_halving": "learning_rate_decay_visits",
}
"""Format 1's keys."""

_STABLE_BASELINES_SETTINGS = {
    "alpha": ["learning_rate"],
    "lr": ["learning_rate"],
    "buffer_size": ["replay_size"],
    "n_envs": ["environments"],
    "num_envs": ["environments"],
    "ent_coef": ["entropy_bonus"],
    "vf_coef": ["critic_weight"],
    "n_steps": ["rollout_steps", "n_step"],
    "train_freq": ["train_every"],
    "target_update_interval": ["target_period"],
    "max_grad_norm": ["max_gradient_norm"],
    "net_arch": ["hidden_layers", "hidden_units"],
    "policy_kwargs": ["hidden_layers", "hidden_units"],
    "exploration_fraction": ["epsilon"],
    "exploration_initial_eps": ["epsilon"],
    "exploration_final_eps": ["epsilon"],
    "log_std_init": ["initial_std"],
    "use_rms_prop": ["optimizer"],
    "rms_prop_eps": ["optimizer_epsilon"],
    "eval_freq": ["evaluate_every"],
    "n_eval_episodes": ["evaluation_episodes"],
}
"""Names from Stable-Baselines3 and the textbook, with the keys that correspond to each."""

_STABLE_BASELINES_OPTIONS = {
    "gamma": "discount",
    "total_timesteps": "steps",
    "tensorboard_log": "tensorboard",
}
"""Those that are command-line options and Python parameters here, not settings."""


def build_unknown_setting_error(key: str, known_keys: Collection[str]) -> InputError:
    """Return the error for `key`, naming its equivalent among `known_keys` or the options if it has one."""
    if (new_key := RENAMED_SETTINGS.get(key)) in known_keys:
        return InputError(f"Unknown setting {key!r}. It was renamed to {new_key}.")
    if option := _STABLE_BASELINES_OPTIONS.get(key):
        return InputError(f"Unknown setting {key!r}. Use the option --{option} ({option}= in Python).")
    if equivalents := [name for name in _STABLE_BASELINES_SETTINGS.get(key, []) if name in known_keys]:
        return InputError(f"Unknown setting {key!r}. Use {' and '.join(equivalents)}.")
    return build_unknown_name_error("setting", key, known_keys)
