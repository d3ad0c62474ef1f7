export const logLevels = ["debug", "info", "warn", "error"] as const;
export type LogLevel = (typeof logLevels)[number];

export type LogFields = Readonly<Record<string, string | number | boolean | undefined>>;

/** Writes one log entry. `message` is for people. Programs read `event` and `fields`, so never rename those. */
export type Logger = (level: LogLevel, event: string, message: string, fields?: LogFields) => void;
