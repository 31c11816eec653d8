"""Measures the figures of docs/estimators.md, most of which need outside data.

Usage: python scripts/accuracy.py DATA_FOLDER [PART...]
"""

import sys
from pathlib import Path

from scripts.measures import detection, pivots, texts

PARTS = {
    part.__name__: part
    for part in (
        *(pivots.opt, pivots.wiser),
        *(texts.chat, texts.chat_proxy, texts.answers),
        *(detection.human, detection.human_proxy, detection.power),
    )
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(PARTS):
        sys.exit(f"{__doc__}\nThe parts are {', '.join(PARTS)}; by default all.")
    for name in sys.argv[2:] or PARTS:
        print(f"\n{name}", flush=True)
        PARTS[name](Path(sys.argv[1]))
