"""The clients of a running loop: one that blocks, and one for asyncio."""

from streaming_bls.client.asynchronous import AsyncClient
from streaming_bls.client.blocking import Client
from streaming_bls.client.calls import UnavailableError

__all__ = ["AsyncClient", "Client", "UnavailableError"]
