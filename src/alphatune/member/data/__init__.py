"""A member's data: reading it, saying what may be said about it, and preparing it under the agreed schema.

source -> Table -> Columns, Images or Tensors -> Profile
                                + Schema      -> Rows
"""

from alphatune.member.data.batches import Inputs, Rows
from alphatune.member.data.holding import Holding, open_holding
from alphatune.member.data.unlabelled import prepare_inputs

__all__ = ["Holding", "Inputs", "Rows", "open_holding", "prepare_inputs"]
