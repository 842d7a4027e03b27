"""Device selection, and each device's dtype, free memory and transfers from and to NumPy arrays."""

import logging
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch

from rlgui.algorithms.algorithm import saved_array
from rlgui.errors import InputError
from rlgui.system_resources import get_available_memory

_WEIGHT_COPIES = 18  # gradients, moments, target, average, best, rollback, and the file being saved
_skipped_devices: dict[str, str] = {}
"""The accelerators that `auto` found but could not use, with the error of each."""


def select_device(requested: str | torch.device) -> str:
    if requested == "auto":
        return _select_working_device()
    try:
        device = torch.device(requested)
    except RuntimeError:
        raise InputError(f"The device must be auto, cpu, cuda, cuda:N or mps, not {requested!r}.") from None
    if device.type == "cpu":
        return "cpu"
    if device.type not in _list_accelerators():
        raise InputError(
            f"The device {requested} is not available to torch {torch.__version__} here. Use cpu or auto."
        )
    name = str(device) if device.type == "cuda" else device.type
    if error := _probe_device(name):
        raise InputError(f"The device {name} cannot run torch {torch.__version__}: {error}. Use cpu or auto.")
    return name


def _select_working_device() -> str:
    for name in _list_accelerators():
        if not (error := _probe_device(name)):
            return name
        if name not in _skipped_devices:
            message = "Using the CPU, since the device %s cannot run torch %s: %s."
            logging.getLogger(__name__).warning(message, name, torch.__version__, error)
        _skipped_devices[name] = error
    return "cpu"


def _list_accelerators() -> list[str]:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    return [name for name, is_available in available.items() if is_available]


def _probe_device(device: str) -> str | None:
    """Return the error of a small computation. `is_available` is true also for a GPU without kernels."""
    try:
        matrix = torch.ones(2, 2, device=device)
        (matrix @ matrix).sum().item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return None


def is_cuda(device: str) -> bool:
    return device.startswith("cuda")


def use_device(device: str) -> AbstractContextManager:
    """Make `device` current in this thread: CUDA streams and graphs belong to the current GPU."""
    return torch.cuda.device(device) if ":" in device else nullcontext()


def get_image_dtype(device: str) -> torch.dtype:
    """Return bfloat16 if the processor supports it natively; emulated, it is slower than float32."""
    if is_cuda(device):
        with use_device(device):
            is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if is_native else torch.float32


def describe_device(device: str, dtype: torch.dtype) -> str:
    name = (
        torch.cuda.get_device_name(device) if is_cuda(device) else {"cpu": "CPU", "mps": "Apple GPU"}[device]
    )
    if device == "cpu":
        name += "".join(f" ({skipped} cannot run: {error})" for skipped, error in _skipped_devices.items())
    return f"{name}, bfloat16" if dtype == torch.bfloat16 else name


def get_free_memory(device: str) -> int:
    """Return the free bytes, including those that torch has reserved but not allocated."""
    if not is_cuda(device):
        return get_available_memory()
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused


def check_module_fits(build: Callable[[], torch.nn.Module], device: str) -> None:
    """Raise `InputError` if training the module needs more memory than is free, without allocating it."""
    with torch.device("meta"):
        count = sum(parameter.numel() for parameter in build().parameters())
    required_bytes, free_bytes = 4 * count * _WEIGHT_COPIES, get_free_memory(device)
    if required_bytes > free_bytes:
        raise InputError(
            f"A network of {count:,} weights needs {required_bytes / 1e9:,.1f} GB to train, but only "
            f"{free_bytes / 1e9:,.1f} GB is free. About {free_bytes // (4 * _WEIGHT_COPIES):,} weights fit: "
            "lower hidden_units or hidden_layers."
        )


def pin_array(array: np.ndarray) -> torch.Tensor:
    """Copy `array` to pinned memory. A transfer from other memory waits for all queued GPU work."""
    return torch.from_numpy(np.require(array, requirements=["C", "W"])).pin_memory()


def to_device(array: np.ndarray, device: str) -> torch.Tensor:
    if is_cuda(device):
        return pin_array(array).to(device, non_blocking=True)
    return torch.as_tensor(array, device=device)


def to_arrays(tensors: Mapping[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def load_tensors(state: Mapping[str, np.ndarray], tensors: Mapping[str, torch.Tensor]) -> None:
    """Overwrite each of `tensors` with the array of the same name, after validating it."""
    for name, template in to_arrays(tensors).items():
        array = saved_array(state, name, template)
        if np.isnan(array).any():
            raise InputError(f"its array {name!r} holds values that are not finite.")
        tensors[name].copy_(torch.from_numpy(array))
