// Finds environment variables that a script sets, as dotenv does. The worker needs them to mask their secrets.

/** A check costs as much as a small task, so a flood of lines or tasks gets one only every few milliseconds. */
const [looksMax, refillMs] = [200, 5];

const known = new Map(Object.entries(process.env));
let [looks, lookedAtMs] = [looksMax, 0];

/** Returns the variables that are new or changed since the last check. */
export function newVariables(isNeeded: boolean): [string, string][] {
  const nowMs = performance.now();
  looks = Math.min(looksMax, looks + (nowMs - lookedAtMs) / refillMs);
  lookedAtMs = nowMs;
  if (looks < 1 && !isNeeded) return [];
  looks = Math.max(0, looks - 1);
  const changed: [string, string][] = [];
  for (const [name, value = ""] of Object.entries(process.env)) {
    if (known.get(name) !== value) changed.push([name, value]);
    known.set(name, value);
  }
  return changed;
}
