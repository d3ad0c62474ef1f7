import { expect, test } from "vitest";
import { installPythonTool } from "../../scripts/python-tools.mjs";
import { lineageOfTwoRuns } from "../support/lineage.js";
import { Project } from "../support/project.js";

/** The client's classes refuse unknown and missing fields, and bad ids, times and addresses. */
const reader = `
import json, sys
from openlineage.client import event_v2 as e, facet_v2 as f
from openlineage.client.serde import Serde

parent, quality, ownership = f.parent_run, f.data_quality_assertions_dataset, f.ownership_job
readers = {
    "nominalTime": f.nominal_time_run.NominalTimeRunFacet,
    "errorMessage": f.error_message_run.ErrorMessageRunFacet,
    "jobType": f.job_type_job.JobTypeJobFacet,
    "documentation": f.documentation_job.DocumentationJobFacet,
    "ownership": lambda owners, **rest: ownership.OwnershipJobFacet([ownership.Owner(**o) for o in owners], **rest),
    "parent": lambda run, job, **rest: parent.ParentRunFacet(parent.Run(**run), parent.Job(**job), **rest),
    "dataQualityAssertions": lambda assertions, **rest: quality.DataQualityAssertionsDatasetFacet([quality.Assertion(**a) for a in assertions], **rest),
}

def read(kind, fields):
    def facet(name, given):
        return readers[name](producer=given["_producer"], **{k: v for k, v in given.items() if k[0] != "_"})
    return kind(**{k: {n: facet(n, g) for n, g in v.items()} if k.lower().endswith("facets") else v for k, v in fields.items()})

def event(eventType, run, job, schemaURL, inputs=(), outputs=(), **rest):
    return e.RunEvent(eventType=e.RunState(eventType), run=read(e.Run, run), job=read(e.Job, job),
        inputs=[read(e.InputDataset, d) for d in inputs], outputs=[read(e.OutputDataset, d) for d in outputs], **rest)

print(json.dumps([Serde.to_dict(event(**each)) for each in json.load(open("events.json"))]))
`;

test("OpenLineage's own client reads each event, and writes it back the same", async ({ skip }) => {
  const bin = installPythonTool("openlineage");
  skip(!bin && !process.env.CI);
  const [project, { events }] = [new Project(), await lineageOfTwoRuns()];
  project.write("events.json", JSON.stringify(events));
  const { stdout, stderr, exit } = await project.spawn(`${bin}/python`, ["-c", reader]).ended;
  expect(exit, stderr).toBe(0);
  expect(events).toHaveLength(12);
  expect(JSON.parse(stdout)).toMatchObject(events);
});
