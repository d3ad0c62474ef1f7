// The controls that select which partitions the grid shows.
import { type ReactNode, useState } from "react";
import { timeOf } from "../../../../src/core/partitions/partition-keys.js";
import { type Listing, paths, useApi, useListing } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import { Empty, Loaded } from "../../components/loaded.js";
import { Legend } from "../../components/state.js";
import { Search, Section } from "../../components/text.js";
import { number, partitionLabel, plural } from "../../format.js";
import { useDebounced, useParam } from "../../hooks.js";
import type { Range } from "./backfill.js";
import { Grid } from "./grid.js";
import { keyRows, nodeRows, type Rows } from "./rows.js";

interface Props {
  readonly graph: Api["Graph"];
  readonly range: Range | undefined;
  readonly choose: ((range: Range) => void) | undefined;
}

const limit = 400;
/** If this many of the newest partitions have no run, the grid opens at the latest run. */
const screenful = 30;
const states = [
  "succeeded",
  "stale",
  "failed",
  "warning",
  "running",
  "waiting",
  "blocked",
  "cancelled",
  "skipped",
  "missing",
] as const;

const runStates = ["complete", "stale", "failed", "warning", "active", "cancelled", "missing"] as const;
const keysAtOnce = 200;

function Until({ until, change }: { readonly until: string; readonly change: (until: string) => void }) {
  const [typed, setTyped] = useState(partitionLabel(until));
  return (
    <form
      className="until"
      onSubmit={(event) => {
        event.preventDefault();
        change(typed.trim() || "latest");
      }}
    >
      <label className="until">
        Up to <input placeholder="latest" value={typed} onChange={({ target }) => setTyped(target.value)} />
      </label>
      {until !== "" && (
        <button type="button" onClick={() => change("latest")}>
          Latest
        </button>
      )}
    </form>
  );
}

type Key = Api["Keys"]["items"][number];

function KeyChoice({ path, listed = [] }: { readonly path: string; readonly listed: readonly Key[] | undefined }) {
  const [[key, setKey], [search, setSearch]] = [useParam("key"), useParam("q")];
  const { count, warning } = useApi<"Keys">(path, { limit: 1 }).data ?? {};
  const options = listed.slice(0, keysAtOnce);
  return (
    <>
      {warning && <p className="banner key-choice">{warning}</p>}
      <div className="actions key-choice">
        <select aria-label="Key" value={key} onChange={({ target }) => setKey(target.value)}>
          <option value="">All keys</option>
          {key !== "" && !options.some((each) => each.key === key) && <option value={key}>{key}</option>}
          {options.map((each) => (
            <option key={each.key} value={each.key}>
              {each.current ? each.key : `${each.key} (removed)`}
            </option>
          ))}
        </select>
        <Search label="Find a key" value={search} change={setSearch} />
        {count !== undefined && <span className="muted">{plural(count, "key")}</span>}
      </div>
    </>
  );
}

/** Shows the key controls, and calls `grid` with the partition keys that match the search. */
function WithKeys({
  graph,
  until,
  grid,
}: {
  readonly graph: string;
  readonly until: string;
  readonly grid: (keys: Listing<Key>, q: string) => ReactNode;
}) {
  const path = `${paths.graph(graph)}/keys`;
  const q = useDebounced(useParam("q")[0]);
  const keys = useListing<Key>(path, { q, until, limit: keysAtOnce });
  return (
    <>
      <KeyChoice path={path} listed={keys.data} />
      {grid(keys, q)}
    </>
  );
}

export function Partitions({ graph, range, choose }: Props) {
  const path = `${paths.graph(graph.graph)}/partitions`;
  const [asked, setAsked] = useParam("until");
  const [typedKey] = useParam("key");
  const key = graph.keyed ? typedKey : "";
  const newest = useListing<Api["Partition"]>(path, { limit, until: "", key });
  const [defaultUntil, setDefaultUntil] = useState<string>();
  if (newest.data && defaultUntil === undefined) {
    const hasNoRecentRuns =
      newest.data.length > screenful && newest.data.slice(0, screenful).every(({ state }) => state === "missing");
    setDefaultUntil((hasNoRecentRuns && timeOf(graph.latest?.partition ?? "")) || "");
  }
  const until = asked === "latest" ? "" : asked || (defaultUntil ?? "");
  const partitions = useListing<Api["Partition"]>(path, { limit, until, key });
  const isOfKeys = graph.keyed && key === "";

  const gridOf = (rows: Rows, q = "") => (
    <Loaded result={partitions}>
      {(columns) =>
        columns.length === 0 ? (
          <Empty title="No partition here">A partition appears once its period has ended. Try a later time.</Empty>
        ) : (
          <Grid
            key={[until, key, q].join()}
            rows={rows}
            partitions={columns.toReversed()}
            earlier={partitions.more}
            range={range}
            choose={choose}
          />
        )
      }
    </Loaded>
  );
  const ofNodes = graph.next ? (
    <Empty title={`The grid shows up to ${number(graph.nodes.length)} nodes`}>
      Open a run from the overview, or use freshet status.
    </Empty>
  ) : (
    gridOf(nodeRows(graph, key || undefined))
  );
  const ofKeys = (keys: Listing<Key>, q: string) => (
    <Loaded result={keys}>
      {(items) =>
        items.length === 0 ? (
          <Empty title={q ? "No key has that in its name" : "No key yet"}>
            {q ? "Try fewer letters." : `Its keys are the output of ${graph.keys_from}.`}
          </Empty>
        ) : (
          gridOf(
            keyRows(
              graph.graph,
              items.map((each) => each.key),
              asked,
              keys.more,
            ),
            q,
          )
        )
      }
    </Loaded>
  );
  const legend = isOfKeys ? runStates : states;
  const aside = (
    <>
      <Legend states={graph.expired > 0 ? [...legend, "expired"] : legend} />
      {graph.partition !== "none" && <Until key={until} until={until} change={setAsked} />}
    </>
  );
  return (
    <Section title="Partitions" aside={aside}>
      {graph.keyed ? <WithKeys graph={graph.graph} until={until} grid={isOfKeys ? ofKeys : () => ofNodes} /> : ofNodes}
    </Section>
  );
}
