// Keeps a wide `files` pattern from shipping secrets, since shipped files are stored unmasked.

import { Secrets } from "../../core/secrets/secrets.js";
import { unpackFiles } from "../../definition/archive.js";
import type { Definition } from "../../definition/definition.js";
import { decodeText } from "../../util/encoding.js";
import { UserError } from "../../util/errors.js";
import { quote } from "../../util/text.js";

function secretIn(path: string, bytes: Uint8Array, listed: readonly string[]): string | undefined {
  if (/\.(?:pem|key|p8)$/.test(path))
    return /-----BEGIN [A-Z ]*PRIVATE KEY/.test(decodeText(bytes)) ? "a private key" : undefined;
  if (!path.endsWith(".env")) return undefined;
  const lines = [...decodeText(bytes).matchAll(/^(?:export +)?(\w+) *= *["']?([^$\n].*?)["']?\s*$/gm)];
  const env = Object.fromEntries(lines.map(([, name, value]) => [name, value]));
  const name = Secrets.of(env, listed).nameIn(Object.values(env).join("\n"));
  return name && `the secret ${name}`;
}

/** @throws UserError if a shipped file holds a secret, unless `files` names that file exactly. */
export function checkShipsNoSecrets({ graph, files }: Definition): void {
  for (const { path, bytes } of files ? unpackFiles(files) : []) {
    const secret =
      !graph.files.some((pattern) => pattern.replace(/^\.\//, "") === path) && secretIn(path, bytes, graph.secrets);
    if (!secret) continue;
    throw new UserError(
      `the "files" of ${graph.name} match ${path}, which holds ${secret} and would be stored as it is; ` +
        `leave it out with ${quote(`!${path}`)}, or add ${quote(path)} if you mean to ship it`,
    );
  }
}
