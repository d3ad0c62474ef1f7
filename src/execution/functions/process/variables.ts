// Finds environment variables that a script sets, as dotenv does. The worker needs them to mask their secrets.

/** A check costs as much as a small task, so a flood of lines or tasks gets one only every few milliseconds. */
const [checksMax, refillMs] = [200, 5];

const known = new Map(Object.entries(process.env));
let [checksLeft, checkedAtMs] = [checksMax, 0];

/** Returns the variables that are new or changed since the last check. */
export function newVariables(isNeeded: boolean): [string, string][] {
  const nowMs = performance.now();
  checksLeft = Math.min(checksMax, checksLeft + (nowMs - checkedAtMs) / refillMs);
  checkedAtMs = nowMs;
  if (checksLeft < 1 && !isNeeded) return [];
  checksLeft = Math.max(0, checksLeft - 1);
  const changed: [string, string][] = [];
  for (const [name, value = ""] of Object.entries(process.env)) {
    if (known.get(name) !== value) changed.push([name, value]);
    known.set(name, value);
  }
  return changed;
}
