import pytest


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes nearly all the time of a small comparison."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda self, path, **options: path.touch())
