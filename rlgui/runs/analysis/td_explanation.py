"""A temporal-difference update, written out with its numbers."""

from rlgui.algorithms.common.diagnostics import TDUpdate


def explain_update(update: TDUpdate) -> tuple[str, str, str]:
    """Return the transition, the update rule, and the rule with the values substituted."""
    entry = f"{update.table}(s)" if update.action is None else f"{update.table}(s, a)"
    action_text = "" if update.action is None else f", a = {update.action},"
    ending = ", which ended the episode" if update.terminated else ""
    reward, old_value = _format_number(update.reward), _format_number(update.old_value)
    transition = f"From s = {update.state}{action_text} to s′ = {update.next_state} for r = {reward}{ending}"
    bootstrap = "" if update.terminated else f" + γ × {update.next_value_name}"
    rule = f"{entry} ← {entry} + α × (r{bootstrap} − {entry})"
    bootstrap = (
        ""
        if update.terminated
        else f" + {_format_number(update.discount)} × {_format_operand(update.next_value)}"
    )
    error = f"{reward}{bootstrap} − {_format_operand(update.old_value)}"
    step = f"{_format_number(update.learning_rate)} × ({error})"
    substituted = f"{entry} ← {old_value} + {step} = {_format_number(update.new_value)}"
    return transition, rule, substituted


def _format_number(value: float) -> str:
    return f"{value:z.5g}".replace("-", "−")


def _format_operand(value: float) -> str:
    return f"({_format_number(value)})" if value < 0 else _format_number(value)
