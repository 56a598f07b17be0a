"""The one exit from a member. Every answer, on every engine, becomes a reply here and nowhere else."""

from alphatune.protocol import codec
from alphatune.protocol.federation import Reply, Task
from alphatune.protocol.messages import Answer


def release(task: Task, answer: Answer) -> Reply:
    """Only the type of answer that the request declares may leave, so its fields list all that does."""
    if type(answer) is not task.request.answer_type:
        raise TypeError(f'"{task.request.kind}" is not answered by a {type(answer).__name__}')
    body, arrays = codec.encode(answer)
    return Reply(key=task.key, body=body, arrays=arrays)
