"""Stored documents."""

import pytest

from _mps.errors import MpsError
from _mps.storage import Document


def test_raising_one_documents_version_leaves_the_others_readable(tmp_path):
    raised, other = Document(str(tmp_path / "raised"), 2), Document(str(tmp_path / "other"))
    raised.save({"a": 1})
    other.save({"b": 2})

    assert (raised.load(), other.load()) == ({"a": 1}, {"b": 2})
    with pytest.raises(MpsError, match="has format 2, and this release reads 1"):
        raised._replace(version=1).recall()
