// Usage: airflow-trigger.mjs URL DAG. Runs the DAG through the API, which avoids starting `airflow`, and prints how
// many tasks ran.
import { setTimeout as sleep } from "node:timers/promises";

const [url, dag] = process.argv.slice(2);
const headers = { "content-type": "application/json" };
async function call(path, body) {
  const response = await fetch(url + path, { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) });
  if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
  return response.json();
}

headers.authorization = `Bearer ${(await call("/auth/token")).access_token}`;
const [runs, id] = [`/api/v2/dags/${dag}/dagRuns`, `bench${process.pid}`];
await call(runs, { dag_run_id: id, logical_date: null });
while (["queued", "running"].includes((await call(`${runs}/${id}`)).state)) await sleep(200);
console.log((await call(`${runs}/${id}/taskInstances?state=success`)).task_instances.length);
