import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import {
  type Authenticator,
  connect,
  credsAuthenticator,
  errors,
  type NatsConnection,
  type NodeConnectionOptions,
  nkeyAuthenticator,
} from "@nats-io/transport-node";
import { decodeText, utf16Refusal } from "../../util/encoding.js";
import { errorCode, messageOf } from "../../util/errors.js";
import { StoreError } from "../contract/errors.js";
import type { NatsAddress } from "../nats-address.js";
import type { NatsOptions } from "../nats-options.js";

/** How long to retry: enough for a server to restart, and not too long for someone who mistyped its port. */
const firstConnectionMs = 5000;

function readText(file: string, what: string): string {
  let bytes: Buffer;
  try {
    bytes = readFileSync(file);
  } catch (error) {
    throw new StoreError(`cannot read the NATS ${what} ${file} (${errorCode(error)}); check its path and permissions`);
  }
  const refusal = utf16Refusal(`the NATS ${what} ${file}`, bytes);
  if (refusal) throw new StoreError(refusal);
  return decodeText(bytes);
}

/** Tries the authenticator once, since the client would report bad credentials as a closed connection. */
function tested(authenticator: Authenticator, problem: string): Authenticator {
  try {
    authenticator("nonce");
    return authenticator;
  } catch (error) {
    throw error instanceof StoreError ? error : new StoreError(problem);
  }
}

function credentials({ user, pass, token, nkey, creds, credsFile }: NatsOptions): NodeConnectionOptions {
  if (nkey !== undefined) {
    const seed = nkeyAuthenticator(Buffer.from(nkey.trim()));
    return { authenticator: tested(seed, "the NKey is not a seed; give the secret that starts with SU") };
  }
  if (creds === undefined && credsFile === undefined) return token === undefined ? { user, pass } : { token };
  const text = (): string => creds ?? readText(credsFile as string, "credentials file");
  const bytes = (): Uint8Array => Buffer.from(`${text().replaceAll("\r", "")}\n`);
  const problem = `${credsFile ?? "creds"} does not hold a user's JWT and seed; give a .creds file as nsc writes it`;
  return { authenticator: tested(credsAuthenticator(bytes), problem) };
}

function security({ tls }: NatsOptions): NodeConnectionOptions {
  if (tls === undefined) return {};
  if (tls === true) return { tls: {} };
  const pem = (text: string | undefined, file: string | undefined): string | undefined =>
    text ?? (file === undefined ? undefined : readText(file, "TLS file"));
  const { ca, caFile, cert, certFile, key, keyFile, handshakeFirst } = tls;
  return { tls: { ca: pem(ca, caFile), cert: pem(cert, certFile), key: pem(key, keyFile), handshakeFirst } };
}

/** Returns true for the errors of a server that is starting, stopping or frozen. */
function isTransient(error: unknown): boolean {
  if (error instanceof errors.TimeoutError) return true;
  if (error instanceof errors.ConnectionError) return /connection refused|undefined error/.test(error.message);
  return ["ECONNRESET", "ECONNREFUSED", "EPIPE", "EAI_AGAIN"].includes(errorCode(error) ?? "");
}

export function connectionError(location: string, error: unknown): StoreError {
  const detail = messageOf(error).trim().split("\n", 1)[0];
  let why = `${detail}; check that it is the address of a NATS server, and that the server is up`;
  if (error instanceof errors.AuthorizationError || error instanceof errors.UserAuthenticationExpiredError) {
    why = `it refused the credentials (${detail}); give those of one of its users`;
  } else if (/tls|ssl|certificate/i.test(`${errorCode(error)} ${detail}`)) {
    why = `TLS failed (${detail}); check the server's TLS settings, its authority's file, and the client's certificate`;
  } else if (error instanceof errors.TimeoutError) {
    why = "it does not answer; check that it is the address of a NATS server, and that the server is up";
  }
  return new StoreError(`cannot connect to ${location}: ${why}`, { cause: error });
}

export async function connectToNats({ servers, options, location }: NatsAddress): Promise<NatsConnection> {
  const settings: NodeConnectionOptions = {
    servers: [...servers],
    name: "freshet",
    ...credentials(options),
    ...security(options),
    timeout: 3000,
    maxReconnectAttempts: -1,
    reconnectTimeWait: 150,
    reconnectJitter: 100,
    reconnectJitterTLS: 100,
    // The client leaves a frozen server within six seconds, which a heartbeat outlasts.
    pingInterval: 2000,
    maxPingOut: 2,
    noAsyncTraces: true,
  };
  for (const deadline = performance.now() + firstConnectionMs; ; await sleep(200)) {
    try {
      return await connect(settings);
    } catch (error) {
      if (!isTransient(error) || performance.now() > deadline) throw connectionError(location, error);
    }
  }
}
