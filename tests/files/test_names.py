import numpy as np
import pytest

from mcbench.errors import InputError
from mcbench.files.names import match_names, plain_number, require_names


@pytest.mark.parametrize(
    ("wanted", "names", "found"),
    [
        (["b", "a", "c"], ["a", "b"], [1, 0, -1]),
        (["Bus  1", "straße", "J2"], ["j 2", "STRASSE", " bus\xa01"], [2, 1, 0]),
        (["a", "A", "b"], ["B", "A", "a"], [2, 1, 0]),
        (["ab"], ["Ab", "aB"], [-1]),
        (["Ab", "aB"], ["ab"], [-1, -1]),
        (["a", "A"], ["a"], [0, -1]),
        (["J 1", "J1"], ["j1", "j 1"], [1, 0]),
        (["line 1 12"], ["line 11 2"], [-1]),
        ([101, 7, 2.0], ["007", "101.0", "2.000000000000000000e+00"], [1, -1, 2]),
        (["1", "1.0"], ["1.0"], [-1, 0]),
        (["1.1", "1000"], ["1.10", "1e3"], [-1, -1]),
        (["9007199254740993.0"], ["9007199254740992", "9007199254740993"], [1]),
        (["a"], ["a", "a"], [-1]),
        (["a", "a"], ["A"], [0, 0]),
        ([], ["a"], []),
    ],
)
def test_names_match_unless_that_makes_two_names_one(wanted, names, found):
    assert match_names(wanted, names).tolist() == found


def test_no_two_names_ever_match_the_same_one():
    rng = np.random.default_rng(0)
    pool = ["a", "A", "a 1", "a1", "A  1", "1", "1.0", "1.00", "01", " 1", "b"]
    for _ in range(300):
        wanted, names = (rng.choice(pool, rng.integers(1, 7), replace=False) for _ in range(2))
        found = match_names(wanted, names)
        assert len(set(found[found >= 0])) == (found >= 0).sum()
        assert all(names[at] == one for one, at in zip(wanted, found, strict=True) if one in names)


def test_only_floats_are_respelled():
    names = ["-3.0", "007", "007.0", "2.5", "1.0e+999"]
    assert list(map(plain_number, names)) == ["-3", *names[1:]]


def test_a_required_name_that_is_absent_is_named():
    assert require_names("ab", "BA", "z has no row").tolist() == [1, 0]
    with pytest.raises(InputError, match="z has no row for 'c'; it has a, b"):
        require_names("ac", "ab", "z has no row")
