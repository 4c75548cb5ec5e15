"""Sets JAX up for small networks, unless the user's own program has set it up."""

import os
from contextlib import suppress
from typing import Any

import jax
from platformdirs import user_cache_path

_THREADS = "PJRT_NPROC"


def start_jax(threads: int | None = 1) -> None:
    """Compiled code is kept between runs. More threads than one mostly wait for each other."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        with suppress(OSError):
            folder = user_cache_path("simhitch", ensure_exists=True) / "jax"
            update: Any = jax.config.update
            update("jax_compilation_cache_dir", str(folder))
            update("jax_persistent_cache_min_compile_time_secs", 0.2)
    if threads and _THREADS not in os.environ:
        os.environ[_THREADS] = str(threads)
        jax.devices()
        del os.environ[_THREADS]
