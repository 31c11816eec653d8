import signal
from contextlib import suppress

import pytest

from sweeps import signals


def test_an_interrupt_that_a_library_swallows_is_raised_again():
    before = signal.getsignal(signal.SIGINT)
    with signals.caught():
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
        with pytest.raises(KeyboardInterrupt):
            signals.check()
    signals.check()
    assert signal.getsignal(signal.SIGINT) is before
