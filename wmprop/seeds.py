"""Seeds derive from the experiment's seed, a role and a document's index, never from the batch or the key."""

import hashlib


def derive(seed: int, role: str, index: int = 0) -> int:
    digest = hashlib.blake2b(f"{seed}/{role}/{index}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big") >> 1
