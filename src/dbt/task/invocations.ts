// The dbt calls of one task. Each call has a target folder of its own.
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { UserError } from "../../util/errors.js";
import { someOf } from "../../util/text.js";
import { selectorOf } from "../import/command-line.js";
import { settingsIn } from "../project/arguments.js";
import { idsOf, type Manifest, type Resource, readManifest } from "../project/manifest.js";
import { commonFlags, createTarget, keepCompiled, saveParseCache } from "../project/program.js";
import type { ProfileSecrets } from "../project/secrets.js";
import { callDbt } from "./process.js";
import { type DbtResult, describeFailures, idsBuiltIn, isDbtWarning, isFailure, readResults } from "./results.js";
import type { TableBuilder } from "./shared-tables.js";

/** An error after which a retry may succeed. */
export class TransientError extends UserError {}

interface CallResult {
  readonly status: number;
  readonly manifest: Manifest | undefined;
  readonly results: readonly DbtResult[];
}

export class Invocations implements TableBuilder {
  /** For each target folder, whether it must be kept because a message names an SQL file in it. */
  private readonly targets = new Map<string, boolean>();

  constructor(
    private readonly args: readonly string[],
    private readonly secrets: ProfileSecrets,
  ) {}

  async call(args: readonly string[]): Promise<CallResult> {
    const target = createTarget(".");
    this.targets.set(target, false);
    const { status, tail } = await callDbt([...args, ...commonFlags(target)], this.secrets);
    // If dbt was killed, its files may be incomplete.
    if (typeof status === "string") throw new UserError(`dbt was killed by ${status}`);
    saveParseCache(".", target, this.secrets.secrets);
    if (status !== 0 && /Could not set lock on file|database is locked/.test(tail)) {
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
    const namesSql = results.some((result) => isFailure(result) || isDbtWarning(result));
    this.targets.set(target, namesSql);
    return { status, manifest, results };
  }

  async parse(): Promise<Manifest> {
    const { status, manifest } = await this.call(["parse", ...settingsIn(this.args)]);
    if (status !== 0 || !manifest) throw new UserError(`dbt exited with status ${status}`);
    return manifest;
  }

  async build(models: readonly Resource[]): Promise<void> {
    const ids = idsOf(models);
    process.stderr.write(`building ${someOf(ids)} again first, for this partition\n`);
    const selection = ["--select", ...models.map(selectorOf), "--indirect-selection", "empty"];
    const { status, results } = await this.call(["build", ...selection, ...settingsIn(this.args)]);
    const built = new Set(idsBuiltIn(results));
    if (status === 0 && ids.every((id) => built.has(id))) return;
    const why = describeFailures(results.filter(isFailure)) ?? `dbt left some out, and exited with status ${status}`;
    throw new UserError(`cannot build ${someOf(ids)} again for this partition: ${why}`);
  }

  close(): void {
    for (const [target, namesSql] of this.targets) {
      if (namesSql) keepCompiled(".", target, this.secrets.secrets);
      else rmSync(target, { recursive: true, force: true });
    }
  }
}
