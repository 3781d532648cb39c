"""Which backend "auto" takes, when the usual ones cannot start."""

import pytest

import kernlet as kl
from kernlet.backends import registry
from kernlet.backends.reference import ReferenceBackend
from tests.tiny_models import DIGITS


@pytest.fixture(autouse=True)
def broken_backends(monkeypatch):
    def broken(name):
        raise RuntimeError(f"{name} is broken")

    entries = {name: registry._Entry(lambda name=name: broken(name), 1) for name in registry.BUILT_IN}
    monkeypatch.setattr(registry, "_entries", entries | {"reference": registry._entries["reference"]})


@pytest.mark.parametrize(
    "choose", [kl.set_backend, lambda name: kl.load(DIGITS / "digits.keras", backend=name)]
)
def test_it_gives_each_cause_and_never_takes_reference(choose):
    with pytest.raises(kl.BackendUnavailableError, match="or name backend 'reference'") as caught:
        choose("auto")
    for name in ("cuda", "webgpu", "cpu", "wasm"):
        assert f"backend {name!r} cannot start: {name} is broken." in str(caught.value)
    assert kl.get_backend() == "cpu"


def test_it_takes_a_registered_backend_of_any_priority():
    kl.register_backend("last", ReferenceBackend, priority=-100)
    assert registry.start_backend("auto").name == "last"
