"""What earlier releases built still runs."""

from support import ROOT, witgate


def test_a_component_of_each_released_contract_passes_its_cases():
    assert "0 failed" in witgate("test", ROOT / "tests/released").stdout
