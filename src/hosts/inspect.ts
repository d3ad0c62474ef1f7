// From a script to its definitions. Its code runs in a host, where it can neither end nor hold up the command.
import { encodeBundle } from "../definition/bundle.js";
import { bundleScript } from "../definition/bundler.js";
import type { Definition } from "../definition/definition.js";
import { DefinitionError, type Fault, type Finding } from "../definition/faults.js";
import { warningsOf } from "../definition/header.js";
import { isInstalled } from "../definition/packages.js";
import { asScriptFinding, checkScript, type ScriptDocument, scriptDefinition } from "../definition/script.js";
import { Sources, sitesIn } from "../definition/sites.js";
import { UserError } from "../model/errors.js";
import type { Graph } from "../model/graph.js";
import { sha256 } from "../model/ids.js";
import { formatBytes, limits } from "../model/limits.js";
import type { Places } from "../model/records.js";
import { Secrets } from "../model/secrets.js";
import { quote } from "../model/text.js";
import type { Environment } from "../model/world.js";
import type { Hosts } from "./hosts.js";

/** A value from `process.env` becomes part of the definition, which the store keeps and shows. */
function leakedSecrets({ nodes }: ScriptDocument, graph: Graph, env: Environment): Finding[] {
  const secrets = Secrets.of(env, graph.secrets);
  return nodes.flatMap(({ name, body }, index) => {
    const variable = typeof body === "object" && secrets.nameIn(JSON.stringify(body));
    if (!variable) return [];
    const message = `node ${quote(String(name))}: its parameters hold the value of ${variable}, and would be stored with it`;
    return { path: ["node", index], message, hint: () => `write "{{ env.${variable} }}" in its place` };
  });
}

function twins(graphs: readonly Graph[], at: number): Finding[] {
  const name = graphs[at]?.name ?? "";
  if (graphs.findIndex((graph) => graph.name === name) === at) return [];
  return [{ path: ["graph", "name"], message: `an earlier graph is named ${quote(name)} too` }];
}

/** @throws DefinitionError with every fault of every graph in it. */
export async function inspectScript(
  file: string,
  places: Places,
  hosts: Hosts,
  env: Environment,
): Promise<Definition[]> {
  const child = await hosts.spawn(places.work);
  const bytes = encodeBundle(await bundleScript(file));
  if (bytes.length > limits.definitionBytes) {
    throw new UserError(
      `the bundle of ${file} is ${formatBytes(bytes.length)}, past the limit of ${formatBytes(limits.definitionBytes)}; ` +
        'keep large packages outside it, with "freshet": {"external": [NAME]} in package.json',
    );
  }
  const bundle = sha256(bytes);
  const host = await hosts.inspect({ bundle, places, read: async () => bytes }, child);
  const loaded = await host.loaded;
  const sources = new Sources(file);
  if ("failure" in loaded) {
    const { message, hint, stack } = loaded.failure;
    const site = sitesIn(stack).find(({ path }) => !isInstalled(path));
    throw new DefinitionError(file, [sources.faultAt(site, message, hint)]);
  }

  async function locate(graph: number, findings: readonly Finding[], severity: Fault["severity"]): Promise<Fault[]> {
    if (findings.length === 0) return [];
    const nodeOf = ({ path: [top, index] }: Finding): number =>
      top === "node" && typeof index === "number" ? index : -1;
    const stacks = await host.locate(graph, findings.map(nodeOf));
    const sites = new Map(findings.map((finding, position) => [finding, sitesIn(stacks[position] ?? "")[0]]));
    return sources.locate(findings, severity, (finding) => sites.get(finding));
  }

  const drafts = loaded.documents.map((text) => {
    const document = JSON.parse(text) as ScriptDocument;
    return { text, document, ...checkScript(document) };
  });
  const graphs = drafts.map(({ graph }) => graph);
  let faults: Fault[] = [];
  for (const [at, { document, graph, errors }] of drafts.entries()) {
    faults = faults.concat(
      await locate(at, [...errors, ...twins(graphs, at), ...leakedSecrets(document, graph, env)], "error"),
    );
  }
  if (faults.length > 0) throw new DefinitionError(file, faults);
  return drafts.map(({ text, graph }, at) => ({
    ...scriptDefinition(text, graph, bundle),
    bundle: bytes,
    warnings: () => locate(at, warningsOf(graph).map(asScriptFinding), "warning"),
  }));
}
