"""Sequences of keys to replay, and what an LRU cache would make of them."""

import lzma
import random
import struct
from collections import OrderedDict
from pathlib import Path

from harness.check import InvalidRunError, require


def trace(file: Path) -> list[int]:
    """An xz file of big-endian 32-bit keys."""
    require(file.is_file(), f"there is no trace at {file}; name web07.trace.xz with --trace")
    try:
        keys = [key for (key,) in struct.iter_unpack(">I", lzma.decompress(file.read_bytes()))]
    except (lzma.LZMAError, struct.error) as error:
        raise InvalidRunError(f"{file} is not an xz file of 32-bit keys: {error}") from error
    require(bool(keys), f"{file} holds no keys")
    return keys


def zipf(length: int, capacity: int, seed: int = 1) -> list[int]:
    """Steady popularity, with exponent 0.9, over twenty times the keys that fit."""
    keys = range(20 * capacity)
    return random.Random(seed).choices(keys, [(rank + 1) ** -0.9 for rank in keys], k=length)


def loop(length: int, capacity: int) -> list[int]:
    """Half as many keys again as fit, over and over."""
    return [step % (capacity * 3 // 2) for step in range(length)]


def scan(length: int, capacity: int) -> list[int]:
    """Zipf, but a crawler takes every third stretch of `2 * capacity` requests, and never asks twice."""
    popular = zipf(length, capacity)
    return [20 * capacity + step if step // (2 * capacity) % 3 == 2 else key for step, key in enumerate(popular)]


def shifting(length: int, capacity: int) -> list[int]:
    """Zipf, with wholly new keys after every `5 * capacity` requests."""
    return [key + 20 * capacity * (step // (5 * capacity)) for step, key in enumerate(zipf(length, capacity))]


def lru_hit_ratio(keys: list[int], capacity: int) -> float:
    held: OrderedDict[int, None] = OrderedDict()
    hits = 0
    for key in keys:
        hits += key in held
        held[key] = None
        held.move_to_end(key)
        if len(held) > capacity:
            held.popitem(last=False)
    return hits / len(keys)
