"""Making jobs."""

import copy
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_jobs import Script, Write

from merope import open_workspace
from sisyphus import Job, Task, gs, tk


class Holder(Job):
    def __init__(self, kept, ignored=None):
        self.kept = kept
        self.extra = {"found": tk.Path("/attribute"), "_sis_skipped": tk.Path("/skipped")}
        self.out = self.output_path("out")

    @classmethod
    def hash(cls, parsed_args):
        return super().hash({"kept": parsed_args["kept"]})


def test_same_arguments_give_the_same_job_within_a_workspace(tmp_path):
    job = Write("a")
    assert Write(text="a", rqmt=None) is job is copy.deepcopy(job)
    with open_workspace(tmp_path / "elsewhere"):
        assert Write("a") is not job
        assert Write("a").job_id() == job.job_id()


def test_job_gets_a_copy_of_its_arguments():
    layers = [1]
    job = Holder(layers)
    layers.append(2)
    assert job.kept == [1]


def test_inputs_are_the_paths_in_arguments_and_attributes():
    job = Holder({"deep": [Write("a").out_length + 1]}, ignored={tk.Path("/unhashed")})
    assert job._sis_inputs == {Write("a").out_length, tk.Path("/unhashed"), tk.Path("/attribute")}


def test_tags_are_inherited_from_inputs():
    job = Write("b", Write("a", sis_tags={"x"}).out, tk.Path("/file", tags={"y"}))
    assert job.tags == {"x", "y"}
    gs.JOB_USE_TAGS_IN_PATH = True
    assert job._sis_path() == f"work/{job.job_id()}.x.y"


def test_copies_of_a_path_are_as_in_sisyphus():
    path = Write("a").out
    assert copy.deepcopy(path) == path.copy() == path
    assert copy.copy(path) == tk.Path(path.get_path())


def test_settings_can_be_changed_through_their_dict_and_given_to_jobs():
    vars(gs)["WORK_DIR"] = "elsewhere"
    job = pickle.loads(pickle.dumps(Holder(gs.file_caching)))
    assert job._sis_path().startswith("elsewhere/") and job.kept is gs.file_caching


def test_pickle_has_sisyphus_names_and_no_earlier_job():
    earlier = Write("the earlier job's text")
    saved = pickle.dumps(Write("b", earlier.out))
    assert b"sisyphus.job_path" in saved and b"merope" not in saved.replace(gs.BASE_DIR.encode(), b"")
    assert earlier.text.encode() not in saved
    assert pickle.loads(saved).inputs == (tk.Path(earlier.out.get_path()),)


def test_unhashable_argument_is_named_by_its_key_path():
    with pytest.raises(AssertionError) as error:
        Holder({"steps": [len, lambda: 0]})
    assert error.value.__notes__ == ["Holder cannot hash its argument kept['steps'][1]."]


def test_wrong_arguments_name_the_class():
    with pytest.raises(TypeError, match=r"Holder\(\).*'kept'"):
        Holder()


def test_requests_can_be_changed_from_the_recipe():
    job = Script("", rqmt={"cpu": 2, "mem": "512M", "time": "1:30:00"})
    assert job._sis_tasks()[0].rqmt() == {"cpu": 2, "mem": 0.5, "time": 1.5}
    assert job.update_rqmt("run", {"cpu": 4})._sis_tasks()[0].rqmt() == {"cpu": 4, "mem": 0.5, "time": 1.5}
    assert job.set_rqmt("run", {"gpu": 1})._sis_tasks()[0].rqmt() == {"gpu": 1}


def test_two_tasks_of_one_name_are_refused():
    class Twice(Write):
        def tasks(self):
            return [Task("run", args=[1]), Task("run", args=[2])]

    with pytest.raises(ValueError, match="two tasks 'run'"):
        Twice("a")._sis_tasks()


@settings(derandomize=True, deadline=None)
@given(count=st.integers(0, 40), parallel=st.integers(0, 12))
def test_workers_share_the_arguments_evenly_and_in_order(count, parallel):
    task = Task("run", args=range(count), parallel=parallel)
    shares = [task.calls(number) for number in task.task_ids()]
    assert [call for share in shares for (call,) in share] == list(range(count))
    sizes = [len(share) for share in shares]
    assert sizes == sorted(sizes, reverse=True) and max(sizes, default=0) - min(sizes, default=0) <= 1


@pytest.mark.parametrize("name", ["", ".", "..", "../x", "a/../../x", "/etc/x", "a\0", "taken/below", "folder"])
def test_bad_link_names_are_refused_at_once(name):
    job = Write("a")
    for add in (job.add_alias, lambda name: tk.register_output(name, job.out)):
        add("taken")
        add("folder/inside")
        with pytest.raises(ValueError, match="name"):
            add(name)


def test_only_paths_can_be_outputs():
    with pytest.raises(TypeError, match="'out' is a Write"):
        tk.register_output("out", Write("a"))
