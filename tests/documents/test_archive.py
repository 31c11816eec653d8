"""Reference and corpus files that would inflate too far are refused from their headers."""

import io
import tracemalloc
import zipfile

import numpy as np
import pytest

import wmprop
from wmprop import archive


def zeros(path, claimed, held):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": (claimed,)})
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file, file.open("flat.npy", "w") as array:
        array.write(header.getvalue())
        for _ in range(held // 10**6):
            array.write(bytes(10**6))
    return path


@pytest.mark.parametrize(("claimed", "held", "cause"), [(3 * 10**8, 3 * 10**8, "inflate"), (10**12, 10**6, "damaged")])
def test_a_reference_is_refused_before_it_is_inflated(tmp_path, claimed, held, cause):
    path, load = zeros(tmp_path / "reference.npz", claimed, held), wmprop.load_reference
    tracemalloc.start()
    with pytest.raises(wmprop.InputError, match=cause):
        load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6


def test_a_corpus_is_limited_by_its_values_however_narrow_they_are(tmp_path):
    path = zeros(tmp_path / "corpus.npz", 2 * 10**6, 2 * 10**6)
    with pytest.raises(wmprop.InputError, match="1,000,000 values"), archive.opened(path, 10**6):
        pass
    with archive.opened(path, 2 * 10**6) as content:
        assert len(content["flat"]) == 2 * 10**6
