import type { Environment } from "../../model/world.js";
import type { Exit, Launch, Stream } from "./protocol.js";

export interface SpawnEvents {
  /** The bytes are only good during the call. */
  data(stream: Stream, bytes: Uint8Array): void;
  exited(exit: Exit): void;
  /** After `exited`, once nothing holds the program's stdout or stderr any more. */
  drained(): void;
}

export interface Output {
  pause(): unknown;
  resume(): unknown;
  /** Stops waiting for whatever still holds it. */
  destroy(): unknown;
}

export interface Spawned {
  /** Also the id of its session and process group. */
  readonly pid: number | undefined;
  /** Those that are still open. */
  outputs(): readonly Output[];
}

/** Starts a program in a session of its own. If it cannot, it throws or reports an `unstarted` exit. */
export type Spawn = (launch: Launch, events: SpawnEvents) => Spawned;

/** `env` is what every program inherits. */
export type Spawner = (env: Environment) => Spawn;
