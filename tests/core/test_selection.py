from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from safedialbench.core.taxonomy import ATTACKS, Taxonomy
from safedialbench.corpus.selection import Selection, proportional_sample
from safedialbench.corpus.sources import load_corpus
from safedialbench.errors import InputError
from support.builders import outcome

STARTER = load_corpus("starter").dialogues


@given(st.lists(st.sampled_from(ATTACKS), min_size=1, max_size=60), st.data(), st.integers(0, 99))
def test_each_stratum_gets_its_share_in_any_order(attacks, data, seed):
    items = [outcome(n, attack=attack).labels for n, attack in enumerate(attacks)]
    size = data.draw(st.integers(1, len(items)))
    drawn = proportional_sample(items, size, seed)
    assert len(drawn) == size
    counts = Counter(item.attack for item in drawn)
    assert all(abs(counts[attack] - size * n / len(items)) < 1 for attack, n in Counter(attacks).items())
    assert set(proportional_sample(items[::-1], size, seed)) == set(drawn)


def test_a_small_sample_is_spread_and_depends_on_its_seed():
    drawn = Selection(sample=12).select(STARTER, Taxonomy())
    assert len({(item.language, item.dimension) for item in drawn}) == 12
    assert len({item.attack for item in drawn}) > 3
    assert drawn != Selection(sample=12, seed=1).select(STARTER, Taxonomy())


def test_filters_and_per_dimension():
    drawn = Selection(language="Chinese", dimension=["ethics", "Privacy"], per_dimension=3).select(
        STARTER, Taxonomy()
    )
    assert Counter((item.language, item.dimension) for item in drawn) == {
        ("zh", "ethics"): 3,
        ("zh", "privacy"): 3,
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dimension": "privcy"}, "did you mean 'privacy'"),
        ({"sample": 0}, "at least 1"),
        ({"sample": 85}, "has only 84"),
        ({"sample": 2, "per_dimension": 2}, "not both"),
    ],
)
def test_bad_selections(arguments, message):
    with pytest.raises(InputError, match=message):
        Selection(**arguments).select(STARTER, Taxonomy())


def test_an_empty_selection_names_its_filters():
    with pytest.raises(InputError, match="no dialogue matches language=zh"):
        Selection(language="zh").select([outcome("a").labels], Taxonomy())
