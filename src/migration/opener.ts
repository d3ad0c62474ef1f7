import type { Logger } from "../util/logger.js";

/** Why a store is not ready yet. */
export interface Obstacle {
  /** `empty` means that no command has written to the store, and `migrating` that a process is migrating it. */
  readonly kind: "empty" | "in_use" | "not_migrated" | "migrating";
  /** Says what is in the way, and what to do. It is absent while the opener itself migrates. */
  readonly message?: string;
  /** Whether a daemon of the older release is alive. */
  readonly isScheduling?: boolean;
}

/** The command or client that opens a store, as far as a migration needs to know it. */
export interface Opener {
  /** Whether it writes. One that only reads never migrates a store that anything else may use. */
  readonly writes: boolean;
  readonly log: Logger;
  /** Set for a service, which waits where a command fails. It is called for as long as the obstacle lasts. */
  readonly standBy?: (obstacle: Obstacle) => Promise<void>;
  /** Stops the waiting, or the migration, which the next process then continues. */
  readonly signal?: AbortSignal;
  /** Where to keep the backup, in place of the usual file. */
  readonly backupFile?: string;
}
