"""A member's data: reading it, saying what may be said about it, and preparing it under the agreed schema.

source -> Table -> Columns, Images or Tensors -> Profile
                                + Schema      -> Rows
"""

from alphatune.member.data.batches import Inputs, Rows
from alphatune.member.data.member_data import MemberData, open_data
from alphatune.member.data.unlabelled import prepare_inputs

__all__ = ["Inputs", "MemberData", "Rows", "open_data", "prepare_inputs"]
