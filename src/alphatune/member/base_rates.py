"""Keeping a member's base rates out of its updates to the pilots.

A member whose rows look unlike the others' could otherwise be paid for teaching that rows like its own have
its base rates, which it does as well with shuffled labels. The counts used here are in the agreed schema and
in the member's own profile, so nothing more is disclosed.
"""

from dataclasses import replace

import torch
from torch import Tensor

from alphatune.member.learning.training import Trainer
from alphatune.schema import Profile, Schema, fold


def without_base_rates(trainer: Trainer, profile: Profile, schema: Schema) -> Trainer:
    """The trainer with the member's offsets added to the logits. Only a task with classes has any."""
    if not any(schema.class_counts):
        return trainer
    by_name = {fold(name): count for name, count in profile.classes.items()}
    own = torch.tensor([by_name.get(fold(name), 0) for name in schema.classes])
    found = offsets(own, torch.tensor(schema.class_counts)).to(trainer.network.device)
    return replace(trainer, loss=replace(trainer.loss, training_offsets=found))


def offsets(own: Tensor, pooled: Tensor) -> Tensor:
    """For each class, the log of its share at the member over its share among all members.

    Shares are taken among the classes that the member has, and any other class gets 0. So a member still
    teaches which classes its rows belong to, even if they all belong to one.
    """
    held = (own > 0) & (pooled > 0)
    ratios = (own / own[held].sum()) / (pooled / pooled[held].sum())
    return torch.where(held, ratios.log(), 0.0)
