// Keeps a wide `files` pattern from shipping secrets, since shipped files are stored unmasked.

import { Secrets } from "../../core/secrets/secrets.js";
import { unpackFiles } from "../../definition/archive.js";
import type { Definition } from "../../definition/definition.js";
import { decodeText, utf16Refusal } from "../../util/encoding.js";
import { parseEnvFile } from "../../util/env-file.js";
import { UserError } from "../../util/errors.js";
import { quote } from "../../util/text.js";

function secretIn(path: string, bytes: Uint8Array, listed: readonly string[]): string | undefined {
  if (!/\.(?:pem|key|p8|env)$/.test(path)) return undefined;
  if (utf16Refusal(path, bytes))
    return "UTF-16 without a byte order mark (save it as UTF-8 to have it checked for secrets)";
  const text = decodeText(bytes);
  if (!path.endsWith(".env")) return /-----BEGIN [A-Z ]*PRIVATE KEY/.test(text) ? "a private key" : undefined;
  const isReference = (value: string): boolean =>
    value[0] === "$" && ["=", "= "].some((sign) => text.includes(sign + value));
  const pairs = parseEnvFile(text).filter(([, value]) => !isReference(value));
  const name = Secrets.of({}, listed)
    .with(pairs)
    .nameIn(pairs.map(([, value]) => value).join("\n"));
  return name && `the secret ${name}`;
}

/** @throws UserError if a shipped file contains a secret, unless `files` names that file exactly. */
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
