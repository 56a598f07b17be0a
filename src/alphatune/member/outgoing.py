"""The one exit from a member. Every answer, on every engine, becomes a reply here and nowhere else."""

from collections.abc import Callable, Mapping
from typing import Literal

from alphatune.errors import RunError
from alphatune.privacy.account import Account
from alphatune.protocol import codec
from alphatune.protocol.federation import Reply, Task
from alphatune.protocol.messages import Answer

Ground = Literal["public", "noisy"]

_WORK: dict[str, Ground] = {"trained": "public", "scored": "public"}
FIELDS: Mapping[str, Mapping[str, Ground]] = {
    "describe": {"profile": "public"},
    "agree": {"problems": "public"},
    "train": _WORK | {"update": "noisy"},
    "pilot-gradient": _WORK | {"gradient": "noisy"},
    "evaluate": _WORK | {"gradient": "noisy"},
    "train-alone": _WORK,
    "personalise": _WORK,
    "assess": {"spent": "public"},
    "commit": {"digest": "public", "withdrawn": "public"},
    "reveal": dict.fromkeys(("amount", "salt", "limit", "ask"), "public"),
}
"""By the kind of request. A public field follows from the terms, the row counts or the member's decisions."""


def release(task: Task, answer: Answer, account: Account | None = None) -> Reply:
    """Only the type of answer that the request declares may leave, so its fields list all that does.

    From a private member, which has an `account`, only public fields and the noisy sums in its log may.
    """
    if type(answer) is not task.request.answer_type:
        raise TypeError(f'"{task.request.kind}" is not answered by a {type(answer).__name__}')
    if account:
        require_private(task.request.kind, answer, account.has_logged)
    body, arrays = codec.encode(answer)
    return Reply(key=task.key, body=body, arrays=arrays)


def require_private(kind: str, answer: Answer, is_logged: Callable[[Answer], bool]) -> None:
    if (allowed := FIELDS.get(kind)) is None:
        raise RunError(f'no answer to "{kind}" may leave a private member')
    for name, field in type(answer).model_fields.items():
        empty = (None, {}) if field.is_required() else (field.get_default(call_default_factory=True),)
        if name not in allowed and not any(_is(getattr(answer, name), value) for value in empty):
            raise RunError(f'"{name}" may not leave a private member in its answer to "{kind}"')
    if "noisy" in allowed.values() and not is_logged(answer):
        raise RunError(f'an answer to "{kind}" may not leave a private member before it is counted')


def _is(value: object, empty: object) -> bool:
    return type(value) is type(empty) and value == empty
