// The entry point `freshet/state`. Everything exported here is public API.
export type { NatsOptions, TlsOptions } from "../storage/nats-options.js";
export { connect } from "./connection.js";
export { ChangedError, LockLostError, PermissionError, StateError, UnknownOutcomeError } from "./errors.js";
export type {
  Change,
  Connection,
  ConnectOptions,
  Entry,
  Lease,
  LockOptions,
  ReadonlyState,
  State,
  StateDeclaration,
  Watch,
} from "./types.js";
