"""A member's data: reading it, saying what may be said about it, and preparing it under the agreed schema.

A reader turns any source into a `Table`. An input form makes `Features` of it, and a task kind `Labels`.
Those two give the `Profile`, and with the agreed `Schema` they give `Rows`.
"""

from alphatune.member.data.batches import Inputs, Rows
from alphatune.member.data.member_data import MemberData, open_data
from alphatune.member.data.unlabelled import prepare_inputs

__all__ = ["Inputs", "MemberData", "Rows", "open_data", "prepare_inputs"]
