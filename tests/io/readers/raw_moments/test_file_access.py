import h5py
import numpy as np
import pytest

from closures.errors import InputError
from closures.io.readers.raw_moments.file_access import DatasetFile, read_array


@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 200, 150)])
@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}, {"dtype": ">f4"}])
def test_datasets_read_equally_whether_mapped_or_not(tmp_path, shape, options):
    values = np.random.default_rng(0).integers(0, 99, shape).astype(float)
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=512) as file:
        file.create_dataset("a", data=values, **options)
    file = DatasetFile(tmp_path / "a.h5")
    np.testing.assert_array_equal(file.read("a", shape), values)
    np.testing.assert_array_equal(file.read("a", shape, 1), values[:1])


def test_dataset_that_was_never_written_is_not_zero(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", (3,), float)
    with pytest.raises(InputError, match="holds no values"):
        DatasetFile(tmp_path / "a.h5").read("a", (3,))


def test_open_file_can_also_be_opened_by_h5py(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"] = [1.0]
    ours = DatasetFile(tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["a"][0] == ours.read("a", (1,))[0]


def test_array_past_the_end_of_a_file_is_rejected(tmp_path):
    (tmp_path / "a").write_bytes(bytes(80))
    with (tmp_path / "a").open("rb") as file, pytest.raises(InputError, match="truncated"):
        read_array(file, 8, (10,), np.dtype(float))
