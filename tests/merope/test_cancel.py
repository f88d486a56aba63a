"""`merope cancel` on the local engine."""

import pytest
from processes import eventually, is_alive
from setups import finish


@pytest.mark.parametrize("resume", [None, "run"])
def test_cancel_ends_a_task_with_its_children_until_it_is_retried(setup, resume):
    setup.settings("CLEAR_ERROR = True")
    setup.config(f"""
        tk.register_output("gate", Gate(resume={resume!r}).add_alias("gate").out)
        tk.register_output("other", Script("wait_for('open')").out)
    """)
    manager = setup.start("run")
    pids = [int(pid) for pid in eventually(setup.runs)[0].split()[1:]]
    assert f"Ending process {pids[0]}" in setup.merope("cancel", "gate")
    assert not any(map(is_alive, pids))
    (setup / "open").touch()
    assert "The job was cancelled" in finish(manager, status=1)
    assert "The job was cancelled" in setup.merope("run", status=1)
    assert (len(setup.runs()), (setup / "output/other").exists()) == (1, True)

    setup.merope("retry", "gate")
    setup.merope("run")
    assert "is finished, so there is nothing to cancel" in setup.merope("cancel", "gate", status=1)
