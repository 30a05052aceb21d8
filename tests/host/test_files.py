import pytest

from polyhead.errors import PolyheadError, unknown
from polyhead.files import read_json, replacing
from polyhead.schema import parse


def test_a_failed_write_names_the_file_and_the_cause_and_keeps_the_old_one(tmp_path):
    (path := tmp_path / "a.jpg").write_text("old")
    with pytest.raises(OSError) as caught, replacing(path) as temporary:
        temporary.write_text("half")
        raise OSError("the encoder gave up")
    assert (caught.value.filename, caught.value.strerror) == (str(path), "the encoder gave up")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_folder_is_not_called_missing(tmp_path):
    with pytest.raises(PolyheadError, match="not an ordinary file"):
        read_json(tmp_path)


@pytest.mark.parametrize(
    "value", [10**400, float("nan"), float("inf"), True, "1"], ids=lambda v: f"{v}"[:4]
)
def test_only_a_finite_number_is_a_number(value):
    with pytest.raises(PolyheadError, match="must be a number"):
        parse(float, value, "model.toml")


def test_a_suggestion_ignores_letter_case():
    assert "Did you mean 'SLICE'?" in str(unknown("site type", "SLISE", ["DSP48", "SLICE"]))
