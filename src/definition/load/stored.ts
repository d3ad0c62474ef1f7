import { type Definition, splitStored, withShipped, withVars } from "../definition.js";

/** Parses a definition from its stored bytes. It runs none of a TypeScript graph's code. */
export async function parseStored(label: string, bytes: Uint8Array): Promise<Definition> {
  const { vars, shipped, rest } = splitStored(bytes);
  if (vars || shipped) {
    const plain = await parseStored(label, rest);
    return withVars(shipped ? withShipped(plain, shipped) : plain, vars);
  }
  if (bytes[0] === "{".charCodeAt(0)) return (await import("../typescript/script.js")).parseManifest(label, bytes);
  return (await import("../toml/parse.js")).parseDefinition(label, bytes, { isStored: true });
}
