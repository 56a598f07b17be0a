"""The one exit from a member. Every answer, on every engine, becomes a reply here and nowhere else."""

from alphatune.member.privacy.account import Account
from alphatune.member.privacy.fields import require_private
from alphatune.protocol import codec
from alphatune.protocol.federation import Reply, Task
from alphatune.protocol.messages import Answer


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
