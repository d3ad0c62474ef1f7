// Which secrets a task may come by, and how its ending is kept free of them.
import { addressOf } from "../model/alerts.js";
import { usedAsSecrets } from "../model/environment.js";
import { UserError } from "../model/errors.js";
import type { Graph, Node } from "../model/graph.js";
import { type Params, pairsOf } from "../model/params.js";
import type { Places } from "../model/records.js";
import { Secrets } from "../model/secrets.js";
import type { Ending } from "../model/task.js";
import { envNamedIn, type Template } from "../model/template.js";
import type { Environment, World } from "../model/world.js";

/** How long a wait for a key of State rests between looks, where the key cannot be stored for a watch. */
const lookAgainMs = 5000;

function withAlerts(secrets: Secrets, { alerts }: Graph, env: Environment): Secrets {
  return alerts.reduce((all, alert) => {
    try {
      return envNamedIn(alert.url).length > 0 ? all.withAddress(addressOf(alert, env)) : all;
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      // This process lacks the variable, so its tasks do too.
      return all;
    }
  }, secrets);
}

export class TaskSecrets {
  private readonly byGraph = new WeakMap<Graph, { readonly files: readonly unknown[]; readonly secrets: Secrets }>();

  constructor(private readonly world: World) {}

  ofGraph(graph: Graph, { work, origin, dir }: Places): Secrets {
    const { env, dotenvIn } = this.world;
    const files = [dotenvIn?.(work), dotenvIn?.(origin ?? dir)];
    const known = this.byGraph.get(graph);
    if (known?.files.every((file, at) => file === files[at])) return known.secrets;
    const inFiles = [...new Set(files)].flatMap((file) => Object.entries(file ?? {}));
    const used = Array.from(new Set(graph.nodes.flatMap(usedAsSecrets)), (name) => [name, env[name]] as const);
    const secrets = withAlerts(
      Secrets.of(env, graph.secrets).with(inFiles).with(used, { areSecret: true }),
      graph,
      env,
    );
    this.byGraph.set(graph, { files, secrets });
    return secrets;
  }

  /** Adds what a node's own variables, headers and URL hold. */
  ofTask(ofGraph: Secrets, { params: written }: Node, params: Params): Secrets {
    const hidesUrl = written.operator === "http" && envNamedIn(written.url).length > 0;
    const secrets = hidesUrl && params.operator === "http" ? ofGraph.withAddress(params.url) : ofGraph;
    const templates = new Map<string, Template>(pairsOf(written));
    if (templates.size === 0) return secrets;
    return secrets.with(pairsOf(params), { isStored: (name) => envNamedIn(templates.get(name) ?? []).length === 0 });
  }
}

/** An output is never altered, so one that holds a secret fails. */
export function guarded(ending: Ending, secrets: Secrets): Ending {
  switch (ending.kind) {
    case "lost":
      return ending;
    case "failed":
      return { ...ending, error: secrets.maskError(ending.error) };
    case "not_yet": {
      const { wake, ...rest } = { ...ending, reason: secrets.maskError(ending.reason) };
      if (!wake) return rest;
      const isStorable = secrets.refusal(wake.key, "", "") === undefined;
      return isStorable ? { ...rest, wake } : { ...rest, againMs: Math.min(rest.againMs, lookAgainMs) };
    }
    case "succeeded": {
      if (ending.skips !== undefined) return { ...ending, skips: secrets.maskError(ending.skips) };
      const wayOut = "leave it out, and let dependents read the variable themselves";
      const error = secrets.refusal(ending.output, "its output", wayOut);
      return error ? { kind: "failed", error, cause: "final" } : ending;
    }
  }
}
