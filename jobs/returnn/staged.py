"""`staged_network_dict`: a TensorFlow network for each stage of a training, in a package beside the config."""

from __future__ import annotations

from collections.abc import Mapping

from serialization.converter import Mode
from serialization.errors import KeyPath, refusal
from serialization.script import Script, Setting

WHERE = KeyPath("staged_network_dict")

LOADER = """\
def get_network(epoch, **_):
    import pathlib
    import sys

    if (folder := str(pathlib.Path(__file__).parent)) not in sys.path:
        sys.path.insert(0, folder)
    import networks

    return networks.networks_dict[max(first for first in networks.networks_dict if first <= epoch)]
"""


def files(networks: Mapping[int, object] | None, mode: Mode | None = None) -> dict[str, str]:
    """The text of each file, by its name. A stage is a dict, or source that defines `network`."""
    texts = {}
    for epoch, network in (networks or {}).items():
        script, where = Script(mode=mode), WHERE.item(epoch)
        if not isinstance(epoch, int) or epoch < 0 or not isinstance(network, dict | str):
            raise refusal(where, "a stage is a dict or a string, under the number of its first epoch.")
        if isinstance(network, str):
            script.add_code(network, where)
        else:
            script.add_settings([Setting("network", network, where)])
        texts[f"networks/network_{epoch}.py"] = script.text()
    if networks:
        imports = "".join(f"from . import network_{epoch}\n" for epoch in networks)
        entries = "".join(f"    {epoch}: network_{epoch}.network,\n" for epoch in networks)
        texts["networks/__init__.py"] = f"{imports}\nnetworks_dict = {{\n{entries}}}\n"
    return texts
