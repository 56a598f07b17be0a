"""Stopping a run at a chosen point, and damaging what it left."""

import pytest

import alphatune


def stop_at(market, folder, phase, done):
    """Interrupt the run once so much of a phase is done."""

    def interrupt(*news):
        if news[:2] == (phase, done):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        alphatune.run(market, folder, progress=interrupt)


def flip_a_bit(path, place=-1, bit=0):
    content = bytearray(path.read_bytes())
    content[place] ^= 1 << bit
    path.write_bytes(content)
