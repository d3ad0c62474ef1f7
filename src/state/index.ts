// `freshet/state`. What is exported here is promised to keep working.
export type { NatsOptions, TlsOptions } from "../store/nats-options.js";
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
