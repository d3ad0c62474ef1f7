"""A DAG for each JSON file beside this one."""
import json
from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

for file in Path(__file__).parent.glob("*.json"):
    with DAG(file.stem, schedule=None, is_paused_upon_creation=False):
        tasks = {}
        for name, upstreams in json.loads(file.read_text()).items():
            tasks[name] = BashOperator(task_id=name, bash_command="true", do_xcom_push=False)
            tasks[name].set_upstream([tasks[upstream] for upstream in upstreams])
