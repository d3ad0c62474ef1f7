"""Usage: prefect_flow.py KIND SHAPE. A task run for each task of tasks.json. Prints how many ran."""
import json
import subprocess
import sys
from pathlib import Path

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.task_runners import ThreadPoolTaskRunner

kind, shape = sys.argv[1:]
ran = []


@task(cache_policy=NO_CACHE)
def step():
    if kind == "process":
        subprocess.run(["true"], check=True, capture_output=True)
    ran.append(True)


@flow(task_runner=ThreadPoolTaskRunner(max_workers=2))
def bench():
    futures = {}
    for name, upstreams in json.loads(Path("tasks.json").read_text()).items():
        if shape == "chain":
            step()
        else:
            futures[name] = step.submit(wait_for=[futures[upstream] for upstream in upstreams])
    if futures:
        futures["join"].result()


bench()
print(len(ran))
