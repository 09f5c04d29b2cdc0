import pytest

from rooflight.api.parsing import parse_numbers, parse_pairs, parse_shape
from rooflight.errors import RooflightError


@pytest.mark.parametrize("text", ["1x3x224", "1X3X224", "1 × 3 × 224", "[1, 3, 224]", "(1,3,224)", "1 3 224"])
def test_a_shape_has_several_spellings(text):
    assert parse_shape(text, "--shape") == (1, 3, 224)


def test_a_shape_with_no_sizes_is_a_scalar():
    assert parse_shape("", "--shape") == parse_shape("[]", "--shape") == ()


@pytest.mark.parametrize("text", ["1xx3", "1x", "-1x3", "1.5", "batch", "²", "9" * 19])
def test_a_mistyped_shape_is_refused(text):
    with pytest.raises(RooflightError, match="--shape") as caught:
        parse_shape(text, "--shape")
    assert caught.value.code == "not-a-shape"


def test_numbers_are_separated_by_commas_or_spaces():
    assert parse_numbers("1,16, 256 4,", "--threads") == [1, 16, 256, 4]
    assert parse_numbers(None, "--threads") == []
    with pytest.raises(RooflightError, match="--threads"):
        parse_numbers("1,two", "--threads")


def test_an_equals_sign_belongs_to_a_tensors_name_but_to_an_options_value():
    assert parse_pairs(["a=b=2"], "--dim", "NAME=N") == {"a=b": "2"}
    assert parse_pairs(["a=b=2"], "--option", "KEY=VALUE", values_hold_equals=True) == {"a": "b=2"}
