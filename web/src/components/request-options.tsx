// Shows the options of a request, apart from its partitions.
import type { Api } from "../api/types.js";
import { listed } from "../format.js";
import { VarValues } from "./vars.js";

type Options = Pick<
  Api["Backfill"],
  "stale" | "retry_failed" | "all" | "only" | "rerun" | "vars" | "keys" | "key_count"
>;

/** Describes a backfill's mode in the words of the backfill dialog. */
export function modeOf({ all, stale, retry_failed: failed, rerun }: Options): string {
  if (all) return "Everything";
  const mode = stale ? "Whatever is not up to date" : failed ? "Missing and failed" : "Missing only";
  return rerun ? `${stale || failed ? mode : "What is missing"}, and ${rerun.join(", ")} again` : mode;
}

export function RequestOptions({
  of,
  notes = [],
}: {
  readonly of: Options;
  readonly notes?: readonly (string | false | undefined)[];
}) {
  const { only, vars, keys = [], key_count = keys.length } = of;
  const texts = [
    ...notes,
    only && `Only ${only.join(", ")}`,
    key_count > 0 && `${key_count === 1 ? "Key" : "Keys"} ${listed(keys, key_count)}`,
  ].filter(Boolean);
  return (
    (texts.length > 0 || vars) && (
      <div className="terms">
        {texts.length > 0 && <small>{texts.join(" · ")}</small>}
        <VarValues vars={vars} />
      </div>
    )
  );
}
