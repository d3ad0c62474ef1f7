// A daily bulletin for each seismic network. Results go to out/, in the folder where you run it.
// The data is from the U.S. Geological Survey: see ../quakes/SOURCE.md.
//
//   freshet run graph.ts --from 2018-01-31 --to 2018-02-07                            # a run for each day and network
//   freshet status quakes_networks 2018-02-07=uu                                      # a quiet day is skipped
//   freshet plan graph.ts --partition 2018-02-01 --key ak --var min_mag=3             # only what uses the threshold
//   freshet run graph.ts --from 2018-01-31 --to 2018-02-07 --var min_mag=3 --stale    # out/sent.log does not grow
//
//   sort -+-> events -+-> depth --+-> bulletin -> notify
//         |           +-> strong -+
//         +-> other_events
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { graph } from "freshet";
import { readFeed } from "./feed.js";

function inOut(name: string): string {
  mkdirSync("out", { recursive: true });
  return `out/${name}`;
}

export default graph({
  name: "quakes_networks",
  partition: "daily",
  keys: ["ak", "ci", "hv", "mb", "nc", "nm", "nn", "pr", "se", "us", "uu", "uw"],
  schedule: "30 0 * * *",
  catchup: "1d",
  // A day's file may land, or grow, up to three days late.
  lookback: 3,
  vars: { landing: "../quakes/data", min_mag: 2.5 },
  defaults: { retries: 2, timeout: "1m" },
  owner: "seismology",
})
  .assets("sort", { produces: ["events", "other_events"] }, ({ partition, vars, skip }) => {
    const feed = readFeed(resolve(import.meta.dirname, vars.landing), partition.date);
    if (!feed) return skip("the day's file has not landed");
    const own = feed.filter(({ net }) => net === partition.by);
    const events = own.filter(({ type }) => type === "earthquake");
    if (own.length === 0) return skip(`${partition.by} reported nothing`);
    return { events, other_events: own.filter((event) => !events.includes(event)) };
  })
  .asset("depth", { consumes: ["events"] }, ({ inputs }) => Math.max(0, ...inputs.events.map(({ depthKm }) => depthKm)))
  .asset("strong", { consumes: ["events"] }, ({ inputs, vars }) =>
    inputs.events.filter(({ mag }) => mag >= vars.min_mag),
  )
  .asset("bulletin", { consumes: ["events", "depth", "strong"] }, ({ inputs, partition }) => {
    const file = inOut(`${partition.date}-${partition.by}.md`);
    const heading = `# Earthquakes: ${inputs.events.length}, down to ${inputs.depth} km\n\n`;
    writeFileSync(file, heading + inputs.strong.map(({ mag, place }) => `- M ${mag}, ${place}\n`).join(""));
    return file;
  })
  // These two stand in for a mail and a pager.
  .task("notify", { after: ["bulletin"], once: true, inBackfills: false, tags: ["mail"] }, ({ inputs }) =>
    appendFileSync(inOut("sent.log"), `${inputs.bulletin}\n`),
  )
  .task("page", { after: ["sort"], triggerRule: "one_failed", rearm: true }, ({ partition }) =>
    appendFileSync(inOut("pages.log"), `${partition.key} could not be read\n`),
  );
