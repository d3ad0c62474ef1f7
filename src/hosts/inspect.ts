// Loads a script's definitions. The script runs in a function runner, where it cannot end or block the command.

import { encodeBundle } from "../definition/bundle.js";
import { bundleScript } from "../definition/bundler.js";
import type { Definition } from "../definition/definition.js";
import { DefinitionError, type Fault, type Finding, type Path, shownFindings } from "../definition/faults.js";
import { warningsOf } from "../definition/header.js";
import { isInstalled } from "../definition/packages.js";
import { PackageSources } from "../definition/reach/package-sources.js";
import { asScriptFinding, checkScript, type ScriptDocument, scriptDefinition } from "../definition/script.js";
import type { Capture } from "../definition/script-code.js";
import { Sources, sitesIn } from "../definition/sites.js";
import { UserError } from "../model/errors.js";
import type { Graph } from "../model/graph.js";
import { sha256 } from "../model/ids.js";
import { formatBytes, limits } from "../model/limits.js";
import type { Places } from "../model/records.js";
import { Secrets } from "../model/secrets.js";
import { quote } from "../model/text.js";
import type { Environment } from "../model/world.js";
import { dotenvIn } from "../system/dotenv.js";
import type { Hosts } from "./hosts.js";
import type { BuilderCall } from "./protocol.js";

const slowMs = 5000;

/** Reports secrets that the script copied from `process.env` into its definition, which is stored and shown. */
function leakedSecrets({ graph: options, nodes, alerts = [] }: ScriptDocument, secrets: Secrets): Finding[] {
  const leak = (path: Path, subject: string, part: unknown): Finding[] => {
    const variable = secrets.nameIn(JSON.stringify(part));
    if (!variable) return [];
    const hint = `write "{{ env.${variable} }}" in its place; if it is no secret, give the graph secrets: ["!${variable}"]`;
    return [
      {
        path,
        message: `${subject}: it holds the value of ${variable}, which would be stored with it`,
        hint: () => hint,
      },
    ];
  };
  if (!secrets.nameIn(JSON.stringify([options, nodes, alerts]))) return [];
  return [
    ...leak(["graph"], "the graph", [options]),
    ...nodes.flatMap((node, at) => leak(["node", at], `node ${quote(String(node.name))}`, node)),
    ...alerts.flatMap((alert, at) => leak(["alert", at], `alert ${at + 1}`, alert)),
  ];
}

/** Finds the `secrets` lists in a script's text, for a script that failed before it could declare them. */
const listedIn = (code: string): string[] =>
  [...code.matchAll(/\bsecrets: \[([^\]]*)\]/g)].flatMap(([, list]) => list?.match(/(?<=")\w+(?=")/g) ?? []);

function twins(graphs: readonly Graph[], at: number): Finding[] {
  const name = graphs[at]?.name ?? "";
  if (graphs.findIndex((graph) => graph.name === name) === at) return [];
  return [{ path: ["graph", "name"], message: `an earlier graph is named ${quote(name)} too` }];
}

/** Bundles and runs a script, and returns its graphs. @throws DefinitionError with the diagnostics of all graphs. */
export async function inspectScript(
  file: string,
  places: Places,
  hosts: Hosts,
  env: Environment,
): Promise<Definition[]> {
  const child = await hosts.spawn(places.work);
  const packages = new PackageSources();
  const built = await bundleScript(file, packages);
  const bytes = encodeBundle(built);
  if (bytes.length > limits.definitionBytes) {
    throw new UserError(
      `the bundle of ${file} is ${formatBytes(bytes.length)}, past the limit of ${formatBytes(limits.definitionBytes)}; ` +
        'keep large packages outside it, with "freshet": {"external": [NAME]} in package.json',
    );
  }
  const bundle = sha256(bytes);
  const { host, storedText } = await hosts.inspect({ bundle, places, read: async () => bytes }, child);
  // The analyser loads while the runner does.
  const analyser = import("../definition/script-code.js");
  const slow = setTimeout(
    () => hosts.options.onStray(`${file} is still loading; its top-level code has not finished\n`),
    slowMs,
  );
  const loaded = await host.loaded.finally(() => clearTimeout(slow));
  const sources = new Sources(file);
  const secretsOf = (listed: readonly string[]): Secrets =>
    Secrets.of(env, listed).with(dotenvIn(places.work)).with(dotenvIn(places.dir)).with(host.variables);
  if ("failure" in loaded) {
    const { message, hint, stack } = loaded.failure;
    const secrets = secretsOf(listedIn(built.code));
    host.strays.maskWith((text) => secrets.mask(text));
    host.strays.flush();
    const site = sitesIn(stack).find(({ path }) => !isInstalled(path));
    throw new DefinitionError(file, [sources.faultAt(site, secrets.mask(message), hint)]);
  }

  async function locate(graph: number, findings: readonly Finding[], severity: Fault["severity"]): Promise<Fault[]> {
    if (findings.length === 0) return [];
    const callOf = ({ path: [top, index] }: Finding): BuilderCall =>
      typeof index === "number" && (top === "node" || top === "source" || top === "alert") ? [`${top}s`, index] : null;
    const stacks = await host.locate(graph, findings.map(callOf));
    const sites = new Map(findings.map((finding, position) => [finding, sitesIn(stacks[position] ?? "")[0]]));
    return sources.locate(findings, severity, (finding) => sites.get(finding));
  }

  const drafts = loaded.documents.map((text) => {
    const document = JSON.parse(text) as ScriptDocument;
    return { text, document, ...checkScript(document) };
  });
  const graphs = drafts.map(({ graph }) => graph);
  const secrets = secretsOf(graphs.flatMap((graph) => graph.secrets));
  host.strays.maskWith((text) => secrets.mask(text));
  host.strays.flush();
  // A value that is also in the source, as a password like "postgres" may be, did not come from the variable.
  const unwritten = secrets.absentFrom(built.code);
  let faults: Fault[] = [];
  for (const [at, { document, errors }] of drafts.entries()) {
    faults = faults.concat(
      await locate(
        at,
        shownFindings([...errors, ...twins(graphs, at), ...leakedSecrets(document, unwritten)]),
        "error",
      ),
    );
  }
  if (faults.length > 0) throw new DefinitionError(file, faults);
  const made = drafts.map(({ document: { nodes }, graph }, at) => {
    const { texts: running = [], places = [] } = loaded.functions[at] ?? {};
    const texts = running.map(storedText);
    return nodes.map(({ kind, name }, index) => ({
      kind,
      name,
      text: texts[places[index] ?? -1],
      hasSchema: graph.nodes[index]?.hasSchema,
    }));
  });
  const declared = drafts.flatMap(({ document: { sources = [] } }) =>
    sources.map(({ name }) => ({ kind: "source", name, text: undefined })),
  );
  // Secrets are left out: their hashes would be stored, and rotating one must not count as an edit.
  const capture: Capture = async (graph, asked) =>
    (await host.capture(graph, asked)).map((text) => (text && secrets.nameIn(text) ? null : text));
  const codes = await (await analyser).scriptCodes(built, made, declared, packages, capture);
  return drafts.map(({ text, graph }, at) => ({
    ...scriptDefinition(text, graph, bundle, codes[at]),
    bundle: bytes,
    warnings: () => locate(at, warningsOf(graph).map(asScriptFinding), "warning"),
  }));
}
