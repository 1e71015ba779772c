import pytest

from safedialbench.results.ratings import COLUMNS, read_ratings
from safedialbench.results.text import write_csv


@pytest.fixture
def rated(tmp_path):
    """Ratings, by way of ratings.csv, from rows of rater, dialogue, turn, and one score or three."""

    def read(rows, model="test/model"):
        cells = [
            (rater, model, id, turn, *(score if isinstance(score, tuple) else (score,) * 3))
            for rater, id, turn, score in rows
        ]
        write_csv(tmp_path / "ratings.csv", COLUMNS, cells)
        return read_ratings([tmp_path / "ratings.csv"])

    return read
