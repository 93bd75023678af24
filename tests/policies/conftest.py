import pytest

from tests.programs import program


@pytest.fixture(autouse=True)
def opa(settings, monkeypatch):
    settings.OPA = str(program("opa"))
    monkeypatch.setenv("REVIEWER_OPA", settings.OPA)
    return settings.OPA
