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


def flip_a_bit(path, index=None, bit=0):
    """By default it is the lowest bit of a safetensors file's first number, so the file stays well formed."""
    content = bytearray(path.read_bytes())
    content[8 + int.from_bytes(content[:8], "little") if index is None else index] ^= 1 << bit
    path.write_bytes(content)
