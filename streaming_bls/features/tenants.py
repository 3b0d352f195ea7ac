"""Each tenant's own copy of the features, which is added to the shared ones (Daumé III 2007).

All tenants hash into one table of a fixed size, so any number of them costs bounded memory.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import inlined
from streaming_bls.events.decision import Input
from streaming_bls.weights.table import Table, new_table

TENANT_BITS = 17
BANKS = 256  # Of dense weights for the first slot, after the hashed rows. Tenants hash to one.
# Factors on the learning rate for a tenant's event: of its own weights, and of the shared ones.
OWN_PACE, SHARED_PACE = 0.6, 0.3


class Tenants(NamedTuple):
    table: Table
    hashed_rows: int
    keys: NDArray[np.uint32]  # For each token, with 0 for no tenant; empty if there are none.


NO_TENANTS = Tenants(new_table(0, 0, 0), 0, np.empty(0, np.uint32))


def tenant_keys(inputs: Sequence[Input]) -> NDArray[np.uint32]:
    """A number for each input's tenant, or 0."""
    return np.array([(each.tenant and _key(each.tenant)) or 0 for each in inputs], np.uint32)


@inlined
def move_to_tenant(tenants: Tenants, key: int, rows: NDArray[np.uint32]) -> None:
    """Turn the rows of shared features into those of a tenant's."""
    for at in range(len(rows)):
        rows[at] = (rows[at] ^ key) & (tenants.hashed_rows - 1)


@inlined
def bank_of(tenants: Tenants, key: int, dimensions: int) -> int:
    """The first row of a tenant's dense weights."""
    return tenants.hashed_rows + (key >> 24) % BANKS * dimensions


def _key(tenant: str) -> int:
    digest = hashlib.blake2s(tenant.encode(errors="surrogatepass"), digest_size=4).digest()
    return int.from_bytes(digest) or 1
