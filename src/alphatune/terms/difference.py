"""Naming what differs between two sets of keys."""

import json
from collections.abc import Iterator, Mapping


def differences(was: object, now: object, key: str = "") -> Iterator[tuple[str, str, str]]:
    """Each dotted key whose value differs, with both values as short JSON."""
    if was == now:
        return
    if isinstance(was, Mapping) and isinstance(now, Mapping):
        for part in dict.fromkeys([*was, *now]):
            yield from differences(was.get(part), now.get(part), f"{key}.{part}" if key else str(part))
    elif isinstance(was, list) and isinstance(now, list) and len(was) == len(now) > 0:
        for index, pair in enumerate(zip(was, now, strict=True)):
            yield from differences(*pair, key if len(was) == 1 else f"{key}[{index}]")
    else:
        yield key, _short(was), _short(now)


def _short(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 80 else f"{text[:77]}..."
