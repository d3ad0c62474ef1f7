"""Usage: dagster_job.py KIND SHAPE. An asset for each task of tasks.json. Prints how many were made."""
import json
import subprocess
import sys
from pathlib import Path

import dagster as dg


def asset_for(name, upstreams):
    @dg.asset(name=name, deps=upstreams)
    def task() -> None:
        if sys.argv[1] == "process":
            subprocess.run(["true"], check=True, capture_output=True)

    return task


assets = [asset_for(*task) for task in json.loads(Path("tasks.json").read_text()).items()]
quiet = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
# This uses the in-process executor, which avoids a process for each step.
result = dg.materialize(assets, instance=dg.DagsterInstance.get(), run_config=quiet)
print(len(result.get_asset_materialization_events()))
