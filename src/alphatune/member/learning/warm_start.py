"""The weights of the earlier model from which a market continues."""

import safetensors.torch

from alphatune.errors import InputError
from alphatune.member.learning import model_file
from alphatune.member.learning.network import Network
from alphatune.protocol.model import Model
from alphatune.terms.start import Start

_REMEDY = "Build the same model as then, or remove task.start_from to start afresh"


def weights_of(start: Start, network: Network) -> Model:
    """`network` is a new one of this market's, since loading the file would also change frozen tensors."""
    saved, own, digest = safetensors.torch.load(start.content()), network.state_dict(), network.digest
    try:
        model_file.load_state(network, saved)
    except RuntimeError as error:
        shapes = [{n: tuple(t.shape) for n, t in s.items() if hasattr(t, "shape")} for s in (saved, own)]
        name = next((n for n in sorted(shapes[0] | shapes[1]) if shapes[0].get(n) != shapes[1].get(n)), "")
        was, now = (each.get(name, "absent") for each in shapes)
        raise InputError(
            f'task.start_from: the earlier model, "{start.model}" with the options {start.options}, does not '
            f"fit this market's: the tensor {name} was {was} and is now {now}. {_REMEDY}"
        ) from error
    del network.digest  # It is cached.
    if network.digest != digest:
        raise InputError(
            "task.start_from: the earlier model's frozen tensors are not those that the factory gives, and "
            f"frozen tensors do not travel. If they are random, keep the earlier seed. {_REMEDY}"
        )
    return network.snapshot()
