import { Link } from "wouter";
import { paths, useApi } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import { Drawing } from "../../drawing/drawing.js";
import { duration, number, partitionLabel, plural } from "../../format.js";
import { keyOf } from "../../keyed.js";
import { Labels } from "../../parts/labels.js";
import { Empty, Loaded } from "../../parts/loaded.js";
import { Badge } from "../../parts/state.js";
import { Ago, Heading, RunLink, Section } from "../../parts/text.js";
import { stateOfAsset, stateOfCheck } from "./assets.js";
import { Plot } from "./plot.js";

type Detail = Api["Asset"];

function Plots({ graph, node, partitions }: Detail) {
  if (partitions.length === 0) {
    return (
      <Empty title="No partition is on record">
        It has not been made, or its runs have expired. Start a run or a backfill of{" "}
        <Link href={paths.graph(graph)}>{graph}</Link>.
      </Empty>
    );
  }
  const points = (read: (point: Detail["partitions"][number]) => number | undefined) =>
    partitions.map((point) => ({
      label: partitionLabel(point.partition),
      value: read(point),
      hasFailed: point.status !== "succeeded",
      href: paths.node({ graph, partition: point.partition }, node),
    }));
  const fields = [...new Set(partitions.toReversed().flatMap(({ numbers }) => Object.keys(numbers)))].slice(0, 11);
  return (
    <div className="plots">
      <Plot title="Duration" format={duration} points={points(({ duration_ms }) => duration_ms)} />
      {fields.map((field) => (
        <Plot
          key={field}
          title={field}
          format={number}
          points={points(({ numbers }) => (Object.hasOwn(numbers, field) ? numbers[field] : undefined))}
        />
      ))}
    </div>
  );
}

const keysOf = (count: number, first: string | undefined): string =>
  first === undefined ? plural(count, "key") : count > 1 ? `${first} and ${plural(count - 1, "other key")}` : first;

function Checks({ graph, partition, checks }: Detail) {
  return (
    <ul className="panel concerns">
      {checks.map((check) => (
        <li key={check.check}>
          <Badge state={stateOfCheck(check)} />
          <div>
            <strong>
              {partition ? (
                <Link href={paths.node({ graph, partition: check.partition ?? partition }, check.check)}>
                  {check.check}
                </Link>
              ) : (
                check.check
              )}
            </strong>
            {check.keys && <p>For {keysOf(check.keys, keyOf(check.partition ?? ""))}</p>}
            {check.error && <p>{check.error}</p>}
          </div>
          <span className="muted">
            {check.severity === "warn" ? "Only warns" : "A failure holds back what follows"}
          </span>
        </li>
      ))}
    </ul>
  );
}

function Facts({
  description,
  graph,
  node,
  partition,
  made_at,
  failed_partition,
  skipped_partition,
  fresh_within,
  fresh_until,
  freshness,
  worst_key,
  stale,
  owner,
  tags,
}: Detail) {
  return (
    <>
      {description && <span>{description}</span>}
      {partition && made_at && (
        <span>
          Made <Ago at={made_at} /> by <RunLink run={{ graph, partition }} node={node} />
        </span>
      )}
      {failed_partition && (
        <span>
          Failed in <RunLink run={{ graph, partition: failed_partition }} node={node} />
        </span>
      )}
      {skipped_partition && (
        <span>
          Skipped in <RunLink run={{ graph, partition: skipped_partition }} node={node} />
        </span>
      )}
      {stale && <span>Stale: {stale}</span>}
      {fresh_within && <span>Late after {fresh_within}</span>}
      {fresh_until && (
        <span>
          {freshness === "late" ? "Became late" : "Becomes late"} <Ago at={fresh_until} />
          {worst_key !== undefined && ` for ${worst_key}`}
        </span>
      )}
      <Labels of={{ owner, tags }} list="/assets" />
    </>
  );
}

export function Asset({ name }: { readonly name: string }) {
  const result = useApi<"Asset">(paths.asset(name));
  const { data } = result;
  const drawn = ({ asset, graph, upstream }: Detail["lineage"][number]) => ({
    id: asset,
    upstreams: upstream,
    label: asset,
    note: graph ?? "no graph makes it",
    href: graph && paths.asset(asset),
    isForeign: graph !== data?.graph,
  });
  return (
    <>
      <Heading
        title={name}
        above={[["/assets", "Assets"]]}
        beside={data && <Badge state={stateOfAsset(data)} />}
        below={data && <Facts {...data} />}
      />
      <Loaded result={result}>
        {(asset) => (
          <>
            <Section title="Lineage">
              <Drawing label="The assets before and after it" nodes={asset.lineage.map(drawn)} selected={name} />
            </Section>
            {asset.checks.length > 0 && (
              <Section title="Checks">
                <Checks {...asset} />
              </Section>
            )}
            <Section title="Over its last partitions">
              <Plots {...asset} />
            </Section>
          </>
        )}
      </Loaded>
    </>
  );
}
