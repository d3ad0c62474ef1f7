// Which partitions the grid shows.
import { useState } from "react";
import { paths, useListing } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import { number, partitionLabel } from "../../format.js";
import { useParam } from "../../hooks.js";
import { Empty, Loaded } from "../../parts/loaded.js";
import { Legend } from "../../parts/state.js";
import { Section } from "../../parts/text.js";
import type { Range } from "./backfill.js";
import { Grid } from "./grid.js";

interface Props {
  readonly graph: Api["Graph"];
  readonly range: Range | undefined;
  readonly choose: ((range: Range) => void) | undefined;
}

const limit = 400;
/** If none of so many of the newest has a run, the grid opens where the runs are. */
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

export function Partitions({ graph, range, choose }: Props) {
  const path = `${paths.graph(graph.graph)}/partitions`;
  const [asked, setAsked] = useParam("until");
  const newest = useListing<Api["Partition"]>(path, { limit, until: "" });
  const [usual, setUsual] = useState<string>();
  if (newest.data && usual === undefined) {
    const isBare =
      newest.data.length > screenful && newest.data.slice(0, screenful).every(({ state }) => state === "missing");
    setUsual((isBare && graph.latest?.partition) || "");
  }
  const until = asked === "latest" ? "" : asked || (usual ?? "");
  const partitions = useListing<Api["Partition"]>(path, { limit, until });

  const grid = (columns: readonly Api["Partition"][]) => {
    if (columns.length === 0)
      return <Empty title="No partition here">Each appears once it has ended. Try a later time.</Empty>;
    if (graph.next) {
      return (
        <Empty title={`The grid shows up to ${number(graph.nodes.length)} nodes`}>
          Open a run from the overview, or use freshet status.
        </Empty>
      );
    }
    return (
      <Grid
        key={until}
        graph={graph}
        partitions={columns.toReversed()}
        earlier={partitions.more}
        range={range}
        choose={choose}
      />
    );
  };
  const aside = (
    <>
      <Legend states={graph.expired > 0 ? [...states, "expired"] : states} />
      {graph.partition !== "none" && <Until key={until} until={until} change={setAsked} />}
    </>
  );
  return (
    <Section title="Partitions" aside={aside}>
      <Loaded result={partitions}>{grid}</Loaded>
    </Section>
  );
}
