"""CUDA graphs. A GPU runs a small network's kernels faster than Python can launch them one by one."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlgui.algorithms.deep.devices import is_cuda, pin_array, to_device

_WARMUP_CALLS = 2  # cuDNN, cuBLAS and the optimizer initialize in these, which a graph cannot capture


class CudaGraphFunction[ResultT]:
    """Calls `function` with arrays moved to the device; on CUDA, by replaying one graph per array length.

    `function` must never read a value back to the host. Its result is valid until the next call.
    """

    def __init__(self, function: Callable[..., ResultT], device: str) -> None:
        self._function, self._device = function, device
        self._graphs: dict[int, _Graph[ResultT]] = {}
        if is_cuda(device):
            self._stream, self._pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()

    def __call__(self, *arrays: np.ndarray) -> ResultT:
        if not is_cuda(self._device):
            return self._function(*(to_device(array, self._device) for array in arrays))
        if (length := len(arrays[0])) not in self._graphs:
            inputs = [to_device(array, self._device) for array in arrays]
            self._graphs[length] = _Graph(self._function, inputs, self._stream, self._pool)
        return self._graphs[length].run(arrays)


class _Graph[ResultT]:
    def __init__(
        self, function: Callable[..., ResultT], inputs: list[Tensor], stream: Any, pool: Any
    ) -> None:
        self._function, self._inputs, self._stream, self._pool = function, inputs, stream, pool
        self._graph, self._call_count = torch.cuda.CUDAGraph(), 0

    def run(self, arrays: tuple[np.ndarray, ...]) -> ResultT:
        for static_input, array in zip(self._inputs, arrays, strict=True):
            static_input.copy_(pin_array(array), non_blocking=True)
        self._call_count += 1
        if self._call_count <= _WARMUP_CALLS + 1:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._result = (
                    self._function(*self._inputs) if self._call_count <= _WARMUP_CALLS else self._capture()
                )
            torch.cuda.current_stream().wait_stream(self._stream)
        if self._call_count > _WARMUP_CALLS:
            self._graph.replay()
        return self._result

    def _capture(self) -> ResultT:
        # `torch.cuda.graph` may run the garbage collector, which outside the GUI thread can crash Qt.
        torch.cuda.synchronize()
        self._graph.capture_begin(self._pool, capture_error_mode="thread_local")
        try:
            return self._function(*self._inputs)
        finally:
            self._graph.capture_end()
