"""The released commit, runnable beside today's code.

Its venv holds its own source and borrows today's dependencies. It stays in the user's cache, so
that its kernels are compiled once.
"""

import functools
import io
import os
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import venv
from pathlib import Path

RELEASE = "470bab1"
_CHECKOUT = Path(__file__).parents[2]


@functools.cache
def release_python(commit=RELEASE):
    """The start of a command line that runs Python with the release's `streaming_bls`."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streaming-bls"
    home = cache / f"release-{commit}"
    source, environment = home / "source", home / sys.implementation.cache_tag
    if not source.exists():
        home.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", commit], cwd=_CHECKOUT)
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                files.extractall(Path(scratch, "source"))
            Path(scratch, "source").rename(source)
    venv.create(environment, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    borrowed = [entry for entry in sys.path if entry.endswith("site-packages")]
    (packages / "release.pth").write_text("\n".join([str(source), *borrowed]))
    # Isolated from the checkout. Ray's workers do not inherit `-I`.
    return ["env", "-u", "PYTHONPATH", str(environment / "bin" / "python"), "-I"]


if __name__ == "__main__":
    sys.exit(subprocess.call([*release_python(), *sys.argv[1:]]))
