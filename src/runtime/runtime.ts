// Loads graph files and executes tasks. The launcher, runners and operators each start when first needed.
import { dirname, resolve } from "node:path";
import { type Definition, isScript } from "../definition/definition.js";
import { readGraphFile } from "../definition/file.js";
import type { StationOptions } from "../engine/station.js";
import type { Hosts } from "../hosts/hosts.js";
import type { Post, PostResult } from "../model/alert-message.js";
import { UsageError } from "../model/errors.js";
import type { Places, Presentation } from "../model/records.js";
import { type Attempt, type Ending, withTrace } from "../model/task.js";
import { clauses, didYouMean, quote, someOf } from "../model/text.js";
import type { Environment } from "../model/world.js";
import { Launcher } from "../operators/launcher/launcher.js";
import type { Operators } from "../operators/operators.js";
import type { Webhooks } from "../operators/webhook.js";
import type { StoreAddress } from "../store/location.js";
import { inheritable } from "../store/nats-address.js";
import { systemClock } from "../system/clock.js";
import { whereabouts } from "../system/processes.js";
import { version } from "../system/version.js";
import type { Lineage } from "./openlineage.js";

export interface RuntimeOptions {
  readonly env: Environment;
  /** Absent where no task will run. */
  readonly store?: StoreAddress | undefined;
  /** Lets tasks inherit the credentials of a NATS store. */
  readonly sharesCredentials?: boolean | undefined;
  /** Receives what a script prints outside any task, with secrets masked. */
  readonly onStray: (text: string) => void;
  /** Defaults to `onStray`. */
  readonly onWarning?: (message: string) => void;
}

export function placesOf(file: string): Places {
  return { dir: dirname(resolve(file)), work: process.cwd() };
}

/** Returns the definition called `name`, or all of them without a name. @throws UsageError */
export function graphsNamed(file: string, definitions: readonly Definition[], name: string | undefined): Definition[] {
  const picked = definitions.filter(({ graph }) => graph.name === (name ?? graph.name));
  if (picked.length > 0 || name === undefined) return picked;
  const names = definitions.map(({ graph }) => graph.name);
  throw new UsageError(
    clauses(`${file} has no graph ${quote(name)}`, didYouMean(name, names) ?? `it has ${someOf(names, 8)}`),
  );
}

/** Returns the only definition. @throws UsageError if there are several; `how` tells the user how to pick one. */
export function onlyGraph(file: string, definitions: readonly Definition[], how: string): Definition {
  const [first, second] = definitions;
  if (first && !second) return first;
  const names = definitions.map(({ graph }) => graph.name);
  throw new UsageError(`${file} has the graphs ${someOf(names, 8)}; pick one with ${how}`);
}

export class Runtime {
  private started: Launcher | undefined;
  private hosts: Promise<Hosts> | undefined;
  private operators: Promise<Operators> | undefined;
  private webhooks: Promise<Webhooks> | undefined;
  private lineage: Promise<Lineage | undefined> | undefined;

  constructor(private readonly options: RuntimeOptions) {}

  launcher(): Launcher {
    const { env, store, sharesCredentials } = this.options;
    const shared = sharesCredentials && store && "servers" in store ? store : undefined;
    // FRESHET_STORE is replaced, because its own value may hold a password.
    this.started ??= new Launcher({ ...inheritable(env, shared), ...(store && { FRESHET_STORE: store.location }) });
    return this.started;
  }

  /** Loads a graph file with its shipped files. @throws DefinitionError with all of the file's diagnostics. */
  async load(file: string): Promise<Definition[]> {
    const definitions = await this.read(file);
    if (definitions.every(({ graph }) => graph.files.length === 0)) return definitions;
    const { ship } = await import("./shipping.js");
    return Promise.all(
      definitions.map((definition) => (definition.graph.files.length > 0 ? ship(file, definition) : definition)),
    );
  }

  /** Returns the options that a worker in this process needs. */
  asWorker(role: Presentation["role"]): Pick<StationOptions, "execute" | "setDeadline" | "present"> {
    const launcher = this.launcher();
    const present = (): Presentation => ({ ...whereabouts(launcher.process), role });
    return { execute: this.execute, setDeadline: launcher.setDeadline, present };
  }

  private async read(file: string): Promise<Definition[]> {
    const bytes = readGraphFile(file);
    if (!isScript(file)) return [await (await import("../definition/toml.js")).parseDefinition(file, bytes)];
    this.launcher();
    const [{ inspectScript }, hosts] = await Promise.all([import("../hosts/inspect.js"), this.openHosts()]);
    return inspectScript(file, placesOf(file), hosts, this.options.env);
  }

  readonly execute = async (attempt: Attempt): Promise<Ending> => {
    const { script, params } = attempt;
    if (script && params.operator === "function") return (await this.openHosts()).run(attempt, script);
    const ending = await (await this.openOperators()).execute(attempt);
    return script && ending.kind === "succeeded" && ending.skips === undefined
      ? withTrace(await (await this.openHosts()).run(attempt, script, ending.output), ending.trace)
      : ending;
  };

  readonly post = async (post: Post): Promise<PostResult> => {
    this.webhooks ??= import("../operators/webhook.js").then(
      ({ Webhooks }) => new Webhooks(systemClock, this.options.env),
    );
    return (await this.webhooks).post(post);
  };

  /** Returns the run observer that sends lineage events, if a collector is configured. */
  async observer(): Promise<StationOptions["observer"]> {
    const { env, onStray, onWarning = (message) => onStray(`warning: ${message}\n`) } = this.options;
    if (!env.OPENLINEAGE_URL) return undefined;
    this.lineage ??= import("./openlineage.js").then(({ openLineage }) =>
      openLineage(env, version, this.post, onWarning),
    );
    return (await this.lineage)?.listener;
  }

  async close(): Promise<void> {
    await (await this.lineage)?.close();
    await (await this.webhooks)?.close();
    await (await this.operators)?.close();
    await (await this.hosts)?.close();
    await this.started?.close();
  }

  private openHosts(): Promise<Hosts> {
    const { store, onStray } = this.options;
    this.hosts ??= import("../hosts/hosts.js").then(
      ({ Hosts }) => new Hosts({ launcher: this.launcher(), store, onStray }),
    );
    return this.hosts;
  }

  private openOperators(): Promise<Operators> {
    const { store, env } = this.options;
    this.operators ??= import("../operators/operators.js").then(({ createOperators }) =>
      createOperators({ launcher: this.launcher(), clock: systemClock, store: store?.location ?? "" }, env),
    );
    return this.operators;
  }
}
