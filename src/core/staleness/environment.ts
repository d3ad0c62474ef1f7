// Hashes the environment variables that a result depends on. Their values are never stored.
import { decodeText } from "../../util/encoding.js";
import { functionOf, type Graph, hasReferences, mentionedEnv, type Node } from "../graph/graph.js";
import { pairsOf } from "../graph/operators.js";
import type { Environment } from "../platform.js";
import type { Hashes } from "../records/records.js";
import { isSecretName, secretListing } from "../secrets/names.js";
import { withoutPasswords } from "../secrets/passwords.js";
import { envNamedIn } from "../templates/parse.js";
import { digest } from "./fingerprint.js";

/** Stands for the hash of a variable that is not set. */
export const unsetHash = "";

/** Returns the variables that a node puts into a header or variable with a secret's name. They are secrets too. */
export function usedAsSecrets({ params }: Node): string[] {
  return pairsOf(params).flatMap(([name, value]) => (isSecretName(name) ? envNamedIn(value) : []));
}

/** Matches the variables that describe a machine, a process or a log, and so say nothing of the data. */
const aboutProcess =
  /^(?:(?:FRESHET|SWALE|XDG|SSH|BASH|RUNNER|NPM|UV|CONDA|PYTHON|NODE_OPTIONS|GITHUB_(?:RUN|SHA|JOB|OUTPUT|ENV|STEP|WORKSPACE)|CI_(?:JOB|PIPELINE|COMMIT)).*|.*(?:_PROXY|LOG_?LEVEL)|CI|DEBUG|VERBOSE|HOME|USER|LOGNAME|E?UID|PATH|(?:OLD)?PWD|TMP(?:DIR)?|TEMP|HOSTNAME|SHELL|SHLVL|TERM|COLUMNS|(?:NO|FORCE)_COLOR|VIRTUAL_ENV|PPID|S?RANDOM|(?:EPOCH)?SECONDS|LINENO|IFS|OPTIND|PIPESTATUS|_)$/i;

/** Returns those of the variables that some code names that may affect its result. */
export const affectingResults = (names: Iterable<string>): string[] =>
  [...names].filter((name) => !aboutProcess.test(name));

const namesByNode = new WeakMap<Node, readonly string[]>();

/** Returns the variables that go into a node's fingerprint. `more` are those that its task reported. */
export function fingerprintedEnv(graph: Graph, node: Node, more?: readonly string[]): readonly string[] {
  const known = more ? undefined : namesByNode.get(node);
  if (known) return known;
  const inCode = functionOf(graph, node)?.variables;
  if (!more?.length && !inCode && node.readsEnv.length === 0 && !hasReferences(node)) return [];
  const read = affectingResults(inCode ?? []);
  const named = new Set([...mentionedEnv(node), ...node.readsEnv, ...read, ...(more ?? [])]);
  const secrets = named.size === 0 ? [] : [...graph.secrets, ...usedAsSecrets(node)];
  const isSecret = (name: string): boolean =>
    (secretListing(secrets, name) ?? (isSecretName(name) && "secret")) === "secret";
  const names = [...named].filter((name) => !isSecret(name) && !node.ignoreEnv.includes(name)).sort();
  if (!more) namesByNode.set(node, names);
  return names;
}

/** Hashes a file's content. In a file of variables, such as `prod.env`, secrets are left out. */
export function hashOfContent(path: string, bytes: Uint8Array): string {
  if (!path.endsWith(".env")) return digest(bytes);
  // Stored hashes cover the other lines as written, so this cannot use `parseEnvFile`. A NUL must not hide a name.
  const lines = decodeText(bytes).replaceAll("\0", "").split("\n");
  return digest(withoutPasswords(lines.filter((line) => !isSecretName(/(\w+) *=/.exec(line)?.[1] ?? "")).join("\n")));
}

export function hashEnv(names: readonly string[], env: Environment): Hashes | undefined {
  const hashOf = (name: string): string => {
    const value = Object.hasOwn(env, name) ? env[name] : undefined;
    return value === undefined ? unsetHash : digest(`${name}\0${withoutPasswords(value)}`);
  };
  return names.length === 0 ? undefined : Object.fromEntries(names.map((name) => [name, hashOf(name)]));
}
