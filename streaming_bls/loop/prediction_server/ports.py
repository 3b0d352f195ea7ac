"""Sockets on a port that a loop's servers share with each other, and with no one else."""

import errno
import socket
import time

from streaming_bls.errors import SettingsError

# The servers of a loop that was killed a moment ago take about a second to notice.
_RELEASE_S = 4.0


def shared_socket(host: str, port: int) -> socket.socket:
    """A bound socket. The kernel spreads connections over all such sockets that listen."""
    return _bound(host, port, socket.SO_REUSEADDR, socket.SO_REUSEPORT)


def reserve_port(host: str, port: int) -> socket.socket:
    """Hold a port that nothing else uses, until the servers listen on it.

    A shared socket alone would not do: it joins another loop's servers without an error.
    """
    deadline = time.monotonic() + _RELEASE_S
    while True:
        try:
            with _bound(host, port, socket.SO_REUSEADDR) as alone:
                alone.listen()
                free_port = alone.getsockname()[1]
            holder = shared_socket(host, free_port)
        except (OSError, UnicodeError) as error:
            if not isinstance(error, OSError) or error.errno != errno.EADDRINUSE:
                cause = getattr(error, "strerror", error)
                raise SettingsError(f"cannot listen on {host}:{port}: {cause}") from error
            if time.monotonic() > deadline:
                raise SettingsError(
                    f"port {port} on {host} is already in use; choose another with --port"
                ) from error
            time.sleep(0.1)
        else:
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
            return holder


def _bound(host: str, port: int, *options: int) -> socket.socket:
    # A name may stand for both families, and clients that try only one try IPv4.
    family, kind, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    bound = socket.socket(family, kind)
    try:
        for option in options:
            bound.setsockopt(socket.SOL_SOCKET, option, 1)
        bound.bind(address)
    except OSError:
        bound.close()
        raise
    return bound
