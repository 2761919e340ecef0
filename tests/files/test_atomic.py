"""Outputs that appear whole or not at all."""

import errno
import os
import stat

import pytest

from sparsight.errors import InputError
from sparsight.files.atomic import atomic_output, check_output


def test_a_replaced_file_keeps_its_permissions_and_links(tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o600)
    (link := tmp_path / "link").symlink_to(real)
    with atomic_output(link) as temporary:
        temporary.write_text("new")
        assert real.read_text() == "old"
    assert link.is_symlink() and real.read_text() == "new" and stat.S_IMODE(real.stat().st_mode) == 0o600


def test_a_full_disk_is_both_bad_input_and_an_os_error(tmp_path):
    with pytest.raises(InputError, match="free some space") as caught, atomic_output(tmp_path / "a"):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert isinstance(caught.value, OSError) and not list(tmp_path.iterdir())


def write_nothing(path):
    with atomic_output(path):
        pass


@pytest.mark.parametrize("attempt", [check_output, write_nothing])
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent/a", "create its folder"),
        ("file/a", "Not a directory"),
        ("", "is a folder"),
        ("pipe", "device or pipe"),
        ("a" * 300, "shorter name"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unwritable_output_is_refused(tmp_path, attempt, name, cause):
    (tmp_path / "file").touch()
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match=cause):
        attempt(tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "pipe"]
