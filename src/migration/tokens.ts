import { keyPatterns } from "../core/records/store-keys.js";
import type { RecordStep } from "./step.js";

/**
 * Renames a token's `hash`, so that an older web server that is still running accepts no token. It has no heartbeat to
 * wait for, and on NATS nothing else keeps it from writing, or from accepting a token that has expired.
 */
export const tokens: RecordStep = {
  name: "tokens",
  pattern: keyPatterns.tokens,
  convert({ value }) {
    const { hash, ...token } = JSON.parse(value);
    return hash === undefined ? undefined : JSON.stringify({ ...token, secret_hash: hash });
  },
};
