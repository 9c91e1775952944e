"""Where a request comes from, and how often each address may show a bad key."""

import time
from collections import OrderedDict
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from starlette.datastructures import Headers
from starlette.types import Scope

# Each address is forgiven one failure in this time, which is also what Retry-After says.
_SECONDS_A_FAILURE = 2
_MOST_ADDRESSES = 10_000
Address = IPv4Address | IPv6Address | None


def address_of(scope: Scope, is_behind_proxy: bool) -> Address:
    """The client's address. Of X-Forwarded-For, only the last entry is the proxy's own word."""
    forwarded = Headers(scope=scope).getlist("x-forwarded-for") if is_behind_proxy else []
    last = "".join(forwarded[-1:]).rpartition(",")[2].strip()
    # Some proxies add the port.
    for text in (last, last.rpartition(":")[0], *(scope.get("client") or ())[:1]):
        with suppress(ValueError):
            # An IPv6 zone is free text, which must not reach the log.
            address = ip_address(text.strip("[]").partition("%")[0])
            return getattr(address, "ipv4_mapped", None) or address
    return None


class FailureLimiter:
    """Counts bad keys by address. Past `_MOST_ADDRESSES`, the longest quiet is forgotten."""

    def __init__(self, most_in_a_row: int) -> None:
        self._most_seconds = most_in_a_row * _SECONDS_A_FAILURE
        self._forgiven_at: OrderedDict[object, float] = OrderedDict()

    def is_one_too_many(self, address: Address) -> bool:
        # One IPv6 client has a whole network to choose its address from.
        source = ip_network((address, 64), strict=False) if isinstance(address, IPv6Address) else address
        now = time.monotonic()
        owed = max(self._forgiven_at.pop(source, now) - now, 0)
        is_over = owed + _SECONDS_A_FAILURE > self._most_seconds
        self._forgiven_at[source] = now + owed + (0 if is_over else _SECONDS_A_FAILURE)
        if len(self._forgiven_at) > _MOST_ADDRESSES:
            self._forgiven_at.popitem(last=False)
        return is_over
