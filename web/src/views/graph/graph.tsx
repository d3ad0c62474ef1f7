// The view of one graph.

import { useState } from "react";
import { Link } from "wouter";
import { weekdayNames } from "../../../../src/core/partitions/calendar.js";
import { paths, useApi, useListing } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import { Action } from "../../components/confirm.js";
import { Labels } from "../../components/labels.js";
import { Loaded } from "../../components/loaded.js";
import { modeOf, RequestOptions } from "../../components/request-options.js";
import { Heading, Section } from "../../components/text.js";
import { VarValues } from "../../components/vars.js";
import { Drawing, type DrawingNode } from "../../drawing/drawing.js";
import { plural, rangeLabel, timeLabel } from "../../format.js";
import { useMayWrite, useParam } from "../../hooks.js";
import { Progress } from "../backfills.js";
import { NextTick } from "../overview.js";
import { UpdateDialog } from "../run/update.js";
import { BackfillDialog, type Range } from "./backfill.js";
import { Partitions } from "./partitions.js";
import { PauseButton } from "./pause.js";
import { RunKeysDialog } from "./run-keys.js";

type Detail = Api["Graph"];

/** Returns drawing nodes for the source assets that these nodes read. */
export function sourcesOf(nodes: readonly Api["NodeOutline"][]): DrawingNode[] {
  const notes = new Map<string, string[]>();
  for (const { sources, source_options } of nodes)
    for (const [at, asset] of sources.entries())
      notes.set(asset, [...new Set([...(notes.get(asset) ?? ["source"]), ...(source_options?.[at] ?? [])])]);
  return Array.from(notes, ([asset, words]) => ({
    id: `source ${asset}`,
    upstreams: [],
    label: asset,
    note: words.join(" · "),
    href: paths.asset(asset),
    isForeign: true,
  }));
}

export const drawnUpstreams = ({ upstreams, sources }: Api["NodeOutline"]): string[] => [
  ...upstreams,
  ...sources.map((asset) => `source ${asset}`),
];

function drawn({ graph, latest, nodes }: Detail): DrawingNode[] {
  const own = nodes.map((each) => {
    const { node, asset, assets = [], checks, mapped, once, operator } = each;
    const inRun = latest && paths.node({ graph, ...latest }, node);
    const note = [
      checks ? "check" : operator.replace("_", " "),
      mapped ? "mapped" : [],
      once ? "once" : [],
      assets.length > 0 ? plural(assets.length, "asset") : [],
    ]
      .flat()
      .join(" · ");
    return { id: node, upstreams: drawnUpstreams(each), label: node, note, href: asset ? paths.asset(asset) : inRun };
  });
  return [...own, ...sourcesOf(nodes)];
}

function Facts({ graph }: { readonly graph: Detail }) {
  const { description, partition, timezone, schedule, node_count, keys_from, days, except, week_start } = graph;
  const calendar = days ? ` on ${days}` : week_start ? ` from ${weekdayNames[week_start]}` : "";
  return (
    <>
      {description && <span>{description}</span>}
      <span>{plural(node_count, "node")}</span>
      {partition !== "none" && <span>{`${partition}${calendar}, ${timezone}`}</span>}
      {except && <span title={except.map(timeLabel).join(", ")}>except {plural(except.length, "date")}</span>}
      {schedule && <code>{schedule}</code>}
      <span>
        {graph.next_firing && "Next "}
        <NextTick graph={graph} />
      </span>
      {keys_from && (
        <span>
          Keys from <Link href={paths.asset(keys_from)}>{keys_from}</Link>
        </span>
      )}
      <Labels of={graph} list="/" />
      <VarValues vars={graph.vars} />
    </>
  );
}

function ActiveBackfills({ graph }: { readonly graph: string }) {
  const backfills = useListing<Api["Backfill"]>("/backfills").data?.filter(
    (each) => each.graph === graph && each.state === "active",
  );
  return backfills?.map((backfill) => (
    <div key={backfill.backfill} className="panel under-way">
      <div>
        <Link href="/backfills">Backfill of {rangeLabel(backfill.from, backfill.to)}</Link>
        <RequestOptions of={backfill} notes={[modeOf(backfill)]} />
      </div>
      <Progress {...backfill} />
    </div>
  ));
}

export function Graph({ name }: { readonly name: string }) {
  const result = useApi<"Graph">(paths.graph(name));
  const [range, setRange] = useState<Range>();
  const { data } = result;
  const [key] = useParam("key");
  const keys = data?.keyed && key ? [key] : [];
  const isPublished = data?.definition !== undefined;
  const mayBackfill = useMayWrite() && isPublished && data.partition !== "none";
  return (
    <>
      <Heading title={name} above={[["/", "Graphs"]]} below={data && <Facts graph={data} />}>
        {isPublished && <PauseButton {...data} />}
        <Action label="Run…" isPrimary isOffered={isPublished && data.partition === "none"}>
          {(close) =>
            data?.keyed ? (
              <RunKeysDialog graph={data} keys={keys} close={close} />
            ) : (
              <UpdateDialog run={{ graph: name, partition: "none" }} close={close} />
            )
          }
        </Action>
        {mayBackfill && (
          <button type="button" className="primary" onClick={() => setRange({ from: "latest", to: "latest", keys })}>
            Backfill…
          </button>
        )}
      </Heading>
      <Loaded result={result}>
        {(graph) => (
          <>
            <Partitions graph={graph} range={range} choose={mayBackfill ? setRange : undefined} />
            <ActiveBackfills graph={name} />
            <Section title="Nodes">
              <Drawing label="The graph's nodes" nodes={drawn(graph)} />
            </Section>
          </>
        )}
      </Loaded>
      {range && data && <BackfillDialog graph={data} range={range} close={() => setRange(undefined)} />}
    </>
  );
}
