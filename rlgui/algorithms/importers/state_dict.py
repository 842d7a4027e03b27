"""Reading untrusted zip archives and torch state dicts, with size limits and without running code."""

import io
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import numpy as np
import torch

from rlgui.errors import InputError

MAX_BYTES = 2**29
_MAX_INDEX_BYTES = 2**20
_TOO_LARGE = f"it unpacks to more than the limit of {MAX_BYTES >> 20} MiB."


@contextmanager
def open_archive(source: Path | io.BytesIO) -> Iterator[ZipFile]:
    """Open the zip `source`, after checking its declared sizes and compression methods."""
    try:
        if isinstance(source, Path) and source.stat().st_size > MAX_BYTES:
            raise InputError(_TOO_LARGE)
        with ZipFile(source) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(_TOO_LARGE)
            # The other methods cannot be stopped at the size that the archive declares.
            if any(entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for entry in archive.infolist()):
                raise InputError("it is packed with a method other than deflate.")
            yield archive
    except OSError as error:
        raise InputError(f"it cannot be read ({error.strerror or error}).") from error
    except (BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError) as error:
        raise InputError("it is damaged, or was not saved by Stable-Baselines3 or torch.") from error


def read_member(archive: ZipFile, name: str, limit: int = MAX_BYTES) -> bytes:
    if (size := archive.getinfo(name).file_size) > limit:
        raise InputError(f"its member {name!r} unpacks to more than the limit of {limit >> 20} MiB.")
    with archive.open(name) as file:
        return file.read(size)  # with no size, it would unpack all before it noticed a false declaration


class StateDictReader:
    """A saved state dict. Known layers are extracted from it, so that unsupported ones can be detected."""

    def __init__(self, source: Path | io.BytesIO) -> None:
        # torch gets a copy with only what was checked, since zip readers can be made to see different things.
        verified_file = io.BytesIO()
        with open_archive(source) as archive, ZipFile(verified_file, "w") as copy:
            for name in dict.fromkeys(archive.namelist()):
                copy.writestr(
                    name, read_member(archive, name, _MAX_INDEX_BYTES if ".pkl" in name else MAX_BYTES)
                )
        verified_file.seek(0)
        try:
            with warnings.catch_warnings(action="ignore"):
                tensors = torch.load(verified_file, map_location="cpu", weights_only=True)
        except Exception as error:  # torch raises many exception types for a bad file
            raise InputError(
                "its weights are damaged, or hold Python objects, which are never opened."
            ) from error
        if not (
            isinstance(tensors, dict)
            and all(isinstance(k, str) and _is_dense_real_tensor(t) for k, t in tensors.items())
        ):
            raise InputError("it holds something other than a network's weights.")
        if 4 * sum(tensor.numel() for tensor in tensors.values()) > MAX_BYTES:  # a view can repeat one number
            raise InputError(_TOO_LARGE)
        self.remaining: dict[str, np.ndarray] = {
            key: t.detach().float().numpy() for key, t in tensors.items()
        }
        self.extracted: dict[str, np.ndarray] = {}

    def list_sequential_layers(self, prefix: str) -> list[str]:
        """Return the layers `prefix.0`, `prefix.2` and so on, which have an activation between them."""
        layers: list[str] = []
        while f"{prefix}.{2 * len(layers)}.weight" in self.remaining:
            layers.append(f"{prefix}.{2 * len(layers)}")
        return layers

    def extract_layers(self, module: str, layers: Iterable[str]) -> None:
        for index, layer in enumerate(layers):
            for parameter in ("weight", "bias"):
                self.extract_array(f"{module}/{index}/{parameter}", f"{layer}.{parameter}")

    def extract_array(self, name: str, key: str) -> None:
        if key not in self.remaining:
            raise InputError(f"its network architecture is unsupported: it lacks {key}.")
        self.extracted[name] = self.remaining.pop(key)

    def get_extracted_arrays(self, *ignored_prefixes: str) -> dict[str, np.ndarray]:
        """Return the extracted arrays. Raise if a remaining key has none of `ignored_prefixes`."""
        if unknown := [key for key in self.remaining if not key.startswith(ignored_prefixes)]:
            raise InputError(f"its network architecture is unsupported: it has {unknown[0]!r:.80}.")
        return self.extracted


def _is_dense_real_tensor(tensor: object) -> bool:
    if not isinstance(tensor, torch.Tensor) or tensor.is_nested or tensor.is_meta:
        return False
    return tensor.layout == torch.strided and not (tensor.is_complex() or tensor.is_quantized)
