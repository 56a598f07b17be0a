"""Members on their own machines, enrolled and reached through NVIDIA FLARE.

    coordinator -> federation -> courier == transport (FLARE, mutual TLS) ==> desk -> member.delegate

FLARE runs no job here. Its server and clients live in our own processes and pass our messages between
them, so a member accepts no deployment of any kind, and a party that restarts just carries on.
Only `enrolment` and `transport` import FLARE.
"""
