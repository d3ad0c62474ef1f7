// The guides' Python, run by the tools that it is written for. test/manual/guides.test.ts expects the same reports of freshet.
import { expect, test } from "vitest";
import { installPythonTool } from "../../scripts/python-tools.mjs";
import { reports, sampleOf } from "../support/guides.js";
import { Project } from "../support/project.js";

const commands = {
  airflow: "airflow db migrate && airflow dags test sales 2026-09-15",
  dagster: `python -c 'from sales import defs; defs.resolve_job_def("sales").execute_in_process(partition_key="2026-09-15")'`,
};

test.for(Object.keys(commands))("%s produces the same report as freshet", async (tool, { skip }) => {
  const bin = installPythonTool(tool);
  skip(!bin && !process.env.CI);
  const [project, page] = [new Project(), `coming-from-${tool}`];
  project.write("dags/sales.py", sampleOf(page, "python"));
  const env = { PATH: `${bin}:${process.env.PATH}`, AIRFLOW_HOME: project.dir, AIRFLOW__CORE__LOAD_EXAMPLES: "false" };
  const { exit, stdout, stderr } = await project.spawn("sh", ["-c", commands[tool]], { cwd: "dags", env }).ended;
  expect(exit, stdout + stderr).toBe(0);
  expect((stdout + stderr).match(/report: .*/g)).toContainEqual(expect.stringContaining(reports[page]));
});
