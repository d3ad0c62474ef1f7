// Checks the states that a module declares, and maps each name to its bucket.

import { UserError } from "../util/errors.js";
import { clauses, didYouMean, quote } from "../util/text.js";
import { isSchema } from "./schema.js";
import type { ConnectOptions, StateDeclaration } from "./types.js";
import {
  checkKind,
  checkName,
  checkOptions,
  checkWritable,
  describeArgument,
  parseStateName,
  type StateName,
  stateName,
} from "./validate.js";

export interface OwnState extends StateName, Pick<StateDeclaration, "keyTtl" | "schema"> {}

const text = "string";

export function checkNatsOptions(nats: ConnectOptions["nats"]): void {
  const credentials = { user: text, pass: text, token: text, nkey: text, creds: text, credsFile: text } as const;
  checkOptions("nats", nats, {
    ...credentials,
    tls: "any",
    domain: text,
    namespace: text,
    replicas: "number",
    inboxPrefix: text,
  });
  if (nats?.tls !== true) {
    const files = { ca: text, caFile: text, cert: text, certFile: text, key: text, keyFile: text } as const;
    checkOptions("nats.tls", nats?.tls, { ...files, handshakeFirst: "boolean" });
  }
}

function checkShape(options: ConnectOptions): void {
  checkKind("connect's argument", options, "object");
  checkOptions("connect's options", options, {
    store: text,
    module: text,
    states: "object",
    reads: "any",
    nats: "object",
  });
  checkNatsOptions(options.nats);
  if (options.reads !== undefined && !Array.isArray(options.reads)) {
    throw new UserError(`reads must be an array, as in ["shop.orders"], not ${describeArgument(options.reads)}`);
  }
}

export function checkSchema(what: string, schema: unknown): void {
  if (schema === undefined || isSchema(schema)) return;
  throw new UserError(`the schema of ${what} is not a Standard Schema; give one of Zod, Valibot or ArkType`);
}

function checkDeclaration(name: string, declaration: StateDeclaration): void {
  const what = `the state ${quote(name)}`;
  checkKind(what, declaration, "object");
  checkOptions(what, declaration, { keyTtl: "boolean", perNode: "boolean", bucket: "function", schema: "any" });
  checkSchema(what, declaration.schema);
  if (declaration.bucket && !declaration.perNode)
    throw new UserError(`${what} has bucket(node), which needs perNode: true`);
}

export class DeclaredStates {
  readonly module: string;
  private readonly states: ReadonlyMap<string, StateDeclaration>;
  private readonly reads: ReadonlySet<string>;
  private readonly bucketUsers = new Map<string, string>();

  constructor(options: ConnectOptions) {
    checkShape(options);
    if (options.module === undefined)
      throw new UserError('connect needs a name for the program that owns the states, as in module: "billing"');
    this.module = checkName("module", options.module);
    this.states = new Map(Object.entries(options.states ?? {}));
    this.reads = new Set(options.reads);
    if (this.states.size > 0) checkWritable(this);
    for (const [name, declaration] of this.states) {
      const { bucket } = stateName(this.module, name);
      checkDeclaration(name, declaration);
      if (!declaration.perNode) this.reserveBucket(bucket, `the state ${quote(name)}`);
    }
    for (const name of this.reads) {
      // A name of another form is left to fail at the call that uses it.
      if (/^[\w-]+\.[\w-]+$/.test(name)) this.reserveBucket(parseStateName(name).bucket, `${quote(name)} in reads`);
    }
  }

  own(name: string): OwnState {
    const { perNode, keyTtl, schema } = this.declarationOf(name);
    if (perNode) throw new UserError(`it has a bucket for each node; use nodeState(${quote(name)}, node)`);
    return { ...stateName(this.module, name), keyTtl, schema };
  }

  ofNode(name: string, node: string): OwnState {
    const { perNode, keyTtl, schema, bucket: bucketOf } = this.declarationOf(name);
    if (!perNode) throw new UserError(`it is not declared with perNode: true; use state(${quote(name)})`);
    checkKind("the node", node, "string");
    const bucket = checkName("bucket", bucketOf ? bucketOf(node) : `${this.module}_${name}_${checkName("node", node)}`);
    this.reserveBucket(bucket, `the state ${quote(name)}`);
    return { module: this.module, state: name, bucket, keyTtl, schema };
  }

  read(name: string): StateName {
    const parsed = parseStateName(name);
    if (this.reads.has(name)) return parsed;
    const advice = didYouMean(name, this.reads) ?? "add it to reads in connect";
    throw new UserError(clauses(`the module ${this.module} does not read it`, advice));
  }

  private declarationOf(name: string): StateDeclaration {
    const declaration = this.states.get(checkName("state", name));
    if (declaration) return declaration;
    const advice = didYouMean(name, this.states.keys()) ?? "add it to states in connect";
    throw new UserError(clauses("it is not declared", advice));
  }

  private reserveBucket(bucket: string, user: string): void {
    const other = this.bucketUsers.get(bucket) ?? user;
    if (other !== user)
      throw new UserError(`${other} and ${user} would share the bucket ${bucket}; rename or drop one`);
    this.bucketUsers.set(bucket, user);
  }
}
