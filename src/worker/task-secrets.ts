// Finds the secrets that a task can see, and keeps them out of its result.
import { addressOf } from "../model/alerts.js";
import { usedAsSecrets } from "../model/environment.js";
import { UserError } from "../model/errors.js";
import type { Graph, Node } from "../model/graph.js";
import { type Params, pairsOf } from "../model/params.js";
import type { Places } from "../model/records.js";
import { looksRandom } from "../model/secret/names.js";
import { Secrets } from "../model/secrets.js";
import type { Ending } from "../model/task.js";
import { envNamedIn, type Template } from "../model/template.js";
import type { Environment, World } from "../model/world.js";

/** The polling interval for a State key whose name holds a secret, and so cannot be stored for a watch. */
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

/** Adds the variables that hold a node's URL with a token in its path, since those are as good as passwords. */
function withAddresses(secrets: Secrets, { nodes }: Graph, env: Environment): Secrets {
  const names = new Set(nodes.flatMap(({ params }) => (params.operator === "http" ? envNamedIn(params.url) : [])));
  const urls = [...names].flatMap((name) => (env[name]?.includes("://") && looksRandom(env[name]) ? env[name] : []));
  return urls.reduce((all, url) => all.withAddress(url), secrets);
}

export class TaskSecrets {
  private readonly byGraph = new WeakMap<Graph, Secrets>();

  constructor(private readonly world: World) {}

  ofGraph(graph: Graph, { work, origin, dir }: Places): Secrets {
    const secrets = this.byGraph.get(graph) ?? this.inEnvironment(graph);
    this.byGraph.set(graph, secrets);
    return this.withFiles(this.withFiles(secrets, work), origin ?? dir);
  }

  private inEnvironment(graph: Graph): Secrets {
    const { env } = this.world;
    const used = Array.from(new Set(graph.nodes.flatMap(usedAsSecrets)), (name) => [name, env[name]] as const);
    const secrets = Secrets.of(env, graph.secrets).with(used, { areSecret: true });
    return withAlerts(withAddresses(secrets, graph, env), graph, env);
  }

  private withFiles(secrets: Secrets, folder: string): Secrets {
    return secrets.with(this.world.dotenvIn?.(folder) ?? []);
  }

  /** Adds the secrets in a node's own folder, variables, headers and URL. */
  ofTask(ofGraph: Secrets, { params: written, cwd: ownFolder }: Node, params: Params, cwd: string): Secrets {
    const inFolder = ownFolder ? this.withFiles(ofGraph, cwd) : ofGraph;
    const hidesUrl = written.operator === "http" && envNamedIn(written.url).length > 0;
    const secrets = hidesUrl && params.operator === "http" ? inFolder.withAddress(params.url) : inFolder;
    const templates = new Map<string, Template>(pairsOf(written));
    if (templates.size === 0) return secrets;
    return secrets.with(pairsOf(params), { isStored: (name) => envNamedIn(templates.get(name) ?? []).length === 0 });
  }
}

/** Masks the secrets in a result. An output is never altered, so a task whose output holds a secret fails. */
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
