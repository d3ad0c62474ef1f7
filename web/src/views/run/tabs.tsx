import { useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { paths, request, urlOf, useListing, withQuery } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import { duration, number } from "../../format.js";
import { useParam } from "../../hooks.js";
import { Empty, Loaded } from "../../parts/loaded.js";
import { Badge } from "../../parts/state.js";
import { type Column, Table } from "../../parts/table.js";
import { Time } from "../../parts/text.js";
import { indented } from "./json.js";

export interface NodeProps {
  readonly run: Api["Run"];
  readonly node: Api["RunNode"];
}

const shownBytes = 256 * 1024;

const endColumns: Column<Pick<Api["Member"], "attempts" | "terminated_at" | "duration_ms" | "error">>[] = [
  { title: "Attempts", kind: "number", cell: ({ attempts }) => attempts },
  { title: "Ended", cell: ({ terminated_at }) => terminated_at && <Time at={terminated_at} /> },
  { title: "Took", kind: "number", cell: ({ duration_ms }) => duration_ms !== undefined && duration(duration_ms) },
  { title: "Error", kind: "wide", cell: ({ error }) => error && <span className="error">{error}</span> },
];

export function Attempts({ run, node }: NodeProps) {
  const path = paths.node(run, node.node);
  const columns: Column<Api["Outcome"]>[] = [
    {
      title: "Task",
      cell: ({ rerun }) => (
        <Link href={withQuery(path, { rerun })}>{rerun === 0 ? "First run" : `Rerun ${rerun}`}</Link>
      ),
    },
    {
      title: "Outcome",
      cell: ({ status, marked, reused }) => (
        <span className="inline">
          <Badge state={status} />
          {marked ? "marked" : reused && "kept"}
        </span>
      ),
    },
    ...endColumns,
    { title: "Asked by", cell: ({ asked_by, asked_for }) => asked_by && `${asked_by}, ${asked_for}` },
  ];
  const empty = (
    <Empty title="No outcome yet">Each task is listed here when it ends. The log shows the attempts so far.</Empty>
  );
  return (
    <Table
      label="Attempts"
      listing={useListing<Api["Outcome"]>(`${path}/history`)}
      columns={columns}
      keyOf={({ rerun }) => rerun}
      empty={empty}
    />
  );
}

export function Members({ run, node }: NodeProps) {
  const path = paths.node(run, node.node);
  const [state, setState] = useParam("members");
  const columns: Column<Api["Member"]>[] = [
    { title: "Member", cell: ({ member }) => <Link href={withQuery(path, { member })}>Member {member}</Link> },
    { title: "State", cell: (member) => <Badge state={member.state} /> },
    ...endColumns,
  ];
  const empty = state ? (
    <Empty title={`No member is ${state}`}>Choose another state.</Empty>
  ) : (
    <Empty title="No member">The node has not started, or its list was empty.</Empty>
  );
  return (
    <>
      <div className="toolbar">
        <select aria-label="Members to show" value={state} onChange={({ target }) => setState(target.value)}>
          <option value="">All members</option>
          {["failed", "running", "waiting", "queued", "succeeded"].map((each) => (
            <option key={each} value={each}>
              Only {each}
            </option>
          ))}
        </select>
        {node.members && (
          <span className="muted">{`${number(node.members.ended)} of ${number(node.members.total)} have ended`}</span>
        )}
      </div>
      <Table
        label="Members"
        listing={useListing<Api["Member"]>(`${path}/members`, { state })}
        columns={columns}
        keyOf={({ member }) => member}
        empty={empty}
      />
    </>
  );
}

function WholeOutput({ path }: { readonly path: string }) {
  async function read(): Promise<string | null> {
    const response = await request(urlOf(path));
    const text =
      Number(response.headers.get("content-length")) > shownBytes
        ? await response.body?.cancel()
        : await response.text();
    return text === undefined || text.length > shownBytes ? null : indented(text);
  }
  return (
    <Loaded result={useQuery({ queryKey: [path], queryFn: read })}>
      {(text) => (
        <>
          <div className="toolbar">
            {text === null && <span>This output is too large to show here.</span>}
            <a href={urlOf(path)} download="output.json" className="button">
              Download
            </a>
          </div>
          {text !== null && (
            <pre className="output" tabIndex={0}>
              {text}
            </pre>
          )}
        </>
      )}
    </Loaded>
  );
}

export function Output({ run, node }: NodeProps) {
  if (node.state !== "succeeded") return <Empty title="No output">A node has one once it has succeeded.</Empty>;
  return <WholeOutput path={`${paths.node(run, node.node)}/output`} />;
}
