"""A deployed member answers only the requests that have a rule of admission."""

from dataclasses import replace
from typing import Literal, get_args

import pytest

from alphatune.api.local_run import open_local
from alphatune.member.policy import Refused, RequestPolicy
from alphatune.protocol import messages
from alphatune.protocol.federation import Key, Task
from alphatune.records import phases
from alphatune.records.state import once
from tests.markets import appraised, pair


class WithoutRule(messages.Request[messages.Answer]):
    kind: Literal["new"] = "new"
    answer_type = messages.Answer


class WithRule(WithoutRule):
    def fits(self, allowed):
        return True


def test_a_request_with_no_rule_of_admission_is_refused_even_in_a_phase_that_lists_it(tmp_path):
    state = appraised(the_market := pair({"rounds": 1}), tmp_path)
    state.phase = replace(phases.SOLO, requests=once("new"))
    key = Key(member="a", phase=state.phase.name, round=0, slot=0)
    with open_local(the_market) as local:
        context = local.context
    policy = RequestPolicy(context.terms, context.workloads, context.profiles["a"], state)
    with pytest.raises(Refused, match='"new": it does not fit the terms'):
        policy.admit(Task.model_construct(key=key, request=WithoutRule()), "0" * 64, context.spec.initial)
    policy.admit(Task.model_construct(key=key, request=WithRule()), "0" * 64, context.spec.initial)


def test_every_request_that_follows_the_agreement_has_a_rule_of_admission():
    kinds = get_args(get_args(messages.AnyRequest)[0])
    assert {kind for kind in kinds if kind.fits is messages.Request.fits} == {
        messages.Describe,
        messages.Agree,
    }
