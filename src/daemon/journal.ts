export const levels = ["debug", "info", "warn", "error"] as const;
export type Level = (typeof levels)[number];

export type Fields = Readonly<Record<string, string | number | boolean | undefined>>;

/** Writes one log entry. `message` is for people. Programs read `event` and `fields`, so never rename those. */
export type Journal = (level: Level, event: string, message: string, fields?: Fields) => void;
