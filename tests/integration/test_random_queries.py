"""A short run of tests/differential. `./dev differential --seed S --print` lists a failed round's statements."""
import pytest
from differential.run import Tally, play

STEPS = 120


@pytest.mark.parametrize("seed", [0, 7, 16, 37])
def test_random_statements_agree_with_plain_postgresql(oracle, seed):
    tally = Tally()
    play(oracle, seed, tally, STEPS)
    assert tally.with_rows > tally.compared / 4, tally
