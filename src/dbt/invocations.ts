// The dbt calls of one task. Each call has a target folder of its own.
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { UserError } from "../model/errors.js";
import { someOf } from "../model/text.js";
import { settingsIn } from "./arguments.js";
import { selectorOf } from "./call.js";
import { type Manifest, type Resource, readManifest } from "./manifest.js";
import { callDbt } from "./process.js";
import { commonFlags, keepCompiled, keepParse, makeTarget } from "./program.js";
import { describe, idsBuiltIn, isBad, type Result, readResults, warns } from "./results.js";
import type { ProfileSecrets } from "./secrets.js";
import type { Builder } from "./shared-tables.js";

/** An error after which a retry may succeed. */
export class TransientError extends UserError {}

interface Called {
  readonly status: number;
  readonly manifest: Manifest | undefined;
  readonly results: readonly Result[];
}

export class Invocations implements Builder {
  /** For each target folder, whether it must be kept because a message names an SQL file in it. */
  private readonly targets = new Map<string, boolean>();

  constructor(
    private readonly args: readonly string[],
    private readonly secrets: ProfileSecrets,
  ) {}

  async call(args: readonly string[]): Promise<Called> {
    const target = makeTarget(".");
    this.targets.set(target, false);
    const { ending, tail } = await callDbt([...args, ...commonFlags(target)], this.secrets);
    // If dbt was killed, its files may be incomplete.
    if (typeof ending === "string") throw new UserError(`dbt was killed by ${ending}`);
    keepParse(".", target, this.secrets.secrets);
    if (ending !== 0 && /Could not set lock on file|database is locked/.test(tail)) {
      this.targets.set(target, tail.includes(target));
      throw new TransientError("another program has the warehouse's file open; close it, or give the node retries");
    }
    const file = join(target, "manifest.json");
    const manifest = existsSync(file) ? readManifest(file) : undefined;
    // Mask first: once a message is shortened, a secret that was cut in two cannot be found.
    const results = readResults(target, manifest).map((result) => ({
      ...result,
      message: this.secrets.secrets.mask(result.message ?? "") || null,
    }));
    this.targets.set(
      target,
      results.some((result) => isBad(result) || warns(result)),
    );
    return { status: ending, manifest, results };
  }

  async parse(): Promise<Manifest> {
    const { status, manifest } = await this.call(["parse", ...settingsIn(this.args)]);
    if (status !== 0 || !manifest) throw new UserError(`dbt exited with status ${status}`);
    return manifest;
  }

  async build(models: readonly Resource[]): Promise<void> {
    const ids = models.map(({ unique_id }) => unique_id);
    process.stderr.write(`building ${someOf(ids)} again first, for this partition\n`);
    const selection = ["--select", ...models.map(selectorOf), "--indirect-selection", "empty"];
    const { status, results } = await this.call(["build", ...selection, ...settingsIn(this.args)]);
    const built = new Set(idsBuiltIn(results));
    if (status === 0 && ids.every((id) => built.has(id))) return;
    const why = describe(results.filter(isBad)) ?? `dbt left some out, and exited with status ${status}`;
    throw new UserError(`cannot build ${someOf(ids)} again for this partition: ${why}`);
  }

  close(): void {
    for (const [target, namesSql] of this.targets) {
      if (namesSql) keepCompiled(".", target, this.secrets.secrets);
      else rmSync(target, { recursive: true, force: true });
    }
  }
}
