import { expect } from "vitest";

/** Returns the reasons that `plan` lists, by `NODE`, or by `DAY NODE` where there are partitions. */
export async function planned(project, flags = "", options = undefined) {
  const { stdout, stderr, exit } = await project.freshet(`plan ${project.file} --json ${flags}`.trim(), options);
  expect(exit, stderr).toBe(0);
  const rows = stdout.split("\n").flatMap((line) => (line ? JSON.parse(line) : []));
  const labelOf = ({ partition, node }) => (partition === "none" ? node : `${Number(partition.slice(-2))} ${node}`);
  return Object.fromEntries(rows.map((row) => [labelOf(row), row.reason]));
}

export async function runStale(project, flags = "", options = undefined) {
  const { stdout, stderr, exit } = await project.run(`--stale ${flags}`.trim(), options);
  expect(exit, stdout + stderr).toBe(0);
}

export function writeAll(project, files) {
  for (const [name, text] of Object.entries(files)) project.write(name, text, text.startsWith("#!") ? 0o755 : 0o644);
}

export const days = (from, to) => `--from 2026-09-0${from} --to 2026-09-0${to}`;

export async function track(project, ...files) {
  await project.spawn("git", ["init", "-q"]).ended;
  expect(await project.spawn("git", ["add", ...files]).ended).toMatchObject({ exit: 0 });
}
