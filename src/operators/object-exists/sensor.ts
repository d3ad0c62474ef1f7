// The `object_exists` operator. Each call checks once. Between checks the task waits, and holds no slot.
import { formatTime } from "../../model/duration.js";
import { codeOf, messageOf, TaskError } from "../../model/errors.js";
import { markOfSighting } from "../../model/found.js";
import { jsonObject, jsonOf } from "../../model/json.js";
import type { ObjectExistsParams } from "../../model/params.js";
import type { Attempt, Ending } from "../../model/task.js";
import type { Clock, Environment, Sighting } from "../../model/world.js";
import { withDeadline } from "../deadline.js";
import { transient } from "../output.js";
import { lookAtFile } from "./file.js";
import { mayPass, taskErrorIn } from "./passing.js";
import type { Look, Looker } from "./sighting.js";

const lookLimitMs = 60_000;
/** The time limit of a check that a person waits for, and how long a silent bucket is then skipped. */
const [lookAgainLimitMs, unreachableMs] = [10_000, 30_000];
/** Keeps an interval of `0s` from spinning. */
const shortestIntervalMs = 50;

/** Each cloud's client is loaded by the first check that needs it. */
const clouds: Readonly<Record<string, (env: Environment) => Promise<Looker>>> = {
  "s3:": async (env) => (await import("./s3.js")).s3Looker(env),
  "gs:": async (env) => (await import("./gcs.js")).gcsLooker(env),
  "az:": async (env) => (await import("./azure.js")).azureLooker(env),
};

export class Sensor {
  private readonly lookers = new Map<string, Promise<Looker>>();
  /** When a check of each bucket last failed. */
  private readonly failedAtMs = new Map<string, number>();
  /** The protocols of the object stores that have answered a check. */
  private readonly answered = new Set<string>();

  constructor(
    private readonly clock: Clock,
    private readonly env: Environment,
  ) {}

  async run(attempt: Attempt<ObjectExistsParams>): Promise<Ending> {
    const { url, interval, timeout } = attempt.params;
    if (!URL.canParse(url)) throw new TaskError(`${url} is not a URL; write file:///absolute/path or s3://bucket/key`);
    const parsed = new URL(url);
    const look = await this.lookerFor(parsed);
    const isOutOfTime = (): boolean => this.clock.now() - attempt.firstStartedAtMs >= timeout.ms;
    const againMs = Math.max(interval.ms, shortestIntervalMs);
    const afterOutage = (why: string): Ending =>
      isOutOfTime()
        ? transient(`cannot look at ${url}: ${why}`)
        : { kind: "not_yet", againMs, reason: `${url} to appear (the last look failed: ${why})` };
    let found: Sighting | undefined | "timeout";
    try {
      found = await withDeadline(this.clock, lookLimitMs, attempt.signal, (signal) => look(parsed, signal));
    } catch (error) {
      const unusable = taskErrorIn(error);
      if (unusable) throw unusable;
      const why = messageOf(error) || (codeOf((error as Error).cause) ?? "no answer");
      if (mayPass(error, this.answered.has(parsed.protocol))) return afterOutage(why);
      return transient(`cannot look at ${url}: ${why}`);
    }
    if (found === "timeout") return afterOutage(`no answer in ${lookLimitMs / 1000} s`);
    this.answered.add(parsed.protocol);
    if (found) {
      const output = jsonObject([
        ["last_modified", jsonOf(formatTime(found.modifiedMs))],
        ["size", jsonOf(found.size)],
        ["url", jsonOf(url)],
      ]);
      return { kind: "succeeded", output, trace: { accesses: [], objects: { [url]: markOfSighting(found) } } };
    }
    if (isOutOfTime()) throw new TaskError(`${url} did not appear within ${timeout.text}`);
    return { kind: "not_yet", againMs, reason: `${url} to appear` };
  }

  /** Returns the current metadata of an object that a task found, or undefined if it is gone or unreachable. */
  async lookAgain(url: string): Promise<Sighting | undefined> {
    const parsed = new URL(url);
    const bucket = parsed.protocol + parsed.host;
    if (this.clock.now() - (this.failedAtMs.get(bucket) ?? -Infinity) < unreachableMs) return undefined;
    const look = async (signal: AbortSignal) => (await this.lookerFor(parsed))(parsed, signal);
    const found = await withDeadline(this.clock, lookAgainLimitMs, new AbortController().signal, look).catch(
      // One forbidden object does not mean that the bucket is unreachable.
      (error) =>
        parsed.protocol === "file:" || /status 4\d\d/.test(messageOf(error)) ? undefined : ("timeout" as const),
    );
    if (found !== "timeout") return found;
    this.failedAtMs.set(bucket, this.clock.now());
    return undefined;
  }

  async close(): Promise<void> {
    for (const looker of this.lookers.values()) (await looker).close();
  }

  private async lookerFor({ protocol }: URL): Promise<Look> {
    if (protocol === "file:") return lookAtFile;
    const looker = this.lookers.get(protocol) ?? clouds[protocol]?.(this.env);
    if (!looker) throw new TaskError(`object_exists takes file://, s3://, gs:// and az:// URLs, not ${protocol}//`);
    this.lookers.set(protocol, looker);
    return (await looker).look;
  }
}
