"""How kernels are compiled, and how the compiled code is kept between runs."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite.binding import create_pass_builder, create_pipeline_tuning_options
from numba.core import event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger(__name__)

# No fast-math, which would reorder sums and assume that NaN cannot occur. No allocation, so no runtime.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _Linked(JITCodeLibrary):
    """The code of a kernel that only other kernels call.

    numba would optimise it and make machine code of it, with all that it calls, and then do so again in each
    of its callers. Leaving both to the outermost one compiles the detector several times faster.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Outermost(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        # One pass, where numba makes two. Kernels spell their vectors out, and their other loops are short.
        options = create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.loop_unrolling = options.loop_interleaving = False
        builder = create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _LinkedCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        context = self.state.targetctx
        self.state.library, self.state.flags.no_compile = (
            _Linked(context.codegen(), function.__qualname__),
            True,
        )
        result = super().compile_extra(function)
        # Callers look the code up by its entry point, which must be a built-in function of its own.
        stand_in = object().__sizeof__
        context.insert_user_function(stand_in, result.fndesc, [result.library])
        return result._replace(entry_point=stand_in)


class _OutermostCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Outermost(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


_INNER = _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": _LinkedCompiler}


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(Function, numba.njit(function, **_INNER))


def inlined(function: Function) -> Function:
    """Compile a kernel that is so short, or so hot, that a call would cost as much as its work."""
    return cast(Function, numba.njit(function, forceinline=True, **_INNER))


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
    dispatcher: Any = numba.njit(function, nogil=True, pipeline_class=_OutermostCompiler, **_OPTIONS)
    with suppress(RuntimeError):  # No folder is writable, so each run compiles.
        dispatcher.enable_caching()
    return cast(Function, dispatcher)
