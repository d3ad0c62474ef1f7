// Imports a bundle and finds its graphs.
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { type BundleRuntime, runtimeKey, withoutAlias } from "../../../definition/typescript/bundle/bundle.js";
import { packageOf } from "../../../definition/typescript/bundle/packages.js";
import { countRunnerJob } from "../../../platform/heap.js";
import { errorCode, isOutOfDescriptors, messageOf, outOfDescriptors } from "../../../util/errors.js";
import { builderEvents, draftOf, type GraphDraft, sites } from "../draft.js";
import { framesOf, headline } from "../errors.js";
import type { LoadCommand, LoadFailure } from "../protocol.js";

/** How many builder calls record their position. Diagnostics for later nodes point at their graph. */
const sitesMax = 2000;

class NoGraphError extends Error {}

function sourceFile(dir: string, path: string): object {
  const filename = join(dir, path);
  const url = pathToFileURL(filename).href;
  const resolve = (specifier: string): string => createRequire(filename).resolve(specifier);
  const resolveUrl = (specifier: string): string =>
    /^(\.|\/|\w+:)/.test(specifier) ? new URL(specifier, url).href : pathToFileURL(resolve(specifier)).href;
  return {
    meta: { url, filename, dirname: dirname(filename), resolve: resolveUrl, main: false },
    resolve,
    load: () => createRequire(filename)(filename),
    requireFrom: createRequire,
  };
}

export function loadFailure(thrown: unknown): LoadFailure {
  const stack = framesOf(thrown).join("\n");
  if (thrown instanceof NoGraphError)
    return {
      message: thrown.message,
      stack: "",
      isFinal: true,
      hint: 'write export default graph({ name: "sales" }).asset(…)',
    };
  if (isOutOfDescriptors(thrown)) return { message: outOfDescriptors, stack };
  const isMissing = /MODULE_NOT_FOUND$/.test(errorCode(thrown) ?? "");
  const missing = isMissing && /^Cannot find (?:package|module) '([^./'][^']*)'/.exec(messageOf(thrown))?.[1];
  if (!missing) return { message: headline(thrown), stack };
  const name = withoutAlias(packageOf(missing));
  return {
    message: `it needs the package ${name}, which is not in its bundle and is not installed on this machine`,
    hint: `run "npm install ${name}" in the script's folder`,
    stack,
    isFinal: true,
  };
}

export async function loadBundle({ path, file, ownModules, inspects }: LoadCommand): Promise<GraphDraft[]> {
  // Importing by the package's own name makes the script share these modules with the runner.
  const modules = Object.fromEntries(await Promise.all(ownModules.map(async (name) => [name, await import(name)])));
  const runtime: BundleRuntime = { modules, file: (source) => sourceFile(dirname(file), source) };
  Object.defineProperty(globalThis, Symbol.for(runtimeKey), { value: runtime });
  process.setSourceMapsEnabled(true);
  sites.wanted = inspects ? sitesMax : 0;
  builderEvents.onNode = countRunnerJob;
  const { default: exported } = await import(pathToFileURL(path).href);
  sites.wanted = 0;
  // Wait a turn, so that an unhandled rejection in the script is reported first.
  await new Promise(setImmediate);
  // A CommonJS module may have its default export one level down.
  const graphs = await (exported?.default ?? exported);
  if (graphs === undefined) throw new NoGraphError("it has no default export");
  const drafts = [graphs].flat().map(draftOf);
  if (drafts.length > 0 && drafts.every((draft) => draft !== undefined)) return drafts;
  throw new NoGraphError(
    drafts.length === 0
      ? "it exports an empty array of graphs"
      : "its default export is not a graph, or an array of graphs",
  );
}
