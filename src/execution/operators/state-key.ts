// The `state_key` operator. Each call checks once. Between checks the scheduler watches the State key.

import type { ParamsOf } from "../../core/graph/operators.js";
import type { Clock } from "../../core/platform.js";
import type { Attempt, AttemptResult } from "../../core/runs/task.js";
import { hashMetadata, metadataOfValue, nameOfStateKey } from "../../core/staleness/traced-files.js";
import { TaskError } from "../../util/errors.js";
import { jsonChild, jsonNull, tryCanonicalJson } from "../../util/json/text.js";

export async function checkStateKey(attempt: Attempt<ParamsOf<"state_key">>, clock: Clock): Promise<AttemptResult> {
  const { state, key, timeout } = attempt.params;
  const stateKey = { bucket: state.replace(".", "_"), key };
  const text = await attempt.readState(stateKey);
  if (text !== undefined) {
    // Another client may write a key with no content, as a flag.
    const output = text === "" ? jsonNull : tryCanonicalJson(text);
    if (output === undefined)
      throw new TaskError(`the value of ${key} in ${state} is not JSON; write it as JSON, and rerun`);
    if (output === "false" || (output.startsWith("{") && jsonChild(output, "approved") === "false"))
      throw new TaskError(`rejected by the value of ${key} in ${state}; to ask again, delete that and rerun`);
    const seen = { [nameOfStateKey(state, key)]: hashMetadata(metadataOfValue(text)) };
    // A State key whose name contains a secret is not stored.
    return {
      kind: "succeeded",
      output,
      trace: attempt.mask(key) === key ? { accesses: [], objects: seen } : undefined,
    };
  }
  const leftMs = attempt.firstStartedAtMs + timeout.ms - clock.now();
  if (leftMs <= 0) throw new TaskError(`${key} in ${state} got no value within ${timeout.text}`);
  return { kind: "not_yet", againMs: leftMs, reason: `${key} in ${state} to get a value`, wake: stateKey };
}
