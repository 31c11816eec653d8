"""Recognises contexts that have occurred before, by 64-bit fingerprints in open hash tables."""

from typing import Any

import numpy as np
from numba import njit

u64 = np.uint64
# Repeats are sought among this many positions at a time, which bounds the memory of a very long document.
MOST_IN_TABLE = 2**22


@njit(cache=True, nogil=True)
def fingerprints(phrases: np.ndarray) -> np.ndarray:
    """A non-zero fingerprint of each row. It does not involve the key, so it says nothing about a pivot."""
    result = np.empty(len(phrases), np.uint64)
    for row in range(len(phrases)):
        mixed = u64(0x9E3779B97F4A7C15)
        for token in phrases[row]:
            mixed = (mixed ^ u64(token)) * u64(0xBF58476D1CE4E5B9)
            mixed = (mixed ^ (mixed >> u64(29))) * u64(0x94D049BB133111EB)
            mixed ^= mixed >> u64(32)
        result[row] = max(mixed, u64(1))
    return result


@njit(cache=True)
def table_size(entries: int) -> int:
    size = 2
    while size < 2 * entries:
        size *= 2
    return size


@njit(inline="always")
def _slot(table: np.ndarray, fingerprint: Any) -> Any:
    """Where the fingerprint stands, or the empty slot where it belongs."""
    mask = len(table) - 1
    slot = np.int64(fingerprint & u64(mask))
    while table[slot] != 0 and table[slot] != fingerprint:
        slot = (slot + 1) & mask
    return slot


@njit(cache=True, nogil=True)
def remember(tables: np.ndarray, prints: np.ndarray) -> np.ndarray:
    """Add one fingerprint to each document's table; true where it is new."""
    fresh = np.empty(len(prints), np.bool_)
    for row in range(len(prints)):
        slot = _slot(tables[row], prints[row])
        fresh[row] = tables[row, slot] == 0
        tables[row, slot] = prints[row]
    return fresh


@njit(cache=True, nogil=True)
def earlier_runs(prints: np.ndarray, length: int) -> np.ndarray:
    """For each position, the latest earlier one at which the same `length` non-zero fingerprints end, or -1."""
    table, earlier = np.full(table_size(len(prints)), -1, np.int32), np.full(len(prints), -1, np.int32)
    mask, run = len(table) - 1, 0
    for end in range(len(prints)):
        run = run + 1 if prints[end] != 0 else 0
        if run >= length:
            mixed = u64(0)
            for back in range(length):
                mixed += prints[end - back] * u64(2 * back + 1)
            slot = np.int64(mixed >> u64(24)) & mask
            while table[slot] >= 0 and not _same_run(prints, table[slot], end, length):
                slot = (slot + 1) & mask
            earlier[end], table[slot] = table[slot], end
    return earlier


@njit(inline="always")
def _same_run(prints: np.ndarray, end: int, other: int, length: int) -> bool:
    back = 0
    while back < length and prints[end - back] == prints[other - back]:
        back += 1
    return back == length


@njit(cache=True, nogil=True)
def earlier_occurrences(prints: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """How often each fingerprint stood before in its document. A zero marks a position to pass over, and gives -1."""
    earlier = np.full(len(prints), -1, np.int32)
    for document in range(len(offsets) - 1):
        start, end = offsets[document], offsets[document + 1]
        table = np.zeros(table_size(end - start), np.uint64)
        counts = np.zeros(len(table), np.int32)
        for position in range(start, end):
            if prints[position] != 0:
                slot = _slot(table, prints[position])
                table[slot] = prints[position]
                earlier[position] = counts[slot]
                counts[slot] += 1
    return earlier


def first_occurrences(phrases: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """True where a non-zero fingerprint is new in its document."""
    parts = int(np.diff(offsets).max(initial=0)) // MOST_IN_TABLE + 1
    if parts == 1:
        return earlier_occurrences(phrases, offsets) == 0
    first, part_of = np.zeros(len(phrases), bool), phrases.view(np.uint16)[3::4] % np.uint16(parts)
    for part in range(parts):
        positions = np.flatnonzero(part_of == part)
        first[positions] = earlier_occurrences(phrases[positions], np.searchsorted(positions, offsets)) == 0
    return first
