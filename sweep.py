"""Runs a sweep: `python sweep.py -m`."""

from sweeps.cli import main

if __name__ == "__main__":
    main()
