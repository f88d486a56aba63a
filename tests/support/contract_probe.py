"""Prints what the less common settings and names do, under whichever `sisyphus` is imported. Run it in a setup."""

import json
import os
import pickle
from pathlib import Path as File

from sisyphus import gs, tk
from sisyphus.job import job_finished
from sisyphus.loader import config_manager
from sisyphus.manager import create_aliases

from sample_jobs import Forgetful, TwoSteps, Write  # isort: skip

seen = {}


def note(name, function, **settings):
    before = {key: getattr(gs, key) for key in settings}
    vars(gs).update(settings)
    try:
        seen[name] = repr(function()).replace(os.getcwd(), "SETUP")
    except Exception as error:
        seen[name] = type(error).__name__
    vars(gs).update(before)


File("stored").write_text("3\n")
File("text").write_text("a\nb\n")
job, stored, unset = Write("a"), tk.Variable("stored"), tk.Variable("unset")

note("attributes", lambda: Forgetful(5).size, AUTO_SET_JOB_INIT_ATTRIBUTES=True)
note("get outside a task", stored.get, DELAYED_CHECK_FOR_WORKER=True)
note("creator kept", lambda: pickle.loads(pickle.dumps(job.out)).creator.job_id(), INCLUDE_CREATOR_STATE=True)
note("legacy path", lambda: tk.Path("text"), LEGACY_PATH_CONVERSION=True)
note("legacy variable", lambda: stored, LEGACY_VARIABLE_CONVERSION=True)
note("unset", unset.get)
note("unset, lenient", unset.get, RAISE_VARIABLE_NOT_SET_EXCEPTION=False)
note("stack traces", lambda: [len(each) for each in Write("traced")._sis_stacktrace], JOB_ADD_STACKTRACE_WITH_DEPTH=2)
note("names", lambda: (job.set_vis_name("v").get_vis_name(), job.set_keep_value(7).keep_value(), job.work_path()))
note("default", lambda: (job.set_default("rqmt", {}), job.set_default("text", "b"), job.rqmt, job.text))
note("sizes", lambda: (tk.Path("text").estimate_text_size(), tk.Path("text").lines(), stored.rformat("<{}>").get()))
note("object", lambda: (vars(tk.Object()), tk.running_in_manager(), tk.running_in_worker()))

steps = TwoSteps().add_alias("steps")
note("set up", lambda: (steps._sis_setup(), tk.setup_job_directory(steps), steps._sis_setup(), steps._sis_runnable()))
note("next task", lambda: (steps._sis_next_task().name(), steps._sis_next_task().task_ids(), steps._sis_cleanable()))
note("aliases", lambda: (create_aliases([steps]), os.path.realpath("alias/steps"), job_finished(steps._sis_path())))
note("config", lambda: (config_manager.load_configs(["config.py"]), list(tk.sis_graph.targets_dict)))
note("graph", lambda: (tk.sis_graph.update_nodes(), tk.sis_graph.job_by_id(job.job_id()) is job))
print(json.dumps(seen))
