// Creates certificates and JWTs for one test.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { nkeys } from "@nats-io/transport-node";
import { scratchFolder } from "./project.js";

/** Creates one self-signed certificate, which serves as the authority, the server's and the client's. */
export function certificate() {
  const dir = scratchFolder();
  const [certFile, keyFile] = [join(dir, "cert.pem"), join(dir, "key.pem")];
  const flags =
    "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1,DNS:localhost";
  execFileSync("openssl", [...flags.split(" "), "-out", certFile, "-keyout", keyFile], { stdio: "pipe" });
  return { certFile, keyFile };
}

export const seedOf = (pair) => Buffer.from(pair.getSeed()).toString();

function jwt(issuer, subject, nats) {
  const encode = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
  const claims = { iss: issuer.getPublicKey(), sub: subject.getPublicKey(), iat: 1, nats: { version: 2, ...nats } };
  const signed = `${encode({ typ: "JWT", alg: "ed25519-nkey" })}.${encode(claims)}`;
  return `${signed}.${Buffer.from(issuer.sign(Buffer.from(signed))).toString("base64url")}`;
}

/** Returns a server's configuration in operator mode, and the .creds text of one of its users. */
export function operatorMode() {
  const [operator, system, account, user] = [
    nkeys.createOperator(),
    nkeys.createAccount(),
    nkeys.createAccount(),
    nkeys.createUser(),
  ];
  const free = { subs: -1, data: -1, payload: -1 };
  const limits = { ...free, conn: -1, disk_storage: -1, mem_storage: -1, streams: -1, consumer: -1 };
  const config = `
    operator: ${jwt(operator, operator, { type: "operator" })}
    system_account: ${system.getPublicKey()}
    resolver: MEMORY
    resolver_preload: {
      ${system.getPublicKey()}: ${jwt(operator, system, { type: "account" })}
      ${account.getPublicKey()}: ${jwt(operator, account, { type: "account", limits })}
    }`;
  const block = (title, text) => `-----BEGIN ${title}-----\n${text}\n------END ${title}------\n`;
  const creds = `${block("NATS USER JWT", jwt(account, user, { type: "user", ...free }))}\n${block("USER NKEY SEED", seedOf(user))}`;
  return { config, creds };
}
