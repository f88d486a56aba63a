"""The source of a sampling vocabulary's randomness."""

from random import Random


def mersenne_twister(seed: int) -> Random:
    """A generator whose `random()` gives the numbers of NumPy's `RandomState(seed)`, at less cost for each."""
    from numpy.random import RandomState

    state = RandomState(seed).get_state(legacy=False)["state"]
    generator = Random(0)
    generator.setstate((Random.VERSION, (*state["key"].tolist(), state["pos"]), None))
    return generator
