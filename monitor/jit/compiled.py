"""How kernels are compiled, and how the compiled code is kept between runs."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger(__name__)

# No fast-math, which would reorder sums and assume that NaN cannot occur. No allocation, so no runtime.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, **_OPTIONS))


def inlined(function: Function) -> Function:
    """Compile a kernel that is so short, or so hot, that a call would cost as much as its work."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS))


@cache
def _digest_of_sources() -> str:
    package = Path(__file__).parent.parent
    folders = "jit", "model", "detect"
    sources = [
        package / "core/types.py",
        *sorted(path for folder in folders for path in package.glob(f"{folder}/*.py")),
    ]
    return hashlib.blake2b(b"".join(map(Path.read_bytes, sources)), digest_size=6).hexdigest()


class _Notice(event.Listener):
    """Says why the first run is slow. A kernel that comes from the disk raises no event."""

    said = False

    def on_start(self, compiling: Any) -> None:
        if not self.said and compiling.data["dispatcher"].py_func.__module__ == "monitor.detect.kernel":
            self.said = True
            log.warning("Compiling the detector for this processor. It takes up to half a minute, once.")

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _Notice())


def entry(function: Function) -> Function:
    """Compile a kernel that Python calls, and keep it on disk."""
    # numba watches only the function's own file. Naming the cache after all sources covers its callees.
    function.__qualname__ += f"_{_digest_of_sources()}"
    dispatcher: Any = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # No folder is writable, so each run compiles.
        dispatcher.enable_caching()
    return cast(Function, dispatcher)
