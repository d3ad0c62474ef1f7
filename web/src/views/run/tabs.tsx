// The Attempts, Members and Output tabs of a node.
import { useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { paths, request, urlOf, useListing, withQuery } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import { Download } from "../../components/download.js";
import { Empty, Loaded } from "../../components/loaded.js";
import { Badge, stateOfTask } from "../../components/state.js";
import { type Column, Table } from "../../components/table.js";
import { Time } from "../../components/text.js";
import { duration, localTime, number, taskLabel } from "../../format.js";
import { useParam } from "../../hooks.js";
import { indented } from "./json.js";

export interface NodeProps {
  readonly run: Api["Run"];
  readonly node: Api["RunNode"];
}

const shownBytes = 256 * 1024;

const endColumns: Column<Partial<Api["Outcome"]>>[] = [
  { title: "Attempts", kind: "number", cell: ({ attempts }) => attempts },
  { title: "Ended", cell: ({ terminated_at }) => terminated_at && <Time at={terminated_at} /> },
  { title: "Took", kind: "number", cell: ({ duration_ms }) => duration_ms !== undefined && duration(duration_ms) },
  {
    title: "Reason",
    kind: "wide",
    cell: ({ error, skip_reason }) => (error ?? skip_reason) && <span className="error">{error ?? skip_reason}</span>,
  },
];

export function Attempts({ run, node }: NodeProps) {
  const path = paths.node(run, node.node);
  const columns: Column<Api["Outcome"]>[] = [
    {
      title: "Task",
      cell: ({ rerun }) => <Link href={withQuery(path, { rerun })}>{taskLabel(rerun)}</Link>,
    },
    {
      title: "Outcome",
      cell: ({ status, marked, reused, skipped, accepted }) => (
        <span className="inline">
          <Badge state={skipped ? "skipped" : status} />
          {marked ? "marked" : reused && "reused"}
          {accepted && <span>accepted by {[...new Set(accepted.map(({ by }) => by))].join(", ")}</span>}
        </span>
      ),
    },
    ...endColumns,
    {
      title: "Output",
      cell: ({ rerun, status, skipped }) =>
        status === "succeeded" &&
        !skipped && (
          <Link
            href={withQuery(path, { tab: "output", outcome: rerun })}
            aria-label={`Output of ${taskLabel(rerun).toLowerCase()}`}
          >
            Output
          </Link>
        ),
    },
    { title: "Requested by", cell: ({ asked_by, asked_for }) => asked_by && `${asked_by}, ${asked_for}` },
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

const memberStates = ["failed", "running", "scheduled", "pending", "succeeded", "cancelled"] as const;

export function Members({ run, node }: NodeProps) {
  const path = paths.node(run, node.node);
  const [chosen, setState] = useParam("members");
  const state = memberStates.find((each) => each === chosen);
  const columns: Column<Api["Member"]>[] = [
    { title: "Member", cell: ({ member }) => <Link href={withQuery(path, { member })}>Member {member}</Link> },
    {
      title: "Item",
      cell: ({ item }) =>
        item && (
          <code className="item" title={item}>
            {item}
          </code>
        ),
    },
    { title: "State", cell: (member) => <Badge state={stateOfTask(member.state)} /> },
    ...endColumns,
  ];
  const empty = state ? (
    <Empty title={`No member is ${stateOfTask(state)}`}>Choose another state.</Empty>
  ) : (
    <Empty title="No member">The node has not started, or its list was empty.</Empty>
  );
  return (
    <>
      <div className="toolbar">
        <select aria-label="Members to show" value={state ?? ""} onChange={({ target }) => setState(target.value)}>
          <option value="">All members</option>
          {memberStates.map((each) => (
            <option key={each} value={each}>
              Only {stateOfTask(each)}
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

function WholeOutput({ path, rerun }: { readonly path: string; readonly rerun: string }) {
  async function read(): Promise<string | null> {
    const response = await request(urlOf(path, { rerun }));
    const text =
      Number(response.headers.get("content-length")) > shownBytes
        ? await response.body?.cancel()
        : await response.text();
    return text === undefined || text.length > shownBytes ? null : indented(text);
  }
  return (
    <Loaded result={useQuery({ queryKey: [path, { rerun }], queryFn: read })}>
      {(text) => (
        <>
          <div className="toolbar">
            {text === null && <span>This output is too large to show here.</span>}
            <Download url={urlOf(path, { rerun })} name="output.json" />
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
  const path = paths.node(run, node.node);
  const [chosen, choose] = useParam("outcome");
  const outcomes = useListing<Api["Outcome"]>(`${path}/history`).data ?? [];
  const succeeded = outcomes.filter(({ status, skipped }) => status === "succeeded" && !skipped);
  const hasOwn = node.state === "succeeded" || node.last_good !== undefined;
  return (
    <>
      {(chosen !== "" || succeeded.length > (hasOwn ? 1 : 0)) && (
        <div className="toolbar">
          <select aria-label="Outcome" value={chosen} onChange={({ target }) => choose(target.value)}>
            <option value="">{node.last_good ? "Last good output" : "Current output"}</option>
            {succeeded.map(({ rerun, terminated_at }) => (
              <option key={rerun} value={rerun}>
                {taskLabel(rerun)}, {localTime(terminated_at)}
              </option>
            ))}
          </select>
        </div>
      )}
      {node.last_good && chosen === "" && (
        <p className="muted">
          This is the last good output, from <Time at={node.last_good.terminated_at} />.
        </p>
      )}
      {hasOwn || chosen !== "" ? (
        <WholeOutput path={`${path}/output`} rerun={chosen} />
      ) : (
        <Empty title="No output">
          {node.state === "skipped" ? "The node was skipped." : "A node has an output once it has succeeded."}
        </Empty>
      )}
    </>
  );
}
