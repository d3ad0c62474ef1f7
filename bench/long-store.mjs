// Builds a store with a long history. All of it belongs to the graph g0, which is the worst case for that graph.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { freshet } from "./daemon-process.mjs";
import { countRows } from "./graphs.mjs";

export const nodes = 100;
const zones = ["UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata", "Australia/Sydney"];

export const hourFrom2020 = (count) => new Date(Date.UTC(2020, 0, 1, count)).toISOString().slice(0, 13);
export const hoursFrom2020 = (count) => ["--from", hourFrom2020(0), "--to", hourFrom2020(count - 1)];

export function writeTree(folder, name, header, size) {
  const node = (i) =>
    `[[node]]\nname = "n${i}"\nproduces = "${name}_${i}"\nconsumes = [${i > 0 ? `"${name}_${i >> 1}"` : ""}]\n` +
    'operator = "subprocess"\n[node.params]\nargv = ["true"]\n';
  writeFileSync(
    join(folder, `${name}.toml`),
    [`[graph]\nname = "${name}"\n${header}\n`, ...Array.from({ length: size }, (_, i) => node(i))].join("\n"),
  );
  return `${name}.toml`;
}

export function fillStore(folder, graphCount, runCount) {
  mkdirSync(folder);
  // Half a day away, so that nothing fires while the daemon is to be idle.
  const hourIn = (timeZone) =>
    new Date(Date.now() + 12 * 3_600_000).toLocaleString("en-GB", { timeZone, hour: "2-digit" });
  const files = Array.from({ length: graphCount }, (_, i) => {
    const zone = zones[i % zones.length];
    const kind = i === 0 ? "hourly" : "daily";
    return writeTree(
      folder,
      `g${i}`,
      `partition = "${kind}"\ntimezone = "${zone}"\nschedule = "${i % 60} ${hourIn(zone)} * * *"`,
      nodes,
    );
  });
  freshet(folder, "publish", ...files);
  freshet(folder, "mark", "g0", ...hoursFrom2020(runCount));
  const records = countRows(
    join(folder, "store", "freshet.db"),
    "SELECT count(*) FROM entries WHERE key LIKE 'swale.assets.%'",
  );
  if (records !== runCount * nodes) throw new Error(`the store has ${records} records`);
}
