from unittest import mock

import pytest
from nvflare.apis.fl_exception import FLCommunicationError

from alphatune.engines.flare import transport


def failure(cause):
    """As FLARE's client raises it."""
    error = FLCommunicationError("error:client_registration", inner := FLCommunicationError(cause))
    error.__context__ = inner
    return error


def test_a_login_that_the_server_leaves_unanswered_is_begun_again():
    log_in = mock.Mock(side_effect=[failure("expect payload to be dict but got <class 'NoneType'>"), "token"])
    assert transport._until_answered(log_in)() == "token"


def test_a_login_that_is_rejected_is_not():
    log_in = mock.Mock(side_effect=[failure("error:client_registration not enrolled"), "token"])
    with pytest.raises(FLCommunicationError):
        transport._until_answered(log_in)()
