"""Subjects, tenants and reviewers as digests, so that what records an erasure holds no name."""

import hashlib
from functools import lru_cache
from typing import Literal

Whose = Literal["subject", "tenant", "reviewer"]


@lru_cache(4096)
def digest(whose: Whose, name: str) -> str:
    return hashlib.sha256(f"{whose} {name}".encode(errors="surrogatepass")).hexdigest()[:24]


def digests(subject: str | None, tenant: str | None, reviewer: str | None) -> list[str]:
    """Those of an example."""
    names: dict[Whose, str | None] = {"subject": subject, "tenant": tenant, "reviewer": reviewer}
    return [digest(whose, name) for whose, name in names.items() if name is not None]
