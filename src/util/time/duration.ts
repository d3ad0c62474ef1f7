const unitMs = { ms: 1n, s: 1000n, m: 60_000n, h: 3_600_000n, d: 86_400_000n, w: 604_800_000n } as const;

/** The longest duration. Longer ones are cut to it, so that now plus a duration is always a valid date. */
export const durationYears = 1000;
const longestMs = BigInt(durationYears) * 365n * unitMs.d;
const longestWrittenMs = (2n ** 64n - 1n) * unitMs.s;

export const durationPattern = /^(?:\d+(?:\.\d+)?(?:ms|[smhdw]) ?)+$/;

/** Parses `90s`, `1h30m`, `1.5h` or `500ms` into milliseconds. Units are lower case, since `5M` could mean months. */
export function parseDuration(text: string): number | undefined {
  if (text.length > 200 || !durationPattern.test(text)) return undefined;
  let total = 0n;
  for (const [, whole, fraction = "", unit] of text.matchAll(/(\d+)(?:\.(\d+))?(ms|[smhdw])/g)) {
    total += (BigInt(`${whole}${fraction}`) * unitMs[unit as keyof typeof unitMs]) / 10n ** BigInt(fraction.length);
  }
  if (total > longestWrittenMs) return undefined;
  return Number(total < longestMs ? total : longestMs);
}

/** Formats with at most two units: `850ms`, `2.4s`, `3m5s`, `2d4h`. */
export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 59_950) return `${Math.round(ms / 100) / 10}s`;
  const seconds = Math.round(ms / 1000);
  const pair = (large: number, largeUnit: string, small: number, smallUnit: string): string => {
    const rest = Math.floor((seconds % large) / small);
    return `${Math.floor(seconds / large)}${largeUnit}${rest > 0 ? `${rest}${smallUnit}` : ""}`;
  };
  if (seconds < 3600) return pair(60, "m", 1, "s");
  return seconds < 86_400 ? pair(3600, "h", 60, "m") : pair(86_400, "d", 3600, "h");
}

/** Formats as `2026-09-15T02:00:00Z`. */
export function formatTime(ms: number): string {
  return `${new Date(ms).toISOString().slice(0, -5)}Z`;
}

export const formatOptionalTime = (ms: number | undefined): string | undefined =>
  ms === undefined ? undefined : formatTime(ms);
