"""Reads a bzip2 file from any place in it. Its blocks stand alone, but begin at any bit."""

import bz2
from collections.abc import Iterator
from typing import BinaryIO

MAGIC = b"BZh"
_BLOCK, _END, _MARK_BITS, _CRC_BITS = 0x314159265359, 0x177245385090, 48, 32
# More than the largest block takes, with the mark after it.
_WINDOW = 2_400_000
# Wherever a mark begins in a byte, five whole bytes of it follow.
_CORES = [(mark, shift, (mark << 8 - shift).to_bytes(7)[1:6]) for mark in (_BLOCK, _END) for shift in range(8)]


def unpack_from(file: BinaryIO, start: int) -> Iterator[tuple[int, bytes]]:
    """The byte in which each block from `start` on begins, and what it holds."""
    while True:
        file.seek(start)
        marks = _marks(window := file.read(_WINDOW))
        is_last, place = len(window) < _WINDOW, 0
        while place < len(marks) - 1:
            (first, mark), place = marks[place], place + 1
            if mark == _BLOCK:
                content, place = _unpack_first(window, first, marks, place)
                yield start + first // 8, content
        if is_last:
            if marks and marks[-1][1] == _BLOCK:
                raise EOFError("it is cut off")
            return
        if len(marks) < 2:
            raise OSError("a part of it is not bzip2")
        start += marks[-1][0] // 8


def _marks(window: bytes) -> list[tuple[int, int]]:
    """The bit at which each mark begins, and the mark."""
    found = []
    for mark, shift, core in _CORES:
        byte = 0
        while (byte := window.find(core, byte + 1)) > 0:
            if _bits(window, first := 8 * (byte - 1) + shift, _MARK_BITS) == mark:
                found.append((first, mark))
    return sorted(found)


def _bits(window: bytes, first: int, count: int) -> int:
    last = first + count
    return int.from_bytes(window[first // 8 : -(-last // 8)]) >> -last % 8 & (1 << count) - 1


def _unpack_first(window: bytes, first: int, marks: list[tuple[int, int]], place: int) -> tuple[bytes, int]:
    """The content of a block, and which mark ends it. About one file of 15 GB in a thousand has a mark by chance."""
    try:
        return _unpack(window, first, marks[place][0]), place
    except (OSError, ValueError):
        if place + 1 == len(marks):
            raise OSError("a block of it is damaged") from None
        return _unpack(window, first, marks[place + 1][0]), place + 1


def _unpack(window: bytes, first: int, last: int) -> bytes:
    """As a stream of this one block, whose checksum is the block's."""
    stream = _bits(window, first, last - first) << _MARK_BITS | _END
    stream = stream << _CRC_BITS | _bits(window, first + _MARK_BITS, _CRC_BITS)
    length = last - first + _MARK_BITS + _CRC_BITS
    return bz2.decompress(MAGIC + b"9" + (stream << -length % 8).to_bytes(-(-length // 8)))
