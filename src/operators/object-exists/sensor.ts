// One look for each call. Between looks the task waits in its claim, and holds no slot.
import { formatTime } from "../../model/duration.js";
import { codeOf, messageOf, TaskError } from "../../model/errors.js";
import { jsonObject, jsonOf } from "../../model/json.js";
import type { ObjectExistsParams } from "../../model/params.js";
import type { Attempt, Ending } from "../../model/task.js";
import type { Clock, Environment } from "../../model/world.js";
import { withDeadline } from "../deadline.js";
import { transient } from "../output.js";
import { lookAtFile } from "./file.js";
import type { s3Looker } from "./s3.js";
import type { Look, Sighting } from "./sighting.js";

const lookLimitMs = 60_000;
/** So that an interval of `0s` does not spin. */
const shortestIntervalMs = 50;

export class Sensor {
  private s3: Promise<ReturnType<typeof s3Looker>> | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly env: Environment,
  ) {}

  async run(attempt: Attempt<ObjectExistsParams>): Promise<Ending> {
    const { url, interval, timeout } = attempt.params;
    if (!URL.canParse(url)) throw new TaskError(`${url} is not a URL; write file:///absolute/path or s3://bucket/key`);
    const parsed = new URL(url);
    const look = await this.lookerFor(parsed);
    let found: Sighting | undefined | "timeout";
    try {
      found = await withDeadline(this.clock, lookLimitMs, attempt.signal, (signal) => look(parsed, signal));
    } catch (error) {
      if (error instanceof TaskError) throw error;
      return transient(`cannot look at ${url}: ${messageOf(error) || codeOf((error as Error).cause)}`);
    }
    if (found === "timeout") return transient(`cannot look at ${url}: no answer in ${lookLimitMs / 1000} s`);
    if (found) {
      const output = jsonObject([
        ["last_modified", jsonOf(formatTime(found.modifiedMs))],
        ["size", jsonOf(found.size)],
        ["url", jsonOf(url)],
      ]);
      return { kind: "succeeded", output };
    }
    if (this.clock.now() - attempt.firstStartedAtMs >= timeout.ms) {
      throw new TaskError(`${url} did not appear within ${timeout.text}`);
    }
    return { kind: "not_yet", againMs: Math.max(interval.ms, shortestIntervalMs), reason: `${url} to appear` };
  }

  async close(): Promise<void> {
    await (await this.s3)?.close();
  }

  private async lookerFor({ protocol }: URL): Promise<Look> {
    if (protocol === "file:") return lookAtFile;
    if (protocol !== "s3:") throw new TaskError(`object_exists takes file:// and s3:// URLs, not ${protocol}//`);
    this.s3 ??= import("./s3.js").then(({ s3Looker }) => s3Looker(this.env));
    return (await this.s3).look;
  }
}
